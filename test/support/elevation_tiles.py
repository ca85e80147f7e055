"""Write elevation tiles, and read them back independently of the package's terrain code."""

import numpy as np
import pyproj
import rasterio
from rasterio.transform import from_origin

from uav_rl_planner.world.scenario import Scenario


def create_transformer(origin, crs):
    """Return the transformer from the local frame at `origin` (lat, lon) to `crs`."""
    local_crs = f"+proj=aeqd +lat_0={origin[0]} +lon_0={origin[1]} +datum=WGS84"
    return pyproj.Transformer.from_crs(local_crs, crs, always_xy=True)


def write_tile(path, heights, west, north, cell, crs="EPSG:4326", *, unit=None, **options):
    """Write `heights` with square cells from the corner (`west`, `north`); return the path."""
    profile = {"driver": "GTiff", "transform": from_origin(west, north, cell, cell), **options}
    height, width = heights.shape
    with rasterio.open(
        path, "w", width=width, height=height, count=1, dtype=heights.dtype, crs=crs, **profile
    ) as raster:
        raster.write(heights, 1)
        if unit:
            raster.units = (unit,)
    return path


def write_centred_tile(path, heights, origin, centre, cell, crs, **options):
    """Write a tile that is centred on the local position `centre`."""
    x, y = create_transformer(origin, crs).transform(*centre)
    west, north = x - cell * heights.shape[1] / 2, y + cell * heights.shape[0] / 2
    return write_tile(path, heights, west, north, cell, crs, **options)


def sample_tile(path, origin, points):
    """Return the height (m) of the cell under each local point, or NaN."""
    with rasterio.open(path) as raster:
        coordinates = create_transformer(origin, raster.crs.to_wkt()).transform(*points.T)
        columns, rows = np.floor(~raster.transform * coordinates).astype(int)
        heights = raster.read(1, masked=True).astype(float).filled(np.nan)
        heights *= 0.3048 if raster.units[0] == "ft" else 1
    heights = np.pad(heights, 1, constant_values=np.nan)
    return heights[(rows + 1).clip(0, len(heights) - 1), (columns + 1).clip(0, len(heights.T) - 1)]


def load_terrain(dem, origin, half_width=1000):
    """Return the terrain model of a square area around `origin`."""
    return Scenario(
        origin={"lat": origin[0], "lon": origin[1]},
        area={"min": [-half_width] * 2, "max": [half_width] * 2},
        terrain={"dem": dem},
    ).terrain_model


def compute_ground_heights(model, points):
    """Return the ground that the check uses at each point."""
    return np.array([model.compute_ground_height(x, y) for x, y in points])


def write_waypoint_list(path, home, *waypoints):
    """Write a take-off, `waypoints` (lat, lon) 50 m above `home` (lat, lon, alt), and a return."""
    rows = [(0, 16, *home), (3, 22, *home[:2], 50), *((3, 16, *point, 50) for point in waypoints)]
    lines = [
        "\t".join(map(str, (index, int(index == 0), frame, command, 0, 0, 0, 0, *position, 1)))
        for index, (frame, command, *position) in enumerate([*rows, (3, 20, 0, 0, 0)])
    ]
    path.write_text("\n".join(["QGC WPL 110", *lines, ""]))
    return path
