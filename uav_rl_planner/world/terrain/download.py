"""Download and cache the Copernicus GLO-30 tiles of an area."""

import logging
import math
import os
import re
import time
from http import HTTPStatus
from http.client import HTTPException
from itertools import product
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import rasterio
from rasterio.transform import from_bounds

from uav_rl_planner.world.dem_sources import DOWNLOAD, URL_VARIABLE
from uav_rl_planner.world.geodesy import WGS84
from uav_rl_planner.world.terrain.cache import get_cache_path, write_cache_file
from uav_rl_planner.world.terrain.elevation import Box
from uav_rl_planner.world.terrain.placement import pad_box, sample_box
from uav_rl_planner.world.terrain.raster import open_raster

DEFAULT_URL = "https://copernicus-dem-{resolution}m.s3.amazonaws.com"
# The licence prescribes the wording after the semicolon.
ATTRIBUTION = (
    "the terrain is Copernicus GLO-30, a surface model with heights above the EGM2008 geoid; "
    "produced using Copernicus WorldDEM-30 © DLR e.V. 2010-2014 and © Airbus Defence and Space "
    "GmbH 2014-2018 provided under COPERNICUS by the European Union and ESA; all rights reserved"
)
MAX_TILES = 25
MAX_FILE_BYTES = 100 * 2**20  # An uncompressed tile with its overviews has 66 MiB.
SOCKET_TIMEOUT, FILE_TIMEOUT = 20.0, 600.0  # Seconds.
MIN_LAND_TILES = 26_000  # GLO-90 has 26,475; a shorter list would turn land into sea.
# A tile's edges are half a cell off whole degrees: up to 5 arc-seconds, near the poles.
EDGE_DEGREES = 0.0015
SEA_CELLS = 12


def download_tiles(box: Box, lat: float, lon: float) -> list[Path]:
    """Return the cached tiles of `box`, in the frame at (`lat`, `lon`), fetching missing ones.

    Raises ValueError with the cause.
    """
    url = (os.environ.get(URL_VARIABLE, "").strip() or DEFAULT_URL).rstrip("/")
    directory, paths = get_cache_path(url), []
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"{URL_VARIABLE}: expected an http or https URL, got {url!r}")
        for south, west in list_tile_corners(box, lat, lon):
            paths.append(path := directory / f"{format_tile_name(south, west)}.tif")
            if not path.is_file():
                _fetch_tile(url, south, west, path)
    except OSError as error:
        raise ValueError(
            f"{DOWNLOAD}: the cache {directory} cannot be written: {error.strerror or error}; "
            "expected XDG_CACHE_HOME to name a writable directory"
        ) from None
    except ValueError as error:
        raise ValueError(f"{DOWNLOAD}: {error}") from None
    return paths


def list_tile_corners(box: Box, lat: float, lon: float) -> list[tuple[int, int]]:
    """Return the south and west edges (degrees) of each tile. Raises ValueError past MAX_TILES."""
    x, y = sample_box(box, 33)
    lons, lats, _ = WGS84.fwd(
        np.full_like(x, lon), np.full_like(x, lat), np.degrees(np.arctan2(x, y)), np.hypot(x, y)
    )
    lons = lon + (lons - lon + 180) % 360 - 180
    bounds = pad_box((lons.min(), lats.min(), lons.max(), lats.max()), EDGE_DEGREES)
    west, south, east, north = map(math.floor, bounds)
    rows, columns = range(max(south, -90), min(north, 89) + 1), range(west, east + 1)
    if (tile_count := len(rows) * len(columns)) > MAX_TILES:
        raise ValueError(
            f"the area needs {tile_count:,} tiles of 1°, expected at most {MAX_TILES}; "
            "set a smaller area, or give elevation files"
        )
    return [(row, (column + 180) % 360 - 180) for row, column in product(rows, columns)]


def format_tile_name(south: int, west: int, resolution: int = 30) -> str:
    """Return a tile's name in GLO-30 or GLO-90, which states tenths of an arc-second."""
    latitude = f"{'S' if south < 0 else 'N'}{abs(south):02d}"
    longitude = f"{'W' if west < 0 else 'E'}{abs(west):03d}"
    return f"Copernicus_DSM_COG_{resolution // 3}_{latitude}_00_{longitude}_00_DEM"


