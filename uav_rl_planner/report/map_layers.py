"""The contents of the report's map: zones, radars and relief, in the local frame."""

from __future__ import annotations

import base64
import math

import numpy as np
import shapely

from uav_rl_planner.report.timeline import Json, serialise_numbers
from uav_rl_planner.world.space import Array, Ground
from uav_rl_planner.world.terrain.elevation import Box
from uav_rl_planner.world.terrain.surface import TerrainSurface, fill_surface
from uav_rl_planner.world.world import World
from uav_rl_planner.world.zone import MAX_ZONES, Zone

MIN_MAP_SIDE = 1_000.0  # Metres.
MAP_SIDE_FACTOR = 3.0  # Times the initial view's longer side, which fills a wide window.
RELIEF_SIDE = 640  # Pixels.
RELIEF_BAND_COUNT = 12


def compute_view_box(points: Array) -> Box:
    """Return the west, south, east and north edges (m) of the initial view of the (x, y) rows."""
    padding = 20 + 0.1 * np.ptp(points, axis=0).max()
    (west, south), (east, north) = points.min(axis=0) - padding, points.max(axis=0) + padding
    return float(west), float(south), float(east), float(north)


def compute_map_box(view_box: Box) -> Box:
    """Return the square around `view_box` for which the report has zones and relief."""
    west, south, east, north = view_box
    half_side = max(MAP_SIDE_FACTOR * max(east - west, north - south), MIN_MAP_SIDE) / 2
    x, y = (west + east) / 2, (south + north) / 2
    return x - half_side, y - half_side, x + half_side, y + half_side


def serialise_map(world: World, points: Array, fence_count: int = 0) -> Json:
    """Return the map around the (x, y) `points`. The first `fence_count` zones are a fence."""
    view_box, indices = compute_view_box(points), np.arange(len(world.zones))
    if len(indices) > MAX_ZONES:
        records = world.space.zones
        centres = shapely.points(records["x"], records["y"])
        distances = shapely.distance(shapely.linestrings(points), centres) - records["radius"]
        indices = np.sort(distances.argsort()[:MAX_ZONES])
    has_relief = world.has_uneven_terrain
    return {
        "view": view_box,
        "zones": [
            _serialise_zone(world.zones[index], index < fence_count) for index in indices.tolist()
        ],
        "omittedZoneCount": len(world.zones) - len(indices),
        "radars": [radar._asdict() for radar in world.radars],
        "relief": _serialise_relief(world.space.ground, view_box) if has_relief else None,
    }


def _serialise_zone(zone: Zone, is_fence: bool) -> Json:
    """Defaults are omitted, since a report may hold 20,000 zones."""
    limits = {
        "floor": zone.floor,
        "ceiling": zone.ceiling,
        "startTime": zone.start_time,
        "endTime": zone.end_time,
    }
    fields: Json = {
        "name": zone.name,
        "center": serialise_numbers(zone.center),
        "radius": round(zone.radius, 2),
    }
    fields |= {key: value for key, value in limits.items() if math.isfinite(value)}
    if zone.outline is not None:
        fields["outline"] = zone.outline.round(2).tolist()
        anchor = shapely.Polygon(zone.outline).point_on_surface()
        fields["labelOffset"] = serialise_numbers((anchor.x, anchor.y))
    if zone.keep_in:
        fields["kind"] = "keepIn"
    elif is_fence:
        fields["kind"] = "heightLimit" if math.isfinite(zone.floor) else "fence"
    if zone.is_moving:
        knots = None if zone.knots is None else zone.knots.round(4).tolist()
        fields["motion"] = {"epoch": zone.epoch, "velocity": zone.velocity, "knots": knots}
    return fields


def _serialise_relief(ground: Ground, view_box: Box) -> Json:
    """Return a band index for each pixel, from the south-west; RELIEF_BAND_COUNT is unknown."""
    west, south, east, _ = box = compute_map_box(view_box)
    spacing = (east - west) / RELIEF_SIDE
    heights = np.empty((RELIEF_SIDE, RELIEF_SIDE), np.float32)
    surface = TerrainSurface(heights, west + spacing / 2, south + spacing / 2, spacing, 0.0)
    fill_surface(ground, surface)
    is_known = np.isfinite(heights)
    known_heights = heights[is_known] if is_known.any() else np.zeros(1)
    low = float(known_heights.min())
    high = max(float(known_heights.max()), low + 1)
    bands = ((heights - low) / (high - low) * RELIEF_BAND_COUNT).clip(0, RELIEF_BAND_COUNT - 1)
    pixels = np.where(is_known, bands, RELIEF_BAND_COUNT).astype(np.uint8)
    return {
        "box": box,
        "side": RELIEF_SIDE,
        "range": (low, high),
        "bandCount": RELIEF_BAND_COUNT,
        "bands": base64.b64encode(pixels.tobytes()).decode(),
    }
