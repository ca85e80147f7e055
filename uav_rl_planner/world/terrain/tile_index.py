"""Index the elevation tiles of a directory, and cache the index of a large one on disk."""

import json
import logging
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from uav_rl_planner.version import __version__
from uav_rl_planner.world.dem_sources import compute_fingerprint, list_directory_files
from uav_rl_planner.world.terrain.cache import get_cache_path, write_cache_file
from uav_rl_planner.world.terrain.raster import Tile, read_tile

MIN_CACHED_TILES = 100
MIN_REPORTED_FILES = 1000  # Indexing this many takes over a second.
# GDAL reads these with the raster that they describe.
SIDECAR_SUFFIXES = (".aux", ".aux.xml", ".hdr", ".msk", ".ovr", ".prj", ".rrd", ".tfw", ".wld")


class TileIndex(NamedTuple):
    """The elevation rasters of a directory, and the names of its other files."""

    tiles: list[Tile]
    ignored_names: list[str]


def index_directory(directory: Path) -> TileIndex:
    """Return the index of the files directly in `directory`. Raises ValueError."""
    return _load_index(
        directory, f"{__version__} {compute_fingerprint([str(directory.absolute())])}"
    )


@lru_cache(maxsize=16)
def _load_index(directory: Path, fingerprint: str) -> TileIndex:
    cache_path = get_cache_path(os.path.realpath(directory)).with_suffix(".json")
    with suppress(OSError, ValueError, LookupError, TypeError):  # A damaged cache is rebuilt.
        stored = json.loads(cache_path.read_bytes())
        if stored["fingerprint"] == fingerprint:
            tiles = [
                Tile(str(directory / name), stored["crs"][crs_index], *fields)
                for name, crs_index, *fields in stored["tiles"]
            ]
            return TileIndex(tiles, stored["ignored_names"])
    index = _build_index(directory)
    if len(index.tiles) >= MIN_CACHED_TILES:
        with suppress(OSError), write_cache_file(cache_path) as temporary_path:
            temporary_path.write_text(_serialise_index(index, fingerprint), encoding="utf-8")
    return index


def _build_index(directory: Path) -> TileIndex:
    index, paths = TileIndex([], []), list_directory_files(directory)
    if len(paths) >= MIN_REPORTED_FILES:
        logging.getLogger(__name__).warning("indexing %d files in %r", len(paths), str(directory))
    for path in paths:
        if path.name.lower().endswith(SIDECAR_SUFFIXES):
            continue
        with suppress(ValueError):
            # The 8-bit rasters that come with tiles are hillshades and quality masks.
            if not (tile := read_tile(path)).is_8_bit:
                index.tiles.append(tile)
                continue
        index.ignored_names.append(path.name)
    return index


def _serialise_index(index: TileIndex, fingerprint: str) -> str:
    crs_indices: dict[str, int] = {}
    tiles = [
        (Path(tile.path).name, crs_indices.setdefault(tile.crs, len(crs_indices)), *tile[2:])
        for tile in index.tiles
    ]
    return json.dumps(
        {
            "fingerprint": fingerprint,
            "crs": list(crs_indices),
            "tiles": tiles,
            "ignored_names": index.ignored_names,
        }
    )
