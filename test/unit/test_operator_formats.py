"""Zone and mission files: formats, encodings, corrupted input, and geodesy."""

import copy
import json
import math
import random
from datetime import datetime

import numpy as np
import pyproj
import pytest
import shapely

from support.mission_builders import (
    GEOD,
    HOME,
    build_command,
    build_plan,
    build_point_zone,
    build_polygon_zone,
    build_rectangle_ring,
    build_survey,
    build_waypoint,
    convert_to_lat_lon,
    flatten_items,
    write_json,
)
from uav_rl_planner import InputError, Rules, Scenario, check_mission, load_mission, save_mission
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.route import Route

MISSION = build_plan(
    build_waypoint(0, 0, 40, 22),
    build_command(178, 1, 4, None),
    build_survey(build_waypoint(400, 0), build_command(177, 1, 1)),
)


def load_zones(tmp_path, document, **rules):
    """Return a world with the zones near MISSION, and the notes on them."""
    path = write_json(tmp_path / "zones.json", document)
    context = MissionContext(
        load_mission(write_json(tmp_path / "in.plan", MISSION)), Rules(zones=[path], **rules)
    )
    return context.build_world([shapely.box(-2000, -2000, 2000, 2000)]), context.airspace.notes


def build_ed269(restriction="PROHIBITED", applicability=({"permanent": "YES"},), **limits):
    circle = {"type": "Circle", "center": convert_to_lat_lon(200, 0)[::-1], "radius": 50}
    volume = {
        "uomDimensions": "M",
        "lowerLimit": 0,
        "lowerVerticalReference": "AGL",
        "upperLimit": 120,
    }
    volume |= {"upperVerticalReference": "AGL", "horizontalProjection": circle, **limits}
    zone = {"identifier": "A1", "name": "Réserve", "restriction": restriction, "geometry": [volume]}
    return {"features": [zone | {"applicability": list(applicability)}]}


def build_ed318(**properties):
    layer = {
        "upper": 99999,
        "upperReference": "AGL",
        "lower": 700,
        "lowerReference": "AMSL",
        "uom": "m",
    }
    point = {
        "type": "Point",
        "coordinates": convert_to_lat_lon(200, 0)[::-1],
        "extent": {"subType": "Circle", "radius": 50},
    }
    low_polygon = {
        "type": "Polygon",
        "coordinates": [build_rectangle_ring(0, 100, 50, 150)],
        "layer": layer | {"lower": 0},
    }
    geometry = {"type": "GeometryCollection", "geometries": [point | {"layer": layer}, low_polygon]}
    names = [{"text": "Hôpital", "lang": "fr"}, {"text": "Hospital", "lang": "en-GB"}]
    properties = {"name": names, "type": "REQ_AUTHORIZATION", **properties}
    return {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": geometry, "properties": properties}],
    }


@pytest.mark.parametrize(
    ("limits", "flat", "expected_heights", "expected_note"),
    [
        ({}, True, (-math.inf, 120), ""),
        ({}, False, (-math.inf, math.inf), "AGL requires terrain"),
        (
            {"uomDimensions": "FT", "lowerLimit": 100, "upperLimit": "400"},
            True,
            (30.48, 121.92),
            "radius",
        ),
        ({"upperLimit": 750, "upperVerticalReference": "AMSL"}, False, (-math.inf, 150), ""),
        ({"upperLimit": 750, "upperVerticalReference": "WGS84"}, False, (-math.inf, 260), ""),
        (
            {"uomDimensions": "FL"},
            True,
            (-math.inf, math.inf),
            "height unit: expected m or ft, got 'FL'",
        ),
        ({"uomDimensions": None}, True, (-math.inf, math.inf), "unit"),
        (
            {"upperLimit": "120 ft"},
            True,
            (-math.inf, math.inf),
            "ceiling: '120 ft' contradicts the unit 'M'",
        ),
        (
            {"lowerLimit": 200},
            True,
            (-math.inf, math.inf),
            "floor (200 m) must be less than ceiling (120 m)",
        ),
    ],
)
def test_height_limits_are_converted_or_unbounded_with_a_note(
    tmp_path, limits, flat, expected_heights, expected_note
):
    world, notes = load_zones(tmp_path, build_ed269(**limits), flat=flat)
    (zone,) = world.zones
    assert (zone.floor, zone.ceiling) == pytest.approx(expected_heights)
    assert (zone.name, zone.center, zone.radius) == (
        "Réserve",
        pytest.approx((200, 0), abs=1e-3),
        pytest.approx(50),
    )
    assert expected_note in notes[0] if expected_note else notes == []


