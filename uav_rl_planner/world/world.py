"""An immutable snapshot of a route's constraints and cost sources."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from uav_rl_planner.world.area_limits import AreaLimits, Bounds, Positions
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import VehicleLimits
from uav_rl_planner.world.separation import fill_zone_separations
from uav_rl_planner.world.space import (
    ZONE_RECORD,
    Array,
    Point,
    Records,
    Space,
    compute_zone_motion,
)
from uav_rl_planner.world.terrain.clearance import compute_leg_height_range
from uav_rl_planner.world.terrain.surface import TerrainSurface
from uav_rl_planner.world.zone import Radar, Zone


@dataclass(frozen=True, slots=True, eq=False)
class World:
    """Zones, terrain, area and vehicle limits, in metres and seconds; x east, y north, z up."""

    vehicle: VehicleLimits
    zones: tuple[Zone, ...]
    space: Space
    terrain_surface: TerrainSurface
    radars: tuple[Radar, ...]
    has_uneven_terrain: bool
    area_limits: AreaLimits | None = None  # None if the vehicle's margin is 0.

    @classmethod
    def from_scenario(cls, scenario: Scenario, zones: Sequence[Zone] | None = None) -> World:
        """Build the world of `scenario`. If given, `zones` replaces the scenario's zones."""
        zones = tuple(scenario.build_zones() if zones is None else zones)
        vehicle = scenario.vehicle
        records, offsets = _pack_zones(zones, scenario.clearance, vehicle.margin)
        area, (ground, surface, _) = scenario.area, scenario.terrain_model
        space = Space(
            records, offsets, area.low, area.high, vehicle.speed, vehicle.max_slope, ground
        )
        has_uneven_terrain = scenario.terrain is not None and not scenario.terrain.flat
        area_limits = AreaLimits.from_scenario(scenario) if vehicle.margin else None
        return cls(
            vehicle,
            zones,
            space,
            surface,
            tuple(scenario.build_radars()),
            has_uneven_terrain,
            area_limits,
        )

    @property
    def has_terrain(self) -> bool:
        """Whether the check enforces a height above ground."""
        return self.space.ground.keep_out > -math.inf

    @property
    def has_costs(self) -> bool:
        """Whether a route's cost depends on terrain or radars as well as on its duration."""
        return self.has_uneven_terrain or bool(self.radars)

    def replace_ground_fields(self, **fields: Any) -> World:
        """Return a copy with `fields` of `space.ground` replaced."""
        return replace(self, space=self.space._replace(ground=self.space.ground._replace(**fields)))

    def compute_height_range(self, route: Route) -> tuple[float, float]:
        """Return the route's minimum height above ground (m), and an upper bound on its maximum.

        Terrain within `ground.lateral_margin` of the route counts.
        """
        legs = pairwise(tuple(point) for point in route.waypoints.tolist())
        min_heights, max_heights = zip(
            *(compute_leg_height_range(self.space.ground, a, b, -math.inf) for a, b in legs),
            strict=True,
        )
        return min(min_heights), max(max_heights)

    def add_zones(self, zones: Sequence[Zone], clearance: float) -> World:
        """Return a copy with `zones` appended, with `clearance` (m) plus the vehicle's margin."""
        if not zones:
            return self
        records, offsets = _pack_zones(zones, clearance, self.vehicle.margin)
        records["first_vertex"] += len(self.space.offsets)
        records["first_knot"] += len(self.space.offsets)
        # An explicit dtype keeps the padding, which is part of the compiled kernels' signature.
        records = np.concatenate([self.space.zones, records], dtype=ZONE_RECORD)
        space = self.space._replace(zones=records, offsets=np.vstack([self.space.offsets, offsets]))
        return replace(self, zones=(*self.zones, *zones), space=space)

    def select_zones(self, indices: Sequence[int]) -> World:
        """Return a copy that has only the zones at `indices`, in that order."""
        space = self.space._replace(zones=self.space.zones[list(indices)])
        return replace(self, zones=tuple(self.zones[index] for index in indices), space=space)

    def include_point(self, point: Point) -> World:
        """Return a copy with the area extended to `point`, so that a hold at it is feasible."""
        return self._replace_bounds(Bounds(self.space.low, self.space.high), [point])

    def apply_area_margin(self, fixed_positions: Positions, goals: Positions = ()) -> World:
        """Return a copy with the area inset by the vehicle's margin, extended to the arguments.

        It always starts from the scenario's area, so the margin is never applied twice.
        """
        if self.area_limits is None:
            return self
        return self._replace_bounds(self.area_limits.compute_route_bounds(fixed_positions, goals))

    def release_area_corner_margin(self, fixed_positions: Positions) -> World:
        """Return a copy with a horizontal inset of only `tracking_error`, and the same heights."""
        if self.area_limits is None:
            return self
        low, high = self.area_limits.tracking
        bounds = Bounds((*low[:2], self.space.low[2]), (*high[:2], self.space.high[2]))
        return self._replace_bounds(bounds, fixed_positions)

    def _replace_bounds(self, bounds: Bounds, included: Positions = ()) -> World:
        low, high = bounds.include_positions(included)
        return replace(self, space=self.space._replace(low=low, high=high))

    def replace_zone_fields(self, **columns: Array | float) -> World:
        """Return a copy with `columns` of the packed zones, such as `keep_out`, replaced."""
        records = self.space.zones.copy()
        for field, values in columns.items():
            records[field] = values
        return replace(self, space=self.space._replace(zones=records))

    def scale_uncertainty(self, factor: float | Array) -> World:
        """Return a copy with the uncertainty margins times `factor`: a scalar, or one per zone."""
        zones = self.space.zones
        scaled_margin = zones["uncertainty_margin"] * factor
        return self.replace_zone_fields(
            keep_out=zones["keep_out"] - zones["uncertainty_margin"] + scaled_margin,
            uncertainty_margin=scaled_margin,
        )

    def compute_zone_separations(self, route: Route) -> Array:
        """Return the route's separation (m) from each zone's keep-out; negative is an intrusion."""
        separations = np.empty(len(self.zones))
        fill_zone_separations(self.space, route.waypoints, separations)
        return separations

    def compute_min_clearance(self, route: Route) -> float:
        """Return the minimum distance (m) from the route to the edge of any zone at its height."""
        zones = self.space.zones
        separations = self.replace_zone_fields(
            keep_out=zones["clearance"]
        ).compute_zone_separations(route)
        return float((separations + zones["clearance"]).min(initial=math.inf))

    def get_zone_snapshot(self, index: int, time: float) -> Zone:
        """Return a static copy of zone `index` at its position at `time` (s)."""
        center = compute_zone_motion(self.space, index, time)[:2]
        snapshot = replace(self.zones[index], knots=None, start_time=-math.inf, end_time=math.inf)
        return replace(snapshot, center=center, velocity=(0.0, 0.0), epoch=time)

    def get_active_zones(self, time: float) -> dict[int, Zone]:
        """Return a snapshot of each zone that is active at `time` (s), by zone index."""
        active_indices = (
            index
            for index, zone in enumerate(self.zones)
            if zone.start_time <= time <= zone.end_time
        )
        return {index: self.get_zone_snapshot(index, time) for index in active_indices}


def _pack_zones(zones: Sequence[Zone], clearance: float, margin: float) -> tuple[Records, Array]:
    """Return the arrays `Space.zones` and `Space.offsets`."""
    rows = []
    offsets: list[Sequence[float]] = []
    for zone in zones:
        first_vertex = len(offsets)
        if zone.outline is not None:
            offsets += [(x, y, 0.0) for x, y in zone.outline.tolist()]
        first_knot = len(offsets)
        if zone.knots is not None:
            offsets += zone.knots.tolist()
        rows.append((
            *zone.center, *zone.velocity, zone.epoch, zone.radius,
            zone.floor, zone.ceiling, zone.start_time, zone.end_time,
            clearance, zone.uncertainty_margin, clearance + margin + zone.uncertainty_margin,
            first_vertex, first_knot - first_vertex, first_knot, len(offsets) - first_knot,
            zone.keep_in, zone.is_moving, zone.is_static,
        ))  # fmt: skip
    return np.array(rows, dtype=ZONE_RECORD), np.array(offsets, dtype=float).reshape(-1, 3)
