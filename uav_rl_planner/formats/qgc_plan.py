"""QGroundControl's .plan files. Writing changes only the items, and preserves all other keys."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Iterator
from itertools import count, groupby

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import JsonObject
from uav_rl_planner.formats.mission import (
    DEFAULT_SPEED,
    MAX_ITEMS,
    AutopilotName,
    Mission,
    RallyPoint,
)
from uav_rl_planner.formats.mission_format import MissionFormat
from uav_rl_planner.formats.mission_home import UNSET_HOME, UNSET_HOME_OFFSET_DEGREES, resolve_home
from uav_rl_planner.formats.mission_item import (
    BASE_FRAMES,
    POSITION_COMMANDS,
    AltitudeFrame,
    Command,
    MissionItem,
)
from uav_rl_planner.formats.qgc_schema import Fence, Plan, SimpleItem, parse_section
from uav_rl_planner.formats.structure_scan import expand_scan, is_structure_scan, restore_scans
from uav_rl_planner.formats.tagged_jumps import encode_jump, index_tags, resolve_tagged_jump

TRANSECTS_KEY = "TransectStyleComplexItem"
FIRMWARE_TYPES: dict[AutopilotName, int] = {"ardupilot": 3, "px4": 12}  # MAV_AUTOPILOT.
MAV_TYPE_QUADROTOR = 2
TERRAIN_LOOKUP_MODE = 3  # The AltitudeMode that is converted to sea level before the upload.
# QGroundControl's AltitudeMode for each frame.
ALTITUDE_MODES: dict[int, int] = {
    AltitudeFrame.HOME: 1,
    AltitudeFrame.SEA_LEVEL: 2,
    AltitudeFrame.TERRAIN: 4,
}


def parse_plan(document: JsonObject, name: str) -> Mission:
    """Return the mission in `document`, with its patterns flattened. Raises InputError."""
    plan = parse_section(Plan, document, name)
    simple_items = [
        parse_section(SimpleItem, node, f"{name}: item {number}")
        for number, (node, _) in enumerate(_flatten_items(document, name), 1)
    ]
    # If several items have the same id, QGroundControl jumps to the first.
    index_by_id = {
        item.do_jump_id: index for index, item in reversed(list(enumerate(simple_items)))
    }
    items = [
        _convert_item(item, index_by_id, f"{name}: item {number}")
        for number, item in enumerate(simple_items, 1)
    ]
    index_by_tag = index_tags(items)
    items = [
        resolve_tagged_jump(item, index_by_tag, f"{name}: item {number}")
        for number, item in enumerate(items, 1)
    ]
    autopilot, notes = _identify_autopilot(plan.mission.firmware_type)
    lat, lon, alt = plan.mission.planned_home_position
    mission = Mission(
        name,
        items,
        UNSET_HOME if lat is None or lon is None else (lat, lon, math.nan if alt is None else alt),
        plan.mission.hover_speed or DEFAULT_SPEED,
        plan.mission.vehicle_type,
        list(_convert_fence(plan.geo_fence)),
        [RallyPoint(*entry.coordinate, entry.frame) for entry in plan.rally_points.points],
        source_document=document,
        source_format=MissionFormat.PLAN,
        notes=notes,
        autopilot=autopilot,
    )
    return resolve_home(mission)


def serialise_plan(mission: Mission) -> str:
    """Return the file's text."""
    return json.dumps(build_plan_document(mission), indent=4) + "\n"


