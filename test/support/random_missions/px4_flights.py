"""Fly a case on PX4 SITL (SIH), uploading it as QGroundControl does, and record the true track."""

import math
import os
import sys
import time
from contextlib import ExitStack
from itertools import pairwise

from support.mission_builders import flatten_items
from support.px4.ground_station import MISSION, RETURN, GroundStation
from support.random_missions.campaign import Flight
from support.random_missions.mavlink_items import (
    convert_fence,
    convert_mission,
    convert_rally_points,
)
from uav_rl_planner.sitl.processes import build_sih_environment, launch_px4
from uav_rl_planner.world.geodesy import LocalProjection

SPEED_FACTOR = 22  # Above about 30, the simulator starves PX4's lower-priority threads on one core.
STREAM_RATES = {"HIL_STATE_QUATERNION": 8, "ATTITUDE": 8, "STATUSTEXT": 20}
STREAM_RATES |= {"SYS_STATUS": 2, "CURRENT_MODE": 5, "HOME_POSITION": 1}
MISSION_TYPE, FENCE_TYPE, RALLY_TYPE = 0, 1, 2
RETURN_CUSTOM_MODE = RETURN[0] << 16 | RETURN[1] << 24
# Values of MAV_MISSION_RESULT that PX4 gives only for the content, never for a late transfer.
UPLOAD_REFUSALS = {2: "unsupported frame", 3: "unsupported", 4: "no space", 6: "invalid param1"}
PREARM_CHECK = 1 << 28  # A bit of SYS_STATUS.
ARM, SET_MODE = 400, 176
POSITION_COMMANDS = (16, 17, 19, 20, 21, 22, 31)
# In seconds of simulated time.
SETTLING_TIME, START_TIMEOUT, HOVER_TIMEOUT, FLIGHT_TIMEOUT = 10, 30, 30, 600
HOVER_RADIUS, MAX_TRACK_GAP = 3.0, 8.0  # Metres.
WALL_TIMEOUT, ATTEMPT_COUNT = 90, 4
INFEASIBLE = "mission check failed"  # In the log; most reasons are sent only as events.


class TrackRecorder(GroundStation):
    """Its `track` is the simulator's ground truth."""

    def __init__(self, instance, projection):
        self.is_ready, self.has_home, self.item_index = False, False, 0
        self.upload_result, self.return_time, self._clock = None, None, 0.0
        super().__init__(instance, projection, has_camera_heartbeat=False)

    def _handle_message(self, name, fields):
        if name == "HIL_STATE_QUATERNION" and (fields["lat"] or fields["lon"]):
            coordinates = fields["lat"] / 1e7, fields["lon"] / 1e7, fields["alt"] / 1e3
            position = self.projection.convert_wgs84_to_local(*coordinates)
            self.track.append((*position, self._clock))
        elif name == "ATTITUDE":  # The ground truth has no time stamp.
            self._clock = fields["time_boot_ms"] / 1e3
        elif name == "SYS_STATUS":
            self.is_ready = bool(fields["onboard_control_sensors_health"] & PREARM_CHECK)
        elif name == "MISSION_ACK":
            self.upload_result = fields["type"]
        elif name == "CURRENT_MODE" and fields["custom_mode"] == RETURN_CUSTOM_MODE:
            self.return_time = self.return_time or self._clock
        elif name == "HOME_POSITION":
            self.has_home = True
        elif name == "MISSION_CURRENT" and not self.return_time and self.is_armed:
            self.item_index = max(self.item_index, fields["seq"])
        super()._handle_message(name, fields)

    def wait_until(self, predicate, timeout=math.inf):
        """Return whether `predicate` became true within `timeout` seconds of simulated time."""
        end_time, wall_end_time = self.time + timeout, time.monotonic() + WALL_TIMEOUT
        while not predicate():
            if self.time > end_time:
                return False
            if time.monotonic() > wall_end_time:
                raise TimeoutError(f"no result after {WALL_TIMEOUT} s: {self.status_texts}")
            time.sleep(0.01)
        return True

    def request_command(self, command, *params):
        """Return whether PX4 accepted the command."""
        values = {f"param{index}": value for index, value in enumerate(params, 1)}
        response = self.send_request("COMMAND_LONG", ["COMMAND_ACK"], command=command, **values)[1]
        return response["command"] == command and response["result"] == 0


