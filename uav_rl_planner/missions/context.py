"""A mission's environment: its local frame, terrain, fence and zones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from pydantic import ValidationError

from uav_rl_planner.autopilot.factory import create_profile
from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.autopilot.mission_profile import MissionProfile, Site
from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.airspace import Airspace
from uav_rl_planner.formats.fence import convert_fence_to_zones
from uav_rl_planner.formats.mission import Mission, RallyPoint
from uav_rl_planner.formats.mission_home import MAX_HOME_DISTANCE
from uav_rl_planner.formats.mission_item import POSITION_COMMANDS, AltitudeFrame
from uav_rl_planner.formats.parameter_file import read_parameter_file
from uav_rl_planner.missions.duration import estimate_max_duration
from uav_rl_planner.missions.home import resolve_home_altitude
from uav_rl_planner.missions.interpreter import MissionInterpreter
from uav_rl_planner.missions.rules import Rules
from uav_rl_planner.missions.scope import Scope
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.world import World
from uav_rl_planner.world.zone import MAX_METRES

HOME_POSITION: Position = (0.0, 0.0, 0.0)
DETOUR_PADDING = 2_000.0  # Metres added around the mission, on top of half its extent.


class MissionContext:
    """What a mission is audited against. The local frame's origin is home, in metres.

    Zones apply for the duration of `mission`, or `min_duration` (s) if that is longer.
    The constructor raises InputError if `mission` cannot be checked under `rules`.
    """

    def __init__(self, mission: Mission, rules: Rules, min_duration: float = 0.0) -> None:
        mission.validate_support(as_multicopter=rules.as_multicopter)
        if rules.dem and rules.flat:
            raise InputError(
                f"dem ({rules.format_dem_name()}) and flat are both set; expected only one"
            )
        if rules.max_height and not (rules.dem or rules.flat):
            raise InputError(f"max_height ({rules.max_height:g} m) requires a dem or flat ground")
        self.rules, self._autopilot = rules, rules.autopilot or mission.autopilot
        self._parameters = read_parameter_file(rules.params) if rules.params else {}
        self.profile = self.create_profile(rules.rtl_height)
        for index, item in enumerate(mission.items):
            if gap := self.profile.find_model_gap(item):
                raise InputError(f"{mission.name}: {mission.format_item_label(index)}: {gap}")
        lat, lon, _ = mission.home
        altitude, home_notes = resolve_home_altitude(mission, rules.dem)
        self._mission_notes = [*mission.notes, *home_notes]
        self.projection = LocalProjection(lat, lon, 0.0 if math.isnan(altitude) else altitude)
        self._file_rally_points: Sequence[RallyPoint] = ()
        self.scenario = self._build_scenario(mission)
        try:
            self._fence_shapes = convert_fence_to_zones(mission.fence, self.projection)
        except ValueError as error:
            raise InputError(f"{mission.name}: {error}") from None
        self.fence = [*self._fence_shapes, *self.profile.build_limit_zones(HOME_POSITION)]
        self.is_amsl = self._validate_frames(mission, has_home_altitude=not math.isnan(altitude))
        self._load_airspace(mission, min_duration)
        if self.airspace.rally_points:  # They extend the area and the flight.
            self._file_rally_points = self.airspace.rally_points
            self.scenario = self._build_scenario(mission)
            self._load_airspace(mission, min_duration)

    @property
    def ground_clearance(self) -> float:
        """The minimum height (m) of the corridor, which is at least the vertical tolerance."""
        return max(self.scenario.terrain_model.ground.keep_out, self.profile.vertical_tolerance)

    @property
    def notes(self) -> list[str]:
        """The assumptions made about the mission, the terrain and the zones."""
        return [*self._mission_notes, *self.scenario.terrain_model.dem.notes, *self.airspace.notes]

    @property
    def scope(self) -> Scope:
        """What a verdict in this context covers."""
        rules, zone_count = self.rules, self.airspace.zone_count
        dem, params = rules.format_dem_name(), rules.params.name if rules.params else None
        return Scope(self.profile.name, "multicopter", dem, zone_count, self._period, params)

    def create_profile(self, return_height: float | None) -> MissionProfile:
        """Return the autopilot's profile, with `return_height` (m) if given. Raises InputError."""
        try:
            return create_profile(self._autopilot, self._parameters, return_height)
        except ValueError as error:
            raise InputError(f"{self.rules.params or 'rtl_height'}: {error}") from None

    def estimate_duration(self, mission: Mission) -> float:
        """Return the seconds for which zones must apply; 0 if `rules.at` sets no start."""
        try:
            return estimate_max_duration(self.create_interpreter(mission)) if self.rules.at else 0.0
        except ValueError as error:
            raise InputError(f"{mission.name}: {error}") from None

    def create_site(self, mission: Mission) -> Site:
        """Return the site of this context's mission, or of an edited copy of it."""
        if self._file_rally_points:
            rally_points = [*mission.rally_points, *self._file_rally_points]
            mission = replace(mission, rally_points=list(dict.fromkeys(rally_points)))
        terrain = self.scenario.terrain_model if self.rules.dem else None
        return Site(
            mission,
            self.projection,
            HOME_POSITION,
            self.compute_ground_height,
            self._fence_shapes,
            terrain,
        )

    def create_interpreter(self, mission: Mission) -> MissionInterpreter:
        """Return the interpreter for this context's mission, or for an edited copy of it."""
        return MissionInterpreter(self.create_site(mission), self.profile)

    def build_legs(self, mission: Mission) -> list[Leg]:
        """Return each leg in the order flown, from the ground at home. Raises InputError."""
        interpreter = self.create_interpreter(mission)
        try:
            return self.profile.build_legs(list(interpreter.interpret_items()), interpreter.site)
        except ValueError as error:
            raise InputError(f"{mission.name}: {error}") from None

    def compute_ground_height(self, x: float, y: float) -> float:
        """Return the ground's z (m), or 0 where it is unknown, which the audit reports."""
        height = self.scenario.terrain_model.compute_ground_height(x, y) if self.rules.dem else 0.0
        return height if height < math.inf else 0.0

    def build_world(self, geometries: Sequence[shapely.Geometry], padding: float = 0.0) -> World:
        """Return the fence and the zones within `padding` (m) of a violation at `geometries`.

        Zones have the clearance and no margin; the fence has neither.
        """
        clearance = self.rules.clearance
        zones = self.airspace.find_nearby_zones(geometries, clearance + padding + 1)
        world = World.from_scenario(self.scenario, [*self.fence, *zones])
        clearances = np.r_[np.zeros(len(self.fence)), np.full(len(zones), clearance)]
        return world.replace_zone_fields(clearance=clearances, keep_out=clearances)

    def build_planning_world(self, geometries: Sequence[shapely.Geometry], padding: float) -> World:
        """Return `build_world`'s result, with the tracking tolerance in every limit."""
        horizontal, vertical = self.profile.horizontal_tolerance, self.profile.vertical_tolerance
        world = self.build_world(geometries, padding + horizontal)
        zones = world.space.zones
        world = world.replace_zone_fields(
            keep_out=zones["keep_out"] + horizontal,
            floor=zones["floor"] + horizontal - vertical,
            ceiling=zones["ceiling"] - horizontal + vertical,
        )
        return world.replace_ground_fields(
            keep_out=self.ground_clearance, lateral_margin=horizontal
        )

    def _validate_frames(self, mission: Mission, *, has_home_altitude: bool) -> bool:
        """Return whether `projection.alt` + z is above sea level. Raises InputError."""
        frames = {
            item.altitude_frame
            for item in mission.items
            if item.command in POSITION_COMMANDS and self.profile.interpret_item(item).uses_altitude
        }
        is_absolute = frames == {AltitudeFrame.SEA_LEVEL}
        needs_home_altitude = self.rules.flat or not is_absolute
        if AltitudeFrame.SEA_LEVEL in frames and needs_home_altitude and not has_home_altitude:
            raise InputError(
                f"{mission.name}: has altitudes above sea level, but no home altitude; set a dem"
            )
        if AltitudeFrame.TERRAIN in frames and not self.scenario.terrain:
            raise InputError(f"{mission.name}: follows the terrain; set a dem, or flat ground")
        return is_absolute or has_home_altitude

    def _load_airspace(self, mission: Mission, min_duration: float) -> None:
        rules = self.rules
        self.duration = max(self.estimate_duration(mission), min_duration)
        self._period = rules.compute_time_window(self.duration)
        self.airspace = Airspace(
            rules.zones, self.scenario, self._period, rules.allow, is_amsl=self.is_amsl
        )

    def _build_scenario(self, mission: Mission) -> Scenario:
        rules = self.rules
        position_items = {
            index: item
            for index, item in enumerate(mission.items)
            if item.command in POSITION_COMMANDS and item.has_coordinates
        }
        if not position_items and (mission.is_home_assumed or not any(mission.home[:2])):
            raise InputError(
                f"{mission.name}: expected a home or a navigation item with coordinates, got none"
            )
        coordinates = [
            *((item.lat, item.lon) for item in position_items.values()),
            *(point[:2] for point in (*mission.rally_points, *self._file_rally_points)),
        ]
        points = self.projection.convert_wgs84_outline_to_local(
            *np.array([*coordinates, mission.home[:2]]).T
        )
        if (distances := np.hypot(*points.T)).max() > MAX_HOME_DISTANCE:
            labels = [*map(mission.format_item_label, position_items), "a rally point"]
            label = labels[min(int(distances.argmax()), len(position_items))]
            raise InputError(
                f"{mission.name}: {label} is {distances.max() / 1e3:,.0f} km from home, over the "
                f"limit of {MAX_HOME_DISTANCE / 1e3:.0f} km; "
                "are its latitude and longitude swapped?"
            )
        padding = DETOUR_PADDING + np.ptp(points, axis=0).max() / 2
        ground = rules.build_terrain_fields()
        limits = {"clearance": rules.ground_clearance, "max_height": rules.max_height}
        fields = {
            "name": mission.name,
            "origin": {
                "lat": self.projection.lat,
                "lon": self.projection.lon,
                "alt": self.projection.alt,
            },
            "area": {
                "min": [*(points.min(axis=0) - padding), -MAX_METRES],
                "max": (points.max(axis=0) + padding).tolist(),
            },
            "clearance": rules.clearance,
            "vehicle": {"speed": mission.speed},
            **({"terrain": ground | limits} if ground else {}),
        }
        try:
            return Scenario.model_validate(fields)
        except ValidationError as error:
            raise InputError.from_validation(mission.name, error) from None


def remove_ground(world: World) -> World:
    """Return `world` without its ground clearance."""
    return replace(world.replace_ground_fields(keep_out=-math.inf), has_uneven_terrain=False)
