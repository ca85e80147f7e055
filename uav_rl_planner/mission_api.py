"""The Python API for checking and repairing an operator's mission."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cache

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_file import load_mission
from uav_rl_planner.missions.audit import Audit, audit_mission
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.repair import Repair, add_detours
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.planners.pipeline import DEFAULT_DEADLINE, Pipeline
from uav_rl_planner.planners.planner import Planner
from uav_rl_planner.planners.selection import ModelPath
from uav_rl_planner.planners.swarm.settings import SwarmSettings
from uav_rl_planner.planners.warm_up import populate_kernel_cache

type MissionSource = Mission | str | os.PathLike[str]


def check_mission(mission: MissionSource, rules: Rules | None = None) -> Audit:
    """Find each violation of `rules`, which must set `dem` or `flat`. Raises InputError.

    `mission` may be a file path.
    """
    mission, rules = _load_inputs(mission, rules)
    return audit_mission(mission, MissionContext(mission, rules))


def repair_mission(
    mission: MissionSource,
    rules: Rules | None = None,
    *,
    skip_blocked: bool = False,
    planner: str | Planner = "auto",
    model: ModelPath = None,
    fallback: bool = True,
    deadline: float = DEFAULT_DEADLINE,
    swarm: SwarmSettings | None = None,
) -> Repair:
    """Add detours to the unsafe legs. `deadline` is in seconds per leg. Raises InputError."""

    @cache
    def create_pipeline() -> Pipeline:
        populate_kernel_cache()
        return Pipeline(planner, model=model, fallback=fallback, deadline=deadline, swarm=swarm)

    (mission, rules), duration = _load_inputs(mission, rules), 0.0
    while True:
        context = MissionContext(mission, rules, duration)
        repair = add_detours(mission, context, create_pipeline, skip_blocked=skip_blocked)
        duration = context.estimate_duration(repair.after.mission)
        # Detours can extend the flight into a period in which more zones apply.
        if rules.compute_time_window(duration)[1] <= context.scope.period[1] or not repair.mission:
            return repair


def _load_inputs(source: MissionSource, rules: Rules | None) -> tuple[Mission, Rules]:
    mission = source if isinstance(source, Mission) else load_mission(source)
    if rules is None or not (rules.dem or rules.flat):
        raise InputError(
            f"{mission.name}: the ground cannot be checked; expected an elevation file (--dem), "
            "or --flat for ground that is level with home"
        )
    if rules.autopilot not in (None, mission.autopilot):
        mission = replace(mission, autopilot=rules.autopilot)
    return mission, rules
