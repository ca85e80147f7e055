"""The MAV_CMD values that PX4 takes in a mission, and the meaning of their parameters."""

from __future__ import annotations

from uav_rl_planner.autopilot import payload
from uav_rl_planner.autopilot.px4.parameters import Px4Parameters
from uav_rl_planner.formats.mission_item import Command, MissionItem

POSITION_COMMANDS = frozenset(
    (
        *(Command.WAYPOINT, Command.LOITER_UNLIMITED, Command.LOITER_TIME),
        *(Command.LOITER_TO_ALTITUDE, Command.TAKEOFF, Command.LAND),
    )
)
LAND_START = 189  # In a mission it only marks a position; as a command it would start a landing.
SET_ACTUATOR, ARM_DISARM, CONDITION_DISTANCE, FENCE_RETURN_POINT = 187, 400, 114, 5000
GRIPPER, WINCH, GIMBAL_ATTITUDE = 211, 42600, 1000
VTOL_TAKEOFF, VTOL_LAND, VTOL_TRANSITION = 84, 85, 3000
REGION_LOCATION = 195
REGION_MODE_COMMANDS = frozenset((80, 201))  # Their first parameter is a MAV_ROI.
VTOL_COMMANDS = frozenset((VTOL_TAKEOFF, VTOL_LAND, VTOL_TRANSITION))
TIMEOUT_COMMANDS = frozenset((GRIPPER, WINCH, GIMBAL_ATTITUDE))  # They wait for MIS_COMMAND_TOUT.
# The commands for cameras, gimbals, grippers and winches that PX4 accepts in a mission.
PAYLOAD_COMMANDS = {200, 203, 204, 205, 206, 214, 260, 530, 532, 534, 1001, *TIMEOUT_COMMANDS}
PAYLOAD_COMMANDS |= {payload.START_CAPTURE, payload.STOP_CAPTURE, payload.TRIGGER_CONTROL}
PAYLOAD_COMMANDS |= {payload.START_VIDEO, payload.STOP_VIDEO}

# What the upload accepts with a global frame, and with MAV_FRAME_MISSION.
GLOBAL_FRAME_COMMANDS = frozenset(
    (*POSITION_COMMANDS, *REGION_MODE_COMMANDS, Command.GATE, REGION_LOCATION, ARM_DISARM)
) | {VTOL_TAKEOFF, VTOL_LAND, FENCE_RETURN_POINT}
MISSION_FRAME_COMMANDS = frozenset(
    (*PAYLOAD_COMMANDS, *REGION_MODE_COMMANDS, 196, 197, SET_ACTUATOR, ARM_DISARM, LAND_START)
) | {
    *(Command.JUMP, Command.CHANGE_SPEED, Command.SET_HOME, Command.RETURN_TO_LAUNCH),
    *(Command.DELAY, Command.CONDITION_DELAY, CONDITION_DISTANCE, VTOL_TRANSITION),
}
# What the upload accepts, and the feasibility check then rejects.
INFEASIBLE_COMMANDS = frozenset((Command.CONDITION_DELAY, CONDITION_DISTANCE, FENCE_RETURN_POINT))
# What the feasibility check rejects before a take-off.
AFTER_TAKE_OFF_COMMANDS = frozenset(
    (*POSITION_COMMANDS, Command.GATE, Command.RETURN_TO_LAUNCH, GRIPPER, WINCH, SET_ACTUATOR)
) | {ARM_DISARM}


def get_delay_time(item: MissionItem, parameters: Px4Parameters) -> float:
    """Return the seconds for which an item without a position holds the mission up."""
    if item.command in TIMEOUT_COMMANDS:
        return parameters.command_timeout
    return item.params[0] if item.command == Command.DELAY and item.params[0] > 0 else 0.0


def get_speed(item: MissionItem, parameters: Px4Parameters) -> float:
    """Return the cruise speed (m/s) after a DO_CHANGE_SPEED, whose speed type PX4 ignores."""
    speed = item.params[1] if item.params[1] > 0 else parameters.cruise_speed
    return min(speed, parameters.max_speed)
