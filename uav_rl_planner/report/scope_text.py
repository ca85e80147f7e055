"""The report's statement of what was checked, from which files, and what was not."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path

from uav_rl_planner.formats.geozone_limits import MAX_DATETIME, TimeWindow
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import Px4MulticopterLimits

type Fact = tuple[str, str]  # A term and its value.
DIGEST_LENGTH = 12
NEVER_CHECKED = "Weather, battery endurance, radio range, and permission to fly."
UNMAPPED_OBSTACLES = "Trees, buildings, masts and wires that are not in the terrain or a zone."


def list_mission_facts(context: MissionContext, source: str) -> list[Fact]:
    """Return the files, autopilot, terrain, rules and period of the mission file `source`."""
    scope, rules = context.scope, context.rules
    return [
        ("Mission", _describe_files([source])),
        ("Zones", f"{scope.zone_count:,} in force\n{_describe_files(rules.zones)}".strip()),
        ("Autopilot", f"{scope.autopilot} {scope.airframe}"),
        ("Parameters", _describe_files([rules.params]) if rules.params else "Autopilot defaults"),
        ("Terrain", scope.dem or ("Flat, level with home" if rules.flat else "None")),
        ("Rules", _describe_rules(context.scenario, context.ground_clearance, rules)),
        ("Period", _describe_period(scope.period)),
    ]


def list_mission_omissions(context: MissionContext) -> list[str]:
    """Return what an audit in `context` does not check."""
    rules = context.rules
    omissions = {
        "Airspace: no zone is in force in the files given.": not context.scope.zone_count,
        "The ground: no terrain was given.": not (rules.dem or rules.flat),
        "The real terrain: the ground was taken to be level with home.": rules.flat,
        "The vehicle's own parameters: the autopilot's defaults were assumed.": not rules.params,
        "A maximum height above the ground: none was set.": not rules.max_height,
        "Other aircraft, and zones that are not in the files.": True,
    }
    applicable = [text for text, applies in omissions.items() if applies]
    return [*applicable, UNMAPPED_OBSTACLES, NEVER_CHECKED]


def list_scenario_facts(scenario: Scenario, source: str, rules: Rules | None) -> list[Fact]:
    """Return the files, vehicle, terrain and rules of a scenario that was read from `source`."""
    terrain, vehicle = scenario.terrain, scenario.vehicle
    ground = "None" if not terrain else "Defined in the scenario"
    if scenario.dem_sources:
        ground = Rules.model_validate({"dem": scenario.dem_sources}).format_dem_name() or ground
    elif terrain and terrain.flat:
        ground = "Flat"
    autopilot = (
        "PX4 multicopter" if isinstance(vehicle, Px4MulticopterLimits) else "None: an ideal vehicle"
    )
    facts = [
        ("Input", _describe_files([source]) if source else scenario.name or "A scenario"),
        ("Autopilot", f"{autopilot} at {vehicle.speed:g} m/s"),
        ("Terrain", ground),
        ("Rules", _describe_rules(scenario, scenario.ground_clearance, rules)),
    ]
    if rules and rules.zones:
        facts.insert(1, ("Zone files", _describe_files(rules.zones)))
        facts.append(("Period", _describe_period(rules.compute_time_window())))
    return facts


def list_scenario_omissions(scenario: Scenario) -> list[str]:
    """Return what a plan or a flight of `scenario` does not check."""
    return [
        *["The ground: no terrain was given."] * (not scenario.terrain),
        "Zones and aircraft that are not in the inputs.",
        "The autopilot's own failsafe returns.",
        UNMAPPED_OBSTACLES,
        NEVER_CHECKED,
    ]


def _describe_files(paths: Iterable[str | Path]) -> str:
    """Return a line for each file, with a digest that identifies the version that was signed."""
    lines = []
    for path in map(Path, paths):
        lines.append(path.name)
        if path.is_file():  # Not a built-in example, or a pipe that has been consumed.
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            lines[-1] += f" (SHA-256 {digest[:DIGEST_LENGTH]})"
    return "\n".join(lines)


def _describe_rules(scenario: Scenario, ground_clearance: float, rules: Rules | None) -> str:
    lines = [f"At least {scenario.clearance:g} m from zones"]
    if terrain := scenario.terrain:
        upper_limit = f" and at most {terrain.max_height:g} m" if terrain.max_height else ""
        lines.append(f"At least {ground_clearance:g} m{upper_limit} above the ground")
    if rules and rules.rtl_height:
        lines.append(f"Returns at {rules.rtl_height:g} m")
    if rules and rules.allow:
        lines.append(f"Allowed to enter: {', '.join(rules.allow)}")
    if rules and rules.as_multicopter:
        lines.append("Flown by a multicopter, whatever the file's vehicle type")
    return "\n".join(lines)


def _describe_period(period: TimeWindow) -> str:
    start, end = (f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC" for time in period)
    return f"From {start} on" if period[1] >= MAX_DATETIME else f"{start} to {end}"
