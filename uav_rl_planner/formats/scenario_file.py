"""Scenario files, in YAML or JSON, and the built-in examples."""

import os
from pathlib import Path

import yaml

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats import output_kinds
from uav_rl_planner.formats.documents import load_section
from uav_rl_planner.formats.output_paths import replace_output
from uav_rl_planner.world.dem_sources import resolve_sources
from uav_rl_planner.world.scenario import Scenario

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"


def list_example_names() -> list[str]:
    """Return the names of the built-in examples, in alphabetical order."""
    return sorted(path.stem for path in EXAMPLE_DIRECTORY.glob("*.yaml"))


def find_scenario_file(path: str | os.PathLike[str]) -> Path:
    """Return `path`, or the built-in example of that name. Raises InputError."""
    file = Path(path)
    if not file.is_file() and str(path) in list_example_names():
        file = EXAMPLE_DIRECTORY / f"{path}.yaml"
    if not file.exists():
        raise InputError(
            f"{path}: no such file; expected a scenario file or one of the examples "
            f"{', '.join(list_example_names())}"
        )
    return file


def load_scenario(path: str | os.PathLike[str]) -> Scenario:
    """Load a scenario file, or the built-in example of that name. Raises InputError."""
    file = find_scenario_file(path)
    scenario = load_section(Scenario, file, {"name": file.stem})
    if sources := scenario.dem_sources:
        scenario = scenario.changed(terrain={"dem": resolve_sources(sources, file.parent)})
    try:
        if scenario.terrain:
            # Load the raster now, so that an invalid one is reported with the other input errors.
            _ = scenario.terrain_model
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return scenario


def save_scenario(scenario: Scenario, path: Path, comment: str = "") -> None:
    """Write `scenario` as YAML, with `comment` at the top. Raises InputError."""
    fields = scenario.model_dump(mode="json", exclude_none=True)
    header = "".join(f"# {ascii(line)[1:-1]}\n" for line in comment.splitlines())
    with replace_output(path, output_kinds.SCENARIO) as temporary_path:
        temporary_path.write_text(
            header + yaml.safe_dump(fields, default_flow_style=None, sort_keys=False)
        )