def fly_case(case, build_directory, work_directory):
    """Start PX4 again after a timeout: in simulated time, a busy machine can miss its deadlines."""
    for attempt in range(1, ATTEMPT_COUNT):
        try:
            return _attempt_flight(case, build_directory, work_directory.absolute() / str(attempt))
        except TimeoutError as error:
            print(f"attempt {attempt}: {error}", file=sys.stderr)
    return _attempt_flight(case, build_directory, work_directory.absolute() / str(ATTEMPT_COUNT))


def _attempt_flight(case, build_directory, directory):
    instance = 20 + os.getpid() % 200  # Instances share lock files, even across network namespaces.
    port = 18570 + instance
    directory.mkdir()
    lines = [f"param set {name} {value}" for name, value in case.parameters.items()]
    lines.append(f"mavlink start -x -u {port} -r 4000000 -m custom")
    lines += [
        f"mavlink stream -u {port} -s {name} -r {rate}" for name, rate in STREAM_RATES.items()
    ]
    # PX4's start-up script looks for this file on the PATH, after it has set the airframe up.
    (directory / "px4-rc.mavlink").write_text("\n".join([*lines, ""]))
    environment = build_sih_environment(*case.home, SPEED_FACTOR)
    environment["PATH"] = f"{directory}{os.pathsep}{os.environ['PATH']}"
    with ExitStack() as stack:
        # PX4's real-time threads would starve every other process, so they inherit a single core.
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        try:
            stack.enter_context(launch_px4(build_directory, directory, environment, instance))
        finally:
            os.sched_setaffinity(0, cores)
        station = TrackRecorder(instance, LocalProjection(*case.home))
        try:
            refusal = _upload_plan(station, case.plan) or _start_mission(
                station, directory / "px4.log"
            )
            return Flight(refusal) if refusal else _record_flight(station, case)
        finally:
            station.is_stopped.set()
            station.join()


def _upload_plan(station, plan):
    """Return PX4's reason for rejecting the fence, the rally points or the mission, or ""."""
    station.wait_until(lambda: station.is_ready and station.has_home and station.time)
    station.wait_until(lambda: False, SETTLING_TIME)
    for name, mission_type, items in (
        ("fence", FENCE_TYPE, convert_fence(plan["geoFence"])),
        ("rally", RALLY_TYPE, convert_rally_points(plan["rallyPoints"]["points"])),
        ("mission", MISSION_TYPE, convert_mission(flatten_items(plan))),
    ):
        try:
            if items:
                station.upload_items(items, mission_type)
        except AssertionError as error:
            if station.upload_result not in UPLOAD_REFUSALS:
                raise TimeoutError(error) from None
            return f"{name} upload: {UPLOAD_REFUSALS[station.upload_result]}"
        station.wait_until(lambda: False, 3)  # Lets a repeated acknowledgement pass.
    return ""


def _start_mission(station, log_path):
    """Arm in Mission mode. Return the failure of PX4's feasibility check, or ""."""

    def try_start():
        return station.request_command(SET_MODE, 1, *MISSION) and station.request_command(ARM, 1)

    if station.wait_until(lambda: station.is_armed or try_start(), START_TIMEOUT):
        return ""
    if INFEASIBLE not in log_path.read_text():
        raise TimeoutError(f"no start after {START_TIMEOUT} s: {set(station.status_texts)}")
    return INFEASIBLE


def _record_flight(station, case):
    first_index, start_time, failsafe_time = len(station.track), station.time, None
    station.wait_until(lambda: station.is_armed)
    last_motion = station.track[-1]

    def is_finished():
        nonlocal last_motion
        if math.dist(station.position, last_motion[:3]) > HOVER_RADIUS:
            last_motion = station.track[-1]
        return not station.is_armed or station.time > last_motion[3] + HOVER_TIMEOUT

    if case.failsafe_time is not None and not station.wait_until(is_finished, case.failsafe_time):
        command_time = station.time
        station.set_mode(RETURN)
        if station.wait_until(lambda: station.return_time, START_TIMEOUT):
            failsafe_time = max(command_time, station.return_time) - start_time
    is_complete = station.wait_until(is_finished, FLIGHT_TIMEOUT)
    track = [(x, y, z, t - start_time) for x, y, z, t in station.track[first_index:]]
    if (gap := max(math.dist(a[:3], b[:3]) for a, b in pairwise(track))) > MAX_TRACK_GAP:
        raise TimeoutError(f"telemetry was lost for {gap:.0f} m of the track")
    commands = [item["command"] for item in flatten_items(case.plan)]
    has_later_position = any(
        command in POSITION_COMMANDS for command in commands[station.item_index + 1 :]
    )
    is_early = failsafe_time is not None or not is_complete or has_later_position
    return Flight("", track, failsafe_time, station.item_index if is_early else None)
