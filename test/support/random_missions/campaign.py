"""A random mission, its flight on a real autopilot, and the file that records both."""

import gzip
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

from support.mission_builders import convert_to_lat_lon, write_json
from uav_rl_planner import Rules, check_mission

MIN_RECORD_SPACING = 0.4  # Metres between the recorded points of a track.
RASTER_CELL_SIZE, RASTER_HALF_WIDTH = 10.0, 2500.0


class Case(NamedTuple):
    plan: dict  # A .plan document; see support.mission_builders. The vehicle starts at its home.
    parameters: dict  # Those that differ from the autopilot's defaults.
    failsafe_time: float | None = None  # Seconds after arming at which a return is commanded.
    hills: tuple = ()  # Rows of (x, y, standard deviation, height), in metres; none if flat.

    @property
    def home(self):
        return tuple(self.plan["mission"]["plannedHomePosition"])

    def compute_ground_height(self, x, y):
        """Return metres above home, for scalars or arrays."""

        def sum_hills(x, y):
            return sum(
                height * np.exp(-((x - hill_x) ** 2 + (y - hill_y) ** 2) / (2 * width**2))
                for hill_x, hill_y, width, height in self.hills
            )

        return sum_hills(x, y) - sum_hills(0.0, 0.0) + np.zeros_like(x)


class Flight(NamedTuple):
    refusal: str = ""  # The autopilot's reason for not flying the mission; empty if it flew.
    # The ground truth, as rows of (x, y, z, t): metres east, north and above home, and seconds.
    track: tuple = ()
    failsafe_time: float | None = None  # The track's time at which the return was commanded.
    # If the flight ended early (a return or a disarm), the index in the plan's items of the first
    # navigation item that was not completed.
    end_item_index: int | None = None


def save_record(path, case, flight):
    """Write the case and the flight as gzipped JSON, with centimetre resolution."""
    track = []
    for point in flight.track:
        if not track or math.dist(track[-1][:3], point[:3]) >= MIN_RECORD_SPACING:
            track.append([round(float(value), 2) for value in point])
    record = {"case": case._asdict(), "flight": flight._asdict() | {"track": track}}
    Path(path).write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


def load_record(path):
    record = json.loads(gzip.decompress(Path(path).read_bytes()))
    return Case(**record["case"]), Flight(**record["flight"])


def audit_case(case, directory):
    """Check the case as an operator would, from a mission, a parameter and an elevation file."""
    directory = Path(directory)
    rules = {"flat": True}
    if case.hills:
        rules = {"dem": _write_raster(directory / "hills.tif", case)}
    if case.parameters:
        rules["params"] = directory / "vehicle.param"
        rules["params"].write_text(
            "".join(f"{name},{value}\n" for name, value in case.parameters.items())
        )
    return check_mission(write_json(directory / "mission.plan", case.plan), Rules(**rules))


def _write_raster(path, case):
    lat, lon = convert_to_lat_lon(0, 0, case.home)
    axis = np.arange(-RASTER_HALF_WIDTH, RASTER_HALF_WIDTH, RASTER_CELL_SIZE) + RASTER_CELL_SIZE / 2
    heights = case.home[2] + case.compute_ground_height(*np.meshgrid(axis, -axis))
    size, edge = RASTER_CELL_SIZE, RASTER_HALF_WIDTH
    georeference = {
        "crs": f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84",
        "transform": rasterio.Affine(size, 0, -edge, 0, -size, edge),
    }
    with rasterio.open(
        path, "w", "GTiff", *heights.shape, 1, dtype="float32", **georeference
    ) as raster:
        raster.write(heights.astype("float32"), 1)
    return path
