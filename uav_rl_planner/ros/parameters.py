"""The nodes' parameters. The files in config/ list them with their defaults."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from uav_rl_planner.bridge.settings import BridgeSettings
from uav_rl_planner.errors import InputError
from uav_rl_planner.flight.supervisor import DEFAULT_LATENCY
from uav_rl_planner.world.dem_sources import parse_dem, resolve_sources
from uav_rl_planner.world.onboard import compute_onboard_limits
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import (
    WAYPOINT_RADIUS,
    NonNegative,
    Positive,
    Px4MulticopterLimits,
    Section,
)

# No real vehicle is ideal, so these apply if neither a parameter nor the scenario gives a value.
DEFAULT_LIMITS = {"latency": DEFAULT_LATENCY, "tracking_error": 2.0}
DEFAULT_PX4_LIMITS = {"latency": DEFAULT_LATENCY, "tracking_error": 3.0}
MIN_PX4_GOAL_RADIUS = 1.0  # Metres.
StrictlyPositive = Annotated[NonNegative, Field(gt=0)]


class ScenarioParameters(Section):
    """The parameters that must have the same values in every node."""

    scenario: str = Field("", description="Scenario, example or mission file")
    zones: str = Field("", description="Comma-separated zone files")
    dem: str = Field(
        "",
        description="Comma-separated elevation files or directories, `download`, or `flat`",
    )
    allow: str = Field("", description="Comma-separated names of zones that may be entered")
    frame: Annotated[str, Field(min_length=1)] = Field(
        "map", description="The frame_id of every message"
    )

    @property
    def zone_paths(self) -> list[Path]:
        """The files that `zones` names."""
        return [Path(name).expanduser() for name in _split_list(self.zones)]

    def load_base_scenario(self) -> Scenario:
        """Return `scenario` with `zones`, `dem` and `allow` applied. Raises InputError."""
        if not self.scenario and not (self.zones or self.dem):
            return Scenario()
        if not self.scenario:
            raise InputError("parameter: scenario: is empty, but `zones` and `dem` require one")
        # Imported here, so that a node with no scenario does not load the geographic libraries.
        from uav_rl_planner.missions.rules import Rules
        from uav_rl_planner.missions.scenario_builder import load_scenario_with_rules

        is_flat = self.dem == "flat"
        rules = Rules(
            zones=self.zone_paths,
            dem=None if is_flat else parse_dem(resolve_sources(_split_sources(self.dem), Path())),
            flat=is_flat,
            allow=_split_list(self.allow),
        )
        scenario, notes = load_scenario_with_rules(self.scenario, rules)
        for note in notes:
            print(f"note: {note!r}", file=sys.stderr)
        return scenario


def _split_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _split_sources(text: str) -> list[str]:
    """An existing path is one source, even if it contains a comma."""
    return [text] if os.path.exists(os.path.expanduser(text)) else _split_list(text)  # noqa: PTH110, PTH111


class PlannerParameters(ScenarioParameters):
    """The parameters of planner_node."""

    planner: str = Field(
        "auto", description="auto, d3qn, sisa, search, or an optimiser such as pso"
    )
    model: str = Field("", description="Custom ONNX model; empty for the bundled one")
    swarm_config: str = Field("", description="File of cost weights and swarm settings")
    fallback: bool = Field(True, description="Use the search if a learned planner fails")
    deadline: NonNegative = Field(
        0.0, description="Time limit of each plan (s); 0 for 3/4 of the latency"
    )
    replan_distance: NonNegative = Field(
        0.0, description="Distance between replans (m); 0 for the scenario's"
    )
    latency: NonNegative = Field(
        0.0, description="Delay until a route takes effect (s); 0 for the scenario's"
    )
    tracking_error: NonNegative = Field(
        0.0, description="Maximum distance from the scheduled position (m); 0 for the scenario's"
    )
    px4: bool = Field(False, description="Time routes as PX4 flies them, for px4_bridge_node")
    onboard: bool = Field(
        False, description="Require an origin, an area and terrain, and apply the default limits"
    )
    record: bool = Field(True, description="Write a flight record, and resume after a crash")
    record_folder: str = Field(
        "", description="Record directory; empty for uav_rl_planner/records in the ROS home"
    )
    traffic_radius: StrictlyPositive = Field(
        150.0, description="Horizontal separation from airborne traffic (m)"
    )
    traffic_height: StrictlyPositive = Field(
        50.0, description="Vertical separation from airborne traffic (m)"
    )
    ground_traffic_radius: StrictlyPositive = Field(
        30.0, description="Horizontal separation from aircraft on the ground (m)"
    )
    traffic_timeout: StrictlyPositive = Field(
        20.0, description="Time for which an aircraft is avoided after its last report (s)"
    )

    def load_scenario(self) -> Scenario:
        """Return the scenario with these parameters applied. Raises InputError."""
        scenario = self.load_base_scenario()
        changes: dict[str, object] = {
            "replanning": {"distance": self.replan_distance or scenario.replanning.distance}
        }
        if not all(zone.is_static for zone in scenario.build_zones()):
            changes["feed"] = {}  # In flight, only a feed can report a zone that changes.
        try:
            changes |= self._build_vehicle_changes(scenario)
            if self.onboard:
                changes |= compute_onboard_limits(scenario, self.scenario)
            return scenario.changed(**changes)
        except ValidationError as error:
            raise InputError.from_validation(self.scenario, error) from None

    def _build_vehicle_changes(self, scenario: Scenario) -> dict[str, object]:
        """Map `px4`, `latency` and `tracking_error` to the scenario's fields."""
        if not (self.px4 or isinstance(scenario.vehicle, Px4MulticopterLimits)):
            return {"vehicle": self._merge_limits(scenario, DEFAULT_LIMITS)}
        limits = self._merge_limits(scenario, DEFAULT_PX4_LIMITS)
        # PX4 cuts corners by up to 2 m, regardless of the scenario's tracking error.
        limits["tracking_error"] = max(
            limits["tracking_error"], DEFAULT_PX4_LIMITS["tracking_error"]
        )
        is_radius_configured = "goal_radius" in scenario.model_fields_set
        min_radius = MIN_PX4_GOAL_RADIUS if is_radius_configured else WAYPOINT_RADIUS
        return {
            "vehicle": Px4MulticopterLimits(**limits),
            "goal_radius": max(scenario.goal_radius, min_radius),
        }

    def _merge_limits(self, scenario: Scenario, defaults: dict[str, float]) -> dict[str, Any]:
        """A non-zero parameter overrides the scenario, which overrides `defaults`."""
        configured = scenario.vehicle.model_dump(exclude_unset=True, exclude_none=True)
        return configured | {
            key: getattr(self, key) or configured.get(key, default)
            for key, default in defaults.items()
        }


