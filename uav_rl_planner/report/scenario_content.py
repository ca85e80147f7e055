"""The content of a report on a planned route, a simulated flight or a recorded flight."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.planners.result import Result, Status
from uav_rl_planner.report import scope_text
from uav_rl_planner.report.map_layers import serialise_map
from uav_rl_planner.report.timeline import (
    Json,
    Timeline,
    compute_route_clearances,
    serialise_route,
    serialise_route_ground,
)
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.separation import TOLERANCE
from uav_rl_planner.world.world import World
from uav_rl_planner.world.zone import MAX_METRES

type Sections = Mapping[str, Sequence[str]]  # The lines of text under each heading.
DEFAULT_ZONE_NAME = re.compile(r"threats\[(\d+)\]")
# The level, the headline and the explanation of each status.
VERDICTS = {
    Status.OK: ("safe", "Safe route", "The route keeps every rule below."),
    Status.ESCAPING: ("unsafe", "Not safe", "The route starts in or too near a zone."),
    Status.NO_ROUTE: ("unsafe", "No safe route", "The goal cannot be reached safely."),
    Status.UNDECIDED: ("unsafe", "No route found", "Planning stopped early; a route may exist."),
    Status.INTRUDED: ("unsafe", "Not safe", "The flight broke the clearance or left the area."),
}
SAFE_FLIGHT = "safe", "Safe in simulation", "The simulated flight kept every rule below."
PLANNER_DESCRIPTIONS = {
    "search": "Graph search",
    "d3qn": "A learned planner",
    "sisa": "A learned swarm planner",
}


def build_result_content(
    scenario: Scenario,
    result: Result,
    notes: Sequence[str],
    source: str,
    rules: Rules | None,
    is_flight: bool,
) -> Json:
    """Return the page's data, which compares the result with straight legs through the goals."""
    start, goals = scenario.get_mission()
    positions = np.array([start, *goals])
    distances = np.r_[0, np.linalg.norm(np.diff(positions, axis=0), axis=1).cumsum()]
    direct_route = Route(np.column_stack([positions, distances / scenario.vehicle.speed]))
    routes = {"Direct line": direct_route}
    if result.route:
        routes["Simulated flight" if is_flight else "Planned route"] = result.route
    problems = [_rename_default_zones(result.detail)] if result.detail else []
    world, sections = World.from_scenario(scenario), {"Problems": problems, "Notes": notes}
    content = _build_content(scenario, world, routes, sections, source, rules)
    content["map"]["markers"] = [
        ("Start", *start[:2]),
        *(
            (f"Goal {number}" if len(goals) > 1 else "Goal", *goal[:2])
            for number, goal in enumerate(goals, 1)
        ),
    ]
    if result.planner in PLANNER_DESCRIPTIONS:
        content["facts"].append(("Planned by", PLANNER_DESCRIPTIONS[result.planner]))
    elif result.planner:
        content["facts"].append(("Planned by", result.planner.upper()))
    verdict = SAFE_FLIGHT if is_flight and result.status is Status.OK else VERDICTS[result.status]
    return content | {"name": scenario.name, "verdict": _serialise_verdict(*verdict)}


def build_track_content(
    name: str, scenario: Scenario, world: World, track: Route, sections: Sections
) -> Json:
    """Return the page's data for the recorded `track`. Its verdict is about the zones only."""
    content = _build_content(scenario, world, {"Flown": track}, sections, name, None)
    content["facts"][0] = "Flight record", name
    content["map"]["markers"] = [("Start", *track.start[:2]), ("End", *track.end[:2])]
    content["omissions"].insert(0, "The path between recorded positions, which is drawn straight.")
    if scenario.terrain:
        content["omissions"].insert(1, "The height above the ground, which is only plotted.")
    minimum, required = content["routes"][0]["minimum"], f"{scenario.clearance:g} m"
    if minimum and minimum["clearance"] < scenario.clearance - TOLERANCE:
        detail = f"The recorded track came within {required} of {minimum['zone']}."
        verdict = _serialise_verdict("unsafe", "Clearance broken", detail)
    else:
        detail = f"The recorded track stayed at least {required} from every reported zone."
        verdict = _serialise_verdict("safe", "Clearance kept", detail)
    return content | {"name": name, "verdict": verdict}


def _build_content(
    scenario: Scenario,
    world: World,
    routes: Mapping[str, Route],
    sections: Sections,
    source: str,
    rules: Rules | None,
) -> Json:
    zones = tuple(replace(zone, name=_rename_default_zones(zone.name)) for zone in world.zones)
    world, serialised_routes = replace(world, zones=zones), []
    for name, route in routes.items():
        timeline = Timeline(route)
        fields = serialise_route(name, timeline, *compute_route_clearances(timeline, world))
        if scenario.terrain:
            fields["ground"] = serialise_route_ground(timeline, world.space.ground)
        serialised_routes.append(fields)
    area, origin = scenario.area, scenario.origin
    is_bounded = max(map(abs, (*area.low[:2], *area.high[:2]))) < MAX_METRES
    points = np.vstack([route.waypoints[:, :2] for route in routes.values()])
    return {
        "facts": scope_text.list_scenario_facts(scenario, source, rules),
        "omissions": scope_text.list_scenario_omissions(scenario),
        "routes": serialised_routes,
        "limits": {
            "clearance": scenario.clearance,
            "minHeight": scenario.ground_clearance,
            "maxHeight": scenario.terrain.max_height if scenario.terrain else None,
            "ceiling": area.high[2] if area.high[2] < MAX_METRES else None,
        },
        "datum": {
            "name": "the origin",
            "altitude": origin.alt if origin and scenario.has_origin_altitude else None,
        },
        "map": serialise_map(world, points)
        | {"area": (*area.low[:2], *area.high[:2]) if is_bounded else None},
        "coverage": [],
        "sections": [
            (heading, [{"text": _rename_default_zones(line)} for line in lines])
            for heading, lines in sections.items()
        ],
    }


def _rename_default_zones(text: str) -> str:
    """Replace the name that an unnamed zone gets from its index in the scenario file."""
    return DEFAULT_ZONE_NAME.sub(lambda match: f"Zone {int(match[1]) + 1}", text)


def _serialise_verdict(level: str, headline: str, detail: str) -> Json:
    return {"level": level, "headline": headline, "detail": detail}
