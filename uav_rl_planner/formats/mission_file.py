"""Read a mission in the format of its content, and write one in the format of its suffix."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import format_value, parse_json, read_content
from uav_rl_planner.formats.explicit_coordinates import fill_coordinates
from uav_rl_planner.formats.legacy_mission import parse_legacy_mission, serialise_legacy_mission
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_format import JSON_START, MissionFormat, identify_document
from uav_rl_planner.formats.output_kinds import MISSION_KINDS
from uav_rl_planner.formats.output_paths import replace_output
from uav_rl_planner.formats.qgc_plan import has_matching_firmware, parse_plan, serialise_plan
from uav_rl_planner.formats.suffixes import FORMAT_BY_SUFFIX, MISSION_SUFFIXES, validate_suffix
from uav_rl_planner.formats.waypoint_list import (
    WaypointList,
    parse_waypoint_list,
    serialise_waypoint_list,
)

SERIALISERS = {
    MissionFormat.PLAN: serialise_plan,
    MissionFormat.LEGACY_MISSION: serialise_legacy_mission,
    MissionFormat.WAYPOINT_LIST: serialise_waypoint_list,
}


def load_mission(path: str | os.PathLike[str]) -> Mission:
    """Load a .plan, a .mission or a QGC WPL waypoint list, under any name. Raises InputError."""
    name = str(Path(path))
    with read_content(Path(path)) as content:
        is_json = JSON_START.match(content)
        document: Any = parse_json(content) if is_json else content.decode("utf-8-sig")
    if not is_json:
        return parse_waypoint_list(document, name)
    if (mission_format := identify_document(document)) is None:
        raise InputError(
            f"{name}: expected a .plan file, with the key `mission`, or a .mission file, with "
            f"`plannedHomePosition`, got {format_value(document)}"
        )
    parse_document = parse_plan if mission_format is MissionFormat.PLAN else parse_legacy_mission
    return parse_document(document, name)


def save_mission(mission: Mission, path: str | os.PathLike[str]) -> None:
    """Write a .plan, .waypoints, .wpl or .mission file atomically, with explicit coordinates.

    Any other suffix must be that of the mission's own file, and selects that file's format.
    Raises InputError if `path` holds anything other than a mission of the same format.
    """
    output_format = select_output_format(Path(path), Path(mission.name), mission.source_format)
    if output_format is not MissionFormat.PLAN and (mission.fence or mission.rally_points):
        raise InputError(
            f"{mission.name}: {output_format.value} cannot store {len(mission.fence)} fence items "
            f"and {len(mission.rally_points)} rally points; expected a .plan output"
        )
    text = SERIALISERS[output_format](fill_coordinates(mission))
    with replace_output(Path(path), MISSION_KINDS[output_format]) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def select_output_format(
    path: Path, source_path: Path, source_format: MissionFormat | None
) -> MissionFormat:
    """Return the format in which to write `path`; the source keeps its own. Raises InputError."""
    suffix = path.suffix.lower()
    has_source_suffix = suffix == source_path.suffix.lower() and suffix not in MISSION_SUFFIXES
    if source_format and (path == source_path or has_source_suffix):
        return source_format
    validate_suffix(path, MISSION_SUFFIXES, "mission file")
    return FORMAT_BY_SUFFIX[suffix]


def can_copy_source(mission: Mission, path: Path) -> bool:
    """Whether a copy of the mission's file at `path` gives every ground station the same items."""
    source = mission.source_document
    if isinstance(source, WaypointList) and not source.has_standard_layout:
        return False
    if isinstance(source, dict) and not has_matching_firmware(mission):
        return False
    if fill_coordinates(mission) is not mission:
        return False
    source_format = mission.source_format
    return select_output_format(path, Path(mission.name), source_format) is source_format
