"""The `fly` subcommand."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from uav_rl_planner.cli import common, mission_options


def run_fly(
    scenario_names: common.Scenarios,
    use_ros: Annotated[
        bool, typer.Option("--ros", help="Run the flight through the ROS 2 nodes, over DDS.")
    ] = False,
    planner: common.PlannerName = "auto",
    model: common.Model = None,
    fallback: common.Fallback = True,
    deadline: common.Deadline = 10.0,
    seed: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Random seed of the simulated sensor noise and wind."
        ),
    ] = 0,
    swarm_config: common.SwarmConfig = None,
    as_json: common.AsJson = False,
    plot: common.Plot = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the results as JSON lines or, to a .geojson, .kml or .kmz file, "
            "the flown track.",
        ),
    ] = None,
    report: common.Report = None,
    zones: mission_options.Zones = None,
    dem: mission_options.Dem = None,
    flat: mission_options.Flat = False,
    at: mission_options.At = None,
    allow: mission_options.Allow = None,
) -> None:
    """Simulate each scenario with in-flight replanning. Exit status 1: a flight failed."""
    rules = mission_options.build_rules(locals())
    from uav_rl_planner.cli.scenario_outputs import ScenarioOutputs

    loaded_scenarios = common.load_scenarios(scenario_names, rules)
    outputs = ScenarioOutputs(
        loaded_scenarios, rules, plot, output, report, as_json, is_flight=True
    )
    outputs.validate_paths(*scenario_names, model, swarm_config)
    from uav_rl_planner.api import get_pipeline
    from uav_rl_planner.planners.swarm.settings import load_swarm_settings
    from uav_rl_planner.ros.local_flight import fly_through_nodes
    from uav_rl_planner.simulation.simulator import simulate_flight

    swarm = load_swarm_settings(swarm_config)
    pipeline = get_pipeline(planner, model, fallback, deadline, swarm)
    for scenario in outputs.scenarios:
        start_time = time.perf_counter()
        if use_ros:
            node_parameters = {
                "planner": planner,
                "model": str(model or ""),
                "fallback": fallback,
                "deadline": deadline,
                "swarm_config": str(swarm_config or ""),
            }
            flight = fly_through_nodes(scenario, node_parameters, seed)
        else:
            flight = simulate_flight(scenario, pipeline, seed)
        elapsed_time = time.perf_counter() - start_time
        transport = "over DDS" if use_ros else "in one process"
        summary = [common.format_headline(scenario, flight.result)]
        if math.isfinite(clearance := flight.least_clearance):
            summary += [f"  least clearance {clearance:,.1f} m ({scenario.clearance:g} m required)"]
        summary += [
            f"  {flight.plan_count} plans, the slowest {flight.result.plan_ms:.1f} ms",
            f"  {len(flight.routes)} routes flown, {transport}, in {elapsed_time:.1f} s",
        ]
        outputs.add_result(flight.result, flight.to_json(), summary, flight.routes)
    outputs.finish_command()
