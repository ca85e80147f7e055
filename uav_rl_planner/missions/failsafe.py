"""Check the failsafe return from every point of a mission."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.autopilot.mission_profile import MissionProfile, Site
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.corridor import (
    END,
    HALF_HEIGHT,
    RADIUS,
    START,
    Indices,
    Obstacles,
    build_tube_array,
    compute_height_ranges,
    pack_tubes,
    subdivide_tubes,
)
from uav_rl_planner.missions.violation import Violation, format_leg_label
from uav_rl_planner.world.separation import TOLERANCE
from uav_rl_planner.world.space import Array, Ground

SAMPLE_SPACING, MAX_SAMPLES = 5.0, 200_000  # Where the destination and the altitude are evaluated.
MIN_FAN_WIDTH = 2.0  # Metres. A narrower fan is checked as one flight of that width.
HEIGHT_RESOLUTION = 0.25  # Metres, of the return height that clears the ground.
FENCE_RAY_COUNT = 16
TERRAIN_PADDING = 100.0  # Metres from a return within which ground can affect its altitude.


class Fans(NamedTuple):
    """Returns in groups. A fan is the level flights from every point of a tube to one apex."""

    tubes: Array  # At the altitude of the level flight.
    apexes: Array  # The (x, y) of the destination.
    start_altitudes: Array  # The lowest z from which the vehicle climbs to the tube.
    reference_altitudes: Array  # See Returns.
    leg_indices: Indices
    follows_terrain: bool  # If so, the tubes span every altitude that the ground may require.

    def select_fans(self, indices: Indices) -> Fans:
        """Return the fans at `indices`."""
        return Fans(
            self.tubes[indices],
            self.apexes[indices],
            self.start_altitudes[indices],
            self.reference_altitudes[indices],
            self.leg_indices[indices],
            self.follows_terrain,
        )


def build_fans(profile: MissionProfile, site: Site, legs: Sequence[Leg]) -> Fans:
    """Return the failsafe returns from the corridor of `legs`."""
    tubes, leg_indices = pack_tubes(legs, profile.horizontal_tolerance)
    margins = {speed: profile.compute_return_margin(speed) for speed in {leg.speed for leg in legs}}
    tubes[:, RADIUS] += np.array([margins[leg.speed] for leg in legs])[leg_indices]
    lengths = np.linalg.norm(tubes[:, END] - tubes[:, START], axis=1)
    spacing = max(SAMPLE_SPACING, lengths.sum() / MAX_SAMPLES)
    parts, tube_indices = subdivide_tubes(tubes, (lengths // spacing).astype(np.intp) + 1)
    returns = profile.plan_returns(np.vstack([parts[:, START], parts[:, END]]), site)
    destinations = returns.destination_indices.reshape(2, -1)
    altitudes, references = (
        column.reshape(2, -1) for column in (returns.altitudes, returns.reference_altitudes)
    )
    if returns.follows_terrain and site.terrain:
        points = np.vstack([tubes[:, :2], tubes[:, 3:5], returns.destinations])
        box = (*points.min(axis=0) - TERRAIN_PADDING, *points.max(axis=0) + TERRAIN_PADDING)
        min_ground, max_ground = site.terrain.compute_ground_range(box)
        altitudes = altitudes - references + (min_ground + max_ground) / 2
        parts[:, HALF_HEIGHT] += (max_ground - min_ground) / 2
    # Consecutive parts form one fan while they have the same destination and the same climb rate.
    is_split, climbs = destinations[0] != destinations[1], altitudes[1] - altitudes[0]
    is_boundary = np.diff(tube_indices).astype(bool) | (abs(np.diff(climbs)) > TOLERANCE)
    is_boundary |= is_split[:-1] | is_split[1:]
    firsts, lasts = np.flatnonzero(np.r_[True, is_boundary]), np.flatnonzero(np.r_[is_boundary, 1])
    # A part in which the destination changes is flown to both.
    split_parts = np.flatnonzero(is_split)
    sides = np.r_[np.zeros(len(firsts), np.intp), np.ones(len(split_parts), np.intp)]
    firsts, lasts = np.r_[firsts, split_parts], np.r_[lasts, split_parts]
    fan_tubes = parts[firsts]
    fan_tubes[:, END] = parts[lasts, END]
    start_altitudes = fan_tubes[:, [2, 5]].min(axis=1)
    fan_tubes[:, 2] = altitudes[sides, firsts]
    fan_tubes[:, 5] = altitudes[np.where(is_split[lasts], sides, 1), lasts]
    apexes = returns.destinations[destinations[sides, firsts]]
    fans = Fans(
        fan_tubes,
        apexes,
        start_altitudes,
        references[sides, firsts],
        leg_indices[tube_indices[firsts]],
        returns.follows_terrain,
    )
    return fans.select_fans(np.argsort(firsts, kind="stable"))


def build_vertical_tubes(context: MissionContext, fans: Fans) -> Array:
    """Return the climb to each fan, then the descent at the apex of each fan."""
    tops = fans.tubes[:, [2, 5]].max(axis=1)
    climbs = fans.tubes.copy()
    climbs[:, 2] = climbs[:, 5] = (tops + fans.start_altitudes) / 2
    climbs[:, HALF_HEIGHT] += (tops - fans.start_altitudes) / 2
    is_level = abs(fans.tubes[:, [2, 5]].min(axis=1) - fans.start_altitudes) < TOLERANCE
    climbs[is_level] = fans.tubes[is_level]  # It is already above the return altitude.
    apexes, apex_indices = np.unique(fans.apexes, axis=0, return_inverse=True)
    ground = np.array([context.compute_ground_height(x, y) for x, y in apexes.tolist()])
    descents = build_tube_array(
        np.column_stack([fans.apexes, tops]),
        np.column_stack([fans.apexes, ground[apex_indices.ravel()]]),
        context.profile.horizontal_tolerance,
    )
    return np.vstack([climbs, descents])


def list_crossings(
    context: MissionContext,
    site: Site,
    legs: Sequence[Leg],
    fans: Fans,
    excluded_names: Container[str],
) -> list[str]:
    """Return a warning for each fence shape and zone that a return crosses, in flight order."""
    corners = np.stack([fans.tubes[:, :2], fans.tubes[:, 3:5], fans.apexes], axis=1)
    hull = shapely.convex_hull(shapely.multipoints(corners.reshape(-1, 2)))
    world = context.build_world([hull], fans.tubes[:, RADIUS].max())
    obstacles = Obstacles(world, context.profile.vertical_tolerance)
    fan_indices = obstacles.find_crossing_fans(fans.tubes, fans.apexes)
    is_level_crossing = fan_indices >= 0
    separations = obstacles.compute_separations(build_vertical_tubes(context, fans))
    is_vertical_crossing = ~is_level_crossing & (separations.by_zone < -TOLERANCE)
    vertical_indices = separations.nearest_tube_indices % len(fans.tubes)
    fan_indices = np.where(is_vertical_crossing, vertical_indices, fan_indices)
    warnings = {}
    for index in np.flatnonzero(fan_indices >= 0).tolist():
        name, fan_index = world.zones[index].name, fan_indices[index]
        crossing = f"enters the clearance of {name}"
        if index < len(context.fence):
            crossing = f"crosses {name}"
            if is_level_crossing[index] and world.zones[index].keep_in:
                metres, fan_index = _measure_fence_crossing(obstacles, index, fans, fan_index)
                crossing = f"leaves {name}" + f" by {metres:,.0f} m" * (metres >= 0.5)
        if name not in excluded_names:
            label = _format_return_label(site, legs[fans.leg_indices[fan_index]])
            warnings[f"{label} {crossing}"] = index >= len(context.fence), fan_index
    return sorted(warnings, key=warnings.__getitem__)


def find_ground_violation(
    context: MissionContext, site: Site, legs: Sequence[Leg], fans: Fans
) -> Violation | None:
    """Return the violation of the return that needs the greatest return height, if any."""
    ground = context.scenario.terrain_model.ground._replace(max_height=math.inf)
    if not (obstacle := _find_highest_obstacle(ground, context.ground_clearance, fans)):
        return None
    return_height, ray, leg_index = obstacle
    parts, _ = subdivide_tubes(ray[None], 256)
    heights = compute_height_ranges(ground, parts)[0]
    lowest_part = parts[heights.argmin()]
    coordinates = context.projection.convert_local_to_wgs84(lowest_part[START].tolist())
    label = _format_return_label(site, legs[leg_index])
    if return_height == math.inf:
        return Violation(None, label, "unknown_ground", "", math.inf, coordinates)
    profile, return_height = context.profile, math.ceil(return_height + HEIGHT_RESOLUTION)
    remedy = (
        f"{profile.return_height_parameter} is {profile.return_height:g} m; "
        f"{return_height} m would clear every return"
    )
    raised_fans = build_fans(context.create_profile(return_height), site, legs)
    if _find_highest_obstacle(ground, context.ground_clearance, raised_fans):
        remedy = (
            f"a return altitude of {return_height} m is needed, but {profile.name} limits the "
            f"climb here, whatever {profile.return_height_parameter} is"
        )
    metres = context.ground_clearance - float(heights.min())
    return Violation(None, label, "ground", "", metres, coordinates, remedy)


def _find_highest_obstacle(
    ground: Ground, clearance: float, fans: Fans
) -> tuple[float, Array, int] | None:
    """Return the return height (m) that the worst return needs, its flight and its leg's index.

    Branch and bound: a fan is within one wide tube, and is split while that tube is too low.
    """
    worst: tuple[float, Array, int] | None = None
    while len(fans.tubes):
        widths = np.hypot(*(fans.tubes[:, END] - fans.tubes[:, START])[:, :2].T)
        climbs = abs(fans.tubes[:, 5] - fans.tubes[:, 2])
        is_narrow = np.maximum(widths, climbs) <= MIN_FAN_WIDTH
        # A wide fan's middle flight gives a lower bound on the return height that it needs.
        rays = _build_middle_rays(fans, np.where(is_narrow, widths / 2, 0), is_narrow * climbs / 2)
        heights = compute_height_ranges(ground, rays)[0]
        starts = build_tube_array(rays[:, START], rays[:, START], *rays[:, RADIUS:].T)
        # Near its destination a return may not climb; it must then only keep its height.
        required = compute_height_ranges(ground, starts)[0].clip(max=clearance)
        needed = rays[:, 2] - heights + clearance - fans.reference_altitudes
        needed[heights >= required - TOLERANCE] = -math.inf
        if needed[index := needed.argmax()] > (worst[0] if worst else -math.inf):
            worst = float(needed[index]), rays[index], int(fans.leg_indices[index])
        wide_indices = np.flatnonzero(~is_narrow)
        fans = fans.select_fans(wide_indices)
        bounds = _build_middle_rays(fans, widths[wide_indices] / 2, climbs[wide_indices] / 2)
        heights = compute_height_ranges(ground, bounds)[0]
        max_needed = bounds[:, 2] - heights + clearance - fans.reference_altitudes
        is_open = max_needed > (worst[0] + HEIGHT_RESOLUTION if worst else -math.inf)
        fans = fans.select_fans(np.flatnonzero(is_open & (heights < clearance - TOLERANCE)))
        parts, indices = subdivide_tubes(fans.tubes, 4)
        fans = fans.select_fans(indices)._replace(tubes=parts)
    return worst


def _build_middle_rays(fans: Fans, radius_margins: Array, height_margins: Array) -> Array:
    """Return the flight from the middle of each fan's tube, enlarged by the margins (m)."""
    middles = (fans.tubes[:, START] + fans.tubes[:, END]) / 2
    return build_tube_array(
        middles,
        np.column_stack([fans.apexes, middles[:, 2]]),
        fans.tubes[:, RADIUS] + radius_margins,
        fans.tubes[:, HALF_HEIGHT] + height_margins,
    )


def _measure_fence_crossing(
    obstacles: Obstacles, zone_index: int, fans: Fans, first_index: int
) -> tuple[float, int]:
    """Return the greatest depth (m) of sampled returns outside a fence, and that fan's index."""
    parts, fan_indices = subdivide_tubes(fans.tubes[first_index:], FENCE_RAY_COUNT)
    starts = np.vstack([parts[:, START], parts[:, END]])
    fan_indices = np.tile(fan_indices + first_index, 2)
    rays = build_tube_array(starts, np.column_stack([fans.apexes[fan_indices], starts[:, 2]]), 0.0)
    fence = obstacles.select_zone(zone_index)
    crossing_indices = np.flatnonzero(fence.compute_separations(rays).by_tube < 0)
    if not len(crossing_indices):
        return 0.0, first_index
    parts, ray_indices = subdivide_tubes(rays[crossing_indices], FENCE_RAY_COUNT)
    ray_index = crossing_indices[ray_indices[fence.compute_separations(parts).by_tube.argmin()]]
    return fence.find_max_intrusion(rays[[ray_index]])[0], fan_indices[ray_index]


def _format_return_label(site: Site, leg: Leg) -> str:
    return f"a failsafe return during {format_leg_label(site.mission, leg)}"
