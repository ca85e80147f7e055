"""Cut lines at the clearance of a World's static zones, and at its height limits."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from uav_rl_planner.missions.corridor import (
    END,
    RADIUS,
    START,
    Obstacles,
    build_tube_array,
    compute_height_ranges,
    subdivide_tubes,
)
from uav_rl_planner.world.space import Array, Ground
from uav_rl_planner.world.world import World

type Interval = tuple[float, float]  # Fractions of a line's length.
WHOLE_LINE: Interval = (0.0, 1.0)
RESOLUTION = 0.05  # Metres by which a cut may be early.
MIN_PIECE_LENGTH = 1.0  # Metres.
PART_COUNT = 4


def find_clear_intervals(
    world: World, tubes: Array, vertical_tolerance: float, checks_ground: NDArray[np.bool_]
) -> list[list[Interval]]:
    """Return, for each of `tubes`, the intervals in which it keeps the zones' clearance.

    Where `checks_ground` is set, it must also keep the height limits. `vertical_tolerance` is in
    metres. A piece that is shorter than MIN_PIECE_LENGTH is omitted, unless it is a whole tube.
    """
    obstacles, ground = Obstacles(world, vertical_tolerance), world.space.ground
    lengths = np.linalg.norm(tubes[:, END] - tubes[:, START], axis=1)
    blocked: list[list[Interval]] = [[] for _ in tubes]
    ground_margins = np.zeros(len(tubes))
    if checks_ground.any():
        ground_margins[checks_ground] = _compute_ground_margins(ground, tubes[checks_ground])
    parts, owners, starts, size = tubes, np.arange(len(tubes)), np.zeros(len(tubes)), 1.0
    while len(parts):
        depths, part_lengths = -obstacles.compute_separations(parts).by_tube, lengths[owners] * size
        is_blocked = depths > 0
        # On a slope, a part may leave a zone through its floor or ceiling, at any depth.
        rises = abs(parts[:, END] - parts[:, START])[:, 2]
        is_final = (part_lengths <= RESOLUTION) | ((depths > part_lengths) & (rises <= RESOLUTION))
        if (mask := checks_ground[owners]).any():
            min_heights, max_heights = compute_height_ranges(ground, parts[mask])
            is_too_low = min_heights < ground.keep_out + ground_margins[owners[mask]]
            is_blocked[mask] |= is_too_low | (max_heights > ground.max_height)
            is_final |= mask & (depths <= 0) & (part_lengths <= MIN_PIECE_LENGTH)
        for index in np.flatnonzero(is_blocked & is_final).tolist():
            blocked[owners[index]].append((float(starts[index]), float(starts[index] + size)))
        is_split, size = is_blocked & ~is_final, size / PART_COUNT
        parts, _ = subdivide_tubes(parts[is_split], PART_COUNT)
        owners = owners[is_split].repeat(PART_COUNT)
        starts = (starts[is_split, None] + size * np.arange(PART_COUNT)).ravel()
    return [
        [
            interval
            for interval in invert_intervals(intervals)
            if interval == WHOLE_LINE or (interval[1] - interval[0]) * length >= MIN_PIECE_LENGTH
        ]
        for intervals, length in zip(blocked, lengths.tolist(), strict=True)
    ]


def _compute_ground_margins(ground: Ground, tubes: Array) -> Array:
    """Return the metres above the ground clearance at which to cut, so that a detour can start.

    It is the tube's radius, or less on a line that is low even at its higher end.
    """
    heights = [
        compute_height_ranges(ground, build_tube_array(points, points, tubes[:, RADIUS]))[0]
        for points in (tubes[:, START], tubes[:, END])
    ]
    margins: Array = ((np.max(heights, axis=0) - ground.keep_out) / 2).clip(0, tubes[:, RADIUS])
    return margins


def invert_intervals(intervals: list[Interval]) -> list[Interval]:
    """Return, in order, the parts of WHOLE_LINE that none of `intervals` covers."""
    gaps, position = [], 0.0
    for start, end in [*sorted(intervals), (1.0, 1.0)]:
        if start > position:
            gaps.append((position, start))
        position = max(position, end)
    return gaps
