"""The `plan` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from uav_rl_planner.cli import common, mission_options
from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.suffixes import is_mission


def run_plan(
    scenario_names: common.Scenarios,
    planner: common.PlannerName = "auto",
    model: common.Model = None,
    fallback: common.Fallback = True,
    deadline: common.Deadline = 10.0,
    swarm_config: common.SwarmConfig = None,
    as_json: common.AsJson = False,
    plot: common.Plot = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the results of scenarios as JSON lines, or the repaired mission as .plan, "
            ".waypoints, .wpl, .mission or with the input's own suffix; "
            "to a .geojson, .kml or .kmz file, write the route of either.",
        ),
    ] = None,
    report: common.Report = None,
    zones: mission_options.Zones = None,
    dem: mission_options.Dem = None,
    flat: mission_options.Flat = False,
    at: mission_options.At = None,
    allow: mission_options.Allow = None,
    clearance: mission_options.Clearance = None,
    ground_clearance: mission_options.GroundClearance = None,
    max_height: mission_options.MaxHeight = None,
    rtl_height: mission_options.RtlHeight = None,
    autopilot: mission_options.Autopilot = None,
    params: mission_options.Params = None,
    as_multicopter: mission_options.AsMulticopter = False,
    skip_blocked: mission_options.SkipBlocked = False,
    in_place: mission_options.InPlace = False,
) -> None:
    """Plan a route for each scenario, or repair a mission. Exit status 1: no safe route."""
    rules = mission_options.build_rules(locals())
    from uav_rl_planner.planners.swarm.settings import load_swarm_settings

    swarm = load_swarm_settings(swarm_config)
    if any(map(is_mission, scenario_names)):
        from uav_rl_planner.cli.plan_mission import validate_mission_outputs, write_repair_outputs
        from uav_rl_planner.mission_api import repair_mission

        if len(scenario_names) > 1:
            names = ", ".join(scenario_names)
            raise InputError(f"SCENARIO: expected a mission to be the only input, got {names}")
        if plot:
            raise InputError(f"--plot {plot}: expected a scenario, got a mission; use --report")
        if in_place and output:
            raise InputError(f"--output {output}: expected either --output or --in-place, got both")
        inputs = common.list_inputs(rules, [], *scenario_names, model, swarm_config)
        validate_mission_outputs(Path(scenario_names[0]), output, report, inputs)
        repair = repair_mission(
            scenario_names[0],
            rules,
            skip_blocked=skip_blocked,
            planner=planner,
            model=model,
            fallback=fallback,
            deadline=deadline,
            swarm=swarm,
        )
        write_repair_outputs(
            repair, Path(scenario_names[0]) if in_place else output, report, as_json=as_json
        )
        raise typer.Exit(0 if repair.mission else 1)

    is_set = {name: name in rules.model_fields_set for name in mission_options.MISSION_ONLY_RULES}
    is_set |= {"skip_blocked": skip_blocked, "in_place": in_place}
    if flags := [mission_options.format_flag(name) for name in is_set if is_set[name]]:
        raise InputError(
            f"{', '.join(flags)}: expected a mission, got the scenario {scenario_names[0]}; "
            "a scenario sets its limits in its file"
        )
    from uav_rl_planner.cli.scenario_outputs import ScenarioOutputs

    loaded_scenarios = common.load_scenarios(scenario_names, rules)
    outputs = ScenarioOutputs(loaded_scenarios, rules, plot, output, report, as_json)
    outputs.validate_paths(*scenario_names, model, swarm_config)
    from uav_rl_planner.api import get_pipeline

    pipeline = get_pipeline(planner, model, fallback, deadline, swarm)
    for scenario in outputs.scenarios:
        result = pipeline.plan(scenario)
        headline = common.format_headline(scenario, result)
        summary = [f"{headline}; planned in {result.plan_ms:.1f} ms"]
        if result.route and len(scenario_names) == 1:
            summary.append(
                "".join(f"{title:>12}" for title in ("x (m)", "y (m)", "z (m)", "t (s)"))
            )
            summary += [
                "".join(f"{value:12.2f}" for value in row) for row in result.route.waypoints
            ]
        outputs.add_result(result, result.to_json(), summary)
    outputs.finish_command()
