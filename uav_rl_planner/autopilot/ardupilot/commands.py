"""Which commands ArduCopter stores, and how it decodes their parameters (AP_Mission)."""

from __future__ import annotations

import math
from collections.abc import Sequence

from uav_rl_planner.autopilot.ardupilot.parameters import CopterParameters
from uav_rl_planner.autopilot.mission_profile import ItemAction, ItemBehaviour
from uav_rl_planner.formats.mission_item import (
    LAST_NAVIGATION_COMMAND,
    AltitudeFrame,
    Command,
    MissionItem,
    format_command_name,
)

CONTINUE_AND_CHANGE_ALTITUDE, ALTITUDE_WAIT, VTOL_TAKEOFF, VTOL_LAND = 30, 83, 84, 85
GUIDED_ENABLE, SET_YAW_SPEED, SCRIPT_TIME, ATTITUDE_TIME = 92, 213, 42702, 42703
CONDITION_DISTANCE, CONDITION_YAW, RETURN_PATH_START, LAND_START = 114, 115, 188, 189
FENCE_ENABLE, PARACHUTE, AUXILIARY_FUNCTION = 207, 208, 218

TAKE_OFF_COMMANDS = frozenset((Command.TAKEOFF, VTOL_TAKEOFF))
LAND_COMMANDS = frozenset((Command.LAND, VTOL_LAND))
CONDITION_COMMANDS = frozenset((Command.CONDITION_DELAY, CONDITION_DISTANCE, CONDITION_YAW))
HOLD_COMMANDS = frozenset((Command.WAYPOINT, Command.SPLINE_WAYPOINT, Command.LOITER_TIME))
WAYPOINT_COMMANDS = HOLD_COMMANDS | {
    Command.LOITER_UNLIMITED,
    Command.LOITER_TURNS,
    Command.LOITER_TO_ALTITUDE,
    Command.ARC_WAYPOINT,
    Command.PAYLOAD_PLACE,
}
FLIGHT_COMMANDS = WAYPOINT_COMMANDS | TAKE_OFF_COMMANDS | LAND_COMMANDS
# The commands whose frame and position are validated and stored; 191, 195 and 201 are
# DO_GO_AROUND and the regions of interest.
LOCATION_COMMANDS = FLIGHT_COMMANDS | {CONTINUE_AND_CHANGE_ALTITUDE, GUIDED_ENABLE, 191, 195, 201}
LOCATION_COMMANDS |= {Command.SET_HOME, RETURN_PATH_START, LAND_START}
# Relays, servos, cameras, mounts, grippers, sprayers, winches, scripts and settings.
OTHER_COMMANDS = {181, 182, 183, 184, 193, 194, 197, 202, 203, 205, 206, 210, 211, 212, 215, 216}
OTHER_COMMANDS |= {217, 222, 223, 531, 532, 534, 1000, 2000, 2001, 2500, 2501, 3000, 42600}
ACCEPTED_COMMANDS = LOCATION_COMMANDS | CONDITION_COMMANDS | OTHER_COMMANDS
ACCEPTED_COMMANDS |= {Command.RETURN_TO_LAUNCH, Command.DELAY, Command.CHANGE_SPEED, Command.JUMP}
ACCEPTED_COMMANDS |= {Command.TAG, FENCE_ENABLE, PARACHUTE, AUXILIARY_FUNCTION}
ACCEPTED_COMMANDS |= {ALTITUDE_WAIT, SET_YAW_SPEED, SCRIPT_TIME, ATTITUDE_TIME}
# The values of RCx_OPTION that only operate a camera, a relay, a gripper, a sprayer, the landing
# gear, a winch, a mount or a script's switch.
PAYLOAD_FUNCTIONS = {0, 9, 15, 19, 27, 28, 29, 34, 35, 36, 44, 45, 66, 67, 102, 113, 163, 166}
PAYLOAD_FUNCTIONS |= {167, 168, 169, 174, 175, 177, *range(300, 316)}
RELEASE_PARACHUTE = 2
MAX_CIRCLE_RADIUS = 2000  # Metres.
TIME_OF_DAY_PERIODS = (86_400.0, 3_600.0, 60.0)  # Seconds, for NAV_DELAY's hour, minute and second.


def truncate_parameter(value: float) -> int:
    """Return `value` as ArduCopter stores it in an integer; 0 if it refuses the value."""
    return int(value) if math.isfinite(value) else 0


def is_navigation(item: MissionItem) -> bool:
    """Return whether the mission waits for `item`; other commands run beside the next such item."""
    command = item.command
    return command <= LAST_NAVIGATION_COMMAND or command in (
        SET_YAW_SPEED,
        SCRIPT_TIME,
        ATTITUDE_TIME,
    )


