"""Parse a zone's restriction, active times and height limits. Ambiguous values raise ValueError."""

from __future__ import annotations

import math
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from uav_rl_planner.formats.documents import JsonObject, format_value
from uav_rl_planner.formats.geozone_file import Shape
from uav_rl_planner.formats.geozone_properties import (
    FOOT,
    METRES_PER_UNIT,
    TextHeight,
    classify_keys,
    convert_height_to_text,
    find_properties,
    get_field,
    normalise_key,
    parse_height_text,
    select_properties,
)

type TimeWindow = tuple[datetime, datetime]
MAX_DATETIME = datetime(9000, 1, 1, tzinfo=UTC)
HEIGHT_REFERENCES = ("AGL", "AMSL", "WGS84", "STD")  # STD is pressure altitude.
REFERENCE_ALIASES = {"MSL": "AMSL", "SFC": "AGL", "ASFC": "AGL", "GND": "AGL"}
UNLIMITED_CEILING = 99_999
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
LIMIT_FIELDS = ("floor", "ceiling")
QUALIFIER_FIELDS = tuple(
    prefix + field for field in ("unit", "reference") for prefix in ("", "floor ", "ceiling ")
)
MAX_UTC_OFFSET = timedelta(hours=14)
_DATETIME_ADAPTER, _TIME_ADAPTER = TypeAdapter(datetime), TypeAdapter(time)


class HeightLimit(NamedTuple):
    """A floor or a ceiling above one of HEIGHT_REFERENCES; infinite if there is no limit."""

    metres: float
    reference: str = "AMSL"


def is_restrictive(shape: Shape) -> bool:
    """Whether the zone has any restriction other than NO_RESTRICTION."""
    restriction = shape.properties.get("restriction") or shape.properties.get("type")
    return restriction is None or _normalise_token(restriction) != "NO_RESTRICTION"


def is_radius_unit_assumed(shape: Shape) -> bool:
    """Whether a circle's unit is feet, and only its heights are read in that unit."""
    if "unit" not in classify_keys(tuple(shape.limits)).by_field:
        return False
    units = find_properties(shape.limits, "unit").values()
    if all(METRES_PER_UNIT.get(normalise_key(unit)) != FOOT for unit in units):
        return False
    radii = find_properties(shape.properties, "radius", "radius unit")
    return all(normalise_key(key) == "radius" for key in radii)


def has_height_keys(shape: Shape) -> bool:
    """Whether any key gives a limit or resembles a height; a fast test for the functions below."""
    for node in (shape.limits, shape.properties):
        keys = classify_keys(tuple(node))
        if keys.unknown_heights or "floor" in keys.by_field or "ceiling" in keys.by_field:
            return True
    return False


def find_height_properties(shape: Shape) -> JsonObject:
    """Return the properties that give the zone's heights, or resemble ones that do."""
    fields = find_properties(shape.limits, *LIMIT_FIELDS, *QUALIFIER_FIELDS)
    return fields | find_unread_properties(shape)


def find_unread_properties(shape: Shape) -> JsonObject:
    """Return the properties that resemble a height or a unit, and that no limit is read from."""
    limits, properties = shape.limits, shape.properties
    unread = select_properties(limits, classify_keys(tuple(limits)).unknown_heights)
    if properties is not limits:
        unread |= find_properties(properties, *LIMIT_FIELDS)
        unread |= select_properties(properties, classify_keys(tuple(properties)).unknown_heights)
    return unread


def parse_height_limits(shape: Shape) -> tuple[HeightLimit, HeightLimit]:
    """Return the floor and the ceiling. Raises ValueError if either is ambiguous."""
    limits = shape.limits
    if select_properties(limits, classify_keys(tuple(limits)).unknown_limits):
        raise ValueError("heights: expected only floor, ceiling, unit and reference")
    floor, ceiling = (_parse_height_limit(shape, name) for name in LIMIT_FIELDS)
    if floor.reference == ceiling.reference and floor.metres >= ceiling.metres:
        raise ValueError(
            f"floor ({floor.metres:g} m) must be less than ceiling ({ceiling.metres:g} m)"
        )
    return floor, ceiling


