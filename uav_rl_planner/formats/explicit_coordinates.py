"""Replace the zeros that ArduCopter reads as "the current value", and PX4 reads literally."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_home import Coordinates
from uav_rl_planner.formats.mission_item import (
    LAST_NAVIGATION_COMMAND,
    POSITION_COMMANDS,
    AltitudeFrame,
    Command,
    MissionItem,
)

ALTITUDE_RESOLUTION = 0.01  # Metres; ArduPilot truncates an altitude to centimetres.
MIN_TAKEOFF_HEIGHT = 1.0  # Metres that ArduCopter climbs for any lower take-off altitude.
# ArduCopter reads an altitude of 0 in the other position items as the current altitude.
LITERAL_ALTITUDE_COMMANDS = (Command.TAKEOFF, Command.LAND, Command.LOITER_TO_ALTITUDE)
STATIONARY_COMMANDS = (Command.DELAY, 80)  # NAV_ROI only aims the camera.
SCRIPTED_COMMANDS = (42702, 42703)  # NAV_SCRIPT_TIME and NAV_ATTITUDE_TIME.


class VehicleState(NamedTuple):
    """The vehicle at the start of an item. None is a value that is unknown or ambiguous."""

    coordinates: Coordinates | None = None
    altitude: tuple[float, int] | None = None  # Metres, and their AltitudeFrame.
    is_at_launch: bool = False  # Whether it has not taken off yet.

    def merge_state(self, other: VehicleState) -> VehicleState:
        """Return the values that both states have in common."""
        return VehicleState(
            self.coordinates if self.coordinates == other.coordinates else None,
            self.altitude if self.altitude == other.altitude else None,
            self.is_at_launch and other.is_at_launch,
        )


def fill_coordinates(mission: Mission) -> Mission:
    """Return `mission` with explicit coordinates and altitudes; the same object if it has them.

    A value stays unset if a fixed one would change the flight: if it depends on a jump, or on a
    launch point that the file does not give.
    """
    if not any(_has_unset_value(item, mission) for item in mission.items):
        return mission
    states = _propagate_states(mission)
    items = [_fill_item(item, states[index], mission) for index, item in enumerate(mission.items)]
    is_unchanged = all(new is old for new, old in zip(items, mission.items, strict=True))
    return mission if is_unchanged else replace(mission, items=items)


def _has_unset_value(item: MissionItem, mission: Mission) -> bool:
    return item.command in POSITION_COMMANDS and (
        not item.has_coordinates or _keeps_altitude(item, mission)
    )


def _keeps_altitude(item: MissionItem, mission: Mission) -> bool:
    return (
        mission.autopilot == "ardupilot"
        and item.command not in LITERAL_ALTITUDE_COMMANDS
        and abs(item.alt) < ALTITUDE_RESOLUTION
    )


def _get_home_coordinates(mission: Mission) -> Coordinates | None:
    """Return None unless the file gives the launch point."""
    return mission.home[:2] if any(mission.home[:2]) and not mission.is_home_assumed else None


def _propagate_states(mission: Mission) -> dict[int, VehicleState]:
    """Return the state at each index, merged over every path through the jumps."""
    items = mission.items
    has_other_destination = mission.rally_points or any(
        item.command == Command.SET_HOME for item in items
    )
    return_state = VehicleState(None if has_other_destination else _get_home_coordinates(mission))
    states = {0: VehicleState(_get_home_coordinates(mission), is_at_launch=True)}
    pending = [0]
    while pending:
        if (index := pending.pop()) >= len(items):
            continue
        item, successors = items[index], [index + 1]
        if item.command == Command.JUMP and item.params[1] != 0:
            successors.append(int(item.params[0]))
        is_return = item.command == Command.RETURN_TO_LAUNCH
        state = return_state if is_return else _execute_item(item, states[index], mission)
        for successor in successors:
            merged_state = states.get(successor, state).merge_state(state)
            if merged_state != states.get(successor):
                states[successor] = merged_state
                pending.append(successor)
    return states


def _execute_item(item: MissionItem, state: VehicleState, mission: Mission) -> VehicleState:
    """Return the state after `item`."""
    command = item.command
    if command == Command.SET_HOME:
        return state._replace(altitude=None)
    if command not in POSITION_COMMANDS:
        is_navigation = command <= LAST_NAVIGATION_COMMAND or command in SCRIPTED_COMMANDS
        return VehicleState() if is_navigation and command not in STATIONARY_COMMANDS else state
    coordinates = (item.lat, item.lon) if item.has_coordinates else state.coordinates
    if command == Command.LAND:
        return VehicleState(coordinates)
    if command == Command.TAKEOFF:
        # A take-off never descends, so only the first is certain to end at its own altitude.
        is_absolute = item.altitude_frame == AltitudeFrame.SEA_LEVEL
        height = item.alt - (mission.home[2] if is_absolute else 0)
        is_reached = state.is_at_launch and height >= MIN_TAKEOFF_HEIGHT
        return VehicleState(
            state.coordinates if mission.autopilot == "ardupilot" else coordinates,
            (item.alt, item.frame) if is_reached else None,
        )
    altitude = _resolve_altitude(item, state, mission)
    # A circle ends on its circumference, not at the item's position.
    return VehicleState(None if command == Command.LOITER_TURNS else coordinates, altitude)


def _resolve_altitude(
    item: MissionItem, state: VehicleState, mission: Mission
) -> tuple[float, int] | None:
    if not _keeps_altitude(item, mission):
        return None if math.isnan(item.alt) else (item.alt, item.frame)
    if state.altitude is None:
        return None
    # The altitude is kept in the item's own frame, and the terrain's height varies along the leg.
    frames = {item.frame, state.altitude[1]}
    needs_terrain = len(frames) > 1 and AltitudeFrame.TERRAIN in frames and item.has_coordinates
    return None if needs_terrain else state.altitude


def _fill_item(item: MissionItem, state: VehicleState, mission: Mission) -> MissionItem:
    if not _has_unset_value(item, mission):
        return item
    if _keeps_altitude(item, mission):
        altitude = _resolve_altitude(item, state, mission)
        if altitude and abs(altitude[0]) >= ALTITUDE_RESOLUTION:
            item = item._replace(alt=altitude[0], frame=altitude[1])
    coordinates = state.coordinates
    if item.command == Command.TAKEOFF and state.is_at_launch and any(mission.home[:2]):
        coordinates = mission.home[:2]  # Even an assumed home: both autopilots climb in place.
    if coordinates and not item.has_coordinates:
        item = item._replace(lat=coordinates[0], lon=coordinates[1])
    return item
