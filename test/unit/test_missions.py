"""Auditing and repairing an operator's mission."""

import json
import random

import numpy as np
import pytest
import rasterio
import shapely
from typer.testing import CliRunner

from support.mission_builders import (
    ARDUPILOT,
    HOME,
    build_command,
    build_plan,
    build_point_zone,
    build_polygon_zone,
    build_rectangle_ring,
    build_survey,
    build_waypoint,
    convert_to_lat_lon,
    convert_to_local_xy,
    flatten_items,
    trace_flight_path,
    write_json,
    write_zone_file,
)
from uav_rl_planner import (
    InputError,
    Rules,
    check_mission,
    load_mission,
    repair_mission,
    save_mission,
)
from uav_rl_planner.cli.main import app
from uav_rl_planner.missions.context import MissionContext

TAKEOFF, LAND, RTL, JUMP, SPEED, TRIGGER, GATE = 22, 21, 20, 177, 178, 206, 4501
PHOTOGRAPH = 203


def build_take_off(alt=40, **options):
    return build_waypoint(0, 0, alt, TAKEOFF, **options)


def repair_and_reload(tmp_path, document, *zones, skip_blocked=False, **rules):
    paths = [write_zone_file(tmp_path / "zones.json", *zones)] if zones else []
    rules = Rules(zones=paths, **{"flat": "dem" not in rules} | rules)
    repair = repair_mission(
        write_json(tmp_path / "in.plan", document), rules, skip_blocked=skip_blocked
    )
    if repair.mission is None:
        return repair, None
    save_mission(repair.mission, tmp_path / "out.plan")
    assert check_mission(tmp_path / "out.plan", rules).violations == []
    return repair, json.loads((tmp_path / "out.plan").read_text())


def remove_jump_ids(items):
    return [{key: value for key, value in item.items() if key != "doJumpId"} for item in items]


def assert_only_waypoints_added(before, after):
    old_items = remove_jump_ids(item for item in flatten_items(before) if item["command"] != JUMP)
    new_items = remove_jump_ids(item for item in flatten_items(after) if item["command"] != JUMP)
    assert [item for item in new_items if item in old_items] == old_items
    assert all(item["command"] == 16 for item in new_items if item not in old_items)
    assert {**before, "mission": {**before["mission"], "items": 0}} == {
        **after,
        "mission": {**after["mission"], "items": 0},
    }


def write_ridge_raster(path, height=90):
    """A ridge across x = 400 m, on ground 20 m below the mission's home altitude."""
    north, west = convert_to_lat_lon(-3000, 3000)
    lons = west + (np.arange(500) + 0.5) * 2e-4
    x = np.array([convert_to_local_xy(HOME[0], lon)[0] for lon in lons])
    heights = np.tile(580 + height * (1 - abs(x - 400) / 250).clip(0), (300, 1))
    georeference = {
        "crs": "EPSG:4326",
        "transform": rasterio.Affine(2e-4, 0, west, 0, -2e-4, north),
    }
    with rasterio.open(path, "w", "GTiff", 500, 300, 1, dtype="float32", **georeference) as raster:
        raster.write(heights.astype("float32"), 1)
    return path


def run_cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_repair_changes_only_unsafe_legs(tmp_path):
    survey = build_survey(
        build_waypoint(100, 0),
        build_command(TRIGGER, 25, 0, 1),
        build_waypoint(100, 400),
        build_waypoint(160, 400),
        build_waypoint(160, 0),
        build_command(TRIGGER),
    )
    fence = {
        "version": 2,
        "circles": [],
        "polygons": [
            {
                "inclusion": True,
                "version": 1,
                "polygon": [point[::-1] for point in build_rectangle_ring(-99, -99, 500, 500)[:4]],
            }
        ],
    }
    before = build_plan(
        *(
            build_command(530, 0, 2, None, None, None),
            build_take_off(),
            build_command(SPEED, 1, 4, -1),
            survey,
            build_waypoint(300, 0),
        ),
        build_command(RTL),
        geoFence=fence,
        rallyPoints={"version": 2, "points": [[*convert_to_lat_lon(-50, 300), 0]]},
        note="Café",
    )
    repair, after = repair_and_reload(tmp_path, before, build_point_zone(95, 200, 20))
    assert [detour.leg_label for detour in repair.detours] == ["item 4 to item 6"]
    assert trace_flight_path(after).distance(shapely.Point(95, 200)) > 27.9
    old_items, new_items = (remove_jump_ids(flatten_items(plan)) for plan in (before, after))
    assert (new_items[:5], new_items[-6:]) == (old_items[:5], old_items[5:])
    inserted_commands = [item["command"] for item in new_items[5:-6]]
    assert inserted_commands == [16, TRIGGER, *[16] * (len(inserted_commands) - 3), TRIGGER]
    assert after | {"mission": None} == before | {"mission": None}


