"""Convert shapefiles and GeoPackages in any projection to GeoJSON features, through GDAL.

GDAL reads a copy under a fixed name, so a file's name or neighbours cannot select another driver.
"""

from __future__ import annotations

import json
import math
import re
import shutil
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyproj
import shapely
from pyproj.exceptions import ProjError

from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.geozone_document import (
    MAX_FILE_VERTICES,
    MAX_SHAPES,
    MAX_ZONE_FILE_BYTES,
    ZoneDocument,
    validate_count,
)

SHAPEFILE_SIGNATURE = b"\0\0\x27\x0a"
SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")
REQUIRED_SUFFIXES = {".shx": "index", ".prj": "projection"}
INDEX_HEADER_BYTES, INDEX_RECORD_BYTES = 100, 8
APPLICATION_ID_OFFSET = 68  # In SQLite's header; a GeoPackage has "GPKG", "GP10" or "GP11".
MAX_EDGE_METRES = 500.0  # A projected edge of this length is within 1 cm of a line in degrees.
MAX_UNREPORTED_ERROR = 1.0  # Of a datum transformation, in metres.


def read_shapefile(path: Path) -> ZoneDocument:
    """Read the main file `path`, and the files that share its stem. Raises ValueError."""
    paths = {
        sibling.suffix.lower(): sibling
        for sibling in sorted(path.parent.iterdir())
        if sibling.stem == path.stem and sibling.suffix.lower() in SHAPEFILE_SUFFIXES
    }
    paths.setdefault(".shp", path)
    if path.suffix.lower() != ".shx":  # The index has the same signature as the main file.
        paths[".shp"] = path
    byte_count = sum(source.stat().st_size for source in paths.values())
    validate_count(byte_count, MAX_ZONE_FILE_BYTES, "bytes")
    return parse_shapefiles(
        {path.stem + suffix: source.read_bytes() for suffix, source in paths.items()}
    )


def parse_shapefiles(files: dict[str, bytes]) -> ZoneDocument:
    """Read every shapefile among `files`, which are contents by name. Raises ValueError."""
    contents_by_stem: dict[str, dict[str, bytes]] = {}
    for name, content in files.items():
        suffix = PurePosixPath(name).suffix
        contents_by_stem.setdefault(name.removesuffix(suffix), {})[suffix.lower()] = content
    document = ZoneDocument()
    for stem, contents in contents_by_stem.items():
        if ".shp" not in contents:
            continue
        # GDAL selects a driver by content, and some drivers open other data sources.
        if not contents[".shp"].startswith(SHAPEFILE_SIGNATURE):
            raise ValueError(f"{stem}.shp: expected a shapefile, got {contents['.shp'][:20]!r}")
        for suffix, purpose in REQUIRED_SUFFIXES.items():
            if suffix not in contents:
                raise ValueError(f"{stem}{suffix}: missing; expected the shapefile's {purpose}")
        if ".dbf" not in contents:
            document.notes.append(f"{stem}.dbf is missing, so its zones have no names or heights")
        previous_count = len(document.zones)
        with TemporaryDirectory() as directory:
            for suffix, content in contents.items():
                Path(directory, f"zones{suffix}").write_bytes(content)
            _add_layers(document, Path(directory, "zones.shp"))
        # GDAL stops without an error at the end of a truncated table.
        expected_count = (len(contents[".shx"]) - INDEX_HEADER_BYTES) // INDEX_RECORD_BYTES
        if (count := len(document.zones) - previous_count) != expected_count:
            raise ValueError(
                f"{stem}.dbf: expected {expected_count} records, as in {stem}.shx, got {count}; "
                "export the layer again"
            )
    return document


