"""Generate the items of a structure scan, which a .plan file stores only as a shape.

They are those of QGroundControl's StructureScanComplexItem, from release 3.5 on.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.mission import MAX_ITEMS
from uav_rl_planner.formats.mission_home import Coordinates
from uav_rl_planner.formats.mission_item import MAX_ALTITUDE, AltitudeFrame, Command
from uav_rl_planner.formats.qgc_schema import Altitude, Outline, PlanSection, parse_section

SCAN_VERSION = 3
# Values of MAV_CMD.
AIM_AT_NEXT_WAYPOINT, CANCEL_REGION_OF_INTEREST, SET_TRIGGER_DISTANCE = 196, 197, 206
CAMERA_YAW = 90  # Degrees clockwise from the direction of flight.
MIN_CORNER_SINE = 1e-7  # Below it, rounding decides where two offset edges intersect.
Length = Annotated[float, Field(ge=0, lt=MAX_ALTITUDE)]


class CameraSettings(PlanSection):
    """The `CameraCalc` object, in metres."""

    model_config = ConfigDict(alias_generator=to_pascal)
    adjusted_footprint_frontal: Annotated[Length, Field(ge=1e-3)]  # The height of a layer.
    adjusted_footprint_side: Length  # The distance between photographs.
    distance_to_surface: Length


class StructureScan(PlanSection):
    """A scan. Its altitudes are in metres above home."""

    model_config = ConfigDict(alias_generator=to_pascal)
    camera_calc: CameraSettings
    entrance_altitude: Altitude
    scan_bottom_alt: Altitude
    structure_height: Altitude
    layers: int
    gimbal_pitch: Annotated[float, Field(ge=-360, le=360)]
    start_from_top: bool
    polygon: Annotated[Outline, Field(alias="polygon", min_length=3)]


def is_structure_scan(node: JsonObject) -> bool:
    """Whether `node`, an entry of a plan's `items`, is a structure scan."""
    return node.get("type") == "ComplexItem" and node.get("complexItemType") == "StructureScan"


def expand_scan(node: JsonObject, location: str) -> list[JsonObject]:
    """Return the simple items that QGroundControl uploads for `node`. Raises InputError."""
    if (version := node.get("version")) != SCAN_VERSION:
        raise InputError(
            f"{location}: a StructureScan of version {format_value(version)} cannot be opened by "
            f"QGroundControl 3.5 or later; expected version {SCAN_VERSION}"
        )
    scan = parse_section(StructureScan, node, location)
    camera, altitudes = scan.camera_calc, _compute_layer_altitudes(scan, location)
    entry, *vertices = _offset_polygon(scan.polygon, camera.distance_to_surface, location)
    nodes = [
        _build_waypoint(entry, scan.entrance_altitude),
        _build_node(AIM_AT_NEXT_WAYPOINT, [0, 0, 0, 0, scan.gimbal_pitch, 0, CAMERA_YAW]),
    ]
    for altitude in altitudes:
        nodes += [
            _build_waypoint(entry, altitude),
            _build_node(SET_TRIGGER_DISTANCE, [camera.adjusted_footprint_side, 0, 1, 0, 0, 0, 0]),
            *(_build_waypoint(vertex, altitude) for vertex in (*vertices, entry)),
            _build_node(SET_TRIGGER_DISTANCE, [0] * 7),
        ]
    return [
        *nodes,
        _build_node(CANCEL_REGION_OF_INTEREST, [0] * 7),
        _build_waypoint(entry, scan.entrance_altitude),
    ]


def restore_scans(nodes: Sequence[JsonObject], scans: Iterable[JsonObject]) -> list[JsonObject]:
    """Return `nodes` with each of `scans` instead of its items, if those are unchanged."""
    target_ids = {node["params"][0] for node in nodes if node.get("command") == Command.JUMP}
    # A jump cannot select an item in a scan, so its target matches none.
    keys = [None if node.get("doJumpId") in target_ids else _get_key(node) for node in nodes]
    restored_nodes: list[JsonObject] = []
    start = 0
    for scan in scans:
        scan_keys = [_get_key(node) for node in expand_scan(scan, "")]
        for index in range(start, len(nodes)):
            if keys[index] == scan_keys[0] and keys[index : index + len(scan_keys)] == scan_keys:
                restored_nodes += [*nodes[start:index], scan]
                start = index + len(scan_keys)
                break
    return [*restored_nodes, *nodes[start:]]


def _get_key(node: JsonObject) -> list[object]:
    return [node.get(key) for key in ("command", "frame", "params", "autoContinue")]


def _compute_layer_altitudes(scan: StructureScan, location: str) -> list[float]:
    """Return the altitude of each layer's centre, in the order flown."""
    layer_height = scan.camera_calc.adjusted_footprint_frontal
    layer_count = max(math.ceil((scan.structure_height - scan.scan_bottom_alt) / layer_height), 1)
    if scan.layers != layer_count:
        # QGroundControl recomputes it only if StructureHeight differs from the last one used.
        raise InputError(
            f"{location}: Layers: expected {layer_count}, from StructureHeight, ScanBottomAlt and "
            f"AdjustedFootprintFrontal, got {scan.layers}; QGroundControl may fly either"
        )
    if layer_count * (len(scan.polygon) + 3) > MAX_ITEMS:
        raise InputError(
            f"{location}: {layer_count:,} layers of {len(scan.polygon):,} vertices exceed the "
            f"limit of {MAX_ITEMS:,} items"
        )
    start, step = scan.scan_bottom_alt, layer_height
    if scan.start_from_top:
        start, step = scan.structure_height, -layer_height
    return [start + (layer + 0.5) * step for layer in range(layer_count)]


def _offset_polygon(
    polygon: Sequence[Coordinates], distance: float, location: str
) -> list[Coordinates]:
    """Move each edge `distance` (m) to its left, which is inwards if `polygon` is anticlockwise."""
    from uav_rl_planner.world.geodesy import LocalProjection

    projection = LocalProjection(*polygon[0])
    points = projection.convert_wgs84_outline_to_local(*np.transpose(polygon))
    edges = np.roll(points, -1, axis=0) - points
    normals = edges[:, ::-1] * (-1, 1) / np.hypot(*edges.T).clip(min=1e-9)[:, None]
    previous_normals = np.roll(normals, 1, axis=0)
    sines = abs(np.linalg.det(np.stack([previous_normals, normals], axis=1)))
    if sines.min() < MIN_CORNER_SINE:
        raise InputError(
            f"{location}: polygon: vertex {sines.argmin() + 1} is repeated or collinear with its "
            "neighbours, for which QGroundControl may fly along the structure's own outline; "
            "expected a corner"
        )
    cosines = (previous_normals * normals).sum(axis=1)
    corners = points + distance * (previous_normals + normals) / (1 + cosines[:, None])
    return [projection.convert_local_to_wgs84((x, y, 0.0))[:2] for x, y in corners.tolist()]


def _build_waypoint(coordinates: Coordinates, altitude: float) -> JsonObject:
    params = [0, 0, 0, None, *coordinates, altitude]
    return _build_node(Command.WAYPOINT, params, AltitudeFrame.HOME)


def _build_node(
    command: int, params: Sequence[float | None], frame: int = AltitudeFrame.NONE
) -> JsonObject:
    return {"autoContinue": True, "command": int(command), "frame": int(frame), "params": params}
