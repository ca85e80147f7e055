"""The `check` subcommand."""

import json
from pathlib import Path
from typing import Annotated

import typer

from uav_rl_planner.cli import common, mission_options
from uav_rl_planner.cli.audit_summary import format_warnings


def run_check(
    mission: Annotated[
        Path,
        typer.Argument(
            metavar="MISSION",
            help="Mission file: a .plan, a .mission or a QGC WPL waypoint list, under any name.",
        ),
    ],
    zones: mission_options.Zones = None,
    dem: mission_options.Dem = None,
    flat: mission_options.Flat = False,
    autopilot: mission_options.Autopilot = None,
    params: mission_options.Params = None,
    clearance: mission_options.Clearance = None,
    ground_clearance: mission_options.GroundClearance = None,
    max_height: mission_options.MaxHeight = None,
    rtl_height: mission_options.RtlHeight = None,
    at: mission_options.At = None,
    allow: mission_options.Allow = None,
    as_multicopter: mission_options.AsMulticopter = False,
    as_json: common.AsJson = False,
    report: common.Report = None,
) -> None:
    """Audit a mission without modifying it. Exit status 1: it violates a rule."""
    rules = mission_options.build_rules(locals())
    from uav_rl_planner.formats.output_kinds import REPORT
    from uav_rl_planner.formats.output_paths import validate_outputs

    validate_outputs([(report, REPORT)], common.list_inputs(rules, [], mission))
    from uav_rl_planner.mission_api import check_mission

    audit = check_mission(mission, rules)
    # Read first, because the report loads more zones, which add notes.
    notes, scope = audit.context.notes, audit.context.scope
    if report:
        from uav_rl_planner.report.page import save_mission_report

        save_mission_report(report, audit)
    if as_json:
        status = "unsafe" if audit.violations else "ok"
        result = {"status": status, **audit.to_json(), "scope": scope.to_json(), "notes": notes}
        common.print_lines(json.dumps(result))
    else:
        verdict = f"rules broken: {len(audit.violations)}" if audit.violations else "safe"
        common.print_lines(
            f"{mission}: {verdict}; {mission_options.format_audit_metrics(audit)}",
            *(f"  {violation}" for violation in audit.violations),
            *format_warnings(audit.warnings),
            f"  {scope}",
            *(f"  note: {note}" for note in notes),
        )
    raise typer.Exit(int(bool(audit.violations)))
