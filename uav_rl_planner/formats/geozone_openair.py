"""Convert OpenAir airspaces to GeoJSON features, following Naviter's specification 2.1."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

import numpy as np

from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.geozone_document import MAX_FILE_VERTICES, ZoneDocument, validate_count
from uav_rl_planner.formats.geozone_properties import MAX_RADIUS, NAUTICAL_MILE, parse_height_text
from uav_rl_planner.world.geodesy import WGS84

type Position = list[float]  # Longitude and latitude.
ARC_TOLERANCE = 0.1  # The largest distance (m) between an arc and its chords.
MAX_GEODESIC_STEP = 2_000.0  # Metres; at mid-latitudes it deviates 0.1 m from a line in degrees.
HEADER_COMMANDS = ("AC", "AN", "AL", "AH")
GEOMETRY_COMMANDS = ("DP", "DA", "DB", "DC", "DY", "V")
TERRAIN_COMMANDS = ("TO", "TC")  # They start a line on the map, which is not an airspace.
_IGNORED_COMMAND = re.compile("A[A-Z]|SP|SB")  # Frequencies, labels, colours and the like.
_NUMBER = r"\d{1,9}(?:\.\d*)?"
_ANGLE = rf"({_NUMBER})(?::({_NUMBER}))?(?::({_NUMBER}))?"
_POSITION = re.compile(rf"{_ANGLE}([NS]),?{_ANGLE}([EW])")


@dataclass
class AirspaceRecord:
    """The lines of one airspace, and the state that its `V` commands set."""

    headers: dict[str, str] = field(default_factory=dict)
    periods: list[JsonObject] = field(default_factory=list)
    ring: list[Position] = field(default_factory=list)
    circles: list[JsonObject] = field(default_factory=list)
    airway_rings: list[list[Position]] = field(default_factory=list)
    airway_end: Position | None = None
    airway_width: float = 0.0  # Metres.
    centre: Position | None = None
    direction: int = 1  # 1 is clockwise, and -1 anticlockwise.
    error: str = ""
    is_terrain: bool = False


def parse_openair(text: str) -> ZoneDocument:
    """Read every airspace. One with an invalid line is unusable, and does not affect the others."""
    document, record, vertex_count = ZoneDocument(), AirspaceRecord(), 0
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (words := line.partition("*")[0].strip("\x1a").split(maxsplit=1)):
            continue
        command, value = words[0].upper(), "".join(words[1:]).strip()
        if command in TERRAIN_COMMANDS:
            command = words[0]  # A stray line that starts with "To" must not end the airspace.
        if _starts_record(record, command):
            vertex_count += _add_record(document, record)
            record = AirspaceRecord(is_terrain=command in TERRAIN_COMMANDS)
        try:
            _apply_command(record, command, value)
        except ValueError as error:
            record.error = record.error or f"line {line_number}: {error}, got {format_value(line)}"
        validate_count(vertex_count + len(record.ring), MAX_FILE_VERTICES, "vertices")
    _add_record(document, record)
    if any("\ufffd" in zone["properties"]["name"] for zone in document.zones):
        document.notes.append("encoding: expected UTF-8; other bytes in names are shown as \ufffd")
    return document


def _starts_record(record: AirspaceRecord, command: str) -> bool:
    """Some files omit `AC`, or put `AN` before it, so any repeated header starts an airspace."""
    if command in HEADER_COMMANDS:
        return record.is_terrain or command in record.headers
    return command in TERRAIN_COMMANDS


def _apply_command(record: AirspaceRecord, command: str, value: str) -> None:
    if record.is_terrain:
        return
    if command in HEADER_COMMANDS:
        record.headers[command] = value
    elif command == "AA":
        record.periods.append(_parse_period(value.partition(";")[0].strip()))
    elif command in GEOMETRY_COMMANDS:
        _apply_geometry(record, command, value.partition(";")[0].upper())
    elif record.headers and not _IGNORED_COMMAND.fullmatch(command):  # A title may precede `AC`.
        raise ValueError("expected an OpenAir command")


def _apply_geometry(record: AirspaceRecord, command: str, value: str) -> None:
    if command == "V":
        variable, _, setting = (part.strip() for part in value.partition("="))
        if variable == "X":
            record.centre = None  # If this one is invalid, the previous centre must not apply.
            (record.centre,) = _parse_positions(setting, count=1)
        elif variable == "D" and setting in ("+", "-"):
            record.direction = int(f"{setting}1")
        elif variable == "W":
            (record.airway_width,) = _parse_arc_numbers("W", setting)
        elif variable != "Z":
            raise ValueError("V: expected X=position, D=+, D=-, W=width or Z=zoom")
    elif command == "DP":
        record.ring += _parse_positions(value, count=1)
    elif command == "DY":
        _extend_airway(record, *_parse_positions(value, count=1))
    elif (centre := record.centre) is None:
        raise ValueError(f"{command}: expected a centre (V X=) before it")
    elif command == "DB":
        start, end = (
            WGS84.inv(centre[0], centre[1], lon, lat)
            for lon, lat in _parse_positions(value, count=2)
        )
        record.ring += _sample_arc(centre, (start[0], end[0]), (start[2], end[2]), record.direction)
    else:
        radius, *bearings = _parse_arc_numbers(command, value)
        if command == "DC":
            record.circles.append({"type": "Point", "coordinates": centre, "radius": radius})
        else:
            start_bearing, end_bearing = bearings
            record.ring += _sample_arc(
                centre, (start_bearing, end_bearing), (radius, radius), record.direction
            )


def _extend_airway(record: AirspaceRecord, end: Position) -> None:
    """Add a circle around `end`, and a rectangle around the centre line that leads to it."""
    start, record.airway_end, half_width = record.airway_end, end, record.airway_width / 2
    record.circles.append({"type": "Point", "coordinates": end, "radius": half_width})
    if not half_width:
        raise ValueError("DY: expected the airway's width (V W=) before it")
    if start and start != end:
        bearing, back_bearing, _ = WGS84.inv(start[0], start[1], end[0], end[1])
        corners = [
            list(WGS84.fwd(lon, lat, axis_bearing + side, half_width)[:2])
            for (lon, lat), axis_bearing in ((start, bearing), (end, back_bearing))
            for side in (90, -90)
        ]
        record.airway_rings.append(corners)


def _parse_positions(text: str, *, count: int) -> list[Position]:
    compact_text = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(text.split()))
    positions = []
    for part in re.split(r"(?<=[EW]),?(?=\d)", compact_text):
        if match := _POSITION.fullmatch(part):
            lat, lon = _parse_angle(*match.groups()[:4]), _parse_angle(*match.groups()[4:])
            if abs(lat) <= 90 and abs(lon) <= 180:
                positions.append([lon, lat])
                continue
        break
    else:
        if len(positions) == count:
            return positions
    noun = "a position" if count == 1 else "two positions"
    raise ValueError(f"expected {noun} such as 47:54:41 N 011:12:23 E")


def _parse_angle(*groups: str | None) -> float:
    """`groups` has the degrees, minutes, seconds and hemisphere. Return NaN if out of range."""
    degrees, minutes, seconds = (float(group or 0) for group in groups[:3])
    if max(minutes, seconds) > 60:  # Published files round up to exactly 60.
        return math.nan
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if groups[3] in ("S", "W") else 1)


def _parse_arc_numbers(command: str, text: str) -> list[float]:
    """Return the radius or width (m) of `command`, followed by the bearings (degrees) of `DA`."""
    try:
        radius, *bearings = map(float, text.removesuffix("NM").split(","))
        if (
            len(bearings) == 2 * (command == "DA")
            and 0 < radius * NAUTICAL_MILE <= MAX_RADIUS
            and all(abs(bearing) <= 360 for bearing in bearings)
        ):
            return [radius * NAUTICAL_MILE, *bearings]
    except ValueError:
        pass
    raise ValueError(
        f"{command}: expected a positive length up to {MAX_RADIUS / NAUTICAL_MILE:.0f} NM, with a "
        f"decimal point{', and two bearings' if command == 'DA' else ''}"
    )


def _sample_arc(
    centre: Position, bearings: tuple[float, float], radii: tuple[float, float], direction: int
) -> list[Position]:
    """Return an arc's vertices. Rounded end points have two `radii` (m), which are interpolated."""
    sweep = (direction * (bearings[1] - bearings[0])) % 360 or 360
    count = 2 + int(math.radians(sweep) * math.sqrt(max(radii) / (8 * ARC_TOLERANCE)))
    lons, lats, _ = WGS84.fwd(
        np.full(count, centre[0]),
        np.full(count, centre[1]),
        bearings[0] + direction * np.linspace(0, sweep, count),
        np.linspace(*radii, count),
    )
    # Rounded, so that an end point equals the `DP` that repeats it.
    vertices: list[Position] = np.column_stack([lons, lats]).round(9).tolist()
    return vertices


