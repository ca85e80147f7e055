"""How far ArduCopter swings out of a spline (SplineCurve::advance_target_along_track).

The target slows for the curvature where it is, not for the curvature ahead, and only with half
of the acceleration limit. It can therefore enter a tight turn faster than the vehicle can follow.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from uav_rl_planner.autopilot.ardupilot.curves import Spline
from uav_rl_planner.autopilot.ardupilot.parameters import CopterParameters
from uav_rl_planner.autopilot.flight_path import Tube
from uav_rl_planner.world.space import Array

SAMPLE_COUNT, EXTENSION_COUNT = 49, 6
EXTENSION_TIME = 3.0  # Seconds of the next leg that an excursion can reach.
# The vehicle corrects at this rate (m/s²; a 30 degree lean gives 5.7), after this delay (s).
CORRECTION_ACCELERATION, CORRECTION_DELAY = 4.5, 0.6
MIN_EXCURSION = 0.3  # Metres. Every curve's corridor has room for a smaller one.
MAX_WIDENING = 0.8  # Metres.
SPREAD_RATIO = 0.15  # The width of an excursion, as a part of its length.


class SplineFlight(NamedTuple):
    """The tubes around a spline's tight turns, and the maximum speed (m/s) at its end."""

    tubes: list[Tube]
    end_speed: float


def track_spline(
    spline: Spline,
    entry_speed: float,
    speed_limits: tuple[float, float, float],
    parameters: CopterParameters,
) -> SplineFlight:
    """Return the flight from `entry_speed` under the horizontal, up and down limits (m/s)."""
    points, velocities, accelerations = spline.evaluate(np.linspace(1e-4, 1 - 1e-4, SAMPLE_COUNT))
    rates = np.maximum(np.linalg.norm(velocities, axis=1), 1e-9)
    directions = velocities / rates[:, None]
    normals = accelerations - directions * (accelerations * directions).sum(axis=1)[:, None]
    acceleration_limits = parameters.acceleration, *[parameters.vertical_acceleration] * 2
    along_limits = _compute_limits(directions, *acceleration_limits) / 2
    turn_limits = _compute_limits(normals, *acceleration_limits) / 2
    limits = np.minimum(
        _compute_limits(directions, *speed_limits),
        rates * np.sqrt(turn_limits / np.maximum(np.linalg.norm(normals, axis=1), 1e-9)),
    )
    end_limit = limits[-1] if spline.end_tangent.any() else 0.0
    remaining = np.linalg.norm(points - points[-1], axis=1)
    limits = np.minimum(limits, np.sqrt(end_limit**2 + 2 * along_limits * remaining))
    changes = 2 * along_limits[1:] * np.linalg.norm(np.diff(points, axis=0), axis=1)
    squares = [entry_speed**2]
    for limit, change in zip((limits[1:] ** 2).tolist(), changes.tolist(), strict=True):
        squares.append(min(max(limit, squares[-1] - change), squares[-1] + change))
    speeds = np.sqrt(squares)
    path = points
    if end_limit:
        times = np.linspace(0, EXTENSION_TIME, EXTENSION_COUNT + 1)[1:, None]
        path = np.vstack([points, points[-1] + times * speeds[-1] * directions[-1]])
    return SplineFlight(_bound_excursions(path, directions, speeds), float(speeds[-1]))


def _compute_limits(vectors: Array, horizontal: float, up: float, down: float) -> Array:
    """Return the greatest magnitude along each of `vectors` that keeps within the limits."""
    usages = np.max(
        [np.hypot(*vectors[:, :2].T) / horizontal, vectors[:, 2] / up, -vectors[:, 2] / down], 0
    )
    lengths = np.linalg.norm(vectors, axis=1)
    limits = np.full(len(vectors), horizontal)
    np.divide(lengths, usages, out=limits, where=usages > 0)
    return limits


