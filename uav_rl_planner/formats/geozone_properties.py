"""Find a zone's heights, units and radius among its properties, in any letter case."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from uav_rl_planner.formats.documents import JsonObject, format_value

MAX_RADIUS = 1e6  # Metres.
FOOT, NAUTICAL_MILE = 0.3048, 1852.0
# Unit names and keys are in the form that `normalise_key` returns.
METRES_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), FOOT),
    **dict.fromkeys(("km", "kilometer", "kilometers", "kilometre", "kilometres"), 1000.0),
    **dict.fromkeys(("mi", "mile", "miles"), 1609.344),
    **dict.fromkeys(("nm", "nmi", "nauticalmile", "nauticalmiles"), NAUTICAL_MILE),
}
FIELD_KEYS = {
    "name": ("name",),
    "identifier": ("identifier",),
    "floor": ("lower", "lowerlimit", "lowerceiling", "floor"),
    "ceiling": ("upper", "upperlimit", "upperceiling", "ceiling"),
    "unit": ("uom", "uomdimensions", "unit", "units"),
    "floor unit": ("floorunit", "lowerunit", "loweruom"),
    "ceiling unit": ("ceilingunit", "upperunit", "upperuom"),
    "reference": ("reference",),
    "floor reference": ("lowerreference", "lowerverticalreference", "floorreference", "lowerref"),
    "ceiling reference": (
        "upperreference",
        "upperverticalreference",
        "ceilingreference",
        "upperref",
    ),
    "radius": ("radius", *(f"radius{unit}" for unit in METRES_PER_UNIT)),
    # A shapefile truncates `radius_unit` to ten characters.
    "radius unit": ("radiusunit", "radiusunits", "radiusuom", "radiusuni"),
}
_FIELD_BY_KEY = {key: field for field, keys in FIELD_KEYS.items() for key in keys}
# These match a key whose words are in lower case and separated by spaces.
_LIMIT_PATTERN = re.compile(
    r"\b(?:min|max)?(?:alt(?:min|max)?\b|altitud(?!e mode)|height|hgt|floor|ceil|lower|upper)"
    r"|\b(?:top|bottom|vertical|datum|agl|a?msl|fl|ft|feet|units?|uom)\b"
    r"|\b(?:z ?m(?:in|ax)|m(?:in|ax) ?z)\b"
)
_OTHER_HEIGHT_PATTERN = re.compile(r"\b(?:min|max)?(?:elev|altitude mode)")
_WORD_BOUNDARY = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])")
_LENGTH_PATTERN = re.compile(r"(\d+(?:\.\d+)?) *([a-zA-Z][a-zA-Z ]*)")
_HEIGHT_PATTERN = re.compile(
    r"(\d{1,9}(?:\.\d*)?)(FT|F|FEET|M)?(AMSL|MSL|ALT|AGL|AGND|GND|ASFC|SFC|STD)?"
)
_TEXT_REFERENCES = {"AMSL": "AMSL", "MSL": "AMSL", "ALT": "AMSL", "STD": "STD"}  # Others are AGL.
# The codes in openAIP's exports.
_UNIT_CODES, _REFERENCE_CODES = (
    {"0": "M", "1": "FT", "6": "FL"},
    {"0": "GND", "1": "MSL", "2": "STD"},
)


class TextHeight(NamedTuple):
    """A height as aeronautical charts write it. None is a part that the text omits."""

    value: float  # Infinite for the surface, and for no limit.
    unit: str | None = None
    reference: str | None = None


class KeyClasses(NamedTuple):
    """The keys of one object, grouped by their meaning."""

    by_field: dict[str, list[str]]  # For the fields of FIELD_KEYS.
    unknown: list[str]
    unknown_limits: list[str]  # Those of `unknown` that may define or qualify a height limit.
    unknown_heights: list[str]  # `unknown_limits`, and other heights such as an elevation.


def normalise_key(key: object) -> str:
    """Return `key` in lower case, with only its letters and digits."""
    return "".join(filter(str.isalnum, str(key).lower()))


@lru_cache(maxsize=1024)
def classify_keys(keys: tuple[str, ...]) -> KeyClasses:
    """Group `keys` by meaning. It is cached because the zones of a file share their keys."""
    classes = KeyClasses({}, [], [], [])
    for key in keys:
        if field := _FIELD_BY_KEY.get(normalise_key(key)):
            classes.by_field.setdefault(field, []).append(key)
            continue
        classes.unknown.append(key)
        words = _WORD_BOUNDARY.sub(" ", key).lower()
        if is_limit := _LIMIT_PATTERN.search(words):
            classes.unknown_limits.append(key)
        if is_limit or _OTHER_HEIGHT_PATTERN.search(words):
            classes.unknown_heights.append(key)
    return classes


def select_properties(node: JsonObject, keys: list[str]) -> JsonObject:
    """Return the entries of `node` for those `keys` whose value is not null or empty."""
    return {key: node[key] for key in keys if node[key] not in (None, "")}


def find_properties(node: JsonObject, *fields: str) -> JsonObject:
    """Return the entries of `node` that give any of `fields`, which are keys of FIELD_KEYS."""
    by_field = classify_keys(tuple(node)).by_field
    return select_properties(node, [key for field in fields for key in by_field.get(field, ())])


def get_field(node: JsonObject, field: str) -> Any:
    """Return the value of `field`, or None. Raises ValueError if two keys disagree on it."""
    properties = find_properties(node, field)
    if len({str(value).lower() for value in properties.values()}) > 1:
        raise ValueError(f"{field}: expected one value, got {format_properties(properties)}")
    return next(iter(properties.values()), None)


def format_properties(properties: JsonObject) -> str:
    """Return a bounded list of keys and values for a message."""
    entries = [f"{key[:40]}={format_value(value)}" for key, value in properties.items()]
    return ", ".join(entries[:8] + ["..."] * (len(entries) > 8))


def parse_height_text(text: str, *, is_ceiling: bool) -> TextHeight | None:
    """Parse a limit such as "1500 ft AGL", "FL95", "SFC" or "UNL"; None if it is ambiguous."""
    compact_text = "".join(text.upper().split())
    if re.fullmatch(
        "|UNL|UNLIM|UNLIMITED|UNLTD" if is_ceiling else "|GND|SFC|GROUND", compact_text
    ):
        return TextHeight(math.inf if is_ceiling else -math.inf)
    if match := re.fullmatch(r"FL(\d{1,3})", compact_text):
        return TextHeight(100.0 * int(match[1]), "ft", "STD")
    # "1.500" may have a thousands separator.
    if not (match := _HEIGHT_PATTERN.fullmatch(compact_text)) or re.search(r"\.\d{3}$", match[1]):
        return None
    unit = match[2] and ("m" if match[2] == "M" else "ft")
    return TextHeight(float(match[1]), unit, match[3] and _TEXT_REFERENCES.get(match[3], "AGL"))


def convert_height_to_text(node: JsonObject) -> str:
    """Return the text of a limit that is an object with a value, a unit and a reference."""
    value, unit = node.get("value"), str(node.get("unit")).upper()
    reference = str(node.get("referenceDatum", node.get("reference"))).upper()
    unit, reference = _UNIT_CODES.get(unit, unit), _REFERENCE_CODES.get(reference, reference)
    return f"FL{value}" if (unit, reference) == ("FL", "STD") else f"{value} {unit} {reference}"


def parse_radius(node: JsonObject) -> float:
    """Return the radius (m) that `node` gives. Raises ValueError if it is missing or ambiguous."""
    radius = 0.0
    keys, default_unit = _find_radius_keys(tuple(node))
    for key in keys:
        if node[key] not in (None, ""):
            scale = default_unit or _parse_radius_unit(node, key)
            radius = max(radius, _parse_radius_value(node[key], scale))
    if not radius:
        raise ValueError("radius: expected one for a point, which has no extent, got none")
    return radius


@lru_cache(maxsize=1024)
def _find_radius_keys(keys: tuple[str, ...]) -> tuple[list[str], float | None]:
    """Return the keys that give a radius, and 1 m if no key can give it another unit."""
    related_keys = [key for key in keys if re.search("radius|unit|uom", key, re.IGNORECASE)]
    radius_keys = classify_keys(keys).by_field.get("radius", [])
    return radius_keys, 1.0 if related_keys == ["radius"] else None


def _parse_radius_unit(node: JsonObject, radius_key: str) -> float:
    """Return the metres per unit of the value at `radius_key`."""
    if suffix := normalise_key(radius_key).removeprefix("radius"):
        return METRES_PER_UNIT[suffix]
    for key, value in select_properties(node, classify_keys(tuple(node)).unknown).items():
        is_large_unit = METRES_PER_UNIT.get(normalise_key(value), 0) > 1
        if is_large_unit and re.search("radius|unit|uom", key, re.IGNORECASE):
            raise ValueError(
                f"radius: expected its unit in `radius_unit`, got {format_properties({key: value})}"
            )
    radius_unit, shared_unit = get_field(node, "radius unit"), get_field(node, "unit")
    unit = shared_unit if radius_unit is None else radius_unit
    if unit is None or (radius_unit is None and normalise_key(unit) == "fl"):
        return 1.0
    if (scale := METRES_PER_UNIT.get(normalise_key(unit))) is None:
        raise ValueError(f"radius unit: expected m, km, ft, mi or NM, got {format_value(unit)}")
    # A shared unit of feet may describe only the heights, so the larger circle applies.
    return max(scale, 1.0) if radius_unit is None else scale


def _parse_radius_value(value: Any, scale: float) -> float:
    number = value
    if type(value) is str and (match := _LENGTH_PATTERN.fullmatch(value.strip())):
        number, scale = match[1], METRES_PER_UNIT.get(normalise_key(match[2]), 0.0)
    try:
        if type(number) is not bool and 0 < (radius := float(number) * scale) <= MAX_RADIUS:
            return radius
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(
        f"radius: expected a positive length in m, km, ft, mi or NM, at most {MAX_RADIUS:,.0f} m, "
        f"got {format_value(value)}"
    )
