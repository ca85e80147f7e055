"""The legs that ArduCopter flies for a mission (ModeAuto and AC_WPNav)."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_rl_planner.autopilot.ardupilot import commands
from uav_rl_planner.autopilot.ardupilot.corridors import (
    Manoeuvre,
    add_blended_corner,
    add_overshoot,
)
from uav_rl_planner.autopilot.ardupilot.curves import (
    CHORD_ERROR,
    MAX_TANGENT_RATIO,
    TANGENT_WEIGHT,
    ZERO_VECTOR,
    Curve,
    Spline,
    add_scaled_vector,
    compute_direction,
    sample_arc,
    sample_helix,
    subtract_vectors,
)
from uav_rl_planner.autopilot.ardupilot.lookahead import (
    BLENDED_COMMANDS,
    find_expected_index,
    is_take_off_next,
    looks_ahead,
)
from uav_rl_planner.autopilot.ardupilot.parameters import CONTINUE_AFTER_LANDING, CopterParameters
from uav_rl_planner.autopilot.ardupilot.returns import plan_returns
from uav_rl_planner.autopilot.ardupilot.spline_tracking import track_spline
from uav_rl_planner.autopilot.ardupilot.terrain_following import TerrainFollower
from uav_rl_planner.autopilot.flight_path import Leg, LegKind, Tube
from uav_rl_planner.autopilot.leg_builder import RETURN_DESCENT_RADIUS
from uav_rl_planner.autopilot.mission_profile import (
    FLIGHT_ACTIONS,
    InterpretedItem,
    ItemAction,
    Site,
)
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.world.schema import Position

EARTH_RADIUS = 6.371e6  # Metres.
MIN_TAKE_OFF_HEIGHT = 1.0  # Metres.
MAX_HOME_SHIFT = 0.5  # Metres within which DO_SET_HOME changes nothing.
CIRCLE_ENTRY_DISTANCE = 3.0  # Metres from its edge, within which a circle starts at once.
CIRCLE_CENTRE_DISTANCE = 0.5  # Metres from its centre, within which the yaw selects the entry.
CURVE_TRACKING_ERROR = 0.5  # Metres, since only an arc's acceleration is fed forward.
TRACKING_LAG = 0.06  # Seconds. The error from drag, as the speed changes, grows with that speed.
VERTICAL_SPEED_TYPES = (2, 3)  # DO_CHANGE_SPEED's first parameter, for a climb and a descent.
TIMING_ERROR = 1.0  # Seconds that the jerk limits and the yaw's acceleration may add.
# A leg that starts at the stopping point is joined within this part of the stopping distance.
EXIT_CUT_RATIO = 0.25


class Target(NamedTuple):
    """A position in metres. If it follows the terrain, its z is a height above the ground."""

    point: Position
    follows_terrain: bool


class Handover(NamedTuple):
    """How the vehicle leaves a waypoint at which it does not stop."""

    expected_index: int  # The item for which ArduCopter has planned.
    tangent: Position  # The start tangent of a following spline.
    is_blended: bool  # Whether the next leg is already planned, and overlaps this one.
    spline_speed: float | None = None  # The maximum m/s, if this leg is a spline.


class CopterLegBuilder:
    """Follows ArduCopter's navigation state through one flight at `site`."""

    def __init__(self, site: Site, parameters: CopterParameters) -> None:
        self._site, self._parameters, self._items = site, parameters, site.mission.items
        self._follower = TerrainFollower(site, parameters)
        self._manoeuvres: list[Manoeuvre] = []
        self._point, self._follows_terrain = site.home, False
        # The metres by which the vehicle may be off `_point`, horizontally and vertically.
        self._radius = self._half_height = 0.0
        self._chase_error = 0.0, 0.0  # The same, after a misdirected leg.
        self._braking_distance = 0.0  # Metres, if the last item ended in motion, short of `_point`.
        self._handover: Handover | None = None
        self._origin: int | None = None
        self._frame = int(AltitudeFrame.HOME)
        self._min_speed = self._max_speed = parameters.speed
        # The extremes so far, for a climb and a descent.
        self._min_vertical_speeds = [parameters.climb_speed, parameters.descent_speed]
        self._max_vertical_speeds = self._min_vertical_speeds.copy()
        self._circle_delay = 0.0  # Seconds for which the present circle outlasts its turns.
        self._is_landed = True
        self._bend = math.tan(math.radians(abs(site.projection.lat))) / (8 * EARTH_RADIUS)

    def build_legs(self, items: Sequence[InterpretedItem]) -> list[Leg]:
        """Return the legs for `items`, up to the landing that ends the flight.

        Raises ValueError if the path cannot be bounded.
        """
        is_conditional = False
        for number, item in enumerate(items):
            source = self._items[item.item_index]
            if item.action in FLIGHT_ACTIONS:
                taken_jump = self._find_taken_jump(items, number)
                if source.command == Command.LOITER_TURNS:
                    self._circle_delay = self._sum_following_delays(items, number)
                self._fly_item(item, source, taken_jump)
                self._origin, is_conditional = item.item_index, False
                if self._is_landed and not self._continues_flight(item, taken_jump):
                    break
            elif commands.is_navigation(source):
                is_conditional = False
            elif source.command in commands.CONDITION_COMMANDS:
                is_conditional = True
            elif source.command == Command.CHANGE_SPEED:
                self._change_speed(item, source, is_conditional=is_conditional)
            elif source.command == Command.SET_HOME:
                self._validate_home(item, source)
        return [self._convert_manoeuvre(manoeuvre) for manoeuvre in self._manoeuvres]

    def _find_taken_jump(self, items: Sequence[InterpretedItem], number: int) -> int | None:
        """Return the first jump taken between `items[number]` and the next navigation item."""
        for next_number in range(number + 1, len(items)):
            if commands.is_navigation(self._items[items[next_number].item_index]):
                return items[next_number].jump_index
        return None

    def _sum_following_delays(self, items: Sequence[InterpretedItem], number: int) -> float:
        """Return the seconds of NAV_DELAY after `items[number]`, in which a circle goes on."""
        duration = 0.0
        for next_number in range(number + 1, len(items)):
            item = items[next_number]
            source = self._items[item.item_index]
            if item.action in FLIGHT_ACTIONS:
                break
            if source.command == Command.DELAY and item.hold_time and source.params[0] <= 0:
                raise ValueError(
                    f"{self._site.mission.format_item_label(item.item_index)}: NAV_DELAY until a "
                    "time of day ends the circle before it at an unknown point; expected a duration"
                )
            duration += item.hold_time * (source.command == Command.DELAY)
        return duration

    def _continues_flight(self, item: InterpretedItem, taken_jump: int | None) -> bool:
        """A take-off after a landing is checked unless MIS_OPTIONS is known to prevent it."""
        options = self._parameters.mission_options
        may_continue = options is None or int(options) & CONTINUE_AFTER_LANDING
        if item.action is ItemAction.LAND and not may_continue:
            return False
        return is_take_off_next(self._items, item.item_index + 1, taken_jump)

    def _change_speed(
        self, item: InterpretedItem, source: MissionItem, *, is_conditional: bool
    ) -> None:
        """A command after a condition runs late, or never if the leg ends first."""
        speed_type, speed = commands.truncate_parameter(source.params[0]), source.params[1]
        if not 0 < speed < math.inf:
            return
        if speed_type in VERTICAL_SPEED_TYPES:
            index = VERTICAL_SPEED_TYPES.index(speed_type)
            self._min_vertical_speeds[index] = min(self._min_vertical_speeds[index], speed)
            self._max_vertical_speeds[index] = max(self._max_vertical_speeds[index], speed)
        elif item.speed:
            self._min_speed = min(self._min_speed, speed) if is_conditional else speed
            self._max_speed = max(self._max_speed, speed) if is_conditional else speed

    def _validate_home(self, item: InterpretedItem, source: MissionItem) -> None:
        if source.params[0] == 1 or not (source.has_coordinates or commands.has_altitude(source)):
            is_unchanged = not self._manoeuvres
        else:
            x, y, z = self._site.home
            point, follows_terrain = self._resolve_target(source, Target((x, y, z), False))
            home = (x, y, 0.0 if follows_terrain else z)
            has_height = commands.has_altitude(source) or source.frame != AltitudeFrame.SEA_LEVEL
            is_unchanged = has_height and math.dist(point, home) <= MAX_HOME_SHIFT
        if not is_unchanged:
            raise ValueError(
                f"{self._site.mission.format_item_label(item.item_index)}: DO_SET_HOME moves home, "
                "and with it every later altitude and return; expected the mission's own home"
            )

    def _fly_item(self, item: InterpretedItem, source: MissionItem, taken_jump: int | None) -> None:
        command, handover = source.command, self._handover
        if handover is None:
            self._chase_error = 0.0, 0.0
        elif handover.is_blended and handover.expected_index != item.item_index:
            self._fly_misdirected_leg(item, handover.expected_index)
        if item.action is ItemAction.WAYPOINT and not source.has_coordinates:
            # It flies back from the stopping point; a spline's tangent takes it further.
            is_spline = command == Command.SPLINE_WAYPOINT
            self._radius += self._braking_distance * (
                1 + is_spline * MAX_TANGENT_RATIO * TANGENT_WEIGHT
            )
        self._braking_distance = 0.0
        if item.action is ItemAction.RETURN:
            self._fly_return(item)
            return
        if item.action is ItemAction.LAND:
            if source.has_coordinates:  # Level in the item's frame, whatever its altitude is.
                self._fly_leg(item, source._replace(alt=0.0))
            self._land(item)
            return
        self._frame = source.altitude_frame
        if item.action is ItemAction.TAKE_OFF or self._is_landed:
            self._take_off(item, source)
        if item.action is ItemAction.TAKE_OFF:
            return
        expected_index = None
        if looks_ahead(source):
            expected_index = find_expected_index(self._items, item.item_index + 1, taken_jump)
        if command == Command.SPLINE_WAYPOINT:
            self._fly_spline(item, source, expected_index)
        elif command == Command.LOITER_TURNS:
            self._fly_circle(item, source)
        else:
            start = self._fly_leg(item, source)
            if expected_index is not None:
                self._prepare_next_leg(expected_index, subtract_vectors(self._point, start))
            elif command == Command.LOITER_TO_ALTITUDE:
                self._loiter_to_altitude(item, source)
            elif command == Command.PAYLOAD_PLACE:
                self._place_payload(item, source)

    def _take_off(self, item: InterpretedItem, source: MissionItem) -> None:
        """Climb in place. In flight, a take-off never descends."""
        self._stop_vehicle()
        self._change_frame(source.frame == AltitudeFrame.TERRAIN)
        x, y, z = self._point
        top = max(self._resolve_altitude(source), z + self._is_landed * MIN_TAKE_OFF_HEIGHT)
        kind = LegKind.VERTICAL if self._is_landed else LegKind.FIXED
        half_height = max(z + self._half_height - top, 0.0)  # It may already be above the top.
        self._append_manoeuvre(item, kind, Curve([self._point, (x, y, top)]), keeps_position=True)
        self._half_height = half_height
        self._is_landed = False

    def _fly_leg(self, item: InterpretedItem, source: MissionItem) -> Position:
        """Fly the S-curve to `source`, and return where it starts."""
        handover = self._handover
        self._change_frame(source.frame == AltitudeFrame.TERRAIN)
        start = self._point
        end = self._resolve_target(source, Target(start, self._follows_terrain), item).point
        curve = Curve([start, end])
        # Only a leg that was planned in advance gets its angle; any other arc is flown straight.
        if source.command == Command.ARC_WAYPOINT and handover and handover.is_blended:
            curve = sample_arc(start, end, commands.truncate_parameter(source.params[0]))
        self._append_item_leg(item, source, curve)
        return start

    def _fly_misdirected_leg(self, item: InterpretedItem, expected_index: int) -> None:
        """Fly the leg that was planned for another item.

        The target then jumps to the true item, and the vehicle chases it until the next stop.
        """
        start, expected = self._point, self._items[expected_index]
        if expected.command in commands.LAND_COMMANDS:
            expected = expected._replace(alt=0.0)
        default = Target(start, self._follows_terrain)
        end = self._resolve_target(expected, default).point
        true_end = self._resolve_target(self._items[item.item_index], default).point
        curve = Curve([start, end])
        if expected.command == Command.ARC_WAYPOINT:
            curve = sample_arc(start, end, commands.truncate_parameter(expected.params[0]))
        handover = self._handover
        self._append_item_leg(item, expected, curve)
        self._append_manoeuvre(item, LegKind.FIXED, Curve([end, start]))
        radius, half_height = self._chase_error
        radius += self._parameters.compute_stopping_distance(self._max_speed)
        if self._items[item.item_index].command != Command.SPLINE_WAYPOINT:
            radius += math.dist(end[:2], true_end[:2])
        self._chase_error = radius, half_height + abs(end[2] - true_end[2])
        self._handover = handover and handover._replace(is_blended=False)

    def _prepare_next_leg(self, expected_index: int, chord: Position) -> None:
        expected = self._items[expected_index]
        is_blended = expected.command in BLENDED_COMMANDS
        has_same_frame = (expected.frame == AltitudeFrame.TERRAIN) == self._follows_terrain
        if has_same_frame and (is_blended or expected.command == Command.SPLINE_WAYPOINT):
            self._handover = Handover(expected_index, chord, is_blended)

    def _fly_spline(
        self, item: InterpretedItem, source: MissionItem, expected_index: int | None
    ) -> None:
        self._change_frame(source.frame == AltitudeFrame.TERRAIN)
        start, end_tangent = self._point, ZERO_VECTOR
        end = self._resolve_target(source, Target(start, self._follows_terrain), item)
        if expected_index is not None:
            expected = self._items[expected_index]
            following = self._resolve_target(_decode_stored_location(expected), end)
            if following.follows_terrain == end.follows_terrain:
                is_spline = expected.command == Command.SPLINE_WAYPOINT
                end_tangent = subtract_vectors(following.point, start if is_spline else end.point)
        start_tangent = self._handover.tangent if self._handover else ZERO_VECTOR
        spline = Spline(start, end.point, start_tangent, end_tangent)
        curve, radius = spline.sample_curve(), self._radius
        entry_speed = math.hypot(*self._compute_arrival_velocity(curve.start_radius))
        leg = self._append_item_leg(item, source, curve)
        if start == end.point:  # A following spline may or may not inherit the end tangent.
            self._radius += TANGENT_WEIGHT * math.hypot(*end_tangent[:2]) / 2
            return
        limits = self._max_speed, self._max_vertical_speeds[0], self._max_vertical_speeds[1]
        tubes, end_speed = track_spline(spline, entry_speed, limits, self._parameters)
        leg.extra_tubes += [
            Tube(first, last, leg.radius + width, leg.half_height + half_height)
            for first, last, width, half_height in tubes
        ]
        if expected_index is not None and any(end_tangent):
            self._handover = Handover(expected_index, end_tangent, False, end_speed)
        elif tubes:
            # After a tight turn, it may still be catching up when its target stops.
            distance = self._parameters.compute_stopping_distance(entry_speed)
            if math.dist(start, end.point) < 2 * distance:
                self._radius += distance / 2
                leg.extra_tubes.append(Tube(end.point, end.point, self._radius))
            # An error at the start is in the next spline's tangent.
            self._radius = max(self._radius, radius * TANGENT_WEIGHT)

    def _fly_circle(self, item: InterpretedItem, source: MissionItem) -> None:
        """Fly to the nearest point of the circle, then around it."""
        parameters = self._parameters
        radius, turn_count = commands.decode_circle(source)
        rate = commands.compute_circle_rate(radius, self._max_speed, parameters)
        turn_count += self._circle_delay * rate / math.tau
        self._change_frame(source.frame == AltitudeFrame.TERRAIN)
        x, y, z = self._resolve_target(
            source, Target(self._point, self._follows_terrain), item
        ).point
        if not radius:
            self._turn_on_centre(item, (x, y, z), turn_count * math.tau / rate)
            return
        centre = complex(x, y)
        offset = complex(*self._point[:2]) - centre
        # ArduCopter selects the entry from its stopping point.
        braking = self._compute_braking_vector()
        error = self._radius + CIRCLE_CENTRE_DISTANCE
        offsets = [offset, offset + complex(*braking[:2])]
        is_entry_known = min(map(abs, offsets)) > 2 * error and (offsets[1] / offset).real > 0
        if is_entry_known:
            entry = centre + radius * offset / abs(offset)
            entry_error = radius * (
                error / min(map(abs, offsets)) + abs(cmath.phase(offsets[1] / offset))
            )
        else:
            entry, entry_error = centre, radius
        start, half_height = self._point, self._half_height + abs(braking[2])
        approach = self._append_item_leg(item, source, Curve([start, (entry.real, entry.imag, z)]))
        approach.radius = max(approach.radius, entry_error)
        gap = max(abs(abs(offset) - radius) - error - math.hypot(*braking), 0.0)
        climb = abs(start[2] - z)
        if math.hypot(gap, max(climb - half_height, 0.0)) < CIRCLE_ENTRY_DISTANCE:
            self._half_height = max(
                self._half_height, min(climb + half_height, CIRCLE_ENTRY_DISTANCE)
            )
        # The vehicle trails its target by about the stopping distance, so it flies further in.
        lag = parameters.compute_stopping_distance(rate * radius)
        inset = radius - math.sqrt(max(radius**2 - lag**2, 0.0))
        # The direction is that of CIRCLE_RATE, whatever the sign of the radius is.
        sign = 1 if parameters.circle_rate < 0 else -1
        first = (entry.real, entry.imag, z) if is_entry_known else (x + radius, y, z)
        angle = math.tau * ((turn_count >= 1) + turn_count % 1 if is_entry_known else 1)
        curve = sample_helix(centre, first, sign * angle, z)
        if not is_entry_known:
            curve = Curve([self._point, *curve.points, self._point])
        circle = self._append_manoeuvre(item, LegKind.FIXED, curve, keeps_position=True)
        circle.repeat_count = max(int(turn_count), 1) if angle == math.tau else 1
        circle.min_speed = radius * commands.compute_circle_rate(
            radius, self._min_speed, parameters
        )
        circle.max_speed = radius * rate
        circle.radius += inset + CURVE_TRACKING_ERROR
        first, last = curve.points[0], curve.points[-1]
        circle.extra_tubes.append(Tube(first, first, self._radius + entry_error, self._half_height))
        self._braking_distance = lag
        self._radius += entry_error + inset + CURVE_TRACKING_ERROR + lag * EXIT_CUT_RATIO
        circle.extra_tubes.append(Tube(last, last, self._radius, self._half_height))

    def _turn_on_centre(self, item: InterpretedItem, centre: Position, duration: float) -> None:
        """With no radius it flies to the centre while it yaws, at its present altitude."""
        self._stop_vehicle()
        parameters, start = self._parameters, self._point
        end = (*centre[:2], start[2])
        distance, speed = math.dist(start, end), self._min_speed
        leg = self._append_manoeuvre(item, LegKind.CRUISE, Curve([start, end]), keeps_position=True)
        if self._follows_terrain:  # It changes its height independently of its position.
            leg.half_height = self._half_height = self._half_height + abs(centre[2] - start[2])
        acceleration_time = speed / parameters.acceleration + TIMING_ERROR
        if speed * (duration - 2 * acceleration_time) > distance + self._radius:
            self._radius = 0.0
            return
        # The turns end first. Braking makes up for the distance lost in accelerating.
        near = min(speed * (duration - TIMING_ERROR) * (duration > acceleration_time), distance)
        far = min(self._max_speed * (duration + TIMING_ERROR), distance)
        direction = compute_direction(start, end)
        self._point = leg.curve.points[-1] = add_scaled_vector(start, direction, (near + far) / 2)
        lag = min(parameters.compute_stopping_distance(self._max_speed), far)
        self._braking_distance = lag
        self._radius += (far - near) / 2 + lag * EXIT_CUT_RATIO
        leg.extra_tubes.append(Tube(self._point, self._point, self._radius, self._half_height))

    def _loiter_to_altitude(self, item: InterpretedItem, source: MissionItem) -> None:
        """Within the acceptance radius it brakes, and climbs to the altitude, even if that is 0."""
        parameters, leg = self._parameters, self._manoeuvres[-1]
        (x, y, z), start = self._point, leg.curve.points[0]
        radius = max(parameters.acceptance_radius, parameters.acceleration / 2)
        # The braking point is on the leg, and it climbs from there.
        distance = math.dist(start[:2], (x, y))
        entry_z = z + (start[2] - z) * (min(radius / distance, 1.0) if distance else 1.0)
        radius = min(radius, distance)
        end_z = self._resolve_altitude(source)
        leg.extra_tubes.append(Tube((x, y, entry_z), self._point, radius + self._radius))
        self._radius += radius
        self._braking_distance = radius
        if not commands.has_altitude(source):
            curve = Curve([self._point, (x, y, end_z)])
            self._append_manoeuvre(item, LegKind.FIXED, curve, keeps_position=True)

    def _place_payload(self, item: InterpretedItem, source: MissionItem) -> None:
        """Descend to the ground, or by at most the first parameter (m), and climb back."""
        self._change_frame(follows_terrain=False)
        x, y, z = top = self._point
        bottom = self._site.compute_ground_height(x, y)
        if max_descent := commands.truncate_parameter(source.params[0] * 100) % 65_536 / 100:
            braking_distance = 0.5 / self._parameters.vertical_acceleration
            bottom = max(bottom, z - max_descent - braking_distance)
        curve = Curve([top, (x, y, min(bottom, z)), top])
        self._origin = item.item_index
        self._append_manoeuvre(item, LegKind.VERTICAL, curve, keeps_position=True)

    def _fly_return(self, item: InterpretedItem) -> None:
        parameters, follower = self._parameters, self._follower
        self._stop_vehicle()
        self._change_frame(follows_terrain=False)
        returns = plan_returns(np.array([self._point]), self._site, parameters)
        x, y = returns.destinations[returns.destination_indices[0]].tolist()
        z = float(returns.altitudes[0])
        if returns.follows_terrain:
            z -= follower.compute_ground_height(self._point)
            self._change_frame(follows_terrain=True)
        start, speeds = self._point, (self._min_speed, self._max_speed)
        self._min_speed = self._max_speed = parameters.return_speed or parameters.speed
        top, end = (*start[:2], z), (x, y, z)
        distance = math.dist(top, end)
        # The altitude may depend on the true start: on its height, or on its distance in the cone.
        climb_height = z - start[2] - parameters.min_return_climb
        half_height = max(self._half_height - max(climb_height, 0.0), 0.0)
        error = self._radius + TRACKING_LAG * speeds[1]
        height = float(returns.altitudes[0] - returns.reference_altitudes[0])
        if climb_height > 0 and height >= parameters.cone_slope * (distance - error):
            half_height += parameters.cone_slope * error
        kind = LegKind.RETURN if distance > RETURN_DESCENT_RADIUS else LegKind.VERTICAL
        climb = self._append_manoeuvre(item, kind, Curve([start, top]), keeps_position=True)
        self._half_height = half_height
        cruise = self._append_manoeuvre(item, kind, Curve([top, end]), keeps_altitude=True)
        add_blended_corner(climb, cruise, parameters)
        self._manoeuvres.pop()
        # One leg, so that a detour replaces the climb as well.
        cruise.extra_tubes += climb.build_corridor()
        climb.extra_tubes = cruise.build_corridor()
        climb.curve, climb.radius, climb.half_height = Curve([start, top, end]), 0.0, 0.0
        self._min_speed, self._max_speed = speeds
        self._land(item, self._site.home[2] + parameters.final_return_height)

    def _land(self, item: InterpretedItem, hover_z: float = -math.inf) -> None:
        self._stop_vehicle()
        self._change_frame(follows_terrain=False)
        x, y, z = self._point
        ground = (x, y, self._site.compute_ground_height(x, y))
        self._origin = item.item_index
        curve = Curve([self._point, ground])
        descent = self._append_manoeuvre(item, LegKind.VERTICAL, curve, keeps_position=True)
        if hover_z > z:  # RTL_ALT_FINAL_M is above the return.
            descent.extra_tubes.append(Tube((x, y, z), (x, y, hover_z), self._radius))
        self._half_height, self._is_landed = 0.0, True

    def _stop_vehicle(self) -> None:
        """Brake, if the last leg ended at speed for an item that has no leg of its own."""
        if self._handover and not self._handover.is_blended and self._manoeuvres:
            braking = self._compute_braking_vector()
            stop = add_scaled_vector(self._point, braking, 1.0)
            self._manoeuvres[-1].extra_tubes.append(Tube(self._point, stop, CURVE_TRACKING_ERROR))
            self._radius += math.hypot(*braking[:2])
            self._half_height += abs(braking[2])
        self._handover = None

    def _compute_arrival_velocity(self, max_radius: float = math.inf) -> Position:
        """Return the maximum velocity (m/s) at the end of the last leg."""
        if not self._handover or self._handover.is_blended:
            return ZERO_VECTOR
        handover, leg = self._handover, self._manoeuvres[-1]
        if handover.spline_speed is not None:
            direction = compute_direction(ZERO_VECTOR, handover.tangent)
            return add_scaled_vector(ZERO_VECTOR, direction, handover.spline_speed)
        # An S-curve ends at the speed that the next spline's curvature allows.
        direction = compute_direction(*leg.curve.points[-2:])
        speed = min(leg.max_speed, math.sqrt(self._parameters.acceleration * max_radius / 2))
        max_rate = self._max_vertical_speeds[direction[2] < 0]
        speed = min(speed, max_rate / max(abs(direction[2]), 1e-9))
        return add_scaled_vector(ZERO_VECTOR, direction, speed)

    def _compute_braking_vector(self) -> Position:
        velocity = self._compute_arrival_velocity()
        distance = self._parameters.compute_stopping_distance(math.hypot(*velocity))
        return add_scaled_vector(ZERO_VECTOR, compute_direction(ZERO_VECTOR, velocity), distance)

    def _change_frame(self, follows_terrain: bool) -> None:
        """Express the present position above the terrain, or above the local origin."""
        if follows_terrain != self._follows_terrain:
            x, y, z = point = self._point
            ground = self._follower.compute_ground_height(point)
            self._point = x, y, z - ground if follows_terrain else z + ground
            self._follows_terrain = follows_terrain
            if not self._is_landed:
                self._half_height += self._follower.compute_grid_error(point)

    def _resolve_altitude(self, source: MissionItem) -> float:
        if source.frame == AltitudeFrame.TERRAIN:
            return source.alt
        if source.frame == AltitudeFrame.HOME:
            return source.alt + self._site.home[2]
        return source.alt - self._site.projection.alt

    def _resolve_target(
        self, source: MissionItem, default: Target, item: InterpretedItem | None = None
    ) -> Target:
        """Return the position of `source`, in which zeros stand for the values of `default`."""
        x, y, z = default.point
        follows_terrain = source.frame == AltitudeFrame.TERRAIN
        if commands.has_altitude(source):
            z = self._resolve_altitude(source)
        elif follows_terrain != default.follows_terrain:
            ground = self._follower.compute_ground_height(default.point)
            z += -ground if follows_terrain else ground
        if source.has_coordinates and item:
            x, y, _ = item.position
        elif source.has_coordinates:
            x, y, _ = self._site.projection.convert_wgs84_to_local(source.lat, source.lon, 0.0)
        return Target((x, y, z), follows_terrain)

    def _append_item_leg(
        self, item: InterpretedItem, source: MissionItem, curve: Curve
    ) -> Manoeuvre:
        """Append the leg to `source`, with the corner that joins it to the last leg."""
        handover, parameters = self._handover, self._parameters
        is_spline = source.command == Command.SPLINE_WAYPOINT
        velocity = self._compute_arrival_velocity(curve.start_radius if is_spline else math.inf)
        if not commands.has_altitude(source):  # It keeps the altitude at which it stops.
            self._half_height += abs(self._compute_braking_vector()[2])
        leg = self._append_manoeuvre(
            item,
            LegKind.CRUISE,
            curve,
            keeps_position=not source.has_coordinates,
            keeps_altitude=not commands.has_altitude(source),
        )
        if handover and handover.is_blended:
            add_blended_corner(self._manoeuvres[-2], leg, parameters)
        elif handover:
            is_expected = handover.expected_index == item.item_index
            is_planned = source.command in BLENDED_COMMANDS
            length = math.dist(curve.points[0], curve.points[-1])
            braking_distance = parameters.compute_stopping_distance(math.hypot(*velocity))
            is_short = not is_spline and length < braking_distance * (1 if is_planned else 2)
            add_overshoot(leg, velocity, parameters, stops=not is_expected or is_short)
        self._handover = None
        return leg

    def _append_manoeuvre(
        self,
        item: InterpretedItem,
        kind: LegKind,
        curve: Curve,
        *,
        keeps_position: bool = False,
        keeps_altitude: bool = False,
    ) -> Manoeuvre:
        """Append a leg. The error of a kept coordinate persists; any other ends on the leg."""
        start, end = curve.points[0], curve.points[-1]
        speeds = self._min_speed, self._max_speed
        leg = Manoeuvre(
            item, kind, curve, self._follows_terrain, self._origin, self._frame, *speeds
        )
        # ArduCopter's lines are straight in latitude and longitude, not in the local frame.
        leg.radius = self._bend * abs(end[0] - start[0]) * math.dist(start, end)
        if kind is not LegKind.VERTICAL:
            length = math.dist(start[:2], end[:2]) if len(curve.points) == 2 else math.inf
            leg.radius += min(TRACKING_LAG * self._max_speed, length)
        if len(curve.points) > 2 and kind is not LegKind.VERTICAL:
            leg.radius += CHORD_ERROR
            if any(point[2] != start[2] for point in curve.points):
                leg.half_height = CHORD_ERROR
        leg.radius += self._chase_error[0]
        leg.half_height += self._chase_error[1]
        radius, half_height = self._radius, self._half_height
        if keeps_position:
            leg.radius, radius = leg.radius + radius, 0.0
        if keeps_altitude or (keeps_position and start[2] == end[2]):
            leg.half_height, half_height = leg.half_height + half_height, 0.0
        if radius or half_height:
            leg.add_taper(radius, half_height)
        self._radius, self._half_height = self._radius - radius, self._half_height - half_height
        self._manoeuvres.append(leg)
        self._point = end
        return leg

    def _convert_manoeuvre(self, manoeuvre: Manoeuvre) -> Leg:
        points, tubes = manoeuvre.curve.points, manoeuvre.build_corridor()
        follows_terrain = manoeuvre.follows_terrain and self._site.terrain is not None
        if manoeuvre.follows_terrain:
            points = self._follower.convert_path(points)
            tubes = self._follower.convert_corridor(
                tubes, manoeuvre.max_speed, self._min_vertical_speeds
            )
        item = manoeuvre.item
        return Leg(
            (points[0], *points[1:] * manoeuvre.repeat_count),
            tuple(tubes),
            manoeuvre.kind,
            manoeuvre.origin,
            item.item_index,
            item.detour_index,
            manoeuvre.frame,
            manoeuvre.min_speed,
            follows_terrain,
        )


def _decode_stored_location(item: MissionItem) -> MissionItem:
    """Return the location that a spline reads from `item`, even if the item has none."""
    if item.command in commands.LOCATION_COMMANDS:
        return item
    location = MissionItem(item.command, AltitudeFrame.SEA_LEVEL, item.params)
    if item.command != Command.DELAY:
        return location
    # NAV_DELAY's hour, minute and second share their bytes with the altitude in centimetres.
    time_of_day = bytes(commands.truncate_parameter(value) % 256 for value in item.params[1:])
    return location._replace(alt=int.from_bytes(time_of_day, "little") / 100)