def test_return_detour_ends_at_the_nearest_rally_point(tmp_path):
    rally = {"version": 2, "points": [[*convert_to_lat_lon(300, 0), 0]]}
    before = build_plan(
        build_take_off(),
        build_waypoint(0, 400),
        build_waypoint(400, 400),
        build_command(RTL),
        rallyPoints=rally,
    )
    repair, after = repair_and_reload(tmp_path, before, build_point_zone(350, 200, 30))
    assert [detour.leg_label for detour in repair.detours] == ["the return leg of item 4"]
    assert convert_to_local_xy(*flatten_items(after)[-2]["params"][4:6]) == pytest.approx(
        (300, 0), abs=0.01
    )


def test_repair_keeps_the_jump_target_and_repairs_the_jump_leg(tmp_path):
    items = (
        build_take_off(),
        build_waypoint(100, 0),
        build_waypoint(100, 300),
        build_waypoint(400, 300),
        build_command(JUMP, 70, 2),
        build_waypoint(400, 0, 0, LAND),
    )
    items[1]["doJumpId"] = 70
    zones = (
        build_point_zone(50, 0, 10),
        build_point_zone(250, 150, 25),
        build_point_zone(400, 120, 20),
    )
    _, after = repair_and_reload(tmp_path, before := build_plan(*items), *zones)
    assert_only_waypoints_added(before, after)
    items_by_id = {item["doJumpId"]: item for item in flatten_items(after)}
    (jump,) = (item for item in items_by_id.values() if item["command"] == JUMP)
    assert items_by_id[jump["params"][0]]["params"] == items[1]["params"]
    for x, y, radius in ((50, 0, 10), (250, 150, 25), (400, 120, 20)):
        assert trace_flight_path(after).distance(shapely.Point(x, y)) > radius + 5


def test_detour_is_inserted_before_a_later_gate(tmp_path):
    before = build_plan(
        build_take_off(),
        build_waypoint(300, 0, 40, GATE),
        build_command(TRIGGER, 10),
        build_waypoint(400, 0),
    )
    _, after = repair_and_reload(tmp_path, before, build_point_zone(150, 0, 20))
    assert [item["command"] for item in flatten_items(after)][-3:] == [GATE, TRIGGER, 16]


@pytest.mark.parametrize(("frame", "alt"), [(0, 640), (3, 40), (10, 40)])
def test_detours_keep_the_altitude_frame(tmp_path, frame, alt):
    items = build_take_off(alt, frame=frame), build_waypoint(300, 0, alt, frame=frame)
    before = build_plan(*items, firmware_type=ARDUPILOT)
    _, after = repair_and_reload(tmp_path, before, build_point_zone(150, 0, 20), flat=True)
    assert len(flatten_items(after)) > 2
    assert {(item["frame"], item["params"][6]) for item in flatten_items(after)} == {(frame, alt)}


def test_detour_climbs_over_a_ridge_from_the_dem_home_altitude(tmp_path):
    before = build_plan(build_take_off(), build_waypoint(800, 0))
    repair, after = repair_and_reload(
        tmp_path,
        before,
        dem=write_ridge_raster(tmp_path / "hill.tif"),
        max_height=120,
        rtl_height=120,
    )
    (violation,) = repair.before.violations
    assert (violation.rule, violation.metres) == ("ground", pytest.approx(55, abs=4))
    assert convert_to_local_xy(*violation.coordinates[:2])[0] == pytest.approx(400, abs=20)
    assert 95 < max(item["params"][6] for item in flatten_items(after)) < 210


def test_terrain_following_leg_is_not_checked_as_straight(tmp_path):
    items = build_take_off(frame=10), build_waypoint(800, 0, frame=10)
    before = build_plan(*items, firmware_type=ARDUPILOT)
    repair, after = repair_and_reload(
        tmp_path,
        before,
        build_point_zone(400, 0, 40),
        dem=write_ridge_raster(tmp_path / "hill.tif"),
        rtl_height=120,
    )
    assert [violation.rule for violation in repair.before.violations] == ["zone"]
    assert {(item["frame"], item["params"][6]) for item in flatten_items(after)} == {(10, 40)}


