"""Compare two flights: the transect length and the area that the second one keeps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from uav_rl_planner.missions.clipping import WHOLE_LINE, Interval, invert_intervals
from uav_rl_planner.missions.transects import (
    MIN_LENGTH,
    MIN_PARALLEL_COSINE,
    FlightTrace,
    Segment,
)

LINE_TOLERANCE = 0.5  # Metres within which a segment is on another's line.


@dataclass(frozen=True)
class Coverage:
    """What a repair does to a survey. Lengths are horizontal, and count a repeated line once."""

    kept_metres: float  # Of transect that is still flown with its payload on.
    lost_metres: float
    added_metres: float  # Of flight off the original path: detours, and links between pieces.
    area_share: float  # From 0 to 1, for strips as wide as the transects' spacing.

    def __str__(self) -> str:
        # A loss is never rounded to 100 %.
        percent = min(100 * self.area_share, 99.9 if self.lost_metres else 100)
        return (
            f"{self.kept_metres:,.0f} m of transect kept, {self.lost_metres:,.0f} m lost, "
            f"{self.added_metres:,.0f} m of flight added; {percent:.1f} % of the area"
        )

    def to_json(self) -> dict[str, float]:
        """Return the coverage as it appears in `--json` output."""
        return {
            "kept_metres": self.kept_metres,
            "lost_metres": self.lost_metres,
            "added_metres": self.added_metres,
            "area_share": self.area_share,
        }


def compute_coverage(before: FlightTrace, after: FlightTrace) -> Coverage | None:
    """Return how `after` covers the transects of `before`, or None if there are none."""
    if not (transects := select_distinct(before.find_transects())):
        return None
    flown = select_distinct(after.segments)
    active = [segment for segment in after.segments if segment.payload]
    gaps = find_gaps(transects, select_distinct(active) if transects[0].payload else flown)
    total, lost = sum(abs(line.offset) for line in transects), _sum_lengths(transects, gaps)
    added = _sum_lengths(flown, find_gaps(flown, select_distinct(before.segments)))
    share = 1 - lost / total
    if lost and (spacing := _estimate_spacing(transects)):
        kept_area = _compute_area(transects, list(map(invert_intervals, gaps)), spacing)
        share = kept_area / _compute_area(transects, [[WHOLE_LINE]] * len(transects), spacing)
    return Coverage(
        round(total - lost, 1), round(lost, 1), round(added, 1), round(min(share, 1), 4)
    )


def find_gaps(lines: Sequence[Segment], others: Sequence[Segment]) -> list[list[Interval]]:
    """Return, for each of `lines`, the intervals along which none of `others` runs.

    Every segment must be at least MIN_LENGTH long.
    """
    # Most lines are unchanged, and need no search among the many that may cross them.
    other_ends = {(other.start, other.end) for other in others}
    covered = [[WHOLE_LINE] if (line.start, line.end) in other_ends else [] for line in lines]
    indices = [index for index, intervals in enumerate(covered) if not intervals]
    if indices and others:
        pairs = shapely.STRtree(_build_lines(others)).query(
            _build_lines(lines)[indices], "dwithin", LINE_TOLERANCE
        )
        for row, other_index in pairs.T.tolist():
            if interval := _find_overlap(lines[indices[row]], others[other_index]):
                covered[indices[row]].append(interval)
    return [
        [gap for gap in invert_intervals(intervals) if (gap[1] - gap[0]) * abs(line.offset) > 0.01]
        for line, intervals in zip(lines, covered, strict=True)
    ]


def _find_overlap(line: Segment, other: Segment) -> Interval | None:
    # In these coordinates, `line` runs from 0 to 1 on the real axis.
    start, end = (
        (complex(*point[:2]) - complex(*line.start[:2])) / line.offset
        for point in (other.start, other.end)
    )
    low, high = max(start.real, 0.0), min(end.real, 1.0)
    if low >= high:
        return None
    for fraction in (low, high):
        x, y, z = line.interpolate_position(fraction)
        point = other.interpolate_position((fraction - start.real) / (end.real - start.real))
        rise = 0.0 if line.follows_terrain or line.is_return else point[2] - z
        if np.linalg.norm([point[0] - x, point[1] - y, rise]) > LINE_TOLERANCE:
            return None
    return low, high


def select_distinct(segments: Iterable[Segment]) -> list[Segment]:
    """Return one of each segment that is at least MIN_LENGTH long."""
    distinct = {(segment.start, segment.end): segment for segment in segments}
    return [segment for segment in distinct.values() if abs(segment.offset) >= MIN_LENGTH]


def _build_lines(segments: Sequence[Segment]) -> NDArray[np.object_]:
    return np.asarray(shapely.linestrings([(line.start[:2], line.end[:2]) for line in segments]))


def _sum_lengths(lines: Sequence[Segment], intervals: Sequence[list[Interval]]) -> float:
    return sum(
        (end - start) * abs(line.offset)
        for line, line_intervals in zip(lines, intervals, strict=True)
        for start, end in line_intervals
    )


def _estimate_spacing(lines: Sequence[Segment]) -> float:
    """Return the median distance (m), by length, to the nearest parallel line; 0 without any."""
    offsets = np.array([line.offset for line in lines])
    centres = np.array([complex(*line.start[:2]) for line in lines]) + offsets / 2
    directions, spacings, weights = offsets / abs(offsets), [], []
    for offset, centre, direction in zip(offsets, centres, directions, strict=True):
        distances = abs(((centres - centre) / direction).imag)
        is_parallel = abs((directions / direction).real) > MIN_PARALLEL_COSINE
        if (candidates := distances[is_parallel & (distances > LINE_TOLERANCE)]).size:
            spacings.append(candidates.min())
            weights.append(abs(offset))
    if not spacings:
        return 0.0
    order = np.argsort(spacings)
    totals = np.cumsum(np.array(weights)[order])
    return float(spacings[order[np.searchsorted(totals, totals[-1] / 2)]])


def _compute_area(
    lines: Sequence[Segment], intervals: Sequence[list[Interval]], width: float
) -> float:
    pieces = [
        shapely.LineString([line.interpolate_position(fraction)[:2] for fraction in interval])
        for line, line_intervals in zip(lines, intervals, strict=True)
        for interval in line_intervals
    ]
    return float(shapely.union_all(shapely.buffer(pieces, width / 2, cap_style="flat")).area)
