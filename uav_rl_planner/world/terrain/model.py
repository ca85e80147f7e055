"""Build and cache the terrain model of a scenario from its sections."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uav_rl_planner.errors import InputError
from uav_rl_planner.world.dem_sources import DOWNLOAD, compute_fingerprint
from uav_rl_planner.world.schema import Area, Origin, Terrain
from uav_rl_planner.world.space import NO_GROUND, Array, Ground
from uav_rl_planner.world.terrain.clearance import compute_leg_height_range
from uav_rl_planner.world.terrain.elevation import (
    Box,
    DemSummary,
    Elevation,
    generate_undulation,
    interpolate_elevation,
)
from uav_rl_planner.world.terrain.surface import NO_SURFACE, TerrainSurface, build_surface


class TerrainModel(NamedTuple):
    """The exact ground, for the check, and the smoothed surface, for costs and plots."""

    ground: Ground
    surface: TerrainSurface
    dem: DemSummary = DemSummary()

    @property
    def cell_size(self) -> float:
        """The shorter side (m) of an elevation cell; inf if the ground has no cells."""
        grid = self.ground.grid
        return 1 / float(grid[0]["cells_per_metre"]) if len(grid) else math.inf

    def interpolate_ground_heights(self, points: Array) -> Array:
        """Return the ground's local z (m) at (N, 2) `points`: 0 if flat, and inf if unknown.

        Heights are bilinear between cell centres, so they are no upper bound on the ground.
        """
        points, ground = np.asarray(points, float).reshape(-1, 2), self.ground
        heights = np.zeros(len(points))
        if len(ground.grid):
            heights = interpolate_elevation(Elevation(ground.grid, ground.heights), points)
        for x, y, radius, summit in ground.peaks:
            heights = np.maximum(heights, summit * (1 - np.hypot(*(points - (x, y)).T) / radius))
        return heights

    def compute_ground_height(self, x: float, y: float) -> float:
        """Return the ground's local z (m) at (x, y): 0 without terrain, and inf if unknown."""
        point = float(x), float(y), 0.0, 0.0
        ground = self.ground._replace(lateral_margin=0.0)
        return 0.0 - compute_leg_height_range(ground, point, point, -math.inf)[0]

    def compute_ground_range(self, box: Box) -> tuple[float, float]:
        """Return the minimum and maximum z (m) of the surface in the mapped part of `box`."""
        heights, west, south, spacing, _ = self.surface
        corners = (np.reshape(box, (2, 2)) - (west, south)) / spacing + [[-1], [3]]
        (left, bottom), (right, top) = corners.clip(
            [[0], [1]], np.array(heights.shape[::-1]) - [[1], [0]]
        ).astype(int)
        window = heights[bottom:top, left:right]
        return float(window.min()), float(window.max())


def build_terrain_model(
    terrain: Terrain | None, area: Area, origin: Origin | None, clearance: float, margin: float
) -> TerrainModel:
    """Build the model for the ground `clearance` (m) and the vehicle's `margin` (m).

    Raises InputError if `terrain.dem` is unusable.
    """
    if terrain is None:
        return TerrainModel(NO_GROUND, NO_SURFACE)
    fingerprint = compute_fingerprint(terrain.dem_sources)
    box = (*area.low[:2], *area.high[:2])
    ground, surface, dem = _load_terrain_model(terrain.model_dump_json(), origin, box, fingerprint)
    max_height = terrain.max_height - margin if terrain.max_height else ground.max_height
    return TerrainModel(
        ground._replace(keep_out=clearance + margin, lateral_margin=margin, max_height=max_height),
        surface,
        dem,
    )


def list_dem_files(sources: Iterable[str]) -> list[str]:
    """Return the files that `sources` name, with each directory replaced by its tiles."""
    paths = []
    for source in sources:
        with suppress(ImportError, OSError, ValueError):  # Loading the terrain reports the cause.
            if source != DOWNLOAD and Path(source).is_dir():
                from uav_rl_planner.world.terrain.tile_index import index_directory

                paths += [tile.path for tile in index_directory(Path(source)).tiles]
            elif source != DOWNLOAD:
                paths.append(source)
    return paths


@lru_cache(maxsize=4)
def _load_terrain_model(
    terrain_json: str, origin: Origin | None, box: Box, _fingerprint: str
) -> TerrainModel:
    """Load the model without limits. `_fingerprint` is only part of the cache key."""
    terrain = Terrain.model_validate_json(terrain_json)
    peaks = np.array(
        [(*peak.center[:2], peak.radius, peak.height) for peak in terrain.peaks], float
    )
    grid, heights, dem = NO_GROUND.grid, NO_GROUND.heights, DemSummary()
    if terrain.dem and origin:
        if not find_spec("rasterio"):
            raise InputError("terrain.dem: needs rasterio; install the `terrain` extra")
        from uav_rl_planner.world.terrain.dem import load_dem

        try:
            (grid, heights), dem = load_dem(terrain.dem_sources, box, origin)
        except ValueError as error:
            raise InputError(f"terrain.dem: {error}") from None
    elif undulation := terrain.undulation:
        grid, heights = generate_undulation(
            box, undulation.unit, undulation.scale, undulation.coefficients
        )
    ground = Ground(grid, heights, peaks.reshape(-1, 4))
    return TerrainModel(ground, build_surface(ground, _compute_bounding_box(ground)), dem)


def _compute_bounding_box(ground: Ground) -> Box:
    """Return the extent of the grid or, without one, of the peaks."""
    if len(ground.grid):
        x, y, half_width, half_height = ground.grid[0].item()[:4]
        return x - half_width, y - half_height, x + half_width, y + half_height
    x, y, radius = ground.peaks.T[:3] if len(ground.peaks) else np.ones((3, 1))
    return (x - radius).min(), (y - radius).min(), (x + radius).max(), (y + radius).max()
