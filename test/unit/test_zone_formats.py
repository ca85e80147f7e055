"""Zone files: units, unusable features, validity periods, and the formats other than JSON."""

import math
import random
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pyproj
import pytest
import shapely

from support.mission_builders import (
    GEOD,
    HOME,
    build_plan,
    build_point_zone,
    build_polygon_zone,
    build_rectangle_ring,
    build_waypoint,
    convert_to_lat_lon,
    write_json,
    write_zone_file,
)
from uav_rl_planner import InputError, Rules, Scenario, check_mission, repair_mission
from uav_rl_planner.formats import geozone_formats, geozone_gdal
from uav_rl_planner.formats.airspace import Airspace
from uav_rl_planner.formats.mission import RallyPoint

WINDOW = datetime(2090, 6, 1, 9, tzinfo=UTC), datetime(2090, 6, 1, 11, tzinfo=UTC)
RING = build_rectangle_ring(100, -50, 300, 50)
RECTANGLE = shapely.box(100, -50, 300, 50)
UNBOUNDED = -math.inf, math.inf
HEIGHTS = {"floor": 30, "ceiling": 90, "unit": "m", "reference": "AGL"}


def load_zones(*paths, allow=(), home=HOME):
    """Return the zones within 3 km of `home`, over flat ground, and their Airspace."""
    scenario = Scenario.model_validate(
        {
            "origin": dict(zip(("lat", "lon", "alt"), home, strict=True)),
            "area": {"min": [-3000, -3000], "max": [3000, 3000]},
            "terrain": {"flat": True},
        }
    )
    airspace = Airspace(paths, scenario, WINDOW, allow)
    return airspace.find_nearby_zones([shapely.box(-3000, -3000, 3000, 3000)], 0), airspace


def load_features(tmp_path, *features, **options):
    return load_zones(write_zone_file(tmp_path / "zones.json", *features), **options)


def load_text(tmp_path, text, encoding="utf-8", **options):
    (path := tmp_path / "zones.dat").write_bytes(text.encode(encoding))
    return load_zones(path, **options)


def compute_area(zones):
    return shapely.union_all([shapely.Polygon(zone.outline + zone.center) for zone in zones])


def assert_area(zones, expected, tolerance=0.05):
    area = compute_area(zones)
    assert area.buffer(tolerance).contains(expected)
    assert expected.buffer(tolerance).contains(area)


def write_archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("radius", "properties", "expected"),
    [
        (5, {"unit": "km"}, 5000),
        (5, {"units": "Kilometers"}, 5000),
        (3, {"radius_unit": "NM", **HEIGHTS}, 5556),
        (100, {"radiusUnit": "ft"}, 30.48),
        (100, {"unit": "ft"}, 100),
        (None, {"RADIUS_KM": 2}, 2000),
        (500, {"radius_km": 2}, 2000),
        ("1.5 mi", {}, 2414.016),
        (50, {"business_unit": "north"}, 50),
    ],
)
def test_radius_is_converted_from_its_unit(tmp_path, radius, properties, expected):
    (zone,), _ = load_features(tmp_path, build_point_zone(0, 0, radius, **properties))
    assert zone.radius == pytest.approx(expected)


@pytest.mark.parametrize(
    "properties", [{"unit": "rods"}, {"distance_unit": "km"}, {"unit": "m", "units": "km"}]
)
def test_ambiguous_radius_unit_is_rejected_within_its_largest_radius(tmp_path, properties):
    with pytest.raises(InputError, match=r"zone 2: .*unit"):
        load_features(
            tmp_path, build_polygon_zone(RING), build_point_zone(50_000, 0, 30, **properties)
        )


