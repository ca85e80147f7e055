"""The bridge's work while in control: upload segments, and execute the operator's mission."""

from __future__ import annotations

import math
import random

from uav_rl_planner.autopilot.interface import Airframe, AutopilotLink, FlightMode, FlightOptions
from uav_rl_planner.autopilot.mission_profile import Site
from uav_rl_planner.bridge.command_sender import CommandSender
from uav_rl_planner.bridge.mission_executor import MissionExecutor, build_steps
from uav_rl_planner.bridge.planner_status import PlannerStatus
from uav_rl_planner.bridge.uploader import Uploader
from uav_rl_planner.formats.mission import Mission, RallyPoint
from uav_rl_planner.formats.mission_item import Command, MissionItem
from uav_rl_planner.missions.interpreter import MissionInterpreter
from uav_rl_planner.vehicle.state import VehicleState
from uav_rl_planner.world.scenario import Scenario
from uav_rl_planner.world.schema import Position

GOAL_SERIES_STRIDE = 1_000_000  # A gap in the serial numbers makes the planner reset its goals.
GOAL_SERIES_COUNT = 2_000  # Serial numbers are sent as stamps, which have 31 bits.
GOAL_MISMATCH_TIMEOUT = 4.0  # Seconds.
MISSION_COMPLETE_MESSAGE = "the mission is complete; set its current item to fly it again"


