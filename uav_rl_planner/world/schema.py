"""The sections of a scenario file. Metres and seconds; x east, y north, z up."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    model_validator,
)

from uav_rl_planner.world.dem_sources import list_sources, parse_dem
from uav_rl_planner.world.zone import (
    MAX_METRES,
    MAX_VERTICES,
    Zone,
    validate_outline,
)

type Position = tuple[float, float, float]
MAX_GOALS = 1_000
MAX_PEAKS = 1_000
MAX_SPEED = 1e4
PAPER_UNDULATION = [0.1, 0.01, 1, 0.1, 0.2, 0.4, 0.02]
DEFAULT_RADAR_RANGE = 5_000.0  # With an area, a tenth of its longer side instead.
MIN_TRACK_SECONDS = 0.1
WAYPOINT_RADIUS = 3.5  # Metres: above an autopilot's tracking error, so that it need not stop.


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):  # YAML reads `no` and `off` as false, which would become 0.
        raise ValueError("should be a number")
    return value


Number = Annotated[float, Field(ge=-MAX_METRES, le=MAX_METRES), BeforeValidator(_reject_boolean)]
Positive = Annotated[float, Field(gt=0, le=MAX_METRES), BeforeValidator(_reject_boolean)]
NonNegative = Annotated[float, Field(ge=0, le=MAX_METRES), BeforeValidator(_reject_boolean)]
Speed = Annotated[float, Field(ge=1e-3, le=MAX_SPEED), BeforeValidator(_reject_boolean)]
Coordinates = Annotated[list[Number], Field(min_length=2, max_length=3)]


class Section(BaseModel):
    """An immutable model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Area(Section):
    """The box that routes stay in. A third coordinate gives the floor or the ceiling."""

    min: Coordinates = [-MAX_METRES, -MAX_METRES]
    max: Coordinates = [MAX_METRES, MAX_METRES]

    @property
    def low(self) -> Position:
        """The minimum corner. The default floor is z = 0."""
        return self.min[0], self.min[1], self.min[2] if len(self.min) > 2 else 0.0

    @property
    def high(self) -> Position:
        """The maximum corner. The default ceiling is `MAX_METRES`."""
        return self.max[0], self.max[1], self.max[2] if len(self.max) > 2 else MAX_METRES

    @property
    def longer_side(self) -> float:
        """The longer horizontal side (m); infinite if the area is unbounded."""
        side = max(self.max[0] - self.min[0], self.max[1] - self.min[1])
        return side if side < MAX_METRES else math.inf

    @model_validator(mode="after")
    def _validate_corners(self) -> Area:
        if self.min[0] >= self.max[0] or self.min[1] >= self.max[1] or self.low[2] > self.high[2]:
            raise ValueError(f"min must be below max on every axis, got {self.min} and {self.max}")
        return self


class VehicleLimits(Section):
    """The `vehicle` section of a multicopter that tracks a schedule. Other types extend it."""

    # Not serialised, so that hashes of stored scenarios, which key point databases, stay valid.
    type: str = Field(default="multicopter", exclude=True)
    speed: Speed = 10.0
    max_acceleration: Speed | None = None
    max_climb_deg: Annotated[Positive, Field(le=90)] = 90.0
    endurance: Positive | None = None
    tracking_error: NonNegative = 0.0
    latency: NonNegative = 0.0

    @property
    def max_slope(self) -> float:
        """The tangent of `max_climb_deg`; finite, for kernels, even at 90 degrees."""
        return math.tan(math.radians(self.max_climb_deg)) if self.max_climb_deg < 90 else 1e300

    @property
    def max_speed(self) -> float:
        """The speed (m/s) that the check allows. Planners plan at `speed`."""
        return self.speed

    @property
    def braking_time(self) -> float:
        """Seconds to stop from `speed`; 0 with no acceleration limit."""
        return self.speed / self.max_acceleration if self.max_acceleration else 0.0

    @property
    def lead_time(self) -> float:
        """Seconds for which a route must be known in advance for the vehicle to track it."""
        return self.latency + self.braking_time

    @property
    def margin(self) -> float:
        """The maximum metres from the scheduled position: corner cutting and tracking error."""
        return self.speed * self.braking_time / 2 + self.tracking_error


