"""The files and the summary that `plan` produces for a mission."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from uav_rl_planner.cli import common, mission_options
from uav_rl_planner.cli.audit_summary import format_warnings
from uav_rl_planner.formats import output_kinds
from uav_rl_planner.formats.documents import write_atomically
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_file import can_copy_source, save_mission, select_output_format
from uav_rl_planner.formats.mission_format import MissionFormat, identify_file
from uav_rl_planner.formats.output_paths import InputPath, Output, validate_outputs
from uav_rl_planner.formats.route_file import save_route
from uav_rl_planner.formats.suffixes import MISSION_SUFFIXES, ROUTE_FORMAT_NAMES, validate_suffix
from uav_rl_planner.missions.audit import Audit
from uav_rl_planner.missions.repair import Repair

OUTPUT_SUFFIXES = (*MISSION_SUFFIXES, *ROUTE_FORMAT_NAMES)


def validate_mission_outputs(
    source: Path, output: Path | None, report: Path | None, inputs: Sequence[InputPath]
) -> None:
    """Raise InputError if `output` has an unsupported suffix, or an output would lose data."""
    if output and output.suffix.lower() != source.suffix.lower():
        validate_suffix(output, OUTPUT_SUFFIXES, "--output")
    outputs: list[Output] = []
    if output and _is_route_output(output, source):
        outputs.append((output, output_kinds.ROUTE_KINDS[output.suffix.lower()]))
    elif output:
        output_format = select_output_format(output, source, identify_file(source))
        outputs.append((output, output_kinds.MISSION_KINDS[output_format]))
    validate_outputs([*outputs, (report, output_kinds.REPORT)], inputs)


def write_repair_outputs(
    repair: Repair, output: Path | None, report: Path | None, *, as_json: bool
) -> None:
    """Write the files and print the summary. `output` is written only if the mission is safe."""
    source = Path(repair.before.mission.name)
    # Formatted first, because the report loads more zones, which add notes.
    lines = (
        [json.dumps(repair.to_json())] if as_json else [*_format_summary(repair, source, output)]
    )
    if report:
        from uav_rl_planner.report.page import save_mission_report

        save_mission_report(report, repair)
    if output and repair.mission:
        if _is_route_output(output, source):
            _save_mission_route(repair.after, source.stem, output)
        elif repair.mission is not repair.before.mission or not can_copy_source(
            repair.mission, output
        ):
            save_mission(repair.mission, output)
        else:
            with write_atomically(output) as temporary_path:
                temporary_path.write_bytes(source.read_bytes())
    common.print_lines(*lines)


def _save_mission_route(audit: Audit, name: str, path: Path) -> None:
    from uav_rl_planner.report.mission_items import list_items

    context = audit.context
    placemarks = [(str(item.number), item.position) for item in list_items(audit) if item.position]
    save_route(
        audit.track, context.projection, name, path, is_amsl=context.is_amsl, placemarks=placemarks
    )


def _is_route_output(output: Path, source: Path) -> bool:
    return output.suffix.lower() in ROUTE_FORMAT_NAMES and output != source


def _is_px4_waypoint_list(mission: Mission, output: Path, source: Path) -> bool:
    return (
        mission.autopilot == "px4"
        and not _is_route_output(output, source)
        and select_output_format(output, source, mission.source_format)
        is MissionFormat.WAYPOINT_LIST
    )


def _format_summary(repair: Repair, source: Path, output: Path | None) -> Iterator[str]:
    if repair.mission:
        verdict = "made safe" if repair.before.violations else "safe as it is"
        yield f"{source}: {verdict}; {mission_options.format_audit_metrics(repair.after)}"
        yield from (f"  detour: {detour}" for detour in repair.detours)
        yield from (f"  skipped: {item}" for item in repair.skipped)
        if coverage := repair.coverage:
            yield f"  coverage: {coverage}"
    else:
        yield f"{source}: cannot be made safe, so no mission was written"
    yield from (f"  {problem}" for problem in repair.problems)
    yield from format_warnings(repair.warnings)
    yield f"  {repair.before.context.scope}"
    yield from (f"  note: {note}" for note in repair.notes)
    if repair.mission and output and _is_px4_waypoint_list(repair.mission, output, source):
        yield f"  note: a waypoint list is read as ArduPilot's; check {output} with --autopilot px4"
    if repair.mission and repair.before.violations and not output:
        yield "  pass -o FILE to save the repaired mission"
