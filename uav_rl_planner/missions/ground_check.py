"""Check a mission's corridor against the ground clearance and the maximum height."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uav_rl_planner.autopilot.flight_path import Leg, LegKind
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.corridor import (
    END,
    HALF_HEIGHT,
    RADIUS,
    START,
    Indices,
    build_tube_array,
    compute_height_ranges,
    find_max_excess,
    subdivide_tubes,
)
from uav_rl_planner.world.separation import TOLERANCE
from uav_rl_planner.world.space import Array

# A take-off that ends within this distance (m) of where it began is part of the climb.
TAKE_OFF_RADIUS = 5.0
MAX_SAMPLES_PER_TUBE = 256
# The centre of a tube, and eight points on its rim, as multiples of the radius.
RIM_ANGLES = np.arange(8) * math.tau / 8
RIM_OFFSETS = np.vstack([(0, 0), np.column_stack([np.cos(RIM_ANGLES), np.sin(RIM_ANGLES)])])


class HeightExcess(NamedTuple):
    """The point at which a leg is furthest outside the permitted heights."""

    leg_index: int
    rule: str
    metres: float
    position: Sequence[float]


def find_height_excesses(
    context: MissionContext, legs: Sequence[Leg], tubes: Array, leg_indices: Indices
) -> Iterator[HeightExcess]:
    """Yield at most one excess for each of the consecutive `legs`, whose corridor is `tubes`."""
    max_height = context.scenario.terrain_model.ground.max_height
    min_heights = _compute_required_heights(context, legs)
    follows_terrain = np.array([leg.follows_terrain for leg in legs])
    lows, highs = compute_tube_heights(context, tubes, follows_terrain[leg_indices])
    is_low, is_high = lows < min_heights[leg_indices] - TOLERANCE, highs > max_height + TOLERANCE
    for index in np.unique(leg_indices[is_low | is_high]).tolist():
        is_in_leg = leg_indices == index
        is_too_low = bool((is_low & is_in_leg).any())

        def compute_excesses(parts: Array, index: int = index, is_low: bool = is_too_low) -> Array:
            low, high = compute_tube_heights(
                context, parts, np.full(len(parts), follows_terrain[index])
            )
            return min_heights[index] - low if is_low else high - max_height

        violating_tubes = tubes[is_in_leg & (is_low if is_too_low else is_high)]
        metres, position = find_max_excess(violating_tubes, compute_excesses)
        rule = ("ground" if metres < math.inf else "unknown_ground") if is_too_low else "height"
        yield HeightExcess(index, rule, metres, position)


def _compute_required_heights(context: MissionContext, legs: Sequence[Leg]) -> Array:
    """Return each leg's minimum height (m). One that climbs away from a take-off may start low."""
    clearance, ground = context.ground_clearance, context.scenario.terrain_model.ground
    heights, launch_position = np.full(len(legs), clearance), None
    for index, leg in enumerate(legs):
        start, end = leg.points[0], leg.points[-1]
        if leg.kind is LegKind.VERTICAL:
            heights[index], launch_position = -math.inf, end
        elif launch_position:
            radius = (
                max(tube.radius for tube in leg.corridor) + context.profile.horizontal_tolerance
            )
            ends = np.array([start, end])
            end_heights = compute_height_ranges(ground, build_tube_array(ends, ends, radius))[0]
            is_at_launch = math.dist(end[:2], launch_position[:2]) <= TAKE_OFF_RADIUS
            if is_at_launch or end_heights[1] >= clearance:
                start_height = start[2] - context.compute_ground_height(*launch_position[:2])
                heights[index] = min(clearance, max(min(start_height, *end_heights), 0.0))
            launch_position = launch_position if is_at_launch else None
    return heights


def compute_tube_heights(
    context: MissionContext, tubes: Array, follows_terrain: np.typing.NDArray[np.bool_]
) -> tuple[Array, Array]:
    """Return each tube's minimum and maximum height (m) above the ground."""
    terrain = context.scenario.terrain_model
    lows, highs = compute_height_ranges(terrain.ground, tubes)
    if not (context.rules.dem and follows_terrain.any()):
        return lows, highs
    # The autopilot follows a smooth surface, so the steps between cells must not count as relief.
    selected = tubes[follows_terrain]
    lengths = np.hypot(*(selected[:, END] - selected[:, START])[:, :2].T)
    counts = np.ceil(8 * lengths / terrain.cell_size).clip(1, MAX_SAMPLES_PER_TUBE).astype(np.intp)
    parts, _ = subdivide_tubes(selected, counts)
    centres = np.stack([parts[:, START], parts[:, END]], axis=1)
    points = centres[:, :, None, :2] + parts[:, RADIUS, None, None, None] * RIM_OFFSETS
    ground = terrain.interpolate_ground_heights(points.reshape(-1, 2)).reshape(points.shape[:3])
    heights, first_parts = centres[:, :, 2:] - ground, counts.cumsum() - counts
    margins = selected[:, HALF_HEIGHT]
    smooth_lows = np.minimum.reduceat(heights.min(axis=(1, 2)), first_parts) - margins
    smooth_highs = np.maximum.reduceat(heights.max(axis=(1, 2)), first_parts) + margins
    # Samples could miss a cell that is narrower than the tube, or than their spacing.
    is_resolved = np.maximum(lengths / counts, selected[:, RADIUS]) <= terrain.cell_size / 2
    indices = np.flatnonzero(follows_terrain)[is_resolved]
    lows[indices], highs[indices] = smooth_lows[is_resolved], smooth_highs[is_resolved]
    return lows, highs