def has_altitude(item: MissionItem) -> bool:
    """Return whether the altitude is not 0 in centimetres, which means the present altitude."""
    return abs(item.alt) >= 0.01


def get_hold_time(item: MissionItem) -> int:
    """Return the whole seconds for which the vehicle holds at `item`."""
    # The field has 16 bits, so a negative time wraps around.
    return truncate_parameter(item.params[0]) % 65_536 if item.command in HOLD_COMMANDS else 0


def decode_circle(item: MissionItem) -> tuple[float, float]:
    """Return the radius (m) and the turn count of LOITER_TURNS, which has a byte for each."""
    turn_count, radius = item.params[0], abs(item.params[2])
    if 0 < turn_count < 1:
        turn_count = int(turn_count * 256) / 256
    else:
        turn_count = min(truncate_parameter(turn_count), 255) % 256
    radius = truncate_parameter(radius / 10) * 10 if radius > 255 else truncate_parameter(radius)
    return min(radius, MAX_CIRCLE_RADIUS), turn_count


def compute_circle_rate(radius: float, speed: float, parameters: CopterParameters) -> float:
    """Return the angular rate (rad/s) on a circle of `radius` (m), at a cruise `speed` (m/s)."""
    rate = math.radians(abs(parameters.circle_rate))
    if not radius:
        return rate
    return min(rate, speed / radius, math.sqrt(parameters.acceleration / (2 * radius)))


def count_jump_repeats(item: MissionItem) -> float:
    """Return how many times a jump is taken: only -1 is endless."""
    repeat_count = truncate_parameter(item.params[1])
    return math.inf if repeat_count == -1 else max(repeat_count, 0)


def interpret_item(item: MissionItem, parameters: CopterParameters) -> ItemBehaviour:
    """Return how ArduCopter executes `item`. It ignores the yaw of every navigation item."""
    command = item.command
    if command in WAYPOINT_COMMANDS:
        hold_time: float = get_hold_time(item)
        if command == Command.LOITER_UNLIMITED:
            hold_time = math.inf
        elif command == Command.LOITER_TURNS:
            radius, turn_count = decode_circle(item)
            hold_time = 0.0 if radius else turn_count * 360 / abs(parameters.circle_rate)
        uses_altitude = has_altitude(item) or command == Command.LOITER_TO_ALTITUDE
        return ItemBehaviour(ItemAction.WAYPOINT, item.has_coordinates, uses_altitude, hold_time)
    if command in TAKE_OFF_COMMANDS:
        return ItemBehaviour(ItemAction.TAKE_OFF, uses_altitude=True)
    if command in LAND_COMMANDS:
        return ItemBehaviour(ItemAction.LAND, item.has_coordinates)
    if command == Command.RETURN_TO_LAUNCH:
        return ItemBehaviour(ItemAction.RETURN)
    if command == Command.DELAY:
        return ItemBehaviour(ItemAction.DELAY, hold_time=_compute_max_delay(item.params))
    is_marker = command in (Command.TAG, RETURN_PATH_START, LAND_START)
    return ItemBehaviour(ItemAction.MARKER if is_marker else ItemAction.COMMAND)


def find_model_gap(item: MissionItem) -> str:
    """Return why the path of an accepted `item` cannot be bounded, or ""."""
    command = item.command
    if command == Command.WAYPOINT and item.frame != AltitudeFrame.NONE:
        return ""
    value = truncate_parameter(item.params[0])
    if command in (SCRIPT_TIME, ATTITUDE_TIME) or (command == GUIDED_ENABLE and value):
        reason = "it takes the vehicle out of waypoint navigation"
    elif command in (ALTITUDE_WAIT, SET_YAW_SPEED):
        reason = "it is a command for another type of vehicle"
    elif command == PARACHUTE and value == RELEASE_PARACHUTE:
        reason = "it releases the parachute"
    elif command == AUXILIARY_FUNCTION and value not in PAYLOAD_FUNCTIONS:
        reason = f"function {value} may change the flight mode"
    elif command == Command.ARC_WAYPOINT and abs(value) > 1 and abs(value) % 360 in (1, 359):
        reason = f"rounding decides whether {value} degrees is a straight leg or a circle"
    elif command in FLIGHT_COMMANDS and item.frame == AltitudeFrame.NONE and item.has_coordinates:
        reason = "ground stations scale coordinates in MAV_FRAME 2 differently"
    else:
        return ""
    return f"{format_command_name(command)} cannot be checked on ArduCopter: {reason}"


def _compute_max_delay(params: Sequence[float]) -> float:
    """Without a duration, NAV_DELAY waits for a time of day, of which -1 skips a field."""
    if params[0] > 0:
        return params[0]
    periods = zip(params[1:], TIME_OF_DAY_PERIODS, strict=True)
    return next((period for value, period in periods if value != -1), 1.0)
