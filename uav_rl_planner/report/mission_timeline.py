"""An audited mission's corridor over time: its clearance, and the ground under it."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.missions.audit import CLEARANCE_SEARCH_RADIUS, Audit
from uav_rl_planner.missions.corridor import (
    END,
    RADIUS,
    START,
    Obstacles,
    build_tube_axes,
    find_max_excess,
    pack_tubes,
)
from uav_rl_planner.missions.ground_check import compute_tube_heights
from uav_rl_planner.report.timeline import (
    Json,
    Minimum,
    Timeline,
    compute_ground_maxima,
    expand_ranges,
    serialise_ground,
    serialise_route,
    split_tubes,
)
from uav_rl_planner.world.space import Array

MIN_PART_LENGTH = 0.1  # Metres.


class MissionTimeline(Timeline):
    """The steps of `audit.track`. `leg_spans` has the times (s) of each leg's first flight."""

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit.track)
        self.audit, context = audit, audit.context
        index_by_leg = {leg: index for index, leg in enumerate(audit.legs)}
        flown_legs = context.build_legs(audit.mission)
        flown_indices = np.array([index_by_leg[leg] for leg in flown_legs], np.intp)
        lengths = np.array([sum(map(math.dist, leg.points, leg.points[1:])) for leg in audit.legs])
        durations = (lengths / [leg.speed for leg in audit.legs])[flown_indices]
        start_times = durations.cumsum() - durations
        first_flights = np.unique(flown_indices, return_index=True)[1]
        self.leg_spans = np.column_stack([start_times, start_times + durations])[first_flights]

        # Each distinct leg is measured once, however often a jump repeats it.
        self.tubes, leg_indices = pack_tubes(audit.legs, context.profile.horizontal_tolerance)
        max_length = max(audit.track.length / len(self.times) / 2, MIN_PART_LENGTH)
        self._parts, tube_indices = split_tubes(self.tubes, max_length)
        self._leg_indices = leg_indices[tube_indices]
        bounds = self._leg_indices.searchsorted(np.arange(len(audit.legs) + 1))
        fractions = np.empty((len(self._parts), 2))
        for leg, (first, last) in zip(audit.legs, pairwise(bounds.tolist()), strict=True):
            ends = self._parts[first:last, : END.stop].reshape(-1, 3)
            fractions[first:last] = _locate_points(leg, ends).reshape(-1, 2)
        fractions.sort()
        self._flown_parts, flights = expand_ranges(
            bounds[flown_indices], np.diff(bounds)[flown_indices]
        )
        self._spans = (
            start_times[flights, None] + fractions[self._flown_parts] * durations[flights, None]
        )

    def find_time(self, leg_index: int, position: Array) -> float:
        """Return the time (s) at which a leg is first nearest to the local (x, y, z) `position`."""
        start_time, end_time = self.leg_spans[leg_index]
        (fraction,) = _locate_points(self.audit.legs[leg_index], position[None])
        return float(start_time + fraction * (end_time - start_time))

    def serialise(self, name: str) -> Json:
        """Return the page's description of the route, with its corridor and ground."""
        route = serialise_route(name, self, *self._compute_clearances())
        # The page strokes the tubes of each width as one line, so widths are rounded up to 0.5 m.
        widths = np.ceil(4 * self.tubes[:, RADIUS]) / 2
        axes = np.stack([self.tubes[:, START], self.tubes[:, END]], axis=1)[:, :, :2].round(1)
        route["corridor"] = [
            {"width": width, "axes": np.unique(axes[widths == width], axis=0).tolist()}
            for width in np.unique(widths).tolist()
        ]
        context, flown_parts = self.audit.context, self._flown_parts
        if context.scenario.terrain and len(flown_parts):
            ground = context.scenario.terrain_model.ground
            follows_terrain = np.array([leg.follows_terrain for leg in self.audit.legs])
            lows, highs = compute_tube_heights(
                context, self._parts, follows_terrain[self._leg_indices]
            )
            route["ground"] = serialise_ground(
                self,
                self._spans,
                compute_ground_maxima(ground, self._parts)[flown_parts],
                lows[flown_parts],
                highs[flown_parts] if ground.max_height < math.inf else None,
            )
        return route

    def _compute_clearances(self) -> tuple[Array, Minimum | None]:
        """As in the audit, a zone is measured only within CLEARANCE_SEARCH_RADIUS."""
        context, least_clearance = self.audit.context, self.audit.least_clearance
        if least_clearance == math.inf:
            return np.full(len(self.times), math.inf), None
        padding = CLEARANCE_SEARCH_RADIUS + self.tubes[:, RADIUS].max()
        world = context.build_world(list(build_tube_axes(self.tubes)), padding)
        world = world.select_zones(range(len(context.fence), len(world.zones)))
        obstacles = Obstacles(world, context.profile.vertical_tolerance)
        # Only negative separations are exact, so the parts are widened by the search radius.
        parts = self._parts.copy()
        parts[:, RADIUS] += CLEARANCE_SEARCH_RADIUS
        separations = obstacles.compute_separations(parts)
        offset = CLEARANCE_SEARCH_RADIUS + context.rules.clearance
        values = np.where(separations.by_tube <= 0, separations.by_tube + offset, math.inf)

        zone_index = int(separations.by_zone.argmin())
        part_index = int(separations.nearest_tube_indices[zone_index])
        zone = obstacles.select_zone(zone_index)
        _, position = find_max_excess(
            parts[[part_index]], lambda tubes: -zone.compute_separations(tubes).by_tube
        )
        time = self.find_time(int(self._leg_indices[part_index]), np.array(position))
        # A depth inside a polygon depends on the subdivision, so the audit's value is the minimum.
        values = np.maximum(values, least_clearance)
        values[part_index] = least_clearance
        clearances = self.compute_minima(values[self._flown_parts], self._spans)
        return clearances, Minimum(least_clearance, time, world.zones[zone_index].name)


def _locate_points(leg: Leg, points: Array) -> Array:
    """Return the fraction of the leg's length at which it is nearest to each (x, y, z)."""
    vertices = np.array(leg.points, float)
    directions, offsets = np.diff(vertices, axis=0), points[:, None] - vertices[:-1]
    lengths = np.linalg.norm(directions, axis=1)
    fractions = ((offsets * directions).sum(axis=2) / (lengths**2 + 1e-12)).clip(0, 1)
    segments = ((offsets - fractions[..., None] * directions) ** 2).sum(axis=2).argmin(axis=1)
    distances = lengths.cumsum() - (1 - fractions) * lengths
    located: Array = distances[np.arange(len(points)), segments] / (lengths.sum() + 1e-12)
    return located
