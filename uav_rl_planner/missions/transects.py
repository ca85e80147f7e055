"""Find where a mission's commands run, and which of its lines are transects.

Positions are in metres in the local frame. Curved legs are represented by their chords.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from uav_rl_planner.autopilot.mission_profile import (
    FLIGHT_ACTIONS,
    LANDING_ACTIONS,
    InterpretedItem,
    ItemAction,
)
from uav_rl_planner.autopilot.px4.positions import compute_offset, interpolate_positions
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.missions.payload_switches import (
    CONDITION_DISTANCE,
    CONDITION_YAW,
    Channel,
    PayloadSwitches,
)
from uav_rl_planner.world.schema import Position

TIMED_CONDITIONS = (Command.CONDITION_DELAY, CONDITION_YAW)
MIN_LENGTH = 0.5  # Metres, horizontally, of a transect.
MIN_PATTERN_LINE_COUNT = 3
MIN_PARALLEL_COSINE = math.cos(math.radians(2))


class Segment(NamedTuple):
    """A leg, or the part of one before, between or after its conditions."""

    start: Position
    end: Position
    origin: int | None  # The index of a flight item or a condition; None for the start.
    target: int
    leg_origin: int | None  # The flight items at the ends of the whole leg.
    leg_target: int
    payload: Mapping[Channel, MissionItem]  # The command that switched on each active channel.
    is_return: bool
    follows_terrain: bool

    @property
    def offset(self) -> complex:
        """The horizontal vector from `start` to `end`, as x + yj."""
        return compute_offset(self.start, self.end)

    def interpolate_position(self, fraction: float) -> Position:
        """Return the position at `fraction` of the length."""
        return interpolate_positions(self.start, self.end, fraction)


class FlightTrace:
    """The segments and command positions of `steps`, an execution of `items` from `start`.

    `speed` (m/s) applies until an item sets another, and locates the end of a timed condition.
    """

    def __init__(
        self,
        items: Sequence[MissionItem],
        steps: Iterable[InterpretedItem],
        start: Position,
        speed: float,
    ) -> None:
        self.items, self.switches = items, PayloadSwitches(items)
        self.segments: list[Segment] = []  # In the order flown.
        self.command_positions: dict[int, list[Position]] = defaultdict(list)
        self._position, self._speed = start, speed
        self._origin: int | None = None
        self._payload: Mapping[Channel, MissionItem] = {}
        commands: list[InterpretedItem] = []
        is_landed = True
        for step in steps:
            if step.action not in FLIGHT_ACTIONS:
                commands.append(step)
                continue
            self._trace_leg(commands, step, is_landed=is_landed)
            commands, is_landed = [], step.action in LANDING_ACTIONS
        for step in commands:
            self._run_command(step, self._position)

    def find_transects(self) -> list[Segment]:
        """Return the segments with a payload on; without any, the lines of a survey pattern."""
        lines = [
            segment
            for segment in self.segments
            if not segment.is_return and abs(segment.offset) >= MIN_LENGTH
        ]
        return [line for line in lines if line.payload] or _find_pattern_lines(lines)

    def _trace_leg(
        self, commands: Sequence[InterpretedItem], target: InterpretedItem, *, is_landed: bool
    ) -> None:
        end, leg_origin, fraction = target.position, self._origin, 0.0
        start = (*self._position[:2], end[2]) if is_landed else self._position
        position = start
        follows_terrain = self.items[target.item_index].frame == AltitudeFrame.TERRAIN

        def append_segment(index: int, segment_end: Position) -> Position:
            indices = self._origin, index, leg_origin, target.item_index
            is_return = target.action is ItemAction.RETURN
            self.segments.append(
                Segment(position, segment_end, *indices, self._payload, is_return, follows_terrain)
            )
            self._origin = index
            return segment_end

        for step in commands:
            is_last = step is commands[-1]
            next_fraction = self._locate_condition(step, start, end, fraction, is_last=is_last)
            if next_fraction is None:
                self._run_command(step, position)
            else:
                fraction = min(max(next_fraction, fraction), 1.0)
                position = append_segment(
                    step.item_index, interpolate_positions(start, end, fraction)
                )
        self._position = append_segment(target.item_index, end)

    def _locate_condition(
        self,
        step: InterpretedItem,
        start: Position,
        end: Position,
        fraction: float,
        *,
        is_last: bool,
    ) -> float | None:
        """Return the fraction of the leg at which `step` ends; None if it delays no command."""
        item, offset = self.items[step.item_index], compute_offset(start, end)
        length = max(abs(offset), 1e-9)
        if item.command == Command.GATE:
            return (compute_offset(start, step.position) * offset.conjugate()).real / length**2
        if is_last or item.command not in (CONDITION_DISTANCE, *TIMED_CONDITIONS):
            return None
        value = item.params[0] if item.params[0] > 0 else 0.0
        if item.command == CONDITION_DISTANCE:
            return 1 - value / length
        return fraction + value * self._speed / length * (item.command != CONDITION_YAW)

    def _run_command(self, step: InterpretedItem, position: Position) -> None:
        self.command_positions[step.item_index].append(position)
        self._speed = step.speed or self._speed
        if switch := self.switches.by_index.get(step.item_index):
            payload = {key: item for key, item in self._payload.items() if key != switch.channel}
            if switch.is_on:
                payload[switch.channel] = self.items[step.item_index]
            self._payload = payload


def _compute_cosine(first: complex, second: complex) -> float:
    return (first * second.conjugate()).real / abs(first * second)


def _find_pattern_lines(segments: Sequence[Segment]) -> list[Segment]:
    """Return the runs of lines flown in alternate directions, each one step further sideways."""
    lines: list[list[Segment]] = []  # Consecutive collinear segments form one line.
    for segment in segments:
        if lines and _compute_cosine(lines[-1][0].offset, segment.offset) > MIN_PARALLEL_COSINE:
            lines[-1].append(segment)
        else:
            lines.append([segment])
    offsets = [sum(segment.offset for segment in line) for line in lines]

    def compute_side(index: int) -> int:
        """Return the side, 1 or -1, to which the next line lies; 0 if there is none."""
        first, step, second = offsets[index : index + 3]
        spacing = (step * first.conjugate()).imag / abs(first)
        is_reversed = _compute_cosine(first, -second) > MIN_PARALLEL_COSINE
        if not (is_reversed and MIN_LENGTH < abs(spacing) < max(abs(first), abs(second)) / 2):
            return 0
        return 1 if (spacing > 0) == (index // 2 % 2 == 0) else -1

    selected: set[int] = set()
    for parity in (0, 1):
        for side, group in groupby(range(parity, len(lines) - 2, 2), compute_side):
            if side and len(indices := list(group)) + 1 >= MIN_PATTERN_LINE_COUNT:
                selected |= {*indices, indices[-1] + 2}
    return [segment for index in sorted(selected) for segment in lines[index]]
