"""Write a route in the geographic format that the file's suffix selects."""

from collections.abc import Sequence
from pathlib import Path

from uav_rl_planner.formats.geojson import save_geojson
from uav_rl_planner.formats.kml_route import NamedPosition, save_kml
from uav_rl_planner.formats.suffixes import GEOJSON_SUFFIX
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.route import Route


def save_route(
    route: Route,
    projection: LocalProjection,
    name: str,
    path: Path,
    *,
    is_amsl: bool,
    placemarks: Sequence[NamedPosition],
) -> None:
    """Write GeoJSON, or KML or KMZ with `placemarks`. Raises InputError."""
    if path.suffix.lower() == GEOJSON_SUFFIX:
        save_geojson(route, projection, name, path, is_amsl=is_amsl)
    else:
        save_kml(route, projection, name, path, is_amsl=is_amsl, placemarks=placemarks)
