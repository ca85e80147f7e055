"""One MAVLink mission item, as files and autopilots store it."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

from uav_rl_planner.formats.command_names import COMMAND_NAMES


class Command(IntEnum):
    """The values of MAV_CMD that the package interprets."""

    WAYPOINT = 16
    LOITER_UNLIMITED = 17
    LOITER_TURNS = 18
    LOITER_TIME = 19
    RETURN_TO_LAUNCH = 20
    LAND = 21
    TAKEOFF = 22
    LOITER_TO_ALTITUDE = 31
    ARC_WAYPOINT = 36
    SPLINE_WAYPOINT = 82
    DELAY = 93
    PAYLOAD_PLACE = 94
    CONDITION_DELAY = 112
    JUMP = 177
    CHANGE_SPEED = 178
    SET_HOME = 179
    TAG = 600
    JUMP_TO_TAG = 601
    GATE = 4501
    FENCE_KEEP_IN_VERTEX = 5001
    FENCE_KEEP_OUT_VERTEX = 5002
    FENCE_KEEP_IN_CIRCLE = 5003
    FENCE_KEEP_OUT_CIRCLE = 5004
    RALLY_POINT = 5100


class AltitudeFrame(IntEnum):
    """The values of MAV_FRAME, named after the reference of the altitude."""

    SEA_LEVEL = 0
    NONE = 2  # `lat`, `lon` and `alt` are command parameters, not a position.
    HOME = 3
    TERRAIN = 10


# MISSION_ITEM_INT's values for the same frames.
INT_FRAMES: dict[int, int] = {
    AltitudeFrame.SEA_LEVEL: 5,
    AltitudeFrame.HOME: 6,
    AltitudeFrame.TERRAIN: 11,
}
BASE_FRAMES = {int_frame: int(frame) for frame, int_frame in INT_FRAMES.items()}
POSITION_COMMANDS = frozenset(
    (
        Command.WAYPOINT,
        Command.LOITER_UNLIMITED,
        Command.LOITER_TIME,
        Command.LOITER_TO_ALTITUDE,
        Command.TAKEOFF,
        Command.LAND,
        Command.LOITER_TURNS,
        Command.ARC_WAYPOINT,
        Command.SPLINE_WAYPOINT,
        Command.PAYLOAD_PLACE,
    )
)
LAST_NAVIGATION_COMMAND = 95
MAX_ALTITUDE = 1e5  # Metres.


def format_command_name(command: int) -> str:
    """Return the name of a MAV_CMD in messages, such as "NAV_LAND (MAV_CMD 21)"."""
    return f"{COMMAND_NAMES.get(command, 'an unknown command')} (MAV_CMD {int(command)})"


class MissionItem(NamedTuple):
    """A MAV_CMD, with `lat` and `lon` in degrees and `alt` in metres in the MAV_FRAME `frame`.

    The first parameter of a jump is the index of its target in the mission's items.
    """

    command: int
    frame: int
    params: tuple[float, float, float, float]
    lat: float = 0.0
    lon: float = 0.0
    alt: float = 0.0
    autocontinue: bool = True
    is_tagged_jump: bool = False  # Whether a JUMP is a DO_JUMP_TAG, whose target is a TAG item.

    @property
    def has_coordinates(self) -> bool:
        """Whether `lat` and `lon` are set; if not, the item applies at the vehicle's position."""
        return bool(self.lat or self.lon) and not math.isnan(self.lat + self.lon)

    @property
    def altitude_frame(self) -> int:
        """The reference of a position's `alt`. ArduPilot reads no frame as sea level."""
        return AltitudeFrame.SEA_LEVEL if self.frame == AltitudeFrame.NONE else self.frame

    def find_error(self) -> str:
        """Return why the item's position is invalid on any autopilot, or ""."""
        command = self.command
        if command not in POSITION_COMMANDS and command != Command.GATE:
            return ""
        if self.altitude_frame not in INT_FRAMES:
            return f"frame: expected a global frame (MAV_FRAME 0, 3 or 10), got {self.frame}"
        if math.isnan(self.lat) != math.isnan(self.lon) and self.lat and self.lon:
            return f"expected both a latitude and a longitude, got {self.lat:g} and {self.lon:g}"
        if self.has_coordinates and not (abs(self.lat) <= 90 and abs(self.lon) <= 180):
            is_swapped = abs(self.lon) <= 90 and abs(self.lat) <= 180
            return (
                "expected a latitude within ±90 and a longitude within ±180 degrees, "
                f"got {self.lat:g} and {self.lon:g}{'; they may be swapped' if is_swapped else ''}"
            )
        if abs(self.alt) < MAX_ALTITUDE or command in (Command.LAND, Command.GATE):
            return ""
        return (
            f"altitude: expected a number between {-MAX_ALTITUDE:g} and {MAX_ALTITUDE:g} m, "
            f"got {self.alt}"
        )