def test_ed318_layers_and_names(tmp_path):
    world, _ = load_zones(tmp_path, build_ed318())
    actual = [(zone.name, zone.floor, zone.ceiling) for zone in world.zones]
    assert actual == [("Hospital", 100, math.inf), ("Hospital", -math.inf, math.inf)]


def test_unrestricted_and_allowed_zones_are_ignored_and_counted(tmp_path):
    for document, rules in (
        (build_ed269("NO_RESTRICTION"), {}),
        (build_ed318(type="NO_RESTRICTION"), {}),
        (build_ed269(), {"allow": ["A1"]}),
    ):
        world, notes = load_zones(tmp_path, document, **rules)
        assert (world.zones, notes[0][:8]) == ((), "ignored,")


@pytest.mark.parametrize(
    ("at", "is_active"),
    [
        (None, True),
        ("2090-06-03T21:00Z", True),  # A Saturday; the period starts within the flight's two hours.
        ("2090-06-04T00:30Z", True),  # Past midnight.
        ("2090-06-04T03:30+02:00", False),
        ("2090-06-05T22:30Z", False),
        ("2091-06-02T22:30Z", False),
    ],
)
def test_active_times(tmp_path, at, is_active):
    schedule = [{"day": ["SAT"], "startTime": "22:00:00.00Z", "endTime": "01:00:00.00Z"}]
    period = {
        "permanent": "NO",
        "startDateTime": "2090-01-01T00:00:00Z",
        "endDateTime": "2090-12-31T00:00:00Z",
    }
    world, _ = load_zones(
        tmp_path, build_ed269(applicability=[period | {"schedule": schedule}]), at=at
    )
    assert bool(world.zones) == is_active


