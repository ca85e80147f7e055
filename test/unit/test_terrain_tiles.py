"""Terrain from several tiles: merging, seams, directories and the antimeridian."""

import json
import math
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from support.elevation_tiles import (
    compute_ground_heights,
    create_transformer,
    load_terrain,
    sample_tile,
    write_centred_tile,
    write_tile,
    write_waypoint_list,
)
from uav_rl_planner import InputError, load_scenario
from uav_rl_planner.cli.main import app
from uav_rl_planner.formats.mission_file import load_mission
from uav_rl_planner.mission_api import check_mission
from uav_rl_planner.missions.home import resolve_home_altitude
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.missions.scenario_builder import NO_TERRAIN_NOTE, load_scenario_with_rules
from uav_rl_planner.ros.parameters import ScenarioParameters
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.terrain import mosaic, tile_index

ORIGIN = 46.8, 9.8
UTM = "EPSG:32632"
PROJECTIONS = [("EPSG:4326", 1e-5), (UTM, 1.0), ("EPSG:21781", 1.0), ("EPSG:3413", 1.0)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def build_level_heights(height, shape=(40, 40)):
    return np.full(shape, height, np.float32)


def write_tile_pair(west_height=500, east_height=500, east_crs="EPSG:4326"):
    """Write tiles/{west,east}.tif, which meet 380 m east of ORIGIN."""
    Path("tiles").mkdir(exist_ok=True)
    west, east = build_level_heights(west_height), build_level_heights(east_height)
    return [
        write_tile(Path("tiles/west.tif"), west, 9.785, 46.81, 0.0005),
        write_tile(Path("tiles/east.tif"), east, 9.805, 46.81, 0.0005, east_crs),
    ]


def write_mission(home_altitude=500):
    """Write a mission that crosses the seam of `write_tile_pair`."""
    return write_waypoint_list(Path("in.waypoints"), (*ORIGIN, home_altitude), (46.8, 9.815))


def sample_points(seed, half_width, count=1500):
    return np.random.default_rng(seed).uniform(-half_width, half_width, (count, 2))


@pytest.mark.parametrize("max_cells_across", [2048, 25])
def test_aligned_tiles_equal_the_raster_that_they_were_cut_from(monkeypatch, max_cells_across):
    monkeypatch.setattr(mosaic, "MAX_CELLS_ACROSS", max_cells_across)
    heights = np.random.default_rng(0).uniform(0, 300, (150, 150)).astype(np.float32)
    heights[70:77, 74] = np.nan  # A void on a seam.
    x, y = np.round(create_transformer(ORIGIN, UTM).transform(-1500, 1500))
    Path("tiles").mkdir()
    for row, column in product(range(0, 150, 37), repeat=2):
        part, corner = (
            heights[row : row + 37, column : column + 37],
            (x + 20 * column, y - 20 * row),
        )
        write_tile(f"tiles/{row}-{column}.tif", part, *corner, 20, UTM)
    whole = load_terrain(write_tile("whole.tif", heights, x, y, 20, UTM), ORIGIN)
    merged = load_terrain("tiles", ORIGIN)
    assert np.isinf(whole.ground.heights).any()
    np.testing.assert_array_equal(merged.ground.heights, whole.ground.heights)


@pytest.mark.parametrize("seed", range(6))
def test_mixed_tiles_bound_every_tile_and_leave_no_gap(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(mosaic, "MAX_CELLS_ACROSS", [400, 40][seed % 2])
    paths = []
    for index, centre in enumerate(product((-500, 500), repeat=2)):
        (crs, units_per_metre), cell = rng.choice(np.array(PROJECTIONS, object)), rng.uniform(8, 60)
        heights = rng.uniform(100, 140, (int(1700 / cell),) * 2).astype(np.float32)
        heights[rng.random(heights.shape) < 0.01] = 400
        unit = rng.choice(["m", "ft"])
        heights /= 0.3048 if unit == "ft" else 1
        arguments = heights, ORIGIN, centre, cell * units_per_metre, crs
        paths.append(write_centred_tile(f"{index}.tif", *arguments, unit=unit))
    model, points = load_terrain(paths, ORIGIN), sample_points(seed, 990)
    expected = np.array([sample_tile(path, ORIGIN, points) for path in paths])
    actual, is_covered = compute_ground_heights(model, points), ~np.isnan(expected).all(axis=0)
    assert (actual[is_covered] >= np.nanmax(expected[:, is_covered], axis=0) - 1e-3).all()
    assert np.isfinite(actual[abs(points).max(axis=1) < 450]).all()
    assert np.median(actual) <= 140 or seed % 2
    minima = model._replace(ground=model.ground._replace(heights=model.ground.heights[-1:]))
    is_known = is_covered & np.isfinite(actual)
    lower_bounds = compute_ground_heights(minima, points[is_known])
    assert (lower_bounds <= np.nanmin(expected[:, is_known], axis=0) + 1e-3).mean() > 0.95
    assert model.dem.notes == ()


@pytest.mark.parametrize(("gap", "is_closed"), [(0, True), (0.05, True), (10, False)])
def test_only_a_rounding_gap_between_unaligned_tiles_is_closed(gap, is_closed):
    x, y = create_transformer(ORIGIN, UTM).transform(0, 0)
    paths = [
        write_tile("fine.tif", build_level_heights(5), x + 900, y + 400, 20, UTM),
        write_tile("west.tif", build_level_heights(5), x - 1200, y + 611, 30, UTM),
        write_tile("east.tif", build_level_heights(5), x + gap, y + 603, 33, UTM),
    ]
    points = [(x, 0) for x in range(-900, 900, 2)]
    assert (
        np.isfinite(compute_ground_heights(load_terrain(paths, ORIGIN), points)).all() == is_closed
    )


def test_void_is_unknown_unless_another_tile_covers_it():
    heights = build_level_heights(100, (100, 100))
    heights[50, 50] = -9999
    void = write_centred_tile("void.tif", heights, ORIGIN, (-15, 15), 30, UTM, nodata=-9999)
    for centre, expected in ((0, 0), 101), ((800, 0), math.inf):
        arguments = build_level_heights(101), ORIGIN, centre, 10, "EPSG:21781"
        model = load_terrain([void, write_centred_tile("patch.tif", *arguments)], ORIGIN)
        assert model.compute_ground_height(0, 0) == expected


def test_directory_reads_zipped_srtm_and_names_the_files_that_it_ignores():
    Path("tiles").mkdir()
    for name, height in ("N46E009", 510), ("N46E010", 520):
        with zipfile.ZipFile(f"tiles/{name}.hgt.zip", "w") as archive:
            archive.writestr(f"{name}.hgt", np.full((1201, 1201), height, ">i2").tobytes())
    write_tile("tiles/hillshade.tif", np.zeros((9, 9), np.uint8), 9.9, 46.9, 0.02)
    for name in ("README.txt", "broken.tif", ".DS_Store", "N46E009.hgt.aux.xml"):
        Path("tiles", name).write_text("text")
    model = load_terrain("tiles", (46.8, 10))
    assert set(compute_ground_heights(model, sample_points(0, 990))) == {510, 520}
    assert model.dem.notes[0].endswith("README.txt, broken.tif, hillshade.tif")


def test_directory_index_is_cached_until_a_file_changes(monkeypatch):
    monkeypatch.setattr(tile_index, "MIN_CACHED_TILES", 1)
    write_tile_pair()
    expected = json.dumps(tile_index.index_directory(Path("tiles")))
    tile_index._load_index.cache_clear()
    with monkeypatch.context() as patch:
        patch.delattr(tile_index, "read_tile")
        assert json.dumps(tile_index.index_directory(Path("tiles"))) == expected
    assert load_terrain("tiles", ORIGIN).compute_ground_height(0, 900) == 500
    write_tile("tiles/new.tif", build_level_heights(507), 9.795, 46.825, 0.0005)
    assert load_terrain("tiles", ORIGIN).compute_ground_height(0, 900) == 507


@pytest.mark.parametrize(
    ("dem", "message"),
    [
        ("empty", "empty: expected georeferenced elevation rasters .* got no files"),
        (["tiles", "missing.tif"], "missing.tif: no such file"),
        (["tiles", "in.waypoints"], "in.waypoints: "),
        ("./download", "download: no such file"),
    ],
)
def test_unusable_source_is_rejected_by_name(dem, message):
    write_tile_pair(), write_mission(), Path("empty").mkdir()
    with pytest.raises(InputError, match=message):
        load_terrain(dem, ORIGIN)


@pytest.mark.parametrize("dem", ["", 5, ["a.tif", None], {"a": 1}])
def test_dem_of_another_type_is_rejected(dem):
    with pytest.raises(ValueError, match="expected a file, a directory or `download`"):
        Rules(dem=dem)


@pytest.mark.parametrize("lon", [179.999, -179.999, 180.0])
@pytest.mark.parametrize("layout", ["global", "0 to 360", "east", "west", "two tiles", "mercator"])
def test_antimeridian(lon, layout):
    """The ground is 10 m west of 180° and 20 m east of it."""
    west, east = build_level_heights(10, (4, 180)), build_level_heights(20, (4, 180))
    edge = math.pi * 6378137
    tiles = {
        "global": [(np.hstack([east, west]), -180, -15, 1)],
        "0 to 360": [(np.hstack([west, east]), 0, -15, 1)],
        "east": [(np.hstack([west, east]), 178.2, -16.48, 0.01)],
        "west": [(np.hstack([west, east]), -181.8, -16.48, 0.01)],
        "two tiles": [(west, 178.2, -16.48, 0.01), (east, -180, -16.48, 0.01)],
        "mercator": [
            (west, edge - 180e3, -1.8607e6, 1e3, "EPSG:3857"),
            (east, -edge, -1.8607e6, 1e3, "EPSG:3857"),
        ],
    }[layout]
    paths = [write_tile(f"{index}.tif", *tile) for index, tile in enumerate(tiles)]
    model = load_terrain(paths, (-16.5, lon))
    assert set(compute_ground_heights(model, sample_points(0, 900, 300))) == {10, 20}
    assert compute_ground_heights(model, [(-900, 0), (900, 0)]).tolist() == [10, 20]


def test_edge_of_a_band_around_the_globe_is_mapped():
    path = write_tile("band.tif", build_level_heights(7, (4, 360)), -180, 50, 1)
    assert load_terrain(path, (46.1, 11)).compute_ground_height(0, 0) == 7


@pytest.mark.parametrize(("lon", "expected"), [(-70.5, [289] * 2), (0, [359, 0])])
def test_raster_from_0_to_360_degrees_covers_western_longitudes(lon, expected):
    heights = np.tile(np.arange(360, dtype=np.float32), (180, 1))
    model = load_terrain(write_tile("a.tif", heights, 0, 90, 1), (40.5, lon), 3000)
    assert compute_ground_heights(model, [(-2000, 0), (2000, 0)]).tolist() == expected


def test_mission_across_the_antimeridian_meets_the_ridge_beyond_it():
    mission = write_waypoint_list(Path("in.txt"), (-16.5, 179.995, 10), (-16.5, -179.99))
    heights = build_level_heights(10)
    paths = [write_tile(f"{x}.tif", heights, x, -16.49, 0.0005) for x in (179.98, -180)]
    assert not check_mission(mission, Rules(dem=paths)).violations
    heights[:, 10] = 90
    write_tile(paths[1], heights, -180, -16.49, 0.0005)
    assert check_mission(mission, Rules(dem=paths)).violations


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"east_crs": "EPSG:4979"}, "east.tif: has ellipsoidal heights"),
        ({"east_height": 468}, "east.tif: is 32 m below west.tif"),
        ({"west_height": 468, "east_height": 468}, "west.tif: gives 468 m at home"),
    ],
)
def test_any_tile_with_another_datum_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        check_mission(write_mission(), Rules(dem=write_tile_pair(**changes)))


