"""Find the tiles that overlap an area, and map the local frame to their cells."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyproj
from rasterio.transform import Affine

from uav_rl_planner.world.geodesy import WGS84
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.terrain.elevation import Box
from uav_rl_planner.world.terrain.raster import Tile, parse_crs

# Metres. In the local frame, a larger tile's edges bulge far beyond samples along them.
MAX_STRAIGHT_EDGE_RADIUS = 500_000.0


class RasterProjection:
    """Converts between the local frame and a raster's CRS, continuously across the antimeridian."""

    def __init__(self, crs: str, lat: float, lon: float) -> None:
        local_crs = f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84"
        self._transformer = pyproj.Transformer.from_crs(local_crs, crs, always_xy=True)
        self._origin_x = self._transformer.transform(0.0, 0.0)[0]
        self.period = _compute_period(parse_crs(crs))

    def convert_from_local(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return CRS coordinates, with x within half a period of the origin's."""
        east, north = self._transformer.transform(x, y)
        if self.period:
            east = east - self.period * np.round((east - self._origin_x) / self.period)
        return east, north

    def convert_to_local(self, east: Array, north: Array) -> tuple[Array, Array]:
        """Return the local x and y (m) of CRS coordinates."""
        x, y = self._transformer.transform(east, north, direction="INVERSE")
        return x, y


def _compute_period(crs: pyproj.CRS) -> float:
    """Return the x distance of 360° if the CRS is geographic or cylindrical, and otherwise 0."""
    if crs.is_geographic:
        return round(math.tau / crs.axis_info[0].unit_conversion_factor, 6)
    transformer = pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True)
    x = transformer.transform(*np.meshgrid([-135.0, -45.0, 45.0, 135.0], [0.0, 40.0]))[0]
    if not np.isfinite(x).all():
        return 0.0
    steps = np.diff(np.sort(x))
    return 4 * float(steps.mean()) if np.allclose(steps, steps.mean(), rtol=1e-9) else 0.0


class PlacedTile(NamedTuple):
    """A tile in the local frame. A tile that wraps around the globe is placed once a side."""

    tile: Tile
    projection: RasterProjection
    transform: Affine  # The tile's own, shifted by whole periods.
    extent: Box  # Contains the tile; infinite if the local frame cannot bound it.
    cell_size: float  # The side (m) of a square with a cell's area.

    def convert_to_cells(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the fractional columns and rows of local positions."""
        columns, rows = ~self.transform * self.projection.convert_from_local(x, y)
        return columns, rows


def sample_box(box: Box, count: int) -> tuple[Array, Array]:
    """Return the x and y of `count` by `count` points that span `box`."""
    x, y = np.meshgrid(np.linspace(box[0], box[2], count), np.linspace(box[1], box[3], count))
    return x, y


def pad_box(box: Box, padding: float) -> Box:
    """Return `box` with `padding` added on every side."""
    return box[0] - padding, box[1] - padding, box[2] + padding, box[3] + padding


def intersect_boxes(a: Box, b: Box) -> Box | None:
    """Return the intersection, or None if it has no area."""
    box = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return box if box[0] < box[2] and box[1] < box[3] else None


def place_tiles(tiles: Sequence[Tile], box: Box, lat: float, lon: float) -> list[PlacedTile]:
    """Return the tiles that overlap `box`, nearest to the origin (`lat`, `lon`) first."""
    lons, lats, radii = np.array([tile.circle for tile in tiles]).T
    distances = WGS84.inv(np.full_like(lons, lon), np.full_like(lats, lat), lons, lats)[2]
    box_radius = math.hypot(max(-box[0], box[2]), max(-box[1], box[3]))
    nearby_tiles = list(compress(tiles, distances <= radii + box_radius))
    projections = {crs: RasterProjection(crs, lat, lon) for crs in {t.crs for t in nearby_tiles}}
    with np.errstate(invalid="ignore"):  # Positions outside a projection's domain are infinite.
        placed_tiles = [
            placed
            for tile in nearby_tiles
            for placed in _place_tile(tile, projections[tile.crs], box)
        ]
    return sorted(placed_tiles, key=_compute_sort_key)


def _compute_sort_key(placed: PlacedTile) -> tuple[float, str]:
    west, south, east, north = placed.extent
    return math.hypot(max(west, -east, 0), max(south, -north, 0)), placed.tile.path


def _place_tile(tile: Tile, projection: RasterProjection, box: Box) -> Iterator[PlacedTile]:
    transform = Affine(*tile.transform)
    tile_x, tile_y = transform * sample_box((0, 0, tile.width, tile.height), 17)
    x, y = projection.convert_to_local(tile_x, tile_y)
    extent = pad_box(box, math.inf)
    if np.isfinite([x, y]).all():
        radius = tile.circle[2]
        bulge = radius / 8 if radius > MAX_STRAIGHT_EDGE_RADIUS else 0.0
        extent = pad_box((x.min(), y.min(), x.max(), y.max()), bulge)
    if not (overlap := intersect_boxes(extent, box)):
        return
    east, north = projection.convert_from_local(*sample_box(overlap, 9))
    if not np.isfinite([east, north]).all():
        return
    if north.max() < tile_y.min() or north.min() > tile_y.max():
        return
    # The Jacobian of the projection, from a triangle with sides of 1 m.
    centre = np.reshape(overlap, (2, 2, 1)).mean(axis=0)
    triangle = projection.convert_from_local(*(centre + np.eye(2, 3, 1)))
    cell_size = math.sqrt(abs(transform.determinant / np.linalg.det(np.diff(triangle))))
    if not 0 < cell_size < math.inf:
        return
    for shift in sorted({turn * projection.period for turn in (-1, 0, 1)}):
        if tile_x.min() + shift <= east.max() and tile_x.max() + shift >= east.min():
            shifted = Affine.translation(shift, 0) * transform
            yield PlacedTile(tile, projection, shifted, extent, cell_size)
