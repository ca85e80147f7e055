"""The objects of a QGroundControl .plan file, and their validation."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.documents import JsonObject
from uav_rl_planner.formats.mission import DEFAULT_SPEED
from uav_rl_planner.formats.mission_item import MAX_ALTITUDE
from uav_rl_planner.world.zone import MAX_VERTICES

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Altitude = Annotated[float, Field(gt=-MAX_ALTITUDE, lt=MAX_ALTITUDE)]
Outline = Annotated[list[tuple[Latitude, Longitude]], Field(max_length=MAX_VERTICES)]


class PlanSection(BaseModel):
    """An object in a .plan file, whose keys are the field names in camel case."""

    model_config = ConfigDict(alias_generator=to_camel)


class SimpleItem(PlanSection):
    """One MAVLink item. Null parameters stand for NaN."""

    command: Annotated[int, Field(ge=0, le=65535)]
    frame: Annotated[int, Field(ge=0, le=255)]
    params: Annotated[list[float | None], Field(min_length=4, max_length=7)]
    coordinate: list[float | None] = []  # Older files store the last three parameters here.
    auto_continue: bool = True
    do_jump_id: int | None = None
    altitude_mode: object = Field(None, alias="AltitudeMode")


class FencePolygon(PlanSection):
    """A keep-in or keep-out polygon of the geofence."""

    inclusion: bool
    polygon: Outline


class Circle(PlanSection):
    """A centre in degrees and a radius in metres."""

    center: tuple[Latitude, Longitude]
    radius: Annotated[float, Field(gt=0, lt=1e6)]


class FenceCircle(PlanSection):
    """A keep-in or keep-out circle of the geofence."""

    inclusion: bool
    circle: Circle


class Fence(PlanSection):
    """The `geoFence` object, of version 1 or 2."""

    version: Annotated[int, Field(ge=1, le=2)] = 2
    polygon: Outline = []  # Version 1's single keep-in polygon.
    polygons: list[FencePolygon] = []
    circles: list[FenceCircle] = []


class RallyEntry(PlanSection):
    """A rally point of version 3."""

    coordinate: tuple[Latitude, Longitude, Altitude]
    frame: Literal[0, 3, 10] = 3

    @model_validator(mode="before")
    @classmethod
    def upgrade_entry(cls, entry: object) -> object:
        """Accept an older version's list, whose altitude is above home."""
        return entry if isinstance(entry, dict) else {"coordinate": entry}


class RallyPoints(PlanSection):
    """The `rallyPoints` object."""

    points: list[RallyEntry] = []


class MissionSection(PlanSection):
    """The `mission` object. Its items are validated separately, so that errors can number them."""

    items: list[JsonObject]
    planned_home_position: tuple[Latitude | None, Longitude | None, Altitude | None]
    hover_speed: Annotated[float, Field(ge=0, lt=1e3)] = DEFAULT_SPEED
    vehicle_type: int = 0
    firmware_type: int = 0


class Plan(PlanSection):
    """The root object."""

    file_type: Literal["Plan"]
    mission: MissionSection
    geo_fence: Fence = Fence()
    rally_points: RallyPoints = RallyPoints()


def parse_section[Section: PlanSection](
    section_type: type[Section], node: object, location: object
) -> Section:
    """Return `node` as a `section_type`. Raises InputError, which starts with `location`."""
    try:
        return section_type.model_validate(node)
    except ValidationError as error:
        is_latitude = error.errors()[0].get("ctx") in ({"le": 90}, {"ge": -90})
        hint = "; expected latitude before longitude" if is_latitude else ""
        raise InputError(f"{InputError.from_validation(location, error)}{hint}") from None
