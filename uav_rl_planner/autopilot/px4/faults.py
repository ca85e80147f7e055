"""The missions that a PX4 multicopter rejects, cannot store, or flies other than intended."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from uav_rl_planner.autopilot.mission_profile import MissionFault, Severity, Site
from uav_rl_planner.autopilot.px4 import commands, guidance
from uav_rl_planner.autopilot.px4.commands import POSITION_COMMANDS
from uav_rl_planner.autopilot.px4.parameters import Px4Parameters
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import (
    AltitudeFrame,
    Command,
    MissionItem,
    format_command_name,
)
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.zone import Zone

MIN_ITEM_CAPACITY, MAX_ITEM_CAPACITY = 500, 1000  # Of the flight controller boards.
FENCE_CAPACITY, RALLY_CAPACITY = 64, 32
GLOBAL_FRAMES = (AltitudeFrame.SEA_LEVEL, AltitudeFrame.HOME)
# The values of MAV_ROI that the upload accepts.
GLOBAL_REGION_MODES, MISSION_REGION_MODES = (0, 3), (0, 1, 2)
MOTION_COMMANDS = POSITION_COMMANDS | {Command.JUMP, Command.RETURN_TO_LAUNCH}
FORCED_DISARM = (0, 21196)  # The first two parameters of COMPONENT_ARM_DISARM.
# By MIS_TKO_LAND_REQ: the requirement, and the (has take-off, has landing) pairs that meet it.
BOTH_OR_NEITHER = "both a take-off and a landing item, or neither", ((True, True), (False, False))
REQUIRED_ITEMS = {
    1: ("a take-off item", ((True, True), (True, False))),
    2: ("a landing item (a return does not count)", ((True, True), (False, True))),
    3: ("a take-off and a landing item (a return does not count)", ((True, True),)),
    4: BOTH_OR_NEITHER,
    5: BOTH_OR_NEITHER,
}


def find_faults(site: Site, parameters: Px4Parameters) -> list[MissionFault]:
    """Return the faults that the upload, the feasibility check or the flight would reveal."""
    mission = site.mission
    faults = list(_find_storage_faults(mission))
    for index, item in enumerate(mission.items):
        if reason := find_refusal(item):
            faults.append(MissionFault(index, reason))
        elif fault := _find_item_hazard(index, item):
            faults.append(fault)
    faults += _find_sequence_faults(site, parameters)
    faults += _find_gate_faults(mission)
    faults += _find_delay_faults(site, parameters)
    faults += _find_landing_faults(mission)
    faults += _find_fence_faults(site, parameters)
    if parameters.min_ground_distance > 0:
        message = (
            f"with NAV_MIN_GND_DIST {parameters.min_ground_distance:g} and a distance sensor, PX4 "
            "stops a descent near the ground, and flies higher than the path that was checked"
        )
        faults.append(MissionFault(None, message, Severity.WARNING))
    return faults


def find_refusal(item: MissionItem) -> str:
    """Return why PX4 rejects every mission that contains `item`, or ""."""
    command, frame = item.command, item.frame
    is_global = command in commands.GLOBAL_FRAME_COMMANDS
    is_mission = command in commands.MISSION_FRAME_COMMANDS
    if item.is_tagged_jump:
        return "PX4 does not support DO_JUMP_TAG (MAV_CMD 601); expected DO_JUMP"
    if command in commands.INFEASIBLE_COMMANDS or not (is_global or is_mission):
        return f"PX4 does not support {format_command_name(command)} in a mission"
    if command in commands.VTOL_COMMANDS:
        return f"PX4 rejects {format_command_name(command)} on a vehicle that is not a VTOL"
    if not ((is_global and frame in GLOBAL_FRAMES) or (is_mission and frame == AltitudeFrame.NONE)):
        expected = " or ".join(["0 or 3"] * is_global + ["2"] * is_mission)
        name = "the terrain frame" if frame == AltitudeFrame.TERRAIN else "this frame"
        return (
            f"PX4 rejects {format_command_name(command)} in {name}; "
            f"expected MAV_FRAME {expected}, got {frame}"
        )
    if command in commands.REGION_MODE_COMMANDS:
        modes = GLOBAL_REGION_MODES if frame in GLOBAL_FRAMES else MISSION_REGION_MODES
        if not any(-1 < item.params[0] < 4 and int(item.params[0]) == mode for mode in modes):
            return (
                f"PX4 rejects the region of interest mode {item.params[0]:g} in MAV_FRAME {frame}; "
                f"expected param1 to be one of {', '.join(map(str, modes))}"
            )
    return ""


def _find_storage_faults(mission: Mission) -> Iterator[MissionFault]:
    if not (item_count := len(mission.items)):
        yield MissionFault(None, "PX4 rejects a mission without items")
    if item_count > MIN_ITEM_CAPACITY:
        yield MissionFault(
            None,
            f"the mission has {item_count:,} items; PX4 stores {MIN_ITEM_CAPACITY} on most boards, "
            f"and {MAX_ITEM_CAPACITY:,} on some, such as FMUv6 and Cube Orange",
            Severity.HAZARD if item_count > MAX_ITEM_CAPACITY else Severity.WARNING,
        )
    for name, count, capacity in (
        ("fence vertices and circles", len(mission.fence), FENCE_CAPACITY),
        ("rally points", len(mission.rally_points), RALLY_CAPACITY),
    ):
        if count > capacity:
            yield MissionFault(None, f"PX4 stores at most {capacity} {name}, got {count:,}")
    for number, point in enumerate(mission.rally_points, 1):
        if point.frame not in GLOBAL_FRAMES:
            yield MissionFault(
                None,
                f"PX4 rejects rally point {number}; expected MAV_FRAME 0 or 3, got {point.frame}",
            )


def _find_item_hazard(index: int, item: MissionItem) -> MissionFault | None:
    """Return how PX4 misreads an item that it accepts."""
    command, severity = item.command, Severity.HAZARD
    if command in POSITION_COMMANDS and math.isnan(item.lat + item.lon):
        message = (
            "PX4 receives an unset latitude or longitude as an arbitrary integer, and flies "
            "towards that position; expected explicit coordinates"
        )
    elif command in POSITION_COMMANDS and not item.has_coordinates:
        message = (
            "PX4 takes latitude = longitude = 0 literally, and flies towards that position; "
            "expected explicit coordinates"
        )
    elif command in POSITION_COMMANDS and not math.isfinite(item.alt):
        message = f"PX4 hovers indefinitely at an altitude of {item.alt}; expected a number"
    elif command == commands.ARM_DISARM and item.params[:2] == FORCED_DISARM:
        message = "PX4 stops the motors at a forced disarm (param2 21196), even in flight"
    elif command == Command.JUMP and item.params[1] <= -1:
        severity, message = (
            Severity.WARNING,
            f"PX4 has no endless jump: a repeat count of {item.params[1]:g} is stored unsigned, "
            "as 0 or about 65,535, depending on the processor; both paths were checked",
        )
    elif command == Command.LAND and 1 <= item.params[1] < 3:
        severity, message = (
            Severity.WARNING,
            "PX4 steers a precision landing to its beacon; the item's position was checked",
        )
    else:
        return None
    return MissionFault(index, message, severity)


def _get_height(item: MissionItem, site: Site) -> float:
    """Return the item's altitude above home (m)."""
    is_absolute = item.frame == AltitudeFrame.SEA_LEVEL
    return item.alt - (site.projection.alt + site.home[2]) * is_absolute


