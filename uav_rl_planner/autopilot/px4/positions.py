"""Arithmetic on single positions, in metres. For three numbers, NumPy is several times slower."""

from __future__ import annotations

import math

from uav_rl_planner.world.schema import Position


def compute_offset(start: Position, end: Position) -> complex:
    """Return the horizontal vector from `start` to `end`, as x + yj."""
    return complex(end[0] - start[0], end[1] - start[1])


def shift_position(position: Position, offset: complex) -> Position:
    """Return `position`, moved horizontally by `offset`."""
    return position[0] + offset.real, position[1] + offset.imag, position[2]


def replace_altitude(position: Position, z: float) -> Position:
    """Return the point at `z`, above or below `position`."""
    return position[0], position[1], z


def interpolate_positions(start: Position, end: Position, fraction: float) -> Position:
    """Return the point at `fraction` of the distance from `start` to `end`."""
    x, y, z = start
    return x + (end[0] - x) * fraction, y + (end[1] - y) * fraction, z + (end[2] - z) * fraction


def limit_offset(
    centre: Position, point: Position, radius: float, max_rise: float = math.inf
) -> Position:
    """Return `point`, moved towards `centre` until it is within `radius` and `max_rise` of it."""
    distance, rise = abs(compute_offset(centre, point)), abs(point[2] - centre[2])
    fraction = min(radius / distance if distance else 1, max_rise / rise if rise else 1, 1)
    return interpolate_positions(centre, point, fraction)


def project_point(point: Position, start: Position, end: Position) -> Position:
    """Return the point of the segment from `start` to `end` that is nearest to `point`."""
    x, y, z = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    along = (point[0] - start[0]) * x + (point[1] - start[1]) * y + (point[2] - start[2]) * z
    fraction = along / (x * x + y * y + z * z) if along > 0 else 0.0
    return interpolate_positions(start, end, min(fraction, 1))
