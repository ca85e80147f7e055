"""Repair a mission: clip its transects, and add a detour wherever a leg is unsafe."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from uav_rl_planner.autopilot.flight_path import Leg, LegKind
from uav_rl_planner.formats.explicit_coordinates import fill_coordinates
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS, Command, MissionItem
from uav_rl_planner.formats.qgc_plan import find_changed_patterns
from uav_rl_planner.missions.audit import Audit, audit_mission
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.coverage import Coverage, compute_coverage
from uav_rl_planner.missions.detour import build_waypoint, plan_detour
from uav_rl_planner.missions.payload_check import find_payload_problems
from uav_rl_planner.missions.survey_repair import SurveyClipper, trace_flight
from uav_rl_planner.missions.transects import MIN_LENGTH, FlightTrace
from uav_rl_planner.missions.violation import Violation, format_leg_label
from uav_rl_planner.planners.goals import resolve_goal
from uav_rl_planner.planners.pipeline import Pipeline
from uav_rl_planner.planners.planner import Goal
from uav_rl_planner.planners.result import Result
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.schema import Position

MAX_PASSES = 5  # A detour before a jump changes the legs that follow it.
# Metres more than the clearance that detours keep. The next is tried if their corridors are wider.
DETOUR_MARGINS = (3.0, 5.0, 10.0)
CORRIDOR_SLACK = 0.05  # Metres, for rounding.
STOP_TIME = 1.0  # Seconds; the least hold at which both autopilots stop.
MIN_CLIMB = 0.5  # Metres. A return's detour starts with a waypoint for any greater climb.
SKIPPABLE_COMMANDS = (Command.WAYPOINT, Command.SPLINE_WAYPOINT)
DETOUR_KEYS = ("where", "planner", "waypoints", "extra_metres")  # In the JSON result.


class Detour(NamedTuple):
    """A summary of the waypoints inserted into one leg."""

    leg_label: str
    planner: str
    waypoint_count: int
    extra_metres: float

    def __str__(self) -> str:
        added = f"{self.waypoint_count} waypoint{'s' * (self.waypoint_count != 1)}"
        return f"{self.leg_label}: {added}, {self.extra_metres:+,.0f} m, by {self.planner}"


@dataclass
class Repair:
    """The result of repairing a mission, with its audits before and after."""

    before: Audit
    after: Audit
    detours: list[Detour] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    coverage: Coverage | None = None  # None without transects, or without a safe mission.
    edit_notes: list[str] = field(default_factory=list)  # What was changed besides the path.

    @property
    def mission(self) -> Mission | None:
        """The safe mission, which has passed the audit; or None, with the causes in `problems`."""
        return None if self.after.violations or self.problems else self.after.mission

    @property
    def warnings(self) -> list[str]:
        """The warnings about the safe mission, or about the original if there is none."""
        return (self.after if self.mission else self.before).warnings

    @property
    def notes(self) -> list[str]:
        """The assumptions made, and the changes to items other than detours and skipped ones."""
        original, notes = self.before.mission, self.before.context.notes
        if self.mission:
            notes = [*notes, *self.edit_notes]
        labels = [
            original.format_item_label(index)
            for index, item in enumerate(fill_coordinates(original).items)
            if item is not original.items[index]
        ]
        if not (labels and self.mission):
            return notes
        return [*notes, f"unset coordinates or altitudes were made explicit: {', '.join(labels)}"]

    def to_json(self) -> dict[str, Any]:
        """Return the result as it appears in `--json` output."""
        return {
            "status": "ok" if self.mission else "no_route",
            "before": self.before.to_json(),
            "after": self.after.to_json() if self.mission else None,
            "detours": [dict(zip(DETOUR_KEYS, detour, strict=True)) for detour in self.detours],
            "skipped": self.skipped,
            "coverage": self.coverage.to_json() if self.coverage else None,
            "problems": self.problems,
            "warnings": self.warnings,
            "scope": self.before.context.scope.to_json(),
            "notes": self.notes,
        }


def add_detours(
    mission: Mission,
    context: MissionContext,
    get_pipeline: Callable[[], Pipeline],
    *,
    skip_blocked: bool = False,
) -> Repair:
    """Repair `mission`; `get_pipeline` is called only if a detour is needed.

    With `skip_blocked`, waypoints that violate a rule are removed. Raises InputError.
    """
    before = start = audit_mission(mission, context)
    # An inserted waypoint would move an item that is flown wherever the vehicle is.
    if (explicit_mission := fill_coordinates(mission)) is not mission:
        start = audit_mission(explicit_mission, context)
    blocked = _find_blocked_items(start)
    skippable = {
        index
        for index in blocked
        if mission.items[index].command in SKIPPABLE_COMMANDS and skip_blocked
    }
    skipped = [blocked[index] for index in sorted(skippable)]
    if problems := [text for index, text in blocked.items() if index not in skippable]:
        return Repair(before, start, skipped=skipped, problems=problems)
    trace, attempts = trace_flight(start), []
    for margin in _list_margins(start):
        clipper = SurveyClipper(start, trace, blocked, margin, skip_blocked=skip_blocked)
        edit = clipper.edit_mission()
        if edit.problems or not edit.mission.items:
            attempts.append(
                Repair(before, start, skipped=skipped, problems=edit.problems or skipped)
            )
            break
        clipped = start if edit.mission is start.mission else audit_mission(edit.mission, context)
        attempts.append(repair := Repair(before, clipped, [], edit.skipped, edit_notes=edit.notes))
        _run_passes(repair, get_pipeline, margin)
        if repair.mission:
            _verify_payload(repair, start, trace, edit.moved_indices)
        elif not _has_unsafe_detour(repair.after):
            break
        if repair.mission:
            return repair
    # A wider margin may fail for a cause of its own, which the operator need not remove.
    repair = attempts[0 if attempts[-1].problems else -1]
    repair.problems += [
        str(_relabel_violation(repair.after.mission, violation))
        for violation in repair.after.violations
        if violation.leg is None or not repair.problems
    ]
    return repair


def _has_unsafe_detour(audit: Audit) -> bool:
    return any(
        index is not None and audit.mission.source_indices[index] is None
        for leg, _ in _list_leg_violations(audit)
        for index in (leg.origin, leg.target)
    )


def _verify_payload(
    repair: Repair, start: Audit, trace: FlightTrace, moved_indices: Sequence[int]
) -> None:
    """Add the problems of the repair's commands, or else its coverage. `trace` is of `start`."""
    mission, new_trace = repair.after.mission, trace
    if repair.after is not start:
        new_trace = trace_flight(repair.after)
        repair.problems += find_payload_problems(
            start.mission, trace, mission, new_trace, set(moved_indices)
        )
    if not repair.problems:
        repair.coverage = compute_coverage(trace, new_trace)
        repair.edit_notes += _list_pattern_notes(mission)


