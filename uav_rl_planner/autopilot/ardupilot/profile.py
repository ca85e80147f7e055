"""How ArduCopter flies a mission."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from uav_rl_planner.autopilot.ardupilot import commands, faults, returns
from uav_rl_planner.autopilot.ardupilot.legs import CopterLegBuilder
from uav_rl_planner.autopilot.ardupilot.parameters import (
    KEEP_JUMP_COUNTS,
    FenceType,
    parse_parameters,
)
from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.autopilot.mission_profile import (
    InterpretedItem,
    ItemBehaviour,
    MissionFault,
    Returns,
    Site,
)
from uav_rl_planner.formats.fence import build_home_limit_zones
from uav_rl_planner.formats.mission_item import MissionItem
from uav_rl_planner.world.schema import Position, VehicleLimits
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.zone import Zone


class ArduCopterProfile:
    """The MissionProfile of ArduCopter 4.7.

    `parameters` replace its defaults, and `return_height` (m) replaces RTL_ALT_M. The constructor
    raises ValueError for a value that cannot be modelled.
    """

    name = "ArduCopter"
    signature_parameters = frozenset(
        ("WP_SPD", "WPNAV_SPEED", "RTL_ALT", "RTL_ALT_M", "FENCE_ENABLE", "FRAME_CLASS")
    )
    horizontal_tolerance = 1.0
    vertical_tolerance = 1.0

    count_jump_repeats = staticmethod(commands.count_jump_repeats)
    find_model_gap = staticmethod(commands.find_model_gap)

    def __init__(
        self,
        parameters: Mapping[str, float] = MappingProxyType({}),
        return_height: float | None = None,
    ) -> None:
        has_former_name = "RTL_ALT" in parameters and "RTL_ALT_M" not in parameters
        self.return_height_parameter = "RTL_ALT (cm)" if has_former_name else "RTL_ALT_M"
        if return_height is not None:
            parameters = {**parameters, "RTL_ALT_M": return_height}
        self._parameters = parse_parameters(parameters)
        self.return_height = self._parameters.return_height
        self.resets_jump_counts = not int(self._parameters.mission_options or 0) & KEEP_JUMP_COUNTS

    def interpret_item(self, item: MissionItem) -> ItemBehaviour:
        """Return how ArduCopter executes `item`, which is not a jump."""
        return commands.interpret_item(item, self._parameters)

    def find_faults(self, site: Site) -> list[MissionFault]:
        """Return each reason for which ArduCopter would refuse or misread the mission."""
        return faults.find_faults(site, self._parameters)

    def build_limit_zones(self, home: Position) -> list[Zone]:
        """Return the zones for FENCE_RADIUS and FENCE_ALT_MAX, if they are enabled."""
        parameters = self._parameters
        radius = parameters.fence_radius * (FenceType.RADIUS in parameters.enabled_fences)
        height = parameters.fence_ceiling * (FenceType.CEILING in parameters.enabled_fences)
        return build_home_limit_zones(home, radius, height)

    def plan_returns(self, starts: Array, site: Site) -> Returns:
        """Return the failsafe return from each (x, y, z) in `starts`."""
        return returns.plan_returns(starts, site, self._parameters)

    def compute_return_margin(self, speed: float) -> float:
        """Return the metres by which braking from `speed` (m/s) may displace a failsafe return.

        It brakes along the tangent, which leaves the tightest arc by half the stopping distance.
        """
        return self._parameters.compute_stopping_distance(speed) / 2

    def build_legs(self, items: Sequence[InterpretedItem], site: Site) -> list[Leg]:
        """Return the legs of a flight that starts on the ground. Raises ValueError."""
        return CopterLegBuilder(site, self._parameters).build_legs(items)

    def create_default_limits(self, speed: float) -> VehicleLimits:
        """Return the limits at a cruise `speed` (m/s)."""
        return VehicleLimits(speed=speed, max_acceleration=self._parameters.acceleration)