@pytest.mark.parametrize(
    ("properties", "expected_heights", "expected_note"),
    [
        (HEIGHTS | {"layer": "airspace"}, (30, 90), ""),
        ({"CEILING": 400, "UNIT": "Feet", "Reference": "sfc"}, (-math.inf, 121.92), ""),
        (HEIGHTS | {"floor_unit": "ft"}, (9.144, 90), ""),
        (HEIGHTS | {"flower": 1, "relevant": 2, "alternate": 3, "max_alt": None}, (30, 90), ""),
        (HEIGHTS | {"elevation": 410}, (30, 90), "properties not used: elevation=410"),
        ({"CEILING": 400, "UNIT": "Feet"}, UNBOUNDED, "not used: CEILING=400, UNIT='Feet'"),
        ({"maxAltitude": 60}, UNBOUNDED, "maxAltitude=60"),
        (HEIGHTS | {"vertical_units": "ft"}, UNBOUNDED, "vertical_units='ft'"),
        (HEIGHTS | {"upper": 400}, UNBOUNDED, "ceiling: expected one value"),
        ({"layer": {"lower": 60, "lowerReference": "AGL"}}, (60, math.inf), ""),
        ({"layer": {"lower": 60, "lowerReference": "AGL"}, "uom": "ft"}, UNBOUNDED, "unit"),
    ],
)
def test_height_property_is_used_or_reported(tmp_path, properties, expected_heights, expected_note):
    (zone,), airspace = load_features(tmp_path, build_polygon_zone(RING, **properties))
    assert (zone.floor, zone.ceiling) == pytest.approx(expected_heights)
    assert expected_note in airspace.notes[0] if expected_note else airspace.notes == []


@pytest.mark.parametrize(
    "first_box", [(0, 500, 90, 600), (0, 50_000, 90, 50_100), (150, 0, 160, 9)]
)
def test_ring_outside_the_first_ring_is_enforced(tmp_path, first_box):
    feature = build_polygon_zone(build_rectangle_ring(*first_box), RING)
    zones, airspace = load_features(tmp_path, feature)
    assert compute_area(zones).buffer(0.05).contains(RECTANGLE)
    assert "not a valid hole" in airspace.notes[0]


@pytest.mark.parametrize(
    ("lon", "mask_lon"),
    [(172.2, 180), (-172.2, 180), (8.2, 180), (179.999, 180), (172.2, 179.99), (-70, 360)],
)
def test_world_mask_keeps_its_hole(tmp_path, lon, mask_lon):
    home = -43.6, lon, 60.0
    mask = shapely.get_coordinates(shapely.box(-mask_lon, -90, mask_lon, 90)).tolist()
    hole = build_rectangle_ring(-900, -900, 900, 900, home)
    zones, airspace = load_features(tmp_path, build_polygon_zone(mask, hole), home=home)
    area = compute_area(zones).buffer(0.1)
    assert not area.intersects(shapely.box(-899, -899, 899, 899))
    assert area.contains(shapely.box(-1500, -1500, 1500, 1500).exterior)
    assert airspace.notes == []


def build_unusable_features(x):
    ring = build_rectangle_ring(x, 0, x + 100, 100)
    return [
        build_point_zone(x, 0, None),
        build_point_zone(x, 0, "wide"),
        {"geometry": {"type": "LineString", "coordinates": ring[:4]}},
        build_polygon_zone(ring[:2]),
        build_polygon_zone([*ring, [8, "x"]]),
        build_polygon_zone(ring, 7),
    ]


def test_unusable_features_far_from_the_flight_are_skipped_with_a_note(tmp_path):
    features = build_unusable_features(30_000)
    zones, airspace = load_features(tmp_path, *features, build_polygon_zone(RING))
    assert_area(zones, RECTANGLE)
    assert airspace.zone_count == 1
    assert "far from the flight: 6; the first is zone 1: radius" in airspace.notes[0]


@pytest.mark.parametrize(
    "feature",
    [*build_unusable_features(8_000), {"geometry": None}, build_point_zone(900_000, 0, 2e6), 7],
)
def test_unusable_feature_that_may_be_near_is_rejected_unless_allowed(tmp_path, feature):
    with pytest.raises(InputError, match=r"zone 2: .*list 'zone 2' in `allow`"):
        load_features(tmp_path, build_polygon_zone(RING), feature)
    zones, _ = load_features(tmp_path, build_polygon_zone(RING), feature, allow=["zone 2"])
    assert_area(zones, RECTANGLE)


