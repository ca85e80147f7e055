"""The path that an autopilot flies for a mission, in metres in the local frame."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from uav_rl_planner.world.schema import Position


class Tube(NamedTuple):
    """An upright cylinder, swept from `start` to `end`. A corridor is a union of these."""

    start: Position
    end: Position
    radius: float = 0.0
    half_height: float = 0.0


class LegKind(Enum):
    """The type of a leg, which decides whether a detour can replace it."""

    CRUISE = "cruise"
    VERTICAL = "vertical"  # To or from the ground, so the ground clearance does not apply.
    FIXED = "fixed"  # No inserted item can change it: the leg to a take-off point, or a circle.
    RETURN = "return"


class Leg(NamedTuple):
    """One part of the flight to a mission item."""

    points: tuple[Position, ...]  # The nominal path. It starts where the previous leg's ends.
    # Wherever the autopilot may steer on this leg and in the turn at its end. The audit adds the
    # profile's tracking tolerance, except vertically for the ground and the maximum height.
    corridor: tuple[Tube, ...]
    kind: LegKind
    origin: int | None  # The index of the item that it leaves, or None for home.
    target: int
    detour_index: int  # Items inserted before this index are flown on this leg.
    frame: int  # The AltitudeFrame of the last waypoint or take-off item, up to `target`.
    speed: float  # Horizontal, in m/s.
    follows_terrain: bool = False


def build_tubes(
    points: Sequence[Position], radius: float = 0.0, half_height: float = 0.0
) -> tuple[Tube, ...]:
    """Return the corridor along the polyline `points`."""
    return tuple(Tube(start, end, radius, half_height) for start, end in pairwise(points))