def _list_margins(audit: Audit) -> list[float]:
    """Return the margins (m) to try. The first holds the corridor of each unsafe straight leg."""
    radii = [
        min(tube.radius for tube in leg.corridor)
        for leg, _ in _list_leg_violations(audit)
        if leg.corridor and len(leg.points) == 2
    ]
    width = audit.context.profile.horizontal_tolerance + max(radii, default=0) + CORRIDOR_SLACK
    first = min(max(width, DETOUR_MARGINS[0]), DETOUR_MARGINS[1])
    return sorted({first, *DETOUR_MARGINS[1:]})


def _list_pattern_notes(mission: Mission) -> list[str]:
    return [
        f"the survey of items {indices[0] + mission.first_item_number} to "
        f"{indices[-1] + mission.first_item_number} is written as simple items, because "
        "QGroundControl would rebuild it without its changes; keep the original file to edit it"
        for indices in find_changed_patterns(mission)
    ]


def _list_leg_violations(audit: Audit) -> list[tuple[Leg, Violation]]:
    return [(violation.leg, violation) for violation in audit.violations if violation.leg]


def _relabel_violation(mission: Mission, violation: Violation) -> Violation:
    """Name the leg after the nearest original items, instead of after inserted waypoints."""
    if (leg := violation.leg) is None:
        return violation

    def find_original(indices: range, default: int | None) -> int | None:
        commands = (*POSITION_COMMANDS, Command.RETURN_TO_LAUNCH)
        is_original = (
            (index, mission.items[index].command in commands)
            for index in indices
            if mission.source_indices[index] is not None
        )
        return next((index for index, is_flown in is_original if is_flown), default)

    origin, target = leg.origin, leg.target
    if origin is not None and mission.source_indices[origin] is None:
        origin = find_original(range(origin, -1, -1), None)
    if mission.source_indices[target] is None:
        target = find_original(range(target, len(mission.items)), None) or target
    label = format_leg_label(mission, leg._replace(origin=origin, target=target))
    return replace(violation, leg_label=label)


