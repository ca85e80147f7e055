"""One rule that a mission violates, and the names of legs in messages."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from uav_rl_planner.autopilot.flight_path import Leg, LegKind
from uav_rl_planner.formats.mission import Mission


@dataclass(frozen=True)
class Violation:
    """One rule that a leg, an item, a rally point or a failsafe return violates."""

    leg: Leg | None  # None if no detour on one leg can resolve it.
    leg_label: str
    rule: str  # zone, fence, ground, unknown_ground, height or autopilot.
    name: str  # The name of the zone or fence shape; empty for the other rules.
    metres: float  # The maximum excess over the limit; infinite if it has no measure.
    coordinates: tuple[float, float, float]  # Of that excess: lat, lon (degrees) and alt (m).
    detail: str = ""  # The autopilot's fault, or the remedy.

    def __str__(self) -> str:
        if self.rule == "autopilot":
            return f"{self.leg_label}: {self.detail}"
        description = {
            "zone": f"{self.metres:.1f} m inside the clearance of {self.name}",
            "fence": f"{self.metres:.1f} m on the wrong side of {self.name}",
            "ground": f"{self.metres:.1f} m too low over the ground",
            "unknown_ground": "over ground of unknown height",
            "height": f"{self.metres:.1f} m too high over the ground",
        }[self.rule]
        lat, lon, _ = self.coordinates
        remedy = f"; {self.detail}" if self.detail else ""
        return f"{self.leg_label}: {description}, at {lat:.6f}, {lon:.6f}{remedy}"

    def to_json(self) -> dict[str, Any]:
        """Return the violation as it appears in `--json` output."""
        metres = round(self.metres, 3) if self.metres < math.inf else None
        coordinates = dict(zip(("lat", "lon", "alt"), self.coordinates, strict=True))
        return {
            "leg": self.leg_label,
            "rule": self.rule,
            "zone": self.name,
            "metres": metres,
            **coordinates,
            "detail": self.detail,
        }


def format_leg_label(mission: Mission, leg: Leg) -> str:
    """Return the name of `leg`, with the ground station's item numbers."""
    origin = "home" if leg.origin is None else mission.format_item_label(leg.origin)
    target = mission.format_item_label(leg.target)
    if leg.kind is LegKind.VERTICAL:
        is_climb = leg.points[-1][2] > leg.points[0][2]
        return f"the {'climb for' if is_climb else 'landing of'} {target}"
    return f"the return leg of {target}" if leg.kind is LegKind.RETURN else f"{origin} to {target}"
