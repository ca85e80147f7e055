"""Where, and at what altitude, a PX4 multicopter returns (`RTL::findRtlDestination`)."""

from __future__ import annotations

import math

import numpy as np

from uav_rl_planner.autopilot.mission_profile import Returns, Site
from uav_rl_planner.autopilot.px4.commands import LAND_START
from uav_rl_planner.autopilot.px4.parameters import Px4Parameters
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS, AltitudeFrame, Command
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.space import Array

MIN_RALLY_DISTANCE = 10.0  # Metres from home, within which a rally point is ignored.
MIN_DISTANCE_GAIN = 2.0  # Metres by which a destination must be nearer than the previous best.
HOME_LAST = 1  # The RTL_TYPE that returns home only if it has no other destination.


def plan_returns(starts: Array, site: Site, parameters: Px4Parameters) -> Returns:
    """Return the return from each (x, y, z) in `starts`. Raises ValueError.

    A mission landing that RTL_TYPE allows is the last destination, after the rally points.
    """
    points = [site.home, *(_convert_position(site, *point) for point in site.mission.rally_points)]
    candidates = [
        index
        for index, point in enumerate(points)
        if math.dist(point[:2], site.home[:2]) > MIN_RALLY_DISTANCE
    ]
    if parameters.return_type and (landing := _find_mission_landing(site, parameters)):
        candidates.insert(0, len(points))
        points.append(landing)
    destinations = np.array(points, float)
    destinations[np.isnan(destinations[:, 2]), 2] = site.home[2]
    x, y, z = np.asarray(starts, float).reshape(-1, 3).T
    indices = np.zeros(len(x), np.intp)
    distances = np.hypot(x - site.home[0], y - site.home[1])
    if parameters.return_type == HOME_LAST and candidates:
        distances[:] = math.inf
    for index in candidates:
        candidate_distances = np.hypot(x - points[index][0], y - points[index][1])
        is_nearer = candidate_distances + MIN_DISTANCE_GAIN < distances
        indices[is_nearer] = index
        np.copyto(distances, candidate_distances, where=is_nearer)
    # A destination's altitude is taken as the ground, even a rally point's.
    references = destinations[indices, 2]
    altitudes = np.maximum(z, references + _compute_heights(distances, parameters))
    return Returns(destinations[:, :2], indices, altitudes, references)


def _compute_heights(distances: Array, parameters: Px4Parameters) -> Array:
    """Return the height (m) above its destination to which a return climbs."""
    heights = np.full_like(distances, parameters.return_height)
    if parameters.cone_angle > 0:
        radius = parameters.acceptance_radius
        slope = 1 / math.tan(math.radians(min(max(parameters.cone_angle, 1), 89)))
        is_near = distances <= max(parameters.cone_radius, radius)
        near = distances[is_near]
        cone_heights = np.where(near <= radius, 2 * near, np.maximum(slope * near, 2 * radius))
        heights[is_near] = np.minimum(cone_heights, parameters.return_height)
    return heights


def _find_mission_landing(site: Site, parameters: Px4Parameters) -> Position | None:
    """Return the position of the first landing item, if it has one. Raises ValueError."""
    items = site.mission.items
    commands = [item.command for item in items]
    if Command.LAND not in commands:
        return None
    index = commands.index(Command.LAND)
    first_index = commands.index(LAND_START) if LAND_START in commands[:index] else index
    position_count = sum(command in POSITION_COMMANDS for command in commands[first_index:])
    if position_count > 1 or Command.JUMP in commands[first_index:]:
        raise ValueError(
            f"RTL_TYPE {parameters.return_type:g} makes a return fly the mission from "
            f"{site.mission.format_item_label(first_index)} to its end, which cannot be checked; "
            "expected RTL_TYPE 0, or a single landing at the end without approach waypoints"
        )
    item = items[index]
    if not item.has_coordinates:  # It is reported as a fault.
        return None
    return _convert_position(site, item.lat, item.lon, item.alt, item.frame)


def _convert_position(site: Site, lat: float, lon: float, altitude: float, frame: int) -> Position:
    x, y, z = site.projection.convert_wgs84_to_local(lat, lon, altitude)
    return x, y, z if frame == AltitudeFrame.SEA_LEVEL else site.home[2] + altitude
