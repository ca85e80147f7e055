"""Assemble a report: one HTML file with its data, its scripts and Leaflet."""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats import output_kinds
from uav_rl_planner.formats.output_paths import replace_output
from uav_rl_planner.report.timeline import Json
from uav_rl_planner.version import __version__

ASSET_DIRECTORY = Path(__file__).with_name("assets")
SCRIPT_NAMES = ("text.js", "map.js", "labels.js", "charts.js", "page.js")
LEAFLET_PACKAGE = "xstatic.pkg.leaflet"


def save_document(path: Path, data: Json) -> None:
    """Write the page that renders `data`. Raises InputError."""
    try:
        leaflet_directory = files(LEAFLET_PACKAGE) / "data"
    except ModuleNotFoundError:
        raise InputError(f"--report {path}: requires the XStatic-Leaflet package") from None
    footer = f"Written by uav-rl-planner {__version__} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    text = json.dumps(data | {"footer": footer}, separators=(",", ":"), allow_nan=False)
    leaflet_style, leaflet_script = (
        (leaflet_directory / name).read_text(encoding="utf-8")
        for name in ("leaflet.css", "leaflet.js")
    )
    parts = {
        "STYLE": leaflet_style + _read_asset("page.css"),
        # "<" is escaped, so that no name can close the script element that holds the data.
        "DATA": text.replace("<", "\\u003c"),
        "LIBRARY": leaflet_script.partition("//# sourceMappingURL")[0],
        "SCRIPT": "".join(map(_read_asset, SCRIPT_NAMES)),
    }
    # One pass, so that a placeholder in a name stays text.
    html = re.sub(r"__([A-Z]+)__", lambda match: parts[match[1]], _read_asset("page.html"))
    with replace_output(path, output_kinds.REPORT) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def _read_asset(name: str) -> str:
    return (ASSET_DIRECTORY / name).read_text(encoding="utf-8")