@pytest.mark.parametrize("end", ["2001-01-01T00:00:00", "01/02/2001", 2001])
def test_zone_with_ambiguous_time_is_active(tmp_path, end):
    world, notes = load_zones(
        tmp_path, build_ed269(applicability=[{"endDateTime": end}]), at=datetime(2090, 1, 1)
    )
    assert world.zones
    assert "treated as active" in notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_holes_multipolygons_and_self_crossing_outlines_cover_expected_area(tmp_path, seed):
    rng = np.random.default_rng(seed)
    holes = [
        (x, y, x + 80, y + 90)
        for x, y in rng.uniform(0, 20, (3, 2)) + np.array([(-200, -200), (0, 0), (0, 120)])
    ]
    parts = [
        [
            build_rectangle_ring(-300, -300, 300, 300),
            *(build_rectangle_ring(*hole) for hole in holes),
        ],
        [build_rectangle_ring(400, -9000, 90000, 9000)],
    ]
    self_crossing_ring = [
        build_rectangle_ring(-600, 0, -400, 200)[index] for index in (0, 2, 1, 3, 0)
    ]
    multipolygon = {
        "type": "Feature",
        "geometry": {"type": "MultiPolygon", "coordinates": parts},
        "properties": None,
    }
    world, notes = load_zones(
        tmp_path, {"features": [multipolygon, build_polygon_zone(self_crossing_ring)]}, clearance=0
    )
    expected_area = shapely.box(-300, -300, 300, 300) - shapely.union_all(
        [shapely.box(*hole) for hole in holes]
    )
    expected_area |= shapely.make_valid(
        shapely.Polygon([(-600, 0), (-400, 200), (-400, 0), (-600, 200)])
    )
    for x, y in rng.uniform(-700, 350, (300, 2)):
        separation = world.compute_zone_separations(Route([(x, y, 40, 0)])).min()
        expected_separation = min(expected_area.distance(shapely.Point(x, y)), 390 - x)
        assert min(max(separation, 0), 390 - x) == pytest.approx(expected_separation, abs=0.1)
    assert world.compute_zone_separations(Route([(1500, 0, 40, 0)])).min() < 0
    assert "crosses itself" in notes[0]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            {
                "features": [
                    build_point_zone(0, 0, 9)
                    | {"geometry": {"type": "Point", "coordinates": HOME[:2]}}
                ]
            },
            "swapped",
        ),
        ({"features": [build_polygon_zone([[40, 120], [41, 120], [41, 121]])]}, "swapped"),
        (
            {
                "features": [
                    build_polygon_zone([[2600000, 1200000], [2600100, 1200000], [2600100, 1200100]])
                ]
            },
            "WGS 84 degrees",
        ),
        ({"crs": {"properties": {"name": "site grid"}}, "features": []}, "crs: .*site grid"),
        ({"features": [build_point_zone(0, 0, "500 rods")]}, "zone 1: radius"),
        ({"features": [build_point_zone(0, 0, None)]}, "radius: expected .*got none"),
        ({"type": "LineString", "coordinates": build_rectangle_ring(0, 0, 9, 9)[:4]}, "LineString"),
        ({"features": [build_polygon_zone([[8, 46], [8, "x"], [9, 47]])]}, r"got \[8, 'x'\]"),
        ({"features": [{"type": "Feature", "geometry": None}]}, "geometry: expected .*got None"),
        (MISSION, "not GeoJSON"),
    ],
)
def test_invalid_zone_file_error_names_the_cause(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        load_zones(tmp_path, document)


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        (0, "x", "line 2: index: expected a number, got 'x'"),
        (3, "16.5", "line 2: command: expected an integer, got '16.5'"),
        (8, "46,8", "line 2: latitude: expected a number with a decimal point, got '46,8'"),
        (10, "inf", "line 2: altitude: expected a finite number or NaN, got 'inf'"),
    ],
)
def test_waypoint_list_error_names_column_and_value(tmp_path, column, text, message):
    row = [*map(str, (0, 0, 0, 16, 0, 0, 0, 0, *HOME, 1))]
    row[column] = text
    (path := tmp_path / "in.waypoints").write_text("QGC WPL 110\n" + "\t".join(row))
    with pytest.raises(InputError, match=message):
        load_mission(path)


def test_input_over_a_size_limit_is_rejected(tmp_path):
    with (oversized := tmp_path / "oversized.json").open("wb") as file:
        file.truncate(2**30)
    (deep := tmp_path / "deep.json").write_text("[" * 100_000)
    mission = write_json(tmp_path / "in.plan", MISSION)
    for path in (oversized, deep):
        with pytest.raises(InputError, match="limit"):
            check_mission(mission, Rules(zones=[path], flat=True))
    for items in (
        [build_command(206)] * 10_001,
        [build_waypoint(300_000, 0)],
        [build_waypoint(9, 9), *[build_command(177, 1, 999)] * 300],
    ):
        with pytest.raises(InputError, match="limit"):
            check_mission(write_json(mission, build_plan(*items)), Rules(flat=True))


