"""The audit and the repair on each autopilot's path: returns, rally points, curves and refusals."""

import json
import re

import numpy as np
import pytest
import rasterio
from typer.testing import CliRunner

from support.mission_builders import (
    ARDUPILOT,
    HOME,
    PX4,
    build_command,
    build_plan,
    build_point_zone,
    build_rectangle_ring,
    build_waypoint,
    convert_to_lat_lon,
    convert_to_local_xy,
    write_json,
    write_zone_file,
)
from uav_rl_planner import InputError, Rules, check_mission, repair_mission
from uav_rl_planner.cli.main import app

TAKEOFF, LAND, RTL, SPLINE, ARC, JUMP = 22, 21, 20, 82, 36, 177
both_autopilots = pytest.mark.parametrize("firmware_type", [PX4, ARDUPILOT])


def write_mission(directory, *items, take_off_height=40, **options):
    take_off = build_waypoint(0, 0, take_off_height, TAKEOFF)
    return write_json(directory / "in.plan", build_plan(take_off, *items, **options))


def build_rules(directory, *zones, **fields):
    paths = [write_zone_file(directory / "zones.json", *zones)] if zones else []
    return Rules(zones=paths, flat="dem" not in fields, **fields)


def build_detour_items(height=40):
    """Three sides of a square, whose inside is crossed only by a failsafe return."""
    return [build_waypoint(x, y, height) for x, y in ((0, 600), (600, 600), (600, 0))]


