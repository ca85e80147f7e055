"""Convert between a mission and the rows of a QGC WPL 110 or 120 file.

Ground stations read rows in file order, and differ in which row is home. QGroundControl takes the
first row of version 110, and no row of version 120. Mission Planner takes the first row if its
index is 0, and otherwise inserts a blank one. So files are written as version 110 with a home row.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.command_names import COMMAND_NAMES
from uav_rl_planner.formats.mission import GeodeticPosition, Mission
from uav_rl_planner.formats.mission_format import MissionFormat
from uav_rl_planner.formats.mission_home import UNSET_HOME, resolve_home
from uav_rl_planner.formats.mission_item import (
    POSITION_COMMANDS,
    AltitudeFrame,
    Command,
    MissionItem,
)
from uav_rl_planner.formats.tagged_jumps import encode_jump, index_tags, resolve_tagged_jump
from uav_rl_planner.formats.waypoint_rows import (
    Row,
    format_fields,
    parse_rows,
    serialise_rows,
)

BLANK_COMMANDS = (0, 99)  # Mission Planner's commands for a home row that was never set.
BLANK_HOME = MissionItem(0, AltitudeFrame.SEA_LEVEL, (0, 0, 0, 0))


class WaypointList(NamedTuple):
    """The rows of a file, divided into home and the items."""

    version: int
    home_row: Row | None
    item_rows: Sequence[Row]

    @property
    def first_row(self) -> Row:
        """The row that follows the header."""
        return self.home_row or self.item_rows[0]

    @property
    def has_standard_layout(self) -> bool:
        """Whether both ground stations take the first row as home, as this reader does."""
        return self.version == 110 and self.home_row is not None and self.home_row.row_index == 0

    @property
    def first_jump_target(self) -> int:
        """The DO_JUMP parameter that selects the first item."""
        return int(self.home_row is not None or self.first_row.row_index != 0)


def parse_waypoint_list(text: str, name: str) -> Mission:
    """Return the mission in `text`, the content of the file `name`. Raises InputError."""
    version, rows = parse_rows(text, name)
    if not any(row.item.has_coordinates for row in rows):
        raise InputError(f"{name}: expected an item with a latitude and a longitude, got none")
    if _has_home_row(version, rows):
        source = WaypointList(version, rows[0], rows[1:])
    else:
        source = WaypointList(version, None, rows)
    index_by_tag = index_tags(row.item for row in source.item_rows)
    mission = Mission(
        name,
        [_convert_row(row, source, index_by_tag, name) for row in source.item_rows],
        _convert_home(source.home_row, name) if source.home_row else UNSET_HOME,
        # Only QGroundControl reads a version 120 file without home, and it numbers items from 1.
        first_item_number=1 if version == 120 else source.first_jump_target,
        source_document=source,
        source_format=MissionFormat.WAYPOINT_LIST,
        notes=tuple(_describe_layout(source, rows)),
        autopilot="ardupilot",
    )
    return resolve_home(mission)


def serialise_waypoint_list(mission: Mission) -> str:
    """Return the text of a version 110 file, which has no fence and no rally points."""
    source = mission.source_document if isinstance(mission.source_document, WaypointList) else None
    rows = [source.home_row.fields if source and source.home_row else _format_home(mission)]
    for item, source_index in zip(mission.items, mission.source_indices, strict=True):
        source_row = source.item_rows[source_index] if source and source_index is not None else None
        fields = format_fields(encode_jump(item, mission.items))
        if source_row:  # An unchanged value keeps its text.
            columns = zip(fields, format_fields(source_row.item), source_row.fields, strict=True)
            fields = [text if new == old else new for new, old, text in columns]
        rows.append(fields)
    return serialise_rows(rows)


def _has_home_row(version: int, rows: Sequence[Row]) -> bool:
    first_item = rows[0].item
    if first_item.command in BLANK_COMMANDS:
        return True
    if version == 110 and rows[0].row_index == 0:
        is_unknown = first_item.command not in COMMAND_NAMES
        return is_unknown or first_item.command in (Command.WAYPOINT, Command.SET_HOME)
    if first_item.command != Command.WAYPOINT:
        return False
    # The ground stations disagree, so the row is home only if it is implausible as a waypoint.
    later_items = [row.item for row in rows[1:] if row.item.command in POSITION_COMMANDS]
    if not first_item.has_coordinates or (
        later_items and later_items[0].command == Command.TAKEOFF
    ):
        return True
    later_frames = {item.frame for item in later_items}
    is_absolute = first_item.frame == AltitudeFrame.SEA_LEVEL
    return is_absolute and bool(later_frames) and AltitudeFrame.SEA_LEVEL not in later_frames


def _convert_home(row: Row, name: str) -> GeodeticPosition:
    item = row.item
    if not item.has_coordinates:
        return UNSET_HOME
    has_altitude = item.frame == AltitudeFrame.SEA_LEVEL and not math.isnan(item.alt)
    waypoint = item._replace(
        command=Command.WAYPOINT, frame=AltitudeFrame.SEA_LEVEL, alt=item.alt if has_altitude else 0
    )
    if error := waypoint.find_error():
        raise InputError(f"{name}: line {row.line_number}: home: {error}")
    return item.lat, item.lon, item.alt if has_altitude else math.nan


def _format_home(mission: Mission) -> list[str]:
    lat, lon, altitude = mission.home
    home = BLANK_HOME._replace(command=Command.WAYPOINT, lat=lat, lon=lon)
    if not math.isnan(altitude):
        return format_fields(home._replace(alt=altitude))
    # A relative altitude of 0 leaves the altitude above sea level unknown.
    return format_fields(
        BLANK_HOME if mission.is_home_assumed else home._replace(frame=AltitudeFrame.HOME)
    )


def _convert_row(
    row: Row, source: WaypointList, index_by_tag: dict[float, int], name: str
) -> MissionItem:
    """Return the row's item, with either kind of jump as a DO_JUMP to an index in the items."""
    item, location = row.item, f"{name}: line {row.line_number}"
    if item.command != Command.JUMP:
        return resolve_tagged_jump(item, index_by_tag, location)
    return item._replace(params=(_resolve_jump(item.params[0], source, location), *item.params[1:]))


