"""Extract the shapes from a zone file. Their limits are parsed on demand."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.geozone_document import (
    MAX_COLLECTION_DEPTH,
    MAX_FILE_VERTICES,
    MAX_SHAPES,
    ZoneDocument,
)
from uav_rl_planner.formats.geozone_formats import read_zone_document
from uav_rl_planner.formats.geozone_properties import find_properties, parse_radius
from uav_rl_planner.formats.geozone_unusable import estimate_extent
from uav_rl_planner.formats.mission import RallyPoint
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.terrain.elevation import Box


class Shape(NamedTuple):
    """One polygon or circle of a zone, with its values as the file has them."""

    rings: list[Any]  # Of (longitude, latitude): the outline and its holes, or a circle's centre.
    radius: float  # Metres; 0 for a polygon.
    limits: JsonObject  # The object that holds the floor and the ceiling.
    properties: JsonObject
    zone_number: int  # Counted from 1 in the file.

    @property
    def identifier(self) -> str:
        """The zone's identifier, or "" if it has none."""
        return str(next(iter(find_properties(self.properties, "identifier").values()), ""))

    @property
    def name(self) -> str:
        """The zone's name, preferably in English; otherwise its identifier or its number."""
        name = self.properties.get("name") or next(
            iter(find_properties(self.properties, "name").values()), None
        )
        if isinstance(name, list):  # ED-318 has an entry for each language.
            translations = [entry for entry in name if isinstance(entry, dict)]
            translations.sort(key=lambda entry: not str(entry.get("lang")).startswith("en"))
            name = translations[0].get("text") if translations else None
        return str(name or self.identifier or f"zone {self.zone_number}")[:200]


class UnusableZone(NamedTuple):
    """A zone whose geometry is invalid or encloses nothing."""

    shape: Shape  # It has no rings, and its radius is the padding (m) around `bounds`.
    bounds: Box  # Degrees.
    error: str  # It starts with the zone's number.


class ZoneFile(NamedTuple):
    """The shapes of one file, with their bounding boxes."""

    path: Path
    shapes: list[Shape]
    bounds: Array  # West, south, east and north (degrees) of each shape's rings or centre.
    keep_in_shapes: list[Shape]  # Inclusion fences; they are not in `shapes`.
    unusable_zones: list[UnusableZone]
    metadata: JsonObject
    notes: list[str]
    rally_points: list[RallyPoint]


def read_zone_file(path: Path) -> ZoneFile:
    """Read the shapes and validate their rings. Raises InputError unless one is usable.

    A file of rally points has no shapes.
    """
    document = read_zone_document(path)
    shapes, errors = _collect_shapes(document, path)
    try:
        bounds = _compute_bounds(shapes)
    except ValueError:
        errors |= _find_coordinate_errors(shapes)
        shapes = [shape for shape in shapes if shape.zone_number not in errors]
        bounds = _compute_bounds(shapes)
    # An inclusion fence affects every flight, however distant it is.
    if fatal_numbers := errors.keys() & document.keep_in_numbers if shapes else errors.keys():
        number, error_count = min(fatal_numbers), len(errors)
        summary = (
            "" if shapes or error_count == 1 else f"; none of its {error_count:,} zones is usable"
        )
        raise InputError(f"{path}: zone {number}: {errors[number]}{summary}")
    if not (shapes or document.rally_points):
        raise InputError(f"{path}: expected at least one zone, got none")
    keep_in_shapes = []
    if numbers := document.keep_in_numbers:
        bounds = bounds[[shape.zone_number not in numbers for shape in shapes]]
        keep_in_shapes = [shape for shape in shapes if shape.zone_number in numbers]
        shapes = [shape for shape in shapes if shape.zone_number not in numbers]
    unusable_zones = [
        _locate_unusable_zone(document.zones[number - 1], number, errors[number])
        for number in sorted(errors)
    ]
    return ZoneFile(
        path,
        shapes,
        bounds,
        keep_in_shapes,
        unusable_zones,
        document.metadata,
        document.notes,
        document.rally_points,
    )


def _collect_shapes(document: ZoneDocument, path: Path) -> tuple[list[Shape], dict[int, str]]:
    """Return the shapes of the usable zones, and the error of each other zone by its number."""
    shapes: list[Shape] = []
    errors = dict(document.errors)
    for zone_number, zone in enumerate(document.zones, 1):
        try:
            if zone_number not in errors:
                shapes += list(_extract_shapes(zone, zone_number))  # All of its shapes, or none.
        except ValueError as error:
            errors[zone_number] = str(error)
        except (TypeError, AttributeError, LookupError, OverflowError):
            errors[zone_number] = (
                f"expected a GeoJSON feature or an ED-269 zone, got {format_value(zone)}"
            )
        if len(shapes) + len(errors) > MAX_SHAPES:
            raise InputError(f"{path}: zone {zone_number}: over the limit of {MAX_SHAPES:,} shapes")
    vertex_count = sum(map(len, chain.from_iterable(shape.rings for shape in shapes)))
    if vertex_count > MAX_FILE_VERTICES:
        raise InputError(
            f"{path}: {vertex_count:,} vertices exceed the limit of {MAX_FILE_VERTICES:,}"
        )
    return shapes, errors


def _find_coordinate_errors(shapes: list[Shape]) -> dict[int, str]:
    errors: dict[int, str] = {}
    for shape in shapes:
        try:
            parse_rings(shape)
        except ValueError as error:
            errors.setdefault(shape.zone_number, str(error))
    return errors