class Px4MulticopterLimits(VehicleLimits):
    """A multicopter that PX4 flies as a mission. The defaults are those of PX4's parameters.

    `speed` is the horizontal cruise speed, to which PX4 adds any climb or descent.
    """

    type: str = "px4_multicopter"
    speed: Speed = 5.0
    max_acceleration: Speed = 3.0
    max_jerk: Speed = 4.0
    climb_speed: Speed = 3.0
    descent_speed: Speed = 1.5
    corner_gain: Speed = 0.5  # The fraction of `max_acceleration` that is used in corners.
    tracking_error: NonNegative = 3.0
    upload_time: NonNegative = 0.0  # Added to `latency`.

    @model_validator(mode="before")
    @classmethod
    def _set_type(cls, data: object) -> object:
        """An explicit `type` is kept by dumps that exclude unset fields."""
        return {"type": "px4_multicopter"} | data if isinstance(data, dict) else data

    @property
    def max_speed(self) -> float:
        """The speed (m/s) of a climb or descent at cruise speed."""
        return math.hypot(self.speed, max(self.climb_speed, self.descent_speed))

    @property
    def braking_time(self) -> float:
        """Seconds of cruise that cover the distance in which PX4 plans to stop."""
        acceleration = self.max_acceleration
        return self.speed / (2 * acceleration) + 2 * acceleration / self.max_jerk

    @property
    def lead_time(self) -> float:
        """Seconds for which a route must be known in advance, including its upload."""
        return self.latency + self.upload_time + self.braking_time

    @property
    def margin(self) -> float:
        """Only the tracking error (m), since PX4 slows for a corner instead of cutting it."""
        return self.tracking_error


LIMITS_BY_TYPE = {
    limits.model_fields["type"].default: limits for limits in (VehicleLimits, Px4MulticopterLimits)
}


def _parse_vehicle(data: object) -> object:
    """Select the class by `type`. A discriminated union would add the tag to each error's path."""
    if not isinstance(data, dict) or "type" not in data:
        return data
    if not isinstance(data["type"], str) or data["type"] not in LIMITS_BY_TYPE:
        raise ValueError(f"type: expected {' or '.join(LIMITS_BY_TYPE)}, got {data['type']!r:.40}")
    return LIMITS_BY_TYPE[data["type"]].model_validate(data)


AnyVehicleLimits = Annotated[SerializeAsAny[VehicleLimits], BeforeValidator(_parse_vehicle)]


class Feed(Section):
    """A live source of threat reports."""

    period: Annotated[Positive, Field(ge=1e-3)] = 0.2
    timeout: Positive | None = None
    noise: NonNegative = 0.0
    zone_speed: NonNegative | None = None
    range: Positive | None = None

    @property
    def effective_timeout(self) -> float:
        """Seconds without a report after which the vehicle holds."""
        return self.timeout or max(2.0, 3 * self.period)


class Wind(Section):
    """Wind (m/s) on the simulated vehicle. The planner covers it by `vehicle.tracking_error`."""

    velocity: Annotated[list[Number], Field(min_length=2, max_length=2)] = [0.0, 0.0]
    gusts: Annotated[NonNegative, Field(le=100)] = (
        0.0  # Standard deviation on each horizontal axis.
    )


class Replanning(Section):
    """When to replan in flight, and how far ahead a hold is checked."""

    distance: Positive | None = None
    period: Positive | None = None
    min_gain: Annotated[NonNegative, Field(lt=1)] = 0.02
    hold_horizon: Positive = 60.0
    pose_timeout: Positive = 2.0


class Origin(Section):
    """The local frame's origin: WGS 84 degrees, and metres above sea level."""

    lat: Annotated[Number, Field(ge=-90, le=90)]
    lon: Annotated[Number, Field(ge=-180, le=180)]
    alt: Number = 0.0


class Track(Section):
    """A periodic path through the points of `to` and back, at `speed` (m/s)."""

    to: Annotated[list[Coordinates], Field(min_length=1, max_length=MAX_VERTICES)]
    speed: Speed


