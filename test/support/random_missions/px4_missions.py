"""Random missions for a PX4 multicopter. The generator is independent of the profile."""

import cmath
import math
import random

from support.mission_builders import build_command, build_plan, build_waypoint, convert_to_lat_lon
from support.random_missions.campaign import Case

WAYPOINT, LOITER_UNLIMITED, LOITER_TIME, RETURN, LAND, TAKEOFF = 16, 17, 19, 20, 21, 22
LOITER_TO_ALTITUDE, DELAY, JUMP, CHANGE_SPEED, LAND_START, GATE = 31, 93, 177, 178, 189, 4501
# Each command with its parameters, in MAV_FRAME_MISSION.
PAYLOAD_COMMANDS = (
    *((206, 10, 0, 1), (2000, 0, 0, 1), (2001,), (530, 0, 0), (205, -90), (2500,), (2501,)),
    *((197,), (201, 0), (211, 1, 0), (1000, -45, 0), (187, 0.5), (2003, 1), (214, 2000)),
)
PARAMETER_CHOICES = {
    "NAV_ACC_RAD": (0.5, 1.0, 3.0, 5.0, 10.0),
    "NAV_MC_ALT_RAD": (0.5, 2.0, 3.0),
    "NAV_LOITER_RAD": (25.0, 50.0),
    "MPC_XY_CRUISE": (3.0, 7.0, 9.0),
    "MPC_XY_VEL_MAX": (6.0, 8.0),
    "MPC_ACC_HOR": (2.0, 5.0),
    "MPC_JERK_AUTO": (2.0, 8.0),
    "MPC_XY_TRAJ_P": (0.3, 0.8),
    "MPC_Z_V_AUTO_UP": (1.5, 2.0),
    "MPC_Z_V_AUTO_DN": (1.0,),
    "RTL_RETURN_ALT": (15.0, 45.0, 60.0),
    "RTL_CONE_ANG": (0, 25, 80),
    "RTL_MIN_DIST": (5.0, 60.0),
    "RTL_LAND_DELAY": (3.0,),
    "RTL_TYPE": (1, 3),
}


def generate_case(seed):
    return MissionGenerator(seed).build_case()


