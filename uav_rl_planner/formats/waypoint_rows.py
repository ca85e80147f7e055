"""The syntax of QGC WPL files: a header, then a row of twelve numbers for each item."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission import MAX_ITEMS
from uav_rl_planner.formats.mission_item import BASE_FRAMES, MissionItem

HEADER = "QGC WPL 110"
HEADER_PATTERN = re.compile(r'[\s,"]*QGC[\s,]+WPL[\s,]+(110|120)\b', re.IGNORECASE)
COLUMNS = (
    *("index", "current", "frame", "command", "param1", "param2", "param3", "param4"),
    *("latitude", "longitude", "altitude", "autocontinue"),
)
INTEGER_COLUMNS = ("index", "current", "frame", "command", "autocontinue")
FIELD = re.compile(r'[^\s,"]+')
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
MAX_LINE_LENGTH = 10_000  # Characters before a comment.


class Row(NamedTuple):
    """One row. A jump's first parameter is as written in the file."""

    line_number: int
    row_index: int  # The `index` column, which ground stations ignore after the first row.
    item: MissionItem
    fields: Sequence[str]  # The text of each column, in a form that ground stations read.


def parse_rows(text: str, name: str) -> tuple[int, list[Row]]:
    """Return the version (110 or 120) and the rows of the file `name`. Raises InputError."""
    lines = _iterate_lines(text, name)
    _, header = next(lines, (0, ""))
    if not (header_match := HEADER_PATTERN.match(header)):
        raise InputError(
            f"{name}: header: expected 'QGC WPL 110' or 'QGC WPL 120', or the JSON of a .plan or "
            f".mission file, got {header[:40]!r}"
        )
    row_lines = list(islice(lines, MAX_ITEMS + 2))
    if len(row_lines) > MAX_ITEMS + 1:
        raise InputError(f"{name}: row count exceeds the limit of {MAX_ITEMS:,} items")
    split_lines = {line_number: split_fields(line) for line_number, line in row_lines}
    # Mission Planner does not need `autocontinue`, but a single short row has lost another value.
    if len(split_lines) > 1 and {*map(len, split_lines.values())} == {len(COLUMNS) - 1}:
        split_lines = {line_number: [*fields, "1"] for line_number, fields in split_lines.items()}
    return int(header_match[1]), [_parse_row(*line, name) for line in split_lines.items()]


def format_fields(item: MissionItem) -> list[str]:
    """Return the text of each column for `item`, with an index of 0."""
    values = 0, 0, item.frame, item.command, *item.params, item.lat, item.lon, item.alt
    # On .NET Framework, Mission Planner skips a row that spells NaN in lower case.
    fields = ("NaN" if math.isnan(value) else f"{value:.12g}" for value in values)
    return [*fields, str(int(item.autocontinue))]


def serialise_rows(rows: Sequence[Sequence[str]]) -> str:
    """Return the text of a version 110 file with the fields of `rows`, numbered from 0."""
    lines = [HEADER, *("\t".join([str(index), *row[1:]]) for index, row in enumerate(rows))]
    return "".join(f"{line}\n" for line in lines)


def _iterate_lines(text: str, name: str) -> Iterator[tuple[int, str]]:
    """Yield each line that has a field, with its number and without its `#` comment."""
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        if FIELD.search(content := line.partition("#")[0]):
            if len(content) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{name}: line {line_number}: length exceeds the limit of "
                    f"{MAX_LINE_LENGTH:,} characters; expected a row of a waypoint list"
                )
            yield line_number, content.strip()


def split_fields(line: str) -> list[str]:
    """Split at tabs, spaces and commas, except at a decimal comma, which must be reported."""
    tokens = [token.strip('"') for token in line.split()]
    return [
        field
        for token in tokens
        for field in ([token] if DECIMAL_COMMA.fullmatch(token) else FIELD.findall(token))
    ]


def _parse_row(line_number: int, fields: list[str], name: str) -> Row:
    location = f"{name}: line {line_number}"
    if len(fields) != len(COLUMNS):
        raise InputError(
            f"{location}: expected {len(COLUMNS)} numbers with decimal points, separated by tabs, "
            f"spaces or commas, got {len(fields)} in {' '.join(fields)[:60]!r}"
        )
    values = [
        _parse_number(field, column, location)
        for field, column in zip(fields, COLUMNS, strict=True)
    ]
    index, _, frame, command, param1, param2, param3, param4, lat, lon, alt, autocontinue = values
    base_frame = BASE_FRAMES.get(int(frame), int(frame))
    params = param1, param2, param3, param4
    item = MissionItem(int(command), base_frame, params, lat, lon, alt, bool(autocontinue))
    # QGroundControl reads an integer column that is written as 16.0 as 0.
    normalised_fields = [
        str(int(value)) if column in INTEGER_COLUMNS else "NaN" if math.isnan(value) else field
        for field, value, column in zip(fields, values, COLUMNS, strict=True)
    ]
    return Row(line_number, int(index), item, normalised_fields)


def _parse_number(text: str, column: str, location: str) -> float:
    expected = "a number with a decimal point" if "," in text else "a number"
    try:
        value = float(text)
    except ValueError:
        pass
    else:
        if column in INTEGER_COLUMNS and not value.is_integer():
            expected = "an integer"
        elif math.isinf(value):
            expected = "a finite number or NaN"
        elif text.isascii() and "_" not in text:  # Only Python reads the other spellings.
            return value
    raise InputError(f"{location}: {column}: expected {expected}, got {text[:40]!r}")
