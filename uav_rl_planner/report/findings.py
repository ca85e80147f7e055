"""Link each finding about a mission to its legs, its zone, and its input and output items."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np

from uav_rl_planner.missions.violation import Violation
from uav_rl_planner.report.mission_items import list_items
from uav_rl_planner.report.mission_timeline import MissionTimeline
from uav_rl_planner.report.timeline import Json

# The words that precede a zone's name in the messages of `missions/`, and those that follow it.
BEFORE_ZONE_NAME = re.compile(r"\b(?:clearance of|side of|crosses|leaves|too near) ")
AFTER_ZONE_NAME = re.compile(r", at |; | by |\)|$")
DETOUR_TARGET = " to a detour"
ITEM_LABEL = re.compile(r"\b(home) to |\bitem (\d+)")


class FindingLocator:
    """Locates findings on `timelines`: the input mission's, then the output's if they differ."""

    def __init__(self, timelines: Sequence[MissionTimeline], zone_names: Container[str]) -> None:
        self._timelines, self._zone_names = timelines, zone_names
        self.items = [list_items(timeline.audit) for timeline in timelines]
        self._indices_by_input_number: list[dict[int | None, int]] = [
            {item.input_number: i for i, item in enumerate(items) if item.input_number is not None}
            for items in self.items
        ]
        self._leg_indices = {leg: index for index, leg in enumerate(timelines[0].audit.legs)}
        self._legs_by_target: list[dict[int, list[int]]] = [defaultdict(list) for _ in timelines]
        for timeline, legs_by_target in zip(timelines, self._legs_by_target, strict=True):
            for index, leg in enumerate(timeline.audit.legs):
                legs_by_target[leg.target].append(index)

    def locate_violation(self, violation: Violation) -> Json:
        """Return the finding for a violation of the input mission."""
        timeline = self._timelines[0]
        finding = self.locate_message(str(violation), 0) | {"zone": violation.name or None}
        if violation.rule != "autopilot":  # Its coordinates are those of home.
            projection = timeline.audit.context.projection
            finding["point"] = projection.convert_wgs84_to_local(*violation.coordinates)
        if violation.leg:
            leg_index = self._leg_indices[violation.leg]
            finding["span"] = timeline.leg_spans[leg_index].tolist()
            finding["time"] = timeline.find_time(leg_index, np.array(finding["point"]))
        return finding

    def locate_message(self, message: str, route_index: int) -> Json:
        """Return the finding for `message`, which has input item numbers, on one of the routes."""
        zone_name, label = self._split_zone_name(message)
        matches = ITEM_LABEL.findall(label.partition(": ")[0])
        numbers = [None if home else int(number) for home, number in matches]
        return {
            "text": message,
            "route": route_index,
            "zone": zone_name,
            "numbers": self._describe_numbers([n for n in numbers if n is not None]),
            "span": self._find_span(numbers, route_index, DETOUR_TARGET in label),
        }

    def _split_zone_name(self, message: str) -> tuple[str | None, str]:
        """Return the zone that `message` names, if any, and the text before that name."""
        for prefix in BEFORE_ZONE_NAME.finditer(message):
            for suffix in reversed(list(AFTER_ZONE_NAME.finditer(message, prefix.end()))):
                if (name := message[prefix.end() : suffix.start()]) in self._zone_names:
                    return name, message[: prefix.start()]
        return None, message

    def _describe_numbers(self, numbers: Sequence[int]) -> str:
        if not numbers:
            return ""
        noun = "items" if len(numbers) > 1 else "item"
        text = f"Input {noun} {' to '.join(map(str, numbers))}"
        if len(self._timelines) == 1:
            return text
        indices = [self._indices_by_input_number[1].get(number) for number in numbers]
        if all(index is None for index in indices):
            return f"{text}; not in the output"
        labels = ("(removed)" if i is None else str(self.items[1][i].number) for i in indices)
        return f"{text}; output {noun} {' to '.join(labels)}"

    def _find_span(
        self, numbers: Sequence[int | None], route_index: int, is_to_detour: bool
    ) -> list[float] | None:
        """Return the times (s) of the legs to the last of `numbers`, in which None is home.

        If `is_to_detour`, they are the times of the leg that leaves it.
        """
        index_by_number = self._indices_by_input_number[route_index]
        if not numbers or not (numbers[-1] is None or numbers[-1] in index_by_number):
            return None
        timeline, items = self._timelines[route_index], self.items[route_index]
        legs, spans, item_index = timeline.audit.legs, [], index_by_number.get(numbers[-1])
        if is_to_detour or item_index is None:
            indices = (index for index, leg in enumerate(legs) if leg.origin == item_index)
            return next((timeline.leg_spans[index].tolist() for index in indices), None)
        origin_number = numbers[0] if len(numbers) > 1 else None
        for last in self._legs_by_target[route_index][item_index]:
            # A detour's legs, which leave inserted items, are part of the input's leg.
            first = last
            while first and (origin := legs[first].origin) is not None:
                if items[origin].input_number is not None:
                    break
                first -= 1
            origin = legs[first].origin
            span = [timeline.leg_spans[first, 0], timeline.leg_spans[last, 1]]
            if origin_number is not None and origin == index_by_number.get(origin_number):
                return span
            spans.append(span)
        return [spans[0][0], spans[-1][1]] if spans else None
