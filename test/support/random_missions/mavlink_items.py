"""Convert a .plan document to MISSION_ITEM_INT fields, as QGroundControl uploads it."""

import math

JUMP = 177


def _build_item(command, frame, *params):
    values = [math.nan if value is None else value for value in params]
    scale = 1 if frame == 2 else 1e7
    fields = {f"param{index}": value for index, value in enumerate(values[:4], 1)}
    fields |= {"x": round(values[4] * scale), "y": round(values[5] * scale), "z": values[6]}
    return fields | {"command": command, "frame": frame, "autocontinue": 1}


def convert_mission(nodes):
    indices = {node["doJumpId"]: index for index, node in enumerate(nodes)}
    items = [_build_item(node["command"], node["frame"], *node["params"]) for node in nodes]
    for item in items:
        if item["command"] == JUMP:
            item["param1"] = indices[item["param1"]]
    return items


def convert_fence(fence):
    items = []
    for shape in fence["polygons"]:
        command, vertices = 5001 if shape["inclusion"] else 5002, shape["polygon"]
        items += [_build_item(command, 0, len(vertices), 0, 0, 0, *point, 0) for point in vertices]
    for shape in fence["circles"]:
        command, circle = 5003 if shape["inclusion"] else 5004, shape["circle"]
        items.append(_build_item(command, 0, circle["radius"], 0, 0, 0, *circle["center"], 0))
    return items


def convert_rally_points(points):
    return [_build_item(5100, 3, 0, 0, 0, 0, *point) for point in points]
