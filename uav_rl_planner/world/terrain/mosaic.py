"""Merge tiles into one elevation grid. Where they overlap, the highest height is the ground."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.transform import Affine

from uav_rl_planner.world.space import Array, Heights
from uav_rl_planner.world.terrain.elevation import (
    MAX_CELLS_ACROSS,
    MAX_DATUM_DIFFERENCE,
    Box,
    Elevation,
    fit_grid,
)
from uav_rl_planner.world.terrain.placement import PlacedTile, intersect_boxes, pad_box, sample_box
from uav_rl_planner.world.terrain.raster import open_raster
from uav_rl_planner.world.terrain.resampling import Lattice, TileResampler

type Slices = tuple[slice, slice]
# Edges within both of these coincide, since the coordinates in headers are rounded.
SNAP_CELLS, SNAP_METRES = 0.01, 0.5
EDGE_FRACTION = 0.02  # Of the area's side, read beyond its edge for a vehicle's margin.
SEAM_CELLS = 3  # A cell this close to two tiles is on their seam.
SEAM_SAMPLES = 8  # A cell that no tile covers alone is tested at this many points a side.
SEAM_CELLS_PER_BATCH = 20_000
MAX_OFFSET_SAMPLES = 500
# Tiles of different resolution differ by up to this slope times the difference in cell size.
TYPICAL_SLOPE = 0.5


def merge_tiles(tiles: Sequence[PlacedTile], box: Box) -> tuple[Elevation, list[str]]:
    """Return the heights (m above the tiles' datum) in `box`, and any notes.

    The grid has the cells of the finest tile, pooled if there are too many. Raises ValueError.
    """
    finest_size = min(placed.cell_size for placed in tiles)
    reference = next(placed for placed in tiles if placed.cell_size <= 1.1 * finest_size)
    columns, rows = reference.convert_to_cells(*sample_box(box, 33))
    if not np.isfinite([columns, rows]).all():
        raise ValueError(f"{reference.tile.path}: the area is outside its projection's domain")
    padding = 2 + EDGE_FRACTION * max(np.ptp(columns), np.ptp(rows))
    left, top = math.floor(columns.min() - padding), math.floor(rows.min() - padding)
    right, bottom = math.floor(columns.max() + padding), math.floor(rows.max() + padding)
    if len(tiles) == 1:
        left, right = np.clip([left, right], 0, reference.tile.width).tolist()
        top, bottom = np.clip([top, bottom], 0, reference.tile.height).tolist()
    width, height = max(right - left, 1), max(bottom - top, 1)
    block_size = math.ceil(math.sqrt(width * height) / MAX_CELLS_ACROSS)

    def convert_to_blocks(x: Array, y: Array) -> tuple[Array, Array]:
        columns, rows = reference.convert_to_cells(x, y)
        return (columns - left) / block_size, (rows - top) / block_size

    grid = fit_grid(box, convert_to_blocks)
    transform = reference.transform * Affine.translation(left, top) * Affine.scale(block_size)
    tolerance = min(SNAP_CELLS, SNAP_METRES / reference.cell_size) / block_size
    lattice = Lattice(reference.projection, transform, tolerance)
    width, height = math.ceil(width / block_size), math.ceil(height / block_size)
    if len(tiles) == 1:
        with open_raster(reference.tile.path) as raster:
            layers = TileResampler(reference, lattice, (0, 0, width, height)).read_layers(raster)
        return Elevation(grid, _convert_layers_to_heights(layers)), []
    grid["error"] += tolerance
    mosaic, padded_box = _Mosaic(height, width), pad_box(box, padding * reference.cell_size)
    for placed in tiles:
        overlap = intersect_boxes(placed.extent, padded_box) or padded_box
        cells = np.reshape(convert_to_blocks(*sample_box(overlap, 9)), (2, -1))
        bounds = np.r_[cells.min(axis=1) - 2 * SEAM_CELLS, cells.max(axis=1) + 2 * SEAM_CELLS + 1]
        window = tuple(bounds.clip(0, [width, height] * 2).astype(int).tolist())
        if window[0] < window[2] and window[1] < window[3]:
            mosaic.add_tile(TileResampler(placed, lattice, window))
    mosaic.close_seams()
    return Elevation(grid, _convert_layers_to_heights(mosaic.layers)), mosaic.notes


def _convert_layers_to_heights(layers: Heights) -> Heights:
    """Convert the layers of `read_blocks`, in place, to those of an Elevation."""
    layers[1] *= -1
    layers[:2, layers[2] > 0] = np.inf
    return layers[: 1 if np.array_equal(layers[0], layers[1]) else 2].copy()


class _Mosaic:
    """Accumulates the layers of `read_blocks` over tiles, the nearest to the origin first."""

    def __init__(self, height: int, width: int) -> None:
        self.layers = np.full((3, height, width), -np.inf, np.float32)
        self.layers[2] = 1
        self.notes: list[str] = []
        self._resamplers: list[TileResampler] = []
        self._offsets: list[float] = []  # Each tile's height (m) over the first, by its seams.
        self._tile_indices = np.full((height, width), -1, np.int32)  # The last with a height.
        self._is_seam = np.zeros((height, width), bool)

    def add_tile(self, resampler: TileResampler) -> None:
        """Merge one tile. Raises ValueError if it is unreadable, or too low for its neighbour."""
        with open_raster(resampler.placed.tile.path) as raster:
            layers = resampler.read_layers(raster)
        merged, tile_indices = (
            self.layers[:, *resampler.slices],
            self._tile_indices[resampler.slices],
        )
        offset = self._measure_offset(resampler.placed, layers, resampler.slices)
        has_height = np.isfinite(layers[0])
        is_near_other_tile = _dilate(tile_indices >= 0, SEAM_CELLS)
        self._is_seam[resampler.slices] |= is_near_other_tile & _dilate(has_height, SEAM_CELLS)
        np.maximum(merged[:2], layers[:2], out=merged[:2])
        np.minimum(merged[2], layers[2], out=merged[2])
        tile_indices[has_height] = len(self._resamplers)
        self._resamplers.append(resampler)
        self._offsets.append(offset)

    def close_seams(self) -> None:
        """Mark as known each cell that several tiles cover together, but none alone."""
        is_candidate = self._is_seam & (self.layers[2] > 0) & (self._tile_indices >= 0)
        rows, columns = np.nonzero(is_candidate)
        is_covered = np.zeros((len(rows), SEAM_SAMPLES**2), bool)
        row_offsets, column_offsets = (
            np.indices((SEAM_SAMPLES,) * 2).reshape(2, -1) + 0.5
        ) / SEAM_SAMPLES
        for resampler in self._resamplers:
            left, top, right, bottom = resampler.window
            indices = np.arange(*np.searchsorted(rows, [top, bottom]))
            indices = indices[(columns[indices] >= left) & (columns[indices] < right)]
            for start in range(0, len(indices), SEAM_CELLS_PER_BATCH):
                batch = indices[start : start + SEAM_CELLS_PER_BATCH]
                x, y = columns[batch, None] + column_offsets, rows[batch, None] + row_offsets
                with open_raster(resampler.placed.tile.path) as raster:
                    is_known = resampler.find_known_points(raster, x.ravel(), y.ravel())
                is_covered[batch] |= is_known.reshape(x.shape)
        self.layers[2, rows, columns] = ~is_covered.all(axis=1)

    def _measure_offset(self, placed: PlacedTile, layers: Heights, slices: Slices) -> float:
        """Return a tile's offset (m): its neighbour's, plus any step that relief cannot explain.

        Such a step means another unit or vertical datum. Too low a tile overstates the clearance.
        """
        tile_indices = self._tile_indices[slices]
        has_height = np.isfinite(layers[0])
        # Tiles that overlap are compared cell by cell, and others across their edge.
        radius = 0 if (has_height & (tile_indices >= 0)).any() else 1
        rows, columns = np.nonzero(has_height & _dilate(tile_indices >= 0, radius))
        if not len(rows):
            return 0.0
        stride, steps = len(rows) // MAX_OFFSET_SAMPLES + 1, np.arange(-radius, radius + 1)
        neighbourhoods = (
            (rows[::stride, None, None] + steps[:, None]).clip(0, tile_indices.shape[0] - 1),
            (columns[::stride, None, None] + steps).clip(0, tile_indices.shape[1] - 1),
        )
        neighbour_indices = tile_indices[neighbourhoods].max(axis=(1, 2))
        index = int(np.bincount(neighbour_indices).argmax())
        neighbour = self._resamplers[index].placed
        # By this tile or the mosaic, then by the maximum or the negated minimum, then by sample.
        extrema = np.array(
            [source[:2, *neighbourhoods] for source in (layers, self.layers[:, *slices])]
        ).max(axis=(3, 4))[..., neighbour_indices == index]
        heights = (extrema[:, 0] - extrema[:, 1]) / 2
        step = float(np.median(heights[0] - heights[1]))
        relief = (radius + 0.5) * max(
            float(np.median(extrema.sum(axis=1).max(axis=0))),
            TYPICAL_SLOPE * abs(placed.cell_size - neighbour.cell_size),
        )
        if abs(step) <= MAX_DATUM_DIFFERENCE + relief or neighbour.tile == placed.tile:
            return self._offsets[index]
        comparison = (
            f"is {abs(step):,.0f} m {'above' if step > 0 else 'below'} "
            f"{Path(neighbour.tile.path).name} where they meet"
        )
        offset = self._offsets[index] + step
        if offset < -MAX_DATUM_DIFFERENCE:
            raise ValueError(
                f"{placed.tile.path}: {comparison}; expected at most {MAX_DATUM_DIFFERENCE:g} m "
                "between them. Check both rasters' units and vertical datums"
            )
        self.notes.append(
            f"{Path(placed.tile.path).name} {comparison}; check their units and vertical datums"
        )
        return offset


def _dilate(mask: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Return `mask` grown by `radius` cells along both axes."""
    mask = mask.copy()
    for view in (mask, mask.T) * radius:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return mask
