"""Cover the convex hull of a few points with tubes that keep within the points' altitudes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations, pairwise

from uav_rl_planner.autopilot.flight_path import Tube
from uav_rl_planner.autopilot.px4.positions import interpolate_positions
from uav_rl_planner.world.schema import Position

RESOLUTION = 1.5  # Metres by which a tube's radius or half-height may exceed the hull's.
MAX_RADIUS = 4.0  # Metres. A wider section gets parallel tubes, whose round ends protrude less.
MAX_PART_COUNT = 8  # Along and across each section; beyond it the resolution is coarser.

# A cross-section: its distance along the axis, its right and left offsets, its bottom and top.
type Section = tuple[float, float, float, float, float]


def cover_hull(points: Sequence[Position], margin: float) -> list[Tube]:
    """Return tubes that hold the convex hull of `points`, plus a horizontal `margin` (m)."""
    planar = [complex(x, y) for x, y, _ in points]
    origin, end = max(
        combinations([planar[0], *planar], 2), key=lambda pair: abs(pair[1] - pair[0])
    )
    axis = (end - origin) / abs(end - origin) if end != origin else 1 + 0j
    offsets = [(point - origin) / axis for point in planar]
    vertices = sorted(
        (round(offset.real, 3), offset.imag, point[2])
        for offset, point in zip(offsets, points, strict=True)
    )
    sections = [_cut_hull(vertices, distance) for distance in sorted({v[0] for v in vertices})]
    tubes = []
    for first, last in list(pairwise(sections)) or [(sections[0], sections[0])]:
        width_change = abs(last[2] - last[1] - first[2] + first[1])
        height_change = abs(last[4] - last[3] - first[4] + first[3])
        count = _count_parts(max(width_change, height_change), 2 * RESOLUTION)
        cuts = [_interpolate_sections(first, last, index / count) for index in range(count + 1)]
        for start, stop in pairwise(cuts):
            tubes += _cover_part(start, stop, origin, axis, margin)
    altitudes = [z for _, _, z in points]
    return [part for tube in tubes for part in clip_tube(tube, min(altitudes), max(altitudes))]


def cover_prism(points: Sequence[Position], bottom: float, top: float, margin: float) -> list[Tube]:
    """Return tubes that hold the horizontal hull of `points`, from z = `bottom` to `top`."""
    tubes = cover_hull([(x, y, (bottom + top) / 2) for x, y, _ in points], margin)
    return [tube._replace(half_height=abs(top - bottom) / 2) for tube in tubes]


def clip_tube(tube: Tube, bottom: float, top: float) -> list[Tube]:
    """Return tubes that hold the part of `tube` from z = `bottom` to `top`, and stay within it.

    The axis of `tube` must be within those altitudes.
    """
    (low, high), radius, half_height = sorted(tube[:2], key=lambda end: end[2]), *tube[2:]
    low_excess, high_excess = bottom - low[2] + half_height, high[2] + half_height - top
    if max(low_excess, high_excess) < 1e-6:
        return [tube]
    rise = high[2] - low[2]
    if max(low_excess, 0) + max(high_excess, 0) >= rise:
        return [_build_level_tube(low, high, tube, bottom, top)]
    first = interpolate_positions(low, high, max(low_excess, 0) / rise)
    last = interpolate_positions(high, low, max(high_excess, 0) / rise)
    return [
        Tube(first, last, radius, half_height),
        *(
            _build_level_tube(start, end, tube, bottom, top)
            for start, end, excess in ((low, first, low_excess), (last, high, high_excess))
            if excess > 0
        ),
    ]


def _build_level_tube(low: Position, high: Position, tube: Tube, bottom: float, top: float) -> Tube:
    bottom, top = max(bottom, low[2] - tube.half_height), min(top, high[2] + tube.half_height)
    z = (bottom + top) / 2
    return Tube((*low[:2], z), (*high[:2], z), tube.radius, (top - bottom) / 2)


def _count_parts(size: float, part_size: float) -> int:
    return min(max(math.ceil(size / part_size), 1), MAX_PART_COUNT)


def _cut_hull(vertices: Sequence[Position], distance: float) -> Section:
    """Return the bounds of the hull's cross-section; `vertices` are sorted along the axis."""
    points = [vertex for vertex in vertices if vertex[0] == distance]
    points += [
        interpolate_positions(start, end, (distance - start[0]) / (end[0] - start[0]))
        for start, end in combinations(vertices, 2)
        if start[0] < distance < end[0]
    ]
    _, offsets, altitudes = zip(*points, strict=True)
    return distance, min(offsets), max(offsets), min(altitudes), max(altitudes)


def _interpolate_sections(first: Section, last: Section, fraction: float) -> Section:
    distance, right, left, bottom, top = (
        start + (end - start) * fraction for start, end in zip(first, last, strict=True)
    )
    return distance, right, left, bottom, top


def _cover_part(
    first: Section, last: Section, origin: complex, axis: complex, margin: float
) -> list[Tube]:
    """Return parallel tubes that hold the solid between two cross-sections."""
    width = max(first[2] - first[1], last[2] - last[1])
    half_height = max(first[4] - first[3], last[4] - last[3]) / 2
    count, tubes = _count_parts(width, 2 * MAX_RADIUS), []
    for index in range(count):
        ends = []
        for distance, right, left, bottom, top in (first, last):
            point = origin + axis * complex(
                distance, right + (left - right) * (index + 0.5) / count
            )
            ends.append((point.real, point.imag, (bottom + top) / 2))
        tubes.append(Tube(ends[0], ends[1], width / count / 2 + margin, half_height))
    return tubes
