"""Clipping transects, keeping the meaning of commands, and reporting coverage."""

import random
from itertools import pairwise, permutations

import numpy as np
import pytest
import shapely

from soak.random_surveys import repair_seed
from support.mission_builders import (
    ARDUPILOT,
    PX4,
    build_command,
    build_plan,
    build_point_zone,
    build_polygon_zone,
    build_rectangle_ring,
    build_survey,
    build_waypoint,
    convert_to_local_xy,
    flatten_items,
    trace_flight_path,
)
from support.survey_checker import read_lines
from uav_rl_planner.missions.piece_order import MIN_SAVING, order_pieces
from unit.test_missions import build_take_off, repair_and_reload, write_ridge_raster

RTL, DELAY_CONDITION, DISTANCE_CONDITION, JUMP, SPEED = 20, 112, 114, 177, 178
RELAY, SERVO, ACTUATOR, PHOTOGRAPH, TRIGGER, GRIPPER, GATE = 181, 183, 187, 203, 206, 211, 4501
SPLINE = 82


def build_lines(count, *, has_camera=True):
    """Return lines from x = 100 to 500 m, 30 m apart from y = 100 m, in alternate directions."""
    items = []
    for line in range(count):
        start, end = (build_waypoint(x, 100 + 30 * line) for x in (100, 500)[:: (-1) ** line])
        on, off = build_command(TRIGGER, 20, 0, 1), build_command(TRIGGER)
        items += [start, on, end, off] if has_camera else [start, end]
    return items


def build_box_zone(*bounds):
    return build_polygon_zone(build_rectangle_ring(*bounds))


def build_line_plan(*commands, end_commands=(), firmware_type=ARDUPILOT):
    """Return a plan whose item 2 is at x = 100 m, followed by `commands` and a leg to 500 m."""
    items = build_waypoint(100, 0), *commands, build_waypoint(500, 0), *end_commands
    return build_plan(build_take_off(), *items, firmware_type=firmware_type)


def locate_commands(document, command):
    """Return the x (m) of the waypoint before each `command`, with the command's parameters."""
    x, found = None, []
    for item in flatten_items(document):
        if item["command"] == 16:
            x = convert_to_local_xy(*item["params"][4:6])[0]
        elif item["command"] == command:
            found.append((pytest.approx(x, abs=0.5), item["params"]))
    return found


@pytest.mark.parametrize("seed", [0, 1, 8, 12, 29, 87])
def test_random_survey_keeps_its_lawful_length(tmp_path, seed):
    repair, measurement, failures = repair_seed(seed, tmp_path)
    assert failures == []
    assert repair.coverage.kept_metres == pytest.approx(measurement.active_length, abs=2)


@pytest.mark.parametrize(
    ("firmware_type", "on", "off"),
    [
        (PX4, (TRIGGER, 20, 0, 1), (TRIGGER,)),
        (PX4, (2000, 1, 2, 0), (2001, 1)),
        (PX4, (2003, 1, -1, -1), (2003, 0, -1, -1)),
        (PX4, (2500,), (2501,)),
        (PX4, (ACTUATOR, None, 1, None, None, None, None), (ACTUATOR, None, -1, *[None] * 4)),
        (ARDUPILOT, (TRIGGER, 20, 0, 1, 2), (TRIGGER, 0, 0, 0, 2)),
        (ARDUPILOT, (216, 1), (216, 0)),
        (ARDUPILOT, (SERVO, 9, 1900), (SERVO, 9, 1100)),
        (ARDUPILOT, (RELAY, 2, 1), (RELAY, 2, 0)),
    ],
)
def test_payload_is_off_from_the_cut_to_the_rejoin(tmp_path, firmware_type, on, off):
    on, off = build_command(*on), build_command(*off)
    before = build_line_plan(on, end_commands=[off], firmware_type=firmware_type)
    repair, after = repair_and_reload(tmp_path, before, build_point_zone(300, 0, 20))
    found = [
        row
        for command in {on["command"], off["command"]}
        for row in locate_commands(after, command)
    ]
    assert sorted(found, key=lambda row: row[0].expected) == [
        (x, item["params"]) for x, item in ((100, on), (272, off), (328, on), (500, off))
    ]
    assert repair.coverage.lost_metres == pytest.approx(56.5, abs=0.5)