def read_geopackage(path: Path) -> ZoneDocument:
    """Read every vector layer. Raises ValueError."""
    document = ZoneDocument()
    with TemporaryDirectory() as directory:
        copy_path = Path(shutil.copyfile(path, Path(directory, "zones.gpkg")))
        # While an editor has the file open, its latest changes are in the write-ahead log.
        if (log_path := Path(f"{path.resolve()}-wal")).is_file():
            validate_count(log_path.stat().st_size, MAX_ZONE_FILE_BYTES, "bytes")
            shutil.copyfile(log_path, f"{copy_path}-wal")
        _validate_geopackage(copy_path)
        _add_layers(document, copy_path)
    return document


def convert_projected_geojson(collection: JsonObject) -> ZoneDocument:
    """Read a feature collection whose `crs` names another projection. Raises ValueError."""
    crs_name = re.search(r"EPSG:(?:[\d.]*:)?(\d+)", str(collection["crs"]), re.IGNORECASE)
    features = collection.get("features")
    if not (crs_name and isinstance(features, list)):
        raise ValueError(
            "crs: expected WGS 84 degrees, or the EPSG code of a feature collection, "
            f"got {str(collection['crs'])[:120]}"
        )
    features = [feature if isinstance(feature, dict) else {} for feature in features]
    geometries = shapely.from_geojson(
        [json.dumps(feature.get("geometry")) for feature in features], on_invalid="ignore"
    )
    document = ZoneDocument()
    with _disable_proj_network():
        properties = (feature.get("properties") or {} for feature in features)
        _add_features(document, f"EPSG:{crs_name[1]}", geometries, properties)
    return document


def _validate_geopackage(path: Path) -> None:
    """Reject other databases, and layers whose rows come from a query or another data source."""
    with path.open("rb") as file:
        file.seek(APPLICATION_ID_OFFSET)
        if not (application_id := file.read(4)).startswith(b"GP"):
            raise ValueError(f"SQLite application_id: expected GPKG, got {application_id!r}")
    try:
        with closing(sqlite3.connect(path)) as database:
            # Only views, triggers and virtual tables have no root page.
            definitions = database.execute(
                "SELECT name, type, sql FROM sqlite_master WHERE NOT rootpage AND type != 'trigger'"
            ).fetchall()
    except sqlite3.Error as error:
        raise ValueError(f"not a valid GeoPackage: {error}") from None
    for name, table_type, sql in definitions:
        if table_type == "view" or not re.search(r"\bUSING\s+rtree\s*\([\w\s,]*\)$", sql, re.I):
            raise ValueError(
                f"table {format_value(name)}: expected stored rows, got a view or a virtual table, "
                "which is never opened; export its features"
            )


def _add_layers(document: ZoneDocument, path: Path) -> None:
    if not find_spec("pyogrio"):
        raise ValueError("a shapefile or GeoPackage needs pyogrio; install the `gis` extra")
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings(record=True) as caught_warnings, _disable_proj_network():
            warnings.simplefilter("always", RuntimeWarning)  # The category of GDAL's warnings.
            for layer_name, geometry_type in pyogrio.list_layers(path):
                if geometry_type is not None:  # Otherwise it is a table of styles or attributes.
                    metadata, _, geometries, columns = pyogrio.raw.read(
                        path, layer=layer_name, force_2d=True, datetime_as_string=True
                    )
                    _add_features(
                        document,
                        metadata["crs"],
                        shapely.from_wkb(geometries, on_invalid="ignore"),
                        _iterate_properties(metadata["fields"].tolist(), columns, len(geometries)),
                    )
    except (DataLayerError, DataSourceError, UnicodeDecodeError) as error:
        cause = str(error).replace(f"{path.parent}/", "")
        raise ValueError(f"GDAL cannot read it: {cause[:200]}") from None
    messages = [str(entry.message) for entry in caught_warnings if entry.category is RuntimeWarning]
    document.notes += [
        f"GDAL: {text.replace(f'{path.parent}/', '')[:200]}" for text in messages[:3]
    ]