def _parse_height_limit(shape: Shape, name: str) -> HeightLimit:
    """`name` is "floor" or "ceiling"."""
    limits, is_ceiling = shape.limits, name == "ceiling"
    unlimited = HeightLimit(math.inf if is_ceiling else -math.inf)
    if (raw_height := get_field(limits, name)) is None:
        return unlimited
    height, text_unit, text_reference = _parse_height_value(raw_height, name)
    raw_unit = get_field(limits, f"{name} unit") or get_field(limits, "unit") or text_unit
    if raw_unit is None and _has_default_unit(shape):
        raw_unit = "m"
    raw_reference = (
        get_field(limits, f"{name} reference") or get_field(limits, "reference") or text_reference
    )
    scale, reference = METRES_PER_UNIT.get(normalise_key(raw_unit)), _normalise_token(raw_reference)
    reference = REFERENCE_ALIASES.get(reference, reference)
    if (text_unit and METRES_PER_UNIT[text_unit] != scale) or text_reference not in (
        None,
        reference,
    ):
        raise ValueError(
            f"{name}: {format_value(raw_height)} contradicts the unit {format_value(raw_unit)} "
            f"or the reference {format_value(raw_reference)}"
        )
    if height >= UNLIMITED_CEILING if is_ceiling else height <= 0 and reference != "WGS84":
        return unlimited
    if scale is None or scale > 1:
        raise ValueError(f"height unit: expected m or ft, got {format_value(raw_unit)}")
    if reference not in HEIGHT_REFERENCES:
        raise ValueError(
            f"{name} reference: expected one of {', '.join(HEIGHT_REFERENCES)}, "
            f"got {format_value(raw_reference)}"
        )
    if is_ceiling and height <= 0:
        raise ValueError(f"ceiling: expected a positive height, got {height:g}")
    return HeightLimit(height * scale, reference)


def _parse_height_value(value: Any, name: str) -> TextHeight:
    try:
        if not (isinstance(value, bool) or math.isnan(number := float(value))):
            return TextHeight(number)
    except (TypeError, ValueError, OverflowError):
        text = convert_height_to_text(value) if isinstance(value, dict) else str(value)
        if height := parse_height_text(text, is_ceiling=name == "ceiling"):
            return height
    raise ValueError(
        f"{name}: expected a number, or a height such as '120 m AGL', got {format_value(value)}"
    )


def _has_default_unit(shape: Shape) -> bool:
    """ED-318's `layer` is in metres by default, unless a property outside it may give a unit."""
    properties = shape.properties
    return (
        shape.limits is not properties
        and not shape.limits.keys().isdisjoint(("lower", "upper"))
        and not find_properties(properties, *QUALIFIER_FIELDS)
        and not classify_keys(tuple(properties)).unknown_limits
    )


def _normalise_token(value: object) -> str:
    return str(value).strip().upper()


def validate_file_period(metadata: JsonObject, window: TimeWindow) -> list[str]:
    """Return notes on ED-318's `validFrom` and `validTo`.

    Raises ValueError if the file is valid at no time in `window`.
    """
    notes = []
    for key in ("validFrom", "validTo"):
        if (text := metadata.get(key)) in (None, ""):
            continue
        if (bounds := _parse_time_bounds(text)) is None:
            notes.append(f"{key}: expected an ISO 8601 time, got {format_value(text)}; not checked")
        elif key == "validTo" and bounds[1] < window[0]:
            raise ValueError(
                f"validTo: the file expired at {text}; expected one that is valid for the flight, "
                f"from {window[0].isoformat(timespec='minutes')}"
            )
        elif key == "validFrom" and bounds[0] > window[1]:
            raise ValueError(
                f"validFrom: the file is not valid until {text}; expected one that is valid for "
                f"the flight, from {window[0].isoformat(timespec='minutes')}"
            )
        elif bounds[0] < window[1] if key == "validTo" else bounds[1] > window[0]:
            notes.append(f"{key} is {text}, so the file covers only part of the period checked")
    return notes


