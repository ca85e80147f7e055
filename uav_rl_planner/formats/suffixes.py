"""Classify file names. The CLI imports this module at start-up, so it must stay light."""

import os
from collections.abc import Sequence
from pathlib import Path

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission_format import MissionFormat, identify_file

GEOJSON_SUFFIX, KML_SUFFIX, KMZ_SUFFIX = ".geojson", ".kml", ".kmz"
ROUTE_FORMAT_NAMES = {GEOJSON_SUFFIX: "GeoJSON", KML_SUFFIX: "KML", KMZ_SUFFIX: "KMZ"}
FORMAT_BY_SUFFIX = {
    ".plan": MissionFormat.PLAN,
    ".waypoints": MissionFormat.WAYPOINT_LIST,
    ".wpl": MissionFormat.WAYPOINT_LIST,
    ".mission": MissionFormat.LEGACY_MISSION,
}
MISSION_SUFFIXES = tuple(FORMAT_BY_SUFFIX)


def has_mission_suffix(path: str | os.PathLike[str]) -> bool:
    """Whether `path` has the suffix of a mission file, in any letter case."""
    return Path(path).suffix.lower() in MISSION_SUFFIXES


def is_mission(path: str | os.PathLike[str]) -> bool:
    """Whether the input `path` contains a mission, or has the suffix of one.

    The suffix counts so that a missing or corrupted mission is reported as a mission.
    """
    return has_mission_suffix(path) or identify_file(Path(path)) is not None


def validate_suffix(path: Path, suffixes: Sequence[str], parameter: str) -> None:
    """Raise InputError, which names `parameter`, unless `path` has one of `suffixes`."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: {parameter}: expected one of the suffixes {', '.join(suffixes)}, "
            f"got {path.suffix!r}"
        )
