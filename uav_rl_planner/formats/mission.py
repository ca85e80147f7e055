"""An operator's mission, independent of its file format."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission_format import MissionFormat
from uav_rl_planner.formats.mission_item import AltitudeFrame, Command, MissionItem

# Latitude and longitude (degrees), and altitude above sea level (m).
type GeodeticPosition = tuple[float, float, float]
type AutopilotName = Literal["px4", "ardupilot"]
MAX_ITEMS = 10_000
DEFAULT_SPEED = 5.0  # m/s.
# Values of MAV_TYPE.
MULTICOPTER_TYPES = (2, 3, 13, 14, 15, 29, 35, 43)
GENERIC_TYPE = 0
TYPE_NAMES = {1: "fixed wing", 4: "helicopter", 7: "airship", 10: "rover", 11: "boat"}
TYPE_NAMES |= {12: "submarine", **dict.fromkeys(range(19, 26), "VTOL")}


class RallyPoint(NamedTuple):
    """An alternative destination of a return, in degrees, with `altitude` in metres in `frame`."""

    lat: float
    lon: float
    altitude: float
    frame: int = AltitudeFrame.HOME


@dataclass(frozen=True)
class Mission:
    """Mission items, with the home position, the geofence and the rally points."""

    name: str
    items: Sequence[MissionItem]
    home: GeodeticPosition  # The altitude is NaN if the file has none.
    speed: float = DEFAULT_SPEED  # m/s.
    vehicle_type: int = GENERIC_TYPE  # MAV_TYPE.
    fence: Sequence[MissionItem] = ()
    rally_points: Sequence[RallyPoint] = ()
    first_item_number: int = 1  # The number that a ground station shows for the first item.
    # The index in the file of each item, or None for an inserted item.
    source_indices: Sequence[int | None] = ()
    source_document: Any = field(default=None, repr=False)  # The file as its reader parsed it.
    source_format: MissionFormat | None = None
    notes: Sequence[str] = ()  # What the reader assumed.
    is_home_assumed: bool = False  # Whether `home` replaces one that is unset or stale.
    home_error: str = ""  # Why the file's home and items cannot belong to one flight.
    autopilot: AutopilotName = "px4"  # The one for which the file was saved.

    def __post_init__(self) -> None:
        object.__setattr__(self, "rally_points", [RallyPoint(*row) for row in self.rally_points])
        if not self.source_indices:
            object.__setattr__(self, "source_indices", range(len(self.items)))

    def format_item_label(self, index: int) -> str:
        """Return the name of `items[index]` in messages, with the ground station's numbering."""
        if (source_index := self.source_indices[index]) is None:
            return "a detour"
        return f"item {source_index + self.first_item_number}"

    def validate_support(self, *, as_multicopter: bool = False) -> None:
        """Raise InputError if the vehicle type, an item's position or home cannot be modelled."""
        vehicle_type = self.vehicle_type
        if not (as_multicopter or vehicle_type in (GENERIC_TYPE, *MULTICOPTER_TYPES)):
            raise InputError(
                f"{self.name}: vehicle type: expected a multicopter, got MAV_TYPE {vehicle_type} "
                f"({TYPE_NAMES.get(vehicle_type, 'unknown')}); "
                "pass --as-multicopter if a multicopter will fly the mission"
            )
        for index, item in enumerate(self.items):
            if error := item.find_error():
                raise InputError(f"{self.name}: {self.format_item_label(index)}: {error}")
        if self.home_error:
            raise InputError(f"{self.name}: {self.home_error}")

    def edit_items(
        self, inserted: Mapping[int, Sequence[MissionItem]], removed: Container[int] = ()
    ) -> Mission:
        """Return a copy with `inserted[index]` before each index, and without those in `removed`.

        Jumps keep their targets.
        """
        items: list[MissionItem] = []
        source_indices: list[int | None] = []
        new_indices = []
        for index, item in enumerate(self.items):
            items += inserted.get(index, ())
            source_indices += [None] * (len(items) - len(source_indices))
            new_indices.append(len(items))
            if index not in removed:
                items.append(item)
                source_indices.append(self.source_indices[index])
        for index, item in enumerate(items):
            if item.command == Command.JUMP:
                target_index = min(new_indices[int(item.params[0])], len(items) - 1)
                items[index] = item._replace(params=(target_index, *item.params[1:]))
        return replace(self, items=items, source_indices=source_indices)