def test_tile_that_is_too_high_is_used_and_noted():
    model = load_terrain(write_tile_pair(east_height=1640), ORIGIN)
    assert model.compute_ground_height(900, 0) == 1640
    assert model.dem.notes[0].startswith("east.tif is 1,140 m above west.tif")


def test_overlap_on_a_steep_slope_reveals_a_datum_difference():
    heights = np.tile(np.arange(8000, 0, -100, dtype=np.float32), (40, 1))
    west = write_tile("west.tif", heights[:, :42], 9.765, 46.82, 0.001)
    east = write_tile("east.tif", heights[:, 40:] - 32, 9.805, 46.82, 0.001)
    with pytest.raises(InputError, match=r"east.tif: is 32 m below west.tif"):
        load_terrain([west, east], ORIGIN)


def test_steep_slope_across_a_seam_is_no_datum_difference():
    heights = np.tile(np.arange(8000, 0, -100, dtype=np.float32), (40, 1))
    paths = [
        write_tile(f"{index}.tif", part, 9.765 + 0.04 * index, 46.82, 0.001)
        for index, part in enumerate(np.hsplit(heights, 2))
    ]
    assert load_terrain(paths, ORIGIN).dem.notes == ()


@pytest.mark.parametrize(
    ("height", "home_altitude", "message"),
    [(510, 500, None), (540, 500, "z.tif: gives 540 m at home"), (540, 0, "gives 500 m")],
)
def test_every_tile_at_home_is_compared_and_the_lowest_is_used(height, home_altitude, message):
    dem = [*write_tile_pair(), write_tile("z.tif", build_level_heights(height), 9.79, 46.81, 5e-4)]
    dem[-1] = Path(dem[-1]).rename("tiles/z.tif")
    arguments = load_mission(write_mission(home_altitude)), dem
    if message is None:
        assert resolve_home_altitude(*arguments) == (500, [])
    else:
        with pytest.raises(InputError, match=message):
            resolve_home_altitude(*arguments)


