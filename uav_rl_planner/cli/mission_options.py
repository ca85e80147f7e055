"""The options for an operator's mission, zone and elevation files."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uav_rl_planner.errors import InputError

if TYPE_CHECKING:
    from uav_rl_planner.missions.audit import Audit
    from uav_rl_planner.missions.rules import Rules


def _create_option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_create_zone_option = partial(_create_option, "Zones and terrain")
_create_mission_option = partial(_create_option, "Missions only")

Zones = Annotated[
    list[Path] | None,
    _create_zone_option(
        "Zone file: GeoJSON, ED-269, ED-318, KML, KMZ, shapefile, GeoPackage, OpenAir "
        "or an ArduPilot fence or rally file. Repeatable.",
        metavar="FILE",
    ),
]
Dem = Annotated[
    list[str] | None,  # A Path would not tell `download` from `./download`.
    _create_zone_option(
        "Elevation raster, directory of tiles, or `download` to fetch and cache Copernicus GLO-30 "
        "tiles. Repeatable. Checking a mission requires this or --flat.",
        metavar="SOURCE",
    ),
]
Flat = Annotated[
    bool,
    _create_zone_option(
        "Assume level ground: at home for a mission, at z = 0 for a scenario.", "--flat"
    ),
]
At = Annotated[
    str | None,
    _create_zone_option(
        "Start time or day in ISO 8601, such as 2027-06-01T09:30Z; local time if it has no offset. "
        "Zones apply for 2 hours; for a mission file, until its end if that is later. "
        "Default: any time from now on.",
        metavar="TIME",
    ),
]
Allow = Annotated[
    list[str] | None,
    _create_zone_option(
        "Name or identifier of a zone in a zone file to ignore. Repeatable.", metavar="ZONE"
    ),
]
Clearance = Annotated[
    float | None,
    _create_mission_option("Minimum distance from zones, in metres. Default: 5.", metavar="METRES"),
]
GroundClearance = Annotated[
    float | None,
    _create_mission_option(
        "Minimum height above the ground, in metres. Default: the value of --clearance.",
        metavar="METRES",
    ),
]
MaxHeight = Annotated[
    float | None,
    _create_mission_option(
        "Maximum height above the ground, in metres. Default: not checked.",
        metavar="METRES",
    ),
]
RtlHeight = Annotated[
    float | None,
    _create_mission_option(
        "Height to which a return to launch climbs, in metres. "
        "Default: the autopilot's parameter, 30 on PX4 and 15 on ArduCopter.",
        metavar="METRES",
    ),
]
Autopilot = Annotated[
    str | None,
    _create_mission_option(
        "Autopilot that flies the mission. "
        "Default: the firmwareType of a .plan, and ardupilot for a waypoint list.",
        metavar="px4|ardupilot",
    ),
]
Params = Annotated[
    Path | None,
    _create_mission_option(
        "QGroundControl or Mission Planner parameter file. Default: the autopilot's defaults.",
        metavar="FILE",
    ),
]
AsMulticopter = Annotated[
    bool,
    _create_mission_option(
        "Model a multicopter, regardless of the file's vehicle type.", "--as-multicopter"
    ),
]
SkipBlocked = Annotated[
    bool,
    _create_mission_option(
        "Remove and list NAV_WAYPOINT items whose position violates a rule. "
        "Transects that end at one are clipped.",
        "--skip-blocked",
    ),
]
InPlace = Annotated[
    bool,
    _create_mission_option(
        "Overwrite the input with the repaired mission. Excludes --output.", "--in-place"
    ),
]
MISSION_ONLY_RULES = (
    "clearance",
    "ground_clearance",
    "max_height",
    "rtl_height",
    "autopilot",
    "params",
    "as_multicopter",
)


def build_rules(arguments: dict[str, Any]) -> Rules:
    """Return the rules that a subcommand's `arguments` set, by field name. Raises InputError."""
    from pydantic import ValidationError

    from uav_rl_planner.missions.rules import Rules

    fields = {
        name: value
        for name in Rules.model_fields
        if (value := arguments.get(name)) is not None and value is not False
    }
    try:
        return Rules.model_validate(fields)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        message = str(InputError.from_validation("", error))
        raise InputError(message.replace(name, format_flag(name), 1)) from None


def format_flag(parameter: str) -> str:
    """Return the command line flag of a subcommand's parameter."""
    return f"--{parameter.replace('_', '-')}"


def format_audit_metrics(audit: Audit) -> str:
    """Return one line with the mission's length (m), duration (s) and least clearance (m)."""
    text = f"{audit.track.length:,.0f} m in {audit.track.duration:,.0f} s"
    if (min_clearance := audit.least_clearance) < math.inf:
        text += f", least clearance {min_clearance:.1f} m"
    return text
