"""The options, input loading and console output that the subcommands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TextIO

import typer

from uav_rl_planner.errors import replace_control_characters

if TYPE_CHECKING:
    from uav_rl_planner.missions.rules import Rules
    from uav_rl_planner.planners.result import Result
    from uav_rl_planner.world.scenario import Scenario

Scenarios = Annotated[
    list[str],
    typer.Argument(
        metavar="SCENARIO",
        help="Scenario files (YAML or JSON), built-in examples such as trap, "
        "or a mission (.plan, .mission or a QGC WPL waypoint list) under any name.",
    ),
]
PlannerName = Annotated[
    str,
    typer.Option(
        "--planner",
        metavar="NAME",
        help="Planner: auto, d3qn, sisa, search, aco, pso, gwo, woa or cpso. "
        "auto selects sisa for terrain or radar, and d3qn otherwise.",
    ),
]
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="ONNX model that replaces the built-in d3qn or sisa model, "
        "such as runs/d3qn/model.onnx.",
    ),
]
Fallback = Annotated[
    bool, typer.Option(help="Fall back to the search planner if the selected planner fails.")
]
Deadline = Annotated[
    float, typer.Option(metavar="SECONDS", help="Wall-clock time limit of each plan, in seconds.")
]
SwarmConfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="YAML file of cost weights and swarm settings; see config/swarm.yaml."
    ),
]
Jobs = Annotated[
    int, typer.Option(metavar="N", help="Number of worker processes; -1 for one per CPU core.")
]
Dask = Annotated[
    str,
    typer.Option(
        metavar="URL",
        help="Address of a Dask scheduler to run the jobs on, such as tcp://10.0.0.5:8786.",
    ),
]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print each result as one line of JSON, and no summary.")
]
Plot = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Write a plot of a scenario's route: .png, .svg, .pdf or .jpg, "
        "or .gif for an animation.",
    ),
]
Report = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write a self-contained HTML report, such as report.html."),
]


class LoadedScenario(NamedTuple):
    """A scenario, with the argument that named it and the notes on its inputs."""

    source: str
    scenario: Scenario
    notes: list[str]


def load_scenarios(names: list[str], rules: Rules) -> list[LoadedScenario]:
    """Load and validate every scenario before planning starts, and print the notes on its zones."""
    from uav_rl_planner.missions.scenario_builder import load_scenario_with_rules

    scenarios = []
    for name in names:
        scenario, notes = load_scenario_with_rules(name, rules)
        scenario.get_mission(name)
        scenarios.append(LoadedScenario(name, scenario, notes))
        print_lines(*(f"note: {note}" for note in notes), file=sys.stderr)
    return scenarios


def list_inputs(
    rules: Rules, scenarios: Sequence[Scenario], *paths: str | Path | None
) -> list[str | Path | None]:
    """Return `paths`, and the files to which `rules` and `scenarios` refer."""
    from uav_rl_planner.world.dem_sources import list_sources
    from uav_rl_planner.world.terrain.model import list_dem_files

    sources = {source for scenario in scenarios for source in scenario.dem_sources}
    dem_paths = list_dem_files({*sources, *list_sources(rules.dem)})
    return [*paths, *rules.zones, rules.params, *dem_paths]


def print_lines(*lines: str, file: TextIO | None = None) -> None:
    """Print without control characters. If the reader has closed the pipe, discard the output."""
    try:
        for line in lines:
            print(replace_control_characters(line), file=file, flush=True)
    except BrokenPipeError:
        # Redirected, or the flush at exit would fail too and change the exit status.
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), (file or sys.stdout).fileno())


def format_headline(scenario: Scenario, result: Result) -> str:
    """Return one line with the status, and the route's length, duration, planner and cost."""
    text = f"{scenario.name}: {result.status.value}"
    if result.reason:
        text += f" ({result.reason.value}: {result.detail})"
    if result.route:
        text += (
            f", {result.route.length:,.0f} m in {result.route.duration:,.1f} s, by {result.planner}"
        )
    return text if result.cost is None else f"{text}, cost {result.cost:,.0f}"