def build_plan_document(mission: Mission) -> JsonObject:
    """Return the root object.

    A survey, corridor scan or structure scan that has changed becomes simple items, because
    QGroundControl would rebuild it from its shape.
    """
    has_source = isinstance(mission.source_document, dict)
    document = copy.deepcopy(mission.source_document) if has_source else _build_empty_plan(mission)
    source_nodes = list(_flatten_items(document, mission.name))
    changed_indices = {index for indices in find_changed_patterns(mission) for index in indices}
    top_level_nodes: list[JsonObject] = []
    indexed_items = zip(mission.items, mission.source_indices, strict=True)
    for number, (item, source_index) in enumerate(indexed_items, 1):
        node, pattern = (
            source_nodes[source_index] if has_source and source_index is not None else ({}, None)
        )
        node = _update_node(node, encode_jump(item, mission.items), number)
        if not pattern or source_index in changed_indices:
            top_level_nodes.append(node)
        elif top_level_nodes and top_level_nodes[-1] is pattern:
            pattern[TRANSECTS_KEY]["Items"].append(node)
        else:
            pattern[TRANSECTS_KEY]["Items"] = [node]
            top_level_nodes.append(pattern)
    scans = filter(is_structure_scan, document["mission"]["items"])
    document["mission"]["items"] = restore_scans(top_level_nodes, scans)
    document["mission"]["firmwareType"] = FIRMWARE_TYPES[mission.autopilot]
    return document


def find_changed_patterns(mission: Mission) -> list[list[int]]:
    """Return the source indices of each survey or corridor scan that differs from the file."""
    if not isinstance(mission.source_document, dict):
        return []
    nodes = list(_flatten_items(mission.source_document, mission.name))
    new_indices = {source_index: index for index, source_index in enumerate(mission.source_indices)}

    def is_unchanged(source_index: int, index: int) -> bool:
        if new_indices.get(source_index) != index:
            return False
        node, item = nodes[source_index][0], mission.items[index]
        new_node = _update_node(dict(node), item, 0)
        return (node["command"], node["frame"]) == (item.command, new_node["frame"]) and (
            item.command == Command.JUMP
            or new_node["params"] == [*node["params"], *node.get("coordinate", ())]
        )

    changed = []
    for _, group in groupby(range(len(nodes)), lambda index: id(nodes[index][1])):
        indices = list(group)
        first_index = new_indices.get(indices[0])
        if nodes[indices[0]][1] and (
            first_index is None or not all(map(is_unchanged, indices, count(first_index)))
        ):
            changed.append(indices)
    return changed


def wrap_mission_section(section: JsonObject) -> JsonObject:
    """Return a root object with the `mission` object `section`, and no fence or rally points."""
    return {
        "fileType": "Plan",
        "geoFence": {"circles": [], "polygons": [], "version": 2},
        "groundStation": "QGroundControl",
        "mission": section,
        "rallyPoints": {"points": [], "version": 2},
        "version": 1,
    }


def has_matching_firmware(mission: Mission) -> bool:
    """Whether the `firmwareType` in the mission's source document selects its `autopilot`."""
    firmware_type = mission.source_document["mission"].get("firmwareType")
    return bool(firmware_type == FIRMWARE_TYPES[mission.autopilot])


def _identify_autopilot(firmware_type: int) -> tuple[AutopilotName, list[str]]:
    """Return the autopilot, and a note if it is assumed."""
    for autopilot, known_type in FIRMWARE_TYPES.items():
        if firmware_type == known_type:
            return autopilot, []
    return "px4", [
        f"firmwareType {firmware_type} is neither PX4 (12) nor ArduPilot (3), "
        "so PX4 is assumed unless --autopilot is given"
    ]


def _flatten_items(
    document: JsonObject, location: object
) -> Iterator[tuple[JsonObject, JsonObject | None]]:
    """Yield each simple item, with the pattern (survey or corridor scan) that contains it."""
    item_count = 0
    for node in document["mission"]["items"]:
        children, pattern = [node], None
        if is_structure_scan(node):
            children = expand_scan(node, f"{location}: item {item_count + 1}")
        elif node.get("type") == "ComplexItem":
            transects, pattern = node.get(TRANSECTS_KEY), node
            children = transects.get("Items", []) if isinstance(transects, dict) else []
            if not (children and isinstance(children, list)):
                raise InputError(
                    f"{location}: item {item_count + 1}: a {str(node.get('complexItemType'))[:40]} "
                    "stores no waypoints in the file; to expand it to simple items, upload the "
                    "mission, download it, and save the result"
                )
        if (item_count := item_count + len(children)) > MAX_ITEMS:
            raise InputError(f"{location}: mission.items: exceeds the limit of {MAX_ITEMS:,} items")
        yield from ((child, pattern) for child in children)