def quote_numbers(value):
    if isinstance(value, dict):
        return {key: quote_numbers(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [quote_numbers(child) for child in value]
    return (
        repr(float(value)).removesuffix(".0")
        if isinstance(value, int | float) and not isinstance(value, bool)
        else value
    )


def test_encoding_suffix_case_and_quoted_numbers_do_not_change_the_audit(tmp_path):
    def audit_files(transform, encoding, suffixes):
        paths = [tmp_path / f"Überflug{suffix}" for suffix in suffixes]
        for path, document in zip(paths, (MISSION, build_ed269()), strict=True):
            text = json.dumps(transform(document), indent=1, ensure_ascii=False)
            path.write_bytes(("\r\n" + text.replace("\n", "\r\n\r\n")).encode(encoding))
        return check_mission(paths[0], Rules(zones=paths[1:], flat=True)).to_json()

    expected = audit_files(lambda document: document, "utf-8", (".plan", ".json"))
    assert expected["violations"][0]["zone"] == "Réserve"
    assert audit_files(quote_numbers, "utf-8-sig", (".PLAN", ".GEOJSON")) == expected
    assert audit_files(quote_numbers, "utf-16", (".Plan", ".txt")) == expected


CORRUPT_VALUES = (
    None,
    "",
    "x",
    [],
    {},
    [[]],
    [1],
    -1,
    0,
    1e308,
    10**400,
    math.nan,
    math.inf,
    True,
    [{}],
)


def corrupt_document(document, rng):
    """Return a copy with one value replaced or removed, and whether it may still be valid."""
    node = document = json.loads(json.dumps(document))
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.88):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
        return document, isinstance(node, list)
    node[key] = value = copy.deepcopy(rng.choice(CORRUPT_VALUES))
    return document, value in (0, -1, 1, 1e308, [])


@pytest.mark.parametrize("seed", range(8))
def test_corrupted_mission_is_rejected_or_read_completely(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "in.plan"
    for _ in range(80):
        try:
            audit = check_mission(
                write_json(path, corrupt_document(MISSION, rng)[0]), Rules(flat=True)
            )
        except InputError as error:
            assert "in.plan" in str(error)
            continue
        assert len(audit.mission.items) == len(flatten_items(json.loads(path.read_text())))
        save_mission(audit.mission, tmp_path / "copy.plan")
        assert repr(load_mission(tmp_path / "copy.plan").items) == repr(audit.mission.items)


@pytest.mark.parametrize("seed", range(8))
def test_corrupted_zone_is_rejected_or_still_enforced(tmp_path, seed):
    rng, mission = random.Random(seed), write_json(tmp_path / "in.plan", MISSION)
    geojson = {
        "features": [
            build_polygon_zone(
                build_rectangle_ring(100, -50, 300, 50),
                build_rectangle_ring(110, 20, 120, 30),
                name="a",
            )
        ]
    }
    layered = build_ed318()
    layered["features"][0]["geometry"]["geometries"][0]["layer"]["lower"] = 620
    for _ in range(80):
        document, may_be_valid = corrupt_document(
            rng.choice([build_ed269(), layered, geojson]), rng
        )
        rules = Rules(zones=[write_json(tmp_path / "zones.json", document)], flat=True)
        try:
            assert check_mission(mission, rules).violations or may_be_valid, document
        except InputError as error:
            assert "zones.json" in str(error)


@pytest.mark.parametrize("seed", range(5))
def test_missions_round_trip_through_both_formats(tmp_path, seed):
    rng = random.Random(seed)
    waypoints = [
        build_waypoint(
            rng.uniform(-9e3, 9e3),
            rng.uniform(-9e3, 9e3),
            rng.uniform(5, 99),
            frame=rng.choice([0, 3]),
        )
        for _ in range(9)
    ]
    commands = [
        build_command(
            rng.choice([178, 205, 2000]),
            *(rng.choice([None, 0, rng.uniform(-9, 9)]) for _ in range(7)),
        )
        for _ in range(9)
    ]
    original = load_mission(
        write_json(
            tmp_path / "a.plan",
            build_plan(*rng.sample(waypoints + commands, 18), build_command(177, 4, 2)),
        )
    )
    save_mission(original, tmp_path / "b.waypoints")
    save_mission(load_mission(tmp_path / "b.waypoints"), tmp_path / "c.plan")
    reloaded = load_mission(tmp_path / "c.plan")
    rows = [
        [(item.command, item.frame, *item.params, *item[3:]) for item in mission.items]
        for mission in (original, reloaded)
    ]
    np.testing.assert_allclose(*rows, rtol=1e-11)
    assert reloaded.home == original.home


@pytest.mark.parametrize("origin", [(47.0, 8.0), (-16.8, 179.9), (80.0, -20.0), (0.0, -180.0)])
def test_geodesy_agrees_with_geodesics_at_100_km(origin):
    projection = LocalProjection(*origin, 100.0)
    reference = pyproj.Proj(proj="aeqd", lat_0=origin[0], lon_0=origin[1], datum="WGS84")
    for bearing in range(0, 360, 15):
        lon, lat, _ = GEOD.fwd(origin[1], origin[0], bearing, 100_000)
        position = projection.convert_wgs84_to_local(lat, lon, 150)
        assert position == pytest.approx((*reference(lon, lat), 50), abs=0.001)
        round_trip = projection.convert_local_to_wgs84(position)
        assert GEOD.inv(lon, lat, round_trip[1], round_trip[0])[2] < 0.001
        next_lon, next_lat, _ = GEOD.fwd(lon, lat, 70, 1000)
        assert math.dist(
            position, next_position := projection.convert_wgs84_to_local(next_lat, next_lon, 150)
        ) == pytest.approx(1000, abs=0.1)
        ned = 1000 * math.cos(math.radians(70)), 1000 * math.sin(math.radians(70)), 0
        assert projection.convert_ned_velocity_to_local(lat, lon, ned) == pytest.approx(
            np.subtract(next_position, position), abs=0.2
        )


def test_scenario_accepts_positions_in_degrees():
    def build_position(x, y, **height):
        return dict(zip(("lat", "lon"), convert_to_lat_lon(x, y), strict=True)) | height

    zone = {
        "type": "polygon",
        "vertices": [build_position(100, -50), build_position(200, -50), [150, 50]],
    }
    scenario = Scenario.model_validate(
        {
            "start": build_position(0, 0, alt=640),
            "goals": [build_position(400, 30, z=650)],
            "threats": [zone],
        }
    )
    assert np.allclose([scenario.start, *scenario.goals], [[0, 0, 640], [400, 30, 650]], atol=1e-3)
    assert scenario.threats[0].vertices[1] == pytest.approx([200, -50], abs=1e-3)
    with pytest.raises(ValueError, match=r"goals\[0\].*swapped"):
        scenario.changed(goals=[{"lat": HOME[1], "lon": HOME[0]}])


def test_outline_with_many_crossings_becomes_its_convex_hull(tmp_path):
    vertices = np.random.default_rng(0).uniform(100, 400, (200, 2))
    outline = [list(convert_to_lat_lon(x, y)[::-1]) for x, y in vertices]
    world, notes = load_zones(tmp_path, {"features": [build_polygon_zone(outline)]}, clearance=0)
    (zone,) = world.zones
    expected = shapely.MultiPoint(vertices).convex_hull
    assert shapely.Polygon(zone.outline + zone.center).hausdorff_distance(expected) < 0.1
    assert "convex hull" in notes[0]


def test_long_outline_with_one_crossing_keeps_its_concavity(tmp_path):
    angles = np.linspace(0.5, 2 * np.pi - 0.5, 2000)
    vertices = [(100, 0), *(100 + 500 * np.cos(angles) + 500j * np.sin(angles)).view("2f8")]
    vertices[500], vertices[503] = vertices[503], vertices[500]
    vertices[501] = vertices[501] * 1.01
    outline = [list(convert_to_lat_lon(x, y)[::-1]) for x, y in vertices]
    world, notes = load_zones(tmp_path, {"features": [build_polygon_zone(outline)]}, clearance=0)
    assert "crosses itself" in notes[0]
    assert world.compute_zone_separations(Route([(400, 0, 40, 0)])).min() > 100
    assert world.compute_zone_separations(Route([(-200, 0, 40, 0)])).min() < 0


@pytest.mark.parametrize("end_x", [100, 300])
def test_outline_without_area_is_enforced(tmp_path, end_x):
    outline = [list(convert_to_lat_lon(x, 0)[::-1]) for x in (100, end_x, 100, 100)]
    world, notes = load_zones(tmp_path, {"features": [build_polygon_zone(outline)]}, clearance=5)
    assert world.compute_zone_separations(Route([(end_x, 0, 40, 0)])).min(initial=0) < -4.9
    assert "covers everything that it encloses" in notes[0]
