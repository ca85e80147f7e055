"""Convert KML placemarks to GeoJSON features. Links are reported and never followed."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.geozone_document import ZoneDocument
from uav_rl_planner.formats.geozone_properties import find_properties

IGNORED_ELEMENTS = {
    "GroundOverlay": "images are not zones",
    "TimeSpan": "zones are treated as always active",
    "TimeStamp": "zones are treated as always active",
}


def parse_kml_files(files: dict[str, bytes]) -> ZoneDocument:
    """Read a KML file, or all those of a KMZ, by name. Raises ValueError."""
    document, tag_counts = ZoneDocument(), Counter[str]()
    for name, content in files.items():
        root = _parse_xml(content)
        for element in root.iter():
            tag_counts[element.tag] += 1
            if element.tag == "Placemark":
                _add_placemark(document, element)
            elif element.tag == "NetworkLink":
                _add_link(document, element, posixpath.dirname(name), files.keys() - {name})
    document.notes += [
        f"{tag} elements ignored ({consequence}): {tag_counts[tag]}"
        for tag, consequence in IGNORED_ELEMENTS.items()
        if tag_counts[tag]
    ]
    return document


def _parse_xml(content: bytes) -> Element:
    """Return the root, with no namespace in any tag: each KML version has another."""
    try:
        # Expat loads no external entity, and limits the expansion of internal ones.
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("kml", "Document", "Folder", "Placemark"):
        raise ValueError(f"XML root element: expected kml, got {format_value(root.tag)}")
    return root


def _add_link(
    document: ZoneDocument, link: Element, directory: str, other_names: Collection[str]
) -> None:
    target = (link.findtext("*/href") or "").strip()
    if posixpath.normpath(posixpath.join(directory, target)) not in other_names:
        document.add_zone(
            None,
            {"name": (link.findtext("name") or "").strip()},
            error=f"NetworkLink: expected placemarks, got a link to {format_value(target)}, "
            "which is never opened; save its content as a zone file",
        )


def _add_placemark(document: ZoneDocument, placemark: Element) -> None:
    properties = _parse_properties(placemark)
    polygons = [
        [
            _parse_coordinates(coordinates)
            for boundary in ("outerBoundaryIs", "innerBoundaryIs")
            for coordinates in polygon.iterfind(f"{boundary}//coordinates")
        ]
        for polygon in placemark.iter("Polygon")
    ]
    boundaries = {ring for polygon in placemark.iter("Polygon") for ring in polygon.iter()}
    parts: list[JsonObject] = [{"type": "Polygon", "coordinates": rings} for rings in polygons]
    # A point that accompanies an outline only positions its label.
    has_radius = bool(find_properties(properties, "radius"))
    points: list[JsonObject] = []
    for element in placemark.iter():
        if element.tag in ("LineString", "LinearRing") and element not in boundaries:
            line = _parse_coordinates(element.find("coordinates"))
            if element.tag == "LinearRing":
                parts.append({"type": "Polygon", "coordinates": [line]})
            else:
                parts.append({"type": "LineString", "coordinates": line})
        elif element.tag == "Point":
            centres = _parse_coordinates(element.find("coordinates"))
            points.append({"type": "MultiPoint", "coordinates": centres})
        elif element.tag == "Track":
            track = [(position.text or "").split() for position in element.iter("coord")]
            parts.append({"type": "Track", "coordinates": track})
        elif element.tag == "Model":
            position = [element.findtext(f"Location/{axis}") for axis in ("longitude", "latitude")]
            parts.append({"type": "Model", "coordinates": position})
    if has_radius or not parts:
        parts += points
    geometry = {"type": "GeometryCollection", "geometries": parts} if parts else None
    document.add_zone(geometry, properties)


def _parse_properties(placemark: Element) -> JsonObject:
    entries = [(data.get("name"), data.findtext("value")) for data in placemark.iter("Data")]
    entries += [(data.get("name"), data.text) for data in placemark.iter("SimpleData")]
    properties: JsonObject = {}
    for key, value in entries:
        # A repeated key keeps both values, so that a conflict between them is reported.
        unique_key = key or ""
        if properties.get(unique_key):
            unique_key += " "
        properties[unique_key] = (value or "").strip()
    if name := (placemark.findtext("name") or "").strip():
        properties["name"] = name
    for mode in placemark.iter("altitudeMode"):
        if not (text := (mode.text or "").strip()).startswith("clamp"):
            properties["altitudeMode"] = text
    return properties


def _parse_coordinates(element: Element | None) -> list[Any]:
    """Return the positions as lists of strings, which are validated with those of GeoJSON."""
    lines = (element.text or "").splitlines() if element is not None else []
    # Google Earth accepts a comma at the end of a line of positions.
    lines = [line.rstrip().removesuffix(",") if line.count(",") > 1 else line for line in lines]
    text = " ".join(" ".join(lines).split())
    positions = [position.split(",") for position in re.sub(" ?, ?", ",", text).split()]
    # More than three values indicate decimal commas or a missing space; keep them as invalid text.
    return [position if len(position) <= 3 else [",".join(position)] for position in positions]