@pytest.mark.parametrize("name", ["None", ""])
def test_allow_does_not_match_a_missing_identifier(tmp_path, name):
    zones, airspace = load_features(tmp_path, build_polygon_zone(RING, NAME="A"), allow=[name])
    assert [zone.name for zone in zones] == ["A"]
    assert airspace.notes == [f"allow: no zone has the name or identifier {name!r}"]


def test_zone_count_includes_distant_zones_of_all_files_that_apply(tmp_path):
    ended = [{"endDateTime": "2001-01-01T00:00:00Z"}]
    first_path = write_zone_file(
        tmp_path / "a.json",
        {"geometry": {"type": "MultiPolygon", "coordinates": [[RING], [RING]]}},
        build_point_zone(90_000, 0, 50),
        build_point_zone(0, 0, 50, restriction="NO_RESTRICTION"),
        build_point_zone(0, 0, 50, name="allowed"),
    )
    ended_path = write_zone_file(tmp_path / "b.json", build_polygon_zone(RING, applicability=ended))
    _, airspace = load_zones(first_path, ended_path, first_path, allow=["allowed"])
    assert airspace.zone_count == 4
    assert "b.json: none of its 1 zones is active" in airspace.notes[0]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"validTo": "2090-06-01T08:59:00Z"}, "validTo: the file expired"),
        ({"validTo": "2090-05-30"}, "validTo: the file expired"),
        ({"validFrom": "2090-06-01T14:00:00+02:00"}, "validFrom: the file is not valid until"),
        ({"validTo": "2090-06-01T10:00:00Z"}, "only part of the period"),
        ({"validTo": "01/02/2020"}, "validTo: expected an ISO 8601 time"),
        ({"validFrom": "2020-01-01T00:00:00Z", "validTo": "9999-12-31"}, ""),
    ],
)
def test_file_validity_period_is_checked(tmp_path, metadata, message):
    document = {"metadata": metadata, "features": [build_polygon_zone(RING)]}
    path = write_json(tmp_path / "zones.json", document)
    if ": the file" in message:
        with pytest.raises(InputError, match=message):
            load_zones(path)
    else:
        notes = load_zones(path)[1].notes
        assert message in notes[0] if message else notes == []


def format_coordinates(ring):
    return f"<coordinates>{' '.join(f'{lon},{lat},0' for lon, lat in ring)}</coordinates>"


def build_kml_polygon(outer_ring, *holes):
    tags = ["outerBoundaryIs", *["innerBoundaryIs"] * len(holes)]
    boundaries = (
        f"<{tag}><LinearRing>{format_coordinates(ring)}</LinearRing></{tag}>"
        for tag, ring in zip(tags, (outer_ring, *holes), strict=True)
    )
    return f"<Polygon>{''.join(boundaries)}</Polygon>"


def build_kml(content, links=""):
    placemark = f"<Placemark><name>Réserve</name>{content}</Placemark>" if content else ""
    namespace = 'xmlns="http://www.opengis.net/kml/2.2"'
    return f"<kml {namespace}><Document><Folder>{placemark}</Folder>{links}</Document></kml>"


def build_link(target):
    return f"<NetworkLink><name>live</name><Link><href>{target}</href></Link></NetworkLink>"


def format_angle(degrees, hemispheres):
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:07.4f} {hemispheres[degrees < 0]}"


def format_position(x, y, home=HOME):
    lat, lon = map(float, convert_to_lat_lon(x, y, home))
    return f"{format_angle(lat, 'NS')} {format_angle(lon, 'EW')}"


def build_openair(*geometry, floor="GND", ceiling="UNL"):
    corners = [f"DP {format_position(x, y)}" for x, y in RECTANGLE.exterior.coords]
    return "\n".join(
        ["AC R", "AN Réserve", f"AL {floor}", f"AH {ceiling}", *(geometry or corners), ""]
    )


def build_fence(*rows):
    lines = [
        f"{index}\t0\t3\t{command}\t{param1}\t0\t0\t0\t{lat}\t{lon}\t0\t1"
        for index, (command, param1, (lon, lat)) in enumerate(rows)
    ]
    return "\n".join(["QGC WPL 110", *lines, ""])


