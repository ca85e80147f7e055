"""Execute the operator's mission as goals for the planner, and commands sent at each goal."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field

from uav_rl_planner.autopilot.mission_profile import ItemAction
from uav_rl_planner.autopilot.payload import (
    REGIONS_OF_INTEREST,
    parse_ground_speed,
    select_active_settings,
    starts_triggering,
)
from uav_rl_planner.bridge.settings import Action
from uav_rl_planner.formats.mission_item import (
    LAST_NAVIGATION_COMMAND,
    POSITION_COMMANDS,
    Command,
    MissionItem,
    format_command_name,
)
from uav_rl_planner.missions.interpreter import MissionInterpreter
from uav_rl_planner.world.schema import Position

GOAL_LOOKAHEAD_COUNT = 6
HEADING_TOLERANCE = 12.0  # Degrees, as the autopilot's default.
HEADING_TIMEOUT = 15.0  # Seconds.
# Waypoint, unlimited and timed loiter, return, land, take-off, loiter to altitude, ROI and delay.
NAVIGATION_COMMANDS = (16, 17, 19, 20, 21, 22, 31, 80, 93)
# Other commands that move the vehicle, or change its mode or its home.
PATH_COMMANDS = (113, 176, 179, 186, 192, 601, 3000, 42702, 42703)


@dataclass
class MissionStep:
    """A position to reach (m, local frame), and the commands to send on leaving it."""

    position: Position
    item_index: int  # The item at which the mission continues until this step is complete.
    hold_time: float = 0.0  # Seconds.
    commands: list[MissionItem] = field(default_factory=list)
    end_action: Action = "none"
    heading: float | None = None  # Degrees clockwise from north, on the leg to `position`.
    is_pause: bool = False  # It follows an item whose `autocontinue` is off.
    is_entry: bool = False  # The vehicle joins the mission at this step.
    rally_point: Position | None = None  # Where a "return" lands; None for home.


@dataclass
class MissionExecutor:
    """The progress through a mission's steps. Its fields are saved in the resume state.

    `update_progress` runs on the thread that receives positions, so that no step is missed.
    """

    steps: list[MissionStep]
    acceptance_radius: float  # Metres.
    item_count: int
    completed_count: int = 0
    pending_commands: deque[MissionItem] = field(default_factory=deque)
    end_action: Action = "none"
    speed: float = 0.0  # m/s; 0 until the mission sets one.
    region_of_interest: MissionItem | None = None

    def __post_init__(self) -> None:
        self._arrival_time: float | None = None
        self._departure_time: float | None = None
        self._aligned_index = -1  # The last step whose heading the vehicle has reached.
        self._last_position: Position | None = None

    @property
    def remaining_step_count(self) -> int:
        """The number of steps that are not complete."""
        return len(self.steps) - self.completed_count

    @property
    def has_arrived(self) -> bool:
        """Whether the vehicle has reached the current step, and not yet left it."""
        return self._arrival_time is not None

    @property
    def is_waiting(self) -> bool:
        """Whether the vehicle is in a wait of finite length at the current step."""
        return self.has_arrived and self._departure_time != math.inf

    @property
    def is_paused(self) -> bool:
        """Whether the vehicle waits for the operator, after an item with no `autocontinue`."""
        return self._departure_time == math.inf and self._get_current_step().is_pause

    @property
    def heading(self) -> float | None:
        """The heading to fly with now, in degrees clockwise from north."""
        return self._get_current_step().heading

    @property
    def item_index(self) -> int:
        """The index of the mission item being flown; `item_count` once all have been."""
        index = self.completed_count
        return self.steps[index].item_index if index < len(self.steps) else self.item_count

    @property
    def rally_point(self) -> Position | None:
        """The ground position at which the mission's return ends; None for home."""
        return self.steps[-1].rally_point

    def get_goals(self) -> tuple[int, list[Position]]:
        """Return the next step's index, and the goals from it up to the next possible wait."""
        first_index, goals = min(self.completed_count, len(self.steps) - 1), []
        for index, step in enumerate(
            self.steps[first_index : first_index + GOAL_LOOKAHEAD_COUNT], first_index
        ):
            goals.append(step.position)
            if step.hold_time or not self._is_aligned(index):
                break
        return first_index, goals

    def update_progress(self, position: Position, heading: float | None, now: float) -> None:
        """Advance for a `position` (m) and `heading` (degrees) measured at `now` (s)."""
        self._last_position = position
        while self.remaining_step_count:
            step = self.steps[self.completed_count]
            if step.heading is not None and (
                heading is None
                or abs(math.remainder(heading - step.heading, 360)) <= HEADING_TOLERANCE
            ):
                self._aligned_index = self.completed_count
            if (
                self._arrival_time is None
                and math.dist(position, step.position) <= self.acceptance_radius
            ):
                self._arrival_time = now
            if self._arrival_time is None:
                return
            is_ready = (
                self._is_aligned(self.completed_count) or now - self._arrival_time > HEADING_TIMEOUT
            )
            if self._departure_time is None and is_ready:
                self._departure_time = now + step.hold_time
            if self._departure_time is None or now < self._departure_time:
                return
            for item in step.commands:
                self._queue_command(item)
            self.end_action, self._arrival_time, self._departure_time = step.end_action, None, None
            self.completed_count += 1

    def end_pause(self) -> None:
        """Continue, if the vehicle waits for the operator."""
        if self.is_paused:
            self._departure_time = -math.inf

    def resume_from(self, position: Position) -> None:
        """Continue from `position` after an interruption, which stops the camera trigger.

        If photographs were being taken, the vehicle first returns to where it left the mission.
        """
        if self.is_paused:
            self.steps[self.completed_count].hold_time = 0.0
        step, unsent_commands = self.steps[self.completed_count], list(self.pending_commands)
        if not step.is_entry:
            earlier_commands = [
                item
                for completed in self.steps[: self.completed_count]
                for item in completed.commands
            ]
            settings = select_active_settings(earlier_commands)
            commands = [*settings, *(item for item in unsent_commands if item not in settings)]
            must_return = unsent_commands or any(map(starts_triggering, settings))
            entry = (self._last_position if must_return else None) or position
            self.steps.insert(
                self.completed_count,
                MissionStep(
                    entry, step.item_index, 0.0, commands, heading=step.heading, is_entry=True
                ),
            )
        self.pending_commands.clear()
        self.__post_init__()

    def _get_current_step(self) -> MissionStep:
        return self.steps[min(self.completed_count, len(self.steps) - 1)]

    def _is_aligned(self, index: int) -> bool:
        """Whether the vehicle has a step's heading, or will have it from the previous step."""
        heading = self.steps[index].heading
        is_unchanged = index > 0 and heading == self.steps[index - 1].heading
        return heading is None or is_unchanged or index <= self._aligned_index

    def _queue_command(self, item: MissionItem) -> None:
        if item.command == Command.CHANGE_SPEED:
            if (speed := parse_ground_speed(item)) is None:
                return  # The route timing models only the horizontal speed.
            self.speed = speed
        elif item.command in REGIONS_OF_INTEREST:
            self.region_of_interest = item
        self.pending_commands.append(item)


