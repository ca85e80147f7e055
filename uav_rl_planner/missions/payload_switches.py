"""Classify a mission's commands, and find those that switch a camera or a sprayer on and off."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from uav_rl_planner.autopilot import payload
from uav_rl_planner.formats.mission_item import (
    POSITION_COMMANDS,
    AltitudeFrame,
    Command,
    MissionItem,
)

CONDITION_DISTANCE, CONDITION_YAW = 114, 115
SET_RELAY, SET_SERVO, SET_ACTUATOR, SPRAYER = 181, 183, 187, 216
RETURN_PATH_START, LAND_START = 188, 189
FLOW_COMMANDS = frozenset((Command.JUMP, Command.TAG, RETURN_PATH_START, LAND_START))

type Channel = tuple[float, ...]  # A command group, then the camera or output that it addresses.


class Switch(NamedTuple):
    """The effect of one command on a payload channel."""

    channel: Channel
    is_on: bool
    off_item: MissionItem  # The command that switches the channel off.
    # False for an output that is switched on only once, which may release a load.
    is_deferrable: bool = True


class PayloadSwitches:
    """The switch commands in `items`.

    A servo, relay or actuator has no defined off value, so it is inferred from the mission.
    """

    def __init__(self, items: Sequence[MissionItem]) -> None:
        self.by_index: dict[int, Switch] = {}
        # For each output whose off value is unknown, the indices of its commands.
        self.unknown_outputs: list[list[int]] = []
        self.off_indices: list[int] = []  # For each other output, a command with its off value.
        indices_by_output: dict[Channel, list[int]] = defaultdict(list)
        for index, item in enumerate(items):
            if item.command in (SET_RELAY, SET_SERVO, SET_ACTUATOR):
                indices_by_output[_parse_output(item)[0]].append(index)
            elif switch := _parse_switch(item):
                self.by_index[index] = switch
        for channel, indices in indices_by_output.items():
            self._add_output(items, channel, indices)

    def _add_output(
        self, items: Sequence[MissionItem], channel: Channel, indices: list[int]
    ) -> None:
        values = [_parse_output(items[index])[1] for index in indices]
        is_set_at_launch = not any(
            item.command in POSITION_COMMANDS and item.command != Command.TAKEOFF
            for item in items[: indices[0]]
        )
        # A higher value at launch that is never restored may hold a load, or run a pump.
        off_value = values[0] if is_set_at_launch else values[-1]
        is_known = off_value == min(values) or (is_set_at_launch and off_value == values[-1])
        if not is_known or len(set(values)) == 1:
            self.unknown_outputs.append(indices)
            return
        self.off_indices.append(off_index := indices[values.index(off_value)])
        is_repeated = len(values) - values.count(off_value) > 1
        for index, value in zip(indices, values, strict=True):
            self.by_index[index] = Switch(
                channel, value != off_value, items[off_index], is_repeated
            )


def is_photograph(item: MissionItem) -> bool:
    """Return whether `item` takes one photograph."""
    return item.command == payload.DIGICAM_CONTROL or payload.is_single_capture(item)


def is_setting(item: MissionItem) -> bool:
    """Return whether `item` sets a speed, a heading, an aim or a camera option."""
    if payload.starts_triggering(item):
        return False
    return item.command == CONDITION_YAW or bool(payload.select_active_settings([item]))


def _parse_output(item: MissionItem) -> tuple[Channel, tuple[float, ...]]:
    """Return the channel and the value of a servo, relay or actuator command."""
    if item.command != SET_ACTUATOR:
        return (item.command, item.params[0]), (item.params[1],)
    values = dict(enumerate((*item.params, item.lat, item.lon)))
    values = {number: value for number, value in values.items() if not math.isnan(value)}
    return (item.command, _replace_nan(item.alt), *values), tuple(values.values())


def _parse_switch(item: MissionItem) -> Switch | None:
    command, group = item.command, payload.get_command_group(item.command)
    is_on, off_command, off_params = payload.starts_triggering(item), group, (0.0, 0.0, 0.0, 0.0)
    instance = 0.0
    if group in (payload.START_CAPTURE, payload.START_VIDEO):
        if command == payload.START_CAPTURE and item.params[2] >= 1:  # It stops by itself.
            return None
        is_video, instance = group == payload.START_VIDEO, _replace_nan(item.params[0])
        is_on, off_params = command == group, (instance, 0.0, 0.0, 0.0)
        off_command = payload.STOP_VIDEO if is_video else payload.STOP_CAPTURE
    elif group == payload.TRIGGER_DISTANCE:
        if command == group:  # The fourth parameter selects the camera.
            instance = _replace_nan(item.params[3])
        off_params = (0.0, 0.0, 0.0, instance)
    elif command == payload.TRIGGER_CONTROL:
        off_params = (0.0, -1.0, -1.0, 0.0)
    elif command == SPRAYER:
        is_on = item.params[0] > 0
    else:
        return None
    return Switch(
        (group, instance), is_on, MissionItem(off_command, AltitudeFrame.NONE, off_params)
    )


def _replace_nan(value: float) -> float:
    return 0.0 if math.isnan(value) else value
