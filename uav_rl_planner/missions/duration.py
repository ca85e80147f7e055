"""A conservative estimate of how long a mission takes, for the period in which zones apply."""

import math
from itertools import pairwise

from uav_rl_planner.formats.mission import DEFAULT_SPEED
from uav_rl_planner.formats.mission_item import Command
from uav_rl_planner.missions.interpreter import MAX_JUMP_COUNT, MissionInterpreter

MIN_VERTICAL_SPEED = 0.5  # m/s, below the default landing speeds.
CORNER_DURATION = 5.0  # Seconds to slow at the end of a leg and accelerate again.
DURATION_FACTOR = 1.25  # For wind.
SECONDS_PER_DAY = 86_400.0


def estimate_max_duration(interpreter: MissionInterpreter) -> float:
    """Return seconds, with holds and delays; infinity if only the operator ends the mission.

    Raises ValueError if the mission cannot be interpreted.
    """
    mission = interpreter.site.mission
    for item in mission.items:
        if item.command == Command.JUMP and not 0 <= item.params[1] <= MAX_JUMP_COUNT:
            return math.inf
    steps, duration = list(interpreter.interpret_items()), 0.0
    for step in steps:
        item = mission.items[step.item_index]
        duration += step.hold_time if item.autocontinue else math.inf
        if item.command == Command.DELAY and item.params[0] < 0:  # It waits for a time of day.
            duration += SECONDS_PER_DAY
    for leg in interpreter.profile.build_legs(steps, interpreter.site):
        # The vehicle may be set up for the file's speed, and may not reach a high one.
        speed = min(leg.speed, mission.speed, DEFAULT_SPEED)
        duration += CORNER_DURATION + sum(
            math.dist(start[:2], end[:2]) / speed + abs(end[2] - start[2]) / MIN_VERTICAL_SPEED
            for start, end in pairwise(leg.points)
        )
    return DURATION_FACTOR * duration