def _parse_time_bounds(text: Any) -> TimeWindow | None:
    """Return the earliest and latest instants that an ISO 8601 date or time can denote."""
    try:
        start = datetime.fromisoformat(text.strip())
        if start.tzinfo is not None:
            return start, start
        start = min(start.replace(tzinfo=UTC), MAX_DATETIME)
        return start - MAX_UTC_OFFSET, start + MAX_UTC_OFFSET + timedelta(days=":" not in text)
    except (ValueError, AttributeError, OverflowError):
        return None


def is_active(shape: Shape, window: TimeWindow) -> bool:
    """Whether the zone applies at any time in `window`. Raises ValueError if that is ambiguous."""
    periods = shape.properties.get("limitedApplicability") or shape.properties.get("applicability")
    try:
        return not periods or any(_is_period_active(period, window) for period in periods)
    except (TypeError, AttributeError, OverflowError):
        raise ValueError(
            "applicability: expected a list of ED-269 or ED-318 periods, "
            f"got {format_value(periods)}"
        ) from None


def _is_period_active(period: JsonObject, window: TimeWindow) -> bool:
    if _normalise_token(period.get("permanent")) in ("YES", "TRUE"):
        return True
    start, end = (
        _parse_time(_DATETIME_ADAPTER, period, key) if period.get(key) else default
        for key, default in zip(("startDateTime", "endDateTime"), window, strict=True)
    )
    if period.get("startDateTime") and period.get("endDateTime") and end < start:
        raise ValueError(f"endDateTime ({end}) must not be before startDateTime ({start})")
    start, end = max(start, window[0]), min(end, window[1])
    schedule = period.get("schedule") or period.get("dailyPeriod")
    if start > end or not schedule or end - start > timedelta(days=8):
        return bool(start <= end)
    return any(_is_daily_period_active(daily_period, (start, end)) for daily_period in schedule)


def _is_daily_period_active(period: JsonObject, window: TimeWindow) -> bool:
    if not (period.get("startTime") and period.get("endTime")):
        raise ValueError(
            "daily period: expected startTime and endTime (events such as sunrise are not "
            f"supported), got {format_value(period)}"
        )
    start_time, end_time = (
        _parse_time(_TIME_ADAPTER, period, key) for key in ("startTime", "endTime")
    )
    raw_days = period.get("day") or ["ANY"]
    days = set(map(_normalise_token, [raw_days] if isinstance(raw_days, str) else raw_days))
    if not days <= {*WEEKDAYS, "ANY"}:
        raise ValueError(
            f"day: expected {', '.join(WEEKDAYS)} or ANY, got {format_value(raw_days)}"
        )
    window_start, window_end = window
    for day_offset in range(-2, (window_end - window_start).days + 3):
        date = window_start.date() + timedelta(days=day_offset)
        start, end = datetime.combine(date, start_time), datetime.combine(date, end_time)
        end += timedelta(days=end <= start)  # The period spans midnight.
        if days & {"ANY", WEEKDAYS[date.weekday()]} and start <= window_end and end >= window_start:
            return True
    return False


def _parse_time(adapter: TypeAdapter[Any], period: JsonObject, key: str) -> Any:
    text = period[key]
    # Without the test for a colon, pydantic would read a number as seconds.
    if isinstance(text, str) and ":" in text:
        try:
            if (value := adapter.validate_python(text.strip())).tzinfo is not None:
                return value
        except ValidationError:
            pass
    raise ValueError(f"{key}: expected an ISO 8601 time with a time zone, got {format_value(text)}")
