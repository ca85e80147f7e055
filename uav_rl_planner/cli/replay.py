"""The `replay` subcommand."""

from __future__ import annotations

import json
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uav_rl_planner.cli import common
from uav_rl_planner.errors import InputError
from uav_rl_planner.version import __version__

if TYPE_CHECKING:
    from uav_rl_planner.record.format import Entry, Header
    from uav_rl_planner.record.replay import ReplayedStep


def run_replay(
    record: Annotated[
        Path,
        typer.Argument(
            metavar="RECORD", help="Flight record (flight-*.jsonl) written by planner_node."
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="ONNX model to load instead of the one that the record names."
        ),
    ] = None,
    dem: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="Elevation raster, directory of tiles or `download`, to load instead of those "
            "that the record names. Repeatable.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each replayed decision as one line of JSON.")
    ] = False,
    report: common.Report = None,
) -> None:
    """Recompute and compare a flight record's decisions. Exit status 1: a decision differs."""
    from uav_rl_planner.formats.output_kinds import REPORT
    from uav_rl_planner.formats.output_paths import validate_outputs
    from uav_rl_planner.record.format import read_record
    from uav_rl_planner.record.replay import Verdict, replay_entries
    from uav_rl_planner.world.terrain.model import list_dem_files

    header, entries = read_record(record)
    if not entries:
        raise InputError(f"{record}: expected at least one decision after the header, got none")
    header = _override_paths(header, model, dem)
    dem_paths = list_dem_files(header.scenario.dem_sources)
    validate_outputs([(report, REPORT)], [record, header.model, *dem_paths])
    steps = list(replay_entries(header, entries))
    counts = Counter(step.verdict.value for step in steps)
    totals = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    summary = f"{len(steps)} decisions: {totals}"
    mismatches = [_format_mismatch(step) for step in steps if step.verdict is not Verdict.SAME]
    if report:
        _save_report(report, record.name, header, steps, [summary, *mismatches])
    if as_json:
        common.print_lines(*map(_serialise_step, steps))
    else:
        common.print_lines(f"{record.name}: {summary}", *mismatches)
    raise typer.Exit(int(Verdict.DIFFERENT.value in counts))


def _override_paths(header: Header, model: Path | None, dem: list[str] | None) -> Header:
    """Apply --model and --dem, and warn if the version or the models differ from the record's."""
    from uav_rl_planner.record.format import compute_models_digest

    scenario = header.scenario
    if dem and not scenario.dem_sources:
        raise InputError(f"--dem {dem[0]}: expected a record with `terrain.dem`, but it has none")
    if dem and not all(dem):
        raise InputError("--dem: expected a file, a directory or `download`, got an empty string")
    scenario = scenario.changed(terrain={"dem": dem}) if dem else scenario
    header = header.model_copy(update={"scenario": scenario, "model": str(model or header.model)})
    digest = compute_models_digest(header.model)
    if (header.written_by, header.models_sha256) != (__version__, digest):
        common.print_lines(
            f"note: recorded by version {header.written_by} with models {header.models_sha256:.8}, "
            f"replayed by version {__version__} with models {digest:.8}",
            file=sys.stderr,
        )
    return header


def _save_report(
    path: Path, title: str, header: Header, steps: list[ReplayedStep], summary: list[str]
) -> None:
    from uav_rl_planner.record.replay import build_flown_track, build_reported_world
    from uav_rl_planner.report.page import save_track_report

    entries = [step.entry for step in steps]
    groups = groupby(entries, lambda entry: (entry.decision.state, entry.decision.reason))
    state_changes = [_format_state(next(group)) for _, group in groups]
    world, track = build_reported_world(header, entries), build_flown_track(entries)
    sections = {"Replay": summary, "State changes": state_changes}
    save_track_report(path, title, header.scenario, world, track, sections)


def _format_state(entry: Entry) -> str:
    detail = entry.decision.detail and f": {entry.decision.detail}"
    return f"{entry.time:.1f} s: {entry.decision.state.value}{detail}"


def _format_mismatch(step: ReplayedStep) -> str:
    from uav_rl_planner.record.replay import is_same_route

    recorded, replayed = step.entry.decision, step.decision
    prefix = f"  {step.entry.time:.1f} s, {step.verdict.value}:"
    if (recorded.state, recorded.planner) != (replayed.state, replayed.planner):
        return (
            f"{prefix} recorded {recorded.state.value} by {recorded.planner}, "
            f"replayed {replayed.state.value} by {replayed.planner}"
        )
    is_route_unchanged = is_same_route(recorded.route, replayed.route)
    difference = "only the uploaded segment" if is_route_unchanged else "the route"
    return f"{prefix} {recorded.state.value} by {recorded.planner}; {difference} differs"


def _serialise_step(step: ReplayedStep) -> str:
    entry, decision = step.entry, step.decision
    return json.dumps(
        {
            "time": entry.time,
            "stamp": entry.stamp,
            "verdict": step.verdict.value,
            "state": decision.state.value,
            "planner": decision.planner,
            "waypoints": decision.route.waypoints.tolist() if decision.route else [],
            "segment": step.segment.route.waypoints.tolist() if step.segment else [],
        }
    )
