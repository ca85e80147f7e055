"""The bookkeeping for a profile's `build_legs`."""

from __future__ import annotations

from collections.abc import Sequence

from uav_rl_planner.autopilot.flight_path import Leg, LegKind, Tube, build_tubes
from uav_rl_planner.autopilot.mission_profile import LANDING_ACTIONS, InterpretedItem, Site
from uav_rl_planner.formats.mission_item import AltitudeFrame
from uav_rl_planner.world.schema import Position

RETURN_DESCENT_RADIUS = 2.0  # Metres from its destination, within which a return only descends.


class LegBuilder:
    """Accumulates consecutive legs, from the ground at home. `speed` is in m/s."""

    def __init__(self, site: Site, speed: float) -> None:
        self.site, self.speed = site, speed
        self.legs: list[Leg] = []
        self.position = site.home
        self.origin: int | None = None
        self.frame = int(AltitudeFrame.HOME)
        self.is_landed = True

    def append_leg(
        self,
        item: InterpretedItem,
        kind: LegKind,
        *points: Position,
        corridor: Sequence[Tube] | None = None,
        follows_terrain: bool = False,
    ) -> None:
        """Fly from the current position through `points`, which are the default corridor."""
        path = (self.position, *points)
        tubes = build_tubes(path) if corridor is None else tuple(corridor)
        indices = self.origin, item.item_index, item.detour_index
        self.legs.append(Leg(path, tubes, kind, *indices, self.frame, self.speed, follows_terrain))
        self.position = path[-1]

    def finish_item(self, item: InterpretedItem) -> None:
        """Record that the flight item `item` is complete."""
        self.origin, self.is_landed = item.item_index, item.action in LANDING_ACTIONS
