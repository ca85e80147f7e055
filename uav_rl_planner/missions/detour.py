"""Plan the detour for one unsafe leg."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.missions.context import MissionContext, remove_ground
from uav_rl_planner.planners.pipeline import Pipeline
from uav_rl_planner.planners.planner import Goal
from uav_rl_planner.planners.result import Result
from uav_rl_planner.vehicle.corner_merging import merge_corners
from uav_rl_planner.vehicle.vertices import extract_vertices
from uav_rl_planner.world.onboard import DEFAULT_MAX_HEIGHT
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.world import World

INITIAL_PADDING = 60.0  # Metres around the leg, on top of a quarter of its length.
PADDING_GROWTH = 4.0
MARGIN_SHARE = 0.9  # Of the separation of its ends, which a detour's margin may take.
ACCEPTANCE_RADIUS = 2.0  # Metres. The autopilot's default may cut a corner by far more.


def plan_detour(
    pipeline: Pipeline,
    context: MissionContext,
    leg: Leg,
    start: Position,
    end: Position,
    margin: float,
) -> Result:
    """Plan from `start` to `end` (m, local frame) in the smallest search area that has a route.

    The route stays between the heights of its ends, unless the terrain requires a climb. It
    keeps `margin` (m) more than the clearance, where its ends allow that.
    """
    for world in _generate_worlds(context, leg, start, end, margin):
        result = pipeline.plan_route(world, Route([(*start, 0.0)]), [Goal(*end, 0.0)])
        if result.route and result.goal_times:
            limits = context.profile.create_default_limits(world.space.speed)
            vertices = extract_vertices(result.route)
            vertices = merge_corners(replace(world, vehicle=limits), vertices, 0.0, ())
            route = Route([(*vertex.position, vertex.arrival_time) for vertex in vertices])
            return replace(result, route=route)
    return result


def build_waypoint(
    context: MissionContext, mission: Mission, leg: Leg, position: Position, hold_time: float = 0.0
) -> MissionItem:
    """Return a waypoint at `position` (m, local frame) to insert into `leg`, in the leg's frame."""
    lat, lon, alt = context.projection.convert_local_to_wgs84(position)
    if leg.follows_terrain:
        start_height = _get_terrain_height(context, mission, leg.origin, leg.points[0])
        end_height = _get_terrain_height(context, mission, leg.target, leg.points[-1])
        start_distance, end_distance = (
            math.dist(position[:2], end[:2]) for end in (leg.points[0], leg.points[-1])
        )
        alt = start_height + (end_height - start_height) * start_distance / (
            start_distance + end_distance or 1.0
        )
    elif leg.frame != AltitudeFrame.SEA_LEVEL:
        alt = position[2]
    # A leg with only its end in the terrain frame is straight, so its detour must be too.
    is_straight = (
        leg.frame == AltitudeFrame.TERRAIN and context.rules.dem and not leg.follows_terrain
    )
    params = hold_time, ACCEPTANCE_RADIUS, 0.0, math.nan
    frame = AltitudeFrame.HOME if is_straight else leg.frame
    return MissionItem(Command.WAYPOINT, frame, params, round(lat, 9), round(lon, 9), round(alt, 3))


def _get_terrain_height(
    context: MissionContext, mission: Mission, index: int | None, position: Position
) -> float:
    """Prefer the item's own height: on a slope, the autopilot's ground differs from the raster."""
    item = None if index is None else mission.items[index]
    if (
        item
        and item.frame == AltitudeFrame.TERRAIN
        and item.command != Command.LAND
        and item.alt > 0
    ):
        return item.alt
    return position[2] - context.compute_ground_height(*position[:2])


def _generate_worlds(
    context: MissionContext, leg: Leg, start: Position, end: Position, margin: float
) -> Iterator[World]:
    area, ends = context.scenario.area, np.array([start, end])
    padding = INITIAL_PADDING + math.dist(start, end) / 4
    can_climb = context.rules.dem and not leg.follows_terrain
    while True:
        west, south = np.maximum(ends.min(axis=0)[:2] - padding, area.low[:2]).tolist()
        east, north = np.minimum(ends.max(axis=0)[:2] + padding, area.high[:2]).tolist()
        low, high = (west, south), (east, north)
        world = context.build_planning_world([shapely.box(*low, *high)], margin)
        if leg.follows_terrain:  # The autopilot sets its heights, so zones block every height.
            world = remove_ground(world).replace_zone_fields(floor=-math.inf, ceiling=math.inf)
        world = _add_margins(world, margin, context.profile.horizontal_tolerance, start, end)
        min_z, max_z = sorted((start[2], end[2]))
        yield replace(
            _restrict_bounds(world, (*low, min_z), (*high, max_z)), has_uneven_terrain=False
        )
        if can_climb:
            height = max(z - context.compute_ground_height(x, y) for x, y, z in (start, end)) + 1
            max_height = context.rules.max_height or max(DEFAULT_MAX_HEIGHT, height)
            ceiling = max(max_z, world.terrain_surface.max_height + max_height)
            yield _restrict_bounds(
                world.replace_ground_fields(max_height=max_height), (*low, min_z), (*high, ceiling)
            )
        if (*low, *high) == (*area.low[:2], *area.high[:2]):
            return
        padding *= PADDING_GROWTH


def _restrict_bounds(world: World, low: Position, high: Position) -> World:
    return replace(world, space=world.space._replace(low=low, high=high))


def _add_margins(world: World, margin: float, tolerance: float, *ends: Position) -> World:
    """Raise `tolerance` (m) to `margin` (m), as far as the separation of the `ends` allows."""
    end_routes = [Route([(*end, 0.0)]) for end in ends]
    separations = np.min([world.compute_zone_separations(route) for route in end_routes], axis=0)
    zones = world.space.zones
    for route in end_routes:  # The margin must not cover an end just above or below a zone.
        z = route.start[2]
        vertical_separations = (
            np.maximum(zones["floor"] - z, z - zones["ceiling"]) - zones["keep_out"]
        )
        separations = np.minimum(
            separations, np.where(vertical_separations >= 0, vertical_separations, np.inf)
        )
    world = world.replace_zone_fields(
        keep_out=zones["keep_out"] + (MARGIN_SHARE * separations).clip(0, margin - tolerance)
    )
    if world.has_terrain:
        keep_out = world.space.ground.keep_out
        ground_separation = (
            min(world.compute_height_range(route)[0] for route in end_routes) - keep_out
        )
        widened_world = world.replace_ground_fields(lateral_margin=margin)
        can_widen = (
            min(widened_world.compute_height_range(route)[0] for route in end_routes) - keep_out
            > margin
        )
        world = (widened_world if can_widen else world).replace_ground_fields(
            keep_out=keep_out + min(max(MARGIN_SHARE * ground_separation, 0), margin)
        )
    return world