@contextmanager
def _disable_proj_network() -> Iterator[None]:
    """With PROJ_NETWORK=ON in the environment, PROJ would download datum grids."""
    was_enabled = pyproj.network.is_network_enabled()  # type: ignore[attr-defined]
    pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        pyproj.network.set_network_enabled(was_enabled)  # type: ignore[attr-defined]


def _iterate_properties(keys: list[str], columns: list[Any], count: int) -> Iterator[JsonObject]:
    for _, *row in zip(range(count), *(column.tolist() for column in columns), strict=True):
        # A null in a numeric column is NaN, which differs from itself.
        yield {key: value for key, value in zip(keys, row, strict=True) if value == value}


def _add_features(
    document: ZoneDocument, crs: str | None, geometries: Any, all_properties: Iterable[JsonObject]
) -> None:
    if not len(geometries):
        return
    validate_count(len(document.zones) + len(geometries), MAX_SHAPES, "shapes")
    transformer, max_edge_length = _create_transformer(crs)
    added_count = np.nansum(shapely.length(geometries)) / max_edge_length
    vertex_count = shapely.get_num_coordinates(geometries).sum() + added_count
    validate_count(vertex_count, MAX_FILE_VERTICES, "vertices")
    for geometry, properties in zip(geometries, all_properties, strict=True):
        if geometry is None or geometry.is_empty:
            document.add_zone(None, properties)
        else:
            document.add_zone(_convert_geometry(geometry, transformer, max_edge_length), properties)
    if (accuracy := _get_accuracy(transformer)) > MAX_UNREPORTED_ERROR:
        document.notes.append(
            f"the conversion of its datum to WGS 84 is accurate to {accuracy:g} m, "
            "which the clearance does not include"
        )


def _create_transformer(definition: str | None) -> tuple[pyproj.Transformer, float]:
    """Return the transformer to WGS 84, and the longest edge, in source units, to transform."""
    crs_name = definition
    try:
        crs = pyproj.CRS(definition or "")
        crs_name = crs.name
        # A ballpark transformation ignores the datum shift, which can be hundreds of metres.
        transformer = pyproj.Transformer.from_crs(crs, 4326, always_xy=True, allow_ballpark=False)
    except ProjError:
        raise ValueError(
            "crs: expected a coordinate system with a known transformation to WGS 84, "
            f"got {format_value(crs_name)}"
        ) from None
    unit_length = crs.axis_info[0].unit_conversion_factor
    return transformer, MAX_EDGE_METRES / unit_length if crs.is_projected else math.inf


def _get_accuracy(transformer: pyproj.Transformer) -> float:
    """Return the accuracy (m) of the operation that PROJ selected, or -1 if it is unknown."""
    try:
        return transformer.get_last_used_operation().accuracy
    except (ProjError, NotImplementedError):
        return transformer.accuracy


def _convert_geometry(
    geometry: shapely.Geometry, transformer: pyproj.Transformer, max_edge_length: float
) -> JsonObject:
    def convert_line(line: shapely.Geometry) -> Any:
        vertices = shapely.get_coordinates(line)
        # As a line: on a polygon, `segmentize` would drop a lobe of an outline that crosses itself.
        if 0 < line.length < math.inf and max_edge_length < math.inf:
            vertices = shapely.get_coordinates(
                shapely.segmentize(shapely.linestrings(vertices), max_edge_length)
            )
        return np.column_stack(transformer.transform(*vertices.T.tolist())).tolist()

    if hasattr(geometry, "geoms"):
        parts = [_convert_geometry(part, transformer, max_edge_length) for part in geometry.geoms]
        return {"type": "GeometryCollection", "geometries": parts}
    if geometry.geom_type == "Polygon":
        rings = [convert_line(ring) for ring in shapely.get_rings(geometry)]
        return {"type": "Polygon", "coordinates": rings}
    geometry_type = "MultiPoint" if geometry.geom_type == "Point" else geometry.geom_type
    return {"type": geometry_type, "coordinates": convert_line(geometry)}