class FlightExecutor:
    """Gives the planner its override goals, and the autopilot its segments and commands."""

    def __init__(
        self, link: AutopilotLink, uploader: Uploader, planner: PlannerStatus, scenario: Scenario
    ) -> None:
        self._link, self._telemetry, self._uploader = link, link.telemetry, uploader
        self._planner, self._scenario = planner, scenario
        self.mission: MissionExecutor | None = None
        self.interrupted_mission: MissionExecutor | None = None
        self.diversion: Position | None = None  # A goal that overrides the mission and the user's.
        self._sender = CommandSender(link)
        # Random, so that a restarted bridge does not continue the previous process's series.
        self._goal_series = random.randrange(GOAL_SERIES_COUNT)
        self._goals_matched_time = -math.inf
        self._telemetry.pose_handlers.append(self._on_pose)

    @property
    def override_goals(self) -> tuple[int, list[Position]]:
        """The serial number of the first goal, and the goals that override the planner's."""
        series_start = self._goal_series % GOAL_SERIES_COUNT * GOAL_SERIES_STRIDE
        if self.diversion:
            return series_start, [self.diversion]
        first_index, goals = self.mission.get_goals() if self.mission else (0, [])
        return series_start + first_index, goals

    def get_limits(self, airframe: Airframe) -> dict[str, float]:
        """Return the airframe's limits, with the mission's speed if it has set one."""
        speed = self.mission and min(self.mission.speed, airframe.max_speed)
        return airframe.limits | ({"speed": speed} if speed else {})

    def start_mission(self, items: list[MissionItem], current_index: int) -> str:
        """Fly `items` from `current_index`, or return the rejection reason. Raises LinkError."""
        telemetry, profile = self._telemetry, self._link.profile
        if not (items and telemetry.home and telemetry.vehicle):
            return f"{profile.name} holds no mission to fly"
        if current_index >= len(items):
            return MISSION_COMPLETE_MESSAGE
        has_return = any(item.command == Command.RETURN_TO_LAUNCH for item in items)
        rally_items = self._link.download_rally_points() if has_return else []
        mission = Mission(
            "the mission",
            items,
            telemetry.projection.convert_local_to_wgs84(telemetry.home),
            rally_points=[
                RallyPoint(item.lat, item.lon, item.alt, item.frame) for item in rally_items
            ],
        )
        site = Site(mission, telemetry.projection, telemetry.home, self._compute_ground_height)
        interpreter = MissionInterpreter(site, profile)
        position, is_paused = telemetry.vehicle.position, telemetry.mode is not FlightMode.MISSION
        try:
            mission.validate_support()
            steps = build_steps(interpreter, current_index, position, is_paused=is_paused)
        except ValueError as error:
            return str(error)
        if rally_point := steps[-1].rally_point:
            (x, y, _), low, high = rally_point, self._scenario.area.low, self._scenario.area.high
            if not (low[0] <= x <= high[0] and low[1] <= y <= high[1]):
                return (
                    f"the return's rally point is at ({x:z.0f}, {y:z.0f}) m; "
                    "expected it inside the scenario's area"
                )
        self._activate_mission(MissionExecutor(steps, self._scenario.goal_radius + 1, len(items)))
        return ""

    def resume_mission(self, mission: MissionExecutor) -> str:
        """Continue an interrupted mission, or return the rejection reason."""
        if not (mission.remaining_step_count and self._telemetry.vehicle):
            return MISSION_COMPLETE_MESSAGE
        mission.resume_from(self._telemetry.vehicle.position)
        self._activate_mission(mission)
        return ""

    def divert_to_goal(self, goal: Position) -> None:
        """Fly to `goal` (m, local frame) instead of any other goal."""
        self.diversion = goal
        self._goal_series += 1

    def stop_flight(self) -> None:
        """Clear the override goals, and keep the mission as `interrupted_mission`."""
        interrupted = self.mission or self.interrupted_mission
        self.interrupted_mission, self.mission, self.diversion = interrupted, None, None
        self._goal_series += 1
        self._sender.reset()

    def follow_segment(self, airframe: Airframe) -> None:
        """Upload the planner's segment if needed. Raises LinkError or ForeignMissionError."""
        telemetry, uploader, mission = self._telemetry, self._uploader, self.mission
        if telemetry.mission and not uploader.is_known_mission(telemetry.mission.id):
            uploader.require_generated_mission()
        self._reissue_lost_goals()
        segment = self._planner.segment
        if segment and self._planner.is_alive(telemetry.timer()) and telemetry.has_position:
            previous_upload_count = uploader.upload_count
            heading = mission.heading if mission and not self.diversion else None
            speed, commands = self.get_limits(airframe)["speed"], self._sender.get_relay_items()
            uploader.upload_segment(segment, FlightOptions(speed, heading, commands))
            if mission and uploader.upload_count > previous_upload_count:
                self._sender.finish_relay(mission.pending_commands)
                if (
                    region := mission.region_of_interest
                ) and region not in mission.pending_commands:
                    mission.pending_commands.append(region)  # Every upload clears it.
        uploader.confirm_upload()

    def send_commands(self, airframe: Airframe) -> list[str]:
        """Send the mission's commands that are due, and return any failures."""
        if self.mission is None:
            return []
        return self._sender.send_commands(
            self.mission.pending_commands,
            self._uploader.round_trip_time,
            has_trigger=airframe.has_camera_trigger,
        )

    def _compute_ground_height(self, x: float, y: float) -> float:
        scenario = self._scenario
        return scenario.terrain_model.compute_ground_height(x, y) if scenario.terrain else math.inf

    def _activate_mission(self, mission: MissionExecutor) -> None:
        if vehicle := self._telemetry.vehicle:
            mission.update_progress(
                vehicle.position, self._telemetry.heading, self._telemetry.timer()
            )
        self.mission, self._goals_matched_time = mission, self._telemetry.timer()

    def _reissue_lost_goals(self) -> None:
        """The planner drops a goal that was passed while the link or the bridge was down."""
        mission, now = self.mission, self._telemetry.timer()
        is_flying = (
            mission and mission.remaining_step_count and not (self.diversion or mission.has_arrived)
        )
        if not is_flying or self._planner.status.goal_count >= len(self.override_goals[1]):
            self._goals_matched_time = now
        elif now - self._goals_matched_time > GOAL_MISMATCH_TIMEOUT:
            self._goal_series, self._goals_matched_time = self._goal_series + 1, now

    def _on_pose(self, vehicle: VehicleState) -> None:
        if (mission := self.mission) and not self.diversion:
            mission.update_progress(
                vehicle.position, self._telemetry.heading, self._telemetry.timer()
            )
