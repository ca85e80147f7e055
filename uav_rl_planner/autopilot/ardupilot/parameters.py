"""The ArduCopter parameters that decide how it flies a mission."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntFlag
from typing import NamedTuple


class FenceType(IntFlag):
    """The bits of FENCE_TYPE."""

    CEILING = 1
    RADIUS = 2
    SHAPES = 4
    FLOOR = 8


CONTINUE_AFTER_LANDING, KEEP_JUMP_COUNTS = 4, 8  # Bits of MIS_OPTIONS.
UNITE_INCLUSIONS = 2  # A bit of FENCE_OPTIONS.
DEFAULT_ACCELERATION = 2.5  # m/s².


class CopterParameters(NamedTuple):
    """Parameter values in metres, seconds and degrees, with ArduCopter's defaults."""

    speed: float = 10.0
    climb_speed: float = 2.5
    descent_speed: float = 1.5
    acceleration: float = DEFAULT_ACCELERATION
    vertical_acceleration: float = 1.0
    jerk: float = 1.0
    position_gain: float = 1.0
    acceptance_radius: float = 2.0
    circle_rate: float = 20.0  # Clockwise.
    terrain_enabled: float = 1
    terrain_spacing: float = 100.0
    terrain_margin: float = 10.0
    max_terrain_offset: float = 30.0
    rangefinder_type: float = 0
    return_height: float = 15.0
    final_return_height: float = 0.0
    min_return_climb: float = 0.0
    return_speed: float = 0.0
    return_follows_terrain: float = 0
    cone_slope: float = 3.0
    rally_limit: float = 300.0
    rally_includes_home: float = 1
    fence_enabled: float = 0
    fence_auto_enabled: float = 0
    fence_type: float = 7
    fence_options: float = 0
    fence_radius: float = 300.0
    fence_ceiling: float = 100.0
    fence_floor: float = -10.0
    fence_margin: float = 2.0
    mission_options: float | None = None  # None if the user's parameters do not state it.
    required_items: float = 0
    mission_file_size: float = 0
    fence_file_size: float = 0

    @property
    def enabled_fences(self) -> FenceType:
        """The fences that are enforced in flight."""
        is_enabled = self.fence_enabled or self.fence_auto_enabled
        return FenceType(int(self.fence_type) if is_enabled else 0)

    def compute_stopping_distance(self, speed: float) -> float:
        """Return the metres ahead at which the position controller stops from `speed` (m/s)."""
        gain, acceleration = self.position_gain, self.acceleration
        if speed < acceleration / gain:
            return speed / gain
        return acceleration / (2 * gain**2) + speed**2 / (2 * acceleration)


class ParameterDefinition(NamedTuple):
    """A field of CopterParameters, and the inclusive range that the model covers."""

    field: str
    minimum: float
    maximum: float
    centimetre_name: str = ""  # Releases before 4.7 use this name, and centimetres.


