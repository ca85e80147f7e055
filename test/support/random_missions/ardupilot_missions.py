"""Random ArduCopter missions, drawn from every supported item without consulting the profile."""

import math
import random

from support.mission_builders import ARDUPILOT, build_command, build_plan, convert_to_lat_lon
from support.random_missions.campaign import Case

WAYPOINT, LOITER_UNLIMITED, LOITER_TURNS, LOITER_TIME, RETURN, LAND, TAKE_OFF = range(16, 23)
LOITER_TO_ALTITUDE, ARC, SPLINE, VTOL_TAKE_OFF, VTOL_LAND, DELAY, PAYLOAD = (
    31,
    36,
    82,
    84,
    85,
    93,
    94,
)
JUMP, CHANGE_SPEED, SET_HOME, TAG, JUMP_TO_TAG = 177, 178, 179, 600, 601
SEA_LEVEL, HOME, TERRAIN = 0, 3, 10
NAVIGATION_WEIGHTS = {WAYPOINT: 9, SPLINE: 5, ARC: 3, LOITER_TURNS: 2, LOITER_TIME: 1.5}
NAVIGATION_WEIGHTS |= {LOITER_TO_ALTITUDE: 1.5, DELAY: 1, PAYLOAD: 0.5, TAKE_OFF: 0.3, LAND: 0.6}
PARAMETER_VALUES = {
    "WP_SPD": (4, 7, 13),
    "WP_ACC": (1.5, 3.5),
    "WP_JERK": (2, 4),
    "WP_RADIUS_M": (0.5, 4, 8),
    "WP_SPD_UP": (1.5, 4),
    "WP_SPD_DN": (1, 2.5),
    "WP_ACC_Z": (2,),
    "CIRCLE_RATE": (10, -30),
    "RTL_ALT_M": (0, 30, 45),
    "RTL_CLIMB_MIN_M": (5,),
    "RTL_CONE_SLOPE": (0, 0.5),
    "RTL_SPEED_MS": (5, 12),
    "RTL_ALT_TYPE": (1,),
    "RALLY_LIMIT_KM": (0, 0.06),
    "RALLY_INCL_HOME": (0,),
    "TERRAIN_SPACING": (30,),
}
# Conditions, and commands for cameras, servos and markers.
COMMANDS = ((112, 3), (114, 30), (115, 90, 30, 1), (206, 20), (183, 9, 1500), (197,), (189,))
COMMANDS += ((2000, 0, 2, 3), (205, -45), (218, 9, 2), (208, 0), (207, 0), (3000, 3))
UNSUPPORTED_COMMANDS = (4501, 530, 80, 34, 113, 176, 186, 196, 204, 214, 1001, 2003)
MAX_RANGE = 200  # Metres from home.


