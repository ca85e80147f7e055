"""Recognise a zone file's format by its content, and call the reader for it."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import Any

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import format_value, read_json
from uav_rl_planner.formats.geozone_document import MAX_ZONE_FILE_BYTES, LimitError, ZoneDocument

ZONE_LIST_KEYS = ("features", "UASZoneList", "ZoneList")
WGS84_PATTERN = re.compile(r"CRS84|(?<!\d)(?:4326|4258|4979)(?!\d)", re.IGNORECASE)
HEADER_BYTES = 4096
SQLITE_SIGNATURE, ZIP_SIGNATURES = b"SQLite format 3\0", (b"PK\3\4", b"PK\5\6")
# Skipped before the first character: white space, byte order marks, and UTF-16's zero bytes.
PREAMBLE_BYTES = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_OPENAIR_PATTERN = re.compile(r"(?:\A|[\r\n])[ \t]*+AC[ \t]", re.IGNORECASE)
_COMMENTS = r"(?:\s|#[^\r\n]*+)*+"
_FENCE_LIST_PATTERN = re.compile(_COMMENTS + r'[,"]*QGC[\s,]+WPL', re.IGNORECASE)
_FENCE_POINTS_PATTERN = re.compile(
    _COMMENTS + r'"?(?:(?i:RALLY)[\s,"]|[-+]?\d[\d.]*+[ \t,"]+[-+]?\d)'
)


def read_zone_document(path: Path) -> ZoneDocument:
    """Read a zone file of any supported format. Raises InputError."""
    try:
        header = b"{"  # A pipe cannot be read twice, so it must hold JSON.
        if path.is_file() and path.stat().st_size <= MAX_ZONE_FILE_BYTES:
            with path.open("rb") as file:
                header = file.read(HEADER_BYTES)
        if not header:
            raise ValueError("the file is empty; expected at least one zone")
        if header.lstrip(PREAMBLE_BYTES)[:1] in (b"{", b"[", b""):
            return _parse_json_document(read_json(path, MAX_ZONE_FILE_BYTES))
        return _read_other_format(path, header)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, LimitError) as error:
        raise InputError(f"{path}: {error}") from None


def _parse_json_document(document: Any) -> ZoneDocument:
    if isinstance(document, list):
        return ZoneDocument(document)
    if isinstance(document, dict):
        crs = str(document.get("crs") or "CRS84")
        if not WGS84_PATTERN.search(crs):
            from uav_rl_planner.formats.geozone_gdal import convert_projected_geojson

            return convert_projected_geojson(document)
        metadata = document.get("metadata")
        for key in ZONE_LIST_KEYS:
            if isinstance(document.get(key), list):
                return ZoneDocument(
                    document[key], document | metadata if isinstance(metadata, dict) else document
                )
        if document.keys() & {"geometry", "geometries", "coordinates"}:
            return ZoneDocument([document])
    raise ValueError(
        f"not GeoJSON, ED-269 or ED-318: expected a `features` list, got {format_value(document)}"
    )


def _read_other_format(path: Path, header: bytes) -> ZoneDocument:
    # Imported late, so that they do not add to the start-up time for JSON files.
    from uav_rl_planner.formats import geozone_ardupilot, geozone_gdal, geozone_kml, geozone_openair

    if header.startswith(ZIP_SIGNATURES):
        return _read_archive(path)
    if header.startswith(geozone_gdal.SHAPEFILE_SIGNATURE):
        return geozone_gdal.read_shapefile(path)
    if header.startswith(SQLITE_SIGNATURE):
        return geozone_gdal.read_geopackage(path)
    if header.lstrip(PREAMBLE_BYTES).startswith(b"<"):
        return geozone_kml.parse_kml_files({path.name: path.read_bytes()})
    if header.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("encoding: expected UTF-8 text, got UTF-16")
    # Commands and numbers are ASCII, so a replaced byte affects only a name or a comment.
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    if _OPENAIR_PATTERN.search(text):
        return geozone_openair.parse_openair(text)
    if _FENCE_LIST_PATTERN.match(text):
        return geozone_ardupilot.parse_fence_list(text, str(path))
    if _FENCE_POINTS_PATTERN.match(text):
        return geozone_ardupilot.parse_fence_points(text)
    raise ValueError(
        "format: expected GeoJSON, ED-269, ED-318, KML, KMZ, a shapefile (its .shp), GeoPackage, "
        f"OpenAir or an ArduPilot fence or rally file, got a file that starts with {text[:40]!r}"
    )


def _read_archive(path: Path) -> ZoneDocument:
    """Read a KMZ, or a ZIP archive of shapefiles."""
    import zipfile
    import zlib

    from uav_rl_planner.formats import geozone_gdal, geozone_kml

    try:
        with zipfile.ZipFile(path) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if entry.filename.lower().endswith((".kml", *geozone_gdal.SHAPEFILE_SUFFIXES))
                and not entry.filename.startswith("__MACOSX/")
            ]
            if sum(entry.file_size for entry in entries) > MAX_ZONE_FILE_BYTES:
                raise ValueError(
                    f"uncompressed size exceeds the limit of {MAX_ZONE_FILE_BYTES >> 20} MiB"
                )
            files = {entry.filename: archive.read(entry) for entry in entries}
            names = archive.namelist()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"expected an intact, unencrypted ZIP archive: {error}") from None
    suffixes = {name[name.rfind(".") :].lower() for name in names}
    zone_suffixes = suffixes & {".kml", ".shp", ".kmz", ".gpkg", ".geojson", ".zip"}
    if zone_suffixes == {".kml"}:
        return geozone_kml.parse_kml_files(
            {name: content for name, content in files.items() if name.lower().endswith(".kml")}
        )
    if zone_suffixes == {".shp"}:
        return geozone_gdal.parse_shapefiles(files)
    raise ValueError(
        f"archive: expected either .kml files or shapefiles, got {format_value(names)}; "
        "extract the zone files"
    )