def _find_sequence_faults(site: Site, parameters: Px4Parameters) -> Iterator[MissionFault]:
    """Yield the faults in the order and the presence of take-offs and landings."""
    mission, first_index, has_position = site.mission, None, False
    for index, item in enumerate(mission.items):
        command = item.command
        is_first_position = command in POSITION_COMMANDS and not has_position
        has_position |= is_first_position
        height = _get_height(item, site) if command == Command.TAKEOFF or is_first_position else 0
        if command == Command.TAKEOFF and first_index is not None:
            label = mission.format_item_label(first_index)
            yield MissionFault(index, f"PX4 rejects a take-off that comes after {label}")
        elif command == Command.TAKEOFF and height <= 0:
            yield MissionFault(
                index, f"PX4 rejects a take-off to {height:zg} m above home; expected more than 0 m"
            )
        elif command == Command.LAND and index == 0:
            yield MissionFault(index, "PX4 rejects a mission that starts with a landing")
        elif is_first_position and (
            (height <= parameters.altitude_acceptance) != (command == Command.LAND)
        ):
            behaviour = (
                "takes off to the altitude of a landing that is the first position item"
                if command == Command.LAND
                else f"skips the vertical climb to a first altitude of {height:zg} m above home"
            )
            message = (
                f"PX4 {behaviour}; expected a take-off to more than NAV_MC_ALT_RAD "
                f"({parameters.altitude_acceptance:g} m)"
            )
            yield MissionFault(index, message, Severity.HAZARD)
        if first_index is None and command in commands.AFTER_TAKE_OFF_COMMANDS:
            first_index = index
    if requirement := REQUIRED_ITEMS.get(int(parameters.required_items)):
        description, valid_pairs = requirement
        used_commands = {item.command for item in mission.items}
        if (Command.TAKEOFF in used_commands, Command.LAND in used_commands) not in valid_pairs:
            yield MissionFault(
                None,
                f"with MIS_TKO_LAND_REQ {parameters.required_items:g}, PX4 requires {description}",
            )