def _locate_unusable_zone(zone: Any, zone_number: int, cause: str) -> UnusableZone:
    properties = zone.get("properties", zone) if isinstance(zone, dict) else None
    bounds, padding = estimate_extent(zone)
    shape = Shape([], padding, {}, properties if isinstance(properties, dict) else {}, zone_number)
    return UnusableZone(shape, bounds, f"zone {zone_number}: {cause}")


def parse_rings(shape: Shape) -> list[Array]:
    """Return each ring as rows of (longitude, latitude). It cannot fail for a ZoneFile's shape."""
    return [_parse_ring(ring) for ring in shape.rings]


def parse_vertices(shapes: list[Shape]) -> Array:
    """Return the rings of all `shapes` in sequence. One call is much faster than one for each."""
    rings = chain.from_iterable(shape.rings for shape in shapes)
    return _parse_ring(list(chain.from_iterable(rings)))


def _parse_ring(ring: list[Any]) -> Array:
    try:
        if not all(type(position) is list for position in ring):
            raise TypeError
        positions = np.array([position[:2] for position in ring], dtype=float).reshape(len(ring), 2)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            "coordinates: expected [longitude, latitude] in decimal degrees, "
            f"got {format_value(_find_invalid_position(ring))}"
        ) from None
    if not (is_in_range := (abs(positions) <= (360, 90)).all(axis=1)).all():
        lon, lat = positions[is_in_range.argmin()]
        is_swapped = abs(lon) <= 90 and abs(lat) <= 180
        raise ValueError(
            "coordinates: expected [longitude, latitude] in WGS 84 degrees, "
            f"got [{lon:g}, {lat:g}]{'; they may be swapped' if is_swapped else ''}"
        )
    return positions


def _find_invalid_position(ring: Any) -> Any:
    """Return the first element of `ring` that does not start with two numbers, or else `ring`."""
    for position in ring if type(ring) is list else ():
        try:
            _lon, _lat = map(float, position[:2] if type(position) is list else ())
        except (ValueError, TypeError, OverflowError):
            return position
    return ring


def _extract_shapes(zone: JsonObject, zone_number: int) -> Iterator[Shape]:
    geometry = zone.get("geometry", None if zone.get("type") == "Feature" else zone)
    if not geometry:
        raise ValueError(f"geometry: expected a polygon or a circle, got {geometry!r}")
    if isinstance(geometry, list):  # ED-269's volumes.
        for volume in geometry:
            for rings, radius in _extract_outlines(volume.get("horizontalProjection"), {}):
                yield Shape(rings, radius, volume, zone, zone_number)
        return
    properties = zone.get("properties") or {}
    for part, limits in _flatten_geometry(geometry, _get_layer(properties) or properties, 0):
        for rings, radius in _extract_outlines(part, properties):
            yield Shape(rings, radius, limits, properties, zone_number)


def _get_layer(node: JsonObject) -> JsonObject | None:
    """Return ED-318's height limits. A GIS exports a layer's name under the same key."""
    layer = node.get("layer")
    return layer if isinstance(layer, dict) else None


def _flatten_geometry(
    geometry: JsonObject, limits: JsonObject, depth: int
) -> Iterator[tuple[JsonObject, JsonObject]]:
    """Yield each geometry that is not a collection, with the innermost limits that apply to it."""
    limits = _get_layer(geometry) or limits
    if geometry.get("type") != "GeometryCollection":
        yield geometry, limits
    elif depth == MAX_COLLECTION_DEPTH:
        raise ValueError(f"geometries: nesting exceeds the limit of {MAX_COLLECTION_DEPTH} levels")
    else:
        for part in geometry.get("geometries") or [{}]:
            yield from _flatten_geometry(part, limits, depth + 1)


def _extract_outlines(
    geometry: JsonObject, properties: JsonObject
) -> Iterator[tuple[list[Any], float]]:
    """Yield the `rings` and the `radius` of each Shape in `geometry`."""
    geometry_type, coordinates = str(geometry.get("type")).lower(), geometry.get("coordinates")
    if geometry_type in ("linestring", "multilinestring") and coordinates:
        lines = [coordinates] if geometry_type == "linestring" else coordinates
        # Google Earth saves a circle, and a GIS a boundary, as a closed line.
        if all(len(line) > 3 and line[0][:2] == line[-1][:2] for line in lines):
            geometry_type, coordinates = "multipolygon", [[line] for line in lines]
    if geometry_type in ("polygon", "multipolygon") and coordinates:
        for rings in [coordinates] if geometry_type == "polygon" else coordinates:
            outer_ring = rings[0] if type(rings) is list and rings else None
            if (
                type(outer_ring) is not list
                or len(outer_ring) < 3
                or (len(rings) > 1 and not all(type(ring) is list for ring in rings))
            ):
                raise ValueError(
                    "coordinates: expected a list of rings, the first with at least 3 vertices, "
                    f"got {format_value(rings)}"
                )
            yield rings, 0.0
    elif geometry_type in ("circle", "point", "multipoint"):
        extent = geometry.get("extent") or geometry
        radius = parse_radius(properties | extent if "radius" in extent else properties)
        if geometry_type == "multipoint":
            centres = list(coordinates or [None])
        else:
            centres = [geometry.get("center", coordinates)]
        for centre in centres:
            yield [[centre]], radius
    else:
        raise ValueError(
            "geometry: expected a polygon, a closed line or a point with a radius, "
            f"got type {format_value(geometry.get('type'))} "
            f"with coordinates {format_value(coordinates)}"
        )


def _compute_bounds(shapes: list[Shape]) -> Array:
    if not shapes:
        return np.zeros((0, 4))
    vertex_counts = np.array([sum(map(len, shape.rings)) for shape in shapes])
    vertices = parse_vertices(shapes)
    starts = vertex_counts.cumsum() - vertex_counts
    return np.hstack([np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)])
