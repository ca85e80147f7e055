"""Build a scenario for the nodes and the simulator from a mission, zone files and a dem."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import shapely
from pydantic import ValidationError

from uav_rl_planner.autopilot.flight_path import LegKind
from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.airspace import Airspace
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_file import load_mission
from uav_rl_planner.formats.scenario_file import load_scenario
from uav_rl_planner.formats.suffixes import is_mission
from uav_rl_planner.missions.context import MissionContext
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.world.onboard import DEFAULT_MAX_HEIGHT
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import WAYPOINT_RADIUS, Origin
from uav_rl_planner.world.zone import Zone

NO_TERRAIN_NOTE = (
    "the ground is not checked, since neither `dem` nor `flat` is set; "
    "routes only stay above the mission's lowest waypoint"
)


def load_scenario_with_rules(name: str, rules: Rules) -> tuple[Scenario, list[str]]:
    """Load a scenario or a mission, with the zones and terrain of `rules` added.

    Return the scenario and the notes on its inputs. Raises InputError.
    """
    context = None
    try:
        if is_mission(name):
            context = MissionContext(mission := load_mission(name), rules)
            scenario, airspace = _build_mission_scenario(mission, context), context.airspace
        else:
            scenario = load_scenario(name)
            if rules.dem or rules.flat:
                scenario = scenario.changed(terrain={"dem": rules.dem, "flat": rules.flat})
            if not rules.zones:
                return scenario, [*scenario.terrain_model.dem.notes]
            airspace = Airspace(rules.zones, scenario, rules.compute_time_window(), rules.allow)
        area = shapely.box(*scenario.area.low[:2], *scenario.area.high[:2])
        zones = airspace.find_nearby_zones([area], scenario.clearance + 100)
        threats = [*scenario.threats, *map(_convert_zone_to_threat, zones)]
        notes = context.notes if context else [*scenario.terrain_model.dem.notes, *airspace.notes]
        if context and not scenario.terrain:
            notes.append(NO_TERRAIN_NOTE)
        return scenario.changed(threats=threats), notes
    except ValidationError as error:
        raise InputError.from_validation(name, error) from None


def _build_mission_scenario(mission: Mission, context: MissionContext) -> Scenario:
    """The start is the top of the first climb, and the last goal is above the landing."""
    legs = [leg for leg in context.build_legs(mission) if leg.kind is not LegKind.VERTICAL]
    positions = [leg.points[0] for leg in legs[:1]]
    for leg in legs:
        positions += [leg.points[-1]] * (math.dist(positions[-1], leg.points[-1]) > WAYPOINT_RADIUS)
    if len(positions) < 2:
        raise InputError(
            f"{mission.name}: expected a waypoint more than {WAYPOINT_RADIUS:g} m from the start"
        )
    area, heights = context.scenario.area, [z for *_, z in positions]
    # Without terrain, routes must not descend below the mission's lowest position.
    floor = area.low[2] if context.scenario.terrain else min(heights) - WAYPOINT_RADIUS
    ceiling = max(*heights, context.scenario.terrain_model.surface.max_height) + DEFAULT_MAX_HEIGHT
    scenario = context.scenario
    if not context.is_amsl:  # An altitude of 0 would be read as sea level.
        scenario = scenario.changed(
            origin=Origin(lat=context.projection.lat, lon=context.projection.lon)
        )
    return scenario.changed(
        name=Path(mission.name).stem,
        area={"min": [*area.low[:2], floor], "max": [*area.high[:2], ceiling]},
        start=positions[0],
        goals=positions[1:],
        goal_radius=WAYPOINT_RADIUS,
        threats=[_convert_zone_to_threat(zone) for zone in context.fence],
    )


def _convert_zone_to_threat(zone: Zone) -> dict[str, Any]:
    limits = {"floor": zone.floor, "ceiling": zone.ceiling}
    common_fields = {"name": zone.name, **{key: z for key, z in limits.items() if math.isfinite(z)}}
    if zone.outline is None:
        return common_fields | {"type": "zone", "center": zone.center, "radius": zone.radius}
    vertices = (zone.outline + zone.center).tolist()
    return common_fields | {"type": "polygon", "vertices": vertices, "keep_in": zone.keep_in}
