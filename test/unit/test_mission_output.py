"""A mission's explicit coordinates, autopilot, tags and structure scans, read and written."""

import json
import math
import random
from dataclasses import replace

import pytest

from support.mission_builders import (
    HOME,
    build_command,
    build_plan,
    build_waypoint,
    convert_to_lat_lon,
    convert_to_local_xy,
    write_json,
)
from uav_rl_planner import InputError, load_mission, save_mission
from uav_rl_planner.formats.explicit_coordinates import fill_coordinates
from uav_rl_planner.formats.mission import Mission, RallyPoint
from uav_rl_planner.formats.mission_file import can_copy_source
from uav_rl_planner.formats.mission_item import Command, MissionItem, format_command_name

LAUNCH, NORTH, EAST, UNSET = HOME[:2], (46.801, 8.2), (46.8, 8.201), (0, 0)
SQUARE = [(100, 0), (100, 40), (140, 40), (140, 0)]  # Clockwise.


def build_item(command, coordinates=UNSET, altitude=0, frame=3):
    return MissionItem(command, frame, (0, 0, 0, 0), *coordinates, altitude)


def build_jump(target_index, repeat_count=1):
    return MissionItem(Command.JUMP, 2, (target_index, repeat_count, 0, 0))


def fill_items(*items, autopilot="ardupilot"):
    mission = fill_coordinates(Mission("test", items, HOME, autopilot=autopilot))
    return [((item.lat, item.lon), item.alt) for item in mission.items]


def load_plan(tmp_path, *nodes, firmware_type=12, **overrides):
    document = build_plan(*nodes, **overrides)
    document["mission"]["firmwareType"] = firmware_type
    return load_mission(write_json(tmp_path / "in.plan", document))


def save_and_load(mission, path):
    save_mission(mission, path)
    return load_mission(path)


@pytest.mark.parametrize(("autopilot", "expected"), [("ardupilot", LAUNCH), ("px4", NORTH)])
def test_only_px4_flies_to_the_position_of_a_takeoff(autopilot, expected):
    items = build_item(22, NORTH, 20), build_item(19, (math.nan, math.nan), 30)
    assert fill_items(*items, autopilot=autopilot) == [(NORTH, 20), (expected, 30)]


def test_zero_altitude_is_filled_only_where_arducopter_keeps_its_altitude():
    items = build_item(22, UNSET, 20), build_item(82, NORTH), build_item(31, EAST), build_item(21)
    assert fill_items(*items) == [(LAUNCH, 20), (NORTH, 20), (EAST, 0), (EAST, 0)]
    assert fill_items(*items, autopilot="px4")[1] == (NORTH, 0)


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([build_item(18, NORTH, 30), build_item(16)], (UNSET, 30)),
        ([build_item(16, NORTH, 30, frame=10), build_item(16, EAST)], (EAST, 0)),
        ([build_item(16, NORTH, 30), build_item(92), build_item(16)], (UNSET, 0)),
        ([build_item(16, NORTH, 30), build_item(22, UNSET, 10), build_item(16)], (NORTH, 0)),
    ],
    ids=["circle", "terrain frame", "guided", "second take-off"],
)
def test_value_that_is_only_known_in_flight_stays_unset(items, expected):
    assert fill_items(build_item(22, UNSET, 20), *items)[-1] == expected


def test_filling_never_changes_the_flight_of_a_random_mission():
    def trace_flight(items):
        position, index, track = (LAUNCH, 0), 0, []
        repeats = [item.params[1] for item in items]
        while index < len(items):
            item, index = items[index], index + 1
            if item.command != Command.JUMP:
                has_position = item.has_coordinates and item.command != Command.TAKEOFF
                position = item[3:5] if has_position else position[0], item.alt or position[1]
                track.append(position)
            elif repeats[index - 1]:
                repeats[index - 1] -= 1
                index = item.params[0]
        return track

    generator, filled_count = random.Random(0), 0
    for _ in range(300):
        items = [build_item(22, generator.choice([UNSET, EAST]), 20)] + [
            build_jump(generator.randint(1, 8), generator.randint(0, 2))
            if generator.random() < 0.15
            else build_item(
                16, generator.choice([UNSET, NORTH, EAST]), generator.choice([0, 9, 30])
            )
            for _ in range(8)
        ]
        mission = fill_coordinates(Mission("test", items, HOME, autopilot="ardupilot"))
        assert trace_flight(mission.items) == trace_flight(items)
        assert fill_coordinates(mission) is mission
        if all(item.command != Command.JUMP for item in items):
            assert all(item.has_coordinates and item.alt for item in mission.items)
            filled_count += 1
    assert filled_count > 50


