"""The PX4 multicopter profile: parameters, faults, returns and corridors."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest

from support.mission_builders import HOME, convert_to_lat_lon
from support.random_missions.corridor_metrics import compute_tube_excesses
from uav_rl_planner.autopilot.flight_path import LegKind, Tube
from uav_rl_planner.autopilot.mission_profile import Severity, Site
from uav_rl_planner.autopilot.px4.hull import clip_tube, cover_hull
from uav_rl_planner.autopilot.px4.profile import Px4Profile
from uav_rl_planner.formats.fence import convert_fence_to_zones
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import Command, MissionItem
from uav_rl_planner.missions.interpreter import MissionInterpreter
from uav_rl_planner.world.geodesy import LocalProjection

PROJECTION = LocalProjection(*HOME)
REFUSAL, HAZARD, WARNING = Severity.REFUSAL, Severity.HAZARD, Severity.WARNING


def build_item(x, y, z=30, command=Command.WAYPOINT, params=(0, 0, 0, math.nan), frame=3):
    return MissionItem(command, frame, params, *convert_to_lat_lon(x, y), z)


def build_command(command, *params, frame=2):
    return MissionItem(command, frame, (*params, 0, 0, 0, 0)[:4])


def build_rally_point(x, y, altitude=0, frame=3):
    return *convert_to_lat_lon(x, y), altitude, frame


def build_site(*items, **fields):
    mission = Mission("test", items, HOME, **fields)
    fence = convert_fence_to_zones(mission.fence, PROJECTION)
    return Site(mission, PROJECTION, (0.0, 0.0, 0.0), lambda x, y: 0.0, fence)


def find_faults(*items, parameters=None, **fields):
    return Px4Profile(parameters or {}).find_faults(build_site(*items, **fields))


def build_legs(*items, parameters=None, **fields):
    profile, site = Px4Profile(parameters or {}), build_site(*items, **fields)
    return profile.build_legs(list(MissionInterpreter(site, profile).interpret_items()), site)


def compute_excesses(tubes, *points):
    rows = np.array([(*start, *end, radius, height) for start, end, radius, height in tubes])
    return compute_tube_excesses(rows, np.array(points, float))


def contains_point(legs, point):
    return compute_excesses([tube for leg in legs for tube in leg.corridor], point)[0] < 0.01


TAKE_OFF, WAYPOINT = build_item(0, 0, command=Command.TAKEOFF), build_item(100, 0)
LANDING, RETURN = build_item(100, 50, 0, Command.LAND), build_command(Command.RETURN_TO_LAUNCH)


@pytest.mark.parametrize(
    ("name", "value"),
    [("RTL_TYPE", 2), ("RTL_TYPE", 4), ("NAV_ACC_RAD", 0), ("MPC_ACC_HOR", math.nan)],
)
def test_parameter_outside_the_model_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name}: expected .*, got {value:g}"):
        Px4Profile({name: value})


def test_return_height_overrides_its_parameter():
    assert Px4Profile().return_height == 30
    assert Px4Profile({"RTL_RETURN_ALT": 50}).return_height == 50
    assert Px4Profile({"RTL_RETURN_ALT": 50}, 0).return_height == 0


def test_vertical_tolerance_grows_with_the_climb_speed_of_any_release():
    assert Px4Profile({"MPC_Z_VEL_MAX_UP": 6, "MPC_Z_V_AUTO_UP": 2}).vertical_tolerance == 4.5
    # At 3 m/s² and 4 m/s³, a stop takes 8.25 m from 6 m/s, and 2.625 m from 3 m/s.
    assert Px4Profile({"MPC_Z_VEL_MAX_UP": 6}).vertical_tolerance == 4.5 + 8.25 - 2.625


def test_vertical_tolerance_grows_with_the_altitude_acceptance_up_to_a_full_stop():
    assert Px4Profile({"NAV_MC_ALT_RAD": 2.8}).vertical_tolerance == pytest.approx(6.5)
    assert Px4Profile({"NAV_MC_ALT_RAD": 50}).vertical_tolerance == 4.5 + 2.625


def test_fence_parameters_become_zones():
    profile = Px4Profile({"GF_MAX_HOR_DIST": 300, "GF_MAX_VER_DIST": 80})
    radius, ceiling = profile.build_limit_zones((0, 0, 5))
    assert (radius.keep_in, radius.radius, ceiling.floor) == (True, pytest.approx(300), 85)
    assert Px4Profile().build_limit_zones((0, 0, 0)) == []


@pytest.mark.parametrize(
    ("item", "severity", "text"),
    [
        (build_item(50, 0, frame=10), REFUSAL, "terrain frame; expected MAV_FRAME 0 or 3, got 10"),
        (build_item(50, 0, command=Command.SPLINE_WAYPOINT), REFUSAL, "MAV_CMD 82"),
        (build_item(50, 0, command=Command.LOITER_TURNS), REFUSAL, "MAV_CMD 18"),
        (build_item(50, 0, command=85), REFUSAL, "not a VTOL"),
        (build_command(Command.CONDITION_DELAY, 5), REFUSAL, "MAV_CMD 112"),
        (build_command(531, 1, 1), REFUSAL, "MAV_CMD 531"),
        (build_command(206, 10, frame=3), REFUSAL, "expected MAV_FRAME 2, got 3"),
        (build_command(201, 3), REFUSAL, "region of interest mode 3"),
        (build_command(201, math.nan), REFUSAL, "region of interest mode nan"),
        (build_command(Command.JUMP, 0, 1)._replace(is_tagged_jump=True), REFUSAL, "DO_JUMP_TAG"),
        (TAKE_OFF, REFUSAL, "take-off that comes after item 1"),
        (WAYPOINT._replace(lat=0, lon=0), HAZARD, "longitude = 0 literally"),
        (LANDING._replace(lat=math.nan, lon=math.nan), HAZARD, "unset latitude"),
        (LANDING._replace(alt=math.nan), HAZARD, "altitude of nan"),
        (build_command(400, 0, 21196), HAZARD, "forced disarm"),
        (build_command(Command.JUMP, 0, -1), WARNING, "no endless jump"),
        (LANDING._replace(params=(0, 2, 0, 0)), WARNING, "precision landing"),
        (WAYPOINT._replace(command=Command.GATE), WARNING, "never passes a gate"),
    ],
)
def test_item_fault(item, severity, text):
    fault = find_faults(TAKE_OFF, item, WAYPOINT)[0]
    assert (fault.item_index, fault.severity) == (1, severity)
    assert text in fault.message
    assert "PX4" in fault.message


@pytest.mark.parametrize(
    ("first_item", "expected"),
    [
        (build_command(206, 10), []),
        (build_command(Command.CHANGE_SPEED, 1, 8), []),
        (build_command(211, 1, 0), [(1, REFUSAL)]),  # A gripper counts as a position item.
        (WAYPOINT, [(1, REFUSAL)]),
        (LANDING, [(0, REFUSAL), (1, REFUSAL)]),
    ],
)
def test_item_before_the_take_off(first_item, expected):
    faults = find_faults(first_item, TAKE_OFF, WAYPOINT)
    assert [(fault.item_index, fault.severity) for fault in faults] == expected


@pytest.mark.parametrize(
    ("altitude", "frame", "expected"),
    [(0, 3, [REFUSAL]), (30, 0, [REFUSAL]), (0.5, 3, [HAZARD]), (1, 3, []), (HOME[2] + 9, 0, [])],
)
def test_take_off_must_be_above_home(altitude, frame, expected):
    faults = find_faults(TAKE_OFF._replace(alt=altitude, frame=frame), WAYPOINT)
    assert [fault.severity for fault in faults] == expected


def test_gate_before_a_landing_is_a_hazard():
    [fault] = find_faults(TAKE_OFF, build_item(50, 0, command=Command.GATE), LANDING)
    assert fault.severity is HAZARD
    assert "descends" in fault.message


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [(0, "----"), (1, "r-r-"), (2, "rr--"), (3, "rrr-"), (4, "-rr-"), (5, "-rr-")],
)
def test_required_take_off_and_landing(requirement, expected):
    missions = [WAYPOINT], [TAKE_OFF, RETURN], [WAYPOINT, LANDING], [TAKE_OFF, LANDING]
    faults = [
        find_faults(*items, parameters={"MIS_TKO_LAND_REQ": requirement}) for items in missions
    ]
    assert "".join("r" if fault else "-" for fault in faults) == expected


@pytest.mark.parametrize(
    ("count", "expected"), [(500, []), (501, [WARNING]), (1000, [WARNING]), (1001, [HAZARD])]
)
def test_item_capacity(count, expected):
    assert [fault.severity for fault in find_faults(*[WAYPOINT] * count)] == expected


def test_fence_and_rally_capacity():
    circle = build_item(0, 0, 0, Command.FENCE_KEEP_IN_CIRCLE, (500, 0, 0, 0))
    point = build_rally_point(50, 0)
    assert find_faults(WAYPOINT, fence=[circle] * 64, rally_points=[point] * 32) == []
    fence, rally = find_faults(WAYPOINT, fence=[circle] * 65, rally_points=[point] * 33)
    assert "64 fence vertices and circles, got 65" in fence.message
    assert "32 rally points, got 33" in rally.message


@pytest.mark.parametrize(
    ("command", "x", "radius", "expected"),
    [
        (Command.FENCE_KEEP_IN_CIRCLE, 0, 98, [(1, REFUSAL)]),
        (Command.FENCE_KEEP_IN_CIRCLE, 0, 102, []),
        (Command.FENCE_KEEP_OUT_CIRCLE, 95, 10, [(1, REFUSAL)]),
        (Command.FENCE_KEEP_OUT_CIRCLE, 50, 10, []),  # PX4 does not check legs.
        (Command.FENCE_KEEP_IN_CIRCLE, 300, 10, [(None, HAZARD)]),  # It discards this shape.
    ],
)
def test_fence_feasibility(command, x, radius, expected):
    faults = find_faults(
        TAKE_OFF, WAYPOINT, fence=[build_item(x, 0, 0, command, (radius, 0, 0, 0))]
    )
    assert [(fault.item_index, fault.severity) for fault in faults] == expected


@pytest.mark.parametrize(("name", "limit"), [("GF_MAX_HOR_DIST", 99), ("GF_MAX_VER_DIST", 30)])
def test_fence_parameter_feasibility(name, limit):
    [fault] = find_faults(WAYPOINT, parameters={name: limit})
    assert name in fault.message
    assert find_faults(WAYPOINT, parameters={name: limit + 2}) == []


def test_only_an_accepted_change_of_home_is_a_model_gap():
    profile = Px4Profile()
    assert "DO_SET_HOME" in profile.find_model_gap(build_command(Command.SET_HOME, 1))
    assert profile.find_model_gap(build_command(Command.SET_HOME, 1, frame=3)) == ""


@pytest.mark.parametrize(
    ("start", "parameters", "expected"),
    [
        ((100, 0, 10), {}, 30),
        ((100, 0, 45), {}, 45),
        ((8, 0, 5), {}, 8),
        ((3, 0, 1), {}, 4),
        ((1, 0, 1), {}, 2),
        ((8, 0, 5), {"RTL_CONE_ANG": 0}, 30),
        ((20, 0, 5), {"RTL_MIN_DIST": 50}, 20),
    ],
)
def test_return_altitude(start, parameters, expected):
    returns = Px4Profile(parameters).plan_returns(np.array([start]), build_site(WAYPOINT))
    assert returns.altitudes == pytest.approx([expected])


def test_return_selects_a_nearer_rally_point_and_adds_its_altitude():
    rally_points = [build_rally_point(0, 9), build_rally_point(200, 0, 50)]
    starts = np.array([(0, 50, 20), (100.9, 0, 20), (101.1, 0, 20)])
    returns = Px4Profile().plan_returns(starts, build_site(WAYPOINT, rally_points=rally_points))
    assert returns.destination_indices.tolist() == [0, 0, 2]
    assert returns.altitudes == pytest.approx([30, 30, 80])


@pytest.mark.parametrize(("return_type", "expected"), [(0, [0, 0]), (1, [1, 1]), (3, [0, 1])])
def test_return_to_the_mission_landing(return_type, expected):
    starts, site = np.array([(20, 0, 20), (90, 0, 20)]), build_site(TAKE_OFF, WAYPOINT, LANDING)
    returns = Px4Profile({"RTL_TYPE": return_type}).plan_returns(starts, site)
    assert returns.destination_indices.tolist() == expected


def test_return_along_a_landing_sequence_is_refused():
    site = build_site(TAKE_OFF, build_command(189), WAYPOINT, LANDING)
    with pytest.raises(ValueError, match=r"RTL_TYPE 1 .* item 2"):
        Px4Profile({"RTL_TYPE": 1}).plan_returns(np.zeros((1, 3)), site)


def test_return_item_flies_at_the_return_altitude():
    legs = build_legs(TAKE_OFF, WAYPOINT, RETURN, rally_points=[build_rally_point(150, 0, 50)])
    assert legs[-2].kind is LegKind.RETURN
    assert np.array(legs[-2].points) == pytest.approx(
        np.array([(100, 0, 30), (100, 0, 80), (150, 0, 80)]), abs=0.01
    )
    assert contains_point(legs, (125, 0, 80))
    assert not contains_point(legs, (125, 0, 60))


@pytest.mark.parametrize("degrees", range(0, 181, 15))
def test_plain_level_corner_fits_the_detour_margin(degrees):
    x, y = 100 + 80 * math.cos(math.radians(degrees)), 80 * math.sin(math.radians(degrees))
    legs = build_legs(TAKE_OFF, WAYPOINT, build_item(x, y))
    for leg in legs[-2:]:
        [tube] = leg.corridor
        assert (tube.start, tube.end, tube.half_height) == (*leg.points, 0)
        assert tube.radius + Px4Profile.horizontal_tolerance <= 3


def test_acceptance_radius_cuts_the_corner_unless_a_plain_waypoint_precedes_it():
    wide = (0, 60, 0, math.nan)
    corner, end = build_item(200, 0, params=wide), build_item(200, 200, params=wide)
    assert contains_point(build_legs(TAKE_OFF, corner, end), (175, 25, 30))
    assert not contains_point(build_legs(TAKE_OFF, build_item(200, 0), corner, end), (195, 10, 30))


def test_speed_follows_the_parameters_and_the_items():
    items = [TAKE_OFF, WAYPOINT]
    for index, (speed_type, speed) in enumerate([(2, 7), (1, 20), (1, -1)]):
        items += [build_command(Command.CHANGE_SPEED, speed_type, speed), build_item(0, 50 * index)]
    legs = build_legs(*items, parameters={"MPC_XY_CRUISE": 4}, speed=9)
    assert [leg.speed for leg in legs[-4:]] == [4, 7, 12, 4]


def test_loiter_to_altitude_may_climb_anywhere_only_while_home_is_corrected():
    loiter = build_item(1300, 0, 80, Command.LOITER_TO_ALTITUDE)
    early_legs = build_legs(TAKE_OFF, WAYPOINT, loiter)
    assert contains_point(early_legs, (110, 0, 80))
    late_legs = build_legs(TAKE_OFF, build_item(1000, 0), loiter)
    assert contains_point(late_legs, (1200, 0, 30))
    assert not contains_point(late_legs, (1010, 0, 80))


def test_tangent_exit_flies_to_the_loiter_circle():
    loiter = build_item(100, 0, 30, Command.LOITER_TO_ALTITUDE, (0, 50, 0, 1))
    legs = build_legs(TAKE_OFF, loiter, build_item(200, 0))
    assert contains_point(legs, (125, 43.3, 30))
    assert not contains_point(legs, (125, -43.3, 30))
    assert not contains_point(build_legs(TAKE_OFF, loiter, build_item(120, 0)), (150, 0, 30))


def test_vehicle_leaves_an_intermediate_landing_on_a_slope():
    legs = build_legs(TAKE_OFF, build_item(60, 0, 0, Command.LAND), build_item(260, 0, 40))
    assert contains_point(legs, (160, 0, 20))
    assert not contains_point(legs, (160, 0, 40))


def test_delay_descends_only_while_home_is_corrected():
    delay, end = build_command(Command.DELAY, 8), build_item(1000, 100)
    for x, is_early in ((100, True), (1000, False)):
        items = TAKE_OFF, build_item(x, 0), delay, end
        assert contains_point(build_legs(*items), (x, 0, 30 - 8 * 1.5)) == is_early
        assert [fault.severity for fault in find_faults(*items)] == [WARNING] * is_early


@pytest.mark.parametrize("last_items", [(), (LANDING,)])
def test_delay_before_a_landing_or_the_end_is_a_hazard(last_items):
    [fault] = find_faults(TAKE_OFF, build_command(Command.DELAY, 2), *last_items)
    assert fault.severity is HAZARD
    assert "to the ground" in fault.message


def test_only_an_intermediate_landing_drifts_back_along_its_leg():
    items = TAKE_OFF, build_item(100, 0, 0, Command.LAND), build_item(0, 20)
    assert contains_point(build_legs(*items), (75, 0, 0))
    assert not contains_point(build_legs(*items[:2]), (75, 0, 0))
    assert [(fault.item_index, fault.severity) for fault in find_faults(*items)] == [(1, WARNING)]


def test_extreme_parameters_give_finite_connected_legs():
    rng, values = random.Random(0), (0, 0, 1, -1, 1e-9, 50, 1e6, math.nan)
    for _ in range(100):
        items = [TAKE_OFF]
        for command in rng.choices((16, 17, 19, 20, 21, 22, 31, 93, 178, 4501), k=6):
            x, y, z = (rng.choice((0, 1, 100)) for _ in range(3))
            items.append(build_item(x, y, z, command, tuple(rng.choices(values, k=4))))
        legs = build_legs(*items)
        assert all(leg.points[-1] == next_leg.points[0] for leg, next_leg in pairwise(legs))
        rows = [(*tube.start, *tube.end, *tube[2:]) for leg in legs for tube in leg.corridor]
        assert np.isfinite(rows).all()
        assert all(leg.corridor and leg.speed > 0 for leg in legs)


def test_hull_cover_holds_every_convex_combination_within_its_altitudes():
    rng = np.random.default_rng(0)
    for _ in range(25):
        points = rng.uniform(0, 1, (rng.integers(2, 6), 3)) * rng.choice([0, 3, 60], 3)
        tubes = cover_hull([tuple(point) for point in points.tolist()], 0.0)
        samples = rng.dirichlet(np.full(len(points), 0.4), 20) @ points
        assert compute_excesses(tubes, *samples).max() < 0.01
        for tube in tubes:
            low, high = sorted((tube.start[2], tube.end[2]))
            assert low - tube.half_height > points[:, 2].min() - 1e-5
            assert high + tube.half_height < points[:, 2].max() + 1e-5


def test_clipped_tube_keeps_every_point_within_the_altitudes():
    rng = random.Random(0)
    for _ in range(25):
        rise, half_height = rng.uniform(0, 20), rng.uniform(0, 5)
        tubes = clip_tube(Tube((0, 0, rise), (50, 0, 0), 1, half_height), 0, rise)
        points = [
            (50 * (1 - fraction), 0, min(max(rise * fraction + offset, 0), rise))
            for fraction in np.linspace(0, 1, 9)
            for offset in (-half_height, half_height)
        ]
        assert compute_excesses(tubes, *points).max() < 0.01
        assert compute_excesses(tubes, (0, 0, rise + 0.1), (50, 0, -0.1)).min() > 0
