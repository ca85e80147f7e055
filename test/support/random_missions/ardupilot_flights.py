"""Fly a case on ArduCopter SITL, uploading it as QGroundControl does, and record the true track."""

import math
import select
import struct

import numpy as np

from support.mission_builders import flatten_items
from support.px4 import mavlink_codec
from support.random_missions.campaign import Flight
from support.random_missions.mavlink_items import (
    convert_fence,
    convert_mission,
    convert_rally_points,
)
from uav_rl_planner.sitl.processes import launch_process
from uav_rl_planner.world.geodesy import LocalProjection

SPEED_FACTOR = 100  # An upper limit: the simulation runs in lockstep with the autopilot.
SIM_STATE_FLOATS = (
    "q1 q2 q3 q4 roll pitch yaw xacc yacc zacc xgyro ygyro zgyro lat lon alt "
    "std_dev_horz std_dev_vert vn ve vd"
)
DEFINITIONS = {
    "MISSION_REQUEST": (40, f"{mavlink_codec.TARGET},H seq|B mission_type"),
    "SIM_STATE": (
        108,
        ",".join(f"f {name}" for name in SIM_STATE_FLOATS.split()) + "|i lat_int,i lon_int",
    ),
    "TERRAIN_REQUEST": (133, "i lat,i lon,H grid_spacing,Q mask"),
    "TERRAIN_DATA": (134, "i lat,i lon,H grid_spacing,B gridbit,16h data"),
}
STREAM_RATES = {"SIM_STATE": 10, "ATTITUDE": 10, "SYS_STATUS": 1, "MISSION_CURRENT": 2}
STREAM_RATES |= {"TERRAIN_REQUEST": 5, "HOME_POSITION": 1}
# The simulator's parameter file changes FENCE_RADIUS; the others do not affect the flight.
BASE_PARAMETERS = {"FENCE_RADIUS": 300, "LOG_BACKEND_TYPE": 0, "SERIAL0_BAUD": 1500}
# One estimator, and two physics steps for each control step instead of three, make a flight faster.
BASE_PARAMETERS |= {"EK3_IMU_MASK": 1, "SIM_RATE_HZ": 800}
MISSION_TYPE, FENCE_TYPE, RALLY_TYPE = 0, 1, 2
JUMP, SET_MODE, START_MISSION, ARM, SET_MESSAGE_INTERVAL = 177, 176, 300, 400, 511
GUIDED_MODE, RETURN_MODE = 4, 6
STANDBY, COMPLETE = 3, 5  # Values of MAV_STATE and MISSION_STATE.
INVALID_SEQUENCE = 13  # The response to a repeated item, which is not an error.
METRES_PER_DEGREE = 111_318.845  # On ArduPilot's sphere.
# In seconds of simulated time.
REQUEST_TIMEOUT, START_TIMEOUT, HOVER_TIMEOUT, FLIGHT_TIMEOUT = 10, 120, 45, 900
SETTLING_TIME = 10
HOVER_RADIUS = 2.0
WALL_TIMEOUT = 120  # Seconds without a message.


def _register_messages():
    for name, definition in DEFINITIONS.items():
        layout = mavlink_codec.MessageLayout(name, *definition)
        layout.format_codes = [code.replace("16h", "32s") for code in layout.format_codes]
        layout.struct = struct.Struct("<" + "".join(layout.format_codes))
        mavlink_codec.LAYOUTS[name] = mavlink_codec.LAYOUTS_BY_ID[layout.message_id] = layout