def test_blocked_waypoint_is_reported_or_removed_with_skip_blocked(tmp_path):
    before = build_plan(
        build_take_off(),
        build_waypoint(100, 0),
        build_waypoint(200, 0),
        build_command(TRIGGER, 5),
        build_waypoint(300, 0),
    )
    zone = build_point_zone(200, 0, 20, name="Prison")
    repair, after = repair_and_reload(tmp_path, before, zone)
    assert (after, repair.problems) == (None, ["item 3 is in or too near Prison"])
    repair, after = repair_and_reload(tmp_path, before, zone, skip_blocked=True)
    assert repair.skipped == ["item 3 is in or too near Prison"]
    assert TRIGGER in [item["command"] for item in flatten_items(after)]


def test_unrepairable_legs_are_reported(tmp_path):
    document = build_plan(build_take_off(), build_waypoint(300, 0))
    repair, _ = repair_and_reload(
        tmp_path,
        document,
        build_point_zone(0, 0, 20, ceiling=20, unit="m", reference="AGL"),
        flat=True,
    )
    assert "the climb for item 1" in repair.problems[0]
    repair, _ = repair_and_reload(
        tmp_path,
        document,
        build_polygon_zone(
            build_rectangle_ring(200, -100, 400, 100), build_rectangle_ring(250, -50, 350, 50)
        ),
    )
    assert "no detour was found" in repair.problems[0]


@pytest.mark.parametrize("home", [(-16.8, 179.9995, 0.0), (80.0, 15.0, 0.0)])
def test_repair_across_the_antimeridian_and_at_high_latitude(tmp_path, home):
    before = build_plan(build_take_off(home=home), build_waypoint(400, 0, home=home), home=home)
    _, after = repair_and_reload(
        tmp_path, before, build_polygon_zone(build_rectangle_ring(30, -40, 300, 60, home))
    )
    assert 5 < trace_flight_path(after, home).distance(shapely.box(30, -40, 300, 60)) < 12


@pytest.mark.parametrize("seed", range(25))
def test_repaired_random_mission_is_safe_and_keeps_its_items(tmp_path, seed):
    rng = random.Random(seed)

    def build_random_items(count):
        waypoints = (
            build_waypoint(rng.uniform(-500, 500), rng.uniform(-500, 500), rng.choice([30, 50]))
            for _ in range(count)
        )
        return [
            item
            for waypoint in waypoints
            for item in (waypoint, build_command(PHOTOGRAPH, rng.randrange(99)))[
                : rng.choice([1, 2])
            ]
        ]

    before = build_plan(
        build_take_off(),
        *build_random_items(2),
        build_survey(*build_random_items(4)),
        *build_random_items(2),
        build_command(JUMP, 2, seed % 3),
        build_command(RTL),
    )
    circles = [
        (rng.uniform(-500, 500), rng.uniform(-500, 500), rng.uniform(10, 50)) for _ in range(12)
    ]
    waypoint_points = shapely.MultiPoint(trace_flight_path(before).coords)
    circles = [
        circle
        for circle in circles
        if waypoint_points.distance(shapely.Point(circle[:2])) > circle[2] + 8.1
    ]
    repair, after = repair_and_reload(
        tmp_path, before, *(build_point_zone(*circle) for circle in circles)
    )
    assert repair.problems == []
    assert_only_waypoints_added(before, after)
    assert all(
        trace_flight_path(after).distance(shapely.Point(x, y)) >= radius + 5
        for x, y, radius in circles
    )


@pytest.mark.parametrize(
    ("items", "change", "cause"),
    [
        ([build_command(179, 1)], {}, "DO_SET_HOME"),
        ([build_waypoint(9, 9, frame=1)], {}, "frame: expected a global frame .*got 1"),
        ([build_waypoint(9, 9, frame=10)], {}, "follows the terrain"),
        ([build_waypoint(9, 9, None)], {}, "altitude: expected"),
        ([build_command(JUMP, 99, 1)], {}, "doJumpId 99"),
        ([build_command(16, 0, 0, 0, 0, 8.2, 46.8, 40) | {"frame": 3}], {}, "swapped"),
        (
            [{"type": "ComplexItem", "complexItemType": "StructureScan"}],
            {},
            "item 2: a StructureScan",
        ),
        ([], {"vehicleType": 1}, "fixed wing"),
    ],
)
def test_unsupported_mission_is_rejected_with_its_cause(tmp_path, items, change, cause):
    document = build_plan(build_take_off(), *items)
    document["mission"] |= change
    with pytest.raises(InputError, match=cause):
        MissionContext(load_mission(write_json(tmp_path / "in.plan", document)), Rules())


