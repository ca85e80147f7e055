"""The rules against which a mission is audited."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from uav_rl_planner.formats.geozone_limits import MAX_DATETIME, TimeWindow
from uav_rl_planner.world.dem_sources import (
    DOWNLOAD,
    Dem,
    format_names,
    list_sources,
    parse_dem,
)
from uav_rl_planner.world.schema import NonNegative, Positive, Section

MIN_FLIGHT_WINDOW, MAX_FLIGHT_WINDOW = 7_200.0, 365 * 86_400.0  # Seconds.


def _parse_start(value: object) -> date:
    """Parse a date, or a date and a time. Pydantic would also read `0930` as Unix seconds."""
    start = value
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", text := value.strip().upper()):
        start = date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    if not isinstance(start, date) or not 1970 < start.year < 3000:
        raise ValueError("expected a date or a time such as 2027-06-01 or 2027-06-01T09:30Z")
    return start


def _normalise_name(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class Rules(Section):
    """The zone files, terrain and limits for an audit. Distances are in metres."""

    zones: list[Path] = []
    # An elevation file, a directory of tiles or "download", or a list of them.
    dem: Annotated[Dem, PlainValidator(parse_dem)] = None
    flat: bool = False  # The ground is level with home.
    clearance: NonNegative = 5.0
    ground_clearance: NonNegative | None = None  # By default, `clearance`.
    max_height: Positive | None = None
    rtl_height: Positive | None = None  # By default, the autopilot's parameter.
    # The flight's start, or its day; local time if it has no time zone.
    at: Annotated[date, PlainValidator(_parse_start)] | None = None
    allow: list[str] = []  # The names or identifiers of zones that may be entered.
    as_multicopter: bool = False
    # By default, the autopilot that the mission file implies.
    autopilot: Annotated[Literal["px4", "ardupilot"] | None, BeforeValidator(_normalise_name)] = (
        None
    )
    params: Path | None = None  # A QGroundControl or Mission Planner parameter file.

    def build_terrain_fields(self) -> dict[str, Any] | None:
        """Return the `dem` or `flat` entry of a scenario's `terrain` section, if either is set."""
        if self.dem:
            return {"dem": list_sources(self.dem)}
        return {"flat": True} if self.flat else None

    def format_dem_name(self) -> str | None:
        """Return a short name for `dem`, if it is set."""
        names = (
            "Copernicus GLO-30" if source == DOWNLOAD else Path(source).absolute().name
            for source in list_sources(self.dem)
        )
        return format_names(names) or None

    def compute_time_window(self, duration: float = 0.0) -> TimeWindow:
        """Return the period of a flight of `duration` (s), or with no `at` any time from now on."""
        if self.at is None:
            return datetime.now(UTC), MAX_DATETIME
        if isinstance(self.at, datetime):
            start = latest_start = self.at.astimezone()
        else:
            days = self.at, self.at + timedelta(days=1)
            start, latest_start = (datetime.combine(day, time()).astimezone() for day in days)
        if duration > MAX_FLIGHT_WINDOW:
            return start, MAX_DATETIME
        min_end = start + timedelta(seconds=MIN_FLIGHT_WINDOW)
        return start, max(latest_start + timedelta(seconds=duration), min_end)