@pytest.mark.parametrize("command", ["check", "plan"])
@pytest.mark.parametrize(
    ("sources", "exit_status"),
    [(["tiles"], 0), (["tiles/west.tif", "tiles/east.tif"], 0), (["tiles/west.tif"], 1)],
)
def test_command_reads_every_source(command, sources, exit_status):
    write_tile_pair()
    options = [f"--dem={source}" for source in sources]
    result = CliRunner().invoke(app, [command, str(write_mission()), *options])
    assert result.exit_code == exit_status, result.output
    assert ", ".join(Path(source).name for source in sources) in result.output


@pytest.mark.parametrize("command", ["check", "plan", "fly"])
def test_output_does_not_overwrite_a_tile_of_a_directory(command):
    write_tile_pair()[1].rename("tiles/east.html")
    arguments = [command, str(write_mission()), "--dem=tiles", "--report=tiles/east.html"]
    assert "is the input" in str(CliRunner().invoke(app, arguments).exception)


@pytest.mark.parametrize("dem", [".", ["west.tif", "east.tif"]])
def test_scenario_sources_are_relative_to_the_file_and_survive_serialisation(dem):
    write_tile_pair()
    fields = {"origin": {"lat": 46.8, "lon": 9.8}, "terrain": {"dem": dem}}
    Path("tiles/s.json").write_text(json.dumps(fields))
    scenario = Scenario.model_validate_json(
        load_scenario("tiles/s.json").model_dump_json(exclude_none=True)
    )
    assert compute_ground_heights(scenario.terrain_model, [(0, 0), (1500, 0)]).tolist() == [500] * 2


