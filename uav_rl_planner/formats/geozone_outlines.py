"""Convert a polygon in degrees to simple outlines in the local frame, clipped to an area."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.terrain.elevation import Box
from uav_rl_planner.world.zone import MAX_VERTICES

# An edge is straight in degrees; over this length it deviates 1 cm from a straight local edge.
MAX_EDGE_DEGREES = 0.005
SLIVER_DEGREES = 1e-7
# Limits on repairing an outline exactly: n edges can cross n² / 2 times.
MAX_REPAIR_VERTICES, MAX_CROSSINGS, MAX_EDGE_PAIRS = 100_000, 1_000, 1_000_000
SAMPLED_EDGE_COUNT = 500
SIMPLE_RING_LENGTHS = range(4, min(SAMPLED_EDGE_COUNT, MAX_VERTICES))


def project_polygon(
    rings: Sequence[Array], projection: LocalProjection, clip_box: Box
) -> tuple[list[Array], str]:
    """Return local outlines (m) that have no holes, and a warning if the polygon was repaired.

    `rings` has the outer ring and then the holes. It and `clip_box` are in degrees.
    """
    area, warning = _build_area(rings, projection.lon)
    west, south, east, north = area.bounds
    if not (
        clip_box[0] <= west <= east <= clip_box[2] and clip_box[1] <= south <= north <= clip_box[3]
    ):
        area = shapely.union_all([copy & shapely.box(*clip_box) for copy in _repeat_area(area)])
    outlines = map(shapely.get_coordinates, _split_polygons(area.segmentize(MAX_EDGE_DEGREES)))
    return [
        projection.convert_wgs84_outline_to_local(outline[:, 1], outline[:, 0])
        for outline in outlines
    ], warning


def project_simple_rings(
    vertices: Array, vertex_counts: Sequence[int], projection: LocalProjection, clip_box: Box
) -> list[Array | None]:
    """Return `project_polygon`'s outline for many rings at once; None for one that it would alter.

    `vertices` (degrees) has the rings in sequence, each of a length in SIMPLE_RING_LENGTHS.
    """
    ring_indices = np.repeat(np.arange(len(vertex_counts)), vertex_counts)
    ends = np.cumsum(vertex_counts)
    starts = ends - vertex_counts
    next_vertices = np.roll(vertices, -1, axis=0)
    next_vertices[ends - 1] = vertices[starts]
    is_unchanged = np.hypot(*(next_vertices - vertices).T) < MAX_EDGE_DEGREES
    is_unchanged &= ((vertices >= clip_box[:2]) & (vertices <= clip_box[2:])).all(axis=1)
    is_simple = np.logical_and.reduceat(is_unchanged, starts)
    polygons = shapely.polygons(shapely.linearrings(vertices, indices=ring_indices))
    is_simple[is_simple] = shapely.is_valid(polygons[is_simple])
    points = projection.convert_wgs84_outline_to_local(vertices[:, 1], vertices[:, 0])
    return [
        points[start:end] if is_ring_simple else None
        for start, end, is_ring_simple in zip(starts, ends, is_simple, strict=True)
    ]


def _build_area(rings: Sequence[Array], reference_lon: float) -> tuple[shapely.Geometry, str]:
    """Return a valid area in degrees, and a warning if the polygon was repaired."""
    outer = _unwrap_longitudes(rings[0], reference_lon)
    inner_rings = [ring for ring in rings[1:] if len(ring) >= 3]
    # A mask that stops just short of ±180 resembles a narrow polygon across the antimeridian.
    if inner_rings and np.ptp(outer[:, 0]) < 180 < np.ptp(rings[0][:, 0]):
        literal_polygon = shapely.Polygon(rings[0], inner_rings)
        if not _has_sampled_crossing(rings[0]) and literal_polygon.is_valid:
            return literal_polygon, ""
    area, warning = _fill_ring(outer)
    if not inner_rings:
        return area, warning
    west, east = outer[:, 0].min(), outer[:, 0].max()
    holes = [_unwrap_longitudes(ring, (west + east) / 2) for ring in inner_rings]
    if not warning and not any(map(_has_sampled_crossing, holes)):
        hole_area = shapely.MultiPolygon([shapely.Polygon(hole) for hole in holes])
        if east - west >= 360 and hole_area.is_valid:  # A hole may cross the antimeridian.
            return area - shapely.union_all(_repeat_area(hole_area)), ""
        if (polygon := shapely.Polygon(outer, holes)).is_valid:
            return polygon, ""
    filled_holes = [_fill_ring(hole)[0] for hole in holes]
    return shapely.union_all([area, *filled_holes]), warning or (
        "a ring is not a valid hole of the first ring; the zone covers everything that any ring "
        "encloses"
    )


def _fill_ring(vertices: Array) -> tuple[shapely.Geometry, str]:
    """Return the area that a ring encloses, and a warning if it crosses itself."""
    ring = shapely.linearrings(np.vstack([vertices, vertices[:1]]))
    area = shapely.polygons(ring)
    if _has_sampled_crossing(vertices) or not area.is_valid:
        return _enclose_invalid_outline(ring)
    return area, ""


def _repeat_area(area: shapely.Geometry) -> list[shapely.Geometry]:
    """Return `area` (degrees), and its copies one revolution west and east."""
    return [
        shapely.transform(area, lambda xy, offset=offset: xy + np.array([offset, 0]))
        for offset in (-360, 0, 360)
    ]


def _has_sampled_crossing(vertices: Array) -> bool:
    """A fast test for long outlines: `is_valid` takes quadratic time on unordered vertices."""
    if (step := len(vertices) // SAMPLED_EDGE_COUNT) < 2:
        return False
    edges = _create_edges(vertices[:-1:step], vertices[1::step])
    return bool(shapely.STRtree(edges).query(edges, "crosses").size)


def _create_edges(starts: Array, ends: Array) -> Any:
    return shapely.linestrings(np.stack([starts, ends], axis=1))


def _enclose_invalid_outline(ring: shapely.LinearRing) -> tuple[shapely.Geometry, str]:
    """Return an area that covers the ring under every fill rule, and a warning for the user."""
    if _exceeds_repair_limits(ring):
        return ring.convex_hull.buffer(SLIVER_DEGREES), (
            "the outline crosses itself, and is too complex to repair; "
            "the zone covers its convex hull"
        )
    edges = shapely.union_all(shapely.LineString(ring))
    faces, *unenclosed_edges = shapely.polygonize_full([edges])
    slivers = shapely.buffer(shapely.get_parts(unenclosed_edges), SLIVER_DEGREES)
    area = shapely.union_all([*faces.geoms, *slivers])
    if area.is_empty:  # All vertices are equal.
        area = ring.convex_hull.buffer(SLIVER_DEGREES)
    return area, "the outline crosses itself; the zone covers everything that it encloses"


def _exceeds_repair_limits(ring: shapely.LinearRing) -> bool:
    vertices = shapely.get_coordinates(shapely.remove_repeated_points(shapely.LineString(ring)))
    if len(vertices) > MAX_REPAIR_VERTICES:
        return True
    edges = _create_edges(vertices[:-1], vertices[1:])
    tree, batch_size = shapely.STRtree(edges), MAX_EDGE_PAIRS // len(vertices)
    pair_count = crossing_count = 0
    for start in range(0, len(edges), batch_size):
        first, second = tree.query(edges[start : start + batch_size]) + np.array([[start], [0]])
        is_nonadjacent = second > first + 1
        if (pair_count := pair_count + len(first)) > MAX_EDGE_PAIRS:
            return True
        crossing_count += shapely.intersects(
            edges[first[is_nonadjacent]], edges[second[is_nonadjacent]]
        ).sum()
        if crossing_count > MAX_CROSSINGS:
            return True
    return False


def _unwrap_longitudes(ring: Array, reference_lon: float) -> Array:
    """Make longitudes continuous across the antimeridian. An edge of 360 degrees is preserved."""
    steps = np.diff(ring[:, 0], prepend=ring[:1, 0])
    lons = ring[:, 0] - 360 * (np.sign(steps) * ((abs(steps) > 180) & (abs(steps) < 360))).cumsum()
    revolutions = round((lons.mean() - reference_lon) / 360) if len(lons) else 0
    return np.column_stack([lons - 360 * revolutions, ring[:, 1]])


def _split_polygons(area: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """Bisect `area` until no polygon has a hole or more than MAX_VERTICES vertices."""
    pending = [area]
    while pending:
        part = pending.pop()
        if hasattr(part, "geoms"):
            pending += part.geoms
        elif part.area == 0:
            continue
        elif part.interiors or len(part.exterior.coords) > MAX_VERTICES:
            west, south, east, north = part.bounds
            if part.interiors:
                hole = shapely.Polygon(part.interiors[len(part.interiors) // 2])
                x, y = hole.point_on_surface().coords[0]
            else:
                x, y = part.envelope.centroid.coords[0]
            halves = (west, south, x, north), (x, south, east, north)
            if north - south > east - west:
                halves = (west, south, east, y), (west, y, east, north)
            pending += [part & shapely.box(*half) for half in halves]
        else:
            yield part
