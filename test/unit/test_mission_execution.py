"""The bridge's mission logic, with a fake link and an injected clock."""

import json
import math
import subprocess
import sys
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from support.scenarios import build_circle, build_scenario
from uav_rl_planner.autopilot.factory import create_profile
from uav_rl_planner.autopilot.flight_path import LegKind
from uav_rl_planner.autopilot.interface import Airframe, FlightMode, Telemetry
from uav_rl_planner.autopilot.payload import select_active_settings
from uav_rl_planner.bridge.command_sender import MAX_ATTEMPTS, CommandSender
from uav_rl_planner.bridge.flight_executor import FlightExecutor
from uav_rl_planner.bridge.mission_store import MissionStore, ResumeState
from uav_rl_planner.bridge.planner_status import PlannerStatus
from uav_rl_planner.bridge.settings import BridgeSettings
from uav_rl_planner.bridge.termination import Termination
from uav_rl_planner.flight.node_state import PlannerState
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.vehicle.state import VehicleState
from uav_rl_planner.world.geodesy import LocalProjection

PROJECTION = LocalProjection(47.0, 8.0, 400.0)
SPEED, SERVO, LAND_START, REGION, TRIGGER_DISTANCE = 178, 187, 189, 195, 206
CAPTURE, STOP_CAPTURE, RALLY_POINT = 2000, 2001, 5100


class FakeLink:
    def __init__(self):
        self.time, self.sent, self.results = 0.0, [], {}
        self.profile, self.rally_points = create_profile("px4", {}), []
        self.telemetry = Telemetry(PROJECTION, lambda: self.time, lambda: self.time)
        self.telemetry.home, self.telemetry.vehicle = (0, 0, 0), VehicleState(0.0, (0, 0, 20))

    def download_rally_points(self):
        return [MissionItem(RALLY_POINT, 0, (0, 0, 0, 0), *point) for point in self.rally_points]

    def send_item(self, item, attempt_index, *, has_trigger):
        self.sent.append((item, attempt_index))
        return item.command

    def take_command_results(self):
        results, self.results = self.results, {}
        return results


def build_command(command, *params):
    return MissionItem(command, AltitudeFrame.NONE, (*params, 0, 0, 0, 0)[:4])


def build_waypoint(x, heading=math.nan, command=16):
    return MissionItem(
        command, 0, (0, 0, 0, heading), *PROJECTION.convert_local_to_wgs84((x, 0, 20))
    )


def start_mission(items, current_index=0, mode=FlightMode.MISSION):
    link, planner = FakeLink(), PlannerStatus()
    link.telemetry.mode = mode
    executor = FlightExecutor(
        link, SimpleNamespace(confirm_upload=lambda: None), planner, build_scenario()
    )
    assert executor.start_mission(items, current_index) == ""
    return executor, link, planner


def test_goal_that_the_planner_dropped_is_reissued():
    executor, link, planner = start_mission([build_waypoint(100), build_waypoint(200)])
    first_number, goals = executor.override_goals
    for goal_count, is_reissued in ((2, False), (1, True)):
        planner.status = PlannerState(goal_count=goal_count)
        for _ in range(6):
            link.time += 1
            executor.follow_segment(Airframe({"speed": 5.0}))
        assert (executor.override_goals[0] != first_number, executor.override_goals[1]) == (
            is_reissued,
            goals,
        )


@pytest.mark.parametrize(
    ("mode", "expected_x"), [(FlightMode.MISSION, 200), (FlightMode.HOLD, 100)]
)
def test_paused_survey_resumes_at_the_previous_waypoint(mode, expected_x):
    items = [build_waypoint(100), build_command(TRIGGER_DISTANCE, 10), build_waypoint(200)]
    executor, _, _ = start_mission(items, current_index=2, mode=mode)
    assert executor.override_goals[1][0][0] == pytest.approx(expected_x)


def test_region_of_interest_overrides_headings_and_a_landing_marker_is_not_sent():
    items = [build_waypoint(100, 90), build_command(LAND_START), build_waypoint(9, command=REGION)]
    steps = start_mission([*items, build_waypoint(200, 90)])[0].mission.steps
    assert [step.heading for step in steps] == [None, 90, None]
    assert [item.command for item in steps[1].commands] == [REGION]


def test_active_settings_omit_stopped_series_and_single_captures():
    speed, distance = build_command(SPEED, 1, 8), build_command(TRIGGER_DISTANCE, 10)
    series, single = build_command(CAPTURE, 0, 2, 0), build_command(CAPTURE, 0, 0, 1)
    assert select_active_settings([distance, series, single, speed]) == [distance, series, speed]
    stop_commands = build_command(TRIGGER_DISTANCE, 0, 0, 1), build_command(STOP_CAPTURE)
    assert select_active_settings([distance, series, speed, *stop_commands]) == [speed]


