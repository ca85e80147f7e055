"""A mission's corridor as an array of tubes, and its distances from zones and from the ground."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.missions.corridor_kernels import (
    fill_fan_indices,
    fill_tube_height_ranges,
    fill_tube_separations,
)
from uav_rl_planner.world.space import Array, Ground
from uav_rl_planner.world.world import World

type Indices = NDArray[np.intp]
# The columns of an array of tubes.
START, END, RADIUS, HALF_HEIGHT = slice(0, 3), slice(3, 6), 6, 7
SUBDIVISION_COUNT = 32


def pack_tubes(legs: Sequence[Leg], tolerance: float) -> tuple[Array, Indices]:
    """Return a row for each tube, with `tolerance` (m) added to its radius, and its leg's index."""
    rows = [
        (*start, *end, radius + tolerance, half_height)
        for leg in legs
        for start, end, radius, half_height in leg.corridor
    ]
    leg_indices = np.repeat(np.arange(len(legs)), [len(leg.corridor) for leg in legs])
    return np.array(rows, float).reshape(-1, 8), leg_indices


def build_tube_array(
    starts: Array, ends: Array, radii: Array | float, half_heights: Array | float = 0.0
) -> Array:
    """Return one tube for each row (x, y, z) of `starts` and `ends`."""
    tubes = np.empty((len(starts), 8))
    tubes[:, START], tubes[:, END] = starts, ends
    tubes[:, RADIUS], tubes[:, HALF_HEIGHT] = radii, half_heights
    return tubes


def subdivide_tubes(tubes: Array, counts: Indices | int) -> tuple[Array, Indices]:
    """Split each tube into `counts` equal parts; also return the index of each part's tube."""
    counts = np.broadcast_to(counts, len(tubes))
    indices = np.repeat(np.arange(len(tubes)), counts)
    part_numbers = np.arange(len(indices)) - (counts.cumsum() - counts)[indices]
    parts = tubes[indices]
    steps = (parts[:, END] - parts[:, START]) / counts[indices, None]
    parts[:, START] += steps * part_numbers[:, None]
    parts[:, END] = parts[:, START] + steps
    return parts, indices


def build_tube_axes(tubes: Array) -> NDArray[np.object_]:
    """Return each tube's horizontal axis as a shapely line."""
    # Shapely gives no distance to a line of zero length, so every line is extended slightly.
    ends = tubes[:, END][:, :2]
    axes: NDArray[np.object_] = shapely.linestrings(np.stack([tubes[:, :2], ends, ends + 1e-6], 1))
    return axes


def find_max_excess(
    tubes: Array, compute_excesses: Callable[[Array], Array]
) -> tuple[float, Sequence[float]]:
    """Return the maximum excess (m) over `tubes` and its point, by two rounds of subdivision."""
    max_excess = -math.inf
    for _ in range(2):
        parts, _ = subdivide_tubes(tubes, SUBDIVISION_COUNT)
        excesses = compute_excesses(parts)
        max_excess, tubes = max(max_excess, excesses.max()), parts[[excesses.argmax()]]
    return float(max_excess), ((tubes[0, START] + tubes[0, END]) / 2).tolist()


def compute_height_ranges(ground: Ground, tubes: Array) -> tuple[Array, Array]:
    """Return each tube's minimum and maximum height (m) above the ground under it.

    The maximum is valid only if `ground.max_height` is finite.
    """
    ranges = np.empty((2, len(tubes)))
    fill_tube_height_ranges(ground, tubes, ranges)
    return ranges[0], ranges[1]


class Separations(NamedTuple):
    """Minimum separations (m) beyond the zones' clearances; negative is an intrusion."""

    by_zone: Array
    nearest_tube_indices: Indices  # For each zone.
    by_tube: Array  # Exact only where it is negative.


class Obstacles:
    """The static zones of `world`. `vertical_tolerance` (m) is added to their clearance."""

    def __init__(self, world: World, vertical_tolerance: float) -> None:
        self.zones, self._world, self._tolerance = world.zones, world, vertical_tolerance
        records = world.space.zones
        margins = records["keep_out"] + vertical_tolerance
        self._height_ranges = np.column_stack(
            [records["floor"] - margins, records["ceiling"] + margins]
        )
        # The kernels clip by `_height_ranges`, since each tube has its own vertical extent.
        self._space = world.replace_zone_fields(floor=-math.inf, ceiling=math.inf).space

    def compute_separations(self, tubes: Array) -> Separations:
        """Return the separations between `tubes` and the zones."""
        count = len(self.zones)
        separations = Separations(np.empty(count), np.zeros(count, np.intp), np.empty(len(tubes)))
        fill_tube_separations(self._space, self._height_ranges, tubes, *separations)
        return separations

    def select_zone(self, index: int) -> Obstacles:
        """Return a copy that has only the zone at `index`."""
        return Obstacles(self._world.select_zones([index]), self._tolerance)

    def find_max_intrusion(self, tubes: Array) -> tuple[float, Sequence[float]]:
        """Return the maximum depth (m) of `tubes` in the zones' clearance, and its point."""
        return find_max_excess(tubes, lambda parts: -self.compute_separations(parts).by_tube)

    def find_crossing_fans(self, tubes: Array, apexes: Array) -> Indices:
        """Return for each zone the index of the first fan that intrudes on it, or -1.

        A fan is the level flights from every point of a tube to the (x, y) in `apexes`.
        """
        indices = np.empty(len(self.zones), np.intp)
        fill_fan_indices(self._space, self._height_ranges, tubes, apexes, indices)
        return indices
