"""Clearance and ground along a route, as the worst value in each step of the time slider.

No series is sampled at points, so none can miss a closest approach or a peak.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import batched, pairwise
from typing import Any, NamedTuple

import numpy as np

from uav_rl_planner.missions.corridor import (
    END,
    HALF_HEIGHT,
    START,
    Indices,
    build_tube_array,
    compute_height_ranges,
    subdivide_tubes,
)
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.separation import compute_separation
from uav_rl_planner.world.space import Array, Ground
from uav_rl_planner.world.world import World

MIN_STEP_COUNT, MAX_STEP_COUNT = 1_000, 10_000
ZONE_BATCH_SIZE = 128
type Json = dict[str, Any]


class Minimum(NamedTuple):
    """The least clearance (m) from a zone's edge, with its time (s) and that zone's name."""

    clearance: float
    time: float
    zone: str


class Timeline:
    """Evenly spaced `times` (s) over `route`. Each step covers the times nearest to its own."""

    def __init__(self, route: Route) -> None:
        self.route = route
        step_count = min(max(2 * len(route.waypoints), MIN_STEP_COUNT), MAX_STEP_COUNT)
        self.times = np.linspace(route.start[3], route.end[3], step_count + 1)
        self.boundaries = (self.times[:-1] + self.times[1:]) / 2

    def find_steps(self, times: Array) -> Indices:
        """Return the index of the step that covers each of `times` (s)."""
        return self.boundaries.searchsorted(times)

    def compute_minima(self, values: Array, spans: Array) -> Array:
        """Return each step's minimum of the `values` whose rows of `spans` (s) overlap it.

        A step that no span overlaps, as in a climb within one tall tube, takes the lesser of the
        steps on either side.
        """
        first_steps, last_steps = self.find_steps(spans).T
        steps, value_indices = expand_ranges(first_steps, last_steps - first_steps + 1)
        minima = np.full(len(self.times), math.inf)
        np.minimum.at(minima, steps, values[value_indices])
        covered_steps, all_steps = np.unique(steps), np.arange(len(minima))
        before = covered_steps[(covered_steps.searchsorted(all_steps, "right") - 1).clip(0)]
        after = covered_steps[covered_steps.searchsorted(all_steps).clip(0, len(covered_steps) - 1)]
        filled_minima: Array = np.minimum(minima[before], minima[after])
        return filled_minima


def expand_ranges(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Return the concatenation of each `range(start, start + count)`, and each one's range."""
    range_indices = np.repeat(np.arange(len(counts)), counts)
    offsets = np.arange(len(range_indices)) - (counts.cumsum() - counts)[range_indices]
    return starts[range_indices] + offsets, range_indices


def serialise_numbers(values: Array | Sequence[float]) -> list[Any]:
    """Return nested lists, rounded to two decimals, with None for what JSON cannot represent."""
    array = np.asarray(values, float)
    numbers = array.round(2).astype(object)
    numbers[~np.isfinite(array)] = None
    return list(numbers.tolist())


def serialise_route(
    name: str, timeline: Timeline, clearances: Array, minimum: Minimum | None
) -> Json:
    """Return the page's description of a route. `clearances` (m) has a value for each step."""
    route = timeline.route
    step = int(timeline.find_steps(np.array([minimum.time]))[0]) if minimum else 0
    return {
        "name": name,
        "points": route.waypoints.round(3).tolist(),
        "length": route.length,
        "duration": route.duration,
        "clearances": serialise_numbers(clearances),
        "minimum": minimum and minimum._asdict() | {"step": step},
    }


def compute_route_clearances(timeline: Timeline, world: World) -> tuple[Array, Minimum | None]:
    """Return each step's least distance (m) to a zone at the route's height, and the least one."""
    route, clearances = timeline.route, np.full(len(timeline.times), math.inf)
    if not world.zones:
        return clearances, None
    required = world.space.zones["clearance"]
    world = world.replace_zone_fields(keep_out=required)
    edges = route.start[3], *timeline.boundaries.tolist(), route.end[3]
    intervals = [route.extract_interval(*times) for times in pairwise(edges)]
    zone_indices = np.zeros(len(intervals), np.intp)
    # Zones are taken nearest first, so that most steps can skip the distant ones.
    route_distances = world.compute_zone_separations(route) + required
    for batch in batched(route_distances.argsort().tolist(), ZONE_BATCH_SIZE):
        batch_world, lower_bound = world.select_zones(batch), route_distances[batch[0]]
        # A depth inside a polygon is no bound, since it is measured only at the ends of a leg.
        for step in np.flatnonzero((clearances > lower_bound) | (lower_bound < 0)).tolist():
            distances = batch_world.compute_zone_separations(intervals[step])
            distances += batch_world.space.zones["clearance"]
            if distances[index := int(distances.argmin())] < clearances[step]:
                clearances[step], zone_indices[step] = distances[index], batch[index]
    if clearances[step := int(clearances.argmin())] == math.inf:
        return clearances, None
    legs = pairwise(map(tuple, intervals[step].waypoints.tolist()))
    index = int(zone_indices[step])
    _, time = min(compute_separation(world.space, index, *leg, np.inf) for leg in legs)
    return clearances, Minimum(float(clearances[step]), time, world.zones[index].name)


def compute_ground_maxima(ground: Ground, tubes: Array) -> Array:
    """Return the z (m) of the highest ground under each tube; inf where any is unknown."""
    level_tubes = tubes.copy()
    level_tubes[:, START][:, 2] = level_tubes[:, END][:, 2] = level_tubes[:, HALF_HEIGHT] = 0.0
    return -compute_height_ranges(ground, level_tubes)[0]


def serialise_ground(
    timeline: Timeline, spans: Array, maxima: Array, lows: Array, highs: Array | None
) -> Json:
    """Return each step's highest ground, and least and greatest height above it; None if unknown.

    `maxima`, `lows` and `highs` (m) have a value for each row of `spans` (s).
    """
    lowest = timeline.compute_minima(lows, spans)
    highest = None if highs is None else -timeline.compute_minima(-highs, spans)
    return {
        "elevations": serialise_numbers(-timeline.compute_minima(-maxima, spans)),
        "lows": serialise_numbers(lowest),
        "highs": None
        if highest is None
        else serialise_numbers(np.where(np.isfinite(lowest), highest, math.nan)),
    }


def serialise_route_ground(timeline: Timeline, ground: Ground) -> Json:
    """Return `serialise_ground` of the terrain within `ground.lateral_margin` of the route."""
    times = np.union1d(timeline.boundaries, timeline.route.waypoints[:, 3])
    points = timeline.route.sample_points(np.r_[times, times[-1]])
    tubes = build_tube_array(points[:-1, :3], points[1:, :3], ground.lateral_margin)
    # Each tube lies within one step, which its middle identifies.
    spans = np.repeat((points[:-1, 3:] + points[1:, 3:]) / 2, 2, axis=1)
    lows, highs = compute_height_ranges(ground, tubes)
    maxima = compute_ground_maxima(ground, tubes)
    return serialise_ground(
        timeline, spans, maxima, lows, highs if ground.max_height < math.inf else None
    )


def split_tubes(tubes: Array, max_length: float) -> tuple[Array, Indices]:
    """Return parts of at most `max_length` (m), and the index of each part's tube."""
    lengths = np.linalg.norm(tubes[:, END] - tubes[:, START], axis=1)
    return subdivide_tubes(tubes, np.ceil(lengths / max_length).clip(1).astype(np.intp))
