"""The HTML report, operated in a real browser at desktop and phone sizes."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from support.report_inputs import (
    NAME_WITH_MARKUP,
    write_blocked_mission,
    write_large_mission,
)
from support.scenarios import build_circle, build_scenario
from uav_rl_planner import check_mission, plan, repair_mission
from uav_rl_planner.cli.main import app
from uav_rl_planner.report.page import save_mission_report, save_scenario_report

playwright = pytest.importorskip("playwright.sync_api")
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")
DESKTOP = {"viewport": {"width": 1366, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
RECORD_PATH = Path(__file__).parents[1] / "stored" / "flight_record_1.jsonl"


@pytest.fixture(scope="module")
def open_report():
    """Yield a context manager that opens a report, and fails on a script error or a request."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER)

        @contextmanager
        def open_page(path, device=DESKTOP):
            errors, urls = [], []
            with browser.new_page(offline=True, **device) as page:
                page.on("pageerror", lambda error: errors.append(error.stack))
                page.on("console", lambda message: errors.append(message.text))
                page.on("request", lambda request: urls.append(request.url))
                page.goto(path.as_uri())
                yield page
            assert (errors, urls) == ([], [path.as_uri()])

        yield open_page
        browser.close()


@pytest.fixture(scope="module")
def repair_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("repair")
    repair = repair_mission(*write_blocked_mission(directory, NAME_WITH_MARKUP))
    save_mission_report(path := directory / "report.html", repair)
    return path, repair


def get_labels(page, class_name):
    return page.locator(f"#map .{class_name}").all_text_contents()


def get_zoom(page):
    return page.evaluate("map.getZoom()")


def get_map_centre(page):
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def move_fingers(page, *frames):
    """Touch the screen at the first frame's (x, y) points, and move through the other frames."""
    session = page.context.new_cdp_session(page)
    for index, points in enumerate([*frames, []]):
        kind = "touchEnd" if not points else "touchMove" if index else "touchStart"
        touches = [{"x": x, "y": y} for x, y in points]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_mission_report_shows_verdict_scope_and_selected_finding(
    open_report, repair_report, device
):
    path, repair = repair_report
    with open_report(path, device) as page:
        assert page.title() == "in.plan: Made safe, with 2 warnings"
        assert page.locator("#verdict").bounding_box()["y"] < 20
        assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
        text = page.inner_text("body")
        for expected in (
            "in.plan (SHA-256",
            "zones.json (SHA-256",
            "PX4 multicopter",
            "At least 5 m and at most 120 m above the ground",
            "2027-06-01 09:30 UTC to 2027-06-01 11:30 UTC",
            "the autopilot's defaults were assumed",
            *repair.warnings,
        ):
            assert expected in text
        assert repair.detours[0].planner not in text
        assert {NAME_WITH_MARKUP, "School"} <= {*get_labels(page, "zone-label")}
        last_number = len(repair.mission.items) - 1
        assert {"1", "2", f"{last_number} (was 4)"} <= {*get_labels(page, "item-label")}

        finding = page.get_by_role("button", name="inside the clearance")
        assert f"Input items 2 to 3; output items 2 to {last_number - 1}" in finding.inner_text()
        finding.press("Enter")
        assert page.get_by_label("Input mission").is_checked()
        assert get_labels(page, "selected") == [NAME_WITH_MARKUP]
        leg_ends = page.evaluate("selectionLayers.getLayers()[0].getBounds().toBBoxString()")
        assert [*map(float, leg_ends.split(","))] == pytest.approx([0, 300, 400, 300], abs=0.01)
        playwright.expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)
        assert page.locator("img").count() == 0


def test_map_is_operated_by_keyboard_and_mouse_without_trapping_scroll(open_report, repair_report):
    with open_report(repair_report[0]) as page:
        zoom, position = get_zoom(page), page.evaluate("map.latLngToContainerPoint([325, 200])")
        page.hover("#map", position=position)
        playwright.expect(page.locator(".leaflet-tooltip")).to_have_text(NAME_WITH_MARKUP)
        scroll_offset = page.evaluate("scrollY")
        page.mouse.wheel(0, 100)
        page.wait_for_function("offset => scrollY > offset", arg=scroll_offset)
        assert get_zoom(page) == zoom

        page.press("#map", "Equal")
        assert get_zoom(page) == pytest.approx(zoom + 1)
        east = page.evaluate("map.getCenter().lng")
        page.press("#map", "ArrowRight")
        page.wait_for_function("east => map.getCenter().lng > east + 5", arg=east)
        page.mouse.move(*get_map_centre(page))
        page.keyboard.down("Control")
        page.mouse.wheel(0, 200)
        page.wait_for_function("zoom => map.getZoom() < zoom + 0.9", arg=zoom)


