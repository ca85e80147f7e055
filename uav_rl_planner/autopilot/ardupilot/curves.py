"""The curves of ArduCopter's navigation, as polylines in metres."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np

from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.space import Array

CHORD_ERROR = 0.25  # The maximum metres between a curve and its polyline.
MAX_TANGENT_RATIO = 4.0  # A spline's two tangents are scaled down to this many chord lengths.
TANGENT_WEIGHT = 4 / 27  # The greatest part of a tangent that a point of the spline contains.
ZERO_VECTOR: Position = (0.0, 0.0, 0.0)


class Curve(NamedTuple):
    """A polyline, and the radii of curvature (m) at its ends."""

    points: list[Position]
    start_radius: float = math.inf
    end_radius: float = math.inf


def subtract_vectors(a: Position, b: Position) -> Position:
    """Return `a` - `b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def add_scaled_vector(point: Position, vector: Position, scale: float) -> Position:
    """Return `point` + `scale` * `vector`."""
    return point[0] + scale * vector[0], point[1] + scale * vector[1], point[2] + scale * vector[2]


def compute_direction(start: Position, end: Position) -> Position:
    """Return the unit vector from `start` to `end`, or ZERO_VECTOR if they are equal."""
    if not (length := math.dist(start, end)):
        return ZERO_VECTOR
    return (end[0] - start[0]) / length, (end[1] - start[1]) / length, (end[2] - start[2]) / length


class Spline:
    """The cubic Hermite spline from `start` to `end`, with these derivatives at its ends."""

    def __init__(
        self, start: Position, end: Position, start_tangent: Position, end_tangent: Position
    ) -> None:
        self._start, self._end = start, end
        chord, tangents = np.subtract(end, start), np.array([start_tangent, end_tangent], float)
        max_length = MAX_TANGENT_RATIO * np.linalg.norm(chord)
        if (length := np.linalg.norm(tangents, axis=1).sum()) > max_length:
            tangents *= max_length / length
        first, self.end_tangent = tangents
        quadratic = 3 * chord - 2 * first - self.end_tangent
        self._coefficients = first, quadratic, first + self.end_tangent - 2 * chord

    def evaluate(self, fractions: Array) -> tuple[Array, Array, Array]:
        """Return the points, and their first and second derivatives, at `fractions` from 0 to 1."""
        t, (linear, quadratic, cubic) = fractions[:, None], self._coefficients
        return (
            self._start + t * (linear + t * (quadratic + t * cubic)),
            linear + t * (2 * quadratic + 3 * t * cubic),
            2 * quadratic + 6 * t * cubic,
        )

    def sample_curve(self) -> Curve:
        """Return the polyline."""
        _, tangents, accelerations = self.evaluate(np.array([0.0, 1.0]))
        max_acceleration = np.linalg.norm(accelerations, axis=1).max()
        count = max(math.ceil(math.sqrt(max_acceleration / (8 * CHORD_ERROR))), 1)
        points = self.evaluate(np.linspace(0, 1, count + 1)[1:-1])[0]
        turn_rates = np.linalg.norm(np.cross(tangents, accelerations), axis=1)
        radii = np.linalg.norm(tangents, axis=1) ** 3 / np.maximum(turn_rates, 1e-9)
        return Curve([self._start, *map(tuple, points.tolist()), self._end], *radii.tolist())


def sample_helix(centre: complex, start: Position, angle: float, end_z: float) -> Curve:
    """Return the turn about `centre` (x + iy) through `angle` (rad, anticlockwise)."""
    offset = complex(*start[:2]) - centre
    radius = abs(offset)
    count = max(math.ceil(abs(angle) * math.sqrt(radius / (8 * CHORD_ERROR))), 1)
    points = [start]
    for number in range(1, count + 1):
        point = centre + offset * cmath.exp(1j * angle * number / count)
        points.append((point.real, point.imag, start[2] + (end_z - start[2]) * number / count))
    return Curve(points, radius, radius)


def sample_arc(start: Position, end: Position, degrees: int) -> Curve:
    """Return the arc that turns clockwise through `degrees`; a line for whole turns."""
    chord = complex(end[0] - start[0], end[1] - start[1])
    if not (degrees % 360 and chord):
        return Curve([start, end])
    angle = -math.radians(degrees)
    centre = complex(*start[:2]) + chord / 2 * (1 + 1j / math.tan(angle / 2))
    curve = sample_helix(centre, start, angle, end[2])
    curve.points[-1] = end
    return curve


def truncate_polyline(points: list[Position], length: float) -> list[Position]:
    """Return the first `length` metres of `points`."""
    for index in range(1, len(points)):
        start, end = points[index - 1], points[index]
        if (step := math.dist(start, end)) > length:
            return [
                *points[:index],
                add_scaled_vector(start, compute_direction(start, end), length),
            ]
        length -= step
    return points
