"""The interfaces that hide an autopilot from the bridge.

Positions are in metres in the local frame. Importing this module does not import MAVSDK.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Container, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from uav_rl_planner.autopilot.mission_profile import MissionProfile
from uav_rl_planner.formats.mission_item import MissionItem
from uav_rl_planner.prediction.traffic import AircraftReport
from uav_rl_planner.vehicle.state import VehicleState
from uav_rl_planner.vehicle.vertices import Vertex
from uav_rl_planner.world.geodesy import LocalProjection
from uav_rl_planner.world.route import Route
from uav_rl_planner.world.schema import Position, VehicleLimits

MISSION_INVALID, MISSION_ACTIVE, MISSION_COMPLETE = 1, 3, 5  # MAVLink's MISSION_STATE.
STATUS_TEXT_LIFETIME, TELEMETRY_TIMEOUT = 10.0, 3.0  # Seconds.
_RESULT_NAMES = ("accepted", "temporarily rejected", "denied", "unsupported", "failed")


class LinkError(Exception):
    """The autopilot rejected a request, or did not respond."""


def format_command_result(result: int) -> str:
    """Return the name of a MAV_RESULT; every value above 4 is "failed"."""
    return _RESULT_NAMES[min(result, len(_RESULT_NAMES) - 1)]


class FlightMode(Enum):
    """The modes that the bridge distinguishes. `/diagnostics` shows the names in lower case."""

    OTHER = auto()
    POSITION = auto()
    TAKEOFF = auto()
    HOLD = auto()
    MISSION = auto()
    RETURN = auto()
    LAND = auto()


class MissionStatus(NamedTuple):
    """The ids of the autopilot's mission and fence, and the mission's MISSION_STATE."""

    id: int
    state: int
    fence_id: int


class Telemetry:
    """The autopilot's latest state. The link writes it, and calls the handlers, on its thread.

    `clock` stamps positions; `timer` is monotonic and measures ages. Both return seconds.
    """

    def __init__(
        self, projection: LocalProjection, clock: Callable[[], float], timer: Callable[[], float]
    ) -> None:
        self.projection, self.clock, self.timer = projection, clock, timer
        self.pose_handlers: list[Callable[[VehicleState], None]] = []
        # Takes the report, and whether the aircraft is on the ground.
        self.on_traffic: Callable[[AircraftReport, bool], None] = lambda *_: None
        self.on_change: Callable[[], None] = lambda: None
        self.vehicle: VehicleState | None = None
        self.heading: float | None = None  # Degrees clockwise from north.
        self.home: Position | None = None
        self.mission: MissionStatus | None = None
        self.may_be_complete = self.is_at_last_item = False  # Both describe the mission.
        self.battery: float | None = None  # Percent.
        self.mode, self.mode_change_count, self.reboot_count = FlightMode.OTHER, 0, 0
        self.is_armed = self.is_supported_vehicle = False
        self.is_airborne: bool | None = None
        self.heartbeat_time = self.position_time = -math.inf  # On `timer`.
        self._status_text = -math.inf, ""

    @property
    def is_connected(self) -> bool:
        """Whether a heartbeat arrived within TELEMETRY_TIMEOUT."""
        return self.timer() - self.heartbeat_time <= TELEMETRY_TIMEOUT

    @property
    def has_position(self) -> bool:
        """Whether a position arrived within TELEMETRY_TIMEOUT."""
        return self.timer() - self.position_time <= TELEMETRY_TIMEOUT

    @property
    def status_text(self) -> str:
        """The autopilot's latest warning, or "" after STATUS_TEXT_LIFETIME."""
        received_time, text = self._status_text
        return text if self.timer() - received_time < STATUS_TEXT_LIFETIME else ""

    def record_status_text(self, text: str) -> None:
        """Store a warning from the autopilot."""
        self._status_text = self.timer(), text


class Airframe(NamedTuple):
    """The vehicle's configuration, from the autopilot's parameters."""

    limits: dict[str, float]  # Fields of VehicleLimits; empty for an unsupported vehicle.
    fence_distance: float = 0.0  # Maximum metres from home; 0 for no limit.
    fence_height: float = 0.0  # Maximum metres above home; 0 for no limit.
    max_speed: float = 0.0  # Horizontal, in m/s.
    rejection_reason: str = ""  # Empty if the bridge can fly it.
    has_camera_trigger: bool = False


class FlightOptions(NamedTuple):
    """The settings of one uploaded segment."""

    speed: float  # m/s.
    heading: float | None = None  # Degrees clockwise from north.
    commands: Sequence[MissionItem] = ()  # The autopilot runs them before the first waypoint.


class AutopilotProfile(MissionProfile, Protocol):
    """What the bridge needs to know about one autopilot and airframe. It does no I/O."""

    parameter_names: Sequence[str]  # The parameters that `parse_airframe` needs.
    relayable_commands: Container[int]  # The mission commands that it forwards to a payload.

    def parse_airframe(
        self, parameters: Mapping[str, float], configured: VehicleLimits
    ) -> Airframe:
        """Combine the autopilot's `parameters` with the limits `configured` in the scenario."""

    def select_remaining_vertices(
        self, segment: Route, vehicle: VehicleState, delay: float
    ) -> list[Vertex]:
        """Return the vertices of `segment` for a mission that starts after `delay` (s)."""

    def build_mission(
        self,
        vertices: Sequence[Vertex],
        projection: LocalProjection,
        options: FlightOptions,
        serial_number: int,
    ) -> list[MissionItem]:
        """Return a mission that flies `vertices`, then holds at the last in Mission mode."""

    def is_generated_mission(self, items: Sequence[MissionItem]) -> bool:
        """Return whether `build_mission` produced `items`."""


class AutopilotLink(Protocol):
    """A connection to one autopilot.

    Requests block and raise LinkError. Make them from one thread at a time.
    """

    profile: AutopilotProfile
    telemetry: Telemetry

    def connect(self, stop_event: threading.Event, timeout: float) -> bool:
        """Wait up to `timeout` (s) for the autopilot, and return whether it was found."""

    def close(self) -> None:
        """Close the connection."""

    def request_streams(self) -> None:
        """Request the messages that update `telemetry`."""

    def read_parameters(self, names: Sequence[str]) -> dict[str, float]:
        """Return the values of the autopilot's parameters, by name."""

    def read_mission_id(self) -> int:
        """Request the stored mission's id, which is more recent than the one in `telemetry`."""

    def download_mission(self) -> tuple[list[MissionItem], int]:
        """Return the mission's items and the index of the current item."""

    def download_fence(self) -> list[MissionItem]:
        """Return the fence's items."""

    def download_rally_points(self) -> list[MissionItem]:
        """Return one item for each rally point."""

    def upload_mission(
        self,
        items: Sequence[MissionItem],
        should_cancel: Callable[[], bool] = ...,
        *,
        current_index: int = 0,
    ) -> int:
        """Replace the mission, to be flown from `current_index`, and return its id.

        The old mission stays if `should_cancel` returns True before the last item is sent.
        """

    def set_mode(self, mode: FlightMode) -> None:
        """Command any flight mode but OTHER."""

    def start_take_off(self, altitude: float) -> None:
        """Arm, and take off to `altitude` (m above sea level)."""

    def send_item(self, item: MissionItem, attempt_index: int, *, has_trigger: bool) -> int:
        """Send a mission command without blocking, and return the command number sent."""

    def take_command_results(self) -> dict[int, int]:
        """Return each MAV_RESULT received since the last call, by command number."""

    def send_status_text(self, text: str, *, is_warning: bool) -> None:
        """Send `text` to the ground station. A failure is ignored."""