def format_points(points):
    return "#saved by a ground station\n" + "".join(f"{lat} {lon}\n" for lon, lat in points)


HOME_ROW = 16, 0, HOME[1::-1]
KML = build_kml(build_kml_polygon(RING))
FENCE = build_fence(HOME_ROW, (5000, 0, RING[0]), *((5002, 4, vertex) for vertex in RING[:4]))
TEXTS = {"kml": KML, "openair": build_openair(), "fence": FENCE}


@pytest.mark.parametrize("format_name", TEXTS)
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), (" \r\n\r\n", "utf-8-sig"), ("\r", "utf-8")]
)
def test_text_format_is_recognised_by_content(tmp_path, format_name, newline, encoding):
    text = f"\n{TEXTS[format_name]}".replace("\n", newline)
    zones, airspace = load_text(tmp_path, text, encoding)
    assert_area(zones, RECTANGLE)
    assert zones[0].name == ("exclusion fence 1" if format_name == "fence" else "Réserve")
    assert (airspace.zone_count, airspace.notes) == (1, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ('{"features": []}', "at least one zone"),
        (build_kml(""), "at least one zone"),
        (build_fence(HOME_ROW), "at least one zone"),
        ("name;lat;lon", "format: expected GeoJSON"),
        ("<OGRVRTDataSource/>", "root element: expected kml, got 'OGRVRTDataSource'"),
        (KML[:-9], "not valid XML"),
        (KML.replace("8.", "8,").replace("46.", "46,"), "coordinates: expected"),
        (build_kml(build_kml_polygon(RING), build_link("more.kml")), "NetworkLink.*more.kml"),
        (build_openair() + "DP 46:75:00 N 008:12:00 E", "line 10: expected a position"),
        (build_openair() + "PD 46:48:00 N 008:12:00 E", "line 10: expected an OpenAir command"),
        (build_openair() + "To the river", "line 10: expected an OpenAir command"),
        (format_points(RING).replace(".", ","), "line 2: expected a latitude and a longitude"),
        (build_openair("DC 2"), "line 5: DC: expected a centre"),
        (build_openair(f"V X={format_position(0, 0)}", "DC 2,5"), "decimal point"),
        (FENCE.rsplit("\n", 2)[0], "line 4: param1: .*got 4 and 3 such rows"),
        (FENCE.replace(".", ","), "line 2: latitude: expected a number with a decimal point"),
        (build_fence(HOME_ROW, HOME_ROW), "a mission is not a zone file"),
        (build_fence(HOME_ROW, (5100, 0, [0, 0])), "line 3: rally point: expected a latitude"),
        (build_fence((5004, 9, RING[0]), (5003, 0, [20, 20])), "zone 2: radius"),
        ("RALLY 46,8 8,2 100 0 0 0", "line 1: expected RALLY, .*decimal points"),
        (build_openair(f"DY {format_position(0, 0)}"), "line 5: DY: expected the airway's width"),
        (format_points(RING), "forbidden side"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"zones.dat: .*{message}"):
        load_text(tmp_path, text)


@pytest.mark.parametrize("format_name", TEXTS)
def test_corrupted_text_is_rejected_or_still_has_a_zone(tmp_path, format_name):
    rng, text = random.Random(format_name), TEXTS[format_name]
    for _ in range(100):
        index = rng.randrange(len(text))
        replacement = rng.choice(["", "\n", " ", ",", "x", "-", "nan", "1e999", "<", "\0"])
        try:
            _, airspace = load_text(tmp_path, text[:index] + replacement + text[index + 1 :])
        except InputError as error:
            assert "zones.dat" in str(error)
        else:
            assert airspace.zone_count == 1


def test_kml_holes_labels_closed_lines_and_extended_data(tmp_path):
    data = "".join(f'<Data name="{key}"><value>{HEIGHTS[key]}</value></Data>' for key in HEIGHTS)
    parts = (
        build_kml_polygon(RING, build_rectangle_ring(150, -9, 170, 9)),
        f"<Point>{format_coordinates(RING[:1])}</Point>",
        f"<LineString>{format_coordinates(build_rectangle_ring(0, 0, 9, 9))}</LineString>",
        "<altitudeMode>absolute</altitudeMode>",
    )
    content = f"<ExtendedData>{data}</ExtendedData><MultiGeometry>{''.join(parts)}</MultiGeometry>"
    zones, airspace = load_text(tmp_path, build_kml(content).replace(",", ", "))
    assert_area(zones, RECTANGLE - shapely.box(150, -9, 170, 9) | shapely.box(0, 0, 9, 9))
    assert {(zone.floor, zone.ceiling) for zone in zones} == {(30, 90)}
    assert airspace.notes == ["Réserve: properties not used: altitudeMode='absolute'"]


def test_kmz_links_resolve_only_within_the_archive(tmp_path, monkeypatch):
    files = {"doc.kml": build_kml("", build_link("files/a.kml")), "files/a.kml": KML}
    assert_area(load_zones(write_archive(tmp_path / "zones", files))[0], RECTANGLE)
    (tmp_path / "b.kml").write_text(KML, encoding="utf-8")
    path = write_archive(
        tmp_path / "zones", files | {"doc.kml": build_kml("", build_link("b.kml"))}
    )
    with pytest.raises(InputError, match=r"NetworkLink.*never opened"):
        load_zones(path)
    assert load_zones(path, allow=["live"])[1].zone_count == 1
    monkeypatch.setattr(geozone_formats, "MAX_ZONE_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="uncompressed size exceeds the limit"):
        load_zones(write_archive(path, {"doc.kml": KML + " " * 10_000}))


@pytest.mark.parametrize(
    ("floor", "ceiling", "expected"),
    [
        ("SFC", "1500ft AGL", (-math.inf, 457.2)),
        ("700 m MSL", "3000MSL", (100, 314.4)),
        ("100m GND * comment", "unlimited", (100, math.inf)),
        ("2500 ft", "3000 F", (162, 914.4)),
        ("FL 65", "FL100", (1981.2 * 0.9 - 1100, 3048 * 1.1 - 100)),
        ("1.500 ft AGL", "FL100", UNBOUNDED),
        ("100m AGL", "100m AGL/423m AMSL", UNBOUNDED),
    ],
)
def test_openair_heights(tmp_path, floor, ceiling, expected):
    (zone,), airspace = load_text(tmp_path, build_openair(floor=floor, ceiling=ceiling))
    assert (zone.floor, zone.ceiling) == pytest.approx(expected)
    assert bool(airspace.notes) == ("FL" in ceiling or expected == UNBOUNDED)


@pytest.mark.parametrize("home", [HOME, (-33.9, -70.7, 500.0)])
@pytest.mark.parametrize("direction", "+-")
@pytest.mark.parametrize("command", ["DA", "DB"])
def test_openair_arcs_follow_their_direction(tmp_path, home, direction, command):
    centre, north, east = (format_position(*xy, home) for xy in ((0, 0), (0, 926), (926, 0)))
    arc = "DA 0.5, 0, 90" if command == "DA" else f"DB {north}, {east}"
    text = build_openair(f"V X={centre}", f"V D={direction}", f"DP {centre}", f"DP {north}", arc)
    zones, _ = load_text(tmp_path, text, home=home)
    disc, quadrant = shapely.Point(0, 0).buffer(926, 256), shapely.box(0, 0, 999, 999)
    assert_area(zones, disc & quadrant if direction == "+" else disc - quadrant, tolerance=0.2)


def test_openair_circles_activation_and_distant_errors(tmp_path):
    circle = f"V X={format_position(500, 0)}", "DC 0.25"
    text = (
        build_openair(*circle, "AF 118.480", "AA 2090-06-01T10:00Z/NONE")
        + build_openair(*circle, "AA 2090-06-02T10:00Z/2090-06-02T12:00Z")
        + build_openair(*circle, "AA 2099-01-01T00:00Z").removeprefix("AC R\n")
        + build_openair(f"DY {format_position(90_000, 0)}")
        + f"TO coast\nDP {format_position(0, 0)}"
    )
    zones, airspace = load_text(tmp_path, text, "latin-1")
    assert [(*zone.center, zone.radius) for zone in zones] == [
        pytest.approx((500, 0, 463), abs=0.01)
    ] * 2
    for expected in ("encoding", "far from the flight: 1", "treated as active", "inactive"):
        assert any(expected in note for note in airspace.notes)


@pytest.mark.parametrize("apex_lat", [46, 47.5])
def test_long_openair_edge_covers_the_geodesic_and_the_parallel(tmp_path, apex_lat):
    text = build_openair("DP 46:48N 7:42E", "DP 46:48N 8:42E", f"DP {apex_lat}N 8:12E")
    ((_, midpoint_lat),) = GEOD.npts(7.7, 46.8, 8.7, 46.8, 1)
    offset = GEOD.inv(8.2, 46.8, 8.2, midpoint_lat)[2]
    area = compute_area(load_text(tmp_path, text)[0])
    assert offset > 100
    assert area.contains(shapely.LineString([(0, 1), (0, offset - 1)]))


@pytest.mark.parametrize("half_width", [200, 900])
@pytest.mark.parametrize("kind", ["polygon", "circle", "fen"])
def test_inclusion_fence_confines_the_mission_and_its_detours(tmp_path, kind, half_width):
    ring = build_rectangle_ring(-half_width, -half_width, half_width, half_width)
    (fence_path := tmp_path / "fence.txt").write_text(
        {
            "polygon": build_fence(*((5001, 4, vertex) for vertex in ring[:4])),
            "circle": build_fence(HOME_ROW, (5003, half_width, HOME[1::-1])),
            "fen": format_points([HOME[1::-1], *ring]),
        }[kind]
    )
    (exclusion_path := tmp_path / "exclusion.txt").write_text(FENCE)
    plan = build_plan(build_waypoint(0, 0, 40, 22), build_waypoint(400, 0))
    mission_path = write_json(tmp_path / "in.plan", plan)
    audit = check_mission(mission_path, Rules(zones=[fence_path], flat=True))
    assert bool(audit.violations) == (half_width < 400)
    repair = repair_mission(mission_path, Rules(zones=[fence_path, exclusion_path], flat=True))
    assert bool(repair.mission) == (half_width > 400)


def write_layer(path, geometries, crs, *, layer="zones", **columns):
    """Write `geometries`, which are in `crs`, with the driver that the suffix selects."""
    pytest.importorskip("pyogrio.raw").write(
        str(path),
        shapely.to_wkb(geometries),
        [
            np.array(values, dtype=object if isinstance(values[0], str) else float)
            for values in columns.values()
        ],
        list(columns),
        layer=layer,
        geometry_type=geometries[0].geom_type,
        crs=crs,
    )
    return path


def project_ring(ring, crs):
    transformer = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    return [transformer.transform(*position) for position in ring]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2056", "EPSG:3857", "EPSG:3035"])
@pytest.mark.parametrize("container", ["shp", "zip", "gpkg"])
def test_gis_layer_is_read_in_any_projection(tmp_path, container, crs):
    polygon = shapely.Polygon(project_ring(RING, crs))
    columns = {key.upper(): [value] for key, value in HEIGHTS.items()} | {"MAX_ALT": [math.nan]}
    path = tmp_path / ("zones.gpkg" if container == "gpkg" else "zones.shp")
    write_layer(path, [polygon], crs, NAME=["Réserve"], **columns)
    if container == "zip":
        files = {f"a/{source.name.upper()}": source.read_bytes() for source in tmp_path.iterdir()}
        path = write_archive(tmp_path / "archive", files)
    zones, _ = load_zones(path.rename(tmp_path / "zones.dat"))
    assert_area(zones, RECTANGLE)
    assert (zones[0].name, zones[0].floor, zones[0].ceiling) == ("Réserve", 30, 90)


def test_geopackage_layers_long_edges_and_self_crossing_outlines(tmp_path):
    ((x, y),) = project_ring([HOME[1::-1]], "EPSG:32632")
    outline = [(x - 4e4, y), (x + 4e4, y), (x - 4e4, y + 1000), (x + 8e4, y + 1000)]
    path = write_layer(tmp_path / "a.gpkg", [shapely.Polygon(outline)], "EPSG:32632")
    write_layer(path, [shapely.Point(RING[0])], "EPSG:4326", layer="points", radius_km=[0.5])
    (*polygons, circle), airspace = load_zones(path)
    area = compute_area(polygons)
    assert (airspace.zone_count, circle.radius) == (2, pytest.approx(500))
    assert area.boundary.distance(shapely.Point(0, 0)) < 0.05
    assert area.contains(shapely.MultiPoint([(0, 100), (0, 900)]))


def test_incomplete_shapefile_is_rejected(tmp_path, monkeypatch):
    polygons = [shapely.Polygon(RING)] * 3
    path = write_layer(tmp_path / "zones.shp", polygons, "EPSG:4326", name=["a", "b", "c"])
    for suffix in (".dbf", ".shp", ".prj"):
        content = path.with_suffix(suffix).read_bytes()
        path.with_suffix(suffix).write_bytes(content[:-100])
        with pytest.raises(InputError, match=r"zones\.shp"):
            load_zones(path)
        path.with_suffix(suffix).write_bytes(content)
    monkeypatch.setattr(geozone_gdal, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="install the `gis` extra"):
        load_zones(path)
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match=r"zones\.prj: missing"):
        load_zones(path)


def test_virtual_data_source_is_never_opened(tmp_path):
    with pytest.raises(InputError, match=r"a\.shp: expected a shapefile"):
        load_zones(write_archive(tmp_path / "a.zip", {"a.shp": "<OGRVRTDataSource/>"}))
    path = write_layer(tmp_path / "a.gpkg", [shapely.Polygon(RING)], "EPSG:4326")
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE VIEW selection AS SELECT * FROM zones")
    with pytest.raises(InputError, match="'selection': expected stored rows"):
        load_zones(path)


@pytest.mark.parametrize(
    ("text", "expected_frame"),
    [
        (build_fence(HOME_ROW, (5100, 0, [8.21, 46.81])).replace("\t0\t1\n", "\t25\t1\n"), 3),
        ("QGC WPL 110\n0 0 10 5100 0 0 0 0 46.81 8.21 25 0", 10),
        ("#saved by a ground station\r\nRALLY\t46.81\t8.21\t25\t40\t0\t0\r\n", 3),
        ('"rally","46.81",8.21,25,0,0,4', 0),
        ("RALLY 46.81 8.21 25 0 0 28", 10),
    ],
)
def test_rally_file_gives_rally_points_and_no_zones(tmp_path, text, expected_frame):
    zones, airspace = load_text(tmp_path, text)
    assert airspace.rally_points == [RallyPoint(46.81, 8.21, 25, expected_frame)]
    assert (zones, airspace.zone_count, airspace.notes) == ([], 0, [])


@pytest.mark.parametrize(
    ("text", "is_keep_in"),
    [
        (build_fence(HOME_ROW, HOME_ROW, *((5002, 4, vertex) for vertex in RING[:4])), False),
        (format_points([RING[2], *RING]).replace(" ", ","), True),
    ],
    ids=["two home rows", "commas"],
)
def test_fence_in_another_layout_has_the_same_outline(tmp_path, text, is_keep_in):
    zones, _ = load_text(tmp_path, text)
    assert_area(zones, RECTANGLE)
    assert [zone.keep_in for zone in zones] == [is_keep_in]


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"lower": "30 M AGL", "upper": "300ft GND"}, (30, 91.44)),
        ({"lower": "SFC", "upper": "700 m AMSL"}, (-math.inf, 100)),
        ({"lower": "121 m AGL", "upper": "UNL"}, (121, math.inf)),
        ({"lower": 30, "upper": 700, "uom": "M", "lowerRef": "AGL", "upperRef": "AMSL"}, (30, 100)),
        ({"lowerLimit": {"value": 1000, "unit": 1, "referenceDatum": 0}}, (304.8, math.inf)),
        ({"upperCeiling": {"value": 700, "unit": "M", "referenceDatum": "MSL"}}, (-math.inf, 100)),
        ({"lower": {"value": 30, "unit": 2, "referenceDatum": 0}}, UNBOUNDED),
        ({"lower": "30 m"}, UNBOUNDED),
        ({"lower": "1.500 ft AGL"}, UNBOUNDED),
        ({"lower": "30 m AGL", "reference": "AMSL"}, UNBOUNDED),
        ({"upper": "GND"}, UNBOUNDED),
    ],
)
def test_height_in_text_is_used_unless_it_is_ambiguous(tmp_path, properties, expected):
    (zone,), airspace = load_features(tmp_path, build_polygon_zone(RING, **properties))
    assert (zone.floor, zone.ceiling) == pytest.approx(expected)
    assert bool(airspace.notes) == (expected == UNBOUNDED)


