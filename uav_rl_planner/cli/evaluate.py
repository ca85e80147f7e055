"""The `evaluate` subcommand."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uav_rl_planner.cli import common, mission_options
from uav_rl_planner.errors import InputError

if TYPE_CHECKING:
    from uav_rl_planner.world.scenario import Scenario


def run_evaluate(
    scenario_names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SCENARIO",
            help="Scenario files, examples or missions; a flight uses the one at its seed "
            "modulo their count. Default: generate scenarios as --scenes selects.",
        ),
    ] = None,
    flight_count: Annotated[
        int,
        typer.Option("--flights", min=1, max=10**7, metavar="N", help="Total number of flights."),
    ] = 100,
    scenario_kind: Annotated[
        str,
        typer.Option(
            "--scenes",
            metavar="KIND",
            help="Scenario generator, used if no SCENARIO is given: "
            "turning, windy, open, polygons, dense, trap or terrain.",
        ),
    ] = "turning",
    seed: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Random seed of the first flight; incremented for each flight."
        ),
    ] = 0,
    planner: common.PlannerName = "auto",
    model: common.Model = None,
    fallback: common.Fallback = True,
    deadline: common.Deadline = 10.0,
    swarm_config: common.SwarmConfig = None,
    jobs: common.Jobs = -1,
    dask: common.Dask = "",
    failure_directory: Annotated[
        Path,
        typer.Option(
            "--failures",
            metavar="DIRECTORY",
            help="Output directory for the scenario of each failed flight, as seed-N.yaml.",
        ),
    ] = Path("failures"),
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the statistics as one JSON object.")
    ] = False,
) -> None:
    """Measure arrival and intrusion rates over seeded flights. Exit status 1: a flight failed."""
    from rich.console import Console
    from rich.progress import track

    from uav_rl_planner import evaluation
    from uav_rl_planner.api import get_pipeline
    from uav_rl_planner.parallel import Workers
    from uav_rl_planner.planners.swarm.settings import load_swarm_settings
    from uav_rl_planner.world.generator import KINDS

    if scenario_kind not in KINDS:
        raise InputError(f"--scenes: expected one of {', '.join(KINDS)}, got {scenario_kind!r}")
    names, rules = scenario_names or [], mission_options.build_rules({})
    scenarios = [loaded.scenario for loaded in common.load_scenarios(names, rules)]
    seeds = range(seed, seed + flight_count)
    inputs = common.list_inputs(rules, scenarios, *names, model, swarm_config)
    evaluation.validate_failure_directory(failure_directory, seeds, inputs)
    swarm, model = load_swarm_settings(swarm_config), model and model.absolute()
    get_pipeline(planner, model, fallback, deadline, swarm)  # Validate once, not in each worker.
    trials = evaluation.run_trials(
        partial(_select_scenario, scenarios) if scenarios else KINDS[scenario_kind],
        seeds,
        planner=planner,
        workers=Workers(jobs or -1, dask),
        failures=failure_directory,
        model=model,
        fallback=fallback,
        deadline=deadline,
        swarm=swarm,
    )
    progress = track(trials, "Flying", flight_count, console=Console(stderr=True), transient=True)
    statistics = evaluation.Evaluation(list(progress)).to_json()
    if as_json:
        common.print_lines(json.dumps(statistics))
    else:
        common.print_lines(*_format_statistics(statistics, failure_directory))
    raise typer.Exit(int(bool(statistics["failures"])))


def _select_scenario(scenarios: list[Scenario], seed: int) -> Scenario:
    return scenarios[seed % len(scenarios)]


def _format_statistics(statistics: dict[str, Any], failure_directory: Path) -> list[str]:
    lines = [f"{statistics['flights']:,} flights, with 95 % confidence intervals"]
    # With this precision, a single flight is never rounded to 0 %.
    decimal_count = max(len(str(statistics["flights"] - 1)) - 2, 1)
    for key in ("arrived", "intruded"):
        rate, low, high = (f"{fraction:.{decimal_count}%}" for fraction in statistics[key])
        lines.append(f"  {key}: {rate} ({low} to {high})")
    if ratio := statistics["time_ratio"]:
        lines.append("  time ratio to straight flight: {:.3f} ({:.3f} to {:.3f})".format(*ratio))
    if (excess_clearance := statistics["least_spare_clearance"]) is not None:
        lines.append(f"  minimum excess clearance: {excess_clearance:.1f} m")
    counts = ", ".join(f"{name} {count}" for name, count in statistics["planners"].items())
    lines.append(f"  flights by main planner: {counts}")
    lines.append(f"  slowest plan per flight, median: {statistics['slowest_plan_ms']:.1f} ms")
    return lines + [
        f"  {failure_directory}/seed-{trial['seed']}.yaml: {trial['status']}: {trial['detail']}"
        for trial in statistics["failures"]
    ]
