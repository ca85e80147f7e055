"""The reasons for which ArduCopter refuses a mission, or does not fly it as written."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from uav_rl_planner.autopilot.ardupilot import commands
from uav_rl_planner.autopilot.ardupilot.lookahead import (
    find_misdirected_index,
    is_take_off_next,
    looks_ahead,
)
from uav_rl_planner.autopilot.ardupilot.parameters import (
    CONTINUE_AFTER_LANDING,
    CopterParameters,
    FenceType,
)
from uav_rl_planner.autopilot.ardupilot.returns import breaches_shapes, plan_returns
from uav_rl_planner.autopilot.mission_profile import MissionFault, Severity, Site
from uav_rl_planner.formats.mission_item import (
    INT_FRAMES,
    AltitudeFrame,
    Command,
    MissionItem,
    format_command_name,
)

# The parameters, counted from 1, that may be NaN.
NULLABLE_PARAMETERS: dict[int, tuple[int, ...]] = {
    **dict.fromkeys((Command.WAYPOINT, Command.LOITER_UNLIMITED, Command.LAND), (4,)),
    **dict.fromkeys(commands.TAKE_OFF_COMMANDS, (4,)),
    Command.ARC_WAYPOINT: (2, 3, 4),
    commands.VTOL_LAND: (3, 4),
}
MAX_ALTITUDE = 83_000  # Metres.
MAX_HOLD_TIME = 65_535  # Seconds.
MAX_FLOAT = 3.4e38
# The items, without home, that boards with 16 and 32 kB of storage hold.
ITEM_LIMITS = (649, 1305)
ITEM_SIZE = 15  # Bytes.
JUMP_LIMITS = (15, 100)  # For boards with under 500 kB of RAM, and for the others.
MAX_RALLY_POINTS = 46
FENCE_STORAGE_SIZE = 560  # Bytes.
MAX_POLYGON_VERTICES = 255
REQUIRED_RALLY_POINT = 32
# The other bits of ARMING_MIS_ITEMS.
REQUIRED_COMMANDS = {
    1: Command.LAND,
    2: commands.VTOL_LAND,
    4: commands.LAND_START,
    8: Command.TAKEOFF,
    16: commands.VTOL_TAKEOFF,
    64: Command.RETURN_TO_LAUNCH,
}


def find_faults(site: Site, parameters: CopterParameters) -> list[MissionFault]:
    """Return each fault of the mission at `site`, the refusals first."""
    refusals = [
        MissionFault(index, f"ArduCopter refuses the upload: {reason}")
        for index, item in enumerate(site.mission.items)
        if (reason := _find_upload_error(item))
    ]
    return [
        *refusals,
        *_find_start_faults(site, parameters),
        *_find_storage_faults(site, parameters),
        *_find_flight_faults(site, parameters),
    ]


def _find_upload_error(item: MissionItem) -> str:
    command = item.command
    if command not in commands.ACCEPTED_COMMANDS:
        return f"it does not support {format_command_name(command)}"
    for number, value in enumerate(item.params, 1):
        is_null = math.isnan(value) and number in NULLABLE_PARAMETERS.get(command, ())
        if not (abs(value) < MAX_FLOAT or is_null):
            return (
                f"param{number} of {format_command_name(command)}: expected a finite number, "
                f"got {'null (NaN)' if math.isnan(value) else value}"
            )
    if command == Command.WAYPOINT and not 0 <= item.params[0] <= MAX_HOLD_TIME:
        return f"hold time: expected 0 to {MAX_HOLD_TIME:,} s, got {item.params[0]:g}"
    if command not in commands.LOCATION_COMMANDS:
        return ""
    if abs(item.lat) > 90 or abs(item.lon) > 180:
        return (
            "expected a latitude within ±90 and a longitude within ±180 degrees, "
            f"got {item.lat:g} and {item.lon:g}"
        )
    if not abs(item.alt) < MAX_ALTITUDE:
        return f"altitude: expected a number within ±{MAX_ALTITUDE:,} m, got {item.alt:g}"
    if item.frame not in INT_FRAMES and item.frame != AltitudeFrame.NONE:
        return f"frame: expected MAV_FRAME 0, 2, 3 or 10, got {item.frame}"
    return ""


def _find_start_faults(site: Site, parameters: CopterParameters) -> Iterator[MissionFault]:
    items = site.mission.items
    if not is_take_off_next(items, 0, taken_jump=_find_first_jump(site)):
        yield MissionFault(
            None,
            "ArduCopter refuses to start the mission on the ground (Missing Takeoff Cmd): "
            "expected NAV_TAKEOFF before the first waypoint",
        )
    for reason in _find_arming_errors(site, parameters):
        yield MissionFault(None, f"ArduCopter refuses to arm: {reason}")


def _find_first_jump(site: Site) -> int | None:
    """No jump has been taken at the start, so each one with a repeat count is."""
    items = site.mission.items
    return next((index for index, item in enumerate(items) if item.command == Command.JUMP), None)


def _find_arming_errors(site: Site, parameters: CopterParameters) -> Iterator[str]:
    items, required_items = site.mission.items, int(parameters.required_items)
    for bit, command in REQUIRED_COMMANDS.items():
        if required_items & bit and all(item.command != command for item in items):
            yield f"ARMING_MIS_ITEMS {required_items} requires {format_command_name(command)}"
    if required_items & REQUIRED_RALLY_POINT:
        returns = plan_returns(
            np.array([site.home]), site, parameters._replace(rally_includes_home=0)
        )
        if not returns.destination_indices[0]:
            yield f"ARMING_MIS_ITEMS {required_items} requires a rally point within RALLY_LIMIT_KM"
    if not (parameters.terrain_enabled or parameters.rangefinder_type) and (
        parameters.return_follows_terrain
        or any(
            item.frame == AltitudeFrame.TERRAIN and item.command in commands.LOCATION_COMMANDS
            for item in items
        )
    ):
        yield "TERRAIN_ENABLE is 0, but an item or RTL_ALT_TYPE uses the terrain frame"
    if parameters.fence_enabled and not (
        int(parameters.fence_type) & ~int(0 if site.fence else FenceType.SHAPES)
    ):
        yield f"FENCE_ENABLE is 1, but FENCE_TYPE {parameters.fence_type:g} selects no fence"
    if not parameters.enabled_fences:
        return
    margin = parameters.fence_margin
    if parameters.fence_radius < margin:
        yield f"FENCE_RADIUS: expected at least FENCE_MARGIN ({margin:g} m)"
    if parameters.fence_ceiling - parameters.fence_floor <= 2 * margin:
        yield f"FENCE_ALT_MAX: expected over twice FENCE_MARGIN ({margin:g} m) above FENCE_ALT_MIN"
    if FenceType.SHAPES in parameters.enabled_fences and breaches_shapes(
        site.home, site, parameters
    ):
        yield "home breaches the fence"


def _find_storage_faults(site: Site, parameters: CopterParameters) -> Iterator[MissionFault]:
    mission = site.mission
    limits = ITEM_LIMITS
    remedy = "; BRD_SD_MISSION stores more on the SD card"
    if file_size := int(parameters.mission_file_size):
        limit = (min(file_size * 1024, 65_535) - 4) // ITEM_SIZE - 1
        limits, remedy = (limit, limit), f" with BRD_SD_MISSION {file_size}"
    jump_count = sum(item.command == Command.JUMP for item in mission.items)
    for count, noun, (low, high), suffix, severity in (
        (len(mission.items), "items", limits, remedy, Severity.REFUSAL),
        (jump_count, "jumps", JUMP_LIMITS, ", and skips any further jump", Severity.HAZARD),
        (len(mission.rally_points), "rally points", (MAX_RALLY_POINTS,) * 2, "", Severity.REFUSAL),
    ):
        if count > low:
            capacity = f"{low:,}" if low == high else f"{low:,} or {high:,}, depending on the board"
            message = f"the mission has {count:,} {noun}, but ArduCopter holds {capacity}{suffix}"
            yield MissionFault(None, message, severity if count > high else Severity.WARNING)
    vertex_counts = [
        item.params[0]
        for item in mission.fence
        if item.command in (Command.FENCE_KEEP_IN_VERTEX, Command.FENCE_KEEP_OUT_VERTEX)
    ]
    # A polygon has a header of 2 bytes and 8 for each vertex; a circle has 13.
    size = 4 + round(sum(8 + 2 / max(count, 1) for count in vertex_counts))
    size += 13 * (len(mission.fence) - len(vertex_counts))
    capacity_bytes = int(parameters.fence_file_size) * 1024 or FENCE_STORAGE_SIZE
    if max(vertex_counts, default=0) > MAX_POLYGON_VERTICES or size > capacity_bytes:
        yield MissionFault(
            None,
            f"the fence needs {size:,} bytes, but ArduCopter holds {capacity_bytes:,} "
            f"(see BRD_SD_FENCE), and {MAX_POLYGON_VERTICES} vertices in a polygon",
        )


def _find_flight_faults(site: Site, parameters: CopterParameters) -> Iterator[MissionFault]:
    mission = site.mission
    items = mission.items
    if FenceType.FLOOR in parameters.enabled_fences:
        message = f"ArduCopter's FENCE_ALT_MIN ({parameters.fence_floor:g} m) is not checked"
        yield MissionFault(None, message, Severity.WARNING)
    for index, item in enumerate(items):
        command = item.command
        if command == Command.JUMP:
            if (wrong_index := find_misdirected_index(items, index)) is not None:
                yield MissionFault(
                    index,
                    f"ArduCopter flies to {mission.format_item_label(wrong_index)} instead of "
                    "following this jump, whose target is not a navigation item; give the waypoint "
                    "before the jump a hold time of 1 s, or jump to a waypoint",
                    Severity.HAZARD,
                )
        elif command in commands.LOCATION_COMMANDS and math.isnan(item.lat + item.lon):
            message = "ArduCopter refuses null coordinates, unless the ground station sends 0"
            yield MissionFault(index, message, Severity.WARNING)
        elif (
            command == commands.FENCE_ENABLE
            and item.params[0] == 1
            and not parameters.enabled_fences
        ):
            message = (
                "ArduCopter enables its fence here; FENCE_RADIUS and FENCE_ALT_MAX are checked "
                "only with parameters in which FENCE_ENABLE is 1"
            )
            yield MissionFault(index, message, Severity.WARNING)
    indices = [index for index, item in enumerate(items) if commands.is_navigation(item)]
    for previous_index, index in pairwise(indices):
        if message := _describe_transition(site, parameters, previous_index, index):
            yield MissionFault(index, message, Severity.WARNING)


def _describe_transition(
    site: Site, parameters: CopterParameters, previous_index: int, index: int
) -> str:
    """Return what is unexpected between two consecutive navigation items, or ""."""
    items = site.mission.items
    previous, item = items[previous_index], items[index]
    is_landing = previous.command in commands.LAND_COMMANDS
    if is_landing or previous.command == Command.RETURN_TO_LAUNCH:
        options = parameters.mission_options
        if not is_take_off_next(items, previous_index + 1, None) or (
            is_landing and options is not None and not int(options) & CONTINUE_AFTER_LANDING
        ):
            is_flown = item.command in commands.WAYPOINT_COMMANDS | commands.TAKE_OFF_COMMANDS
            return is_flown * (
                "ArduCopter does not fly on from the landing before this item, so the items from "
                "here on are checked only if a jump leads to them"
            )
        if is_landing and options is None:
            return "ArduCopter flies on after the landing only if MIS_OPTIONS has bit 2 set"
    elif item.command == Command.ARC_WAYPOINT and (
        not looks_ahead(previous)
        or previous.command == Command.SPLINE_WAYPOINT
        or (previous.frame == AltitudeFrame.TERRAIN) != (item.frame == AltitudeFrame.TERRAIN)
    ):
        return (
            "ArduCopter flies this arc as a straight line; an arc must follow a waypoint or an arc "
            "with no hold time, in the same frame"
        )
    elif (
        item.command == Command.DELAY
        and previous.command == Command.SPLINE_WAYPOINT
        and looks_ahead(previous)
        and any(item.params[1:])
    ):
        return (
            "ArduCopter reads this delay's time of day as an altitude, which bends the spline "
            "before it; give that spline a hold time"
        )
    return ""