def _find_gate_faults(mission: Mission) -> Iterator[MissionFault]:
    """Yield the gates that make the next position item's setpoint active too early."""
    next_item, is_after_return = None, False
    for index in reversed(range(len(mission.items))):
        item = mission.items[index]
        if item.command in POSITION_COMMANDS:
            next_item, is_after_return = item, False
        is_after_return |= item.command == Command.RETURN_TO_LAUNCH
        if item.command != Command.GATE or next_item is None:
            continue
        if is_after_return or next_item.command == Command.LAND:
            behaviour = "flies to the item after the return" if is_after_return else "descends"
            message = f"PX4 {behaviour} until it passes this gate; expected a waypoint after it"
            yield MissionFault(index, message, Severity.HAZARD)
        elif (item.lat, item.lon) == (next_item.lat, next_item.lon):
            message = "PX4 never passes a gate at the position of the next waypoint, and hovers"
            yield MissionFault(index, message, Severity.WARNING)


def _find_landing_faults(mission: Mission) -> Iterator[MissionFault]:
    """Yield the landings that another position item follows."""
    indices = [
        index for index, item in enumerate(mission.items) if item.command in POSITION_COMMANDS
    ]
    for index in indices[1:-1]:
        if mission.items[index].command == Command.LAND:
            message = (
                "PX4 may touch down tens of metres back along the leg to a landing in mid-mission, "
                "and then takes off on a slope towards the next item"
            )
            yield MissionFault(index, message, Severity.WARNING)


def _find_delay_faults(site: Site, parameters: Px4Parameters) -> Iterator[MissionFault]:
    """Yield the delays in flight that may start within HOME_CORRECTION_TIME of a take-off."""
    items = site.mission.items
    delays = [commands.get_delay_time(item, parameters) for item in items]
    if not (parameters.sets_home and any(delays)):
        return
    position, speed, flight_time, is_landed = site.home, parameters.cruise_speed, 0.0, True
    for index, (item, delay) in enumerate(zip(items, delays, strict=True)):
        if delay and not is_landed and flight_time < guidance.HOME_CORRECTION_TIME:
            next_command = next(
                (later.command for later in items[index:] if later.command in MOTION_COMMANDS), None
            )
            is_permanent = next_command in (None, Command.LAND)
            message = (
                f"within {guidance.HOME_CORRECTION_TIME:g} s of the take-off, PX4 1.17 may take "
                f"a delay's param7 ({item.alt:g}) as an altitude above sea level, and descend "
                f"{'to the ground' if is_permanent else 'while it waits'}; "
                "use a waypoint's hold time instead"
            )
            yield MissionFault(
                index, message, Severity.HAZARD if is_permanent else Severity.WARNING
            )
        flight_time += delay
        if item.command == Command.CHANGE_SPEED:
            speed = commands.get_speed(item, parameters)
        elif item.command == Command.LAND:
            flight_time, is_landed = 0.0, True
        elif item.command in POSITION_COMMANDS and item.has_coordinates:
            x, y, _ = site.projection.convert_wgs84_to_local(item.lat, item.lon, item.alt)
            start, position = position, (x, y, site.home[2] + _get_height(item, site))
            distance, rise = math.dist(start[:2], position[:2]), position[2] - start[2]
            flight_time += guidance.compute_flight_time(parameters, speed, distance, rise)
            is_landed = False


def _find_fence_faults(site: Site, parameters: Px4Parameters) -> Iterator[MissionFault]:
    """Yield the position items that breach a fence. PX4 checks no leg between them."""
    if not (site.fence or parameters.fence_distance or parameters.fence_height):
        return
    items = {
        index: item
        for index, item in enumerate(site.mission.items)
        if item.command in POSITION_COMMANDS
    }
    lats = [site.projection.lat, *(item.lat for item in items.values())]
    lons = [site.projection.lon, *(item.lon for item in items.values())]
    points = site.projection.convert_wgs84_outline_to_local(lats, lons)
    points[0] = site.home[:2]
    breaches = {}
    for zone in site.fence:
        is_breach = _contains_points(zone, points) != zone.keep_in
        if is_breach[0]:
            message = f"PX4 discards {zone.name}, because home breaches it"
            yield MissionFault(None, message, Severity.HAZARD)
        else:
            breaches[zone.name] = is_breach[1:]
    if limit := parameters.fence_distance:
        distances = np.linalg.norm(points[1:] - points[0], axis=1)
        breaches[f"GF_MAX_HOR_DIST ({limit:g} m)"] = ~(distances < limit)
    if limit := parameters.fence_height:
        heights = np.array([_get_height(item, site) for item in items.values()])
        breaches[f"GF_MAX_VER_DIST ({limit:g} m)"] = ~(heights < limit)
    indices = np.array(list(items))
    for name, is_breach in breaches.items():
        for index in indices[is_breach].tolist():
            yield MissionFault(index, f"PX4 rejects a mission with a position that breaches {name}")


def _contains_points(zone: Zone, points: Array) -> Array:
    """Return whether the outline of `zone` contains each (x, y)."""
    import shapely

    offsets = points - zone.center
    if zone.outline is None:
        return np.asarray(np.hypot(*offsets.T) < zone.radius)
    return np.asarray(shapely.contains_xy(shapely.Polygon(zone.outline), offsets))
