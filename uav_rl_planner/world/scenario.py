"""A complete scenario. Metres and seconds; x east, y north, z up."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, model_validator

from uav_rl_planner.errors import InputError
from uav_rl_planner.world.coordinates import convert_positions_to_local
from uav_rl_planner.world.schema import (
    DEFAULT_RADAR_RANGE,
    MAX_GOALS,
    AnyVehicleLimits,
    Area,
    Coordinates,
    Feed,
    NonNegative,
    Origin,
    Position,
    Replanning,
    Section,
    Terrain,
    Threat,
    VehicleLimits,
    Wind,
)
from uav_rl_planner.world.terrain.model import TerrainModel, build_terrain_model
from uav_rl_planner.world.zone import MAX_ZONES, Radar, Zone


class Scenario(Section):
    """A validated, immutable scenario. Its fields are the keys of a scenario file."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    name: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    area: Area = Area()
    start: Coordinates | None = None
    goals: Annotated[list[Coordinates], Field(max_length=MAX_GOALS)] = []
    goal_radius: NonNegative = 1.0
    clearance: NonNegative = 5.0
    vehicle: AnyVehicleLimits = VehicleLimits()
    threats: Annotated[list[Threat], Field(max_length=MAX_ZONES)] = []
    terrain: Terrain | None = None
    origin: Origin | None = None
    feed: Feed | None = None
    wind: Wind | None = None
    replanning: Replanning = Replanning()

    @model_validator(mode="before")
    @classmethod
    def _fill_empty_keys(cls, data: object) -> object:
        """`threats:` with no items means no threats, and an empty `feed:` the default feed."""
        if not isinstance(data, dict):
            return data
        sections = ("vehicle", "replanning", "feed", "terrain", "wind")
        empty: dict[str, object] = {"threats": [], **{key: {} for key in sections}}
        data = {key: empty.get(key) if value is None else value for key, value in data.items()}
        return convert_positions_to_local(data)

    @model_validator(mode="after")
    def _validate_terrain(self) -> Scenario:
        terrain = self.terrain or Terrain()
        if terrain.dem and terrain.undulation:
            raise ValueError("terrain: expected a dem or an undulation, got both")
        if terrain.flat and (terrain.dem or terrain.undulation or terrain.peaks):
            raise ValueError(
                "terrain: flat: expected no dem, peaks or undulation with `flat: true`"
            )
        if terrain.dem and not self.origin:
            raise ValueError("origin: required to georeference terrain.dem")
        if terrain.undulation and self.area.longer_side == math.inf:
            raise ValueError("area: required for terrain.undulation")
        min_height = self.ground_clearance + 2 * self.vehicle.margin
        if (terrain.max_height or math.inf) <= min_height:
            raise ValueError(
                f"terrain.max_height: expected more than the clearance and margins "
                f"({min_height:g} m), got {terrain.max_height:g}"
            )
        return self

    @property
    def ground_clearance(self) -> float:
        """The metres that the flown track keeps above the ground."""
        configured = self.terrain.clearance if self.terrain else None
        return self.clearance if configured is None else configured

    @property
    def dem_sources(self) -> list[str]:
        """The files, directories or `download` that `terrain.dem` names."""
        return self.terrain.dem_sources if self.terrain else []

    @property
    def has_origin_altitude(self) -> bool:
        """Whether `origin.alt` + z is above sea level: it is given, or the terrain is a dem."""
        return bool(self.origin and ("alt" in self.origin.model_fields_set or self.dem_sources))

    @cached_property
    def terrain_model(self) -> TerrainModel:
        """The ground, loaded on first use and cached. Raises InputError."""
        return build_terrain_model(
            self.terrain, self.area, self.origin, self.ground_clearance, self.vehicle.margin
        )

    def build_zones(self) -> list[Zone]:
        """Return a zone for each threat that is not a radar."""
        return [
            threat.to_zone(index)
            for index, threat in enumerate(self.threats)
            if threat.type != "radar"
        ]

    def build_radars(self) -> list[Radar]:
        """Return the radars, with the default range where none is given."""
        side = self.area.longer_side
        default_range = side / 10 if side < math.inf else DEFAULT_RADAR_RANGE
        radars = (threat for threat in self.threats if threat.type == "radar")
        rows = (([*radar.center, 0.0], radar.range or default_range) for radar in radars)
        return [Radar(x, y, z, sensor_range) for (x, y, z, *_), sensor_range in rows]

    def changed(self, **changes: Any) -> Scenario:
        """Return a validated copy. A dict updates keys of a section: `vehicle={"speed": 5}`."""
        fields = {key: getattr(self, key) for key in self.model_fields_set}
        for key, value in changes.items():
            if isinstance(value, dict) and isinstance(fields.get(key), Section):
                value = fields[key].model_dump(exclude_unset=True) | value
            fields[key] = value
        return Scenario.model_validate(fields)

    def get_mission(self, source: str = "") -> tuple[Position, list[Position]]:
        """Return the start and the goals. A point with no height takes that of the previous one.

        Raises InputError, naming `source`, if either is missing.
        """
        if self.start is None or not self.goals:
            field = "start" if self.start is None else "goals"
            raise InputError(
                f"{source or self.name or 'scenario'}: {field}: required to plan a route"
            )
        points: list[Position] = []
        z = self.area.low[2]
        for x, y, *height in (self.start, *self.goals):
            z = height[0] if height else z
            points.append((x, y, z))
        return points[0], points[1:]
