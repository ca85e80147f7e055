"""The item that ArduCopter expects next, from which it shapes the end of a leg."""

from __future__ import annotations

import math
from collections.abc import Sequence

from uav_rl_planner.autopilot.ardupilot.commands import (
    LAND_COMMANDS,
    TAKE_OFF_COMMANDS,
    count_jump_repeats,
    get_hold_time,
    is_navigation,
)
from uav_rl_planner.formats.mission_item import Command, MissionItem

MAX_CHAINED_JUMPS = 64
MAX_DELAYS_BEFORE_TAKE_OFF = 15
# The commands whose leg ArduCopter plans in advance, and starts before the previous leg ends.
BLENDED_COMMANDS = LAND_COMMANDS | {
    Command.WAYPOINT,
    Command.ARC_WAYPOINT,
    Command.LOITER_UNLIMITED,
    Command.LOITER_TIME,
    Command.PAYLOAD_PLACE,
}


def looks_ahead(item: MissionItem) -> bool:
    """Return whether the vehicle may pass `item` without stopping."""
    is_waypoint = item.command in (Command.WAYPOINT, Command.ARC_WAYPOINT, Command.SPLINE_WAYPOINT)
    return is_waypoint and not get_hold_time(item)


def find_expected_index(
    items: Sequence[MissionItem], start_index: int, taken_jump: int | None = None
) -> int | None:
    """Return the index of the navigation item that ArduCopter expects from `start_index` on.

    Counted jumps before the index `taken_jump`, or all if it is None, fall through. If a jump's
    target is not a navigation item, the search wrongly goes on after the jump, as
    AP_Mission::get_next_nav_cmd does.
    """
    is_jumping = False
    for index in range(start_index, len(items)):
        for _ in range(MAX_CHAINED_JUMPS):
            if index >= len(items):
                return None
            if (item := items[index]).command != Command.JUMP:
                break
            is_jumping |= index == taken_jump
            repeat_count = count_jump_repeats(item)
            is_taken = repeat_count == math.inf or (is_jumping and repeat_count)
            index = int(item.params[0]) if is_taken else index + 1
        else:
            return None
        if is_navigation(item):
            return index
    return None


def is_take_off_next(items: Sequence[MissionItem], index: int, taken_jump: int | None) -> bool:
    """Return whether only delays and commands precede a take-off, from `index` on."""
    for start_index in range(index, index + MAX_DELAYS_BEFORE_TAKE_OFF + 1):
        next_index = find_expected_index(items, start_index, taken_jump)
        if next_index is None:
            return False
        if (command := items[next_index].command) != Command.DELAY:
            return command in TAKE_OFF_COMMANDS
    return False


def find_misdirected_index(items: Sequence[MissionItem], jump_index: int) -> int | None:
    """Return the item to which ArduCopter flies instead of following the jump, or None."""
    jump = items[jump_index]
    previous = next(filter(is_navigation, reversed(items[:jump_index])), None)
    if not (count_jump_repeats(jump) and previous and looks_ahead(previous)):
        return None
    expected_index = find_expected_index(items, jump_index, jump_index)
    is_misdirected = (
        previous.command != Command.SPLINE_WAYPOINT
        and expected_index is not None
        and items[expected_index].command in BLENDED_COMMANDS
        and expected_index != find_expected_index(items, int(jump.params[0]))
    )
    return expected_index if is_misdirected else None
