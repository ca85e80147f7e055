"""ArduCopter's profile: its refusals, its returns and the corridor of each kind of item."""

import math
import random

import numpy as np
import pytest

from support.mission_builders import HOME, convert_to_lat_lon
from support.random_missions.corridor_metrics import compute_tube_excesses
from uav_rl_planner.autopilot.ardupilot.curves import CHORD_ERROR, Spline, sample_arc
from uav_rl_planner.autopilot.ardupilot.profile import ArduCopterProfile
from uav_rl_planner.autopilot.flight_path import LegKind
from uav_rl_planner.autopilot.mission_profile import Severity, Site
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem
from uav_rl_planner.missions.corridor import pack_tubes
from uav_rl_planner.missions.interpreter import MissionInterpreter
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.zone import Zone

TERRAIN = AltitudeFrame.TERRAIN


class AnalyticTerrain:
    def __init__(self, function):
        self.function = function

    def interpolate_ground_heights(self, points):
        return self.function(*np.reshape(points, (-1, 2)).T)


def build_command(command, *params, alt=0.0, frame=AltitudeFrame.HOME):
    return MissionItem(command, frame, (*params, 0, 0, 0, 0)[:4], alt=alt)


def build_item(x, y, alt=30, command=Command.WAYPOINT, params=(), frame=AltitudeFrame.HOME):
    lat, lon = convert_to_lat_lon(x, y)
    return build_command(command, *params, alt=alt, frame=frame)._replace(lat=lat, lon=lon)


TAKE_OFF, RETURN = build_command(Command.TAKEOFF, alt=30), build_command(Command.RETURN_TO_LAUNCH)


def build_site(*items, rally_points=(), fence=(), ground=None):
    points = [(*convert_to_lat_lon(x, y), alt) for x, y, alt in rally_points]
    mission = Mission("test", items, HOME, rally_points=points, autopilot="ardupilot")
    terrain = ground and AnalyticTerrain(ground)
    projection = LocalProjection(*HOME)
    return Site(mission, projection, (0.0, 0.0, 0.0), ground or (lambda x, y: 0.0), fence, terrain)


def build_legs(*items, ground=None, **parameters):
    profile, site = ArduCopterProfile(parameters), build_site(*items, ground=ground)
    return profile.build_legs(list(MissionInterpreter(site, profile).interpret_items()), site)


def contains_point(legs, *point):
    return compute_tube_excesses(pack_tubes(legs, 0.0)[0], np.array([point], float))[0] < 0.01


def list_faults(*items, severity=Severity.REFUSAL, site_fields=None, **parameters):
    faults = ArduCopterProfile(parameters).find_faults(build_site(*items, **site_fields or {}))
    return [fault.message for fault in faults if fault.severity is severity]


def plan_return(start, *, site_fields=None, **parameters):
    site = build_site(**site_fields or {})
    returns = ArduCopterProfile(parameters).plan_returns(np.array([start], float), site)
    return returns.destination_indices[0], round(returns.altitudes[0], 3)


def test_take_off_ignores_its_position_and_zeros_keep_the_present_values():
    legs = build_legs(
        build_item(300, 0, 20, Command.TAKEOFF),
        build_command(Command.WAYPOINT, alt=50),
        build_item(0, 100, alt=0),
    )
    expected = [(0, 0, 20), (0, 0, 50), (0, 100, 50)]
    np.testing.assert_allclose([leg.points[-1] for leg in legs], expected, atol=1e-6)


def test_loiter_to_altitude_takes_zero_literally():
    legs = build_legs(TAKE_OFF, build_item(100, 0, 0, Command.LOITER_TO_ALTITUDE))
    assert [leg.points[-1][2] for leg in legs] == [30, 30, 0]


@pytest.mark.parametrize("degrees", range(5, 180, 10))
def test_level_corner_needs_at_most_the_detour_margin(degrees):
    x, y = 200 + 200 * math.cos(math.radians(degrees)), 200 * math.sin(math.radians(degrees))
    legs = build_legs(build_command(Command.TAKEOFF, alt=30), build_item(200, 0), build_item(x, y))
    for leg in legs[1:]:
        (tube,) = leg.corridor
        assert 0 < tube.radius + ArduCopterProfile.horizontal_tolerance <= 3.000001
        assert tube.half_height == 0


def test_corner_is_cut_by_the_acceptance_radius_unless_the_waypoint_has_a_hold_time():
    for hold_time, is_cut in ((0.9, True), (1, False)):
        corner = build_item(200, 0, params=(hold_time,))
        legs = build_legs(TAKE_OFF, corner, build_item(200, 200), WP_RADIUS_M=8)
        assert contains_point(legs, 195, 5, 30) == is_cut
        assert not contains_point(legs, 203, -3, 30)


