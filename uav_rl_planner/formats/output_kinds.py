"""Recognise each kind of output by its content, as this and earlier releases write it."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

import yaml

from uav_rl_planner.formats.mission_format import (
    WAYPOINT_LIST_START,
    MissionFormat,
    identify_document,
)
from uav_rl_planner.formats.suffixes import GEOJSON_SUFFIX, KML_SUFFIX, KMZ_SUFFIX
from uav_rl_planner.world.scenario import Scenario

# The comment distinguishes a route from a zone file.
KML_HEADER = b'<?xml version="1.0" encoding="UTF-8"?>\n<!-- A route of uav-rl-planner -->\n'
KMZ_MEMBER = "doc.kml"


class OutputKind(NamedTuple):
    """A kind of output file. An output may replace only a file of the same kind."""

    description: str  # For error messages.
    matcher: Callable[[bytes], object]  # May raise on content of another kind.

    @classmethod
    def from_pattern(cls, description: str, pattern: bytes) -> "OutputKind":
        """Create a kind whose files start with a match of the regular expression `pattern`."""
        return cls(description, re.compile(pattern, re.DOTALL).match)

    def matches_content(self, content: bytes) -> bool:
        """Whether a file with `content` is of this kind."""
        try:
            return bool(self.matcher(content))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError):
            return False


def _is_result(content: bytes) -> bool:
    keys = {"status", "planner", "plan_ms", "waypoints"}
    return all(json.loads(line).keys() >= keys for line in content.splitlines())


def _is_geojson_route(content: bytes) -> bool:
    (feature,) = json.loads(content)["features"]
    is_line = feature["geometry"]["type"] in ("LineString", "MultiLineString")
    return is_line and feature["properties"].keys() >= {"name", "metres", "seconds"}


def _is_kmz_route(content: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(KMZ_MEMBER) as member:
            return archive.namelist() == [KMZ_MEMBER] and member.read(len(KML_HEADER)) == KML_HEADER
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        return False  # RuntimeError is for encryption, or an unsupported compression method.


def _is_legacy_mission(content: bytes) -> bool:
    return identify_document(json.loads(content)) is MissionFormat.LEGACY_MISSION


RESULT = OutputKind("a result of `plan` or `fly`", _is_result)
GEOJSON_ROUTE = OutputKind("a GeoJSON route of `plan` or `fly`", _is_geojson_route)
KML_ROUTE = OutputKind.from_pattern("a KML route of `plan` or `fly`", re.escape(KML_HEADER))
KMZ_ROUTE = OutputKind("a KMZ route of `plan` or `fly`", _is_kmz_route)
ROUTE_KINDS = {GEOJSON_SUFFIX: GEOJSON_ROUTE, KML_SUFFIX: KML_ROUTE, KMZ_SUFFIX: KMZ_ROUTE}
QGC_PLAN = OutputKind(
    MissionFormat.PLAN.value, lambda content: "items" in json.loads(content)["mission"]
)
LEGACY_MISSION = OutputKind(MissionFormat.LEGACY_MISSION.value, _is_legacy_mission)
WAYPOINT_LIST = OutputKind(MissionFormat.WAYPOINT_LIST.value, WAYPOINT_LIST_START.match)
MISSION_KINDS = {
    MissionFormat.PLAN: QGC_PLAN,
    MissionFormat.LEGACY_MISSION: LEGACY_MISSION,
    MissionFormat.WAYPOINT_LIST: WAYPOINT_LIST,
}
SCENARIO = OutputKind(
    "a scenario", lambda content: yaml.safe_load(content).keys() <= Scenario.model_fields.keys()
)
FAILURE_SCENARIO = OutputKind.from_pattern(
    "a failure scenario of `evaluate`", rb"(?:#[^\n]*\n)+# Fly it again with --seed "
)
REPORT = OutputKind.from_pattern(
    "a route report", rb"<!doctype html>.{,1000}<title>Route report</title>"
)
# JPEG and GIF files name no producer, so the plots' resolution and size identify them.
PLOT = OutputKind.from_pattern(
    "a plot",
    rb"(?:\x89PNG|<\?xml).{,1000}Matplotlib"
    rb"|%PDF.*/Creator \(Matplotlib"
    rb"|\xff\xd8\xff\xe0..JFIF\x00..\x01\x00\x82\x00\x82"  # 130 dpi.
    rb"|GIF89a\xa8\x02\xd0\x02",  # 680 by 720 pixels.
)