def test_coverage_counts_lengths_and_area(tmp_path):
    before = build_plan(build_take_off(), *build_lines(4))
    repair, after = repair_and_reload(tmp_path, before, build_box_zone(258, 120, 342, 140))
    old_path, new_path = trace_flight_path(before), trace_flight_path(after)
    assert repair.to_json()["coverage"] == {
        "kept_metres": pytest.approx(1500, abs=1),
        "lost_metres": pytest.approx(100, abs=1),
        "added_metres": pytest.approx((new_path - old_path.buffer(0.01)).length, abs=1),
        "area_share": pytest.approx(15 / 16, abs=0.001),
    }
    assert str(repair.coverage).startswith("1,500 m of transect kept, 100 m lost, ")
    assert repair_and_reload(tmp_path, before)[0].coverage.area_share == 1
    assert repair_and_reload(tmp_path, build_line_plan())[0].coverage is None


def test_pattern_without_a_camera_is_clipped_at_its_blocked_ends(tmp_path):
    before = build_plan(build_take_off(), *build_lines(6, has_camera=False), build_command(RTL))
    zone = build_box_zone(488, 0, 600, 400)
    assert repair_and_reload(tmp_path, before, zone)[1] is None
    repair, after = repair_and_reload(tmp_path, before, zone, skip_blocked=True)
    assert len(repair.skipped) == 6
    assert repair.coverage.kept_metres == pytest.approx(6 * 380, abs=2)
    assert trace_flight_path(after).bounds[2] == pytest.approx(480, abs=0.3)


def test_pieces_are_reordered_unless_a_setting_separates_them(tmp_path):
    zone, items = build_box_zone(280, 50, 320, 350), build_lines(8)
    repair, after = repair_and_reload(tmp_path, build_plan(build_take_off(), *items), zone)
    assert len((trace_flight_path(after) & shapely.LineString([(300, -99), (300, 999)])).geoms) == 2
    for index in range(28, 0, -4):
        items.insert(index, build_command(SPEED, 1, 5, -1))
    fixed_repair, _ = repair_and_reload(tmp_path, build_plan(build_take_off(), *items), zone)
    assert not any("reordered" in note for note in fixed_repair.notes)
    assert repair.coverage.kept_metres == fixed_repair.coverage.kept_metres
    assert repair.after.track.length < fixed_repair.after.track.length - 500


@pytest.mark.parametrize("seed", range(10))
def test_order_keeps_fixed_pieces_and_is_optimal_for_two(seed):
    lengths = np.random.default_rng(seed).uniform(0, 500, (9, 9))
    order = order_pieces(lengths, [index != 3 for index in range(9)])
    assert (order[0], order[3], order[8], sorted(order[4:8])) == (0, 3, 8, [4, 5, 6, 7])

    def sum_lengths(path):
        return sum(lengths[pair] for pair in pairwise(path))

    assert sum_lengths(order[3:]) <= sum_lengths(range(3, 9))
    best = min(sum_lengths([0, *middle, 3]) for middle in permutations([1, 2]))
    assert sum_lengths(order[:4]) <= best + MIN_SAVING


def test_piece_that_zones_enclose_is_lost(tmp_path):
    zone = build_polygon_zone(
        build_rectangle_ring(208, -90, 392, 90), build_rectangle_ring(240, -50, 360, 50)
    )
    repair, _ = repair_and_reload(tmp_path, build_line_plan(build_command(TRIGGER, 9)), zone)
    assert repair.coverage.kept_metres == pytest.approx(200, abs=1)


def test_transect_is_clipped_at_high_ground(tmp_path):
    items = build_command(TRIGGER, 9), build_waypoint(800, 0), build_command(TRIGGER)
    dem = write_ridge_raster(tmp_path / "hill.tif")
    _, after = repair_and_reload(
        tmp_path, build_plan(build_take_off(), *items), dem=dem, rtl_height=120
    )
    first, second = read_lines(after)[0].geoms
    # The ridge is within the clearance from x = 247 to 553 m, and its cells are 15 m wide.
    assert (first.bounds[2], second.bounds[0]) == pytest.approx((235, 565), abs=15)