@pytest.mark.parametrize("suffix", [".plan", ".mission", ".waypoints"])
@pytest.mark.parametrize("has_home", [True, False])
def test_written_mission_has_explicit_coordinates(tmp_path, suffix, has_home):
    (source := tmp_path / "in.waypoints").write_text(
        "QGC WPL 110\n"
        f"0 1 0 16 0 0 0 0 {'46.8 8.2 600' if has_home else '0 0 0'} 1\n"
        "1 0 3 22 0 0 0 0 0 0 20 1\n2 0 3 16 0 0 0 0 0 0 30 1\n"
        "3 0 0 16 0 0 0 0 46.801 8.2 0 1\n4 0 3 21 0 0 0 0 0 0 0 1\n"
    )
    mission = load_mission(source)
    assert not can_copy_source(mission, source)
    saved = save_and_load(mission, tmp_path / f"out{suffix}")
    # Without home, a climb in place must not become a flight to the assumed home.
    start = [LAUNCH, LAUNCH] if has_home else [NORTH, UNSET]
    assert [item[3:5] for item in saved.items] == [*start, NORTH, NORTH]
    assert [(item.alt, item.frame) for item in saved.items] == [(20, 3), (30, 3), (30, 3), (0, 3)]
    assert (saved.autopilot, saved.is_home_assumed) == ("ardupilot", not has_home)
    assert can_copy_source(saved, tmp_path / f"copy{suffix}")


def test_filled_altitude_is_the_one_that_the_editor_shows(tmp_path):
    waypoint = build_waypoint(0, 90, 0, frame=0) | {"Altitude": 0, "AltitudeMode": 2}
    mission = load_plan(tmp_path, build_waypoint(0, 0, 20, 22), waypoint, firmware_type=3)
    node = save_and_load(mission, tmp_path / "out.plan").source_document["mission"]["items"][1]
    assert (node["Altitude"], node["AltitudeMode"], node["frame"]) == (20, 1, 3)


@pytest.mark.parametrize(("firmware_type", "expected"), [(3, "ardupilot"), (12, "px4"), (0, "px4")])
def test_firmware_type_selects_the_autopilot(tmp_path, firmware_type, expected):
    mission = load_plan(tmp_path, build_waypoint(0, 90), firmware_type=firmware_type)
    assert mission.autopilot == expected
    assert ("PX4 is assumed" in str(mission.notes)) == (firmware_type == 0)
    for autopilot, expected_type in (("ardupilot", 3), ("px4", 12)):
        replaced, path = replace(mission, autopilot=autopilot), tmp_path / "out.plan"
        assert can_copy_source(replaced, path) == (firmware_type == expected_type)
        save_mission(replaced, path)
        assert json.loads(path.read_text())["mission"]["firmwareType"] == expected_type


@pytest.mark.parametrize("suffix", [".plan", ".waypoints"])
def test_tagged_jump_keeps_its_tag(tmp_path, suffix):
    nodes = build_command(600, 7), build_waypoint(0, 90), build_command(601, 7, 2)
    mission = load_plan(tmp_path, *nodes).edit_items({0: [build_item(16, EAST, 30)]})
    jump = save_and_load(mission, tmp_path / f"out{suffix}").items[-1]
    assert (jump.command, jump.params[:2], jump.is_tagged_jump) == (Command.JUMP, (1, 2), True)


def test_rally_points_have_their_frame(tmp_path):
    points = [[*NORTH, 20], {"coordinate": [*EAST, 610], "frame": 0}]
    mission = load_plan(tmp_path, build_waypoint(0, 90), rallyPoints={"points": points})
    assert mission.rally_points == [RallyPoint(*NORTH, 20, 3), RallyPoint(*EAST, 610, 0)]


def test_altitude_that_awaits_terrain_data_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"item 1: altitude: .*terrain data"):
        load_plan(tmp_path, build_waypoint(0, 90, None, frame=0) | {"AltitudeMode": 3})


def test_position_with_one_missing_coordinate_is_not_read_as_unset(tmp_path):
    mission = load_plan(tmp_path, build_command(16, 0, 0, 0, 0, None, 8.2, 30) | {"frame": 3})
    with pytest.raises(InputError, match=r"item 1: expected both .*got nan and 8\.2"):
        mission.validate_support()


