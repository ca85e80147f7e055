"""Write a route as KML or KMZ, at its true heights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from uav_rl_planner.errors import replace_control_characters
from uav_rl_planner.formats import output_kinds
from uav_rl_planner.formats.output_paths import replace_output
from uav_rl_planner.formats.suffixes import KMZ_SUFFIX
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.route import Route

type NamedPosition = tuple[str, Sequence[float]]  # A name and a local (x, y, z).
NAMESPACE = "http://www.opengis.net/kml/2.2"
# Metres. A viewer joins vertices with chords, and one of this length is 2 cm low at its middle.
MAX_SEGMENT_LENGTH = 1_000.0
LINE_COLOUR, WALL_COLOUR = "ffff9020", "40ff9020"  # Alpha, blue, green and red.


def save_kml(
    route: Route,
    projection: LocalProjection,
    name: str,
    path: Path,
    *,
    is_amsl: bool = True,
    placemarks: Sequence[NamedPosition] = (),
) -> None:
    """Write `route` and `placemarks`, zipped if `path` ends in .kmz. Raises InputError.

    Altitudes are absolute if `is_amsl`. KML has no mode for heights above home, so these are
    written relative to the ground, and the description says so.
    """
    root = Element("kml", xmlns=NAMESPACE)
    document = SubElement(root, "Document")
    heights = (
        "Altitudes are above sea level."
        if is_amsl
        else "The altitude of home is unknown. Heights are above home, but are drawn above the "
        "ground, so they are true only where the ground is level with home."
    )
    description = f"{route.length:,.0f} m in {route.duration:,.0f} s. {heights}"
    _append_fields(document, name=name, description=description)
    mode = "absolute" if is_amsl else "relativeToGround"

    line = _append_fields(SubElement(document, "Placemark"), name="Route")
    style = SubElement(line, "Style")
    _append_fields(SubElement(style, "LineStyle"), color=LINE_COLOUR, width="3")
    _append_fields(SubElement(style, "PolyStyle"), color=WALL_COLOUR, outline="0")
    coordinates = " ".join(_format_position(projection, point) for point in _subdivide_legs(route))
    _append_fields(
        SubElement(line, "LineString"), extrude="1", altitudeMode=mode, coordinates=coordinates
    )
    for label, position in placemarks:
        point = SubElement(_append_fields(SubElement(document, "Placemark"), name=label), "Point")
        _append_fields(point, altitudeMode=mode, coordinates=_format_position(projection, position))

    indent(root)
    content = output_kinds.KML_HEADER + tostring(root, encoding="unicode").encode() + b"\n"
    is_zipped = path.suffix.lower() == KMZ_SUFFIX
    kind = output_kinds.KMZ_ROUTE if is_zipped else output_kinds.KML_ROUTE
    with replace_output(path, kind) as temporary_path:
        if is_zipped:
            with ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive:
                archive.writestr(output_kinds.KMZ_MEMBER, content)
        else:
            temporary_path.write_bytes(content)


def _append_fields(parent: Element, **fields: str) -> Element:
    """Append a child for each field, without the characters that XML forbids; return `parent`."""
    for tag, text in fields.items():
        SubElement(parent, tag).text = replace_control_characters(text)
    return parent


def _subdivide_legs(route: Route) -> Iterator[Sequence[float]]:
    positions = route.waypoints[:, :3].tolist()
    yield positions[0]
    for start, end in pairwise(positions):
        segment_count = max(math.ceil(math.dist(start, end) / MAX_SEGMENT_LENGTH), 1)
        yield from np.linspace(start, end, segment_count + 1)[1:].tolist()


def _format_position(projection: LocalProjection, position: Sequence[float]) -> str:
    lat, lon, alt = projection.convert_local_to_wgs84(position)
    return f"{lon:.8f},{lat:.8f},{alt:.2f}"