class CopterStation:
    """A ground station that serves the case's terrain. Its `track` is the ground truth."""

    def __init__(self, case):
        _register_messages()
        self.case, self.projection = case, LocalProjection(*case.home)
        self.port = mavlink_codec.MavlinkPort(0, None, 255, 190)
        self.time, self.track, self.status_texts = 0.0, [], []
        self.is_armed = self.has_booted = self.has_home = self.is_complete = False
        self.item_number = 0
        self._responses = []

    def wait_until(self, predicate, timeout=math.inf):
        """Return whether `predicate` became true within `timeout` seconds of simulated time."""
        end_time = self.time + timeout
        while not predicate():
            if self.time > end_time:
                return False
            if not select.select([self.port], [], [], WALL_TIMEOUT)[0]:
                raise TimeoutError(f"no message for {WALL_TIMEOUT} s: {self.status_texts}")
            for name, fields, _ in self.port.receive_messages():
                self._handle_message(name, fields)
        return True

    def send_request(self, name, is_response, /, **fields):
        """Return the first (name, fields) that satisfies `is_response`."""
        self._responses.clear()
        for _ in range(20):
            self.port.send_message(name, target_system=1, target_component=1, **fields)
            if self.wait_until(
                lambda: any(is_response(*message) for message in self._responses), REQUEST_TIMEOUT
            ):
                return next(message for message in self._responses if is_response(*message))
        raise TimeoutError(f"{name}: expected a response, got none: {self.status_texts}")

    def request_command(self, command, *params):
        """Return whether ArduCopter accepted the command."""
        _, response = self.send_request(
            "COMMAND_LONG",
            lambda name, fields: name == "COMMAND_ACK" and fields["command"] == command,
            command=command,
            **{f"param{index}": value for index, value in enumerate(params, 1)},
        )
        return response["result"] == 0

    def upload_items(self, items, mission_type):
        """Return the error of the upload, or ""."""
        name, fields = "MISSION_COUNT", {"count": len(items)}
        for number in range(len(items) + 1):

            def is_response(name, fields, number=number):
                if name == "COMMAND_ACK" or fields["mission_type"] != mission_type:
                    return False
                if name == "MISSION_ACK":
                    return fields["type"] != INVALID_SEQUENCE
                return fields["seq"] == number

            name, fields = self.send_request(name, is_response, mission_type=mission_type, **fields)
            if name == "MISSION_ACK":
                break
            name, fields = "MISSION_ITEM_INT", items[number] | {"seq": number}
        return f"MAV_MISSION_RESULT {fields['type']} after {number} items" * bool(fields["type"])

    def _handle_message(self, name, fields):
        if name == "ATTITUDE":
            self.time = fields["time_boot_ms"] / 1e3
        elif name == "SIM_STATE":
            coordinates = fields["lat_int"] / 1e7, fields["lon_int"] / 1e7, fields["alt"]
            self.track.append((*self.projection.convert_wgs84_to_local(*coordinates), self.time))
        elif name == "HEARTBEAT":
            self.is_armed = bool(fields["base_mode"] & 128)
            self.has_booted = fields["system_status"] >= STANDBY
            self.port.send_message("HEARTBEAT", type=6, autopilot=8, mavlink_version=3)
        elif name == "HOME_POSITION":
            self.has_home = True
        elif name == "MISSION_CURRENT":
            self.item_number = max(self.item_number, fields["seq"])
            self.is_complete = fields["mission_state"] == COMPLETE
        elif name == "STATUSTEXT":
            self.status_texts.append(fields["text"].rstrip(b"\0").decode())
        elif name == "TERRAIN_REQUEST":
            self._send_terrain(fields)
        elif name in ("COMMAND_ACK", "MISSION_ACK", "MISSION_REQUEST", "MISSION_REQUEST_INT"):
            self._responses.append((name, fields))

    def _send_terrain(self, request):
        """Send each requested square of 4 by 4 points, in a block of 7 by 8 squares."""
        corner = {name: request[name] for name in ("lat", "lon", "grid_spacing")}
        north, east = np.indices((28, 32)) * request["grid_spacing"] / METRES_PER_DEGREE
        lats = request["lat"] / 1e7 + north
        lons = request["lon"] / 1e7 + east / np.cos(np.radians(lats - north / 2))
        points = self.projection.convert_wgs84_outline_to_local(lats.ravel(), lons.ravel())
        heights = self.case.home[2] + self.case.compute_ground_height(*points.T)
        squares = heights.round().astype("<i2").reshape(7, 4, 8, 4).swapaxes(1, 2).reshape(56, 16)
        # A few at a time, since the autopilot reads slowly and asks again for the rest.
        for bit in [bit for bit in range(56) if request["mask"] >> bit & 1][:28]:
            self.port.send_message(
                "TERRAIN_DATA", gridbit=bit, data=squares[bit].tobytes(), **corner
            )


