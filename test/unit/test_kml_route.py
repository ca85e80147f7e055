"""`-o route.kml` and `.kmz`."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from support.mission_builders import HOME, convert_to_local_xy, write_json
from support.report_inputs import NAME_WITH_MARKUP, write_blocked_mission, write_mission
from uav_rl_planner.cli.main import app

NAMESPACES = {"": "http://www.opengis.net/kml/2.2"}
ZONE_FILE = b'<?xml version="1.0" encoding="UTF-8"?>\n<kml><Document><Placemark/></Document></kml>'


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def read_document(name):
    is_zipped = name.lower().endswith(".kmz")
    content = (zipfile.Path(name, "doc.kml") if is_zipped else Path(name)).read_bytes()
    return ElementTree.fromstring(content).find("Document", NAMESPACES)


def read_geometry(element):
    """Return the altitude mode and the (east, north, altitude) rows of the first geometry."""
    text = element.findtext(".//coordinates", namespaces=NAMESPACES)
    positions = [map(float, position.split(",")) for position in text.split()]
    rows = [(*convert_to_local_xy(lat, lon), alt) for lon, lat, alt in positions]
    return element.findtext(".//altitudeMode", namespaces=NAMESPACES), np.array(rows)


def write_scenario(**changes):
    fields = {"start": [0, 0, 20], "goals": [[2500, 0, 70]], "goal_radius": 0}
    write_json(Path("a.json"), fields | changes)


@pytest.mark.parametrize("name", ["route.kml", "route.KMZ"])
def test_repaired_mission_has_absolute_altitudes_and_output_numbers(tmp_path, name):
    write_blocked_mission(tmp_path)
    command = "plan in.plan --zones zones.json --flat -o"
    # The second run replaces the first one's file.
    assert [run_command(f"{command} {x}").exit_code for x in (name, name, "a.plan")] == [0, 0, 0]
    line, *placemarks = read_document(name).findall("Placemark", NAMESPACES)
    mode, points = read_geometry(line)
    assert mode == "absolute"
    expected = [[0, 0, 600], [0, 0, 640], [0, 300, 640], [0, 0, 600]]
    np.testing.assert_allclose(points[[0, 1, 2, -1]], expected, atol=0.01)
    items = json.loads(Path("a.plan").read_text())["mission"]["items"][:-1]
    assert len(items) > 4
    for number, (item, placemark) in enumerate(zip(items, placemarks, strict=True), 1):
        lat, lon, height = item["params"][4:]
        assert placemark.findtext("name", namespaces=NAMESPACES) == str(number)
        expected = [[*convert_to_local_xy(lat, lon), 600 + height]]
        np.testing.assert_allclose(read_geometry(placemark)[1], expected, atol=0.01)


def test_unknown_home_altitude_is_relative_and_described(tmp_path):
    write_mission(tmp_path, (300, 0), home=(*HOME[:2], 0))
    assert run_command("plan in.plan --flat -o a.kml").exit_code == 0
    mode, points = read_geometry(document := read_document("a.kml"))
    assert (mode, points[:, 2].max()) == ("relativeToGround", 40)
    assert "above home" in document.findtext("description", namespaces=NAMESPACES)


@pytest.mark.parametrize("command", ["plan", "fly"])
def test_scenario_route_keeps_name_as_text_and_has_short_segments(command):
    origin = dict(zip(("lat", "lon", "alt"), HOME, strict=True))
    write_scenario(origin=origin, name=f"{NAME_WITH_MARKUP}\x01]]>")
    assert run_command(f"{command} a.json -o a.kmz").exit_code == 0
    mode, points = read_geometry(document := read_document("a.kmz"))
    assert document.findtext("name", namespaces=NAMESPACES) == f"{NAME_WITH_MARKUP} ]]>"
    assert mode == "absolute"
    np.testing.assert_allclose(points[[0, -1]], [[0, 0, 620], [2500, 0, 670]], atol=0.1)
    np.testing.assert_allclose(points[:, 2], 620 + points[:, 0] / 50, atol=0.02)
    assert np.diff(points[:, 0]).max() <= 1000


@pytest.mark.parametrize(
    ("inputs", "message"),
    [("a.json", "an `origin` for KML"), ("a.json a.json", "one scenario for KML, got 2")],
)
def test_unsupported_scenarios_are_refused(inputs, message):
    write_scenario()
    with pytest.raises(ValueError, match=message):
        run_command(f"plan {inputs} -o a.kml")
    assert not Path("a.kml").exists()


@pytest.mark.parametrize("name", ["zones.kml", "zones.kmz", "truncated.kmz", "extended.kmz"])
def test_file_of_another_kind_is_not_replaced(tmp_path, name):
    write_mission(tmp_path, (300, 0))
    Path("zones.kml").write_bytes(ZONE_FILE)
    with zipfile.ZipFile("zones.kmz", "w") as archive:
        archive.writestr("doc.kml", ZONE_FILE)
    run_command("plan in.plan --flat -o extended.kmz")
    Path("truncated.kmz").write_bytes(Path("extended.kmz").read_bytes()[:100])
    with zipfile.ZipFile("extended.kmz", "a") as archive:
        archive.writestr("notes.txt", "An operator's notes")
    content = Path(name).read_bytes()
    with pytest.raises(ValueError, match=f"{name}: exists and is not a KM. route"):
        run_command(f"plan in.plan --flat -o {name}")
    assert Path(name).read_bytes() == content
