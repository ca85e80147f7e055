"""Rewrite a mission's items so that only given pieces of its segments are flown.

The payload is off between the pieces, and the caller adds the detours that connect them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS, Command, MissionItem
from uav_rl_planner.missions.clipping import WHOLE_LINE, Interval
from uav_rl_planner.missions.payload_check import format_command_label
from uav_rl_planner.missions.payload_switches import (
    CONDITION_DISTANCE,
    FLOW_COMMANDS,
    Channel,
    is_photograph,
    is_setting,
)
from uav_rl_planner.missions.transects import TIMED_CONDITIONS, FlightTrace, Segment
from uav_rl_planner.world.schema import Position

TIMED_CONDITION_MARGIN = 20.0  # Metres of line after a timed condition, whose position is inexact.

type WaypointBuilder = Callable[[Segment, Position], MissionItem]


@dataclass
class Chain:
    """Consecutive items between two cuts of transects. The payload is off at both ends."""

    start: Position
    end: Position
    # Each item, with its index in the original mission, or None if it is inserted.
    rows: list[tuple[MissionItem, int | None]] = field(default_factory=list)
    is_movable: bool = True  # False if it has a command whose order matters.


def select_editable_segments(trace: FlightTrace) -> dict[int, Segment]:
    """Return, by origin, the segments that are flown identically in every pass through a loop."""
    jump_indices = [index for index, item in enumerate(trace.items) if item.command == Command.JUMP]
    branch_indices = {*jump_indices, *(int(trace.items[index].params[0]) for index in jump_indices)}
    segments_by_origin: dict[int | None, list[Segment]] = defaultdict(list)
    for segment in trace.segments:
        segments_by_origin[segment.origin].append(segment)
    return {
        origin: first
        for origin, (first, *others) in segments_by_origin.items()
        if origin is not None
        and first.leg_origin is not None
        and first.leg_origin < first.leg_target
        and branch_indices.isdisjoint(range(first.leg_origin + 1, first.leg_target))
        and all(other == first for other in others)
    }


class SurveyEditor:
    """Builds the `chains` of `mission`, whose flight is `trace`.

    `pieces` has the intervals to fly of each changed editable segment, by origin. `skipped` has
    the waypoints and conditions to remove. The result is valid only if there are no `problems`.
    """

    def __init__(
        self,
        mission: Mission,
        trace: FlightTrace,
        pieces: Mapping[int, Sequence[Interval]],
        skipped: Container[int],
        build_waypoint: WaypointBuilder,
    ) -> None:
        self._mission, self._pieces, self._skipped = mission, pieces, skipped
        self._build_waypoint, self._switches = build_waypoint, trace.switches.by_index
        self._editable = select_editable_segments(trace)
        self._incoming = {segment.target: segment for segment in trace.segments}
        self._flown_origins = {line.origin for line in trace.segments if not line.is_return}
        self._transect_origins = {segment.origin for segment in trace.find_transects()}
        self._changed_legs = {self._editable[origin].leg_target for origin in pieces}
        self._off_items = {switch.channel: switch.off_item for switch in self._switches.values()}
        self._suspended: dict[Channel, MissionItem] = {}  # Off, although the original has it on.
        self._deferred: list[int] = []  # Settings that wait for the next waypoint.
        self._is_cut = False
        self.chains = [Chain(trace.segments[0].start, trace.segments[0].start)]
        self.moved_indices: list[int] = []  # Commands that take effect at a cut instead.
        self.removed_indices: list[int] = []  # Photographs and delays at skipped positions.
        self.notes: list[str] = []
        self.problems: list[str] = []
        self._rewrite_items()

    def build_mission(self, order: Sequence[int]) -> Mission:
        """Return the mission with the chains in `order`. Jumps keep their targets."""
        rows = [row for index in order for row in self.chains[index].rows]
        items, sources = [item for item, _ in rows], self._mission.source_indices
        new_indices = {index: row for row, (_, index) in enumerate(rows) if index is not None}
        for row, item in enumerate(items):
            if item.command == Command.JUMP:
                following = [index for index in new_indices if index >= item.params[0]]
                target = new_indices[min(following)] if following else len(items) - 1
                items[row] = item._replace(params=(target, *item.params[1:]))
        source_indices = [None if index is None else sources[index] for _, index in rows]
        return replace(self._mission, items=items, source_indices=source_indices)

    def _rewrite_items(self) -> None:
        origin = -1  # The last flight item or condition.
        for index, item in enumerate(self._mission.items):
            if index in self._incoming:
                self._append_segment(origin)
                origin = index
                if index not in self._skipped:
                    self._append_target(index)
            elif origin in self._skipped and item.command not in FLOW_COMMANDS:
                self._skip_command(index, origin)
            else:
                if item.command == Command.JUMP and origin not in self._skipped:
                    self._resume_payload()
                self._append_command(index)

    def _append_segment(self, origin: int) -> None:
        """Append the items between the commands of `origin` and the next original position."""
        if origin not in self._pieces:
            if origin in self._flown_origins and origin not in self._skipped:
                self._resume_payload()
            return
        segment, pieces = self._editable[origin], self._pieces[origin]
        is_transect = origin in self._transect_origins
        if not self._starts_on_line(origin):
            self._suspend_payload(segment)
            self._is_cut |= is_transect
        for start, end in pieces:
            if start > 0 or origin in self._skipped:
                self._append_cut(segment, start)
            self._resume_payload()
            if end < 1 or segment.target in self._skipped:
                self._append_cut(segment, end)
                self._suspend_payload(segment)
                self._is_cut |= is_transect

    def _starts_on_line(self, origin: int) -> bool:
        pieces = self._pieces.get(origin, [WHOLE_LINE])
        return bool(pieces) and pieces[0][0] == 0 and origin not in self._skipped

    def _append_cut(self, segment: Segment, fraction: float) -> None:
        position = segment.interpolate_position(fraction)
        self._append_position(self._build_waypoint(segment, position), None, position)

    def _append_target(self, index: int) -> None:
        item, segment = self._mission.items[index], self._incoming[index]
        if index != segment.leg_target and segment.leg_target in self._changed_legs:
            label = format_command_label(self._mission, index)
            if self._keeps_condition(index):
                self.notes.append(f"{label} keeps its position: the leg is flown on its line there")
            elif item.command in TIMED_CONDITIONS:
                self.problems.append(
                    f"{label} would end at another position, because its leg needs a detour; "
                    "put the commands that it delays after a waypoint"
                )
            else:
                item = self._build_waypoint(segment, segment.end)
                self.notes.append(f"{label} became a waypoint, so its commands keep their position")
        if item.command in (Command.LAND, Command.RETURN_TO_LAUNCH):
            self._append_deferred()
        self._append_position(item, index, segment.end)

    def _keeps_condition(self, index: int) -> bool:
        """Return whether the condition at `index` still ends at its original position."""
        incoming, outgoing = self._incoming[index], self._editable[index]
        before, after = (
            self._pieces.get(key, [WHOLE_LINE]) for key in (incoming.origin or 0, index)
        )
        if not (before and before[-1][1] == 1 and self._starts_on_line(index)):
            return False
        if (command := self._mission.items[index].command) == CONDITION_DISTANCE:
            is_last = (
                outgoing.target == outgoing.leg_target and outgoing.target not in self._skipped
            )
            return is_last and after[0] == WHOLE_LINE
        if command in TIMED_CONDITIONS:
            is_unchanged = before[0] == WHOLE_LINE and incoming.origin not in self._skipped
            return is_unchanged and after[0][1] * abs(outgoing.offset) >= TIMED_CONDITION_MARGIN
        return True

    def _append_position(self, item: MissionItem, index: int | None, position: Position) -> None:
        if self._is_cut:
            self.chains.append(Chain(position, position))
        chain, self._is_cut = self.chains[-1], False
        chain.rows.append((item, index))
        chain.end = position
        chain.is_movable &= item.command in (Command.WAYPOINT, Command.GATE)
        if item.command in POSITION_COMMANDS:
            self._append_deferred()

    def _append_deferred(self) -> None:
        while self._deferred:
            self._append_command(self._deferred.pop(0))

    def _append_command(self, index: int) -> None:
        item, chain = self._mission.items[index], self.chains[-1]
        chain.rows.append((item, index))
        if switch := self._switches.get(index):
            self._suspended.pop(switch.channel, None)
        else:
            chain.is_movable &= is_photograph(item)

    def _skip_command(self, index: int, origin: int) -> None:
        """Defer, remove or refuse a command at the skipped position of item `origin`."""
        item, switch = self._mission.items[index], self._switches.get(index)
        segment = self._editable.get(origin)
        # An output that is off again on the next segment gives a pulse at this position.
        is_pulse = bool(switch and segment and switch.channel not in segment.payload)
        if switch and not switch.is_on:
            self._suspended.pop(switch.channel, None)
            self.moved_indices.append(index)
        elif switch and switch.is_deferrable and not is_pulse:
            self._suspended[switch.channel] = item
            self.moved_indices.append(index)
        elif is_setting(item):
            self._deferred.append(index)
            self.moved_indices.append(index)
        elif is_photograph(item) or item.command == Command.DELAY:
            self.removed_indices.append(index)
        else:
            self.problems.append(
                f"{format_command_label(self._mission, index)} runs at the position of "
                f"{self._mission.format_item_label(origin)}, which cannot be flown; "
                "move or delete both"
            )

    def _suspend_payload(self, segment: Segment) -> None:
        for channel, item in segment.payload.items():
            if channel not in self._suspended:
                self.chains[-1].rows.append((self._off_items[channel], None))
                self._suspended[channel] = item

    def _resume_payload(self) -> None:
        self.chains[-1].rows += [(item, None) for item in self._suspended.values()]
        self._suspended.clear()
