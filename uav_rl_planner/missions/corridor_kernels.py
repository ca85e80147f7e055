"""Exact distances from tubes to zones and to the ground.

A row of `tubes` is a start (x, y, z), an end (x, y, z), a radius and a half height. A row of
`height_ranges` is the lowest and highest z at which a zone applies, with its margins.
"""

import math

from uav_rl_planner.compiled import kernel, kernel_forceinline
from uav_rl_planner.world.separation import (
    TOLERANCE,
    clip_interval,
    compute_separation,
    get_outline,
)
from uav_rl_planner.world.space import Array, Ground, Point, Records, Space, interpolate_point
from uav_rl_planner.world.terrain.clearance import compute_leg_height_range


@kernel_forceinline
def clip_tube(tubes: Array, index: int, low: float, high: float) -> tuple[bool, Point, Point]:
    """Return whether a tube has a part between the heights `low` and `high`, and its ends."""
    a = tubes[index, 0], tubes[index, 1], tubes[index, 2], 0.0
    b = tubes[index, 3], tubes[index, 4], tubes[index, 5], 0.0
    if low == -math.inf and high == math.inf:
        return True, a, b
    margin = tubes[index, 7] - TOLERANCE
    first, last = clip_interval(0.0, 1.0, a[2], b[2], low - margin, high + margin)
    return first <= last, interpolate_point(a, b, first), interpolate_point(a, b, last)


@kernel
def fill_tube_separations(
    space: Space,
    height_ranges: Array,
    tubes: Array,
    by_zone: Array,
    nearest_tube_indices: Records,
    by_tube: Array,
) -> None:
    """Fill the minimum separations (m) from the zones' keep-outs, for each zone and each tube."""
    for tube in range(len(tubes)):
        by_tube[tube] = math.inf
    for zone in range(len(space.zones)):
        by_zone[zone] = math.inf
        for tube in range(len(tubes)):
            overlaps, a, b = clip_tube(tubes, tube, height_ranges[zone, 0], height_ranges[zone, 1])
            if not overlaps:
                continue
            exact_below = max(by_zone[zone], 0.0) + tubes[tube, 6]
            separation = compute_separation(space, zone, a, b, exact_below)[0] - tubes[tube, 6]
            by_tube[tube] = min(by_tube[tube], separation)
            if separation < by_zone[zone]:
                by_zone[zone], nearest_tube_indices[zone] = separation, tube


@kernel
def is_in_triangle(x: float, y: float, a: Point, b: Point, c: Point) -> bool:
    """Return whether (x, y) is strictly inside the horizontal triangle abc."""
    side_ab = (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])
    side_bc = (c[0] - b[0]) * (y - b[1]) - (c[1] - b[1]) * (x - b[0])
    side_ca = (a[0] - c[0]) * (y - c[1]) - (a[1] - c[1]) * (x - c[0])
    return side_ab * side_bc > 0 and side_bc * side_ca > 0


@kernel
def fill_fan_indices(
    space: Space, height_ranges: Array, tubes: Array, apexes: Array, indices: Records
) -> None:
    """Fill, for each zone, the first tube whose triangle with its apex intrudes on it, or -1."""
    for zone in range(len(space.zones)):
        indices[zone] = -1
        # A zone that no edge of the triangle meets is inside it if any one of its points is.
        x, y, outline = space.zones[zone]["x"], space.zones[zone]["y"], get_outline(space, zone)
        if len(outline):
            x, y = x + outline[0, 0], y + outline[0, 1]
        for tube in range(len(tubes)):
            overlaps, a, b = clip_tube(tubes, tube, height_ranges[zone, 0], height_ranges[zone, 1])
            if not overlaps:
                continue
            apex, radius = (apexes[tube, 0], apexes[tube, 1], 0.0, 0.0), tubes[tube, 6]
            intrudes = is_in_triangle(x, y, a, b, apex)
            for start, end in ((a, apex), (b, apex), (a, b)):
                intrudes |= compute_separation(space, zone, start, end, radius)[0] < radius
            if intrudes:
                indices[zone] = tube
                break


@kernel
def fill_tube_height_ranges(ground: Ground, tubes: Array, ranges: Array) -> None:
    """Fill the rows of `ranges` with each tube's minimum and maximum height (m) above ground."""
    for tube in range(len(tubes)):
        _, a, b = clip_tube(tubes, tube, -math.inf, math.inf)
        widened_ground = Ground(
            ground.grid,
            ground.heights,
            ground.peaks,
            ground.keep_out,
            tubes[tube, 6],
            ground.max_height,
        )
        low, high = compute_leg_height_range(widened_ground, a, b, -math.inf)
        ranges[0, tube], ranges[1, tube] = low - tubes[tube, 7], high + tubes[tube, 7]