class MissionGenerator:
    """Positions are complex numbers, in metres east and north of home."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.home = tuple(
            round(rng.uniform(*bounds), 4) for bounds in ((-55, 55), (-170, 170), (20, 900))
        )
        self.items, self.parameters, self.points = [], {}, [0j]
        self.polygons, self.circles, self.rally_points = [], [], []
        self.course, self.altitude = rng.uniform(0, math.tau), rng.uniform(12, 40)
        self.has_fixed_yaw = rng.random() < 0.2  # Mission Planner writes 0, not NaN.

    def build_case(self):
        rng = self.rng
        if rng.random() < 0.35:
            for name in rng.sample(sorted(PARAMETER_CHOICES), rng.randint(1, 5)):
                self.parameters[name] = rng.choice(PARAMETER_CHOICES[name])
        self._append_start()
        for _ in range(rng.randint(3, 6)):
            self._append_leg()
        if rng.random() < 0.15:
            self._append_jump()
        self._append_end()
        for _ in range(rng.choice((0, 0, 1, 3))):
            point = rng.choice(self.points) + cmath.rect(rng.uniform(3, 80), rng.uniform(0, 7))
            self.rally_points.append([*self._convert_point(point), rng.choice((0, 0, 5, 20))])
        if rng.random() < 1 / 6:
            rng.choice(
                (
                    *(self._insert_command, self._insert_command, self._change_frame),
                    *(self._change_take_off, self._add_fence, self._add_fence_limit),
                    *(self._require_items, self._fill_storage),
                )
            )()
        plan = build_plan(*self.items, home=self.home)
        plan["mission"]["hoverSpeed"] = 5
        plan["geoFence"] |= {"polygons": self.polygons, "circles": self.circles}
        plan["rallyPoints"]["points"] = self.rally_points
        return Case(plan, self.parameters, rng.uniform(15, 110) if rng.random() < 0.25 else None)

    def _convert_point(self, point):
        return list(convert_to_lat_lon(point.real, point.imag, self.home))

    def _build_position_item(self, command, point, altitude, *params):
        frame = 0 if self.rng.random() < 0.15 else 3
        altitude = round(altitude + self.home[2] * (frame == 0), 4)
        item = build_waypoint(point.real, point.imag, altitude, command, frame, self.home)
        if self.has_fixed_yaw:
            item["params"][3] = 0
        item["params"][: len(params)] = params
        return item

    def _append_position(self, command, point, altitude, *params):
        self.items.append(self._build_position_item(command, point, altitude, *params))
        self.points.append(point)

    def _draw_point(self, max_length=200):
        rng = self.rng
        self.course += rng.uniform(-math.pi, math.pi)
        length = (
            rng.uniform(0, 15) if rng.random() < 0.08 else 20 * (max_length / 20) ** rng.random()
        )
        return self.points[-1] + cmath.rect(length, self.course)

    def _draw_altitude(self):
        self.altitude = min(max(self.altitude + self.rng.uniform(-20, 25), 10), 70)

    def _append_start(self):
        rng = self.rng
        if rng.random() < 0.25:
            self._append_speed()
        if rng.random() < 0.85:
            point = self._draw_point(60) if rng.random() < 0.3 else 0j
            self._append_position(TAKEOFF, point, self.altitude)
        else:
            self._append_position(WAYPOINT, self._draw_point(), self.altitude)

    def _append_speed(self):
        speed = self.rng.choice((-1, 3, 4, 6, 7, 8, 10, 15))
        self.items.append(build_command(CHANGE_SPEED, self.rng.choice((0, 1, 1, 2)), speed, -1))

    def _append_leg(self):
        rng = self.rng
        if rng.random() < 0.15:
            self._append_speed()
        if rng.random() < 0.15:
            self.items.append(build_command(*rng.choice(PAYLOAD_COMMANDS)))
        if rng.random() < 0.03:
            self.items.append(self._build_position_item(195, self.points[-1] + 30j, 0))
        if rng.random() < 0.05:
            self.items.append(build_command(DELAY, rng.randint(1, 8), -1, -1, -1))
        # Under RTL_TYPE 1 and 3, the profile refuses a landing in mid-mission by name.
        if rng.random() < 0.04 and "RTL_TYPE" not in self.parameters:
            self._append_position(LAND, self._draw_point(), rng.choice((0, 0, 0, 10)))
            self._append_position(WAYPOINT, self._draw_point(100), self.altitude)
            return
        start, point = self.points[-1], self._draw_point()
        if rng.random() < 0.06:
            gate = start + (point - start) * complex(rng.uniform(0.1, 0.9), rng.uniform(-0.1, 0.1))
            self.items.append(self._build_position_item(GATE, gate, self.altitude, 0, 0, 0, 0))
        command = rng.choices((WAYPOINT, LOITER_TIME, LOITER_TO_ALTITUDE), (86, 8, 6))[0]
        if rng.random() < (0.8 if command == LOITER_TO_ALTITUDE else 0.35):
            self._draw_altitude()
        if command == LOITER_TO_ALTITUDE:
            params = rng.randint(0, 1), rng.choice((0, 5, 20, -20)), 0, rng.choice((0, 0, 1))
        elif command == LOITER_TIME:
            params = (
                rng.choice((0, 2, 5, 10)),
                0,
                rng.choice((0, 15, -15)),
                rng.choice((None, 0, 1)),
            )
        else:
            hold_time = rng.randint(1, 6) if rng.random() < 0.15 else 0
            params = hold_time, rng.choice((0.5, 1, 3, 5, 10, 20, 40)) if rng.random() < 0.2 else 0
        self._append_position(command, point, self.altitude, *params)

    def _append_jump(self):
        numbers = [
            number
            for number, item in enumerate(self.items, 1)
            if item["command"] in (WAYPOINT, TAKEOFF, CHANGE_SPEED)
        ]
        repeat_count = self.rng.choice((0, 1, 1, 1, 2, -1))
        self.items.append(build_command(JUMP, self.rng.choice(numbers[-4:]), repeat_count))

    def _append_end(self):
        command = self.rng.choices((RETURN, LAND, WAYPOINT, LOITER_UNLIMITED), (5, 3, 1, 1))[0]
        if command == RETURN:
            self.items.append(build_command(RETURN))
            return
        if command == LAND and self.rng.random() < 0.2:
            self.items.append(build_command(LAND_START))
        self._append_position(command, self._draw_point(), self.altitude * (command != LAND))

    # Each of the following adds a defect, or a near miss that PX4 accepts.

    def _insert_command(self):
        rng, point = self.rng, self.points[-1] + 20
        item = rng.choice(
            [
                *(
                    self._build_position_item(command, point, self.altitude, 1, 0, 10)
                    for command in (18, 36, 82, 84, 85, 94, TAKEOFF)
                ),
                *(
                    build_command(*command)
                    for command in (
                        *((112, 2), (114, 10), (115, 90), (183, 9, 1500), (531, 1, 1), (600, 1)),
                        *((3000, 3), (201, 1), (201, 3), (80, 0), (400, 1), (532, 1, 1), (196,)),
                    )
                ),
                *(self._build_position_item(201, point, 0, mode) for mode in (1, 3)),
            ]
        )
        self.items.insert(rng.randint(0, len(self.items) - 1) if self._has_no_jump() else -1, item)

    def _has_no_jump(self):
        return all(item["command"] != JUMP for item in self.items)

    def _change_frame(self):
        item = self.rng.choice(self.items)
        frames = {0: (5, 10), 2: (0, 3), 3: (6, 10, 11)}[item["frame"]]
        item["frame"] = self.rng.choice(frames)

    def _change_take_off(self):
        rng = self.rng
        first_items = rng.choice(
            [
                [self._build_position_item(TAKEOFF, 0j, rng.choice((-2, -5, 3)))],
                [self._build_position_item(LAND, 0j, 0)],
                *([build_command(*command)] for command in ((211, 1, 0), (187, 1), (206, 5))),
                [build_command(DELAY, 2, -1, -1, -1)],
            ]
        )
        for item in self.items:
            if item["command"] == JUMP:
                item["params"][0] += 1
        self.items[:0] = first_items

    def _draw_extent(self, extent):
        """Return a limit just below `extent`, or one with a margin for the flown track."""
        return round(extent + self.rng.choice((-3, 25)), 1)

    def _add_fence(self):
        rng, farthest = self.rng, max(self.points, key=abs)
        self.parameters["GF_ACTION"] = 1  # Warn only, so that a breach does not change the track.
        is_inclusion = rng.random() < 0.6
        centre = 0j if is_inclusion else farthest * (1 + 10 / abs(farthest))
        radius = self._draw_extent(abs(farthest)) if is_inclusion else rng.choice((7, 13))
        if rng.random() < 0.5:
            circle = {"center": self._convert_point(centre), "radius": radius}
            self.circles.append({"circle": circle, "inclusion": is_inclusion, "version": 1})
        else:
            self._add_polygon(centre, radius * farthest / abs(farthest), 6, is_inclusion)

    def _add_polygon(self, centre, offset, vertex_count, is_inclusion):
        vertices = [
            self._convert_point(centre + offset * cmath.rect(1, math.tau * index / vertex_count))
            for index in range(vertex_count)
        ]
        self.polygons.append({"polygon": vertices, "inclusion": is_inclusion, "version": 1})

    def _add_fence_limit(self):
        self.parameters["GF_ACTION"] = 1
        if self.rng.random() < 0.5:
            self.parameters["GF_MAX_HOR_DIST"] = self._draw_extent(max(map(abs, self.points)))
        else:
            heights = [
                item["params"][6] - self.home[2] * (item["frame"] == 0) for item in self.items
            ]
            self.parameters["GF_MAX_VER_DIST"] = self._draw_extent(max(heights))

    def _require_items(self):
        self.parameters["MIS_TKO_LAND_REQ"] = self.rng.randint(1, 5)

    def _fill_storage(self):
        excess_count = self.rng.randint(0, 1)
        if self.rng.random() < 0.5:
            self._add_polygon(0j, 2000, 64 + excess_count, is_inclusion=True)
        else:
            self.rally_points = [
                [*self._convert_point(cmath.rect(150, index)), 0]
                for index in range(32 + excess_count)
            ]