def test_corner_into_a_climb_adds_nothing_below_the_level_leg():
    legs = build_legs(TAKE_OFF, build_item(200, 0), build_item(220, 0, 90))
    assert contains_point(legs, 197, 0, 31)
    assert not contains_point(legs, 197, 0, 29.5)


def test_spline_follows_the_tangents_of_its_neighbours():
    spline = build_item(200, 100, command=Command.SPLINE_WAYPOINT)
    legs = build_legs(TAKE_OFF, build_item(200, 0), spline, build_item(0, 100))
    assert contains_point(legs, 250, 50, 30)  # A quarter of a tangent beyond the chord's middle.
    assert not contains_point(legs, 200, 50, 30)


def test_vehicle_swings_out_of_a_spline_that_reverses_unless_it_is_slow():
    spline = build_item(100, 0, command=Command.SPLINE_WAYPOINT)
    items = TAKE_OFF, spline, build_item(0, 0)
    assert contains_point(build_legs(*items), 110, 0, 30)
    assert not contains_point(build_legs(*items, WP_SPD=2), 110, 0, 30)


def test_spline_dives_before_a_delay_with_a_time_of_day():
    def find_min_z(*time_of_day):
        spline = build_item(50, 0, command=Command.SPLINE_WAYPOINT)
        legs = build_legs(TAKE_OFF, spline, build_command(Command.DELAY, 3, *time_of_day))
        return min(z for *_, z in legs[1].points)

    assert find_min_z(0, 0, 0) == 30
    assert find_min_z(-1, -1, -1) == pytest.approx(30 - 50 * 4 * 4 / 27, abs=CHORD_ERROR)


@pytest.mark.parametrize("command", [Command.SPLINE_WAYPOINT, Command.ARC_WAYPOINT])
def test_curve_of_zero_length_stays_at_its_waypoint(command):
    curve = build_item(200, 0, command=command, params=(90 * (command == Command.ARC_WAYPOINT),))
    leg = build_legs(TAKE_OFF, build_item(200, 0), curve, build_item(200, 100))[2]
    assert all(math.dist(tube.end, (200, 0, 30)) + tube.radius < 1 for tube in leg.corridor)


def test_arc_is_curved_only_after_a_waypoint_that_is_passed():
    arc = build_item(100, 100, command=Command.ARC_WAYPOINT, params=(180,))
    passed, held = build_item(100, 0), build_item(100, 0, params=(2,))
    assert contains_point(build_legs(TAKE_OFF, passed, arc), 50, 50, 30)
    assert contains_point(build_legs(TAKE_OFF, held, arc), 100, 50, 30)
    assert not list_faults(TAKE_OFF, passed, arc, severity=Severity.WARNING)
    assert "straight" in list_faults(TAKE_OFF, held, arc, severity=Severity.WARNING)[0]


@pytest.mark.parametrize("seed", range(10))
def test_polylines_are_within_the_chord_error_of_their_curves(seed):
    generator = random.Random(seed)
    start, end, first, last = np.array([[generator.uniform(-99, 99) for _ in range(12)]]).reshape(
        4, 3
    )
    end[0] += 300
    t = np.linspace(0, 1, 200)[:, None]
    expected = (2 * t**3 - 3 * t**2 + 1) * start + (t**3 - 2 * t**2 + t) * first
    expected += (3 * t**2 - 2 * t**3) * end + (t**3 - t**2) * last
    points = np.array(Spline(*map(tuple, (start, end, first, last))).sample_curve().points)
    tubes = np.column_stack([points[:-1], points[1:], np.zeros((len(points) - 1, 2))])
    assert compute_tube_excesses(tubes, expected).max() <= CHORD_ERROR
    degrees = generator.choice([-1, 1]) * generator.randrange(5, 350)
    arc = sample_arc(tuple(start), tuple(end), degrees)
    steps = np.diff(np.array(arc.points)[:, :2] @ [1, 1j])
    turn = np.angle(steps[1:] / steps[:-1]).sum() * len(steps) / (len(steps) - 1)
    assert -math.degrees(turn) == pytest.approx(degrees)


@pytest.mark.parametrize(("radius", "side"), [(40, 1), (-40, 1), (40, -1)])
def test_fraction_of_a_circle_starts_at_the_nearest_point(radius, side):
    circle = build_item(200, 0, command=Command.LOITER_TURNS, params=(0.25, 0, radius))
    legs = build_legs(TAKE_OFF, circle, CIRCLE_RATE=20 * side)
    np.testing.assert_allclose(legs[1].points[-1], (160, 0, 30), atol=1e-6)
    np.testing.assert_allclose(legs[2].points[-1], (200, 40 * side, 30), atol=1e-6)
    assert not contains_point(legs, 200, -40 * side, 30)