def test_first_row_with_an_unknown_command_is_home(tmp_path):
    (path := tmp_path / "in.waypoints").write_text(
        "QGC WPL 110\n0 1 0 3 0 0 0 0 46.8 8.2 600 1\n1 0 0 16 0 0 0 0 46.801 8.2 650 1\n"
    )
    mission = load_mission(path)
    assert (mission.home, len(mission.items)) == (HOME, 1)


def test_position_without_a_frame_is_above_sea_level_and_a_local_frame_is_invalid():
    item = build_item(22, NORTH, 650, frame=2)
    assert (item.find_error(), item.altitude_frame) == ("", 0)
    assert item._replace(frame=1).find_error().endswith("got 1")


def test_command_name_has_its_number():
    assert format_command_name(Command.SPLINE_WAYPOINT) == "NAV_SPLINE_WAYPOINT (MAV_CMD 82)"
    assert format_command_name(9999) == "an unknown command (MAV_CMD 9999)"


def build_scan(corners=SQUARE, **overrides):
    return {
        "type": "ComplexItem",
        "complexItemType": "StructureScan",
        "version": 3,
        "CameraCalc": {
            "AdjustedFootprintFrontal": 20,
            "AdjustedFootprintSide": 8,
            "DistanceToSurface": 10,
        },
        "EntranceAltitude": 60,
        "GimbalPitch": -15,
        "Layers": 2,
        "ScanBottomAlt": 15,
        "StartFromTop": True,
        "StructureHeight": 50,
        "polygon": [list(convert_to_lat_lon(x, y)) for x, y in corners],
    } | overrides


@pytest.mark.parametrize(
    ("overrides", "corners", "altitudes"),
    [
        ({}, [(90, -10), (90, 50), (150, 50), (150, -10)], [40, 20]),
        (
            {"StartFromTop": False, "corners": SQUARE[::-1]},
            [(130, 10), (130, 30), (110, 30), (110, 10)],
            [25, 45],
        ),
    ],
)
def test_structure_scan_is_flown_in_layers(tmp_path, overrides, corners, altitudes):
    items = load_plan(tmp_path, build_scan(**overrides)).items
    layer_commands = [16, 206, 16, 16, 16, 16, 206]
    assert [item.command for item in items] == [16, 196, *layer_commands * 2, 197, 16]
    assert (items[1].lat, items[1].alt, items[3].params[0], items[8].params[0]) == (-15, 90, 8, 0)
    layers = [(*corner, altitude) for altitude in altitudes for corner in (*corners, corners[0])]
    expected = [(*corners[0], 60), *layers, (*corners[0], 60)]
    actual = [(*convert_to_local_xy(*item[3:5]), item.alt) for item in items if item.command == 16]
    assert actual == [pytest.approx(position, abs=0.01) for position in expected]


@pytest.mark.parametrize(("index", "expected_scan_count"), [(1, 2), (5, 1), (19, 2), (20, 1)])
def test_only_a_changed_structure_scan_is_expanded(tmp_path, index, expected_scan_count):
    scans = build_scan(), build_scan(EntranceAltitude=70)
    mission = load_plan(tmp_path, build_waypoint(0, 0, 20, 22), *scans, build_command(177, 1, 1))
    edited = mission.edit_items({index: [build_item(16, EAST, 30)]})
    saved = save_and_load(edited, tmp_path / "out.plan")
    assert str(saved.items) == str(
        save_and_load(replace(edited, source_document=None), tmp_path / "out.plan").items
    )
    nodes = saved.source_document["mission"]["items"]
    assert sum(node in scans for node in nodes) == expected_scan_count


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 2}, "version 2 .*expected version 3"),
        ({"Layers": 3}, "Layers: expected 2, .*got 3"),
        ({"Layers": 4_500, "StructureHeight": 90_000}, "limit of 10,000 items"),
        ({"corners": [*SQUARE, SQUARE[0]]}, "vertex 1 is repeated"),
        ({"corners": SQUARE[:2]}, "polygon"),
        ({"CameraCalc": {}}, "AdjustedFootprintFrontal"),
    ],
)
def test_invalid_structure_scan_error_names_the_cause(tmp_path, overrides, message):
    with pytest.raises(InputError, match=f"item 1: .*{message}"):
        load_plan(tmp_path, build_scan(**overrides))
