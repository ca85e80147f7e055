"""The altitudes at which ArduCopter flies a leg in the terrain frame.

It interpolates bilinearly in its own grid of whole metres, whose alignment with the raster is
unknown, and shifts that surface to the ground at home. Its climb lags behind the surface.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uav_rl_planner.autopilot.ardupilot.parameters import CopterParameters
from uav_rl_planner.autopilot.flight_path import Tube
from uav_rl_planner.autopilot.mission_profile import Site
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.space import Array

ALIGNMENT_COUNT = 4  # On each axis.
ALIGNMENTS = np.indices((ALIGNMENT_COUNT,) * 2).reshape(2, -1).T / ALIGNMENT_COUNT
CELL_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
# The fraction of the spread between the sampled alignments by which any other may exceed it.
ALIGNMENT_ERROR = 0.15
ROUNDING_ERROR = 0.5  # Metres.
SAMPLES_PER_CELL = 8
MAX_SAMPLE_COUNT = 20_000  # For one leg.
SLOPE_WINDOW_TIME = 1.5  # Seconds. The lag depends on the slopes in the last three windows.
SLOPE_WINDOW_COUNT = 3


class TerrainFollower:
    """Converts heights above the ground to altitudes (m, local frame) at `site`."""

    def __init__(self, site: Site, parameters: CopterParameters) -> None:
        self._site, self._parameters = site, parameters

    def compute_ground_heights(self, points: Array) -> Array:
        """Return the raster's bilinear z at each (x, y); 0 where it is unknown."""
        heights = self._interpolate_raster(points)
        return np.where(np.isfinite(heights), heights, 0.0)

    def compute_ground_height(self, point: Position) -> float:
        """Return the raster's bilinear z under `point`."""
        if self._site.terrain is None:
            return self._site.compute_ground_height(*point[:2])
        return float(self.compute_ground_heights(np.array([point[:2]]))[0])

    def compute_grid_error(self, point: Position) -> float:
        """Return the maximum metres between the autopilot's surface and the raster at `point`."""
        if self._site.terrain is None:
            return 0.0
        errors = self._interpolate_grids(np.array([point[:2]])) - self.compute_ground_height(point)
        return float(np.abs(errors).max() + ALIGNMENT_ERROR * np.ptp(errors)) + ROUNDING_ERROR

    def convert_path(self, points: Sequence[Position]) -> list[Position]:
        """Return the nominal path for `points`, whose z is a height above the ground."""
        path = np.array(points)
        starts, _, _ = self._subdivide_lines(path[:-1], path[1:])
        path = np.vstack([starts, path[-1]])
        path[:, 2] += self.compute_ground_heights(path[:, :2])
        return list(map(tuple, path.tolist()))

    def convert_corridor(
        self, tubes: Sequence[Tube], speed: float, vertical_speeds: Sequence[float]
    ) -> list[Tube]:
        """Return the corridor for `tubes`, whose z is a height above the ground.

        `speed` and the limits for a climb and a descent, `vertical_speeds`, are in m/s.
        """
        rows = np.array([(*tube.start, *tube.end, tube.radius, tube.half_height) for tube in tubes])
        starts, ends, indices = self._subdivide_lines(rows[:, :3], rows[:, 3:6])
        radii, half_heights = rows[indices, 6], rows[indices, 7]
        steps = (ends - starts)[:, :2]
        directions = steps / np.maximum(np.hypot(*steps.T), 1e-9)[:, None]
        spreads = []
        for points in (starts, ends):
            low, high = self._bound_surface(
                points[:, :2], directions, radii, speed, vertical_speeds
            )
            points[:, 2] += (low + high) / 2
            spreads.append((high - low) / 2)
        half_heights += np.maximum(*spreads)
        columns = map(tuple, starts.tolist()), map(tuple, ends.tolist())
        return list(map(Tube, *columns, radii.tolist(), half_heights.tolist()))

    def _bound_surface(
        self,
        points: Array,
        directions: Array,
        radii: Array,
        speed: float,
        vertical_speeds: Sequence[float],
    ) -> tuple[Array, Array]:
        """Return the minimum and maximum z that the vehicle takes as the ground near `points`."""
        ground = self.compute_ground_heights(points)
        if self._site.terrain is None:
            return ground, ground
        window = SLOPE_WINDOW_TIME * speed
        surfaces = np.array(
            [
                self._interpolate_grids(points - number * window * directions)
                for number in range(SLOPE_WINDOW_COUNT + 1)
            ]
        )
        climb_rates = (surfaces[:-1] - surfaces[1:]) / SLOPE_WINDOW_TIME
        low = (surfaces[0] - self._compute_lag(climb_rates.max(0), speed, vertical_speeds[0])).min(
            0
        )
        high = (
            surfaces[0] + self._compute_lag(-climb_rates.min(0), speed, vertical_speeds[1])
        ).max(0)
        # The surface rises across a tube as it does across a grid cell, or the tube if wider.
        distances = np.maximum(radii, self._parameters.terrain_spacing / 2)
        rises = [
            np.abs(self._interpolate_raster(points + sign * distances[:, None] * axis) - ground)
            for axis in np.eye(2)
            for sign in (-1, 1)
        ]
        axis_rises = np.where(np.isfinite(rises), rises, 0.0).reshape(2, 2, -1).max(axis=1)
        margins = np.hypot(*axis_rises) * radii / distances + ROUNDING_ERROR
        margins += ALIGNMENT_ERROR * np.ptp(surfaces[0], axis=0)
        # With a rangefinder, the vehicle follows the ground itself.
        return np.minimum(low - margins, ground), np.maximum(high + margins, ground)

    def _compute_lag(self, rates: Array, speed: float, max_rate: float) -> Array:
        """Return the metres by which the vehicle trails a surface that moves at `rates` (m/s)."""
        parameters = self._parameters
        # The steady lag is the vertical braking distance, which a reversal of the slope doubles.
        lags = rates.clip(0, max_rate) ** 2 / parameters.vertical_acceleration
        # Beyond `max_rate` it slows down, from half of WP_TER_MARGIN to a stop at all of it.
        steady_lags = parameters.terrain_margin * (1 - max_rate / np.maximum(2 * rates, max_rate))
        braking_lags = (rates - max_rate) * speed / (2 * parameters.acceleration)
        steep_lags = np.maximum(lags, steady_lags) + braking_lags
        result: Array = np.where(rates > max_rate, steep_lags, lags)
        return result

    def _interpolate_grids(self, points: Array) -> Array:
        """Return the autopilot's z of the ground at `points`, with a row for each alignment."""
        spacing = self._parameters.terrain_spacing
        points = np.vstack([points, self._site.home[:2]])
        cells, fractions = np.divmod(points / spacing - ALIGNMENTS[:, None], 1)
        nodes = (cells + ALIGNMENTS[:, None] + CELL_CORNERS[:, None, None]) * spacing
        heights, ground = self._interpolate_raster(nodes), self.compute_ground_heights(points)
        if not np.isfinite(heights).all():  # Beyond the raster, its slope is extrapolated.
            mirrored = 2 * ground - self._interpolate_raster(2 * points - nodes)
            heights = np.where(np.isfinite(heights), heights, mirrored)
            heights = np.where(np.isfinite(heights), heights, ground)
        weights = np.abs(1 - CELL_CORNERS[:, None, None] - fractions).prod(axis=-1)
        surfaces = (weights * heights).sum(axis=0)
        max_offset = self._parameters.max_terrain_offset
        offsets = (ground[-1] - surfaces[:, -1:]).clip(-max_offset, max_offset)
        result: Array = surfaces[:, :-1] + offsets
        return result

    def _interpolate_raster(self, points: Array) -> Array:
        if (terrain := self._site.terrain) is None:
            return np.full(points.shape[:-1], self._site.compute_ground_height(0.0, 0.0))
        return terrain.interpolate_ground_heights(points).reshape(points.shape[:-1])

    def _subdivide_lines(self, starts: Array, ends: Array) -> tuple[Array, Array, NDArray[np.intp]]:
        """Return the starts and ends of parts short enough to be straight, and their lines."""
        chords = ends - starts
        lengths = np.hypot(*chords[:, :2].T)
        step = max(
            self._parameters.terrain_spacing / SAMPLES_PER_CELL, lengths.sum() / MAX_SAMPLE_COUNT
        )
        counts = np.ceil(lengths / (step if self._site.terrain else math.inf)).clip(1).astype(int)
        indices = np.repeat(np.arange(len(starts)), counts)
        numbers = np.arange(len(indices)) - (counts.cumsum() - counts)[indices]
        steps = chords[indices] / counts[indices, None]
        part_starts = starts[indices] + numbers[:, None] * steps
        return part_starts, part_starts + steps, indices
