"""A verdict covers the ground, the whole flight's period and a consistent home altitude."""

import json
from datetime import date

import numpy as np
import pytest
from typer.testing import CliRunner

from support.mission_builders import (
    HOME,
    build_command,
    build_plan,
    build_point_zone,
    build_waypoint,
    write_json,
    write_zone_file,
)
from uav_rl_planner import InputError, Rules, check_mission, repair_mission
from uav_rl_planner.cli.main import app

TAKE_OFF = build_waypoint(0, 0, 40, 22)
START = "2027-06-01T09:00Z"


def write_mission(directory, *items, distance=400, **options):
    document = build_plan(dict(TAKE_OFF), *items, build_waypoint(0, distance), **options)
    return write_json(directory / "in.plan", document)


def build_timed_zone(start, end="2027-06-03T00:00:00Z", y=200, radius=30):
    period = {"startDateTime": start, "endDateTime": end}
    return build_point_zone(0, y, radius, name=f"zone at {y}", applicability=[period])


def write_level_raster(path, height, crs="EPSG:4326"):
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(0.002, 0, HOME[1] - 0.1, 0, -0.002, HOME[0] + 0.1)
    profile = {"width": 100, "height": 100, "count": 1, "dtype": "float32", "crs": crs}
    with rasterio.open(path, "w", transform=transform, **profile) as raster:
        raster.write(np.full((1, 100, 100), height, np.float32))
    return path


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("function", [check_mission, repair_mission])
def test_mission_without_terrain_gets_no_verdict(tmp_path, function):
    with pytest.raises(InputError, match=r"--dem.*--flat"):
        function(write_mission(tmp_path))


@pytest.mark.parametrize(
    ("items", "is_violated"),
    [
        ([], False),
        ([build_command(93, 7500)], True),  # NAV_DELAY.
        ([build_command(93, -1, 12, 0, 0)], True),  # NAV_DELAY until a time of day.
        ([build_command(178, 1, 0.05)], True),  # DO_CHANGE_SPEED.
        ([build_waypoint(0, 50, command=17)], True),  # An unlimited loiter.
        ([build_waypoint(0, 50) | {"autoContinue": False}], True),
        ([build_waypoint(0, 50), build_waypoint(0, 99), build_command(177, 2, -1)], True),
    ],
)
def test_zones_apply_until_the_mission_ends(tmp_path, items, is_violated):
    zones = write_zone_file(tmp_path / "zones.json", build_timed_zone("2027-06-01T11:05:00Z"))
    audit = check_mission(
        write_mission(tmp_path, *items), Rules(zones=[zones], flat=True, at=START)
    )
    assert bool(audit.violations) == is_violated


def test_repair_avoids_a_zone_that_only_its_detour_makes_relevant(tmp_path):
    mission = write_mission(tmp_path, distance=30_000)  # Its period ends at 11:07.
    late_zone = build_timed_zone("2027-06-01T11:08:00Z", y=29_950, radius=10)
    zones = write_zone_file(tmp_path / "zones.json", build_point_zone(0, 9000, 4000), late_zone)
    rules = Rules(zones=[zones], flat=True, at=START)
    assert len(check_mission(mission, rules).violations) == 1
    repair = repair_mission(mission, rules)
    assert len(repair.before.violations) == 2
    assert check_mission(repair.mission, rules).violations == []


@pytest.mark.parametrize("day", ["2027-06-01", date(2027, 6, 1)])
def test_date_covers_the_whole_day(day):
    start, end = Rules(at=day).compute_time_window(600)
    assert (f"{start:%F %R}", f"{end:%F %R}") == ("2027-06-01 00:00", "2027-06-02 00:10")


@pytest.mark.parametrize("value", ["0930", "09:30", "2027", "1/6/2027", "2027-13-01", "0001-01-01"])
def test_start_without_a_valid_date_is_rejected(tmp_path, value):
    result = run_cli("check", write_mission(tmp_path), "--flat", "--at", value)
    assert isinstance(result.exception, InputError)
    assert str(result.exception).startswith("--at: ")


def test_home_altitude_of_zero_does_not_pass_under_an_amsl_floor(tmp_path):
    zone = build_point_zone(0, 200, 30, floor=HOME[2] + 100, unit="m", reference="AMSL")
    rules = Rules(zones=[write_zone_file(tmp_path / "zones.json", zone)], flat=True)
    assert not check_mission(write_mission(tmp_path), rules).violations
    assert check_mission(write_mission(tmp_path, home=(*HOME[:2], 0)), rules).violations


@pytest.mark.parametrize(("offset", "note_count"), [(3, 0), (-20, 1), (20, 1)])
def test_small_difference_from_the_home_altitude_is_noted(tmp_path, offset, note_count):
    dem = write_level_raster(tmp_path / "dem.tif", HOME[2] + offset)
    assert len(check_mission(write_mission(tmp_path), Rules(dem=dem)).context.notes) == note_count


@pytest.mark.parametrize(
    ("height", "crs", "message"),
    [
        (HOME[2] / 0.3048, "EPSG:4326", "at home"),
        (HOME[2] - 32, "EPSG:4326", "at home"),
        (HOME[2], "EPSG:4979", "ellipsoidal"),
    ],
)
def test_raster_with_another_unit_or_datum_is_rejected(tmp_path, height, crs, message):
    dem = write_level_raster(tmp_path / "dem.tif", height, crs)
    with pytest.raises(InputError, match=message):
        check_mission(write_mission(tmp_path), Rules(dem=dem))


@pytest.mark.parametrize("command", ["check", "plan"])
def test_verdict_names_its_scope(tmp_path, command):
    zones = write_zone_file(tmp_path / "zones.json", build_point_zone(300, 0, 30))
    arguments = command, write_mission(tmp_path), "--zones", zones, "--flat", "--at", START
    assert (
        "checked as a PX4 multicopter with default parameters, over flat ground, against 1 zone, "
        "from 2027-06-01T09:00Z to 2027-06-01T11:00Z"
    ) in run_cli(*arguments).output
    assert json.loads(run_cli(*arguments, "--json").output)["scope"] == {
        "autopilot": "PX4",
        "airframe": "multicopter",
        "parameters": "default",
        "terrain": "flat",
        "zones": 1,
        "start": "2027-06-01T09:00Z",
        "end": "2027-06-01T11:00Z",
    }
