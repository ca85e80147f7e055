"""The corridor of one manoeuvre, and of the corner between two."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import pairwise

from uav_rl_planner.autopilot.ardupilot.curves import (
    Curve,
    add_scaled_vector,
    compute_direction,
    subtract_vectors,
    truncate_polyline,
)
from uav_rl_planner.autopilot.ardupilot.parameters import CopterParameters
from uav_rl_planner.autopilot.flight_path import LegKind, Tube, build_tubes
from uav_rl_planner.autopilot.mission_profile import InterpretedItem
from uav_rl_planner.world.schema import Position

MAX_WIDENING = 2.0  # Metres up to which a level corner widens its legs, and has no tubes itself.
TAPER_STEP = 1.0  # Metres of radius between consecutive tubes of a taper.
MAX_TAPER_COUNT = 8
JERK_RISE_TIME = 0.5  # Seconds that the snap limit may add to an S-curve.


@dataclass(slots=True)
class Manoeuvre:
    """One leg under construction, in metres.

    If it follows the terrain, each z is a height above the ground.
    """

    item: InterpretedItem
    kind: LegKind
    curve: Curve
    follows_terrain: bool
    origin: int | None
    frame: int
    min_speed: float  # m/s. The two differ if a condition may skip a change of speed.
    max_speed: float
    radius: float = 0.0  # These two apply along the whole curve.
    half_height: float = 0.0
    repeat_count: int = 1  # Of a closed curve.
    extra_tubes: list[Tube] = field(default_factory=list)

    def build_corridor(self) -> list[Tube]:
        """Return all the tubes."""
        return [*build_tubes(self.curve.points, self.radius, self.half_height), *self.extra_tubes]

    def add_taper(self, radius: float, half_height: float) -> None:
        """Cover every path that starts within `radius` and `half_height` of the first point."""
        points = self.curve.points
        exponent = 2  # A spline leaves its start more slowly than a line.
        if len(points) == 2:
            count = min(math.ceil(max(radius, half_height) / TAPER_STEP), MAX_TAPER_COUNT)
            (start, end), exponent = points, 1
            chord = subtract_vectors(end, start)
            points = [add_scaled_vector(start, chord, step / count) for step in range(count + 1)]
        for index, (start, end) in enumerate(pairwise(points)):
            scale = 1 - (index / (len(points) - 1)) ** exponent
            self.extra_tubes.append(
                Tube(
                    start, end, self.radius + scale * radius, self.half_height + scale * half_height
                )
            )


def add_blended_corner(first: Manoeuvre, second: Manoeuvre, parameters: CopterParameters) -> None:
    """Cover the corner in which `second` accelerates while `first` still brakes.

    The target is the sum of both motions. ArduCopter starts the overlap only if its midpoint is
    within the acceptance radius, so the lesser motion never moves the target further than that
    from the other leg.
    """
    before, after = first.curve.points, second.curve.points
    corner = after[0]
    inbound, outbound = compute_direction(before[-2], corner), compute_direction(corner, after[1])
    if not (any(inbound) and any(outbound)):
        return
    cosine = inbound[0] * outbound[0] + inbound[1] * outbound[1] + inbound[2] * outbound[2]
    sine = math.sqrt(max(1 - cosine**2, 1e-12))
    braking_distance, half_time_distance = _compute_s_curve_distances(
        max(first.max_speed, second.max_speed), parameters
    )
    overlap = min(half_time_distance, parameters.acceptance_radius / sine)
    if len(before) == len(after) == 2:
        overlap = min(overlap, math.dist(*before) / 2, math.dist(*after) / 2)
    # Each motion also leaves an arc's tangent.
    curvature_error = min(
        overlap, overlap**2 / min(first.curve.end_radius, second.curve.start_radius)
    )
    is_level = abs(inbound[2]) + abs(outbound[2]) < 1e-6 and not first.follows_terrain
    if is_level and (width := overlap * sine + curvature_error) <= MAX_WIDENING + 1e-9:
        first.radius, second.radius = max(first.radius, width), max(second.radius, width)
        return
    # Each strip lies on the inside of the corner, so a climb adds nothing below a level leg.
    for manoeuvre, points, normal, sign in (
        (first, before[::-1], add_scaled_vector(outbound, inbound, -cosine), 1),
        (second, after, add_scaled_vector(inbound, outbound, -cosine), -1),
    ):
        strip = [
            add_scaled_vector(point, normal, sign * overlap / 2)
            for point in truncate_polyline(points, braking_distance + overlap)
        ]
        radius = math.hypot(*normal[:2]) * overlap / 2 + curvature_error
        half_height = abs(normal[2]) * overlap / 2
        if manoeuvre is first:
            strip.reverse()
        if len(points) > 2:
            radius += manoeuvre.radius
        first.extra_tubes += build_tubes(strip, radius, half_height)


def add_overshoot(
    manoeuvre: Manoeuvre, velocity: Position, parameters: CopterParameters, *, stops: bool
) -> None:
    """Cover the start of a `manoeuvre` that the vehicle enters at `velocity` (m/s).

    The position controller removes the component across the path, or all of it if the target
    `stops` first.
    """
    points = manoeuvre.curve.points
    speed = math.hypot(*velocity)
    direction = compute_direction(points[0], points[1])
    along = sum(a * b for a, b in zip(velocity, direction, strict=True))
    excess = velocity if stops else add_scaled_vector(velocity, direction, -max(along, 0.0))
    if (excess_speed := math.hypot(*excess)) < 0.1:
        return
    scale = parameters.compute_stopping_distance(excess_speed) / excess_speed / 2
    strip = truncate_polyline(points, 2 * parameters.compute_stopping_distance(speed))
    manoeuvre.extra_tubes += build_tubes(
        [add_scaled_vector(point, excess, scale) for point in strip],
        manoeuvre.radius + scale * math.hypot(*excess[:2]),
        manoeuvre.half_height + scale * abs(excess[2]),
    )


def _compute_s_curve_distances(speed: float, parameters: CopterParameters) -> tuple[float, float]:
    """Return upper bounds (m) for a start from rest: to reach `speed`, and in half that time."""
    speed = math.hypot(speed, parameters.climb_speed)
    jerk = parameters.jerk
    acceleration = min(parameters.acceleration, math.sqrt(speed * jerk))
    ramp_time = acceleration / jerk
    duration = speed / acceleration + ramp_time + JERK_RISE_TIME
    half_time = (duration - JERK_RISE_TIME / 2) / 2
    return speed * duration / 2, jerk * (half_time**3 - (half_time - ramp_time) ** 3) / 6
