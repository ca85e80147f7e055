"""The legs that a PX4 multicopter flies for a mission, and the corridor of each.

The navigator accepts a waypoint within its acceptance radius and altitude. `FlightTaskAuto` then
steers to the nearest point of the next leg's line until it is within the next waypoint's radius
of that line, and from that point towards the waypoint.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_rl_planner.autopilot.flight_path import Leg, LegKind, Tube
from uav_rl_planner.autopilot.leg_builder import RETURN_DESCENT_RADIUS, LegBuilder
from uav_rl_planner.autopilot.mission_profile import (
    FLIGHT_ACTIONS,
    InterpretedItem,
    ItemAction,
    Site,
)
from uav_rl_planner.autopilot.px4 import guidance
from uav_rl_planner.autopilot.px4.commands import get_delay_time, get_speed
from uav_rl_planner.autopilot.px4.guidance import DEFAULTS
from uav_rl_planner.autopilot.px4.hull import clip_tube, cover_hull, cover_prism
from uav_rl_planner.autopilot.px4.parameters import Px4Parameters
from uav_rl_planner.autopilot.px4.positions import (
    compute_offset,
    interpolate_positions,
    limit_offset,
    project_point,
    replace_altitude,
    shift_position,
)
from uav_rl_planner.autopilot.px4.returns import plan_returns
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.world.schema import Position

# In metres. The tolerances and the tracking margin hold a turn under the default parameters.
PLAIN_OFFSET = DEFAULTS.acceptance_radius + 0.01
SLOPE_MARGIN = 1.2  # Above and below a slope, while the vertical speed settles.
ALTITUDE_SLACK = 2.0  # Between a leg's line and the vehicle, when the navigator tests its altitude.
CLIMB_MARGIN, DESCENT_MARGIN = 0.7, 1.5  # A descent starts before the vehicle has stopped.
# In seconds.
SETTLING_TIME, VERTICAL_BRAKING_TIME = 4.0, 1.0
LATE_ACCEPTANCE_TIME = 2.0  # By which an altitude error may delay the turn after a level leg.
# Without an altitude target, a landing brakes late; this scales its stopping distances.
LANDING_OVERSHOOT_FACTOR = 2.0
MIN_LANDING_SPEED, SLOW_LANDING_HEIGHT = 0.6, 10.0  # m/s, below this many metres.
MIN_DRIFT_SPEED = 2.0  # m/s, of the flight back from an overshoot.
# Offsets (m) from the start of a return, at which its destination and altitude may differ.
RETURN_OFFSETS = (0j, *(cmath.rect(3.0, index * math.tau / 8) for index in range(8)))


class Arrival(NamedTuple):
    """How the vehicle reaches a position item, which decides its turn to the next one."""

    start: Position  # Of the line on which it arrives.
    direction: complex = 0j  # A horizontal unit vector; 0 if the vehicle plans to stop.
    radius: float = 0.0
    speed: float = 0.0
    min_distance: float = 0.0  # From the item, at which the turn starts at the latest.
    entries: Sequence[Position] = ()  # With the item, their hull holds every start of the turn.
    next_line_start: Position | None = None  # If it is not the item.
    is_delayed: bool = False  # Whether a delay follows the item.


def build_legs(
    items: Sequence[InterpretedItem], site: Site, parameters: Px4Parameters
) -> list[Leg]:
    """Return the legs of a flight that starts on the ground, in the order flown."""
    # The navigator looks ahead to the next position item, past everything else.
    next_positions: list[Position | None] = [None]
    for item in reversed(items[1:]):
        has_position = item.action in FLIGHT_ACTIONS and item.action is not ItemAction.RETURN
        next_positions.append(item.position if has_position else next_positions[-1])
    builder = Px4LegBuilder(site, parameters)
    for item, next_position in zip(items, reversed(next_positions), strict=False):
        if item.action in FLIGHT_ACTIONS:
            builder.append_flight(item, next_position)
        else:
            builder.apply_command(item)
    return builder.legs


class Px4LegBuilder(LegBuilder):
    """Follows the state of PX4's navigator through the items."""

    def __init__(self, site: Site, parameters: Px4Parameters) -> None:
        super().__init__(site, parameters.cruise_speed)
        self._parameters, self._arrival = parameters, Arrival(site.home)
        self._margin = 0.0  # Horizontal, for every tube of the present item.
        self._flight_time = 0.0  # A lower bound on the seconds since the take-off.
        # The items since the last position item during which home may be corrected.
        self._gate_altitudes: list[float] = []
        self._delay_time, self._delay_altitude = 0.0, 0.0

    @property
    def _may_correct_home(self) -> bool:
        is_early = self._flight_time < guidance.HOME_CORRECTION_TIME
        return is_early and bool(self._parameters.sets_home)

    def apply_command(self, item: InterpretedItem) -> None:
        """Record the effect of an item that has no leg."""
        source, parameters = self.site.mission.items[item.item_index], self._parameters
        if source.command == Command.CHANGE_SPEED:
            self.speed = get_speed(source, parameters)
        elif item.action is ItemAction.GATE and self._may_correct_home:
            self._gate_altitudes.append(self._convert_altitude(source))
        elif (delay_time := get_delay_time(source, parameters)) and not self.is_landed:
            self._arrival = self._arrival._replace(min_distance=0.0, is_delayed=True)
            if self._may_correct_home:
                self._delay_time += delay_time
                self._delay_altitude = self._convert_altitude(source)
            self._flight_time += delay_time

    def append_flight(self, item: InterpretedItem, next_position: Position | None) -> None:
        """Append the legs of a position item or a return."""
        source = self.site.mission.items[item.item_index]
        self._margin = guidance.compute_tracking_margin(
            self._parameters, max(self.speed, self._arrival.speed)
        )
        if item.action is ItemAction.RETURN:
            self._append_return(item, next_position)
        elif item.action is ItemAction.LAND:
            self._append_cruise(item, source)
            self._append_landing(item, source, next_position)
        else:
            self.frame = source.altitude_frame
            if self.is_landed:
                self._append_take_off(item)
            self._append_cruise(item, source)
            if (
                next_position
                and source.params[3] > 0
                and source.autocontinue
                and not item.hold_time
            ):
                self._apply_tangent_exit(source, next_position)
        self.finish_item(item)
        self._gate_altitudes, self._delay_time = [], 0.0

    def _convert_altitude(self, source: MissionItem) -> float:
        """Return the z of an item's seventh parameter; it is above sea level unless relative."""
        if math.isnan(source.alt):
            return self.position[2]
        is_relative = source.frame in (AltitudeFrame.HOME, AltitudeFrame.TERRAIN)
        return source.alt + (self.site.home[2] if is_relative else -self.site.projection.alt)

    def _get_loiter_radius(self, source: MissionItem) -> float:
        """Return the loiter radius (m), which is negative if counter-clockwise."""
        radius = source.params[1 if source.command == Command.LOITER_TO_ALTITUDE else 2]
        return radius if 0 < abs(radius) < math.inf else self._parameters.loiter_radius

    def _append_take_off(self, item: InterpretedItem) -> None:
        """Climb vertically, unless the vehicle leaves a landing in mid-mission."""
        self._flight_time = 0.0
        if self._arrival.next_line_start:
            return
        start, top = self.position, replace_altitude(self.position, item.position[2])
        self.append_leg(item, LegKind.VERTICAL, top, corridor=[Tube(start, top, CLIMB_MARGIN)])
        self._flight_time = max(top[2] - start[2], 0) / self._parameters.climb_speed
        self._arrival = Arrival(start)

    def _append_cruise(self, item: InterpretedItem, source: MissionItem) -> None:
        """Turn from the previous item, and fly to `item`."""
        start, end, radius = self.position, item.position, self._parameters.acceptance_radius
        if source.command == Command.WAYPOINT and 0 < source.params[1] < math.inf:
            radius = source.params[1]
        line_start = self._arrival.next_line_start or start
        is_inside_loiter = math.dist(start, line_start) > abs(compute_offset(start, end))
        if is_inside_loiter and not (self.is_landed or self._arrival.is_delayed):
            line_start = start  # The line starts beyond `item`, so PX4 flies straight to it.
        is_level_first = source.command == Command.LOITER_TO_ALTITUDE
        aim = replace_altitude(end, start[2]) if is_level_first else end
        corridor, entries = self._cover_turn(line_start, aim, radius)
        if corridor and self.legs[-1].kind is not LegKind.VERTICAL:
            self.legs[-1] = self.legs[-1]._replace(corridor=(*self.legs[-1].corridor, *corridor))
            corridor = []
        points = [end] if self.is_landed or line_start == start else [line_start, end]
        if is_level_first:
            radius += abs(self._get_loiter_radius(source))
        if is_level_first and start[2] != end[2]:
            switch = limit_offset(aim, line_start, radius)
            points[-1:] = switch, project_point(switch, line_start, end), end
            corridor += self._cover_level_approach(line_start, switch, end)
        else:
            corridor += self._cover_line(line_start, end)
        if self._arrival.is_delayed and self._arrival.direction:
            # During the delay it swings about the waypoint, so it may leave in any direction.
            settled = limit_offset(line_start, aim, SETTLING_TIME * self.speed)
            corridor.append(Tube(line_start, settled, self._margin + DESCENT_MARGIN))
        if self._gate_altitudes or self._delay_time:
            corridor += self._cover_home_correction(source, line_start, end)
        kind = LegKind.FIXED if item.action is ItemAction.TAKE_OFF else LegKind.CRUISE
        self.append_leg(item, kind, *points, corridor=corridor)
        self._record_arrival(item, source, line_start, radius, entries)

    def _record_arrival(
        self,
        item: InterpretedItem,
        source: MissionItem,
        start: Position,
        radius: float,
        entries: Sequence[Position],
    ) -> None:
        """Bound where `item` is accepted, after a turn that began at one of `entries`."""
        parameters, end, hold_time = self._parameters, item.position, item.hold_time
        offset, rise = compute_offset(start, end), end[2] - start[2]
        length, distance = abs(offset), abs(offset) - radius - self._arrival.radius
        self._flight_time += hold_time + guidance.compute_flight_time(
            parameters, self.speed, max(distance, 0), rise
        )
        if hold_time:  # It keeps approaching, at well over these rates.
            radius = max(radius * math.exp(-0.2 * hold_time), radius - 0.3 * self.speed * hold_time)
        min_distance = 0.0
        if abs(rise) < parameters.altitude_acceptance and item.heading is None:
            min_distance = max(min(radius, length) - LATE_ACCEPTANCE_TIME * self.speed, 0)
        if radius <= PLAIN_OFFSET:
            entries = ()
        elif self._gate_altitudes or self._delay_time or source.command != Command.WAYPOINT:
            entries = [  # It may reach the altitude before the radius.
                limit_offset(end, replace_altitude(point, end[2]), radius)
                for point in (start, *entries)
            ]
        else:
            max_rise = parameters.altitude_acceptance + ALTITUDE_SLACK
            entries = [limit_offset(end, point, radius, max_rise) for point in (start, *entries)]
        direction = offset / length if length > PLAIN_OFFSET / 4 else self._arrival.direction
        if hold_time or source.command in (Command.LOITER_TIME, Command.LOITER_TO_ALTITUDE):
            direction = 0j
        self._arrival = Arrival(start, direction, radius, self.speed, min_distance, entries)

    def _compute_passing_speed(self, end: Position, direction: complex) -> float:
        """Return the speed planned at the present item, along `direction`, on the way to `end`."""
        arrival, offset = self._arrival, compute_offset(self.position, end)
        if not direction or abs(offset) < arrival.radius:
            return 0.0
        cosine = (offset / direction).real / abs(offset)
        return guidance.compute_corner_speed(
            self._parameters, arrival.speed, arrival.radius, cosine
        )

    def _compute_overshoot(self, end: Position) -> Position:
        """Return how far the vehicle may fly past the present item, if it turns late to `end`."""
        direction = self._arrival.direction
        speed = self._compute_passing_speed(end, direction)
        distance = guidance.compute_stopping_distance(self._parameters, speed)
        return shift_position(
            self.position, direction * max(distance - self._arrival.min_distance, 0)
        )

    def _cover_turn(
        self, line_start: Position, end: Position, radius: float
    ) -> tuple[list[Tube], list[Position]]:
        """Return the tubes of the turn onto a line, and the points at which it may start."""
        entries: list[Position] = []
        feet, releases = [], []
        candidates = [*self._arrival.entries, self._compute_overshoot(end)]
        if line_start != self.position:
            candidates.append(self.position)
        for entry in candidates:
            foot = project_point(entry, line_start, end)
            is_new = all(math.dist(entry, other) > self._margin for other in entries)
            if is_new and (distance := math.dist(entry, foot)) > PLAIN_OFFSET:
                entries.append(entry)
                feet.append(foot)
                releases.append(interpolate_positions(foot, entry, min(radius / distance, 1)))
        if not entries:
            return [], []
        speed = max(self.speed, self._arrival.speed)
        swing = guidance.compute_swing(self._parameters, speed) if self._arrival.entries else 0.0
        if line_start != self.position:  # It leaves a loiter before it has stopped.
            swing += DESCENT_MARGIN
        tubes = cover_hull([*entries, self.position, *feet], self._margin + swing)
        if radius > PLAIN_OFFSET:
            tubes += cover_hull([*releases, *feet, end], self._margin)
        if swing:
            foot = max(feet, key=lambda point: math.dist(point, line_start))
            settled = limit_offset(foot, end, SETTLING_TIME * speed)
            tubes.append(Tube(line_start, settled, self._margin + swing))
        return tubes, entries

    def _cover_line(self, start: Position, end: Position) -> list[Tube]:
        """Return the tubes along a leg's line."""
        excess = self._parameters.altitude_acceptance - DEFAULTS.altitude_acceptance
        previous_rise = start[2] - self._arrival.start[2]
        # The previous item may be accepted this far (m) before its altitude.
        shortfall = math.copysign(min(max(excess, 0), abs(previous_rise)), previous_rise)
        if start[2] == end[2] and not shortfall:
            return [Tube(start, end, self._margin)]
        altitudes = start[2], start[2] - shortfall, end[2]
        settled = end if shortfall else limit_offset(start, end, SETTLING_TIME * self.speed)
        half_height = max(abs(shortfall), SLOPE_MARGIN)
        tubes = [Tube(settled, end, self._margin)] if settled != end else []
        first_tube = Tube(start, settled, self._margin, half_height)
        return clip_tube(first_tube, min(altitudes), max(altitudes)) + tubes

    def _cover_level_approach(self, start: Position, switch: Position, end: Position) -> list[Tube]:
        """Return the flight to a LOITER_TO_ALT: level to `switch`, then onto the leg's slope."""
        # A correction starts the climb at any point, and so does a turn inside the loiter radius.
        if self._may_correct_home or math.dist(start, switch) <= self._arrival.radius:
            points = [self.position, start, end, *self._arrival.entries]
            return cover_prism(points, start[2], end[2], self._margin)
        distance = guidance.compute_stopping_distance(self._parameters, self.speed)
        stop = limit_offset(switch, replace_altitude(end, start[2]), distance)
        feet = [project_point(point, start, end) for point in (switch, stop)]
        return [
            *self._cover_line(start, switch),
            *cover_hull([switch, stop, *feet], self._margin),
            *self._cover_line(feet[0], end),
        ]

    def _list_delay_positions(self) -> list[Position]:
        """Return the extremes to which a correction of home takes the vehicle during a delay."""
        if not self._delay_time:
            return []
        position, start = self.position, self._arrival.start
        shift = self._delay_altitude - position[2]
        rate = self._parameters.climb_speed if shift > 0 else self._parameters.descent_speed
        # The whole line of the previous leg moves, and the vehicle steers to its nearest point.
        end = replace_altitude(position, self._delay_altitude)
        foot = project_point(position, replace_altitude(start, start[2] + shift), end)
        max_rise = rate * (self._delay_time + VERTICAL_BRAKING_TIME)
        return [limit_offset(position, aim, math.inf, max_rise) for aim in (end, foot)]

    def _cover_home_correction(
        self, source: MissionItem, start: Position, end: Position
    ) -> list[Tube]:
        """Return where a correction of home during a gate or a delay takes the vehicle."""
        points = [self.position, start, end, *self._arrival.entries]
        is_level_first = source.command == Command.LOITER_TO_ALTITUDE
        # After a delay, the leg's line starts at the delay's altitude.
        line_start = replace_altitude(start, self._delay_altitude)
        for point in self._list_delay_positions():
            aim = replace_altitude(end, point[2]) if is_level_first else end
            if source.command == Command.LAND:  # It approaches at the previous setpoint's altitude.
                aim = replace_altitude(end, self._delay_altitude)
            points += [point, project_point(point, line_start, aim), aim]
        ground = min(self.site.compute_ground_height(x, y) for x, y, _ in (start, end))
        altitudes = [z for _, _, z in points] + self._gate_altitudes
        altitudes += [z + start[2] - end[2] for z in self._gate_altitudes]
        bottom, top = max(min(altitudes), min(ground, start[2], end[2])), max(altitudes)
        if self._gate_altitudes or is_level_first or bottom > min(altitudes):
            return cover_prism(points, bottom, top, self._margin) if top - bottom > 0.01 else []
        return cover_hull(points, self._margin + DESCENT_MARGIN)

    def _apply_tangent_exit(self, source: MissionItem, next_position: Position) -> None:
        """Start the next leg's line on the loiter circle, as PX4 does even for a multicopter."""
        if source.command in (Command.LOITER_TIME, Command.LOITER_TO_ALTITUDE):
            radius = self._get_loiter_radius(source)
            distance, bearing = cmath.polar(compute_offset(self.position, next_position))
            angle = math.copysign(math.acos(abs(radius) / max(distance, abs(radius))), radius)
            line_start = shift_position(self.position, cmath.rect(abs(radius), bearing + angle))
            self._arrival = self._arrival._replace(next_line_start=line_start)

    def _append_landing(
        self, item: InterpretedItem, source: MissionItem, next_position: Position | None
    ) -> None:
        """Descend. A later leg's line starts at the landing's own altitude."""
        top, arrival = self.position, self._arrival
        ground = replace_altitude(top, self.site.compute_ground_height(*top[:2]))
        points = [top, *arrival.entries]
        touchdowns: list[Position] = []
        if next_position:
            overshoots, touchdowns = self._list_landing_drifts(next_position, top[2] - ground[2])
            points += overshoots + touchdowns
        corridor = [Tube(top, ground, DESCENT_MARGIN)]
        if len(points) > 1:
            corridor += cover_prism(points, ground[2], top[2], DESCENT_MARGIN)
        self.origin = item.item_index
        self.append_leg(item, LegKind.VERTICAL, ground, corridor=corridor)
        self._arrival = Arrival(
            ground,
            entries=[replace_altitude(point, ground[2]) for point in touchdowns],
            next_line_start=replace_altitude(top, self._convert_altitude(source)),
        )

    def _list_landing_drifts(
        self, next_position: Position, height: float
    ) -> tuple[list[Position], list[Position]]:
        """Return the overshoots of a landing in mid-mission, and any other point of touchdown.

        PX4 plans to pass the landing at the corner speed for `next_position`, from either side.
        Once it passes it backwards, it steers to the previous waypoint until it touches down.
        """
        top, arrival, parameters = self.position, self._arrival, self._parameters
        directions = arrival.direction, -arrival.direction
        speeds = [self._compute_passing_speed(next_position, direction) for direction in directions]
        if not any(speeds):
            return [], []
        overshoot = LANDING_OVERSHOOT_FACTOR * guidance.compute_stopping_distance(
            parameters, speeds[0]
        )
        duration = height / parameters.descent_speed + SLOW_LANDING_HEIGHT / MIN_LANDING_SPEED
        touchdown = limit_offset(top, arrival.start, max(speeds[1], MIN_DRIFT_SPEED) * duration)
        # It may circle the landing just outside the acceptance radius.
        side = 2j * arrival.radius * arrival.direction
        touchdowns = [touchdown, shift_position(top, side), shift_position(top, -side)]
        return [shift_position(top, overshoot * arrival.direction)], touchdowns

    def _append_return(self, item: InterpretedItem, next_position: Position | None) -> None:
        """Return from wherever the previous item was accepted, at the default speed."""
        position, parameters = self.position, self._parameters
        self.speed = parameters.cruise_speed
        margin = max(self._margin, guidance.compute_tracking_margin(parameters, self.speed))
        starts = [position, *self._arrival.entries, *self._list_delay_positions()]
        if next_position:
            starts.append(self._compute_overshoot(next_position))
        probes = [shift_position(start, offset) for start in starts for offset in RETURN_OFFSETS]
        returns = plan_returns(np.array(probes), self.site, parameters)
        shortfall = max(parameters.altitude_acceptance - DEFAULTS.altitude_acceptance, 0)
        lowest_z, corridor, descents = min(z for _, _, z in starts), [], []
        path: list[Position] = []
        for index in dict.fromkeys(returns.destination_indices.tolist()):
            x, y = returns.destinations[index].tolist()
            altitudes = returns.altitudes[returns.destination_indices == index].tolist()
            low, high = max(min(altitudes) - shortfall, lowest_z), max(altitudes)
            above, ground = (x, y, high), (x, y, self.site.compute_ground_height(x, y))
            corridor += cover_prism(starts, lowest_z, high, DESCENT_MARGIN)
            corridor += cover_prism([*starts, above], low, high, margin)
            descents.append(Tube(above, ground, DESCENT_MARGIN))
            if (radius := parameters.acceptance_radius) > PLAIN_OFFSET:
                entries = [limit_offset(above, start, radius) for start in starts]
                descents += cover_prism([above, *entries], ground[2], high, DESCENT_MARGIN)
            path = path or [replace_altitude(position, altitudes[0]), (x, y, altitudes[0]), ground]
        if abs(compute_offset(position, path[-1])) > RETURN_DESCENT_RADIUS:
            self.append_leg(item, LegKind.RETURN, *path[:2], corridor=corridor)
            corridor, path = [], path[2:]
        self.origin = item.item_index
        self.append_leg(item, LegKind.VERTICAL, *path, corridor=corridor + descents)
        self._arrival = Arrival(self.position)
