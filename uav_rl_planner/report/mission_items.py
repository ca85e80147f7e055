"""The numbers and positions of a mission's items, as a ground station shows them."""

from __future__ import annotations

from typing import NamedTuple

from uav_rl_planner.autopilot.flight_path import LegKind
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS
from uav_rl_planner.missions.audit import Audit
from uav_rl_planner.world.schema import Position


class NumberedItem(NamedTuple):
    """One item of an audited mission."""

    number: int  # In the file that holds the audited mission.
    input_number: int | None  # None if a repair inserted the item.
    position: Position | None  # In the local frame; None if no leg leads to coordinates of its own.


def list_items(audit: Audit) -> list[NumberedItem]:
    """Return an entry for each of `audit.mission.items`."""
    mission, positions = audit.mission, {}
    for leg in audit.legs:
        # A landing is labelled above the ground, and a take-off at the top of its climb.
        is_descent = leg.kind is LegKind.VERTICAL and leg.points[-1][2] < leg.points[0][2]
        if mission.items[leg.target].command in POSITION_COMMANDS:
            positions[leg.target] = leg.points[0 if is_descent else -1]
    # An edited mission is saved with a home row, so its first item is number 1.
    is_edited = list(mission.source_indices) != list(range(len(mission.items)))
    first_number = 1 if is_edited else mission.first_item_number
    return [
        NumberedItem(
            index + first_number,
            None if source_index is None else source_index + mission.first_item_number,
            positions.get(index),
        )
        for index, source_index in enumerate(mission.source_indices)
    ]
