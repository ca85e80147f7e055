"""The speeds and distances of PX4's trajectory generator (`PositionSmoothing`), in SI units."""

from __future__ import annotations

import math
from functools import lru_cache

from uav_rl_planner.autopilot.px4.parameters import Px4Parameters

# Seconds after a take-off in which PX4 corrects home's altitude. Each correction also moves the
# altitude setpoint to the current item's seventh parameter, whatever the item is
# (`MissionBase::updateMissionAltAfterHomeChanged`).
HOME_CORRECTION_TIME = 120.0
CAPTURE_DISTANCE = 5.0
DEFAULTS = Px4Parameters()
VERTICAL_ACCELERATION = 3.0  # MPC_ACC_DOWN_MAX's default, the lower of the two vertical limits.
# In SITL, GNSS noise through the corrections of home takes the vehicle up to 3 m from its commanded
# altitude, and the limit cycle that such a correction can start up to 4 m.
DEFAULT_VERTICAL_TOLERANCE = 4.5


def compute_corner_speed(
    parameters: Px4Parameters, speed: float, radius: float, turn_cosine: float
) -> float:
    """Return the speed planned at a waypoint with this acceptance `radius`, at a cruise `speed`."""
    half_angle_tangent = math.sqrt(max(1 + turn_cosine, 0) / max(1 - turn_cosine, 1e-9))
    acceleration = parameters.corner_gain * parameters.acceleration
    return min(speed, math.sqrt(acceleration * radius * half_angle_tangent))


def compute_stopping_distance(parameters: Px4Parameters, speed: float) -> float:
    """Return the length of a jerk-limited stop from a steady `speed`."""
    acceleration = min(parameters.acceleration, math.sqrt(speed * parameters.jerk))
    return speed / 2 * (speed / acceleration + acceleration / parameters.jerk) if speed else 0.0


@lru_cache(maxsize=64)
def compute_tracking_margin(parameters: Px4Parameters, speed: float) -> float:
    """Return the cross-track distance, beyond the tolerance, that a leg at `speed` needs.

    It holds the turn at a waypoint with the default radius, and the controller's lag. With less
    jerk or faster corners than the defaults, the vehicle can zigzag along a whole leg; those two
    terms are calibrated in SITL.
    """
    lag = compute_stopping_distance(DEFAULTS._replace(jerk=parameters.jerk), speed)
    lag -= compute_stopping_distance(DEFAULTS, speed)
    corner_ratio = parameters.corner_gain * parameters.acceleration
    corner_ratio /= DEFAULTS.corner_gain * DEFAULTS.acceleration
    return max(0.12 * speed, 0.6) + 2 * max(lag, 0) + max(corner_ratio - 1, 0)


def compute_vertical_tolerance(parameters: Px4Parameters) -> float:
    """Return the vertical tolerance, which grows with the distance needed to end a climb."""
    distance, default_distance = (
        compute_stopping_distance(
            values._replace(acceleration=VERTICAL_ACCELERATION),
            max(values.climb_speed, values.descent_speed),
        )
        for values in (parameters, DEFAULTS)
    )
    # With a larger altitude acceptance, PX4 plans to pass the altitude faster, up to full speed.
    excess = parameters.altitude_acceptance - DEFAULTS.altitude_acceptance
    overshoot = max(distance - default_distance, 0) + min(max(excess, 0), distance)
    return DEFAULT_VERTICAL_TOLERANCE + overshoot


def compute_swing(parameters: Px4Parameters, speed: float) -> float:
    """Return how far the vehicle may swing past a line that it joins at `speed`, from afar.

    It aims CAPTURE_DISTANCE ahead on the line, which suffices only if it can stop within that.
    """
    return max(compute_stopping_distance(parameters, speed) - CAPTURE_DISTANCE, 0) / 6


def compute_flight_time(
    parameters: Px4Parameters, speed: float, distance: float, rise: float
) -> float:
    """Return a lower bound on the time for a horizontal `distance` and a `rise`."""
    return max(distance / speed, rise / parameters.climb_speed, -rise / parameters.descent_speed)