def _run_passes(repair: Repair, get_pipeline: Callable[[], Pipeline], margin: float) -> None:
    attempt_counts: Counter[tuple[int, ...]] = Counter()
    for _ in range(MAX_PASSES):
        if repair.problems or not _list_leg_violations(repair.after):
            return
        if inserted := _plan_detours(repair, get_pipeline(), margin, attempt_counts):
            audit = repair.after
            repair.after = audit_mission(audit.mission.edit_items(inserted), audit.context)


def _find_blocked_items(audit: Audit) -> dict[int, str]:
    """Return the cause, by index, for each item whose position violates a rule."""
    mission, context, blocked = audit.mission, audit.context, {}
    ends = {
        leg.target: leg.points[-1]
        for leg, _ in _list_leg_violations(audit)
        if leg.kind in (LegKind.CRUISE, LegKind.FIXED)
    }
    world = context.build_planning_world([shapely.Point(end) for end in ends.values()], 0.0)
    for index, end in ends.items():
        goal = resolve_goal(world, Goal(*end, 0.0), mission.format_item_label(index))
        if isinstance(goal, Result):
            blocked[index] = goal.detail
    return blocked


def _plan_detours(
    repair: Repair, pipeline: Pipeline, margin: float, attempt_counts: Counter[tuple[int, ...]]
) -> dict[int, list[MissionItem]]:
    """`attempt_counts` has, by a leg's ends, the earlier passes that found its line clear."""
    mission, context = repair.after.mission, repair.after.context
    inserted: dict[int, list[MissionItem]] = defaultdict(list)
    violations_by_index: dict[int, tuple[Leg, Violation]] = {}
    for leg, found_violation in _list_leg_violations(repair.after):
        violation = _relabel_violation(mission, found_violation)
        if leg.kind in (LegKind.VERTICAL, LegKind.FIXED):
            repair.problems.append(f"{violation}; no detour can change this leg")
        else:  # Of two legs with the same `detour_index`, the second waits for the next pass.
            violations_by_index.setdefault(leg.detour_index, (leg, violation))
    for leg, violation in () if repair.problems else violations_by_index.values():
        start, end = leg.points[0], leg.points[-1]
        if leg.kind is LegKind.RETURN:  # It is flown at the return altitude.
            start = (*start[:2], end[2])
        result = plan_detour(pipeline, context, leg, start, end, margin)
        if not (result.route and result.goal_times):
            repair.problems.append(f"{violation}; no detour was found ({result.detail})")
            continue
        positions = _select_waypoints(leg, result.route)
        hold_time = 0.0
        if len(result.route.waypoints) == 2 and leg.kind is LegKind.CRUISE:
            # The line is clear, so the cause is a turn: at the end, or else at the start.
            attempt_counts[key := tuple(round(value) for value in (*start, *end))] += 1
            if attempt_counts[key] > 2:
                repair.problems.append(f"{violation}; no waypoint at either end removes it")
                continue
            positions = positions if attempt_counts[key] == 1 else [start]
            # Before an inserted waypoint, another plain one would only repeat the same turn.
            if mission.source_indices[leg.target] is None or math.dist(start, end) < MIN_LENGTH:
                hold_time = STOP_TIME
        for position in positions:
            inserted[_find_insertion_index(mission, context, leg, position)].append(
                build_waypoint(context, mission, leg, position, hold_time)
            )
        extra_length = result.route.length - math.dist(start, end)
        repair.detours.append(
            Detour(
                violation.leg_label, result.planner or "", len(positions), round(extra_length, 1)
            )
        )
    return inserted


def _select_waypoints(leg: Leg, route: Route) -> list[Position]:
    """Return the points of `route` to insert.

    A waypoint at the end removes the target item's own curve or corner cut, or a return's flight.
    """
    start, *positions, end = (tuple(point) for point in route.waypoints[:, :3].tolist())
    if start[2] - leg.points[0][2] > MIN_CLIMB:
        positions.insert(0, start)
    is_curved = len(leg.points) > 2 and not leg.follows_terrain
    return [*positions, end] if is_curved or not positions else positions


def _find_insertion_index(
    mission: Mission, context: MissionContext, leg: Leg, position: Position
) -> int:
    """Insert after the previous waypoint's commands, but before a gate beyond `position`."""
    interpreter = context.create_interpreter(mission)
    direction = np.subtract(leg.points[-1], leg.points[0])[:2]
    for index in range(0 if leg.origin is None else leg.origin + 1, leg.detour_index):
        if mission.items[index].command != Command.GATE:
            continue
        gate_position = interpreter.compute_position(index, leg.points[0])
        if np.subtract(gate_position, position)[:2] @ direction > 0:
            return index
    return leg.detour_index