def test_audit_checks_both_fence_versions_and_circles(tmp_path):
    outline = [point[::-1] for point in build_rectangle_ring(-50, -50, 250, 50)[:4]]
    circle = {"inclusion": False, "circle": {"center": convert_to_lat_lon(100, 0), "radius": 20}}
    for fence, depth in (
        ({"version": 1, "polygon": outline}, 50),
        ({"version": 2, "circles": [circle]}, 20),
    ):
        mission = write_json(
            tmp_path / "in.plan",
            build_plan(build_take_off(), build_waypoint(300, 0), geoFence=fence),
        )
        violation = check_mission(mission, Rules(flat=True)).violations[-1]
        assert (violation.rule, violation.metres) == ("fence", pytest.approx(depth + 2.6, abs=0.1))


def test_repaired_waypoint_list_keeps_its_jump_target(tmp_path):
    rows = [
        (0, 16, 0, 0, *HOME),
        (3, 22, 0, 0, 0, 0, 40),
        (3, 16, 0, 0, *convert_to_lat_lon(300, 0), 40),
    ]
    rows += [(3, 16, 0, 0, *convert_to_lat_lon(300, 200), 40), (2, JUMP, 2, 3, 0, 0, 0)]
    lines = [
        f"{index}\t0\t{frame}\t{command}\t{param1}\t{param2}\t0\t0\t{x}\t{y}\t{z}\t1"
        for index, (frame, command, param1, param2, x, y, z) in enumerate(rows)
    ]
    (source := tmp_path / "IN.WAYPOINTS").write_bytes(
        "\ufeffQGC WPL 110\r\n\r\n".encode() + "\r\n".join(lines).encode()
    )
    zones = write_zone_file(tmp_path / "zones.geojson", build_point_zone(150, 0, 20))
    assert run_cli("check", source, "--flat", "--zones", zones).exit_code == 1
    for output in (tmp_path / "out.waypoints", tmp_path / "out.plan"):
        assert run_cli("plan", source, "--flat", "--zones", zones, "-o", output).exit_code == 0
        assert run_cli("check", output, "--flat", "--zones", zones).exit_code == 0
        items = load_mission(output).items
        assert items[int(items[-1].params[0])][3:5] == pytest.approx(convert_to_lat_lon(300, 0))


def test_cli_copies_a_safe_mission_and_does_not_overwrite_its_input(tmp_path):
    source = write_json(tmp_path / "in.plan", build_plan(build_take_off(), build_waypoint(300, 0)))
    original, zones = (
        source.read_bytes(),
        write_zone_file(tmp_path / "z.json", build_point_zone(150, 0, 20, name="A\x1b[2J")),
    )
    assert run_cli("plan", source, "--flat", "-o", tmp_path / "same.plan").exit_code == 0
    assert (tmp_path / "same.plan").read_bytes() == original
    assert "would be overwritten" in str(
        run_cli("plan", source, "--flat", "--zones", zones, "-o", source).exception
    )
    result = run_cli("check", source, "--flat", "--zones", zones)
    assert "item 1 to item 2: 27.6 m inside the clearance of A [2J, at 46.8" in result.output
    assert (
        run_cli(
            "plan",
            source,
            "--flat",
            "--zones",
            zones,
            "--clearance",
            200,
            "-o",
            tmp_path / "no.plan",
        ).exit_code
        == 1
    )
    assert not (tmp_path / "no.plan").exists()
    assert source.read_bytes() == original

    assert (
        run_cli(
            "plan", source, "--flat", "--zones", zones, "-o", tmp_path / "map.geojson"
        ).exit_code
        == 0
    )
    (feature,) = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"][-1] == pytest.approx(convert_to_lat_lon(300, 0)[::-1])
    assert feature["properties"]["altitudes_amsl_m"][-1] == 640
    assert run_cli("plan", source, "--flat", "--zones", zones, "--in-place").exit_code == 0
    assert run_cli("check", source, "--flat", "--zones", zones).exit_code == 0
    flight = json.loads(run_cli("fly", tmp_path / "same.plan", "--zones", zones, "--json").stdout)
    assert (
        shapely.LineString(np.array(flight["waypoints"])[:, :2]).distance(shapely.Point(150, 0))
        > 24.99
    )


@pytest.mark.parametrize("command", ["plan", "fly"])
def test_geojson_of_a_mission_without_home_altitude_has_relative_heights(tmp_path, command):
    document = build_plan(build_take_off(), build_waypoint(300, 0), home=(*HOME[:2], None))
    source, output = write_json(tmp_path / "in.plan", document), tmp_path / "route.geojson"
    assert run_cli(command, source, "--flat", "-o", output).exit_code == 0
    properties = json.loads(output.read_text())["features"][0]["properties"]
    assert "altitudes_amsl_m" not in properties
    assert properties["heights_above_home_m"][-1] == 40
