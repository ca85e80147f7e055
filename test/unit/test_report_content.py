"""The data in a report, against independent geometry."""

import base64
import hashlib
import math
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from support.mission_builders import (
    ARDUPILOT,
    build_command,
    build_plan,
    build_point_zone,
    build_waypoint,
    write_json,
    write_zone_file,
)
from support.report_inputs import read_report_data, write_blocked_mission, write_dem, write_mission
from support.scenarios import (
    build_box,
    build_circle,
    build_ring,
    build_scenario,
    compute_sampled_distance,
)
from uav_rl_planner import Rules, check_mission, plan, repair_mission
from uav_rl_planner.cli.main import app
from uav_rl_planner.report import timeline
from uav_rl_planner.report.mission_content import build_mission_content
from uav_rl_planner.report.page import save_mission_report, save_scenario_report
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.world import World


def get_step_points(route):
    times = np.linspace(0, route["duration"], len(route["clearances"]))
    return Route(route["points"]).sample_points(times)


def get_span_ends(content, finding):
    route = Route(content["routes"][finding["route"]]["points"])
    return route.sample_points(np.array(finding["span"]))[:, :2].round().tolist()


@pytest.mark.parametrize("seed", range(3))
def test_clearance_of_each_step_matches_sampled_distances(seed, monkeypatch):
    monkeypatch.setattr(timeline, "ZONE_BATCH_SIZE", 2)
    random = np.random.default_rng(seed)
    threats = [
        build_circle(x, y, 20, velocity=random.uniform(-5, 5, 2).tolist())
        for x, y in random.uniform((0, -300), (1000, 300), (5, 2)).tolist()
    ]
    scenario = build_scenario(*threats, build_box(400, 300, 500, 350))
    route = Route([(0, 0, 50, 0), (500, 100, 50, 55), (1000, 0, 50, 100)])
    steps = timeline.Timeline(route)
    clearances, minimum = timeline.compute_route_clearances(steps, World.from_scenario(scenario))

    def compute_expected(start_time, end_time):
        waypoints = route.extract_interval(start_time, end_time).waypoints
        return min(compute_sampled_distance(x, waypoints, 10, 200) for x in scenario.threats)

    for step in random.integers(1, 999, 10):
        expected = compute_expected(*steps.boundaries[step - 1 : step + 1])
        assert clearances[step] == pytest.approx(expected, abs=0.01)
    assert minimum.clearance == clearances.min()
    assert compute_expected(minimum.time, minimum.time) == pytest.approx(minimum.clearance)


@pytest.mark.parametrize("firmware_type", [12, ARDUPILOT])
def test_mission_clearance_has_the_audits_minimum_on_every_lap(tmp_path, firmware_type):
    items = build_waypoint(0, 0, 40, 22), build_waypoint(0, 100), build_waypoint(600, 100)
    document = build_plan(*items, build_command(177, 2, 1), firmware_type=firmware_type)
    zones = write_zone_file(tmp_path / "zones.json", build_point_zone(217, 140, 20, name="Mast"))
    audit = check_mission(
        write_json(tmp_path / "a.plan", document), Rules(zones=[zones], flat=True)
    )
    (route,) = build_mission_content(audit)["routes"]
    minimum, points = route["minimum"], get_step_points(route)
    assert (minimum["clearance"], minimum["zone"]) == (audit.least_clearance, "Mast")
    assert audit.track.interpolate_point(minimum["time"])[:2] == pytest.approx((217, 100), abs=0.1)
    clearances = np.array(route["clearances"], float)
    assert clearances[minimum["step"]] == np.nanmin(clearances) == round(audit.least_clearance, 2)
    # The corridor's edge is nearer than the track, by a few metres on all three passes.
    distances = np.hypot(*(points[:, :2] - (217, 140)).T) - 20
    assert np.count_nonzero(np.diff((distances < 50).astype(int)) == 1) == 3
    offsets = (distances - clearances)[distances < 50]
    assert audit.context.profile.horizontal_tolerance - 0.01 <= offsets.min() <= offsets.max() < 5


def test_profile_has_narrow_peak_and_exact_extent_of_unknown_ground(tmp_path):
    pytest.importorskip("rasterio")
    heights = np.zeros((60, 3200))  # 2 m cells; a sample every 14 m would miss the peak.
    heights[30, 1600 + 502], heights[:, 1600 + 1000 : 1600 + 1050] = 33, math.nan
    rules = Rules(dem=write_dem(tmp_path, heights, 2), max_height=120, rtl_height=90)
    content = build_mission_content(check_mission(write_mission(tmp_path, (2800, 0)), rules))
    (route,) = content["routes"]
    x, _, z, _ = get_step_points(route).T
    elevations, lows = (np.array(route["ground"][key], float) for key in ("elevations", "lows"))
    assert (np.nanmax(elevations), np.nanmin(lows[(x > 50) & (z < 41)])) == (33, 7)
    assert abs(x[elevations == 33] - 1005).max() < 15
    # The return's climb, at x = 2,800 m, is over known ground.
    assert abs(x[np.isnan(elevations)] - 2050).max() == pytest.approx(55, abs=8)
    assert np.isnan(lows[abs(x - 2050) < 50]).all()
    assert (content["limits"]["minHeight"], content["limits"]["maxHeight"]) == (5, 120)
    relief = content["map"]["relief"]
    assert relief["range"] == (0, 33)
    assert set(base64.b64decode(relief["bands"])) == {0, 11, relief["bandCount"]}