class MissionGenerator:
    """Appends items at a random walk's positions, in metres from home."""

    def __init__(self, seed):
        self.random = generator = random.Random(f"ardupilot {seed}")
        self.home = generator.choice(
            [(46.8, 8.2, 600.0), (-35.36, 149.16, 584.0), (61.2, -149.9, 30.0)]
        )
        self.items, self.parameters, self.hills = [], {}, ()
        self.x = self.y = self.length = self.altitude = 0.0
        self.height, self.frame = generator.uniform(10, 25), HOME
        if generator.random() < 0.2:
            self.hills = tuple(
                (*self.draw_position(300), generator.uniform(120, 250), generator.uniform(-20, 25))
                for _ in range(3)
            )
            self.frame = generator.choice([TERRAIN, TERRAIN, HOME])
        if generator.random() < 0.4:
            names = generator.sample(list(PARAMETER_VALUES), generator.randint(1, 5))
            self.parameters = {name: generator.choice(PARAMETER_VALUES[name]) for name in names}

    def draw_position(self, max_offset):
        return tuple(self.random.uniform(-max_offset, max_offset) for _ in range(2))

    def is_drawn(self, probability):
        return self.random.random() < probability

    def append_position(self, command, *params, may_be_zero=True):
        generator = self.random
        lat = lon = 0
        if not (may_be_zero and self.is_drawn(0.06)):
            for _ in range(100):
                angle, length = generator.uniform(0, math.tau), 20 * 8 ** generator.random()
                x, y = self.x + length * math.cos(angle), self.y + length * math.sin(angle)
                if math.hypot(x, y) < MAX_RANGE:
                    break
            lat, lon, self.length = *convert_to_lat_lon(x, y, self.home), length
            if command not in (TAKE_OFF, VTOL_TAKE_OFF):
                self.x, self.y = x, y
        if self.is_drawn(0.12):
            self.frame = generator.choice([HOME, HOME, SEA_LEVEL, TERRAIN])
        if self.is_drawn(0.4):
            self.height = min(max(self.height + generator.uniform(-12, 12), 10), 40)
        # Away from the terrain frame, every leg stays above the hills.
        altitude = self.height + (self.frame != TERRAIN) * self.compute_max_ground_height()
        altitude += (self.frame == SEA_LEVEL) * self.home[2]
        self.altitude = altitude
        keeps_altitude = command not in (TAKE_OFF, VTOL_TAKE_OFF, LOITER_TO_ALTITUDE)
        if keeps_altitude and not self.hills and self.is_drawn(0.7 if command == LAND else 0.08):
            altitude = 0
        params = [*params, 0, 0, 0, 0][:4]
        item = build_command(command, *params, lat, lon, round(altitude, 1))
        self.items.append(item | {"frame": self.frame})

    def compute_max_ground_height(self):
        case = Case({}, {}, hills=self.hills)
        offsets = range(-250, 251, 50)
        return max(float(case.compute_ground_height(x, y)) for x in offsets for y in offsets)

    def append_navigation(self):
        generator = self.random
        (command,) = generator.choices(list(NAVIGATION_WEIGHTS), list(NAVIGATION_WEIGHTS.values()))
        if command in (WAYPOINT, SPLINE):
            hold_time = generator.choice([0] * 8 + [0.5, 2])
            self.append_position(command, hold_time, generator.choice([0, 0, 15]))
        elif command == ARC:
            degrees = generator.choice([-1, 1]) * generator.choice([30, 90, 135.5, 180, 230])
            self.append_position(ARC, degrees)
        elif command == LOITER_TURNS:
            radius = generator.choice([-1, 1]) * generator.choice([0, 4, 10, 15.7, 20, 30])
            self.append_position(command, generator.choice([0.25, 0.6, 1, 1, 1.5, 2]), 0, radius)
        elif command == DELAY:
            time_of_day = generator.choice([(0, 0, 0), (-1, -1, -1)])
            last = next(item for item in reversed(self.items) if item["command"] <= PAYLOAD)
            if last["command"] == SPLINE and any(
                time_of_day
            ):  # It dives, so keep it off the ground.
                last["params"][6] = round(self.altitude + 0.8 * self.length)
            self.items.append(build_command(DELAY, 3, *time_of_day))
        elif command == LAND:
            self.append_landing()
            if self.is_drawn(0.9):
                self.parameters["MIS_OPTIONS"] = generator.choice([4, 4, 4, 12, 0])
                self.items += [build_command(DELAY, 2)] * self.is_drawn(0.3)
                self.append_position(TAKE_OFF)
        else:
            self.append_position(command, generator.choice([0, 4]), generator.choice([0, 20]))

    def append_landing(self):
        if self.is_drawn(0.55):
            self.items.append(build_command(RETURN))
        else:
            if self.hills:  # The approach is level in the landing's frame.
                self.frame = self.items[-1]["frame"] if self.items[-1]["frame"] != 2 else TERRAIN
            self.append_position(VTOL_LAND if self.is_drawn(0.1) else LAND)

    def append_command(self):
        generator = self.random
        if self.is_drawn(0.5):
            speed_type = generator.choice([0, 1, 1, 2, 3])
            speed = generator.choice([-1, 3, 6, 8, 12] if speed_type < 2 else [1, 2.2])
            self.items.append(build_command(CHANGE_SPEED, speed_type, speed, -1))
        else:
            self.items.append(build_command(*generator.choice(COMMANDS)))

    def append_loop(self):
        is_tagged, repeat_count = self.is_drawn(0.35), self.random.choice([-1, 0, 1, 1, 2])
        target_number = len(self.items) + 1
        self.items += [build_command(TAG, 7)] * is_tagged
        for _ in range(2):
            self.append_position(
                self.random.choice([WAYPOINT, WAYPOINT, SPLINE]), may_be_zero=False
            )
        self.items[-1]["params"][0] = self.random.choice([0, 1])
        jump = (JUMP_TO_TAG, 7) if is_tagged else (JUMP, target_number)
        self.items.append(build_command(*jump, repeat_count))

    def add_defect(self, plan):
        """Add a defect that ArduCopter may refuse, or a similar one that it accepts."""
        generator, items = self.random, self.items
        item = generator.choice(
            [item for item in items if item["command"] not in (JUMP, JUMP_TO_TAG, TAG)]
        )
        kind = generator.randrange(10)
        if kind == 0:
            items.append(build_command(generator.choice([*UNSUPPORTED_COMMANDS, 193, 210, 531])))
        elif kind in (1, 2):
            item["params"][generator.choice([0, 1, 2, 3, 3, 3])] = None
        elif kind == 3:
            take_off = next(item for item in items if item["command"] in (TAKE_OFF, VTOL_TAKE_OFF))
            take_off["command"] = generator.choice([WAYPOINT, 189])
        elif kind == 4:
            self.append_position(WAYPOINT, generator.choice([-1, 70_000, 0.9]))
        elif kind == 5:
            self.parameters["ARMING_MIS_ITEMS"] = generator.choice([1, 4, 8, 32, 64])
        elif kind == 6:
            self.parameters["TERRAIN_ENABLE"] = 0
            self.hills = ()  # The simulator's ground comes from the autopilot's terrain data.
        elif kind == 7:
            # Any count between these depends on the board, so the audit only warns about it.
            count = generator.choice([649, 1306]) - len(items)
            items += [build_command(183, 9, 1500) for _ in range(count)]
        elif kind == 8:
            point = [*convert_to_lat_lon(*self.draw_position(150), self.home), 20]
            plan["rallyPoints"]["points"] = [point] * generator.choice([46, 47])
        else:
            self.parameters |= {"FENCE_ENABLE": generator.choice([0, 1, 1]), "FENCE_TYPE": 4}
            self.add_fence_circle(plan, 0, 0, 900, is_inclusion=self.is_drawn(0.4))

    def add_fence_circle(self, plan, x, y, radius, *, is_inclusion):
        circle = {"center": list(convert_to_lat_lon(x, y, self.home)), "radius": radius}
        plan["geoFence"]["circles"].append(
            {"circle": circle, "inclusion": is_inclusion, "version": 1}
        )

    def generate_case(self):
        generator = self.random
        self.items += [build_command(SET_HOME, 1)] * self.is_drawn(0.05)
        self.items += [build_command(DELAY, 1)] * self.is_drawn(0.05)
        self.append_position(VTOL_TAKE_OFF if self.is_drawn(0.05) else TAKE_OFF)
        self.append_position(generator.choice([WAYPOINT, WAYPOINT, SPLINE]), may_be_zero=False)
        step_count = generator.randint(3, 6)
        loop_step = generator.randrange(step_count) if self.is_drawn(0.2) else None
        for step in range(step_count):
            while self.is_drawn(0.25):
                self.append_command()
            if step == loop_step:
                self.append_loop()
            else:
                self.append_navigation()
        if self.is_drawn(0.8):
            self.append_landing()
        elif self.is_drawn(0.5):
            self.append_position(LOITER_UNLIMITED)
        plan = build_plan(home=self.home)
        plan["rallyPoints"]["points"] = [
            [*convert_to_lat_lon(*self.draw_position(200), self.home), generator.uniform(0, 50)]
            for _ in range(generator.choice([0, 0, 1, 3]))
        ]
        if self.hills:
            self.parameters["RTL_ALT_M"] = round(self.compute_max_ground_height() + 15)
            self.parameters["RTL_CONE_SLOPE"] = 3
        elif self.is_drawn(0.12):
            # The ceiling caps the return, and excludes the higher rally points.
            self.parameters |= {"FENCE_ENABLE": 1, "FENCE_TYPE": 1, "FENCE_ALT_MAX": 48}
            self.parameters |= {"RTL_ALT_M": 60, "FENCE_ACTION": 0}
        if self.is_drawn(1 / 6):
            self.add_defect(plan)
        plan["mission"] = build_plan(
            *map(dict, self.items), home=self.home, firmware_type=ARDUPILOT
        )["mission"]
        failsafe_time = round(generator.uniform(8, 110), 1) if self.is_drawn(0.27) else None
        return Case(plan, self.parameters, failsafe_time, self.hills)


def generate_case(seed):
    return MissionGenerator(seed).generate_case()
