"""Read one elevation raster: its header, and its heights in metres."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine
from rasterio.windows import Window

from uav_rl_planner.world.geodesy import WGS84
from uav_rl_planner.world.space import Heights

CELLS_PER_READ = 4_000_000
# Without the second option, GDAL lists a tile's whole directory each time that it opens one.
GDAL_OPTIONS = {"GDAL_CACHEMAX": 64, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
# No land is outside this range (m); other values are treated as undeclared nodata.
MIN_VALID_ELEVATION, MAX_VALID_ELEVATION = -500.0, 9000.0
FEET, US_FEET = 0.3048, 1200 / 3937
METRES_PER_UNIT = {
    **dict.fromkeys(("", "m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), FEET),
    **dict.fromkeys(("us survey foot", "ftus", "us-ft"), US_FEET),
}


class Tile(NamedTuple):
    """The header of an elevation raster. Every field can be stored as JSON."""

    path: str
    crs: str  # WKT.
    transform: tuple[float, ...]  # The affine coefficients from (column, row) to `crs`.
    width: int
    height: int
    is_8_bit: bool
    circle: tuple[float, float, float]  # The longitude, latitude and radius (m) that enclose it.

    @property
    def is_ellipsoidal(self) -> bool:
        """Whether the raster declares heights above the ellipsoid."""
        return any("ellipsoidal" in axis.name.lower() for axis in parse_crs(self.crs).axis_info[2:])


@lru_cache(maxsize=256)
def parse_crs(wkt: str) -> pyproj.CRS:
    """Return the coordinate reference system, cached since most tiles share one."""
    return pyproj.CRS(wkt)


@contextmanager
def open_raster(path: str | Path, driver: str | None = None) -> Iterator[Any]:
    """Open a raster. Raises ValueError, naming `path`, if that or the block fails."""
    try:
        if not Path(path).is_file():
            raise ValueError("no such file or directory")
        with warnings.catch_warnings(), rasterio.Env(**GDAL_OPTIONS):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(Path(path), driver=driver) as raster:
                yield raster
    except (RasterioError, pyproj.exceptions.ProjError) as error:
        cause = error.__cause__ or error
        raise ValueError(f"{path}: cannot be read as an elevation raster: {cause}") from None
    except (ValueError, OSError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_tile(path: str | Path) -> Tile:
    """Read a raster's header. Raises ValueError, naming `path`, if it holds no elevation."""
    with open_raster(path) as raster:
        transform = raster.transform
        if not raster.crs or not raster.count or transform.is_identity or transform.is_degenerate:
            raise ValueError("has no projection; expected a georeferenced raster")
        is_8_bit = raster.dtypes[0] == "uint8"
        if raster.count >= 3 and is_8_bit:
            raise ValueError("expected an elevation raster, got a colour image")
        crs, size = raster.crs.to_wkt(), (raster.width, raster.height)
        circle = _compute_enclosing_circle(crs, transform, *size)
        return Tile(str(path), crs, tuple(transform)[:6], *size, is_8_bit, circle)


@lru_cache(maxsize=256)
def _create_wgs84_transformer(crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(parse_crs(crs), "EPSG:4326", always_xy=True)


def _compute_enclosing_circle(
    crs: str, transform: Affine, width: int, height: int
) -> tuple[float, float, float]:
    rows, columns = np.indices((5, 5)).reshape(2, -1) / 4
    lons, lats = _create_wgs84_transformer(crs).transform(
        *transform * (columns * width, rows * height)
    )
    lon, lat = float(lons[len(lons) // 2]), float(lats[len(lats) // 2])
    distances = WGS84.inv(np.full_like(lons, lon), np.full_like(lats, lat), lons, lats)[2]
    radius = 1.25 * float(distances.max())  # The factor covers the edges between the samples.
    return (lon, lat, radius) if math.isfinite(radius) else (0.0, 0.0, math.inf)


def read_heights(raster: Any, left: int, top: int, right: int, bottom: int) -> Heights:
    """Read a window in metres, with inf for cells that are missing, invalid or off the raster."""
    axes = parse_crs(raster.crs.to_wkt()).axis_info
    unit = (raster.units[0] or (axes[2].unit_name if len(axes) > 2 else "")).lower()
    if unit not in METRES_PER_UNIT:
        raise ValueError(f"expected heights in metres or feet, got the unknown unit {unit!r}")
    rows = max(top, 0), min(bottom, raster.height)
    columns = max(left, 0), min(right, raster.width)
    if rows[0] >= rows[1] or columns[0] >= columns[1]:
        return np.full((bottom - top, right - left), np.inf, np.float32)
    band = raster.read(1, window=Window.from_slices(rows, columns), masked=True)
    with np.errstate(over="ignore"):
        heights: Heights = band.data.astype(np.float32)
        heights *= raster.scales[0] * METRES_PER_UNIT[unit]
        heights += raster.offsets[0] * METRES_PER_UNIT[unit]
    is_in_range = (heights >= MIN_VALID_ELEVATION) & (heights <= MAX_VALID_ELEVATION)
    heights[band.mask | ~is_in_range] = np.inf
    padding = (rows[0] - top, bottom - rows[1]), (columns[0] - left, right - columns[1])
    return np.pad(heights, padding, constant_values=np.inf) if np.any(padding) else heights


def read_blocks(raster: Any, left: int, top: int, shape: tuple[int, int], size: int) -> Heights:
    """Pool the cells from (`left`, `top`) into `shape` square blocks of `size` cells a side.

    The three layers all combine by their maximum: the maximum known height, the negated minimum
    (both -inf if no cell is known), and 1 if any cell is unknown.
    """
    blocks = np.empty((3, *shape), np.float32)
    stride = max(CELLS_PER_READ // (shape[1] * size * size), 1)
    for row in range(0, shape[0], stride):
        strip, first_row = blocks[:, row : row + stride], top + row * size
        heights = read_heights(
            raster, left, first_row, left + shape[1] * size, first_row + strip.shape[1] * size
        )
        strip[0], strip[1] = _pool_cells(heights, size, np.max), -_pool_cells(heights, size, np.min)
        strip[2] = np.isinf(strip[0])
        if strip[2].any():
            heights[np.isinf(heights)] = -np.inf
            strip[0] = _pool_cells(heights, size, np.max)
    return blocks


def _pool_cells(heights: Heights, size: int, reduce: Any) -> Heights:
    if size == 1:
        return heights
    rows = reduce(heights.reshape(-1, size, heights.shape[1]), axis=1)
    pooled: Heights = reduce([rows[:, offset::size] for offset in range(size)], axis=0)
    return pooled
