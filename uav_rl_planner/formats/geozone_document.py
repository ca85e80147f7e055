"""The result of every zone reader: GeoJSON features, and what the reader could not use."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from uav_rl_planner.formats.documents import JsonObject
from uav_rl_planner.formats.mission import RallyPoint

MAX_ZONE_FILE_BYTES = 256 * 2**20
MAX_SHAPES, MAX_FILE_VERTICES, MAX_COLLECTION_DEPTH = 500_000, 10_000_000, 4


@dataclass
class ZoneDocument:
    """The zones of one file, in WGS 84 degrees. Zone numbers count from 1."""

    zones: list[Any] = field(default_factory=list)  # GeoJSON features or ED-269 zones.
    metadata: JsonObject = field(default_factory=dict)  # ED-318's.
    notes: list[str] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)  # By zone number.
    keep_in_numbers: set[int] = field(default_factory=set)
    rally_points: list[RallyPoint] = field(default_factory=list)

    def add_zone(
        self,
        geometry: JsonObject | None,
        properties: JsonObject,
        *,
        error: str = "",
        is_keep_in: bool = False,
    ) -> None:
        """Append a feature. With an `error` it is unusable, and `geometry` only locates it."""
        self.zones.append({"geometry": geometry, "properties": properties})
        validate_count(len(self.zones), MAX_SHAPES, "shapes")
        if error:
            self.errors[len(self.zones)] = error
        if is_keep_in:
            self.keep_in_numbers.add(len(self.zones))


class LimitError(Exception):
    """A file exceeds a size limit. Unlike a ValueError in one zone, it refuses the whole file."""


def validate_count(count: float, limit: int, noun: str) -> None:
    """Raise LimitError if `count` exceeds `limit`; `noun` names what is counted."""
    if count > limit:
        raise LimitError(f"{count:,.0f} {noun} exceed the limit of {limit:,}")