@pytest.mark.parametrize("dem", ["tiles", "tiles/west.tif, tiles/east.tif", "a,b"])
def test_node_parameter_takes_several_sources(dem):
    write_tile_pair(), Path("a,b").symlink_to("tiles")
    scenario = ScenarioParameters(scenario=str(write_mission()), dem=dem).load_base_scenario()
    assert scenario.terrain_model.compute_ground_height(1500, 0) == 0


@pytest.mark.parametrize("flat", [False, True])
def test_flight_of_a_mission_with_no_terrain_is_noted(flat):
    _, notes = load_scenario_with_rules(str(write_mission()), Rules(flat=flat))
    assert (NO_TERRAIN_NOTE in notes) != flat


def test_interpolation_is_exact_on_a_plane_and_infinite_where_unknown():
    local_crs = "+proj=aeqd +lat_0=46.8 +lon_0=9.8 +datum=WGS84"
    centres = np.arange(-990, 1000, 20, dtype=np.float32)
    heights = 500 + 0.1 * centres - 0.2 * centres[::-1, None]
    heights[0, 0] = np.nan
    model = load_terrain(write_tile("a.tif", heights, -1000, 1000, 20, local_crs), ORIGIN)
    points = sample_points(0, 950)
    assert model.cell_size == pytest.approx(20)
    assert model.interpolate_ground_heights(points) == pytest.approx(500 + points @ (0.1, -0.2))
    assert np.isinf(model.interpolate_ground_heights([(-980, 980), (5000, 0)])).all()
    assert (
        not Scenario(terrain={"flat": True}).terrain_model.interpolate_ground_heights(points).any()
    )