def test_command_is_repeated_until_acknowledged_and_keeps_its_group_in_order():
    link, start, stop = (
        FakeLink(),
        build_command(TRIGGER_DISTANCE, 10),
        build_command(TRIGGER_DISTANCE),
    )
    sender, queue = CommandSender(link), deque([start, stop, speed := build_command(SPEED, 1, 8)])
    for results in ({}, {SPEED: 0}, {TRIGGER_DISTANCE: 0}, {TRIGGER_DISTANCE: 0}):
        link.time, link.results = link.time + 1, results
        assert sender.send_commands(queue, 0.0, has_trigger=False) == []
    assert link.sent == [(start, 0), (speed, 0), (start, 1), (stop, 0)]
    assert not queue


def test_unacknowledged_command_is_relayed_or_reported():
    link, capture = FakeLink(), build_command(CAPTURE, 0, 0, 1)
    sender, queue, failures = CommandSender(link), deque([capture, build_command(SERVO)]), []
    for link.time in range(MAX_ATTEMPTS + 1):
        failures += sender.send_commands(queue, 0.0, has_trigger=False)
    assert failures == [f"command {SERVO}: not accepted in {MAX_ATTEMPTS} attempts"]
    assert sender.get_relay_items() == list(queue) == [capture]
    sender.finish_relay(queue)
    assert not queue


def run_termination(scenario, duration, battery=None):
    """With no planner messages, return the first action and its time."""
    link, planner = FakeLink(), PlannerStatus()
    link.telemetry.battery = battery
    executor, readiness = FlightExecutor(link, None, planner, scenario), SimpleNamespace(fence=[])
    settings = BridgeSettings(max_hold=20)
    termination = Termination(link.telemetry, executor, planner, readiness, scenario, settings)
    for link.time in range(duration):
        action, cause = termination.select_action(Airframe({"speed": 5.0}))
        if action != "none":
            return action, cause, link.time
    return None


def test_planner_timeout_ends_in_a_landing_after_two_holds():
    assert run_termination(build_scenario(), 100) == ("land", "the return is blocked", 44)


def test_blocked_column_is_entered_only_with_the_battery_nearly_empty():
    scenario = build_scenario(build_circle(0, 0, 30, ceiling=5))
    assert run_termination(scenario, 100, battery=6) is None
    assert run_termination(scenario, 100, battery=5)[:2] == ("land", "the battery is too low")


def build_item(command, x, y, alt, frame=AltitudeFrame.HOME):
    lat, lon, _ = PROJECTION.convert_local_to_wgs84((x, y, 0))
    return MissionItem(command, frame, (0, 0, 0, math.nan), lat, lon, alt)


def write_slope_raster(path):
    """Write ground at the origin's altitude that rises by about 0.13 m per metre to the east."""
    heights = np.tile(PROJECTION.alt + 2.0 * (np.arange(500) - 249.5), (400, 1))
    transform = rasterio.Affine(2e-4, 0, PROJECTION.lon - 0.05, 0, -2e-4, PROJECTION.lat + 0.04)
    with rasterio.open(
        path, "w", "GTiff", 500, 400, 1, dtype="float32", crs="EPSG:4326", transform=transform
    ) as raster:
        raster.write(heights.astype("float32"), 1)
    return path


def create_executor(scenario, rally_points=()):
    link = FakeLink()
    link.rally_points = [PROJECTION.convert_local_to_wgs84((x, y, 0)) for x, y in rally_points]
    return FlightExecutor(link, None, PlannerStatus(), scenario), link