def _convert_item(
    item: SimpleItem, index_by_id: dict[int | None, int], location: str
) -> MissionItem:
    raw_values = [*item.params, *item.coordinate]
    values = [math.nan if value is None else value for value in raw_values]
    if len(values) != 7 or math.inf in map(abs, values):
        raise InputError(
            f"{location}: params: expected 7 finite numbers or nulls, got {raw_values!r:.160}"
        )
    needs_altitude = item.command in POSITION_COMMANDS and item.command != Command.LAND
    if needs_altitude and item.altitude_mode == TERRAIN_LOOKUP_MODE and math.isnan(values[6]):
        raise InputError(
            f"{location}: altitude: expected a number, got null; QGroundControl computes it from "
            "terrain data (AltitudeMode 3), so open the plan there while online and save it again"
        )
    if item.command == Command.JUMP:
        if values[0] not in index_by_id:
            raise InputError(
                f"{location}: DO_JUMP target: expected the id of an item, "
                f"got doJumpId {values[0]:g}"
            )
        values[0] = index_by_id[int(values[0])]
    param1, param2, param3, param4, lat, lon, alt = values
    frame, params = BASE_FRAMES.get(item.frame, item.frame), (param1, param2, param3, param4)
    return MissionItem(item.command, frame, params, lat, lon, alt, item.auto_continue)


def _update_node(node: JsonObject, item: MissionItem, number: int) -> JsonObject:
    values = [*item.params, item.lat, item.lon, item.alt]
    has_new_altitude = [*node.get("params", ()), *node.pop("coordinate", ())][6:] != [item.alt]
    source_frame = int(node.get("frame", item.frame))
    has_new_frame = BASE_FRAMES.get(source_frame, source_frame) != item.frame
    if "Altitude" in node and (has_new_altitude or has_new_frame) and not math.isnan(item.alt):
        # QGroundControl's editor shows these keys, not the parameter.
        mode = ALTITUDE_MODES.get(item.frame, node.get("AltitudeMode"))
        node = node | {"Altitude": item.alt, "AltitudeMode": mode, "AMSLAltAboveTerrain": None}
    return node | {
        "autoContinue": item.autocontinue,
        "command": int(item.command),
        "doJumpId": number,
        "frame": int(item.frame) if has_new_frame else source_frame,
        "params": [
            None if math.isnan(value) else int(value) if value == int(value) else value
            for value in values
        ],
        "type": "SimpleItem",
    }


def _convert_fence(fence: Fence) -> Iterator[MissionItem]:
    frame = AltitudeFrame.SEA_LEVEL
    polygons = [(entry.inclusion, entry.polygon) for entry in fence.polygons]
    for is_keep_in, outline in [(True, fence.polygon), *polygons]:
        command = Command.FENCE_KEEP_IN_VERTEX if is_keep_in else Command.FENCE_KEEP_OUT_VERTEX
        for vertex in outline:
            yield MissionItem(command, frame, (len(outline), 0, 0, 0), *vertex)
    for entry in fence.circles:
        command = Command.FENCE_KEEP_IN_CIRCLE if entry.inclusion else Command.FENCE_KEEP_OUT_CIRCLE
        yield MissionItem(command, frame, (entry.circle.radius, 0, 0, 0), *entry.circle.center)


def _build_empty_plan(mission: Mission) -> JsonObject:
    lat, lon, alt = mission.home
    if mission.is_home_assumed:  # It must still be unset when the file is read again.
        lat = min(lat + UNSET_HOME_OFFSET_DEGREES, 90)
    section = {
        "cruiseSpeed": mission.speed,
        "firmwareType": FIRMWARE_TYPES[mission.autopilot],
        "hoverSpeed": mission.speed,
        "items": [],
        "plannedHomePosition": [lat, lon, None if math.isnan(alt) else alt],
        "vehicleType": MAV_TYPE_QUADROTOR,
        "version": 2,
    }
    return wrap_mission_section(section)