def test_cuts_keep_the_terrain_frame(tmp_path):
    items = build_take_off(frame=10), build_command(TRIGGER, 9), build_waypoint(800, 0, frame=10)
    repair, after = repair_and_reload(
        tmp_path,
        build_plan(*items, firmware_type=ARDUPILOT),
        build_point_zone(400, 0, 40),
        dem=write_ridge_raster(tmp_path / "hill.tif"),
        rtl_height=120,
    )
    waypoints = [item for item in flatten_items(after) if item["command"] == 16]
    assert {(item["frame"], item["params"][6]) for item in waypoints} == {(10, 40)}
    assert repair.coverage.lost_metres == pytest.approx(97, abs=5)


@pytest.mark.parametrize("command", [RTL, SPLINE])
def test_payload_is_off_in_the_detour_of_a_return_or_a_curve(tmp_path, command):
    target = build_command(RTL) if command == RTL else build_waypoint(0, 300, command=SPLINE)
    target["params"][3] = 0  # ArduCopter refuses a null there in a spline.
    items = build_take_off(), build_waypoint(300, 300), build_command(TRIGGER, 9), target
    zones = build_point_zone(150, 150 if command == RTL else 300, 60)
    _, after = repair_and_reload(tmp_path, build_plan(*items, firmware_type=ARDUPILOT), zones)
    assert [(x, params[0]) for x, params in locate_commands(after, TRIGGER)] == [(300, 9), (300, 0)]


@pytest.mark.parametrize(
    "commands",
    [
        [(GRIPPER, 1, 0)],
        [(SERVO, 9, 1900)],
        [(SERVO, 9, 1900), (SERVO, 9, 1100), (SERVO, 9, 1900), (SERVO, 9, 1100)],
    ],
)
def test_release_at_a_skipped_waypoint_is_refused(tmp_path, commands):
    before = build_line_plan(
        *(build_command(*command) for command in commands),
        end_commands=[build_command(SERVO, 9, 1100)],
    )
    repair, _ = repair_and_reload(tmp_path, before, build_point_zone(100, 0, 20), skip_blocked=True)
    assert repair.mission is None
    assert repair.problems[0].startswith("item 3 (DO_")
    assert "runs at the position of item 2" in repair.problems[0]


def test_skipped_waypoint_defers_its_settings_and_loses_its_photograph(tmp_path):
    commands = build_command(SPEED, 1, 3, -1), build_command(PHOTOGRAPH), build_command(TRIGGER, 9)
    repair, after = repair_and_reload(
        tmp_path, build_line_plan(*commands), build_point_zone(100, 0, 20), skip_blocked=True
    )
    assert [x for key in (SPEED, PHOTOGRAPH, TRIGGER) for x, _ in locate_commands(after, key)] == [
        128,
        128,
    ]
    assert repair.skipped[1] == "item 4 (DO_DIGICAM_CONTROL), at a skipped position"
    assert any("item 3 (DO_CHANGE_SPEED), item 5" in note for note in repair.notes)


def test_output_with_an_unknown_off_value_is_refused_or_noted(tmp_path):
    zone, low = build_point_zone(300, 0, 20), build_command(SERVO, 9, 1100)
    before = build_line_plan(low, end_commands=[build_command(SERVO, 9, 1900)])
    assert (
        "item 3 (DO_SET_SERVO) may be on"
        in repair_and_reload(tmp_path, before, zone)[0].problems[0]
    )
    repair, _ = repair_and_reload(tmp_path, build_line_plan(low), zone)
    assert any("item 3 (DO_SET_SERVO) keeps its value" in note for note in repair.notes)


def test_distance_condition_ends_at_its_original_position(tmp_path):
    def repair_distance(distance):
        commands = build_command(DISTANCE_CONDITION, distance), build_command(PHOTOGRAPH)
        return repair_and_reload(tmp_path, build_line_plan(*commands), build_point_zone(300, 0, 20))

    _, after = repair_distance(50)
    assert [item["command"] for item in flatten_items(after)][-3:] == [
        DISTANCE_CONDITION,
        PHOTOGRAPH,
        16,
    ]
    assert locate_commands(after, PHOTOGRAPH)[0][0] == 328
    _, after = repair_distance(350)
    assert locate_commands(after, DISTANCE_CONDITION) == []
    assert locate_commands(after, PHOTOGRAPH)[0][0] == 150
    assert (
        repair_distance(200)[0]
        .problems[0]
        .startswith("item 4 (DO_DIGICAM_CONTROL) would run in a zone")
    )


