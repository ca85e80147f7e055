"""Verify that an edit of a mission moves no command, and runs no payload off its transects."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator

from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import format_command_name
from uav_rl_planner.missions.coverage import LINE_TOLERANCE, find_gaps, select_distinct
from uav_rl_planner.missions.payload_switches import FLOW_COMMANDS, Channel
from uav_rl_planner.missions.transects import FlightTrace, Segment

POSITION_TOLERANCE = 1.0  # Metres.


def format_command_label(mission: Mission, index: int) -> str:
    """Return the item's number and its command's name."""
    name = format_command_name(mission.items[index].command).partition(" (")[0]
    return f"{mission.format_item_label(index)} ({name})"


def find_payload_problems(
    original: Mission,
    before: FlightTrace,
    edited: Mission,
    after: FlightTrace,
    exempt_indices: Container[int],
) -> Iterator[str]:
    """Yield each changed meaning. `exempt_indices`, in `original`, were moved deliberately."""
    new_indices = {source: index for index, source in enumerate(edited.source_indices)}
    for index, positions in before.command_positions.items():
        if index in exempt_indices or original.items[index].command in FLOW_COMMANDS:
            continue
        new_index = new_indices.get(original.source_indices[index], -1)
        pairs = zip(positions, after.command_positions.get(new_index, ()), strict=False)
        shift = max((math.dist(old[:2], new[:2]) for old, new in pairs), default=0.0)
        if shift > POSITION_TOLERANCE:
            yield (
                f"{format_command_label(original, index)} would run {shift:,.0f} m from its "
                "position; move it or its waypoint"
            )
    for channel in {switch.channel for switch in before.switches.by_index.values()}:
        lines = _select_active(after, channel)
        for line, gaps in zip(
            lines, find_gaps(lines, _select_active(before, channel)), strict=True
        ):
            if sum(end - start for start, end in gaps) * abs(line.offset) > LINE_TOLERANCE:
                index = original.items.index(line.payload[channel])
                yield (
                    f"{format_command_label(original, index)} would stay on in a detour, because a "
                    "jump, a take-off or a wide turn prevents clipping; switch it off on that leg"
                )
                break


def _select_active(trace: FlightTrace, channel: Channel) -> list[Segment]:
    return select_distinct(
        line for line in trace.segments if channel in line.payload and not line.is_return
    )