def test_circle_entered_from_its_centre_may_be_left_anywhere():
    circle = build_command(Command.LOITER_TURNS, 1, 0, 40)
    legs = build_legs(TAKE_OFF, build_item(200, 0), circle, build_item(400, 0))
    assert contains_point(legs, 220, 20, 30)
    assert contains_point(legs, 300, 20, 30)
    assert contains_point(legs, 300, -20, 30)


def test_zero_coordinates_after_a_circle_are_short_of_its_end():
    circle = build_item(200, 0, command=Command.LOITER_TURNS, params=(1, 0, 40))
    legs = build_legs(TAKE_OFF, circle, build_command(Command.WAYPOINT, alt=80))
    assert contains_point(legs, 161, -10, 80)


@pytest.mark.parametrize(("max_descent", "lowest_z"), [(0, 0), (10, 19.5)])
def test_payload_is_lowered_by_at_most_its_parameter(max_descent, lowest_z):
    item = build_item(100, 0, command=Command.PAYLOAD_PLACE, params=(max_descent,))
    assert [z for *_, z in build_legs(TAKE_OFF, item)[-1].points] == [30, lowest_z, 30]


def test_flight_continues_after_a_landing_only_with_the_option_and_a_take_off():
    landing, last = build_item(100, 0, 0, Command.LAND), build_item(200, 0)
    assert build_legs(TAKE_OFF, landing, TAKE_OFF, last, MIS_OPTIONS=4)[-1].target == 3
    assert build_legs(TAKE_OFF, landing, TAKE_OFF, last)[-1].target == 3  # The option is unknown.
    assert build_legs(TAKE_OFF, landing, TAKE_OFF, last, MIS_OPTIONS=0)[-1].target == 1
    assert build_legs(TAKE_OFF, landing, last, MIS_OPTIONS=4)[-1].target == 1
    assert "does not fly on" in list_faults(TAKE_OFF, landing, last, severity=Severity.WARNING)[0]


def test_speed_after_a_condition_is_not_relied_on():
    speed, condition = build_command(178, 1, 15), build_command(Command.CONDITION_DELAY, 60)
    assert build_legs(TAKE_OFF, speed, build_item(99, 0))[-1].speed == 15
    assert build_legs(TAKE_OFF, condition, speed, build_item(99, 0))[-1].speed == 10


def test_terrain_leg_covers_the_autopilots_grid_at_any_alignment():
    def compute_ground(x, y):
        return 20 * np.exp(-(((x - 300) / 60) ** 2))

    legs = build_legs(TAKE_OFF, build_item(600, 0, frame=TERRAIN), ground=compute_ground)
    assert legs[1].follows_terrain
    for offset in range(0, 100, 7):
        nodes = np.arange(-100, 800, 100) + offset
        for x in range(200, 400, 15):
            assert contains_point(legs, x, 0, 30 + np.interp(x, nodes, compute_ground(nodes, 0)))
    assert not contains_point(legs, 300, 0, 30)


def test_home_may_be_set_only_where_it_is():
    set_home = build_command(Command.SET_HOME, 1)
    assert len(build_legs(set_home, TAKE_OFF, build_item(100, 0))) == 2
    with pytest.raises(ValueError, match="item 3: DO_SET_HOME"):
        build_legs(TAKE_OFF, build_item(100, 0), set_home, RETURN)


def test_jump_to_a_command_is_a_hazard_if_a_waypoint_follows_it():
    def list_hazards(target_index, hold_time):
        loop = (
            build_command(Command.TAG, 1),
            build_item(50, 0),
            build_item(50, 50, params=(hold_time,)),
        )
        jump = build_command(Command.JUMP, target_index, 1)
        return list_faults(TAKE_OFF, *loop, jump, build_item(0, 90), severity=Severity.HAZARD)

    assert "flies to item 6" in list_hazards(1, 0)[0]
    assert not list_hazards(2, 0)
    assert not list_hazards(1, 1)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (build_command(Command.GATE), "CONDITION_GATE"),
        (build_command(530), "MAV_CMD 530"),
        (build_command(Command.LOITER_TIME, 1, 0, 0, math.nan), "param4"),
        (build_command(Command.WAYPOINT, math.nan), "param1"),
        (build_command(Command.WAYPOINT, 0, 0, 0, math.inf), "param4"),
        (build_command(Command.WAYPOINT, -1), "hold time"),
        (build_command(Command.LAND, alt=math.nan), "altitude"),
        (build_command(195, frame=1), "frame"),
        (build_command(Command.WAYPOINT, 0, 0, 0, math.nan), None),
        (build_command(Command.ARC_WAYPOINT, 90, math.nan, math.nan, math.nan), None),
        (build_command(206, frame=1, alt=math.nan), None),
    ],
)
def test_upload_is_refused_by_cause(item, expected):
    faults = list_faults(TAKE_OFF, item)
    assert [expected in fault for fault in faults] == [True] * bool(expected)


