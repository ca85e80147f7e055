"""Load the elevation of an area from the sources that a `dem` names."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyproj

from uav_rl_planner.world.dem_sources import DOWNLOAD, format_names
from uav_rl_planner.world.schema import Origin
from uav_rl_planner.world.terrain.elevation import (
    ELLIPSOID_ADVICE,
    MAX_CURVATURE_ERROR_CELLS,
    Box,
    DemSummary,
    Elevation,
)
from uav_rl_planner.world.terrain.mosaic import merge_tiles
from uav_rl_planner.world.terrain.placement import PlacedTile, intersect_boxes, pad_box, place_tiles
from uav_rl_planner.world.terrain.raster import Tile, open_raster, read_heights, read_tile
from uav_rl_planner.world.terrain.tile_index import index_directory

EDGE_DISTANCE = 100.0  # A tile this far (m) outside the area may be under a vehicle's margin.


def load_dem(sources: Sequence[str], box: Box, origin: Origin) -> tuple[Elevation, DemSummary]:
    """Read the heights (m above `origin`) in `box`. Raises ValueError, naming the source."""
    tiles: dict[str, Tile] = {}
    notes, name = [], format_names(sources)
    padded_box = pad_box(box, EDGE_DISTANCE)
    # Files come first, so that a wrong path is reported before anything is downloaded.
    for source in sorted(sources, key=lambda source: source == DOWNLOAD):
        source_tiles, source_notes = _read_source(source, padded_box, origin)
        tiles |= {tile.path: tile for tile in source_tiles}
        notes += source_notes
    try:
        placed_tiles = place_tiles([*tiles.values()], padded_box, origin.lat, origin.lon)
    except pyproj.exceptions.ProjError as error:
        raise ValueError(f"{name}: has an unusable projection: {error}") from None
    extents = np.array([placed.extent for placed in placed_tiles]).reshape(-1, 4)
    extent = (
        *extents[:, :2].min(axis=0, initial=np.inf),
        *extents[:, 2:].max(axis=0, initial=-np.inf),
    )
    if not (mapped_box := intersect_boxes(box, extent)):
        raise ValueError(
            f"{name}: the area is off the raster; check the origin ({origin.lat:g}° N, "
            f"{origin.lon:g}° E), and that lat and lon are not swapped"
        )
    ellipsoidal_path = _find_ellipsoidal_tile([placed.tile for placed in placed_tiles])
    elevation, merge_notes = merge_tiles(placed_tiles, pad_box(mapped_box, 1))
    if not np.isfinite(elevation.heights[0]).any():
        raise ValueError(f"{name}: holds no data within the area")
    elevation.heights[:] -= np.float32(origin.alt)
    origin_heights = tuple(
        (placed.tile.path, height)
        for placed in placed_tiles
        if math.isfinite(height := _read_origin_height(placed))
    )
    return elevation, DemSummary(origin_heights, ellipsoidal_path, (*notes, *merge_notes))


def _read_source(source: str, box: Box, origin: Origin) -> tuple[list[Tile], list[str]]:
    """Return the tiles of one source, and any notes."""
    if source == DOWNLOAD:
        from uav_rl_planner.world.terrain.download import ATTRIBUTION, download_tiles

        return [*map(read_tile, download_tiles(box, origin.lat, origin.lon))], [ATTRIBUTION]
    if not os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for too long a name.
        return [read_tile(source)], []
    tiles, ignored_names = index_directory(Path(source))
    if not tiles:
        raise ValueError(
            f"{source}: expected georeferenced elevation rasters directly in the directory, "
            f"got {format_names(ignored_names) or 'no files'}"
        )
    note = f"{source}: ignored as unreadable or not elevation: {format_names(ignored_names)}"
    return tiles, [note] * bool(ignored_names)


def _find_ellipsoidal_tile(tiles: Sequence[Tile]) -> str | None:
    """Return a tile's path if all have ellipsoidal heights. Raises ValueError if only some do."""
    paths = {tile.is_ellipsoidal: tile.path for tile in tiles}
    if len(paths) > 1:
        raise ValueError(
            f"{paths[True]}: has ellipsoidal heights, but {paths[False]} does not; expected one "
            f"vertical datum. {ELLIPSOID_ADVICE}"
        )
    return paths.get(True)


def _read_origin_height(placed: PlacedTile) -> float:
    """Return the maximum known height (m) of the tile's cells that touch the origin, or -inf."""
    cell = np.ravel(placed.convert_to_cells(np.zeros(1), np.zeros(1)))
    first, last = cell - MAX_CURVATURE_ERROR_CELLS, cell + MAX_CURVATURE_ERROR_CELLS
    if not ((last >= 0) & (first < (placed.tile.width, placed.tile.height))).all():
        return -math.inf
    with open_raster(placed.tile.path) as raster:
        heights = read_heights(raster, *map(math.floor, (*first, *last + 1)))
    return float(heights.max(where=np.isfinite(heights), initial=-np.inf))
