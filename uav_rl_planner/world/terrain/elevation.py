"""Elevation grids and their mapping from the local frame."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uav_rl_planner.world.space import GRID_RECORD, Array, Heights, Record, Records

type Box = tuple[float, float, float, float]  # West, south, east, north (m).
MAX_CELLS_ACROSS = 2048
MAX_FIT_ERROR_CELLS = 2.0
MAX_CURVATURE_ERROR_CELLS = 0.002  # A subdivision's deviation from a line in the grid.
MAX_SUBDIVISION_CELLS = 64.0  # Short subdivisions allow an early exit on a blocked leg.
# Metres. Elevation models differ by up to this; a wrong unit or datum usually gives more.
MAX_DATUM_DIFFERENCE = 25.0
ELLIPSOID_ADVICE = "Convert it, for example with gdalwarp -t_srs EPSG:4326+3855"


class DemSummary(NamedTuple):
    """What the tiles of a dem state, apart from the merged heights."""

    origin_heights: tuple[
        tuple[str, float], ...
    ] = ()  # Path and height (m), of tiles at the origin.
    ellipsoidal_path: str | None = None  # One of the tiles, if their heights are ellipsoidal.
    notes: tuple[str, ...] = ()


class Elevation(NamedTuple):
    """A grid of ground heights (m, local z) and its mapping from local x and y."""

    grid: Records  # One GRID_RECORD.
    heights: Heights  # Layers: each cell's maximum, then its minimum if different; inf if unknown.


def fit_grid(box: Box, to_grid: Callable[[Array, Array], tuple[Array, Array]]) -> Records:
    """Fit a cubic to the projection `to_grid` over `box`; return it with its error bound.

    The check can then traverse the raster's original cells, so no resampling lowers a summit.
    Raises ValueError if the projection cannot be fitted.
    """
    west, south, east, north = box
    half_width, half_height = (east - west) / 2, (north - south) / 2
    steps = np.linspace(-1, 1, 33)
    u, v = np.meshgrid(steps, steps)
    grid_coordinates = np.stack(to_grid(west + (u + 1) * half_width, south + (v + 1) * half_height))
    if not np.isfinite(grid_coordinates).all():
        raise ValueError("the area is outside the domain of the raster's projection")
    terms = np.stack([u**0, u, v, u * u, u * v, v * v, u**3, u * u * v, u * v * v, v**3], axis=-1)
    coefficients = np.linalg.lstsq(
        terms.reshape(-1, 10), grid_coordinates.reshape(2, -1).T, rcond=None
    )[0]
    error = 1.5 * float(abs(np.moveaxis(terms @ coefficients, -1, 0) - grid_coordinates).max())
    if error > MAX_FIT_ERROR_CELLS:
        raise ValueError(
            f"the projection's fit error over the area is {error:.3g} cells, expected at most "
            f"{MAX_FIT_ERROR_CELLS:g}; set a smaller area"
        )
    spacing = (steps[1] - steps[0]) * np.array([half_height, half_width])
    gradient_y, gradient_x = np.gradient(grid_coordinates, *spacing, axis=(1, 2))
    second_derivatives = [
        derivative
        for gradient in (gradient_x, gradient_y)
        for derivative in np.gradient(gradient, *spacing, axis=(1, 2))
    ]
    curvature = float(np.sqrt(np.square(second_derivatives).sum(axis=0)).max())
    cells_per_metre = float(np.hypot(gradient_x, gradient_y).max())
    max_linear_length = min(
        math.sqrt(8 * MAX_CURVATURE_ERROR_CELLS / (1.5 * curvature + 1e-30)),
        MAX_SUBDIVISION_CELLS / cells_per_metre,
    )
    region = west + half_width, south + half_height, half_width, half_height
    return np.array(
        [
            (
                *region,
                *coefficients.T,
                error + MAX_CURVATURE_ERROR_CELLS,
                cells_per_metre,
                max_linear_length,
            )
        ],
        GRID_RECORD,
    )


def evaluate_grid(grid: Record, x: Array, y: Array) -> tuple[Array, Array]:
    """Return the fractional columns and rows that a fitted `grid` gives; `x` and `y` broadcast."""
    u, v = (x - grid["x"]) / grid["half_width"], (y - grid["y"]) / grid["half_height"]
    columns, rows = (
        c[0]
        + u * (c[1] + u * (c[3] + u * c[6]))
        + v * (c[2] + u * (c[4] + u * c[7]) + v * (c[5] + u * c[8] + v * c[9]))
        for c in (grid["to_column"], grid["to_row"])
    )
    return columns, rows


def interpolate_elevation(elevation: Elevation, points: Array) -> Array:
    """Return the bilinear height (m) between cell centres at (N, 2) `points`; inf if unknown."""
    grid, cells = elevation.grid[0], elevation.heights[0]
    is_fitted = abs(points - (grid["x"], grid["y"])) <= (grid["half_width"], grid["half_height"])
    indices = np.stack(evaluate_grid(grid, points[:, 0], points[:, 1])[::-1])
    shape = np.array(cells.shape)[:, None]
    is_on_grid = (is_fitted.T & (indices >= 0) & (indices <= shape)).all(axis=0)
    indices = np.where(is_on_grid, indices - 0.5, 0.0).clip(0, shape - 1)
    (top, left), (bottom, right) = np.floor(indices).astype(int), np.ceil(indices).astype(int)
    row_weight, column_weight = indices % 1
    with np.errstate(invalid="ignore"):  # An unknown cell gives inf or NaN.
        upper, lower = (
            cells[row, left] * (1 - column_weight) + cells[row, right] * column_weight
            for row in (top, bottom)
        )
        heights = upper * (1 - row_weight) + lower * row_weight
    return np.where(is_on_grid & np.isfinite(heights), heights, np.inf)


def generate_undulation(
    box: Box, unit: float, scale: float, coefficients: list[float]
) -> Elevation:
    """Sample equation 6 of the DQN-SISA paper over `box`.

    Its x and y are in units of `unit` metres, and its z in units of `scale` metres.
    """
    a, b, c, d, e, f, g = coefficients
    west, south, east, north = box
    cell_size = max(
        min(unit / 8, (east - west) / 256), max(east - west, north - south) / MAX_CELLS_ACROSS
    )
    # One cell of padding on each side keeps the area's edge on the grid.
    x = (west + cell_size * (np.arange(math.ceil((east - west) / cell_size) + 2) - 0.5))[
        None, :
    ] / unit
    y = (south + cell_size * (np.arange(math.ceil((north - south) / cell_size) + 2) - 0.5))[
        :, None
    ] / unit
    r = np.hypot(x, y)
    z = np.sin(y + a) + b * np.sin(x) + c * np.cos(d * r) + f * np.sin(f * r) + (e + g) * np.cos(y)
    max_gradient = 1 + abs(b) + abs(c * d) + f * f + abs(e + g)
    cell_variation = max_gradient * cell_size / unit / math.sqrt(2)
    heights = (scale * np.stack([z + cell_variation, z - cell_variation])).astype(np.float32)
    return Elevation(
        fit_grid(box, lambda x, y: ((x - west) / cell_size + 1, (y - south) / cell_size + 1)),
        heights,
    )
