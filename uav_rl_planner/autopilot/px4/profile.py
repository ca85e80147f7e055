"""How a PX4 multicopter executes mission items, and what its parameters mean."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from types import MappingProxyType

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.autopilot.interface import Airframe
from uav_rl_planner.autopilot.mission_profile import (
    InterpretedItem,
    ItemAction,
    ItemBehaviour,
    MissionFault,
    Returns,
    Site,
)
from uav_rl_planner.autopilot.px4 import faults, guidance, legs, mission_builder, returns
from uav_rl_planner.autopilot.px4.commands import LAND_START, PAYLOAD_COMMANDS
from uav_rl_planner.autopilot.px4.parameters import parse_parameters
from uav_rl_planner.formats.fence import build_home_limit_zones
from uav_rl_planner.formats.mission_item import (
    POSITION_COMMANDS,
    Command,
    MissionItem,
    format_command_name,
)
from uav_rl_planner.world.schema import Position, Px4MulticopterLimits, VehicleLimits
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.zone import Zone

LIMIT_PARAMETERS = {
    "MPC_XY_CRUISE": "speed",
    "MPC_ACC_HOR": "max_acceleration",
    "MPC_JERK_AUTO": "max_jerk",
    "MPC_Z_V_AUTO_UP": "climb_speed",
    "MPC_Z_V_AUTO_DN": "descent_speed",
    "MPC_XY_TRAJ_P": "corner_gain",
}
FLOAT_PARAMETERS = (*LIMIT_PARAMETERS, "MPC_XY_VEL_MAX", "GF_MAX_HOR_DIST", "GF_MAX_VER_DIST")
INTEGER_PARAMETERS = ("MIS_TKO_LAND_REQ", "MPC_YAW_MODE", "TRIG_MODE")
OPTIONAL_PARAMETERS = ("TRIG_MODE",)  # Some boards lack it; it then reads as 0.
TAKE_OFF_AND_LANDING_OPTIONAL = (0, 4)  # Values of MIS_TKO_LAND_REQ.
YAW_FIRST = 4  # A value of MPC_YAW_MODE.

NEGATIVE_JUMP_REPEATS = 2
HOLD_COMMANDS = (Command.WAYPOINT, Command.LOITER_TIME)
HEADING_COMMANDS = (*HOLD_COMMANDS, Command.LOITER_UNLIMITED, Command.LAND)


class Px4Profile:
    """The AutopilotProfile of a PX4 multicopter."""

    name = "PX4"
    parameter_names: Sequence[str] = (*FLOAT_PARAMETERS, *INTEGER_PARAMETERS)
    relayable_commands: Container[int] = PAYLOAD_COMMANDS

    select_remaining_vertices = staticmethod(mission_builder.select_remaining_vertices)
    build_mission = staticmethod(mission_builder.build_mission)
    is_generated_mission = staticmethod(mission_builder.is_generated_mission)

    signature_parameters = frozenset(
        ("MPC_XY_CRUISE", "NAV_ACC_RAD", "RTL_RETURN_ALT", "SYS_AUTOSTART")
    )
    return_height_parameter = "RTL_RETURN_ALT"
    horizontal_tolerance, vertical_tolerance = 2.0, guidance.DEFAULT_VERTICAL_TOLERANCE
    resets_jump_counts = False

    def __init__(
        self,
        parameters: Mapping[str, float] = MappingProxyType({}),
        return_height: float | None = None,
    ) -> None:
        """Take `parameters` by PX4's names, and `return_height` in metres. Raises ValueError."""
        overrides = {} if return_height is None else {self.return_height_parameter: return_height}
        self._parameters = parse_parameters({**parameters, **overrides})
        self.return_height = self._parameters.return_height
        self.vertical_tolerance = guidance.compute_vertical_tolerance(self._parameters)

    def interpret_item(self, item: MissionItem) -> ItemBehaviour:
        """Return how PX4 executes `item`. It flies level to a landing's position, then descends."""
        command, params = item.command, item.params
        has_heading = command in HEADING_COMMANDS and math.isfinite(params[3])
        heading = params[3] % 360 if has_heading else None
        if command == Command.LAND:
            return ItemBehaviour(ItemAction.LAND, item.has_coordinates, heading=heading)
        if command in POSITION_COMMANDS:
            hold_time = params[0] if command in HOLD_COMMANDS and params[0] > 0 else 0.0
            return ItemBehaviour(
                ItemAction.TAKE_OFF if command == Command.TAKEOFF else ItemAction.WAYPOINT,
                uses_coordinates=item.has_coordinates,
                uses_altitude=True,
                hold_time=math.inf if command == Command.LOITER_UNLIMITED else hold_time,
                heading=heading,
            )
        if command == Command.GATE:
            return ItemBehaviour(ItemAction.GATE, item.has_coordinates)
        if command == Command.RETURN_TO_LAUNCH:
            return ItemBehaviour(ItemAction.RETURN)
        if command in (Command.DELAY, Command.CONDITION_DELAY):
            return ItemBehaviour(ItemAction.DELAY, hold_time=max(params[0], 0.0))
        return ItemBehaviour(ItemAction.MARKER if command == LAND_START else ItemAction.COMMAND)

    def count_jump_repeats(self, item: MissionItem) -> float:
        """Return how many times the jump `item` is taken.

        A negative count is 0 on a flight controller and 65,535 in SITL, so the loop and the
        items after it must both be checked.
        """
        return item.params[1] if item.params[1] > -1 else NEGATIVE_JUMP_REPEATS

    def find_model_gap(self, item: MissionItem) -> str:
        """Return why the path of an accepted item cannot be bounded, or ""."""
        if item.command == Command.SET_HOME and not faults.find_refusal(item):
            return (
                f"{format_command_name(item.command)} cannot be checked, since it changes later "
                "altitudes and returns; expected a mission that keeps its home"
            )
        return ""

    def find_faults(self, site: Site) -> list[MissionFault]:
        """Return each reason for which the autopilot would refuse or misread the mission."""
        return faults.find_faults(site, self._parameters)

    def build_limit_zones(self, home: Position) -> list[Zone]:
        """Return the fences that GF_MAX_HOR_DIST and GF_MAX_VER_DIST set."""
        parameters = self._parameters
        return build_home_limit_zones(home, parameters.fence_distance, parameters.fence_height)

    def compute_return_margin(self, speed: float) -> float:
        """Return the metres by which braking from `speed` (m/s) may displace a failsafe return."""
        return 2 * guidance.compute_tracking_margin(self._parameters, speed)

    def plan_returns(self, starts: Array, site: Site) -> Returns:
        """Return the failsafe return from each (x, y, z) in `starts`. Raises ValueError."""
        return returns.plan_returns(starts, site, self._parameters)

    def build_legs(self, items: Sequence[InterpretedItem], site: Site) -> list[Leg]:
        """Return the legs of a flight that starts on the ground, in the order flown."""
        return legs.build_legs(items, site, self._parameters)

    def create_default_limits(self, speed: float) -> VehicleLimits:
        """Return the limits under PX4's default parameters, at a cruise `speed` (m/s)."""
        return Px4MulticopterLimits(speed=speed)

    def parse_airframe(
        self, parameters: Mapping[str, float], configured: VehicleLimits
    ) -> Airframe:
        """Return the airframe; a `configured` speed replaces the cruise, up to MPC_XY_VEL_MAX."""
        limits = {field: round(parameters[name], 3) for name, field in LIMIT_PARAMETERS.items()}
        speed = configured.speed if "speed" in configured.model_fields_set else limits["speed"]
        limits["speed"] = min(speed, parameters["MPC_XY_VEL_MAX"])
        rejection_reason = ""
        if (requirement := parameters["MIS_TKO_LAND_REQ"]) not in TAKE_OFF_AND_LANDING_OPTIONAL:
            rejection_reason = (
                f"MIS_TKO_LAND_REQ {requirement:g} requires a take-off or landing in every "
                "mission; expected 0 or 4"
            )
        elif parameters["MPC_YAW_MODE"] == YAW_FIRST:
            rejection_reason = "MPC_YAW_MODE 4 stops the vehicle at every turn; set another value"
        return Airframe(
            limits,
            fence_distance=parameters["GF_MAX_HOR_DIST"],
            fence_height=parameters["GF_MAX_VER_DIST"],
            max_speed=parameters["MPC_XY_VEL_MAX"],
            rejection_reason=rejection_reason,
            has_camera_trigger=parameters["TRIG_MODE"] > 0,
        )