@pytest.mark.parametrize(("delay", "is_kept"), [(5, True), (30, False)])
def test_delay_condition_must_end_before_the_detour(tmp_path, delay, is_kept):
    before = build_line_plan(build_command(DELAY_CONDITION, delay), build_command(GRIPPER, 1, 0))
    repair, after = repair_and_reload(tmp_path, before, build_point_zone(300, 0, 20))
    if is_kept:
        assert flatten_items(after)[:4] == flatten_items(before)[:4]
        assert convert_to_local_xy(*flatten_items(after)[4]["params"][4:6]) == pytest.approx(
            (272, 0), abs=0.5
        )
    else:
        assert repair.problems[0].startswith("item 3 (CONDITION_DELAY) would end at another")


def test_gate_in_a_zone_starts_its_camera_at_the_rejoin(tmp_path):
    commands = build_waypoint(300, 0, command=GATE), build_command(TRIGGER, 9)
    before = build_line_plan(*commands, firmware_type=PX4)
    _, after = repair_and_reload(tmp_path, before, build_point_zone(300, 0, 20))
    assert locate_commands(after, GATE) == []
    assert locate_commands(after, TRIGGER)[0][0] == 328


def test_transect_in_a_loop_is_clipped_and_its_jump_leg_is_refused(tmp_path):
    items = build_waypoint(100, 0), build_command(TRIGGER, 9), build_waypoint(500, 0)
    before = build_plan(
        build_take_off(), *items, build_waypoint(500, 400), build_command(JUMP, 2, 2)
    )
    repair, after = repair_and_reload(tmp_path, before, build_point_zone(300, 0, 20))
    assert flatten_items(after)[-1]["params"][0] == 2
    assert repair.coverage.lost_metres == pytest.approx(56.5, abs=0.5)
    repair, _ = repair_and_reload(tmp_path, before, build_point_zone(300, 200, 20))
    assert repair.mission is None
    assert repair.problems[0].startswith("item 3 (DO_SET_CAM_TRIGG_DIST) would stay on")


def test_only_a_changed_survey_becomes_simple_items(tmp_path):
    items = build_lines(4)
    before = build_plan(build_take_off(), build_survey(*items[:8]), build_survey(*items[8:]))
    zones = build_point_zone(50, 50, 10), build_point_zone(300, 195, 10)
    repair, after = repair_and_reload(tmp_path, before, *zones)
    (survey,) = (node for node in after["mission"]["items"] if node["type"] == "ComplexItem")
    assert [node["params"] for node in survey["TransectStyleComplexItem"]["Items"]] == [
        node["params"] for node in items[:8]
    ]
    assert any("items 10 to 17 is written as simple items" in note for note in repair.notes)


@pytest.mark.parametrize(("item_count", "is_safe"), [(500, True), (1000, False)])
def test_repair_past_the_item_limit_is_reported(tmp_path, item_count, is_safe):
    padding = [build_command(PHOTOGRAPH) for _ in range(item_count - 3)]
    before = build_line_plan(*padding, firmware_type=PX4)
    repair, _ = repair_and_reload(tmp_path, before, build_point_zone(300, 0, 20))
    assert (repair.mission is not None) == is_safe
    assert "items; PX4 stores 500" in (repair.warnings if is_safe else repair.problems)[0]


@pytest.mark.parametrize("seed", range(8))
def test_random_commands_keep_their_positions(tmp_path, seed):
    rng, items = random.Random(seed), []
    choices = [(TRIGGER, 9), (TRIGGER, 0), (GRIPPER, 1, 0), (PHOTOGRAPH,)]
    points = [(rng.uniform(-400, 400), rng.uniform(-400, 400)) for _ in range(8)]
    for point in points:
        items += [build_waypoint(*point), build_command(*rng.choice(choices))]
    before = build_plan(build_take_off(), *items, build_command(TRIGGER), build_command(RTL))
    centres = [shapely.LineString(pair).centroid for pair in pairwise(points)]
    waypoints = shapely.MultiPoint([(0, 0), *points])
    zones = [build_point_zone(*p.coords[0], 20) for p in centres if p.distance(waypoints) > 40]
    _, after = repair_and_reload(tmp_path, before, *zones)
    for command in (GRIPPER, PHOTOGRAPH):
        old, new = (
            sorted(x.expected for x, _ in locate_commands(plan, command))
            for plan in (before, after)
        )
        assert new == old
    assert (read_lines(after)[0] - read_lines(before)[0].buffer(0.1)).is_empty