DEFINITIONS = {
    "WP_SPD": ParameterDefinition("speed", 0.1, 50, "WPNAV_SPEED"),
    "WP_SPD_UP": ParameterDefinition("climb_speed", 0.1, 50, "WPNAV_SPEED_UP"),
    "WP_SPD_DN": ParameterDefinition("descent_speed", 0.1, 50, "WPNAV_SPEED_DN"),
    "WP_ACC": ParameterDefinition("acceleration", 0, 50, "WPNAV_ACCEL"),
    "WP_ACC_Z": ParameterDefinition("vertical_acceleration", 0.1, 50, "WPNAV_ACCEL_Z"),
    "WP_JERK": ParameterDefinition("jerk", 0, 500),
    "WP_RADIUS_M": ParameterDefinition("acceptance_radius", 0, 200, "WPNAV_RADIUS"),
    "WP_TER_MARGIN": ParameterDefinition("terrain_margin", 0.1, 100),
    "PSC_NE_POS_P": ParameterDefinition("position_gain", 0.1, 10),
    "CIRCLE_RATE": ParameterDefinition("circle_rate", -360, 360),
    "TERRAIN_ENABLE": ParameterDefinition("terrain_enabled", 0, 1),
    "TERRAIN_SPACING": ParameterDefinition("terrain_spacing", 5, 1000),
    "TERRAIN_OFS_MAX": ParameterDefinition("max_terrain_offset", 0, 1000),
    "RNGFND1_TYPE": ParameterDefinition("rangefinder_type", 0, 255),
    "RTL_ALT_M": ParameterDefinition("return_height", 0, 80_000, "RTL_ALT"),
    "RTL_ALT_FINAL_M": ParameterDefinition("final_return_height", -1, 3000, "RTL_ALT_FINAL"),
    "RTL_CLIMB_MIN_M": ParameterDefinition("min_return_climb", 0, 3000, "RTL_CLIMB_MIN"),
    "RTL_SPEED_MS": ParameterDefinition("return_speed", 0, 50, "RTL_SPEED"),
    "RTL_ALT_TYPE": ParameterDefinition("return_follows_terrain", 0, 1),
    "RTL_CONE_SLOPE": ParameterDefinition("cone_slope", 0, 1000),
    "RALLY_LIMIT_KM": ParameterDefinition("rally_limit", 0, 100_000),
    "RALLY_INCL_HOME": ParameterDefinition("rally_includes_home", 0, 1),
    "FENCE_ENABLE": ParameterDefinition("fence_enabled", 0, 1),
    "FENCE_AUTOENABLE": ParameterDefinition("fence_auto_enabled", 0, 3),
    "FENCE_TYPE": ParameterDefinition("fence_type", 0, 15),
    "FENCE_OPTIONS": ParameterDefinition("fence_options", 0, 65_535),
    "FENCE_RADIUS": ParameterDefinition("fence_radius", 0, 1_000_000),
    "FENCE_ALT_MAX": ParameterDefinition("fence_ceiling", 0, 80_000),
    "FENCE_ALT_MIN": ParameterDefinition("fence_floor", -100, 80_000),
    "FENCE_MARGIN": ParameterDefinition("fence_margin", 0, 1000),
    "MIS_OPTIONS": ParameterDefinition("mission_options", 0, 65_535),
    "ARMING_MIS_ITEMS": ParameterDefinition("required_items", 0, 127),
    "BRD_SD_MISSION": ParameterDefinition("mission_file_size", 0, 64),
    "BRD_SD_FENCE": ParameterDefinition("fence_file_size", 0, 64),
}
# The names before 4.7 of parameters whose unit is unchanged.
FORMER_NAMES = {
    "WP_JERK": "WPNAV_JERK",
    "WP_TER_MARGIN": "WPNAV_TER_MARGIN",
    "PSC_NE_POS_P": "PSC_POSXY_P",
}
FENCE_FRAME_PARAMETERS = {
    "FENCE_ALT_MAX_TP": FenceType.CEILING,
    "FENCE_ALT_MIN_TP": FenceType.FLOOR,
}
ABOVE_HOME = 1  # The default of those two parameters.


def parse_parameters(values: Mapping[str, float]) -> CopterParameters:
    """Return the defaults, replaced by `values` under ArduCopter's names. Raises ValueError."""
    fields: dict[str, float] = {}
    for name, (field, minimum, maximum, centimetre_name) in DEFINITIONS.items():
        # The current name is last, so it overrides the former one.
        for key, scale in ((centimetre_name, 100), (FORMER_NAMES.get(name, ""), 1), (name, 1)):
            if key not in values:
                continue
            if not minimum * scale <= values[key] <= maximum * scale:
                raise ValueError(
                    f"{key}: expected a value from {minimum * scale:g} to {maximum * scale:g}, "
                    f"got {values[key]:g}"
                )
            fields[field] = values[key] / scale
    if "rally_limit" in fields:
        fields["rally_limit"] *= 1000
    parameters = CopterParameters(**fields)
    _validate_support(values, parameters)
    acceleration = parameters.acceleration or DEFAULT_ACCELERATION
    return parameters._replace(
        acceleration=acceleration,
        jerk=parameters.jerk or acceleration,
    )


def _validate_support(values: Mapping[str, float], parameters: CopterParameters) -> None:
    if planner_type := values.get("OA_TYPE", 0):
        raise ValueError(
            f"OA_TYPE: expected 0, got {planner_type:g}; "
            "the path of ArduCopter's own obstacle avoidance cannot be checked"
        )
    if not parameters.circle_rate:
        raise ValueError("CIRCLE_RATE: expected a value other than 0, at which no circle ends")
    for name, fence_type in FENCE_FRAME_PARAMETERS.items():
        frame = values.get(name, ABOVE_HOME)
        if frame != ABOVE_HOME and fence_type in parameters.enabled_fences:
            raise ValueError(f"{name}: expected {ABOVE_HOME} (above home), got {frame:g}")
