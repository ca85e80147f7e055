"""The HTML report: a single file that renders its embedded data, with no network access."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from uav_rl_planner.missions.audit import Audit
from uav_rl_planner.missions.repair import Repair
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.planners.result import Result
from uav_rl_planner.report.document import save_document
from uav_rl_planner.report.mission_content import build_mission_content
from uav_rl_planner.report.scenario_content import (
    Sections,
    build_result_content,
    build_track_content,
)
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.world import World


def save_scenario_report(
    path: Path,
    scenario: Scenario,
    result: Result,
    notes: Sequence[str] = (),
    *,
    source: str = "",
    rules: Rules | None = None,
    is_flight: bool = False,
) -> None:
    """Write a report of a plan or a simulated flight. `source` and `rules` name its inputs."""
    save_document(path, build_result_content(scenario, result, notes, source, rules, is_flight))


def save_track_report(
    path: Path, title: str, scenario: Scenario, world: World, track: Route, sections: Sections
) -> None:
    """Write a report of the flown `track` among the zones of `world`."""
    save_document(path, build_track_content(title, scenario, world, track, sections))


def save_mission_report(path: Path, result: Audit | Repair) -> None:
    """Write a report of a mission's violations and, for a repair, of the repaired route."""
    save_document(path, build_mission_content(result))
