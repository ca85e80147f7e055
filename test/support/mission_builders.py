"""Builders of mission and zone documents in ground station formats, and an independent reader."""

import json

import numpy as np
import pyproj
import shapely

HOME = 46.8, 8.2, 600.0
PX4, ARDUPILOT = 12, 3  # MAV_AUTOPILOT.
GEOD = pyproj.Geod(ellps="WGS84")


def convert_to_lat_lon(x, y, home=HOME):
    """Return the (latitude, longitude) that is x metres east and y north of home."""
    lon, lat, _ = GEOD.fwd(home[1], home[0], np.degrees(np.arctan2(x, y)), np.hypot(x, y))
    return lat, lon


def convert_to_local_xy(lat, lon, home=HOME):
    """Return the (east, north) offset (m) from home."""
    bearing, _, distance = GEOD.inv(home[1], home[0], lon, lat)
    return distance * np.sin(np.radians(bearing)), distance * np.cos(np.radians(bearing))


def build_waypoint(x, y, alt=40, command=16, frame=3, home=HOME):
    lat, lon = convert_to_lat_lon(x, y, home)
    return build_command(command, 0, 0, 0, None, lat, lon, alt) | {"frame": frame}


def build_command(command, *params):
    padded = [*params, *[0] * 7][:7]
    return {
        "type": "SimpleItem",
        "autoContinue": True,
        "command": command,
        "frame": 2,
        "params": padded,
    }


def build_survey(*items):
    transects = {"Items": list(items), "CameraShots": 12, "VisualTransectPoints": [], "version": 2}
    return {
        "type": "ComplexItem",
        "complexItemType": "survey",
        "TransectStyleComplexItem": transects,
        "angle": 7,
        "version": 5,
    }


def flatten_items(document):
    nested = (
        node.get("TransectStyleComplexItem", {"Items": [node]})["Items"]
        for node in document["mission"]["items"]
    )
    return [item for items in nested for item in items]


def build_plan(*items, home=HOME, firmware_type=PX4, **overrides):
    mission = {
        "items": list(items),
        "plannedHomePosition": list(home),
        "hoverSpeed": 8,
        "cruiseSpeed": 15,
    }
    mission |= {"firmwareType": firmware_type, "vehicleType": 2, "version": 2}
    document = {
        "fileType": "Plan",
        "groundStation": "QGroundControl",
        "version": 1,
        "mission": mission,
    }
    document |= {
        "geoFence": {"circles": [], "polygons": [], "version": 2},
        "rallyPoints": {"points": [], "version": 2},
    }
    for number, item in enumerate(flatten_items(document), 1):
        item.setdefault("doJumpId", number)
    return document | overrides


def write_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def build_point_zone(x, y, radius, home=HOME, **properties):
    geometry = {"type": "Point", "coordinates": convert_to_lat_lon(x, y, home)[::-1]}
    return {"type": "Feature", "geometry": geometry, "properties": {"radius": radius, **properties}}


def build_rectangle_ring(west, south, east, north, home=HOME):
    corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return [list(convert_to_lat_lon(x, y, home)[::-1]) for x, y in corners]


def build_polygon_zone(*rings, **properties):
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": list(rings)},
        "properties": properties,
    }


def write_zone_file(path, *features):
    return write_json(path, {"type": "FeatureCollection", "features": list(features)})


def trace_flight_path(document, home=HOME):
    """Return the local line through the waypoints; it follows jumps, and an RTL to home."""
    items, points, index = flatten_items(document), [(0, 0)], 0
    remaining_jumps = {
        item_index: item["params"][1]
        for item_index, item in enumerate(items)
        if item["command"] == 177
    }
    while index < len(items):
        item, index = items[index], index + 1
        if item["command"] in (16, 19, 21, 22):
            points.append(convert_to_local_xy(*item["params"][4:6], home))
        elif item["command"] == 20:
            points.append((0, 0))
        elif remaining_jumps.get(index - 1):
            remaining_jumps[index - 1] -= 1
            index = [target["doJumpId"] for target in items].index(item["params"][0])
    return shapely.LineString(points)