def test_only_delays_and_commands_may_precede_the_take_off():
    assert not list_faults(build_command(178, 1, 5), build_command(Command.DELAY, 5), TAKE_OFF)
    assert "Missing Takeoff" in list_faults(build_item(9, 9), TAKE_OFF)[0]


def test_arming_is_refused_by_parameter():
    assert "NAV_LAND" in list_faults(TAKE_OFF, RETURN, ARMING_MIS_ITEMS=65)[0]
    assert "TERRAIN_ENABLE" in list_faults(TAKE_OFF._replace(frame=TERRAIN), TERRAIN_ENABLE=0)[0]
    exclusion = {"fence": [Zone("exclusion", (5, 0), 20)]}
    assert "home breaches" in list_faults(TAKE_OFF, site_fields=exclusion, FENCE_ENABLE=1)[0]
    assert not list_faults(TAKE_OFF, site_fields=exclusion)


def test_storage_limit_depends_on_the_board():
    items = [TAKE_OFF, *[build_command(183)] * 1305]
    assert not list_faults(*items[:649], severity=Severity.WARNING)
    assert "649 or 1,305" in list_faults(*items[:650], severity=Severity.WARNING)[0]
    assert not list_faults(*items[:1305])
    assert "1,306 items" in list_faults(*items)[0]
    assert not list_faults(*items, BRD_SD_MISSION=32)


def test_model_gaps_are_the_commands_that_leave_the_mission():
    find_model_gap = ArduCopterProfile().find_model_gap
    for command, value, has_gap in ((92, 1, 1), (92, 0, 0), (208, 2, 1), (218, 4, 1), (218, 9, 0)):
        assert bool(find_model_gap(build_command(command, value))) == has_gap


@pytest.mark.parametrize(
    ("start", "parameters", "expected_z"),
    [
        ((100, 0, 5), {}, 15),
        ((100, 0, 40), {}, 40),
        ((3, 0, 2), {}, 9),
        ((3, 0, 2), {"RTL_CONE_SLOPE": 0.4}, 15),
        ((100, 0, 5), {"RTL_ALT": 2500}, 25),
        ((100, 0, 40), {"RTL_CLIMB_MIN_M": 5}, 45),
        ((100, 0, 5), {"RTL_ALT_M": 120, "FENCE_ENABLE": 1}, 98),
    ],
)
def test_return_altitude(start, parameters, expected_z):
    assert plan_return(start, **parameters) == (0, expected_z)


def test_return_goes_to_the_nearest_valid_rally_point_within_the_limit():
    fields = {"rally_points": [(1000, 0, 42.9), (-50, 0, 5)]}
    assert plan_return((750, 0, 10), site_fields=fields) == (1, 42)
    assert plan_return((650, 0, 10), site_fields=fields) == (0, 15)
    assert plan_return((650, 0, 10), site_fields=fields, RALLY_LIMIT_KM=0) == (1, 42)
    assert plan_return((750, 0, 10), site_fields=fields, FENCE_ENABLE=1) == (0, 15)
    assert plan_return((20, 0, 10), site_fields=fields, RALLY_INCL_HOME=0) == (2, 15)


def test_return_item_follows_the_terrain_with_its_parameter():
    def compute_ground(x, y):
        return 0.1 * x

    items = TAKE_OFF, build_item(200, 0, 30), RETURN
    for altitude_type, expected_zs in ((0, (30, 30)), (1, (35, 15))):
        leg = build_legs(*items, ground=compute_ground, RTL_ALT_TYPE=altitude_type)[2]
        assert leg.kind is LegKind.RETURN
        assert (leg.points[1][2], leg.points[-1][2]) == pytest.approx(expected_zs)


def test_fence_parameters_apply_only_if_enabled():
    assert not ArduCopterProfile({"FENCE_RADIUS": 50}).build_limit_zones((0, 0, 0))
    (zone,) = ArduCopterProfile({"FENCE_ENABLE": 1, "FENCE_TYPE": 5}).build_limit_zones((0, 0, 0))
    assert zone.floor == 100


@pytest.mark.parametrize(
    "parameters", [{"WP_SPD": 0}, {"WPNAV_RADIUS": math.nan}, {"OA_TYPE": 1}, {"CIRCLE_RATE": 0}]
)
def test_unusable_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))}: expected"):
        ArduCopterProfile(parameters)