def test_scenario_profile_has_exact_summit(tmp_path):
    terrain = {"peaks": [{"center": [333.3, 0], "radius": 2, "height": 30}]}
    scenario = build_scenario(terrain=terrain)
    save_scenario_report(path := tmp_path / "a.html", scenario, plan(scenario, planner="search"))
    ground = read_report_data(path)["routes"][0]["ground"]
    assert (max(ground["elevations"]), min(ground["lows"])) == (30, 20)


@pytest.mark.parametrize(
    "name", ["Hospital", "item 4, at home to item 1; by", "clearance of School"]
)
def test_findings_locate_leg_and_zone_whatever_the_name(tmp_path, name):
    repair = repair_mission(*write_blocked_mission(tmp_path, name))
    content = build_mission_content(repair)
    sections = dict(content["sections"])
    (violation,), (detour,) = sections["Rules that the input mission broke"], sections["Detours"]
    expected_numbers = (
        f"Input items 2 to 3; output items 2 to {3 + repair.detours[0].waypoint_count}"
    )
    for finding in (violation, detour):
        assert get_span_ends(content, finding) == [[0, 300], [400, 300]]
        assert finding["numbers"] == expected_numbers
    assert (violation["zone"], violation["route"], detour["route"]) == (name, 0, 1)
    warning = next(warning for warning in sections["Warnings"] if warning["zone"] == name)
    assert "item 2 to a detour" in warning["text"]
    assert get_span_ends(content, warning)[0] == [0, 300]
    assert {zone["name"] for zone in content["map"]["zones"]} == {name, "School", "Prison"}


@pytest.mark.parametrize(
    ("skip_blocked", "headline", "heading", "numbers"),
    [
        (False, "Not safe", "Why it cannot be repaired", "Input item 3"),
        (True, "Made safe", "Skipped", "Input item 3; not in the output"),
    ],
)
def test_blocked_waypoint_is_located(tmp_path, skip_blocked, headline, heading, numbers):
    mission = write_mission(tmp_path, (0, 300), (200, 500), (400, 300))
    zones = write_zone_file(tmp_path / "zones.json", build_point_zone(200, 500, 30, name="Pond"))
    repair = repair_mission(mission, Rules(zones=[zones], flat=True), skip_blocked=skip_blocked)
    content = build_mission_content(repair)
    (finding,) = dict(content["sections"])[heading]
    assert content["verdict"]["headline"] == headline
    assert (finding["zone"], finding["numbers"]) == ("Pond", numbers)
    assert get_span_ends(content, finding) == [[0, 300], [200, 500]]


def test_height_limit_of_the_parameters_is_a_ceiling_and_covers_no_zone(tmp_path):
    (params := tmp_path / "a.params").write_text("GF_MAX_VER_DIST,35\nGF_MAX_HOR_DIST,900\n")
    audit = check_mission(write_mission(tmp_path, (300, 0)), Rules(flat=True, params=params))
    content = build_mission_content(audit)
    assert content["limits"]["ceiling"] == 35
    assert {zone["kind"] for zone in content["map"]["zones"]} == {"keepIn", "heightLimit"}
    assert dict(content["facts"])["Parameters"].startswith("a.params (SHA-256 ")


def test_coverage_is_listed(tmp_path):
    repair = repair_mission(*write_blocked_mission(tmp_path))
    assert build_mission_content(repair)["coverage"] == []
    repair.coverage = SimpleNamespace(
        kept_metres=5200.4, lost_metres=70, added_metres=95, area_share=0.9871
    )
    values = [value for _, value in build_mission_content(repair)["coverage"]]
    assert values == ["98.7%", "5,200 m", "70 m", "95 m"]


def test_mission_without_legs_has_report(tmp_path):
    document = build_plan(build_command(12345))
    audit = check_mission(write_json(tmp_path / "a.plan", document), Rules(flat=True))
    assert not audit.legs
    save_mission_report(path := tmp_path / "a.html", audit)
    assert read_report_data(path)["verdict"]["level"] == "unsafe"


def test_failed_plan_is_unsafe_and_has_no_internal_names(tmp_path):
    scenario = build_scenario(*build_ring(1000, 0), build_circle(1000, 0, 30))
    save_scenario_report(path := tmp_path / "a.html", scenario, plan(scenario))
    content = read_report_data(path)
    assert content["verdict"]["headline"] == "No safe route"
    assert "Zone 13" in dict(content["sections"])["Problems"][0]["text"]


def test_command_names_input_files_and_prints_same_notes_with_report(tmp_path):
    mission = write_mission(tmp_path, (300, 0))
    zone = build_point_zone(150, 400, 20, name="Far", ceiling="high")
    zones, path = write_zone_file(tmp_path / "zones.json", zone), tmp_path / "a.html"
    for command in ("check", "plan"):
        arguments = [command, str(mission), f"--zones={zones}", "--flat", "--at=2027-06-01"]
        expected = CliRunner().invoke(app, arguments).stdout
        assert CliRunner().invoke(app, [*arguments, f"--report={path}"]).stdout == expected
        content = read_report_data(path)
        digest = hashlib.sha256(mission.read_bytes()).hexdigest()[:12]
        assert dict(content["facts"])["Mission"] == f"in.plan (SHA-256 {digest})"
        assert [zone["name"] for zone in content["map"]["zones"]] == ["Far"]
