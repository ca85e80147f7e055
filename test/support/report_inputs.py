"""Missions, zones and terrain for tests of the report, and a reader of a report's data."""

import json
import re

import numpy as np

from support.mission_builders import (
    HOME,
    build_command,
    build_plan,
    build_point_zone,
    build_polygon_zone,
    build_rectangle_ring,
    build_waypoint,
    write_json,
    write_zone_file,
)
from uav_rl_planner import Rules

NAME_WITH_MARKUP = "</script><img src=x onerror=document.title=1> &amp; __DATA__ Ünï"


def read_report_data(path):
    html = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def write_mission(directory, *points, name="in.plan", **options):
    """Write a take-off to 40 m at home, waypoints at the (x, y) or (x, y, z) `points`, an RTL."""
    waypoints = [build_waypoint(*point) for point in points]
    plan = build_plan(build_waypoint(0, 0, 40, 22), *waypoints, build_command(20), **options)
    return write_json(directory / name, plan)


def write_blocked_mission(directory, zone_name="Hospital"):
    """Return a mission and its rules. `zone_name` blocks the leg from item 2 to item 3.

    Only a failsafe return crosses School, and Prison is in view but far from every path.
    """
    mission = write_mission(directory, (0, 300), (400, 300), (400, 0))
    zones = write_zone_file(
        directory / "zones.json",
        build_point_zone(200, 310, 30, name=zone_name),
        build_polygon_zone(build_rectangle_ring(170, 110, 230, 160), name="School"),
        build_point_zone(520, 150, 25, name="Prison"),
    )
    return mission, Rules(zones=[zones], flat=True, max_height=120, at="2027-06-01T09:30Z")


def write_large_mission(directory, item_count=5_000):
    """Return a survey of `item_count` items and its rules, with 200 zones across it."""
    points = []
    for index in range(item_count - 2):
        row, column = divmod(index, 100)
        points.append((20 * (99 - column if row % 2 else column), 30 * row + 30))
    centres = np.random.default_rng(0).uniform((0, 100), (2000, 1500), (200, 2)).tolist()
    zones = [build_point_zone(x, y, 12, name=f"Mast {n}") for n, (x, y) in enumerate(centres)]
    zone_path = write_zone_file(directory / "zones.json", *zones)
    return write_mission(directory, *points), Rules(zones=[zone_path], flat=True)


def write_dem(directory, heights, cell):
    """Write `heights` (m above home; NaN is unknown), from the north-west, centred on home."""
    from support.elevation_tiles import write_centred_tile

    crs = f"+proj=aeqd +lat_0={HOME[0]} +lon_0={HOME[1]} +datum=WGS84"
    altitudes = np.nan_to_num(heights + HOME[2], nan=-9999).astype(np.float32)
    path = directory / "terrain.tif"
    return write_centred_tile(path, altitudes, HOME[:2], (0, 0), cell, crs, nodata=-9999)