def _fetch_tile(base_url: str, south: int, west: int, path: Path) -> None:
    url = f"{base_url.replace('{resolution}', '30')}/{path.stem}/{path.name}"
    with write_cache_file(path) as temporary_path:
        if _fetch_file(url, temporary_path):
            _validate_tile(temporary_path, url, south, west)
        # GLO-30 also omits some land, so only a tile that GLO-90 lacks too is sea.
        elif format_tile_name(south, west, 90) in _load_land_tile_names(base_url, path.parent):
            raise ValueError(f"{url}: not found, but the tile has land; give elevation files")
        else:
            _write_sea_tile(temporary_path, south, west)


def _fetch_file(url: str, path: Path) -> bool:
    """Save `url` to `path`; return False if the server has no such file. Raises ValueError."""
    deadline, content = time.monotonic() + FILE_TIMEOUT, bytearray()
    try:
        with urlopen(url, timeout=SOCKET_TIMEOUT) as response:
            logging.getLogger(__name__).warning("downloading %s", url)
            while chunk := response.read1(2**20):
                content += chunk
                if len(content) + (response.length or 0) > MAX_FILE_BYTES:
                    raise ValueError(f"{url}: is over the limit of {MAX_FILE_BYTES >> 20} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError(f"not complete after {FILE_TIMEOUT:g} s")
            if response.length:
                raise ConnectionError(f"the last {response.length:,} bytes were not received")
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(error, HTTPError):
            error.close()
            if error.code == HTTPStatus.NOT_FOUND:
                return False
            cause = f"HTTP {error.code} {cause}"
        raise ValueError(
            f"{url}: is not cached, and cannot be fetched: {cause}; "
            "check the network connection, or give elevation files"
        ) from None
    path.write_bytes(content)
    return True


def _validate_tile(path: Path, url: str, south: int, west: int) -> None:
    """Keep an error page, a damaged file or another tile out of the cache."""
    try:
        with open_raster(path, "GTiff") as raster:
            expected_bounds = west, south, west + 1, south + 1
            if not raster.crs or not np.allclose(raster.bounds, expected_bounds, atol=0.1):
                raise ValueError(f"expected the bounds {expected_bounds}, got {(*raster.bounds,)}")
            for _, window in raster.block_windows(1):
                raster.read(1, window=window)
    except ValueError as error:
        raise ValueError(str(error).replace(str(path), url)) from None


def _load_land_tile_names(base_url: str, directory: Path) -> set[str]:
    url, path = f"{base_url.replace('{resolution}', '90')}/tileList.txt", directory / "tileList.txt"
    if not path.is_file():
        with write_cache_file(path) as temporary_path:
            temporary_path.touch()
            _fetch_file(url, temporary_path)
            _read_tile_names(temporary_path, url)
    return _read_tile_names(path, str(path))


def _read_tile_names(path: Path, source: str) -> set[str]:
    text = path.read_text(encoding="ascii", errors="replace")
    names = set(re.findall(r"Copernicus_DSM_COG_30_[NS]\d\d_00_[EW]\d{3}_00_DEM", text))
    if len(names) < MIN_LAND_TILES:
        raise ValueError(
            f"{source}: lists {len(names):,} GLO-90 tiles, expected at least {MIN_LAND_TILES:,}, "
            "so a tile that the server lacks cannot be taken as sea"
        )
    return names


def _write_sea_tile(path: Path, south: int, west: int) -> None:
    """Write zero heights that reach the edges of the neighbouring tiles."""
    left, bottom, right, top = pad_box((west, south, west + 1, south + 1), EDGE_DEGREES)
    transform = from_bounds(left, max(bottom, -90), right, min(top, 90), SEA_CELLS, SEA_CELLS)
    with rasterio.open(
        path, "w", "GTiff", SEA_CELLS, SEA_CELLS, 1, "EPSG:4326", transform, "float32"
    ) as raster:
        raster.write(np.zeros((1, SEA_CELLS, SEA_CELLS), np.float32))
