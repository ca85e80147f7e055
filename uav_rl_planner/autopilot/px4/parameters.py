"""The PX4 parameters that decide how a multicopter flies a mission."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple


class Px4Parameters(NamedTuple):
    """Parameter values in metres, seconds and degrees, with a multicopter's defaults."""

    acceptance_radius: float = 2.0
    altitude_acceptance: float = 0.8
    loiter_radius: float = 80.0
    cruise_speed: float = 5.0
    max_speed: float = 12.0
    acceleration: float = 3.0
    jerk: float = 4.0
    corner_gain: float = 0.5
    climb_speed: float = 3.0
    descent_speed: float = 1.5
    return_height: float = 30.0
    return_type: float = 0
    cone_angle: float = 45
    cone_radius: float = 10.0
    fence_distance: float = 0.0
    fence_height: float = 0.0
    required_items: float = 0
    command_timeout: float = 0.0
    sets_home: float = 1
    min_ground_distance: float = -1.0


# Each parameter's field, and the inclusive range that the model covers. A later entry overrides
# an earlier one: releases before 1.13 limit the vertical speed with MPC_Z_VEL_MAX_* alone.
PARAMETER_RANGES = {
    "NAV_ACC_RAD": ("acceptance_radius", 0.05, 200),
    "NAV_MC_ALT_RAD": ("altitude_acceptance", 0.05, 200),
    "NAV_LOITER_RAD": ("loiter_radius", -10_000, 10_000),
    "MPC_XY_CRUISE": ("cruise_speed", 0.1, 50),
    "MPC_XY_VEL_MAX": ("max_speed", 0.1, 50),
    "MPC_ACC_HOR": ("acceleration", 0.1, 50),
    "MPC_JERK_AUTO": ("jerk", 0.1, 500),
    "MPC_XY_TRAJ_P": ("corner_gain", 0.01, 5),
    "MPC_Z_VEL_MAX_UP": ("climb_speed", 0.1, 50),
    "MPC_Z_VEL_MAX_DN": ("descent_speed", 0.1, 50),
    "MPC_Z_V_AUTO_UP": ("climb_speed", 0.1, 50),
    "MPC_Z_V_AUTO_DN": ("descent_speed", 0.1, 50),
    "RTL_RETURN_ALT": ("return_height", 0, 100_000),
    "RTL_TYPE": ("return_type", 0, 4),
    "RTL_CONE_ANG": ("cone_angle", 0, 90),
    "RTL_MIN_DIST": ("cone_radius", 0, 100_000),
    "GF_MAX_HOR_DIST": ("fence_distance", -1, 100_000),
    "GF_MAX_VER_DIST": ("fence_height", -1, 100_000),
    "MIS_TKO_LAND_REQ": ("required_items", 0, 5),
    "MIS_COMMAND_TOUT": ("command_timeout", 0, 100_000),
    "COM_HOME_EN": ("sets_home", 0, 1),
    "NAV_MIN_GND_DIST": ("min_ground_distance", -1, 100_000),
}
DIRECT_RETURN_TYPES = (0, 1, 3)  # The others return along the mission.


def parse_parameters(values: Mapping[str, float]) -> Px4Parameters:
    """Return the defaults, with `values` by PX4's names in their place. Raises ValueError."""
    fields = {}
    for name, (field, minimum, maximum) in PARAMETER_RANGES.items():
        if name not in values:
            continue
        if not minimum <= values[name] <= maximum:
            raise ValueError(
                f"{name}: expected a value from {minimum:g} to {maximum:g}, got {values[name]:g}"
            )
        fields[field] = float(values[name])
    parameters = Px4Parameters(**fields)
    if parameters.return_type not in DIRECT_RETURN_TYPES:
        raise ValueError(
            f"RTL_TYPE: expected 0, 1 or 3, got {parameters.return_type:g}; "
            "a return along the mission cannot be checked"
        )
    return parameters._replace(
        loiter_radius=math.fabs(parameters.loiter_radius),
        cruise_speed=min(parameters.cruise_speed, parameters.max_speed),
        fence_distance=max(parameters.fence_distance, 0.0),
        fence_height=max(parameters.fence_height, 0.0),
    )