def _parse_period(text: str) -> JsonObject:
    """Return an ED-269 period. Text that is no interval makes the zone active, with a note."""
    start, separator, end = text.partition("/")
    if not separator:
        return {"startDateTime": f"AA {text}"}  # Never a valid time.
    bounds = {"startDateTime": start.strip(), "endDateTime": end.strip()}
    return {key: time for key, time in bounds.items() if time.upper() != "NONE"}


def _parse_height(name: str, text: str) -> JsonObject:
    """Return the properties for the limit `name`, which is "floor" or "ceiling"."""
    height = parse_height_text(text.partition(";")[0], is_ceiling=name == "ceiling")
    if height is None:
        return {f"{name} text": text}  # Reported as a height property that was not read.
    if math.isinf(height.value):
        return {}
    return {
        name: height.value,
        f"{name} unit": height.unit or "ft",
        # With no reference, the one that gives the larger zone applies.
        f"{name} reference": height.reference or ("AMSL" if name == "floor" else "AGL"),
    }


def _add_record(document: ZoneDocument, record: AirspaceRecord) -> int:
    """Append the airspace, if `record` is one, and return its vertex count."""
    # An empty template is no airspace, nor is a class alone, which sets that class's colours.
    has_header = any(value for command, value in record.headers.items() if command != "AC")
    if not (has_header or record.ring or record.circles or record.error):
        return 0
    properties = {
        "name": record.headers.get("AN", ""),
        "applicability": record.periods,
        **_parse_height("floor", record.headers.get("AL", "")),
        **_parse_height("ceiling", record.headers.get("AH", "")),
    }
    rings: list[list[Position]] = []
    vertex_count = 0
    for ring in filter(None, (record.ring, *record.airway_rings)):
        rings += (outlines := _build_outlines(ring))
        vertex_count += sum(map(len, outlines))
        validate_count(vertex_count, MAX_FILE_VERTICES, "vertices")
    parts = [*record.circles, *({"type": "Polygon", "coordinates": [ring]} for ring in rings)]
    if record.error and record.centre:
        parts.append({"type": "Point", "coordinates": record.centre})
    geometry = {"type": "GeometryCollection", "geometries": parts} if parts else None
    document.add_zone(geometry, properties, error=record.error)
    return vertex_count


def _build_outlines(ring: list[Position]) -> list[list[Position]]:
    """Cover both readings of a long edge, as a geodesic and as a line in degrees (a parallel)."""
    import shapely

    starts = np.array(ring).round(9)
    ends = np.roll(starts, -1, axis=0)
    step_counts = WGS84.inv(*starts.T, *ends.T)[2] // MAX_GEODESIC_STEP
    ring = starts.tolist()
    if len(ring) < 3 or not step_counts.any():
        return [ring]
    validate_count(step_counts.sum(), MAX_FILE_VERTICES, "vertices")
    geodesic_ring = []
    for start, end, count in zip(ring, ends.tolist(), step_counts.tolist(), strict=True):
        geodesic_ring.append(start)
        if count:
            geodesic_ring += map(list, WGS84.npts(start[0], start[1], end[0], end[1], int(count)))
    polygons = shapely.polygons(starts), shapely.polygons(np.array(geodesic_ring))
    if np.ptp(starts[:, 0]) < 180 and shapely.is_valid(polygons).all():
        union = shapely.union_all(polygons)
        return [
            shapely.get_coordinates(part.exterior).tolist() for part in shapely.get_parts(union)
        ]
    return [ring, geodesic_ring]
