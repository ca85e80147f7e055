"""Read ArduPilot's fence and rally files: waypoint lists, and the older `.fen` and `.ral`."""

from __future__ import annotations

import math

from uav_rl_planner.formats.documents import format_value
from uav_rl_planner.formats.fence import CIRCLE_COMMANDS, VERTEX_COMMANDS
from uav_rl_planner.formats.geozone_document import ZoneDocument, validate_count
from uav_rl_planner.formats.mission import RallyPoint
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.formats.waypoint_rows import Row, parse_rows, split_fields
from uav_rl_planner.world.zone import MAX_VERTICES

FENCE_RETURN_POINT = 5000  # A value of MAV_CMD.
HOME_COMMANDS = (0, Command.WAYPOINT)  # Mission Planner writes 0 if home is unset.
KEEP_IN_COMMANDS = (Command.FENCE_KEEP_IN_VERTEX, Command.FENCE_KEEP_IN_CIRCLE)
# After the keyword: the position, then the altitude and heading of a landing, and flags.
RALLY_FIELD_COUNTS = (3, 6)
# ArduPilot's RallyLocation flags: whether they hold a frame, and its position in them.
RALLY_FRAME_FLAG, RALLY_FRAME_SHIFT = 4, 3
RALLY_FRAMES = {0: AltitudeFrame.SEA_LEVEL, 1: AltitudeFrame.HOME, 3: AltitudeFrame.TERRAIN}


def parse_fence_list(text: str, name: str) -> ZoneDocument:
    """Read the shapes and rally points in the waypoint list `name`. Raises ValueError."""
    return _convert_rows(parse_rows(text, name)[1])


def parse_fence_points(text: str) -> ZoneDocument:
    """Read a `.fen` or `.ral` file, which has a point on each line. Raises ValueError."""
    points: list[list[float]] = []
    rally_points: list[RallyPoint] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if not (fields := split_fields(line.partition("#")[0])):
            continue
        if fields[0].upper() == "RALLY":
            rally_points.append(_parse_rally_line(fields[1:], line_number))
        else:
            try:
                lat, lon = map(float, fields)
            except ValueError:
                raise ValueError(
                    f"line {line_number}: expected a latitude and a longitude with decimal "
                    f"points, got {format_value(line)}"
                ) from None
            points.append([lon, lat])
        validate_count(len(points) + len(rally_points), MAX_VERTICES + 2, "points")
    document = _convert_points(points) if points else ZoneDocument()
    document.rally_points = rally_points
    return document


def _parse_rally_line(fields: list[str], line_number: int) -> RallyPoint:
    try:
        if len(fields) not in RALLY_FIELD_COUNTS:
            raise ValueError
        lat, lon, altitude, *options = map(float, fields)
        flags = int(options[-1]) if options else 0
        frame = RALLY_FRAMES[flags >> RALLY_FRAME_SHIFT & 3 if flags & RALLY_FRAME_FLAG else 1]
    except (ValueError, OverflowError, KeyError):
        raise ValueError(
            f"line {line_number}: expected RALLY, then a latitude, a longitude, an altitude, a "
            "break altitude, a heading and flags, with decimal points, "
            f"got {format_value(' '.join(fields))}"
        ) from None
    item = MissionItem(Command.RALLY_POINT, frame, (0, 0, 0, 0), lat, lon, altitude)
    return _convert_rally_item(item, line_number)


def _convert_rally_item(item: MissionItem, line_number: int) -> RallyPoint:
    error = item._replace(command=Command.WAYPOINT).find_error()
    if not item.has_coordinates:
        error = f"expected a latitude and a longitude, got {item.lat:g} and {item.lon:g}"
    if error:
        raise ValueError(f"line {line_number}: rally point: {error}")
    return RallyPoint(item.lat, item.lon, item.alt, AltitudeFrame(item.altitude_frame))


def _convert_points(points: list[list[float]]) -> ZoneDocument:
    """A `.fen` file has a return point, and then a closed inclusion polygon."""
    if len(points) < 5 or points[1] != points[-1]:
        is_polygon_file = len(points) > 3 and points[0] == points[-1]
        raise ValueError(
            "expected a .fen fence (a return point, then a closed polygon), got "
            + (
                "a polygon alone (.poly), which does not define the forbidden side"
                if is_polygon_file
                else f"{len(points)} points, of which the last does not close a polygon"
            )
        )
    document = ZoneDocument()
    geometry = {"type": "Polygon", "coordinates": [points[1:]]}
    document.add_zone(geometry, {"name": "inclusion fence 1"}, is_keep_in=True)
    return document


def _convert_rows(rows: list[Row]) -> ZoneDocument:
    document = ZoneDocument()
    index = 0
    # Some files have more than one home row.
    while index < len(rows) and rows[index].item.command in HOME_COMMANDS:
        index += 1
    if index == len(rows) > 1:  # They are a mission's waypoints.
        index = 1
    while index < len(rows):
        line_number, _, item, _ = rows[index]
        row_count = 1
        is_keep_in = item.command in KEEP_IN_COMMANDS
        name = f"{'inclusion' if is_keep_in else 'exclusion'} fence {len(document.zones) + 1}"
        if item.command in CIRCLE_COMMANDS:
            circle = {
                "type": "Point",
                "coordinates": [item.lon, item.lat],
                "radius": item.params[0],
            }
            document.add_zone(circle, {"name": name}, is_keep_in=is_keep_in)
        elif item.command in VERTEX_COMMANDS:
            ring = [[vertex.lon, vertex.lat] for vertex in _collect_vertices(rows, index)]
            polygon, row_count = {"type": "Polygon", "coordinates": [ring]}, len(ring)
            document.add_zone(polygon, {"name": name}, is_keep_in=is_keep_in)
        elif item.command == Command.RALLY_POINT:
            document.rally_points.append(_convert_rally_item(item, line_number))
        elif item.command != FENCE_RETURN_POINT:
            raise ValueError(
                f"line {line_number}: command: expected a fence item (5000 to 5004) or a rally "
                f"point (5100), got {item.command}; a mission is not a zone file"
            )
        index += row_count
    return document


def _collect_vertices(rows: list[Row], index: int) -> list[MissionItem]:
    """Return the items of the polygon that starts at `index`; each row repeats their count."""
    line_number, _, first, _ = rows[index]
    count = int(first.params[0]) if math.isfinite(first.params[0]) and first.params[0] >= 3 else 3
    vertices = [
        row.item
        for row in rows[index : index + count]
        if (row.item.command, row.item.params[0]) == (first.command, count)
    ]
    if len(vertices) != count:
        raise ValueError(
            f"line {line_number}: param1: expected the polygon's vertex count, at least 3, on "
            f"that many consecutive rows, got {first.params[0]:g} and {len(vertices)} such rows"
        )
    return vertices
