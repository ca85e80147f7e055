"""The files and the summary that `plan` and `fly` produce for scenarios."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from uav_rl_planner.cli import common
from uav_rl_planner.errors import InputError
from uav_rl_planner.formats import output_kinds
from uav_rl_planner.formats.documents import is_stream
from uav_rl_planner.formats.output_paths import InputPath, Output, replace_output, validate_outputs
from uav_rl_planner.formats.suffixes import ROUTE_FORMAT_NAMES, has_mission_suffix, validate_suffix

if TYPE_CHECKING:
    from uav_rl_planner.missions.rules import Rules
    from uav_rl_planner.planners.result import Result
    from uav_rl_planner.world.route import Route
    from uav_rl_planner.world.scenario import Scenario

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".gif")


@dataclass
class ScenarioOutputs:
    """Call `validate_paths`, `add_result` for each scenario in order, and `finish_command`."""

    inputs: Sequence[common.LoadedScenario]
    rules: Rules
    plot: Path | None
    output: Path | None
    report: Path | None
    as_json: bool
    is_flight: bool = False
    _records: list[dict[str, Any]] = field(default_factory=list)
    _pending_lines: list[str] = field(default_factory=list)

    @cached_property
    def scenarios(self) -> list[Scenario]:
        """The scenario of each input."""
        return [loaded.scenario for loaded in self.inputs]

    def validate_paths(self, *input_paths: InputPath) -> None:
        """Raise InputError if an output is unsupported, or would overwrite other data.

        The inputs are `input_paths`, and the files to which `rules` and the scenarios refer.
        """
        plot, output = self.plot, self.output
        if plot:
            validate_suffix(plot, PLOT_SUFFIXES, "--plot")
            if not find_spec("matplotlib"):
                raise InputError(f"--plot {plot}: requires matplotlib; install the `plot` extra")
        if output and has_mission_suffix(output):
            raise InputError(
                f"{output}: --output: expected a JSON, GeoJSON or KML file, got a mission suffix; "
                "only `plan` with a mission as input writes a mission"
            )
        kind, route_format = output_kinds.RESULT, self._route_format
        if output and route_format:
            kind = output_kinds.ROUTE_KINDS[output.suffix.lower()]
            if (count := len(self.scenarios)) > 1:
                raise InputError(
                    f"{output}: --output: expected one scenario for {route_format}, got {count}"
                )
            if self.scenarios[0].origin is None:
                raise InputError(
                    f"{output}: --output: expected a scenario with an `origin` for {route_format}, "
                    f"but {self.scenarios[0].name} has none"
                )
        outputs: list[Output] = [
            (self._add_index_suffix(path, index), kind)
            for index in range(len(self.scenarios))
            for path, kind in ((plot, output_kinds.PLOT), (self.report, output_kinds.REPORT))
        ]
        inputs = common.list_inputs(self.rules, self.scenarios, *input_paths)
        validate_outputs([*outputs, (output, kind)], inputs)

    def add_result(
        self,
        result: Result,
        record: dict[str, Any],
        summary: Sequence[str],
        published_routes: Sequence[Route] = (),
    ) -> None:
        """Write the next scenario's files, and print its `summary` or its JSON `record`.

        Printing is deferred until all files are written, so that a closed pipe loses none.
        """
        index = len(self._records)
        scenario = self.scenarios[index]
        self._records.append(record)
        if plot := self._add_index_suffix(self.plot, index):
            from uav_rl_planner.report.plots import save_plot

            save_plot(plot, scenario, result, published_routes)
        if report := self._add_index_suffix(self.report, index):
            from uav_rl_planner.report.page import save_scenario_report

            source, _, notes = self.inputs[index]
            save_scenario_report(
                report,
                scenario,
                result,
                notes,
                source=source,
                rules=self.rules,
                is_flight=self.is_flight,
            )
        if self.output and self._route_format and result.route:
            _save_scenario_route(scenario, result.route, self.output)
        lines = [json.dumps(record)] if self.as_json else summary
        if self.plot or self.output or self.report:
            self._pending_lines += lines
        else:
            common.print_lines(*lines)

    def finish_command(self) -> None:
        """Write the results, print the deferred lines, and exit: 0 if all are `ok`, else 1."""
        if self.output and not self._route_format:
            with replace_output(self.output, output_kinds.RESULT) as temporary_path:
                lines = (f"{json.dumps(record)}\n" for record in self._records)
                temporary_path.write_text("".join(lines))
        common.print_lines(*self._pending_lines)
        raise typer.Exit(int(any(record["status"] != "ok" for record in self._records)))

    @property
    def _route_format(self) -> str | None:
        return ROUTE_FORMAT_NAMES.get(self.output.suffix.lower()) if self.output else None

    def _add_index_suffix(self, path: Path | None, index: int) -> Path | None:
        if path is None or len(self.scenarios) == 1 or not path.name or is_stream(path):
            return path
        return path.with_stem(f"{path.stem}-{index + 1}")


def _save_scenario_route(scenario: Scenario, route: Route, path: Path) -> None:
    from uav_rl_planner.formats.route_file import save_route
    from uav_rl_planner.world.geodesy import LocalProjection

    origin = scenario.origin
    assert origin is not None  # `validate_paths` requires it.
    is_amsl = scenario.has_origin_altitude
    projection = LocalProjection(origin.lat, origin.lon, origin.alt)
    placemarks = [("Start", route.start), ("End", route.end)]
    save_route(route, projection, scenario.name, path, is_amsl=is_amsl, placemarks=placemarks)
