"""Determine a mission's home altitude, and reject an elevation file that contradicts it."""

import math
from pathlib import Path

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.world.dem_sources import Dem, format_names, list_sources
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.terrain.elevation import ELLIPSOID_ADVICE, MAX_DATUM_DIFFERENCE

HOME_WINDOW = 200.0  # Half the side (m) of the terrain window that gives the home altitude.
REPORTED_HOME_DIFFERENCE = 5.0  # Metres.


def resolve_home_altitude(mission: Mission, dem: Dem) -> tuple[float, list[str]]:
    """Return metres above sea level, or NaN if unknown, and any notes. Raises InputError.

    The dem's height is used if there is a dem, and otherwise the mission's home altitude.
    Of several tiles at home the lowest is used, which understates the height above the others.
    """
    lat, lon, altitude = mission.home
    altitude = altitude or math.nan  # Ground stations write 0 when they do not know it.
    if not dem:
        return altitude, []
    fields = {
        "origin": {"lat": lat, "lon": lon},
        "area": {"min": [-HOME_WINDOW] * 2, "max": [HOME_WINDOW] * 2},
        "terrain": {"dem": list_sources(dem)},
    }
    model = Scenario.model_validate(fields).terrain_model
    if model.compute_ground_height(0, 0) == math.inf or not model.dem.origin_heights:
        name = format_names(list_sources(dem))
        raise InputError(f"{name}: has no height for home, at {lat:g}° N, {lon:g}° E")
    if path := model.dem.ellipsoidal_path:
        raise InputError(
            f"{path}: has ellipsoidal heights; expected heights above sea level, as missions and "
            f"zones use. {ELLIPSOID_ADVICE}"
        )
    lowest_path, min_height = min(model.dem.origin_heights, key=lambda entry: entry[1])
    for path, height in model.dem.origin_heights:
        if abs(height - altitude) > MAX_DATUM_DIFFERENCE:
            raise InputError(
                f"{path}: {_format_comparison(height, mission)}; expected at most "
                f"{MAX_DATUM_DIFFERENCE:g} m between them. Check the raster's unit and vertical "
                "datum, or correct the mission's home altitude"
            )
        if height - min_height > MAX_DATUM_DIFFERENCE:
            raise InputError(
                f"{path}: gives {height:,.0f} m at home, but {lowest_path} gives "
                f"{min_height:,.0f} m; expected at most {MAX_DATUM_DIFFERENCE:g} m between them. "
                "Check both rasters' units and vertical datums"
            )
    if abs(min_height - altitude) > REPORTED_HOME_DIFFERENCE:
        comparison = _format_comparison(min_height, mission)
        return min_height, [f"{Path(lowest_path).name} {comparison}; the raster's height is used"]
    return min_height, []


def _format_comparison(height: float, mission: Mission) -> str:
    return f"gives {height:,.0f} m at home, but {mission.name} states {mission.home[2]:,.0f} m"