def build_steps(
    interpreter: MissionInterpreter, current_index: int, position: Position, *, is_paused: bool
) -> list[MissionStep]:
    """Return the steps from `position` and item `current_index`, up to the first landing.

    As on the autopilot, a mission that `is_paused` during a series of photographs resumes at the
    previous waypoint. Raises ValueError.
    """
    mission = interpreter.site.mission
    for index, item in enumerate(mission.items):
        if error := _find_item_error(item) or interpreter.profile.find_model_gap(item):
            raise ValueError(f"{mission.format_item_label(index)}: {error}")
    earlier_items = mission.items[:current_index]
    settings = select_active_settings(earlier_items)
    if is_paused and any(map(starts_triggering, settings)):
        for index, item in enumerate(earlier_items):
            if item.command in POSITION_COMMANDS:
                position = interpreter.compute_position(index, position)
    steps = [MissionStep(position, current_index, commands=settings, is_entry=True)]

    def append_wait(index: int, hold_time: float, *, is_pause: bool = False) -> None:
        last = steps[-1]
        steps.append(
            MissionStep(last.position, index, hold_time, heading=last.heading, is_pause=is_pause)
        )

    for interpreted in interpreter.interpret_items(current_index, position):
        index, action, target = interpreted.item_index, interpreted.action, interpreted.position
        if action is ItemAction.RETURN:
            steps[-1].end_action = "return"
            steps[-1].rally_point = target if interpreted.is_rally_point else None
            break
        if action is ItemAction.COMMAND:
            steps[-1].commands.append(mission.items[index])
        elif action is ItemAction.DELAY:
            append_wait(index, interpreted.hold_time)
        elif action is not ItemAction.MARKER:
            steps.append(
                MissionStep(target, index, interpreted.hold_time, heading=interpreted.heading)
            )
        if action is ItemAction.LAND:
            steps[-1].end_action = "land"
            break
        if not mission.items[index].autocontinue:
            append_wait(index, math.inf, is_pause=True)
    return steps


def _find_item_error(item: MissionItem) -> str:
    """Return why the bridge cannot fly `item` as a straight leg or send it as a command, or ""."""
    command = item.command
    if command == Command.JUMP and not item.params[1] >= 0:
        return f"DO_JUMP repeat count must be >= 0, got {item.params[1]:g}"
    if command == Command.WAYPOINT and not item.has_coordinates:
        return f"expected a latitude and a longitude, got {item.lat:g} and {item.lon:g}"
    is_navigation = command <= LAST_NAVIGATION_COMMAND
    if command in PATH_COMMANDS or (is_navigation and command not in NAVIGATION_COMMANDS):
        return (
            f"{format_command_name(command)} cannot be flown; expected a command that flies a "
            "straight leg, or has no effect on the flight path"
        )
    return ""