def test_two_fingers_zoom_map_and_one_scrolls_page(open_report, repair_report):
    with open_report(repair_report[0], PHONE) as page:
        zoom, (x, y) = get_zoom(page), get_map_centre(page)
        move_fingers(page, *([(x - gap, y), (x + gap, y)] for gap in (30, 60, 90, 120)))
        page.wait_for_function("zoom => map.getZoom() > zoom + 0.9", arg=zoom)
        centre, scroll_offset = page.evaluate("[map.getCenter(), scrollY]")
        move_fingers(page, *([(x, y - offset)] for offset in (0, 40, 80, 120)))
        page.wait_for_function("offset => scrollY > offset + 40", arg=scroll_offset)
        assert page.evaluate("map.getCenter()") == centre


def test_slider_moves_zones_and_reaches_exact_minimum(open_report, tmp_path):
    # The first zone passes 30 m from the vehicle at 50.03 s, and is 10 m further at the next step.
    scenario = build_scenario(
        build_circle(500.3, -50.03 * 900, 20, velocity=[0, 900], ceiling=10),
        build_circle(50.03 * 900 + 500.3, 50, 20, velocity=[-900, 0]),
        build_circle(0, 150, 20, vanishes=10, name="Crane"),
        build_circle(800, 200, 20, track={"to": [[900, 200]], "speed": 4}),
        {"type": "radar", "center": [300, -5000], "range": 100},
        goal_radius=0,
    )
    save_scenario_report(path := tmp_path / "a.html", scenario, plan(scenario, planner="search"))
    with open_report(path) as page:
        assert page.inner_text("#headline") == "Safe route"
        assert "Radar range" in page.inner_text("#legend")
        assert "threats[" not in page.inner_text("body")
        page.press("#time", "Home")
        assert "Crane" in get_labels(page, "zone-label")
        page.fill("#time", "400")
        assert "Crane (inactive)" in get_labels(page, "zone-label")
        positions = page.evaluate(
            "[vehicle, ...[0, 3].map(i => data.map.zones[i].layer)].map(x => x.getLatLng())"
        )
        coordinates = [position[axis] for position in positions for axis in ("lng", "lat")]
        assert coordinates == pytest.approx([400, 0, 500.3, -10.03 * 900, 840, 200], abs=0.1)

        page.click("#show-minimum")
        expected = "clearance 30\u00a0m, the least, from Zone 2"
        assert expected in page.inner_text("#readout")
        assert page.evaluate("data.map.zones[1].layer.getLatLng().lng") == pytest.approx(500.3)
        page.press("#time", "ArrowLeft")
        assert "the least" not in page.inner_text("#readout")
        page.press("#time", "ArrowRight")
        assert expected in page.inner_text("#readout")


def test_replay_report_has_verdict(open_report, tmp_path):
    path = tmp_path / "a.html"
    assert CliRunner().invoke(app, ["replay", str(RECORD_PATH), f"--report={path}"]).exit_code == 0
    with open_report(path, PHONE) as page:
        assert page.inner_text("#headline") == "Clearance kept"
        assert "3 decisions: 3 same" in page.inner_text("#sections")


def test_report_of_5000_items_opens_in_two_seconds_and_prints_every_finding(open_report, tmp_path):
    audit = check_mission(*write_large_mission(tmp_path))
    save_mission_report(path := tmp_path / "a.html", audit)
    with open_report(path) as page:
        page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        metrics = session.send("Performance.getMetrics")["metrics"]
        # The renderer's CPU time, which does not depend on the machine's load.
        assert 0 < next(row["value"] for row in metrics if row["name"] == "ProcessTime") < 2
        assert page.inner_text("#headline") == "Not safe"
        assert len(get_labels(page, "item-label")) > 20

        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        findings = page.locator("#sections li").all_text_contents()
        assert [re.sub("Input item.*", "", text) for text in findings] == [
            *map(str, audit.violations)
        ]
        assert page.evaluate("map.getSize().x") <= 680  # A4 inside its margins.
        assert page.evaluate("map.getBounds().contains([[0, 0], [1500, 1980]])")
        assert page.is_visible("#signature") and not page.is_visible("#time")
