"""The one interpreter of mission items, for the audit on the ground and the bridge in flight."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uav_rl_planner.autopilot.mission_profile import (
    FLIGHT_ACTIONS,
    LANDING_ACTIONS,
    InterpretedItem,
    ItemAction,
    ItemBehaviour,
    MissionProfile,
    Site,
)
from uav_rl_planner.autopilot.payload import (
    REGIONS_OF_INTEREST,
    parse_ground_speed,
    select_active_settings,
    sets_region_of_interest,
)
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS, AltitudeFrame, Command
from uav_rl_planner.world.schema import Position

MAX_STEPS = 200_000
MAX_JUMP_COUNT = 1000
ENDLESS_JUMP_COUNT = 2  # Two repeats cover every leg and every turn of the loop.


@dataclass(frozen=True)
class MissionInterpreter:
    """Resolves a mission's jumps, altitude frames and returns, as the `profile` executes them."""

    site: Site
    profile: MissionProfile

    def interpret_items(
        self, first_index: int = 0, start: Position | None = None
    ) -> Iterator[InterpretedItem]:
        """Yield the items from `first_index` in execution order, without the jumps.

        The vehicle is airborne at `start`, or landed at home if that is None. Raises ValueError
        after MAX_STEPS, or at an item that needs an unknown ground height.
        """
        items, position, is_landed = self.site.mission.items, start or self.site.home, start is None
        has_region = any(map(sets_region_of_interest, select_active_settings(items[:first_index])))
        for index, jump_index in self._resolve_jumps(first_index):
            item = items[index]
            behaviour = self.profile.interpret_item(item)
            if is_landed and behaviour.action in LANDING_ACTIONS:
                continue
            if behaviour.action is ItemAction.RETURN:
                target, is_rally_point = self._select_return_destination(index, position)
            else:
                target, is_rally_point = self._resolve_position(index, behaviour, position), False
            if behaviour.action in FLIGHT_ACTIONS:
                position, is_landed = target, behaviour.action in LANDING_ACTIONS
            if item.command in REGIONS_OF_INTEREST:
                has_region = sets_region_of_interest(item)
            yield InterpretedItem(
                index,
                behaviour.action,
                target,
                behaviour.hold_time,
                heading=None if has_region else behaviour.heading,  # The region overrides it.
                speed=parse_ground_speed(item),
                jump_index=jump_index,
                is_rally_point=is_rally_point,
            )

    def compute_position(self, index: int, previous: Position) -> Position:
        """Return the position of item `index`, reached from `previous`. Raises ValueError."""
        behaviour = self.profile.interpret_item(self.site.mission.items[index])
        return self._resolve_position(index, behaviour, previous)

    def _resolve_jumps(self, index: int) -> Iterator[tuple[int, int | None]]:
        """Yield each item's index in execution order, with its `jump_index`.

        An endless loop ends once it has been flown ENDLESS_JUMP_COUNT more times with no
        counted jump in it making progress.
        """
        items, jump_index = self.site.mission.items, None
        repeat_counts = {
            item_index: self.profile.count_jump_repeats(item)
            for item_index, item in enumerate(items)
            if item.command == Command.JUMP
        }
        taken_counts = dict.fromkeys(repeat_counts, 0)
        visit_counts: dict[tuple[int, ...], int] = {}
        for _ in range(MAX_STEPS):
            if index >= len(items):
                return
            item, repeat_count = items[index], repeat_counts.get(index, 0)
            if item.command != Command.JUMP:
                yield index, jump_index
            if item.command in POSITION_COMMANDS or item.command == Command.RETURN_TO_LAUNCH:
                jump_index = None
            if repeat_count == math.inf:
                state = (index, *taken_counts.values())
                visit_counts[state] = visit_counts.get(state, 0) + 1
                if visit_counts[state] > ENDLESS_JUMP_COUNT:
                    return
            elif taken_counts.get(index, 0) + 1 <= min(repeat_count, MAX_JUMP_COUNT):
                taken_counts[index] += 1
            else:
                if index in taken_counts and self.profile.resets_jump_counts:
                    taken_counts[index] = 0
                index += 1
                continue
            index, jump_index = int(item.params[0]), index if jump_index is None else jump_index
        raise ValueError(f"the DO_JUMP repeat counts exceed the limit of {MAX_STEPS:,} steps")

    def _resolve_position(
        self, index: int, behaviour: ItemBehaviour, previous: Position
    ) -> Position:
        item, (x, y, z), projection = self.site.mission.items[index], previous, self.site.projection
        if behaviour.uses_coordinates:
            x, y, _ = projection.convert_wgs84_to_local(item.lat, item.lon, item.alt)
        if not behaviour.uses_altitude:
            return x, y, z
        if item.altitude_frame == AltitudeFrame.SEA_LEVEL:
            return x, y, item.alt - projection.alt
        if item.altitude_frame == AltitudeFrame.TERRAIN:
            subject = "its altitude is relative to the terrain"
            return x, y, item.alt + self._require_ground_height(index, subject, x, y)
        return x, y, item.alt + self.site.home[2]

    def _select_return_destination(self, index: int, position: Position) -> tuple[Position, bool]:
        """Return where the vehicle lands, and whether that is a rally point."""
        returns = self.profile.plan_returns(np.array([position]), self.site)
        destination_index = returns.destination_indices[0]
        x, y = returns.destinations[destination_index].tolist()
        if destination_index:
            z = self._require_ground_height(index, "it returns to a rally point", x, y)
            return (x, y, z), True
        z = self.site.compute_ground_height(x, y)
        return (x, y, z if math.isfinite(z) else self.site.home[2]), False

    def _require_ground_height(self, index: int, subject: str, x: float, y: float) -> float:
        if math.isfinite(height := self.site.compute_ground_height(x, y)):
            return height
        raise ValueError(
            f"{self.site.mission.format_item_label(index)}: {subject}, but the ground height at "
            f"({x:z.0f}, {y:z.0f}) m is unknown; expected a `terrain` or `dem` that covers it"
        )