def _resolve_jump(target: float, source: WaypointList, location: str) -> int:
    first_index, first_target = source.first_row.row_index, source.first_jump_target
    if first_index != 0 and (source.version == 120 or source.home_row):
        raise InputError(
            f"{location}: DO_JUMP target: {target:g} selects different rows in QGroundControl and "
            f"Mission Planner, because the first row's index is {first_index}; "
            "expected rows and jump targets numbered from 0"
        )
    targets = range(first_target, first_target + len(source.item_rows))
    if not (target.is_integer() and int(target) in targets):
        raise InputError(
            f"{location}: DO_JUMP target: expected an item number from {targets[0]} to "
            f"{targets[-1]}, counted in file order, got {target:g}"
        )
    return int(target) - first_target


def _describe_layout(source: WaypointList, rows: Sequence[Row]) -> Iterator[str]:
    """Yield a note for each difference from what a ground station or the `index` column shows."""
    first_row, has_home_row = source.first_row, source.home_row is not None
    takes_home = {
        "QGroundControl": source.version == 110,
        "Mission Planner": first_row.row_index == 0,
    }
    if stations := [station for station in takes_home if takes_home[station] != has_home_row]:
        roles = ("home", "an item") if has_home_row else ("an item", "home")
        yield (
            f"line {first_row.line_number} is read as {roles[0]}, but {' and '.join(stations)} "
            f"would read it as {roles[1]}; `plan -o` writes a file that both read as it was checked"
        )
    for number, row in enumerate(rows, int(first_row.row_index != 0)):
        if row.row_index != number:
            yield (
                f"line {row.line_number} has the index {row.row_index}, not {number}; as in a "
                "ground station, item numbers and DO_JUMP targets count the rows in file order"
            )
            break
