"""Compare a true track with the corridor that the audit checked, by independent geometry."""

import tempfile
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from support.random_missions.campaign import audit_case
from uav_rl_planner.autopilot.mission_profile import Severity
from uav_rl_planner.missions import failsafe
from uav_rl_planner.missions.corridor import pack_tubes, subdivide_tubes

RETURN = 20
SECTION_SPACING, TRACK_SPACING = 1.0, 0.2  # Metres.
# A return must match those that the audit checked from within this distance (m) of its start.
FAILSAFE_START_RADIUS = 50.0


class Evaluation(NamedTuple):
    predicted_refusal: str
    refusal: str
    max_excess: float  # Metres outside the corridor; negative if the whole track is inside.
    max_excess_point: tuple  # (x, y, z, t).
    # For each metre of the corridor, from the furthest point of its cross-section to the track.
    widths: np.ndarray

    @property
    def is_correct(self):
        return bool(self.predicted_refusal) == bool(self.refusal) and self.max_excess <= 0


def evaluate_flight(case, flight):
    with tempfile.TemporaryDirectory() as directory:
        audit = audit_case(case, directory)
    context, profile = audit.context, audit.context.profile
    site = context.create_site(audit.mission)
    refusals = [fault for fault in profile.find_faults(site) if fault.severity is Severity.REFUSAL]
    predicted_refusal = refusals[0].message if refusals else ""
    if flight.refusal or refusals:
        return Evaluation(predicted_refusal, flight.refusal, -np.inf, (), np.zeros(0))
    track = _densify_track(np.array(flight.track))
    is_return = track[:, 3] > (np.inf if flight.failsafe_time is None else flight.failsafe_time)
    excesses = compute_tube_excesses(_pack_corridor(audit.legs, profile), track)
    if is_return.any():
        excesses[is_return] = _compute_return_excesses(audit, site, track[is_return])
    end_index = np.inf if flight.end_item_index is None else flight.end_item_index
    flown_legs = list(takewhile(lambda leg: leg.target < end_index, audit.legs))
    widths = _compute_widths(_pack_corridor(flown_legs, profile), track)
    return Evaluation("", "", excesses.max(), tuple(track[excesses.argmax()].round(1)), widths)


def compute_tube_excesses(tubes, points):
    """Return each point's distance (m) outside the nearest tube, horizontal or vertical."""
    excesses = np.full(len(points), np.inf)
    for tube in tubes:
        start, direction, radius, half_height = tube[:3], tube[3:6] - tube[:3], *tube[6:]
        low, high = np.minimum(start, tube[3:6]), np.maximum(start, tube[3:6])
        bounds = (np.maximum(low - points[:, :3], points[:, :3] - high) - tube[[6, 6, 7]]).max(1)
        indices = np.flatnonzero(bounds < excesses)
        offsets = points[indices, :3] - start

        def compute_excess(fractions, offsets=offsets, tube=(direction, radius, half_height)):
            errors = offsets - fractions[:, None] * tube[0]
            return np.maximum(np.hypot(*errors[:, :2].T) - tube[1], abs(errors[:, 2]) - tube[2])

        # The excess is convex along the tube, so a ternary search finds its minimum.
        first, last = np.zeros(len(indices)), np.ones(len(indices))
        for _ in range(28):
            left, right = (2 * first + last) / 3, (first + 2 * last) / 3
            is_left = compute_excess(left) < compute_excess(right)
            first, last = np.where(is_left, first, left), np.where(is_left, right, last)
        excesses[indices] = np.minimum(excesses[indices], compute_excess(first))
    return excesses


def _pack_corridor(legs, profile):
    tubes, _ = pack_tubes(legs, profile.horizontal_tolerance)
    tubes[:, 7] += profile.vertical_tolerance
    return tubes


def _densify_track(track):
    distances = np.r_[0, np.linalg.norm(np.diff(track[:, :3], axis=0), axis=1).cumsum()]
    samples = np.union1d(distances, np.arange(0, distances[-1], TRACK_SPACING))
    return np.column_stack([np.interp(samples, distances, column) for column in track.T])


def _compute_return_excesses(audit, site, points):
    context, profile = audit.context, audit.context.profile
    # The mission's own return may go on unchanged.
    return_legs = [leg for leg in audit.legs if audit.mission.items[leg.target].command == RETURN]
    excesses = compute_tube_excesses(_pack_corridor(return_legs, profile), points)
    fans = failsafe.build_fans(profile, site, audit.legs)
    lengths = np.linalg.norm(fans.tubes[:, 3:6] - fans.tubes[:, :3], axis=1)
    parts, fan_indices = subdivide_tubes(fans.tubes, (lengths // 5).astype(int) + 1)
    is_near = np.hypot(*(parts[:, :2] - points[0, :2]).T) < FAILSAFE_START_RADIUS
    if not is_near.any():
        return excesses
    parts, fan_indices = parts[is_near], fan_indices[is_near]
    vertical_tubes = failsafe.build_vertical_tubes(
        context, fans.select_fans(np.unique(fan_indices))
    )
    vertical_tubes[:, 7] += profile.vertical_tolerance
    excesses = np.minimum(excesses, compute_tube_excesses(vertical_tubes, points))
    locations = shapely.points(points[:, :2])
    for part, apex in zip(parts, fans.apexes[fan_indices], strict=True):
        triangle = shapely.MultiPoint([part[:2], part[3:5], apex]).convex_hull
        low, high = sorted(part[[2, 5]])
        vertical = np.maximum(low - points[:, 2], points[:, 2] - high) - part[7]
        horizontal = shapely.distance(triangle, locations) - part[6]
        excesses = np.minimum(
            excesses, np.maximum(horizontal, vertical - profile.vertical_tolerance)
        )
    return excesses


def _compute_widths(tubes, track):
    if not len(tubes):
        return np.zeros(0)
    directions = tubes[:, 3:6] - tubes[:, :3]
    counts = (np.linalg.norm(directions, axis=1) // SECTION_SPACING).astype(int) + 1
    parts, indices = subdivide_tubes(tubes, counts)
    centres, directions = (parts[:, :3] + parts[:, 3:6]) / 2, directions[indices]
    # The corners of the cross-section: left and right, or all round a vertical tube.
    is_vertical = np.hypot(*directions[:, :2].T) < SECTION_SPACING
    steps = np.where(is_vertical[:, None], np.arange(8) * np.pi / 4, np.arange(8) * np.pi)
    angles = np.arctan2(directions[:, 1], directions[:, 0])[:, None] + np.pi / 2 + steps
    tree, widths = KDTree(track[:, :3]), np.zeros(len(parts))
    for sign in (-1, 1):
        offsets = np.stack(
            np.broadcast_arrays(
                parts[:, 6:7] * np.cos(angles), parts[:, 6:7] * np.sin(angles), sign * parts[:, 7:]
            ),
            axis=-1,
        )
        widths = np.maximum(widths, tree.query(centres[:, None] + offsets)[0].max(axis=1))
    return widths
