"""A spatial index of the zones in zone files, which converts them to the local frame on demand."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.geozone_file import (
    Shape,
    ZoneFile,
    parse_rings,
    parse_vertices,
    read_zone_file,
)
from uav_rl_planner.formats.geozone_limits import (
    HeightLimit,
    TimeWindow,
    find_height_properties,
    find_unread_properties,
    has_height_keys,
    is_active,
    is_radius_unit_assumed,
    is_restrictive,
    parse_height_limits,
    validate_file_period,
)
from uav_rl_planner.formats.geozone_outlines import (
    SIMPLE_RING_LENGTHS,
    project_polygon,
    project_simple_rings,
)
from uav_rl_planner.formats.geozone_properties import format_properties
from uav_rl_planner.formats.mission import RallyPoint
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.terrain.elevation import Box
from uav_rl_planner.world.zone import Zone, validate_outline

MIN_METRES_PER_DEGREE, MAX_METRES_PER_DEGREE = 110_000.0, 112_000.0  # Of latitude.
MAX_GEOID_HEIGHT = 110.0  # The largest distance (m) between sea level and the WGS 84 ellipsoid.
CLIP_PADDING = 200.0  # Zones are clipped this far (m) outside the area, where no route passes.
# A pressure altitude's error: metres for a QNH of 955 to 1,070 hPa, and a fraction for ±28 K.
MAX_PRESSURE_OFFSET, MAX_TEMPERATURE_ERROR = 500.0, 0.1
INACTIVE_REASON = "inactive during the flight"


class Airspace:
    """The zones of the files `paths` that overlap the area of `scenario` and apply in `window`.

    `allowed_zones` holds the names or identifiers of zones to ignore. `is_amsl` is False if the
    origin's altitude above sea level is unknown. Invalid files raise InputError.

    `zone_count` is the number of zones in all files, at any distance, that apply in `window`.
    `rally_points` are those of ArduPilot's rally files.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        scenario: Scenario,
        window: TimeWindow,
        allowed_zones: Collection[str] = (),
        *,
        is_amsl: bool = True,
    ) -> None:
        origin = scenario.origin
        if origin is None or scenario.area.longer_side == math.inf:
            key = "origin" if origin is None else "area"
            raise InputError(
                f"{scenario.name}: {key}: missing or unbounded; "
                "zone files require an origin and a bounded area"
            )
        self._scenario, self._window, self._allowed_zones = scenario, window, set(allowed_zones)
        self._is_amsl = is_amsl
        self._projection = LocalProjection(origin.lat, origin.lon, origin.alt)
        self._clip_box = _compute_clip_box(self._projection, scenario)
        self._warnings: dict[str, None] = {}  # An ordered set.
        self._ignored_counts: Counter[str] = Counter()
        self._matched_names: set[str] = set()  # Of `allowed_zones`.
        self._shapes: list[Shape] = []
        self._keep_in_zones: list[Zone] = []
        self._zone_cache: dict[int, list[Zone]] = {}
        self.zone_count = 0
        self.rally_points: list[RallyPoint] = []
        boxes = [self._add_file(read_zone_file(path)) for path in paths]
        self._tree = shapely.STRtree(shapely.box(*np.vstack([np.zeros((0, 4)), *boxes]).T))
        for name in sorted(self._allowed_zones - self._matched_names):
            self._add_warning("allow", f"no zone has the name or identifier {name!r}")

    @property
    def notes(self) -> list[str]:
        """The assumptions made and the counts of shapes ignored, for the queries so far."""
        counts = (f"ignored, {reason}: {count}" for reason, count in self._ignored_counts.items())
        return [*self._warnings, *counts]

    def find_nearby_zones(
        self, geometries: Sequence[shapely.Geometry], distance: float
    ) -> list[Zone]:
        """Return a superset of the zones within `distance` (m) of `geometries` (local frame).

        It has every inclusion fence.
        """
        matches = self._tree.query(np.array(geometries, dtype=object), "dwithin", distance)[1]
        indices = np.unique(matches).tolist()
        shapes = {index: self._shapes[index] for index in indices if index not in self._zone_cache}
        outlines = self._project_simple_shapes(shapes)
        for index, shape in shapes.items():
            self._zone_cache[index] = self._convert_shape(shape, outlines.get(index))
        zones = [zone for index in indices for zone in self._zone_cache[index]]
        return [*self._keep_in_zones, *zones]

    def _add_file(self, file: ZoneFile) -> Array:
        """Validate and index `file`; return the local bounding boxes (m) of the shapes stored."""
        try:
            for note in (*validate_file_period(file.metadata, self._window), *file.notes):
                self._add_warning(file.path.name, note)
            self._validate_unusable_zones(file)
            for shape in file.keep_in_shapes:
                self._add_keep_in_zone(shape)
        except ValueError as error:
            raise InputError(f"{file.path}: {error}") from None
        self._count_zones(file)
        self.rally_points += file.rally_points
        return self._add_shapes(file) if file.shapes else np.zeros((0, 4))

    def _count_zones(self, file: ZoneFile) -> None:
        shapes = {shape.zone_number: shape for shape in (*file.shapes, *file.keep_in_shapes)}
        reasons = Counter(self._find_ignore_reason(shape)[0] for shape in shapes.values())
        self.zone_count += reasons[""]
        if shapes and reasons[INACTIVE_REASON] == len(shapes):
            self._add_warning(
                file.path.name,
                f"none of its {len(shapes):,} zones is active during the flight; "
                "the file may have expired",
            )

    def _validate_unusable_zones(self, file: ZoneFile) -> None:
        """Raise ValueError for one that may affect the flight, and note the others."""
        zones = [
            zone for zone in file.unusable_zones if not self._find_ignore_reason(zone.shape)[0]
        ]
        if ignored_count := len(file.unusable_zones) - len(zones):
            self._ignored_counts["unusable, but allowed or not in force"] += ignored_count
        if not zones:
            return
        is_near = self._overlaps_area(
            np.array([zone.bounds for zone in zones]),
            np.array([zone.shape.radius for zone in zones]),
        )
        if is_near.any():
            zone = zones[is_near.argmax()]
            raise ValueError(
                f"{zone.error}; it may be near the flight, so correct it or list "
                f"{zone.shape.name!r} in `allow`"
            )
        self._add_warning(
            file.path.name,
            f"unusable zones skipped, far from the flight: {len(zones):,}; "
            f"the first is {zones[0].error}",
        )

    def _add_keep_in_zone(self, shape: Shape) -> None:
        if reason := self._find_ignore_reason(shape)[0]:
            self._ignored_counts[reason] += 1
            return
        lons, lats = parse_rings(shape)[0].T
        points = self._projection.convert_wgs84_outline_to_local(lats, lons).tolist()
        if shape.radius:
            zone = Zone.from_keep_in_circle(shape.name, tuple(points[0]), shape.radius)
        else:
            try:
                validate_outline(points)
            except ValueError as error:
                raise ValueError(f"{shape.name}: {error}") from None
            zone = Zone.from_polygon(shape.name, points, keep_in=True)
        self._keep_in_zones.append(zone)

    def _add_shapes(self, file: ZoneFile) -> Array:
        """Store the shapes that overlap the area, and return their local bounding boxes (m)."""
        radii = np.array([shape.radius for shape in file.shapes])
        indices = np.flatnonzero(self._overlaps_area(file.bounds, radii))
        if not len(indices):
            if self._overlaps_area(file.bounds[:, [1, 0, 3, 2]], radii).any():
                raise InputError(
                    f"{file.path}: coordinates: expected [longitude, latitude]; no zone overlaps "
                    "the flight area, but some would with the two swapped (a mission has "
                    "latitude first)"
                )
            self._add_warning(
                file.path.name, f"none of its {len(radii):,} shapes overlaps the flight area"
            )
        self._shapes += [file.shapes[index] for index in indices.tolist()]
        west, south, east, north = file.bounds[indices].T
        centres = self._projection.convert_wgs84_outline_to_local(
            (south + north) / 2, (west + east) / 2
        )
        max_lon_scale = np.cos(
            np.radians(np.where(south * north > 0, np.minimum(abs(south), abs(north)), 0))
        )
        diagonals = np.hypot((east - west) * max_lon_scale, north - south) * MAX_METRES_PER_DEGREE
        # The extra metre prevents a degenerate box, which the tree would never return.
        half_sides = np.where(diagonals < 1e6, 0.51 * diagonals + 1.01 * radii[indices] + 1, 1e8)
        return np.hstack([centres - half_sides[:, None], centres + half_sides[:, None]])

    def _overlaps_area(self, bounds: Array, radii: Array) -> NDArray[np.bool_]:
        """Test each row of `bounds` (degrees), expanded by its radius (m), against the clip box."""
        west, south, east, north = self._clip_box
        padding = radii / MIN_METRES_PER_DEGREE
        min_lon_scale = np.cos(np.radians((max(abs(south), abs(north)) + padding).clip(max=89.999)))
        lon_offsets = abs(((bounds[:, 0] + bounds[:, 2] - west - east) / 2 + 180) % 360 - 180)
        widths = bounds[:, 2] - bounds[:, 0]
        overlaps_in_lon = (widths > 180) | (
            lon_offsets <= (widths + east - west) / 2 + padding / min_lon_scale
        )
        overlaps: NDArray[np.bool_] = (
            overlaps_in_lon & (bounds[:, 1] - padding <= north) & (bounds[:, 3] + padding >= south)
        )
        return overlaps

    def _project_simple_shapes(self, shapes: dict[int, Shape]) -> dict[int, Array | None]:
        """Return the local outline (m), by index, of each polygon that needs only projection."""
        polygons = {
            index: shape
            for index, shape in shapes.items()
            if len(shape.rings) == 1 and len(shape.rings[0]) in SIMPLE_RING_LENGTHS
        }
        if not polygons:
            return {}
        vertices = parse_vertices(list(polygons.values()))
        vertex_counts = [len(shape.rings[0]) for shape in polygons.values()]
        outlines = project_simple_rings(vertices, vertex_counts, self._projection, self._clip_box)
        return dict(zip(polygons, outlines, strict=True))

    def _convert_shape(self, shape: Shape, simple_outline: Array | None) -> list[Zone]:
        name = shape.name
        reason, warning = self._find_ignore_reason(shape)
        if reason:
            self._ignored_counts[reason] += 1
            return []
        if warning:
            self._add_warning(name, warning)
        if shape.radius:
            lon, lat = map(float, shape.rings[0][0][:2])
            x, y, _ = self._projection.convert_wgs84_to_local(lat, lon, 0.0)
            if is_radius_unit_assumed(shape):
                self._add_warning(
                    name, f"heights are in feet, but radius ({shape.radius:g}) is read as metres"
                )
            # The projection's scale factor grows with the distance from the origin.
            radius = shape.radius * (1 + ((math.hypot(x, y) + shape.radius) / 6.3e6) ** 2 / 6)
            box = x - radius, y - radius, x + radius, y + radius
            floor, ceiling = self._compute_height_range(shape, box)
            return [Zone(name, (x, y), radius, floor=floor, ceiling=ceiling)]
        if simple_outline is None:
            outlines, warning = project_polygon(
                parse_rings(shape), self._projection, self._clip_box
            )
            if warning:
                self._add_warning(name, warning)
        else:
            outlines = [simple_outline]
        zones = []
        for vertices in (outline.tolist() for outline in outlines):
            xs, ys = zip(*vertices, strict=True)
            floor, ceiling = self._compute_height_range(shape, (min(xs), min(ys), max(xs), max(ys)))
            zones.append(Zone.from_polygon(name, vertices, floor=floor, ceiling=ceiling))
        return zones

    def _find_ignore_reason(self, shape: Shape) -> tuple[str, str]:
        """Return the reason for which `shape` does not apply, or "", and a warning, or ""."""
        allowed_names = self._allowed_zones and self._allowed_zones & {
            shape.name,
            shape.identifier or shape.name,
        }
        if allowed_names:
            self._matched_names |= allowed_names
        if not is_restrictive(shape):
            return "marked NO_RESTRICTION", ""
        if allowed_names:
            return "listed in `allow`", ""
        try:
            return "" if is_active(shape, self._window) else INACTIVE_REASON, ""
        except ValueError as error:
            return "", f"{error}; the zone is treated as active"

    def _compute_height_range(self, shape: Shape, box: Box) -> tuple[float, float]:
        """Return the floor and the ceiling as local z (m); unbounded if either is ambiguous."""
        if not has_height_keys(shape):
            return -math.inf, math.inf
        try:
            floor, ceiling = parse_height_limits(shape)
            height_range = (
                self._convert_height(floor, box, is_ceiling=False),
                self._convert_height(ceiling, box, is_ceiling=True),
            )
        except ValueError as error:
            self._add_warning(
                shape.name,
                f"{error}; the zone applies at every height (properties not used: "
                f"{format_properties(find_height_properties(shape))})",
            )
            return -math.inf, math.inf
        if unread_properties := find_unread_properties(shape):
            self._add_warning(
                shape.name, f"properties not used: {format_properties(unread_properties)}"
            )
        if "STD" in (floor.reference, ceiling.reference):
            self._add_warning(
                "flight levels",
                f"widened by {MAX_PRESSURE_OFFSET:g} m and {MAX_TEMPERATURE_ERROR:.0%}, "
                "because the air pressure and temperature are unknown",
            )
        return height_range

    def _convert_height(self, limit: HeightLimit, box: Box, *, is_ceiling: bool) -> float:
        """An AGL floor counts from the lowest ground in `box`, and a ceiling from the highest."""
        if math.isinf(limit.metres):
            return limit.metres
        if limit.reference == "AGL":
            if self._scenario.terrain is None:
                raise ValueError("height reference AGL requires terrain (`dem` or `flat`)")
            min_ground, max_ground = self._scenario.terrain_model.compute_ground_range(box)
            return limit.metres + (max_ground if is_ceiling else min_ground)
        if not self._is_amsl:
            raise ValueError(
                f"height reference {limit.reference} requires the home altitude, which is unknown"
            )
        margin = {
            "AMSL": 0.0,
            "WGS84": MAX_GEOID_HEIGHT,
            "STD": MAX_PRESSURE_OFFSET + MAX_TEMPERATURE_ERROR * limit.metres,
        }[limit.reference]
        return limit.metres - self._projection.alt + (margin if is_ceiling else -margin)

    def _add_warning(self, subject: str, message: str) -> None:
        self._warnings[f"{subject}: {message}"] = None


def _compute_clip_box(projection: LocalProjection, scenario: Scenario) -> Box:
    """Return the padded area in degrees. Its longitudes continue past ±180 and do not wrap."""
    low = np.array(scenario.area.low[:2]) - CLIP_PADDING
    high = np.array(scenario.area.high[:2]) + CLIP_PADDING
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 9).T), axis=-1).reshape(-1, 2)
    positions = [projection.convert_local_to_wgs84((x, y, 0.0)) for x, y in grid.tolist()]
    lats, lons, _ = np.array(positions).T
    lons = (lons - projection.lon + 180) % 360 - 180 + projection.lon
    if (lon_span := np.ptp(lons)) > 90:
        raise InputError(
            f"{scenario.name}: area: too near a pole for zone files; expected a span of "
            f"at most 90 degrees of longitude, got {lon_span:.0f}"
        )
    return lons.min(), lats.min(), lons.max(), lats.max()
