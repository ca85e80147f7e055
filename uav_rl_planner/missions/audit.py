"""Find each rule that a mission violates, on the path that its autopilot flies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.autopilot.mission_profile import MissionFault, Severity, Site
from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.missions import failsafe
from uav_rl_planner.missions.context import DETOUR_PADDING, MissionContext
from uav_rl_planner.missions.corridor import (
    RADIUS,
    Indices,
    Obstacles,
    build_tube_array,
    build_tube_axes,
    pack_tubes,
)
from uav_rl_planner.missions.ground_check import find_height_excesses
from uav_rl_planner.missions.violation import Violation, format_leg_label
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.separation import TOLERANCE
from uav_rl_planner.world.space import Array

CLEARANCE_SEARCH_RADIUS = 50.0  # Metres beyond the clearance within which a zone is measured.
TERRAIN_RETURN_WARNING = (
    "failsafe returns follow the autopilot's own terrain data, so their ground clearance is "
    "not checked"
)

# The index of a group of tubes, then a Violation's rule, name, metres and local position.
type Excess = tuple[int, str, str, float, Sequence[float]]


@dataclass(frozen=True)
class Audit:
    """The result of checking a mission, which is safe if there are no `violations`."""

    mission: Mission
    context: MissionContext
    track: Route  # At the mission's speeds, without waits or slowing for corners.
    violations: list[Violation]
    least_clearance: float  # Metres from the corridor to zones; infinite if none is near.
    warnings: list[str]  # Hazards that arise only in a failsafe, or only on some boards.
    legs: list[Leg]  # Each distinct leg, in the order first flown, with its corridor.

    def to_json(self) -> dict[str, Any]:
        """Return the audit as it appears in `--json` output, in metres and seconds."""
        clearance = round(self.least_clearance, 3) if self.least_clearance < math.inf else None
        return {
            "length": round(self.track.length, 1),
            "seconds": round(self.track.duration, 1),
            "least_clearance": clearance,
            "violations": [violation.to_json() for violation in self.violations],
            "warnings": self.warnings,
        }


def audit_mission(mission: Mission, context: MissionContext) -> Audit:
    """Check the items, legs, rally points and failsafe returns. Raises InputError."""
    try:
        return _build_audit(mission, context)
    except InputError:
        raise
    except ValueError as error:  # The profile cannot bound a path.
        raise InputError(f"{mission.name}: {error}") from None


def _build_audit(mission: Mission, context: MissionContext) -> Audit:
    site = context.create_site(mission)
    faults = context.profile.find_faults(site)
    violations = [_convert_fault(site, fault) for fault in faults if not _is_warning(fault)]
    warnings = [str(_convert_fault(site, fault)) for fault in faults if _is_warning(fault)]
    flown_legs = context.build_legs(mission)
    if not (flown_legs or violations):
        raise InputError(f"{mission.name}: never leaves the ground")
    legs, min_clearance = list(dict.fromkeys(flown_legs)), math.inf
    if legs:
        leg_violations, min_clearance = _check_legs(context, mission, legs)
        violations += [*leg_violations, *_check_rally_points(context, site)]
        # A failsafe also restarts the mission's own return, with another climb or destination.
        fans = failsafe.build_fans(context.profile, site, legs)
        violated_names = {violation.name for violation in violations}
        warnings += failsafe.list_crossings(context, site, legs, fans, violated_names)
        if fans.follows_terrain:
            warnings.insert(0, TERRAIN_RETURN_WARNING)
        elif context.rules.dem and (
            violation := failsafe.find_ground_violation(context, site, legs, fans)
        ):
            violations.append(violation)
    track = _build_track(flown_legs)
    return Audit(mission, context, track, violations, min_clearance, warnings, legs)


def _is_warning(fault: MissionFault) -> bool:
    return fault.severity is Severity.WARNING


def _convert_fault(site: Site, fault: MissionFault) -> Violation:
    label, coordinates = "the mission", site.projection.convert_local_to_wgs84(site.home)
    if fault.item_index is not None:
        label = site.mission.format_item_label(fault.item_index)
    return Violation(None, label, "autopilot", "", math.inf, coordinates, fault.message)


def _check_legs(
    context: MissionContext, mission: Mission, legs: Sequence[Leg]
) -> tuple[list[Violation], float]:
    """Return the violations in flight order, and the least clearance (m) from any zone."""
    tubes, leg_indices = pack_tubes(legs, context.profile.horizontal_tolerance)
    area = context.scenario.area
    ends, radii = np.stack([tubes[:, :2], tubes[:, 3:5]]), tubes[:, RADIUS, None]
    is_outside = ((ends - radii < area.low[:2]) | (ends + radii > area.high[:2])).any(axis=(0, 2))
    if is_outside.any():  # Zones and terrain are loaded only for the area.
        raise ValueError(
            f"{format_leg_label(mission, legs[leg_indices[is_outside.argmax()]])}: its path leaves "
            f"the area that can be checked; expected it within {DETOUR_PADDING:,.0f} m of the items"
        )
    excesses, min_clearance = _find_zone_excesses(context, tubes, leg_indices)
    if context.scenario.terrain:
        excesses += [
            (index, rule, "", metres, position)
            for index, rule, metres, position in find_height_excesses(
                context, legs, tubes, leg_indices
            )
        ]
    violations: dict[tuple[object, ...], Violation] = {}
    for index, rule, name, metres, position in sorted(excesses, key=lambda excess: excess[0]):
        label = format_leg_label(mission, legs[index])
        coordinates = context.projection.convert_local_to_wgs84(position)
        # In a loop, a leg may be flown again with another turn at its end.
        key = label, legs[index].origin, legs[index].target, rule, name
        if key not in violations or metres > violations[key].metres:
            violations[key] = Violation(legs[index], label, rule, name, metres, coordinates)
    return list(violations.values()), min_clearance


def _check_rally_points(context: MissionContext, site: Site) -> Iterator[Violation]:
    """Check the landing at each rally point."""
    if not site.mission.rally_points:
        return
    lats, lons, *_ = np.array(site.mission.rally_points).T
    points = context.projection.convert_wgs84_outline_to_local(lats, lons).tolist()
    positions = np.array([(x, y, context.compute_ground_height(x, y)) for x, y in points])
    tubes = build_tube_array(positions, positions, context.profile.horizontal_tolerance)
    excesses, _ = _find_zone_excesses(context, tubes, np.arange(len(tubes)))
    for index, position in enumerate(positions.tolist()):
        if site.terrain and site.terrain.compute_ground_height(*position[:2]) == math.inf:
            excesses.append((index, "unknown_ground", "", math.inf, position))
    for index, rule, name, metres, position in excesses:
        coordinates = context.projection.convert_local_to_wgs84(position)
        yield Violation(None, f"rally point {index + 1}", rule, name, metres, coordinates)


def _find_zone_excesses(
    context: MissionContext, tubes: Array, group_indices: Indices
) -> tuple[list[Excess], float]:
    """Return each group's intrusions into zones and the fence, and the least clearance (m)."""
    padding = CLEARANCE_SEARCH_RADIUS + tubes[:, RADIUS].max()
    world = context.build_world(list(build_tube_axes(tubes)), padding)
    obstacles, fence_count = (
        Obstacles(world, context.profile.vertical_tolerance),
        len(context.fence),
    )
    separations = obstacles.compute_separations(tubes)
    min_separation = float(separations.by_zone[fence_count:].min(initial=math.inf))
    excesses: list[Excess] = []
    is_violating = separations.by_tube < -TOLERANCE
    for group_index in np.unique(group_indices[is_violating]).tolist():
        group_tubes = tubes[is_violating & (group_indices == group_index)]
        zone_separations = obstacles.compute_separations(group_tubes).by_zone
        for index in np.flatnonzero(zone_separations < -TOLERANCE).tolist():
            metres, position = obstacles.select_zone(index).find_max_intrusion(group_tubes)
            rule = "fence" if index < fence_count else "zone"
            excesses.append((group_index, rule, world.zones[index].name, metres, position))
            min_separation = min(min_separation, -metres if rule == "zone" else math.inf)
    is_near = min_separation <= CLEARANCE_SEARCH_RADIUS
    return excesses, min_separation + context.rules.clearance if is_near else math.inf


def _build_track(flown_legs: Sequence[Leg]) -> Route:
    moves = [
        (end, math.dist(start, end) / leg.speed)
        for leg in flown_legs
        for start, end in pairwise(leg.points)
    ]
    times = accumulate(duration for _, duration in moves)
    points = [(*end, time) for (end, duration), time in zip(moves, times, strict=True) if duration]
    return Route([(0, 0, 0, 0), *points])
