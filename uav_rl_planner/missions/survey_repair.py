"""The first step of a repair: skip waypoints, clip transects and order their pieces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uav_rl_planner.autopilot.flight_path import Leg, LegKind
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import Command, MissionItem
from uav_rl_planner.missions.audit import Audit
from uav_rl_planner.missions.clipping import WHOLE_LINE, Interval, find_clear_intervals
from uav_rl_planner.missions.context import HOME_POSITION
from uav_rl_planner.missions.corridor import build_tube_array, build_tube_axes
from uav_rl_planner.missions.detour import MARGIN_SHARE, build_waypoint
from uav_rl_planner.missions.free_space import FreeSpace
from uav_rl_planner.missions.payload_check import format_command_label
from uav_rl_planner.missions.piece_order import order_pieces
from uav_rl_planner.missions.survey_editor import SurveyEditor, select_editable_segments
from uav_rl_planner.missions.transects import FlightTrace, Segment
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.world import World

STRAIGHT_COMMANDS = (Command.WAYPOINT, Command.LOITER_TIME, Command.LOITER_UNLIMITED, Command.LAND)
GROUND_RULES = frozenset(("ground", "unknown_ground", "height"))
SEARCH_PADDING = 100.0  # Metres around the unsafe legs, in which zones may enclose a piece.
SLOPE_HALF_HEIGHT = 1.5  # Metres by which a corridor may be above or below a sloping line.
MAX_LISTED_ITEMS = 10


@dataclass
class SurveyEdit:
    """A mission whose transects are clipped, but not yet connected by detours."""

    mission: Mission
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    moved_indices: Sequence[int] = ()  # Commands that take effect at a cut instead.


def trace_flight(audit: Audit) -> FlightTrace:
    """Return the trace of the audited mission."""
    steps = audit.context.create_interpreter(audit.mission).interpret_items()
    speed = audit.legs[0].speed if audit.legs else audit.mission.speed
    return FlightTrace(audit.mission.items, steps, HOME_POSITION, speed)


class SurveyClipper:
    """Clips the unsafe legs of `audit` at `margin` (m) beyond the clearance.

    `blocked` has the cause for each waypoint to skip, by index. With `skip_blocked`, so are the
    ends of transects that are within the margin, or that zones enclose.
    """

    def __init__(
        self,
        audit: Audit,
        trace: FlightTrace,
        blocked: Mapping[int, str],
        margin: float,
        *,
        skip_blocked: bool,
    ) -> None:
        self._mission, self._context, self._trace = audit.mission, audit.context, trace
        self._skipped, self._margin, self._skip_blocked = dict(blocked), margin, skip_blocked
        self._editable = select_editable_segments(trace)
        self._transect_origins = {segment.origin for segment in trace.find_transects()}
        self._legs = {leg.target: leg for leg in audit.legs if leg.kind is not LegKind.VERTICAL}
        self._rules: dict[tuple[int | None, int], set[str]] = defaultdict(set)
        for violation in audit.violations:
            if (leg := violation.leg) and leg.kind in (LegKind.CRUISE, LegKind.RETURN):
                self._rules[leg.origin, leg.target].add(violation.rule)

    def edit_mission(self) -> SurveyEdit:
        """Return the edit, which has the same mission if no transect or command is affected."""
        changed = self._select_changed()
        edit = self._report_unknown_outputs(changed)
        if not self._skipped and not any(
            segment.payload or self._is_pinned(segment) for segment in changed.values()
        ):
            return edit
        pieces, free_space = self._clip_segments(changed) if changed else ({}, None)
        editor = SurveyEditor(
            self._mission, self._trace, pieces, self._skipped, self._build_waypoint
        )
        order = self._order_chains(editor, free_space)
        edit.mission, edit.moved_indices = editor.build_mission(order), editor.moved_indices
        edit.skipped = [self._skipped[index] for index in sorted(self._skipped)]
        edit.notes += [*self._list_notes(pieces, editor), *editor.notes]
        edit.problems += editor.problems
        if order != sorted(order):
            edit.notes.append("the pieces of the transects are reordered, for a shorter flight")
        if labels := self._format_labels(editor.removed_indices):
            edit.skipped.append(f"{labels}, at a skipped position")
            if not self._skip_blocked:
                edit.problems.append(f"{labels} would run in a zone; --skip-blocked removes it")
        return edit

    def _select_changed(self) -> dict[int, Segment]:
        return {
            origin: segment
            for origin, segment in self._editable.items()
            if (segment.leg_origin, segment.leg_target) in self._rules
            or segment.leg_origin in self._skipped
            or segment.leg_target in self._skipped
        }

    def _is_pinned(self, segment: Segment) -> bool:
        """Return whether the line of `segment` matters, and can be cut into straight pieces."""
        items = self._mission.items
        has_condition = (segment.origin, segment.target) != (segment.leg_origin, segment.leg_target)
        return (
            (has_condition or segment.origin in self._transect_origins)
            and segment.leg_target in self._legs
            and items[segment.leg_target].command in STRAIGHT_COMMANDS
            and items[segment.leg_origin or 0].command != Command.LOITER_TURNS
        )

    def _clip_segments(
        self, changed: Mapping[int, Segment]
    ) -> tuple[dict[int, list[Interval]], FreeSpace]:
        """Return the pieces of each changed segment, after skipping the ends that are unusable."""
        ends = np.array([(line.start, line.end) for line in changed.values()])
        axes = build_tube_axes(build_tube_array(ends[:, 0], ends[:, 1], 0.0))
        world = self._context.build_world(list(axes), SEARCH_PADDING)
        free_space = FreeSpace(world, HOME_POSITION, ends[..., 2].ravel().tolist(), self._margin)
        self._skip_unusable_ends(world, free_space, changed)
        pieces: dict[int, list[Interval]] = {origin: [] for origin in self._select_changed()}
        lines = {key: self._editable[key] for key in pieces if self._is_pinned(self._editable[key])}
        intervals = self._find_intervals(world, list(lines.values()))
        for (origin, line), clear in zip(lines.items(), intervals, strict=True):
            pieces[origin] = [
                (start, end)
                for start, end in clear
                if not free_space.is_enclosed(line.interpolate_position((start + end) / 2))
            ]
        return pieces, free_space

    def _find_intervals(self, world: World, lines: Sequence[Segment]) -> list[list[Interval]]:
        # A detour keeps only MARGIN_SHARE of what its ends keep beyond the tolerance.
        profile = self._context.profile
        tolerance = profile.horizontal_tolerance
        radius = tolerance + (self._margin - tolerance) / MARGIN_SHARE
        ends = np.array([(line.start, line.end) for line in lines]).reshape(-1, 2, 3)
        half_heights = [
            _compute_half_height(self._legs[line.leg_target]) if line.offset else 0.0
            for line in lines
        ]
        checks_ground = [
            bool(line.offset)
            and bool(GROUND_RULES & self._rules.get((line.leg_origin, line.leg_target), set()))
            for line in lines
        ]
        return find_clear_intervals(
            world.replace_ground_fields(keep_out=self._context.ground_clearance),
            build_tube_array(ends[:, 0], ends[:, 1], radius, np.array(half_heights)),
            profile.vertical_tolerance,
            np.array(checks_ground, bool),
        )

    def _skip_unusable_ends(
        self, world: World, free_space: FreeSpace, changed: Mapping[int, Segment]
    ) -> None:
        """Skip each condition, and each waypoint of a survey, at which no detour can end."""
        if self._skip_blocked:
            for segment in self._editable.values():
                if free_space.is_enclosed(segment.end):
                    self._skip_waypoint(segment.target, "is enclosed by zones")
        lines = [
            line
            for line in self._editable.values()
            if line.origin in changed or line.target in changed
        ]
        points = [line._replace(start=line.end) for line in lines]
        for line, clear in zip(lines, self._find_intervals(world, points), strict=True):
            if clear and not free_space.is_enclosed(line.end):
                continue
            if line.target != line.leg_target:
                label = format_command_label(self._mission, line.target)
                self._skipped[line.target] = f"{label} ends in or too near a zone"
            elif self._skip_blocked and self._transect_origins:
                self._skip_waypoint(line.target, "is too near a zone for a turn")

    def _skip_waypoint(self, index: int, cause: str) -> None:
        if self._mission.items[index].command == Command.WAYPOINT:
            self._skipped.setdefault(index, f"{self._mission.format_item_label(index)} {cause}")

    def _build_waypoint(self, segment: Segment, position: Position) -> MissionItem:
        leg = self._legs[segment.leg_target]
        waypoint = build_waypoint(self._context, self._mission, leg, position)
        target = self._mission.items[segment.leg_target]
        if target.command != Command.WAYPOINT:
            return waypoint
        return waypoint._replace(params=(*waypoint.params[:3], target.params[3]))  # The heading.

    def _order_chains(self, editor: SurveyEditor, free_space: FreeSpace | None) -> list[int]:
        chains = editor.chains
        has_jump = any(item.command == Command.JUMP for item in self._mission.items)
        if free_space and not has_jump and sum(chain.is_movable for chain in chains[1:-1]) > 1:
            lengths = free_space.estimate_distances(
                [chain.end for chain in chains], [chain.start for chain in chains]
            )
            if lengths is not None:
                return order_pieces(lengths, [chain.is_movable for chain in chains])
        return list(range(len(chains)))

    def _report_unknown_outputs(self, changed: Mapping[int, Segment]) -> SurveyEdit:
        """Refuse a change while an output with no off value is in use, and note one after that."""
        edit, items = SurveyEdit(self._mission), self._mission.items
        targets = [segment.target for segment in changed.values()]
        for indices in self._trace.switches.unknown_outputs:
            has_one_value = len({str(items[index].params) for index in indices}) == 1
            if not has_one_value and any(indices[0] < index <= indices[-1] for index in targets):
                edit.problems.append(
                    f"{format_command_label(self._mission, indices[0])} may be on in a detour, and "
                    "its off value is unknown; set that value before the take-off and at the end"
                )
            elif any(indices[0] < index for index in targets):
                edit.notes.append(
                    f"{format_command_label(self._mission, indices[-1])} keeps its value in "
                    "detours, because the mission gives no off value for its output"
                )
        return edit

    def _list_notes(
        self, pieces: Mapping[int, list[Interval]], editor: SurveyEditor
    ) -> Iterator[str]:
        if editor.moved_indices:
            yield (
                "commands at skipped positions take effect where the flight leaves or rejoins "
                f"its path: {self._format_labels(editor.moved_indices)}"
            )
        switches = self._trace.switches
        suspended = {
            channel
            for origin, clear in pieces.items()
            if clear != [WHOLE_LINE]
            for channel in self._editable[origin].payload
        }
        if suspended:
            yield "the camera or sprayer is off in each detour, and on again at the rejoin"
        for index in switches.off_indices:
            if switches.by_index[index].channel in suspended:
                yield f"{format_command_label(self._mission, index)} is taken as the off command"

    def _format_labels(self, indices: Sequence[int]) -> str:
        labels = [
            format_command_label(self._mission, index) for index in indices[:MAX_LISTED_ITEMS]
        ]
        remaining_count = len(indices) - len(labels)
        return ", ".join(labels) + f" and {remaining_count:,} more" * bool(remaining_count)


def _compute_half_height(leg: Leg) -> float:
    """Return the metres by which the flight may be above or below the chord of `leg`."""
    heights = [z for _, _, z in leg.points]
    spread = max(heights) - min(heights)
    return (spread if leg.follows_terrain else 0.0) + (SLOPE_HALF_HEIGHT if spread > 0.01 else 0.0)