class KeepOut(Section):
    """The keys that circles and polygons have in common."""

    name: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    velocity: Coordinates | None = None
    track: Track | None = None
    floor: Number | None = None
    ceiling: Number | None = None
    appears: Number | None = None
    vanishes: Number | None = None

    @model_validator(mode="after")
    def _validate_motion_and_limits(self) -> KeepOut:
        if self.velocity and self.track:
            raise ValueError("expected a velocity or a track, got both")
        if self.velocity and (any(self.velocity[2:]) or math.hypot(*self.velocity) > MAX_SPEED):
            raise ValueError(
                f"velocity must be level and at most {MAX_SPEED:g} m/s, got {self.velocity}"
            )
        for low, high in (("floor", "ceiling"), ("appears", "vanishes")):
            lower, upper = getattr(self, low), getattr(self, high)
            if lower is not None and upper is not None and lower >= upper:
                raise ValueError(f"{low} must be less than {high}, got {lower:g} and {upper:g}")
        knots = self.to_zone(0).knots if self.track else None
        if knots is not None and knots[-1, 2] < MIN_TRACK_SECONDS:
            raise ValueError(
                f"track must take at least {MIN_TRACK_SECONDS} s per cycle, got {knots[-1, 2]:.2g}"
            )
        return self

    def to_zone(self, index: int) -> Zone:
        """Return the zone. `index` is its position in `threats`, for the default name."""
        zone = self._build_zone(
            self.name or f"threats[{index}]",
            velocity=(self.velocity[0], self.velocity[1]) if self.velocity else (0.0, 0.0),
            floor=-math.inf if self.floor is None else self.floor,
            ceiling=math.inf if self.ceiling is None else self.ceiling,
            start_time=-math.inf if self.appears is None else self.appears,
            end_time=math.inf if self.vanishes is None else self.vanishes,
        )
        if self.track is None:
            return zone
        dx, dy = (zone.center[axis] - self._get_anchor()[axis] for axis in (0, 1))
        return zone.attach_track([(x + dx, y + dy) for x, y, *_ in self.track.to], self.track.speed)

    def _build_zone(self, name: str, **fields: Any) -> Zone:
        raise NotImplementedError

    def _get_anchor(self) -> list[float]:
        """Return the point of the shape that follows the track."""
        raise NotImplementedError


class Circle(KeepOut):
    """A vertical cylinder."""

    type: Literal["zone"] = "zone"
    center: Coordinates
    radius: Positive
    inner_radius: NonNegative | None = None

    @model_validator(mode="after")
    def _validate_inner_radius(self) -> Circle:
        if (self.inner_radius or 0) > self.radius:
            raise ValueError(
                f"inner_radius must not exceed radius ({self.radius}), got {self.inner_radius}"
            )
        return self

    def _build_zone(self, name: str, **fields: Any) -> Zone:
        center = self.center[0], self.center[1]
        return Zone(name, center, self.radius, inner_radius=self.inner_radius, **fields)

    def _get_anchor(self) -> list[float]:
        return self.center


def _validate_vertices(vertices: list[list[float]]) -> list[list[float]]:
    validate_outline(vertices)
    return vertices


class Polygon(KeepOut):
    """A vertical prism; with `keep_in`, a fence that routes stay inside."""

    type: Literal["polygon"] = "polygon"
    vertices: Annotated[
        list[Coordinates], Field(max_length=MAX_VERTICES + 1), AfterValidator(_validate_vertices)
    ]
    keep_in: bool = False

    @model_validator(mode="after")
    def _validate_keep_in(self) -> Polygon:
        if self.keep_in and (self.floor is not None or self.ceiling is not None):
            raise ValueError("keep_in: expected no floor or ceiling, since those of the area apply")
        return self

    def _build_zone(self, name: str, **fields: Any) -> Zone:
        return Zone.from_polygon(name, self.vertices, keep_in=self.keep_in, **fields)

    def _get_anchor(self) -> list[float]:
        return self.vertices[0]


class RadarSite(Section):
    """A radar, which adds a cost and is not a keep-out."""

    type: Literal["radar"] = "radar"
    name: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    center: Coordinates
    range: Positive | None = None


Threat = Annotated[Circle | Polygon | RadarSite, Field(discriminator="type")]


class Peak(Section):
    """A cone whose base is at z = 0."""

    center: Annotated[list[Number], Field(min_length=2, max_length=2)]
    radius: Positive
    height: Positive


class Undulation(Section):
    """The DQN-SISA paper's terrain function."""

    coefficients: Annotated[list[Number], Field(min_length=7, max_length=7)] = PAPER_UNDULATION
    unit: Positive = 1000.0
    scale: Positive = 1.0


def _parse_dem_field(value: object) -> object:
    """One source is stored as a string, which earlier releases can read too."""
    sources = list_sources(parse_dem(value))
    return sources[0] if len(sources) == 1 else sources or None


class Terrain(Section):
    """The ground, and the limits on height above it."""

    peaks: Annotated[list[Peak], Field(max_length=MAX_PEAKS)] = []
    dem: Annotated[str | list[str] | None, BeforeValidator(_parse_dem_field)] = None
    undulation: Undulation | None = None
    flat: bool = False
    clearance: NonNegative | None = None
    max_height: Positive | None = None

    @property
    def dem_sources(self) -> list[str]:
        """The files, directories or `download` that `dem` names."""
        return [self.dem] if isinstance(self.dem, str) else self.dem or []
