"""Resample a tile to the cells of a mosaic, so that no summit is lowered and no void is filled.

GDAL's `max` resampling is not used: it documents no bound for cells that are rotated.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.transform import Affine

from uav_rl_planner.world.space import Array, Heights
from uav_rl_planner.world.terrain.elevation import evaluate_grid, fit_grid
from uav_rl_planner.world.terrain.placement import PlacedTile, RasterProjection, sample_box
from uav_rl_planner.world.terrain.raster import CELLS_PER_READ, read_blocks, read_heights

CELLS_PER_BATCH = 100_000


class Lattice(NamedTuple):
    """The cells of a mosaic, which are those of one tile, or square blocks of them."""

    projection: RasterProjection
    transform: Affine  # From (column, row) to the projection's coordinates.
    tolerance: float  # Edges this close (in cells) coincide.


class TileResampler:
    """Maps a `window` (left, top, right, bottom) of a lattice to one tile's cells."""

    def __init__(
        self, placed: PlacedTile, lattice: Lattice, window: tuple[int, int, int, int]
    ) -> None:
        self.placed, self.window, self._lattice = placed, window, lattice
        left, top, right, bottom = window
        self.slices, self._shape = np.s_[top:bottom, left:right], (bottom - top, right - left)
        lattice_cells = np.stack(sample_box(window, 3))
        cells = np.stack(self.convert_to_tile_cells(*lattice_cells))
        if not np.isfinite(cells).all():
            raise ValueError(f"{placed.tile.path}: the area is outside its projection's domain")
        sides = cells[:, [0, -1], [-1, 0]] - cells[:, :1, 0]
        # The tile's cells along one cell of the lattice.
        self._scale = math.sqrt(abs(np.linalg.det(sides)) / math.prod(self._shape))
        self._corner = cells[:, :1, :1].round()
        aligned_cells = self._corner + round(self._scale) * (
            lattice_cells - lattice_cells[:, :1, :1]
        )
        self._is_aligned = abs(cells - aligned_cells).max() <= lattice.tolerance * self._scale

    def convert_to_tile_cells(self, columns: Array, rows: Array) -> tuple[Array, Array]:
        """Return the tile's fractional columns and rows for those of the lattice."""
        coordinates = self._lattice.transform * (columns, rows)
        if self._lattice.projection is self.placed.projection:
            columns, rows = ~self.placed.transform * coordinates
            return columns, rows
        return self.placed.convert_to_cells(
            *self._lattice.projection.convert_to_local(*coordinates)
        )

    def read_layers(self, raster: Any) -> Heights:
        """Return the layers of `read_blocks`, over all of the tile's cells that touch each cell."""
        if self._is_aligned:
            left, top = map(int, self._corner.flat)
            return read_blocks(raster, left, top, self._shape, round(self._scale))
        size = max(int(self._scale), 1)

        def convert_to_blocks(columns: Array, rows: Array) -> tuple[Array, Array]:
            columns, rows = self.convert_to_tile_cells(columns, rows)
            return columns / size, rows / size

        grid = fit_grid(self.window, convert_to_blocks)[0]
        samples = np.reshape(convert_to_blocks(*sample_box(self.window, 33)), (2, -1))
        # The blocks include a border of unknown ones wherever the window leaves the tile.
        limits = np.ceil(np.divide((raster.width, raster.height), size))
        first = np.floor(samples.min(axis=1) - 4).clip(-1, limits).astype(int)
        last = np.floor(samples.max(axis=1) + 4).clip(-1, limits).astype(int)
        width, height = map(int, last - first + 1)
        blocks = read_blocks(
            raster, int(first[0]) * size, int(first[1]) * size, (height, width), size
        )
        padding = grid["error"] - self._lattice.tolerance * self._scale / size
        left, top, right, bottom = self.window
        layers = np.empty((3, *self._shape), np.float32)
        stride = max(CELLS_PER_BATCH // self._shape[1], 1)
        for row in range(top, bottom, stride):
            rows = np.arange(row, min(row + stride, bottom) + 1.0)[:, None]
            corners = np.stack(evaluate_grid(grid, np.arange(left, right + 1.0), rows))
            layers[:, row - top : row - top + stride] = _compute_maxima(
                blocks, corners - first[:, None, None], padding
            )
        return layers

    def find_known_points(self, raster: Any, columns: Array, rows: Array) -> NDArray[np.bool_]:
        """Return whether the tile has a height at each fractional position of the lattice."""
        cells = np.stack(self.convert_to_tile_cells(columns, rows))
        size = np.array([[raster.width], [raster.height]])
        tolerance = self._lattice.tolerance * self._scale
        is_on_tile = ((cells >= -tolerance) & (cells <= size + tolerance)).all(axis=0)
        tile_columns, tile_rows = cells.clip(0, size - 1).astype(int)
        strip_indices = tile_rows // max(CELLS_PER_READ // raster.width, 1)
        is_known = np.zeros(len(columns), bool)
        for strip_index in np.unique(strip_indices[is_on_tile]):
            selection = is_on_tile & (strip_indices == strip_index)
            x, y = tile_columns[selection], tile_rows[selection]
            left, top = int(x.min()), int(y.min())
            heights = read_heights(raster, left, top, int(x.max()) + 1, int(y.max()) + 1)
            is_known[selection] = np.isfinite(heights[y - top, x - left])
        return is_known


def _compute_maxima(blocks: Heights, corners: Array, padding: float) -> Heights:
    """Return each layer's maximum over the bounding box of each cell's four `corners`."""
    _, height, width = blocks.shape
    quad = corners[:, :-1, :-1], corners[:, 1:, :-1], corners[:, :-1, 1:], corners[:, 1:, 1:]
    limits = np.array([width - 1, height - 1])[:, None, None]
    first = (reduce(np.minimum, quad) - padding).clip(0, limits).astype(np.int32)
    last = (reduce(np.maximum, quad) + padding).clip(0, limits).astype(np.int32)
    maxima = np.full((3, *first.shape[1:]), -np.inf, np.float32)
    column_count, row_count = (last - first).max(axis=(1, 2)) + 1
    for row, column in product(range(row_count), range(column_count)):
        indices = np.minimum(first[1] + row, last[1]) * width + np.minimum(
            first[0] + column, last[0]
        )
        np.maximum(maxima, blocks.reshape(3, -1).take(indices, axis=1), out=maxima)
    return maxima