def write_tower_raster(path, *towers):
    """Level ground in 10 m cells, with one raised cell for each (x, y, height)."""
    heights = np.full((300, 300), HOME[2], "float32")
    for x, y, height in towers:
        heights[int((1500 - y) // 10), int((x + 1500) // 10)] += height
    crs = f"+proj=aeqd +lat_0={HOME[0]} +lon_0={HOME[1]} +datum=WGS84"
    transform = rasterio.Affine(10, 0, -1500, 0, -10, 1500)
    with rasterio.open(path, "w", "GTiff", 300, 300, 1, crs, transform, "float32") as raster:
        raster.write(heights, 1)
    return path


def build_rally_points(*points):
    return {"version": 2, "points": [[*convert_to_lat_lon(x, y), z] for x, y, z in points]}


@both_autopilots
@pytest.mark.parametrize("seed", range(4))
def test_failsafe_return_into_the_ground_gives_the_height_that_clears_it(
    tmp_path, firmware_type, seed
):
    rng = np.random.default_rng(seed)
    towers = rng.uniform((100, 100, 50), (500, 500, 90), (3, 3))
    dem = write_tower_raster(tmp_path / "dem.tif", *towers)
    mission = write_mission(tmp_path, *build_detour_items(), firmware_type=firmware_type)
    (violation,) = check_mission(mission, Rules(dem=dem)).violations
    x, y, tower_height = towers[towers[:, 2].argmax()]
    assert (violation.rule, violation.metres) == ("ground", pytest.approx(tower_height - 35, abs=1))
    assert violation.leg_label.startswith("a failsafe return")
    assert convert_to_local_xy(*violation.coordinates[:2]) == pytest.approx((x, y), abs=30)
    height = int(re.search(r"(\d+) m would clear every return", str(violation))[1])
    assert check_mission(mission, Rules(dem=dem, rtl_height=height)).violations == []
    assert check_mission(mission, Rules(dem=dem, rtl_height=height - 2)).violations


@both_autopilots
def test_failsafe_return_from_a_landing_is_lower_than_from_the_cruise(tmp_path, firmware_type):
    rules = Rules(dem=write_tower_raster(tmp_path / "dem.tif", (300, 0, 50)))
    items = build_waypoint(600, 0, 80), build_waypoint(600, 0, 0, LAND)
    options = {"take_off_height": 80, "firmware_type": firmware_type}
    assert check_mission(write_mission(tmp_path, items[0], **options), rules).violations == []
    repair = repair_mission(write_mission(tmp_path, *items, **options), rules)
    assert repair.mission is None
    assert repair.problems[0].startswith("a failsafe return during the landing of item 3")


@both_autopilots
def test_failsafe_return_through_a_zone_is_a_warning(tmp_path, firmware_type):
    limits = {"unit": "m", "reference": "AGL"}
    zones = (
        build_point_zone(300, 300, 2, name="crossed"),
        build_point_zone(400, 200, 20, name="below", ceiling=25, **limits),
        build_point_zone(200, 400, 20, name="above", floor=55, **limits),
        build_point_zone(-100, 300, 20, name="outside"),
    )
    mission = write_mission(tmp_path, *build_detour_items(), firmware_type=firmware_type)
    audit = check_mission(mission, build_rules(tmp_path, *zones))
    assert audit.violations == []
    assert audit.warnings == [
        "a failsafe return during item 2 to item 3 enters the clearance of crossed"
    ]


@both_autopilots
def test_climb_of_a_failsafe_return_is_checked(tmp_path, firmware_type):
    zone = build_point_zone(
        0, 300, 20, name="deck", floor=30, ceiling=40, unit="m", reference="AGL"
    )
    items = build_detour_items(10)
    mission = write_mission(tmp_path, *items, take_off_height=10, firmware_type=firmware_type)
    audit = check_mission(mission, build_rules(tmp_path, zone, rtl_height=80))
    assert (audit.violations, len(audit.warnings)) == ([], 1)


def test_failsafe_return_out_of_the_fence_gives_its_depth(tmp_path):
    corners = [(-50, -50), (-50, 650), (650, 650), (650, -50), (550, -50), (550, 550), (50, 550)]
    polygon = [convert_to_lat_lon(x, y) for x, y in (*corners, (50, -50))]
    mission = write_mission(
        tmp_path, *build_detour_items(), geoFence={"version": 1, "polygon": polygon}
    )
    result = CliRunner().invoke(app, ["check", str(mission), "--flat"])
    assert result.exit_code == 0
    assert re.search(r"warning: a failsafe return .* leaves fence shape 1 by 250 m", result.output)


def test_failsafe_return_goes_to_the_rally_point_of_each_part_of_a_leg(tmp_path):
    zones = build_point_zone(420, 150, 5, name="crossed"), build_point_zone(100, 150, 5)
    mission = write_mission(
        tmp_path, build_waypoint(600, 0), rallyPoints=build_rally_points((400, 300, 0))
    )
    (warning,) = check_mission(mission, build_rules(tmp_path, *zones)).warnings
    assert warning.endswith("crossed")


@both_autopilots
def test_rally_points_are_checked(tmp_path, firmware_type):
    fence = [point[::-1] for point in build_rectangle_ring(-400, -400, 400, 400)[:4]]
    mission = write_mission(
        tmp_path,
        build_waypoint(200, 0),
        firmware_type=firmware_type,
        geoFence={"version": 1, "polygon": fence},
        rallyPoints=build_rally_points((-200, 0, 0), (-200, 200, 0), (0, -500, 0)),
    )
    audit = check_mission(mission, build_rules(tmp_path, build_point_zone(-200, 200, 20)))
    assert [(violation.leg_label, violation.rule) for violation in audit.violations] == [
        ("rally point 2", "zone"),
        ("rally point 3", "fence"),
    ]


def test_rally_file_redirects_the_return(tmp_path):
    lat, lon = convert_to_lat_lon(500, 200)
    (rally_file := tmp_path / "site.ral").write_text(f"RALLY\t{lat}\t{lon}\t20\t0\t0\t0\n")
    items = build_waypoint(500, 0), build_command(RTL)
    mission = write_mission(tmp_path, *items, firmware_type=ARDUPILOT)
    audit = check_mission(mission, Rules(zones=[rally_file], flat=True))
    assert audit.track.end[:2] == pytest.approx((500, 200), abs=0.1)


@pytest.mark.parametrize(("firmware_type", "return_height"), [(PX4, 30), (ARDUPILOT, 15)])
def test_detour_on_a_return_is_flown_at_the_return_altitude(tmp_path, firmware_type, return_height):
    items = build_waypoint(0, 400), build_waypoint(500, 400), build_waypoint(500, 0, 8)
    mission = write_mission(tmp_path, *items, build_command(RTL), firmware_type=firmware_type)
    repair = repair_mission(mission, build_rules(tmp_path, build_point_zone(250, 0, 30)))
    detour = repair.mission.items[4:-1]
    assert {item.alt for item in detour} == {return_height}
    ends = [convert_to_local_xy(item.lat, item.lon) for item in (detour[0], detour[-1])]
    assert np.array(ends) == pytest.approx(np.array([(500, 0), (0, 0)]), abs=0.01)


@both_autopilots
def test_only_the_leg_that_climbs_from_a_take_off_may_be_low(tmp_path, firmware_type):
    def find_rules(*items):
        mission = write_mission(tmp_path, *items, take_off_height=3, firmware_type=firmware_type)
        return [violation.rule for violation in check_mission(mission, Rules(flat=True)).violations]

    assert find_rules(build_waypoint(200, 0, 40)) == []
    assert find_rules(build_waypoint(200, 0, 3)) == ["ground"]
    assert find_rules(build_waypoint(200, 0, 40), build_waypoint(400, 0, 3)) == ["ground"]


@both_autopilots
def test_flight_between_the_height_limits_is_safe(tmp_path, firmware_type):
    items = [build_waypoint(x, y, z) for x, y, z in ((200, 0, 120), (200, 200, 120), (0, 200, 6))]
    mission = write_mission(tmp_path, *items, firmware_type=firmware_type)
    assert check_mission(mission, Rules(flat=True, max_height=120)).violations == []


def build_spline(x, y):
    item = build_waypoint(x, y, command=SPLINE)
    item["params"][3] = 0  # ArduCopter refuses a NaN.
    return item


def build_wide_waypoint(x, y):
    item = build_waypoint(x, y)
    item["params"][1] = 60
    return item


@pytest.mark.parametrize(
    ("firmware_type", "items", "zone"),
    [
        (PX4, [build_wide_waypoint(300, 0), build_wide_waypoint(300, 300)], (265, 40, 5)),
        (
            ARDUPILOT,
            [build_spline(x, y) for x, y in ((300, 0), (300, 300), (0, 300))],
            (375, 150, 20),
        ),
    ],
)
def test_curve_off_the_straight_legs_is_found_and_repaired(tmp_path, firmware_type, items, zone):
    mission = write_mission(tmp_path, *items, firmware_type=firmware_type)
    rules = build_rules(tmp_path, build_point_zone(*zone))
    repair = repair_mission(mission, rules)
    assert [violation.rule for violation in repair.before.violations] == ["zone"]
    assert check_mission(repair.mission, rules).violations == []


def test_autopilot_option_overrides_the_file(tmp_path):
    mission = write_mission(tmp_path, build_spline(300, 0))
    result = CliRunner().invoke(app, ["check", str(mission), "--flat", "--json"])
    (violation,) = json.loads(result.output)["violations"]
    assert (result.exit_code, violation["leg"], violation["rule"]) == (1, "item 2", "autopilot")
    assert "PX4" in violation["detail"]
    assert repair_mission(mission, Rules(flat=True)).mission is None
    repair = repair_mission(mission, Rules(flat=True, autopilot="ardupilot"))
    assert repair.mission.autopilot == "ardupilot"


def test_parameter_file_sets_the_return_altitude_and_must_match_the_autopilot(tmp_path):
    (params := tmp_path / "vehicle.params").write_text("1\t1\tRTL_RETURN_ALT\t75.0\t9\n")
    items, rules = (build_waypoint(300, 0), build_command(RTL)), Rules(flat=True, params=params)
    audit = check_mission(write_mission(tmp_path, *items), rules)
    assert audit.track.waypoints[:, 2].max() == 75
    with pytest.raises(InputError, match=r"vehicle\.params: .*PX4.*ArduCopter"):
        check_mission(write_mission(tmp_path, *items, firmware_type=ARDUPILOT), rules)


def test_plan_writes_explicit_coordinates_for_px4(tmp_path):
    landing = build_command(LAND) | {"frame": 3}
    source, output = write_mission(tmp_path, build_waypoint(300, 0), landing), tmp_path / "out.plan"
    assert check_mission(source, Rules(flat=True)).violations[0].rule == "autopilot"
    result = CliRunner().invoke(app, ["plan", str(source), "--flat", "-o", str(output)])
    assert "made explicit: item 3" in result.output
    coordinates = json.loads(output.read_text())["mission"]["items"][-1]["params"][4:6]
    assert coordinates == pytest.approx(convert_to_lat_lon(300, 0))


@pytest.mark.parametrize(("repeat_count", "is_violated"), [(-1, False), (3, True)])
def test_endless_jump_never_falls_through(tmp_path, repeat_count, is_violated):
    items = build_waypoint(100, 0), build_waypoint(100, 100), build_command(JUMP, 2, repeat_count)
    mission = write_mission(tmp_path, *items, build_waypoint(100, 500), firmware_type=ARDUPILOT)
    audit = check_mission(mission, build_rules(tmp_path, build_point_zone(100, 300, 20)))
    assert bool(audit.violations) == is_violated


def test_mission_that_stays_over_home_gets_a_verdict(tmp_path):
    items = [build_command(command, *[0] * 6, 10) | {"frame": 3} for command in (TAKEOFF, LAND)]
    mission = write_json(tmp_path / "in.plan", build_plan(*items, firmware_type=ARDUPILOT))
    audit = check_mission(mission, Rules(flat=True))
    assert (audit.violations, audit.track.length) == ([], pytest.approx(20))


def test_failsafe_return_that_follows_the_terrain_is_not_checked_as_level(tmp_path):
    (params := tmp_path / "vehicle.param").write_text("RTL_ALT_TYPE,1\nRTL_ALT_M,40\n")
    dem = write_tower_raster(tmp_path / "dem.tif", (300, 300, 60))
    zone = build_point_zone(300, 300, 20, floor=HOME[2] + 80, unit="m", reference="AMSL")
    mission = write_mission(tmp_path, *build_detour_items(), firmware_type=ARDUPILOT)
    audit = check_mission(mission, build_rules(tmp_path, zone, dem=dem, params=params))
    assert audit.violations == []
    assert "ground clearance is not checked" in audit.warnings[0]
    assert "enters the clearance" in audit.warnings[1]


def test_arc_beyond_the_loaded_zones_gets_no_verdict(tmp_path):
    arc = build_waypoint(1000, 0, command=ARC)
    arc["params"][:4] = 340, 0, 0, 0
    mission = write_mission(tmp_path, build_waypoint(50, 0), arc, firmware_type=ARDUPILOT)
    with pytest.raises(InputError, match="leaves the area that can be checked"):
        check_mission(mission, Rules(flat=True))
