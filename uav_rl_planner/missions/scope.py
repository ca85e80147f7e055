"""What a verdict on a mission covers."""

from datetime import UTC
from typing import Any, NamedTuple

from uav_rl_planner.formats.geozone_limits import MAX_DATETIME, TimeWindow


class Scope(NamedTuple):
    """The model and the inputs with which a mission was audited."""

    autopilot: str
    airframe: str
    dem: str | None  # None for flat ground.
    zone_count: int
    period: TimeWindow
    params: str | None = None  # The parameter file's name; None for the defaults.

    def __str__(self) -> str:
        start, end = self._format_period()
        ground = f"the terrain of {self.dem}" if self.dem else "flat ground"
        zones = f"{self.zone_count:,} zone{'s' * (self.zone_count != 1)}"
        article = "an" if self.autopilot.startswith(tuple("AEIOU")) else "a"
        parameters = f"the parameters of {self.params}" if self.params else "default parameters"
        return (
            f"checked as {article} {self.autopilot} {self.airframe} with {parameters}, "
            f"over {ground}, against {zones}, from {start} {f'to {end}' if end else 'on'}"
        )

    def to_json(self) -> dict[str, Any]:
        """Return the scope as it appears in `--json` output. An open period has no end."""
        start, end = self._format_period()
        return {
            "autopilot": self.autopilot,
            "airframe": self.airframe,
            "parameters": self.params or "default",
            "terrain": self.dem or "flat",
            "zones": self.zone_count,
            "start": start,
            "end": end,
        }

    def _format_period(self) -> tuple[str, str | None]:
        start, end = (f"{time.astimezone(UTC):%Y-%m-%dT%H:%MZ}" for time in self.period)
        return start, None if self.period[1] >= MAX_DATETIME else end
