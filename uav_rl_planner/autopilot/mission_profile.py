"""The interface that hides an autopilot from the mission interpreter and the audit.

Positions are in metres in the local frame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from uav_rl_planner.autopilot.flight_path import Leg
from uav_rl_planner.formats.mission import Mission
from uav_rl_planner.formats.mission_item import MissionItem
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.schema import Position, VehicleLimits
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.terrain.model import TerrainModel
from uav_rl_planner.world.zone import Zone


class ItemAction(Enum):
    """What a mission item makes the vehicle do."""

    WAYPOINT = auto()  # Fly to a position, and hold there for any hold time.
    TAKE_OFF = auto()
    LAND = auto()
    RETURN = auto()
    GATE = auto()  # Delay the following items until the vehicle passes a position.
    DELAY = auto()
    COMMAND = auto()  # Change a setting, or operate the payload.
    MARKER = auto()  # No effect in flight.


LANDING_ACTIONS = (ItemAction.LAND, ItemAction.RETURN)
FLIGHT_ACTIONS = (ItemAction.WAYPOINT, ItemAction.TAKE_OFF, *LANDING_ACTIONS)


class ItemBehaviour(NamedTuple):
    """How an autopilot executes one mission item, independent of the vehicle's position."""

    action: ItemAction
    uses_coordinates: bool = False  # If not, the vehicle keeps its x and y.
    uses_altitude: bool = False  # If not, the vehicle keeps its z.
    hold_time: float = 0.0  # Seconds; infinite for an unlimited loiter.
    heading: float | None = None  # Degrees clockwise from north.


class InterpretedItem(NamedTuple):
    """One execution of a mission item."""

    item_index: int
    action: ItemAction
    position: Position  # Above a landing, and on the ground at the end of a return.
    hold_time: float  # Seconds.
    heading: float | None  # Degrees clockwise from north.
    speed: float | None  # The speed (m/s) that the item sets.
    jump_index: int | None  # The first jump taken since the last position item.
    is_rally_point: bool  # Whether a return ends at a rally point instead of home.

    @property
    def detour_index(self) -> int:
        """The index before which an inserted item is flown on the way to this one."""
        return self.item_index if self.jump_index is None else self.jump_index


class Site(NamedTuple):
    """A mission, and the location at which it is flown."""

    mission: Mission
    projection: LocalProjection
    home: Position
    compute_ground_height: Callable[[float, float], float]  # Infinite if it is unknown.
    fence: Sequence[Zone] = ()  # The shapes of `mission.fence`.
    terrain: TerrainModel | None = None  # None over flat ground.


class Returns(NamedTuple):
    """For each of several start positions: a climb in place, a level flight, and a landing."""

    destinations: Array  # (x, y) of home, then of each rally point.
    destination_indices: NDArray[np.intp]
    altitudes: Array  # The z of the level flight.
    # The z from which `return_height` counts, to compute the height that clears an obstacle.
    reference_altitudes: Array
    # Whether the vehicle keeps its height above the ground after the climb, instead of its z.
    follows_terrain: bool = False


class Severity(Enum):
    """The consequence of a MissionFault."""

    REFUSAL = auto()  # The autopilot rejects the mission, or does not start it.
    HAZARD = auto()  # It accepts the mission, but cannot store it or flies it dangerously.
    WARNING = auto()  # It depends on the board, or is harmless; not a violation.


class MissionFault(NamedTuple):
    """A defect of a mission that is independent of zones and terrain."""

    item_index: int | None  # None for the mission as a whole.
    message: str  # It names the autopilot, but not the item.
    severity: Severity = Severity.REFUSAL


class MissionProfile(Protocol):
    """How one autopilot and airframe, with given parameters, fly a mission. It does no I/O."""

    name: str  # For messages.
    signature_parameters: frozenset[str]  # Some that no other autopilot has.
    return_height: float  # Metres.
    return_height_parameter: str
    # Metres by which the true track may leave the corridor of a Leg.
    horizontal_tolerance: float
    vertical_tolerance: float
    resets_jump_counts: bool  # Whether a finished loop repeats in full when it is entered again.

    def interpret_item(self, item: MissionItem) -> ItemBehaviour:
        """Return how the autopilot executes `item`, which is not a jump."""

    def count_jump_repeats(self, item: MissionItem) -> float:
        """Return how many times the jump `item` is taken; infinity if it never falls through."""

    def find_model_gap(self, item: MissionItem) -> str:
        """Return why the path of an item that the autopilot accepts cannot be bounded, or ""."""

    def find_faults(self, site: Site) -> list[MissionFault]:
        """Return each reason for which the autopilot would refuse or misread the mission."""

    def build_limit_zones(self, home: Position) -> list[Zone]:
        """Return the fences that the parameters set, such as a maximum distance from `home`."""

    def plan_returns(self, starts: Array, site: Site) -> Returns:
        """Return the failsafe return from each (x, y, z) in `starts`."""

    def compute_return_margin(self, speed: float) -> float:
        """Return the metres by which braking from `speed` (m/s) may displace a failsafe return.

        It is measured from the returns of the whole corridor, so braking along a leg adds nothing.
        """

    def build_legs(self, items: Sequence[InterpretedItem], site: Site) -> list[Leg]:
        """Return the legs of a flight that starts on the ground, in the order flown.

        Raises ValueError if the path cannot be bounded.
        """

    def create_default_limits(self, speed: float) -> VehicleLimits:
        """Return the limits under the default parameters, at a cruise `speed` (m/s)."""
