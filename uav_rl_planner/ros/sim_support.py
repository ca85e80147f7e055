"""Functions common to sim_node and sitl_node."""

from __future__ import annotations

import json
from pathlib import Path

from visualization_msgs.msg import MarkerArray

from uav_rl_planner.errors import replace_control_characters
from uav_rl_planner.formats.output_kinds import RESULT
from uav_rl_planner.formats.output_paths import replace_output, validate_outputs
from uav_rl_planner.ros.markers import build_zone_marker
from uav_rl_planner.ros.messages import Frame
from uav_rl_planner.ros.parameters import SimulatorParameters
from uav_rl_planner.runtime.warning_log import Logger
from uav_rl_planner.simulation.result import FlightResult
from uav_rl_planner.simulation.sensor import SimulatedSensor
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.space import Point
from uav_rl_planner.world.terrain.model import list_dem_files

EPOCH_NS = 100 * 10**9  # A stamp of 0 would mean "unstamped".


def build_threat_markers(
    sensor: SimulatedSensor, vehicle_point: Point, frame: Frame
) -> MarkerArray:
    """Return the zones that `sensor` detects from (x, y, z, t)."""
    reports, height = sensor.scan_zones(vehicle_point).items(), vehicle_point[2]
    markers = [build_zone_marker(report, "sim", index, frame, height) for index, report in reports]
    return MarkerArray(markers=markers)


def validate_result_file(parameters: SimulatorParameters, scenario: Scenario) -> None:
    """Raise InputError if writing `result_file` would replace an input or another kind of file."""
    if parameters.result_file:
        inputs = parameters.scenario, *list_dem_files(scenario.dem_sources)
        outputs = [(Path(parameters.result_file), RESULT)]
        validate_outputs(outputs, [*inputs, *parameters.zone_paths])


def report_result(flight: FlightResult, logger: Logger, result_file: str) -> None:
    """Log a summary of `flight`, and write it as JSON to `result_file` if that is set."""
    result = flight.result
    outcome = result.status.value + (
        f" ({replace_control_characters(result.detail)})" if result.detail else ""
    )
    if track := result.route:
        outcome += f", {track.length:,.0f} m in {track.duration:,.1f} s"
    logger.info(f"flight ended: {outcome}, minimum clearance {flight.least_clearance:,.1f} m")
    if result_file:
        with replace_output(Path(result_file), RESULT) as temporary_path:
            temporary_path.write_text(json.dumps(flight.to_json()), encoding="utf-8")
