"""The content of a report on an audited or repaired mission."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import shapely

from uav_rl_planner.missions.audit import CLEARANCE_SEARCH_RADIUS, Audit
from uav_rl_planner.missions.repair import Detour, Repair
from uav_rl_planner.report import scope_text
from uav_rl_planner.report.findings import FindingLocator
from uav_rl_planner.report.map_layers import compute_map_box, compute_view_box, serialise_map
from uav_rl_planner.report.mission_timeline import MissionTimeline
from uav_rl_planner.report.timeline import Json, serialise_numbers


def build_mission_content(result: Audit | Repair) -> Json:
    """Return the page's data. Loading the map's zones may add to the context's notes."""
    repair = result if isinstance(result, Repair) else None
    original = result.before if isinstance(result, Repair) else result
    context, mission = original.context, original.mission
    notes = repair.notes if repair else context.notes
    audits = {"Input mission": original}
    if repair and repair.mission and original.violations:
        audits["Output mission"] = repair.after
    timelines = [MissionTimeline(audit) for audit in audits.values()]

    rally_points = [
        context.projection.convert_wgs84_to_local(point.lat, point.lon, 0.0)[:2]
        for point in context.create_site(mission).mission.rally_points
    ]
    tracks = [audit.track.waypoints[:, :2] for audit in audits.values()]
    points = np.vstack([*tracks, np.reshape(rally_points, (-1, 2))])
    area = context.scenario.area
    # The zone files are read only within the area.
    region = shapely.box(*compute_map_box(compute_view_box(points))) & shapely.box(
        *area.low[:2], *area.high[:2]
    )
    world = context.build_world([region])
    locator = FindingLocator(timelines, {zone.name for zone in world.zones})
    routes = [timeline.serialise(name) for name, timeline in zip(audits, timelines, strict=True)]
    for route, items in zip(routes, locator.items, strict=True):
        route["items"] = [
            (item.number, item.input_number, *serialise_numbers(item.position[:2]))
            for item in items
            if item.position
        ]
    markers = [(f"Rally point {n}", *point) for n, point in enumerate(rally_points, 1)]
    return {
        "name": Path(mission.name).name,
        "verdict": _build_verdict(result, original),
        "facts": scope_text.list_mission_facts(context, mission.name),
        "omissions": scope_text.list_mission_omissions(context),
        "routes": routes,
        "limits": {
            "clearance": context.rules.clearance,
            "measuredClearance": context.rules.clearance + CLEARANCE_SEARCH_RADIUS,
            "minHeight": context.ground_clearance,
            "maxHeight": context.rules.max_height,
            "ceiling": min(filter(math.isfinite, (z.floor for z in context.fence)), default=None),
        },
        "datum": {"name": "home", "altitude": context.projection.alt if context.is_amsl else None},
        "map": serialise_map(world, points, len(context.fence))
        | {"region": region.bounds, "markers": [("Home", 0, 0), *markers]},
        "coverage": _list_coverage(repair) if repair else [],
        "sections": [
            *_list_findings(result, original, locator, len(routes) - 1),
            ("Notes", [{"text": note} for note in notes]),
        ],
    }


def _build_verdict(result: Audit | Repair, original: Audit) -> Json:
    broken = f"breaks {_format_count(len(original.violations), 'rule')}"
    if result.mission is None if isinstance(result, Repair) else original.violations:
        causes = [broken] * bool(original.violations)
        causes += ["could not be repaired"] * isinstance(result, Repair)
        detail = f"Do not fly this mission: it {' and '.join(causes)}."
        return {"level": "unsafe", "headline": "Not safe", "detail": detail}
    headline, detail = "Safe as it is", "The mission keeps every rule below."
    if original.violations:
        headline, detail = "Made safe", f"Fly only the output mission: the input {broken}."
    if result.warnings:
        headline += f", with {_format_count(len(result.warnings), 'warning')}"
    level = "caution" if result.warnings else "safe"
    return {"level": level, "headline": headline, "detail": detail}


def _list_findings(
    result: Audit | Repair, original: Audit, locator: FindingLocator, final_index: int
) -> list[tuple[str, list[Json]]]:
    """`final_index` is that of the output mission's route, or of the input's if there is none."""
    repair = result if isinstance(result, Repair) else Repair(result, result)
    detours = map(_describe_detour, repair.detours if repair.mission else ())
    violations = [locator.locate_violation(violation) for violation in original.violations]
    warnings = [locator.locate_message(text, final_index) for text in result.warnings]
    # What applies to the mission that would be flown comes first.
    return [
        ("Why it cannot be repaired", [locator.locate_message(x, 0) for x in repair.problems]),
        ("Rules broken", [] if final_index else violations),
        ("Warnings", warnings),
        ("Rules that the input mission broke", violations if final_index else []),
        ("Detours", [locator.locate_message(text, final_index) for text in detours]),
        ("Skipped", [locator.locate_message(text, 0) for text in repair.skipped]),
    ]


def _describe_detour(detour: Detour) -> str:
    waypoints = _format_count(detour.waypoint_count, "waypoint")
    return f"{detour.leg_label}: {waypoints} added, {detour.extra_metres:+,.0f} m"


def _list_coverage(repair: Repair) -> list[scope_text.Fact]:
    coverage = repair.coverage
    if not (coverage and repair.mission):
        return []
    return [
        ("Area covered", f"{coverage.area_share:.1%}"),
        ("Transects kept", f"{coverage.kept_metres:,.0f} m"),
        ("Transects lost", f"{coverage.lost_metres:,.0f} m"),
        ("Added", f"{coverage.added_metres:,.0f} m"),
    ]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