@pytest.mark.parametrize("last_command", [Command.LAND, Command.RETURN_TO_LAUNCH])
def test_audit_and_bridge_give_the_same_positions(tmp_path, last_command):
    items = [
        build_item(Command.TAKEOFF, 5, 0, 30),
        build_item(Command.WAYPOINT, 100, 0, 460, AltitudeFrame.SEA_LEVEL),
        build_item(Command.WAYPOINT, 200, 100, 40, AltitudeFrame.TERRAIN),
        build_item(Command.WAYPOINT, 400, 100, 40, AltitudeFrame.TERRAIN),
        build_command(Command.JUMP, 1, 1),
        MissionItem(Command.LOITER_TIME, AltitudeFrame.HOME, (5, 0, 0, math.nan), alt=120),
        build_item(last_command, 350, 200, 0),
    ]
    dem = write_slope_raster(tmp_path / "slope.tif")
    rally_points = [PROJECTION.convert_local_to_wgs84((x, 0, 0)) for x in (-300, 450)]
    mission = Mission("test", items, (47.0, 8.0, 400.0), rally_points=rally_points)
    context = MissionContext(mission, Rules(dem=dem))
    legs = context.build_legs(mission)

    executor, link = create_executor(context.scenario, [(-300, 0), (450, 0)])
    link.telemetry.projection = context.projection
    assert executor.start_mission(items, 0) == ""

    steps = executor.mission.steps[1:]
    position_legs = [leg for leg in legs if leg.kind in (LegKind.FIXED, LegKind.CRUISE)]
    assert [step.item_index for step in steps] == [leg.target for leg in position_legs]
    assert [step.item_index for step in steps][:8] == [0, 1, 2, 3, 1, 2, 3, 5]
    expected = np.array([leg.points[-1] for leg in position_legs])
    assert np.array([step.position for step in steps]) == pytest.approx(expected, abs=1e-6)
    assert steps[3].position[2] == pytest.approx(40 + 0.1315 * 400, abs=3)
    if last_command == Command.RETURN_TO_LAUNCH:
        assert executor.mission.rally_point == pytest.approx(legs[-1].points[-1], abs=1e-6)
        assert executor.mission.rally_point[:2] == pytest.approx((450, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("last_item", "expected"),
    [
        (
            build_item(Command.WAYPOINT, 200, 0, 40, AltitudeFrame.TERRAIN),
            "item 2: its altitude is relative to the terrain, but the ground height at (200, 0)",
        ),
        (
            build_command(Command.RETURN_TO_LAUNCH),
            "item 2: it returns to a rally point, but the ground height at (150, 0)",
        ),
        (build_command(Command.JUMP, 0, -1), "item 2: DO_JUMP repeat count must be >= 0, got -1"),
    ],
)
def test_bridge_rejects_an_item_that_it_cannot_resolve(last_item, expected):
    executor, _ = create_executor(build_scenario(), [(150, 0)])
    assert executor.start_mission([build_waypoint(100), last_item], 0).startswith(expected)
    assert executor.mission is None


@pytest.mark.parametrize(
    ("rally_x", "battery", "expected_x"), [(150, None, 150), (-150, None, 0), (150, 20, 0)]
)
def test_only_the_return_item_flies_to_a_nearer_rally_point(rally_x, battery, expected_x):
    scenario = build_scenario(terrain={"flat": True})
    executor, link = create_executor(scenario, [(rally_x, 0)])
    items = [build_waypoint(100), build_command(Command.RETURN_TO_LAUNCH)]
    assert executor.start_mission(items, 0) == ""
    executor.mission.update_progress((100, 0, 20), None, 0.0)
    link.telemetry.battery = battery
    termination = Termination(
        link.telemetry, executor, PlannerStatus(), None, scenario, BridgeSettings()
    )
    termination.select_action(Airframe({"speed": 5.0}))
    assert executor.diversion == pytest.approx((expected_x, 0, 30), abs=1e-6)


def test_return_to_a_rally_point_outside_the_area_is_rejected():
    area = {"min": [-50, -50, 0], "max": [110, 50, 100]}
    executor, _ = create_executor(build_scenario(area=area, terrain={"flat": True}), [(120, 0)])
    items = [build_waypoint(100), build_command(Command.RETURN_TO_LAUNCH)]
    assert "rally point is at (120, 0) m" in executor.start_mission(items, 0)
    assert executor.mission is None


def test_resume_state_reads_and_writes_the_stored_keys(tmp_path):
    command = [TRIGGER_DISTANCE, 2, [10.0, 0.0, 0.0, 0.0], 0.0, 0.0, 0.0, True]
    step = {"place": [1.0, 2.0, 3.0], "item_index": 4, "hold": math.inf, "commands": [command]}
    step |= {"ending": "land", "heading": None, "is_pause": True, "is_entry": False}
    mission = {"stops": [step], "reach": 4.5, "item_count": 5, "passed": 1, "due": [command]}
    mission |= {"ending": "land", "speed": 8.0, "region_of_interest": None}
    stored = {"is_engaged": True, "errand": mission, "return_cause": "", "landing_cause": ""}
    (path := tmp_path / "duty.json").write_text(json.dumps(stored))

    store = MissionStore(tmp_path)
    loaded = store.load_resume_state().mission
    assert (loaded.steps[0].position, loaded.steps[0].hold_time) == ((1, 2, 3), math.inf)
    assert (loaded.acceptance_radius, loaded.completed_count, loaded.end_action) == (4.5, 1, "land")

    path.unlink()
    store.save_resume_state(ResumeState(is_engaged=True, mission=loaded))
    step["rally_point"] = None
    command.append(False)  # `is_tagged_jump`.
    assert json.loads(path.read_text()) == stored


def test_audit_and_bridge_import_without_mavsdk():
    code = (
        "import sys, uav_rl_planner.missions.repair, uav_rl_planner.bridge.runner;"
        "sys.exit('mavsdk' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
