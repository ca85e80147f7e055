"""ArduCopter's return to launch, and the fences that limit it."""

from __future__ import annotations

import math

import numpy as np
import shapely

from uav_rl_planner.autopilot.ardupilot.commands import truncate_parameter
from uav_rl_planner.autopilot.ardupilot.parameters import (
    UNITE_INCLUSIONS,
    CopterParameters,
    FenceType,
)
from uav_rl_planner.autopilot.ardupilot.terrain_following import TerrainFollower
from uav_rl_planner.autopilot.mission_profile import Returns, Site
from uav_rl_planner.formats.mission_item import AltitudeFrame
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.zone import Zone

MIN_RETURN_HEIGHT = 0.3  # Metres.
MIN_CONE_SLOPE = 0.5  # A lower RTL_CONE_SLOPE disables the cone.


def plan_returns(starts: Array, site: Site, parameters: CopterParameters) -> Returns:
    """Return the return from each (x, y, z) in `starts` (ModeRTL::compute_return_target)."""
    follower = TerrainFollower(site, parameters)
    destinations = np.array([site.home, *locate_rally_points(site, follower)])
    indices = np.zeros(len(starts), np.intp)
    x, y, z = np.asarray(starts, float).T
    distances = np.hypot(x - site.home[0], y - site.home[1])
    limits = np.full(len(starts), parameters.rally_limit or math.inf)
    if parameters.rally_includes_home:
        limits = np.minimum(limits, distances)
    for index, point in enumerate(destinations.tolist()[1:], 1):
        if is_inside_fences(point, site, parameters):
            rally_distances = np.hypot(x - point[0], y - point[1])
            is_nearer = rally_distances < limits
            indices[is_nearer] = index
            limits[is_nearer] = distances[is_nearer] = rally_distances[is_nearer]
    references = np.full(len(starts), site.home[2])
    destination_references = np.full(len(destinations), site.home[2])
    if follows_terrain := bool(parameters.return_follows_terrain and site.terrain):
        references = follower.compute_ground_heights(starts[:, :2])
        destination_references = follower.compute_ground_heights(destinations[:, :2])
    min_heights = np.maximum(z - references + parameters.min_return_climb, MIN_RETURN_HEIGHT)
    heights = np.maximum(destinations[:, 2] - destination_references, parameters.return_height)
    heights = heights[indices]
    if parameters.cone_slope >= MIN_CONE_SLOPE:
        heights = np.minimum(heights, parameters.cone_slope * distances)
    heights = np.maximum(heights, min_heights)
    if FenceType.CEILING in parameters.enabled_fences:  # It is applied at the destination.
        ceiling = site.home[2] + parameters.fence_ceiling - parameters.fence_margin
        heights = np.minimum(heights, ceiling - destination_references[indices])
    altitudes = np.maximum(references + heights, z)
    return Returns(destinations[:, :2], indices, altitudes, references, follows_terrain)


def locate_rally_points(site: Site, follower: TerrainFollower) -> list[Position]:
    """Return each rally point, at the minimum altitude of a return to it."""
    points = []
    for lat, lon, altitude, frame in site.mission.rally_points:
        height = truncate_parameter(altitude)
        x, y, z = point = site.projection.convert_wgs84_to_local(lat, lon, height)
        if frame == AltitudeFrame.TERRAIN:
            z = height + follower.compute_ground_height(point)
        elif frame != AltitudeFrame.SEA_LEVEL:
            z = height + site.home[2]
        points.append((x, y, z))
    return points


def is_inside_fences(point: Position, site: Site, parameters: CopterParameters) -> bool:
    """Return whether `point` breaches no enabled fence."""
    fences, height = parameters.enabled_fences, point[2] - site.home[2]
    return not (
        (FenceType.CEILING in fences and height > parameters.fence_ceiling)
        or (FenceType.FLOOR in fences and height < parameters.fence_floor)
        or (
            FenceType.RADIUS in fences
            and math.dist(point[:2], site.home[:2]) > parameters.fence_radius
        )
        or (FenceType.SHAPES in fences and breaches_shapes(point, site, parameters))
    )


def breaches_shapes(point: Position, site: Site, parameters: CopterParameters) -> bool:
    """Return whether `point` is in an exclusion shape, or outside the inclusion shapes."""
    inclusions = [_contains_point(zone, point) for zone in site.fence if zone.keep_in]
    combine = any if int(parameters.fence_options) & UNITE_INCLUSIONS else all
    is_excluded = any(_contains_point(zone, point) for zone in site.fence if not zone.keep_in)
    return is_excluded or (bool(inclusions) and not combine(inclusions))


def _contains_point(zone: Zone, point: Position) -> bool:
    x, y = point[0] - zone.center[0], point[1] - zone.center[1]
    if zone.outline is None:
        return math.hypot(x, y) < zone.radius
    return bool(shapely.contains_xy(shapely.Polygon(zone.outline), x, y))