def _bound_excursions(path: Array, directions: Array, speeds: Array) -> list[Tube]:
    """From each sample, the vehicle flies straight on, less what it can correct in that time."""
    max_time = CORRECTION_DELAY + speeds.max() / CORRECTION_ACCELERATION
    times = np.linspace(CORRECTION_DELAY, max_time, 6)
    ends = path[: len(speeds), None] + (directions * speeds[:, None])[:, None] * times[:, None]
    steps = np.diff(path, axis=0)
    lengths = np.maximum(np.linalg.norm(steps, axis=1), 1e-9)
    offsets = ends[:, :, None] - path[:-1]  # By sample, time and step.
    fractions = (np.einsum("stpc,pc->stp", offsets, steps) / lengths**2).clip(0, 1)
    offsets -= fractions[..., None] * steps
    distances = np.linalg.norm(offsets, axis=-1)
    is_behind = np.arange(len(steps)) < np.arange(len(speeds))[:, None, None] - 1
    distances = np.where(is_behind, math.inf, distances)
    excursions = distances.min(axis=2) - CORRECTION_ACCELERATION / 2 * (times - times[0]) ** 2
    samples = np.flatnonzero(excursions.max(axis=1) > MIN_EXCURSION)
    if not len(samples):
        return []
    time_indices = excursions[samples].argmax(axis=1)
    nearest = distances[samples, time_indices].argmin(axis=1)
    vectors = offsets[samples, time_indices, nearest]
    vectors *= (excursions[samples, time_indices] / np.linalg.norm(vectors, axis=1))[:, None]
    # An excursion builds up and decays over its own duration, on both sides of its peak.
    stations = np.r_[0, lengths.cumsum()]
    peaks = stations[nearest] + fractions[samples, time_indices, nearest] * lengths[nearest]
    reaches = speeds[samples] * (times[time_indices] + CORRECTION_DELAY)
    gaps = np.maximum(stations[:-1] - peaks[:, None], peaks[:, None] - stations[1:]).clip(0)
    weights = (1 - gaps / reaches[:, None]).clip(0)
    # The vehicle is behind its target until it has caught up, but already at the target's altitude.
    rises = np.interp(peaks + reaches, stations, path[:, 2]) - np.interp(
        peaks, stations, path[:, 2]
    )
    widths = np.hypot(*vectors[:, :2].T)
    heights = np.maximum(np.abs(vectors[:, 2]), np.abs(rises) * widths / reaches)
    extents = np.column_stack([widths, heights])
    margins = (weights[..., None] * extents[:, None].clip(max=(MAX_WIDENING, math.inf))).max(axis=0)
    is_wide = margins.max(axis=1) > MIN_EXCURSION
    rows = np.column_stack([path[:-1], path[1:], margins])[is_wide].tolist()
    # A larger one has tubes of its own: out to its tip, and back to the path further on.
    sizes = extents.max(axis=1)
    turns = np.linalg.norm(np.diff(directions, axis=0), axis=1)
    is_too_sharp = turns * speeds[1:] ** 2 > CORRECTION_ACCELERATION * lengths[: len(turns)]
    is_peak = (sizes >= np.r_[0, sizes[:-1]]) & (sizes >= np.r_[sizes[1:], 0])
    for index in np.flatnonzero(is_peak & (sizes > MAX_WIDENING)):
        # Within the turn, the vehicle cannot have the target's direction: it keeps the earlier one.
        entry = samples[index]
        while entry and is_too_sharp[entry - 1]:
            entry -= 1
        entry = min(np.searchsorted(samples, entry), index)
        bounds = peaks[[entry, entry, index, index]] + np.array([-0.3, 0, 0, 0.75]) * reaches[index]
        before, entry_base, base, after = np.transpose(
            [np.interp(bounds, stations, axis) for axis in path.T]
        )
        tip, side = entry_base + vectors[entry], base + vectors[index] / 2
        spread = (extents[index] * (SPREAD_RATIO, 1)).tolist()
        rows += [
            [*first.tolist(), *last.tolist(), *spread]
            for first, last in pairwise((before, tip, side, after))
        ]
    return [Tube(tuple(row[:3]), tuple(row[3:6]), *row[6:]) for row in rows]