def fly_case(case, build_directory, work_directory):
    station = CopterStation(case)
    build_directory, parameter_path = build_directory.absolute(), work_directory / "case.parm"
    parameters = BASE_PARAMETERS | case.parameters
    parameter_path.write_text("".join(f"{name} {value}\n" for name, value in parameters.items()))
    frame_path = build_directory / "Tools/autotest/default_params/copter.parm"
    port = station.port.socket.getsockname()[1]
    command = [build_directory / "build/sitl/bin/arducopter", "--model", "+"]
    command += ["--speedup", str(SPEED_FACTOR), "--home", ",".join(map(str, (*case.home, 0)))]
    command += ["--defaults", f"{frame_path},{parameter_path.absolute()}"]
    command += [
        "--serial0",
        f"udpclient:127.0.0.1:{port}",
        "--serial1",
        "none",
        "--serial2",
        "none",
    ]
    with station.port.socket, launch_process(command, {}, work_directory / "arducopter.log"):
        refusal = _start_mission(station, case.plan)
        return Flight(refusal) if refusal else _record_flight(station, case)


def _start_mission(station, plan):
    """Upload the plan, arm and start it. Return ArduCopter's reason for refusing, or ""."""
    station.wait_until(lambda: station.has_booted)
    for name, rate in STREAM_RATES.items():
        message_id = mavlink_codec.LAYOUTS[name].message_id
        assert station.request_command(SET_MESSAGE_INTERVAL, message_id, 1e6 / rate), name
    assert station.wait_until(lambda: station.has_home, START_TIMEOUT), station.status_texts
    items = convert_mission(flatten_items(plan))
    for item in items:
        item["param1"] += item["command"] == JUMP  # Item 0 is home.
    for name, mission_type, uploaded_items in (
        ("fence", FENCE_TYPE, convert_fence(plan["geoFence"])),
        ("rally", RALLY_TYPE, convert_rally_points(plan["rallyPoints"]["points"])),
        ("mission", MISSION_TYPE, [{"command": 16}, *items]),
    ):
        if error := station.upload_items(uploaded_items, mission_type):
            return f"{name}: {error}"
    end_time = station.time + START_TIMEOUT
    while not (
        station.request_command(SET_MODE, 1, GUIDED_MODE) and station.request_command(ARM, 1)
    ):
        station.wait_until(lambda: False, 3)
        if station.time > end_time:
            return station.status_texts[-1]
    station.status_texts.clear()
    if station.request_command(START_MISSION):
        return ""
    station.wait_until(lambda: False, 2)
    return "; ".join(station.status_texts) or "MISSION_START was denied"


def _record_flight(station, case):
    first_index, start_time, failsafe_time = len(station.track), station.time, None
    station.wait_until(lambda: station.is_armed, REQUEST_TIMEOUT)
    last_motion = station.track[-1]

    def is_finished():
        nonlocal last_motion
        if math.dist(station.track[-1][:3], last_motion[:3]) > HOVER_RADIUS:
            last_motion = station.track[-1]
        has_looped = any("Jump 3/unlimited" in text for text in station.status_texts[-4:])
        is_over = station.is_complete and failsafe_time is None
        timeout = SETTLING_TIME if is_over else HOVER_TIMEOUT
        return has_looped or not station.is_armed or station.time > last_motion[3] + timeout

    end_item_index = None
    if case.failsafe_time is not None and not station.wait_until(is_finished, case.failsafe_time):
        assert station.request_command(SET_MODE, 1, RETURN_MODE)
        failsafe_time, end_item_index = station.time - start_time, station.item_number - 1
    if not station.wait_until(is_finished, FLIGHT_TIMEOUT):
        raise TimeoutError(f"still flying after {FLIGHT_TIMEOUT} s: {station.status_texts[-9:]}")
    track = [(x, y, z, t - start_time) for x, y, z, t in station.track[first_index:]]
    if case.hills:  # The simulator's ground is the autopilot's grid, so a landing may end too low.
        track = [
            point for point in track if point[2] > case.compute_ground_height(*point[:2]) + 0.5
        ]
    return Flight("", track, failsafe_time, end_item_index)