class BridgeParameters(ScenarioParameters, BridgeSettings):
    """The parameters of px4_bridge_node."""


class SimulatorParameters(ScenarioParameters):
    """The parameters that sim_node and sitl_node have in common."""

    scenario: str = Field("field", description="Scenario file or example to fly")
    seed: Annotated[int, Field(ge=0)] = Field(0, description="Seed of the simulated noise")
    result_file: str = Field("", description="JSON file for the flight's result; empty for none")


class SitlParameters(SimulatorParameters):
    """The parameters of sitl_node."""

    px4_dir: str = Field(
        "", description="PX4 checkout with a SITL build; empty to attach to a running PX4"
    )
    simulator: Literal["sih", "gazebo"] = Field(
        "sih", description="Simulator to start with px4_dir: sih or gazebo"
    )
    gui: bool = Field(True, description="Open Gazebo's window")
    instance: Annotated[int, Field(ge=0, le=9)] = Field(0, description="PX4's instance number")
    speed_factor: Positive = Field(
        1.0, description="Ratio of simulated to real time, for a PX4 started from px4_dir"
    )
    stay: bool = Field(False, description="Keep the simulation running after the flight")


class SimParameters(SimulatorParameters):
    """The parameters of sim_node. With `result_file`, it exits after the flight."""

    speed_factor: NonNegative = Field(
        1.0, description="Maximum ratio of simulated to real time; 0 for no limit"
    )