@pytest.mark.parametrize(
    ("geometry_type", "coordinates"), [("LineString", RING), ("MultiLineString", [RING])]
)
def test_closed_line_is_a_zone(tmp_path, geometry_type, coordinates):
    feature = {"geometry": {"type": geometry_type, "coordinates": coordinates}}
    assert_area(load_features(tmp_path, feature)[0], RECTANGLE)


def test_geojson_is_read_in_the_projection_that_it_names(tmp_path):
    ring = np.array(project_ring(RING, 32632)).tolist()
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}}
    document = {"crs": crs, "features": [build_polygon_zone(ring, **HEIGHTS)]}
    zones, _ = load_zones(write_json(tmp_path / "zones.json", document))
    assert_area(zones, RECTANGLE)
    assert (zones[0].floor, zones[0].ceiling) == (30, 90)


def test_kml_positions_may_end_with_a_comma(tmp_path):
    coordinates = "".join(f"\n  {lon},{lat}, 200," for lon, lat in RING)
    text = KML.replace(format_coordinates(RING), f"<coordinates>{coordinates}</coordinates>")
    assert coordinates in text
    assert_area(load_text(tmp_path, text)[0], RECTANGLE)


def test_openair_airway_covers_its_width_and_styles_are_not_zones(tmp_path):
    centre_line = [(0, 0), (900, 0), (900, 700)]
    points = [f"DY {format_position(x, y)}" for x, y in centre_line]
    zones, airspace = load_text(
        tmp_path, "AC R\nSP 0,1,0,0,255\nAC\nAN\nAL\nAH\n" + build_openair("V W=0.1", *points)
    )
    shapes = [
        compute_area([zone])
        if zone.outline is not None
        else shapely.Point(zone.center).buffer(zone.radius, 64)
        for zone in zones
    ]
    expected = shapely.LineString(centre_line).buffer(92.6, 64)
    assert shapely.union_all(shapes).hausdorff_distance(expected) < 0.1
    assert (airspace.zone_count, airspace.notes) == (1, [])


def test_batch_projection_gives_the_zones_of_the_general_one(tmp_path, monkeypatch):
    generator, features = np.random.default_rng(0), []
    for _ in range(150):
        angles = generator.uniform(0, math.tau, generator.integers(3, 9))
        angles = np.sort(angles) if generator.random() < 0.8 else angles
        radius, (x, y) = generator.choice([20, 150, 900]), generator.uniform(-3200, 3200, 2)
        ring = [
            convert_to_lat_lon(x + radius * math.cos(angle), y + radius * math.sin(angle))[::-1]
            for angle in angles
        ]
        features.append(build_polygon_zone(ring + ring[: generator.integers(2)], **HEIGHTS))

    def describe_zones():
        zones, airspace = load_features(tmp_path, *features)
        return [(zone.center, zone.outline.tolist(), zone.floor) for zone in zones], airspace.notes

    actual = describe_zones()
    monkeypatch.setattr("uav_rl_planner.formats.airspace.SIMPLE_RING_LENGTHS", ())
    assert actual == describe_zones()
    assert len(actual[0]) > 100
