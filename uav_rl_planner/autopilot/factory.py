"""Select the implementation of the autopilot interfaces."""

from collections.abc import Mapping

from uav_rl_planner.autopilot.ardupilot.profile import ArduCopterProfile
from uav_rl_planner.autopilot.interface import AutopilotLink, Telemetry
from uav_rl_planner.autopilot.mission_profile import MissionProfile
from uav_rl_planner.autopilot.px4.profile import Px4Profile
from uav_rl_planner.formats.mission import AutopilotName
from uav_rl_planner.world.scenario import Scenario

PROFILE_TYPES: dict[AutopilotName, type[Px4Profile | ArduCopterProfile]] = {
    "px4": Px4Profile,
    "ardupilot": ArduCopterProfile,
}


def create_profile(
    autopilot: AutopilotName, parameters: Mapping[str, float], return_height: float | None = None
) -> MissionProfile:
    """Return the profile with which a mission file is audited. Raises ValueError.

    `parameters` replace the defaults, and `return_height` (m) replaces its parameter.
    """
    for name, profile_type in PROFILE_TYPES.items():
        matches = sorted(parameters.keys() & profile_type.signature_parameters)
        if matches and name != autopilot:
            raise ValueError(
                f"has {matches[0]}, a parameter of {profile_type.name}, but the mission is for "
                f"{PROFILE_TYPES[autopilot].name}; pass --autopilot {name} if that will fly it"
            )
    return PROFILE_TYPES[autopilot](parameters, return_height)


def create_link(
    url: str, system_id: int, telemetry: Telemetry, scenario: Scenario
) -> AutopilotLink:
    """Open a link to PX4 that updates `telemetry`. Raises InputError if `url` cannot be opened."""
    # Imported here, since the mission audit must work without MAVSDK.
    from uav_rl_planner.autopilot.px4.link import Px4Link

    return Px4Link(url, system_id, telemetry, scenario)
