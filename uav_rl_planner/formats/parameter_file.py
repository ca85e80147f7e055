"""Read an autopilot's parameters from a file of QGroundControl, Mission Planner or MAVProxy."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from pathlib import Path

from uav_rl_planner.formats.documents import format_value, read_content

AUTOPILOT_COMPONENT = 1  # MAV_COMP_ID_AUTOPILOT1.
MAX_LINE_LENGTH = 1000  # Characters before a comment.
_SEPARATORS = ' \t,;="'
_SEPARATOR = f"[{_SEPARATORS}]++"
_NAME = r"(?P<name>[A-Za-z_][\w.-]*+)"
_VALUE = rf"(?P<value>[^{_SEPARATORS}]++)"
# QGroundControl: the system, the component, the name, the value, its MAV_PARAM_TYPE and, in
# some files, its default.
_QGC_ROW = re.compile(
    _SEPARATOR.join([r"(?P<system>-?\d++)", r"(?P<component>\d++)", _NAME, _VALUE, r"\d\d?"])
    + rf"(?:{_SEPARATOR}[^{_SEPARATORS}]++)?",
    re.ASCII,
)
# The others: the name and the value. ArduPilot's files of defaults may add a flag.
_PAIR_ROW = re.compile(rf"{_NAME}{_SEPARATOR}{_VALUE}(?:{_SEPARATOR}@READONLY)?", re.ASCII)


def read_parameter_file(path: str | os.PathLike[str]) -> dict[str, float]:
    """Return the autopilot's parameters by name, without other components'. Raises InputError.

    As in the ground stations, the last value of a repeated name applies.
    """
    with read_content(Path(path)) as content:
        return _parse_parameters(content.decode("utf-8-sig"))


def _parse_parameters(text: str) -> dict[str, float]:
    parameters_by_system: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for line_number, line in enumerate(text.splitlines(), 1):
        if not (row := line.partition("#")[0].strip().strip(_SEPARATORS)):
            continue
        if not (match := _match_row(row)):
            raise ValueError(
                f"line {line_number}: expected a parameter's name and a value with a decimal "
                "point (Mission Planner, MAVProxy), or a system, a component, a name, a value and "
                f"a type (QGroundControl), got {format_value(row)}"
            )
        fields = match.groupdict()
        if int(fields.get("component", AUTOPILOT_COMPONENT)) == AUTOPILOT_COMPONENT:
            value = _parse_value(fields["value"], f"line {line_number}: {fields['name']}")
            parameters_by_system[fields.get("system", "")][fields["name"].upper()] = value
    if not parameters_by_system:
        raise ValueError(
            f"expected parameters of the autopilot (component {AUTOPILOT_COMPONENT}), got none"
        )
    if len(parameters_by_system) > 1:
        raise ValueError(
            "expected the parameters of one vehicle, "
            f"got the system ids {format_value(sorted(parameters_by_system))}"
        )
    return next(iter(parameters_by_system.values()))


def _match_row(row: str) -> re.Match[str] | None:
    has_decimal_comma = re.search(r"[ \t;]\"?-?\d++,\d", row)
    if len(row) > MAX_LINE_LENGTH or has_decimal_comma:
        return None
    return _QGC_ROW.fullmatch(row) or _PAIR_ROW.fullmatch(row)


def _parse_value(text: str, location: str) -> float:
    try:
        value = float(int(text, 16) if text.lower().startswith("0x") else text)
    except (ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{location}: expected a finite number, got {format_value(text)}")
    return value
