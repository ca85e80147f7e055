"""Measure a repaired survey with shapely, from the saved files and without the package.

A point of a transect can lawfully be flown if it is at least the clearance plus CORRIDOR_WIDTH
from every zone, and a path that keeps that distance connects it to home.
"""

from typing import NamedTuple

import shapely

from support.mission_builders import convert_to_local_xy, flatten_items

CORRIDOR_WIDTH = 3.0  # Metres: the audit's corridor needs 2 to 3 m more than the clearance.
LINE_TOLERANCE = 0.1  # Metres.
SPRAYER_OFF_PWM = 1100


class Measurement(NamedTuple):
    """Lengths and distances in metres."""

    lawful_length: float
    kept_length: float  # Of the lawful length, flown with the payload on.
    clear_length: float  # Of transect outside the clearance alone, with no corridor.
    active_length: float  # Flown with the payload on.
    stray_length: float  # Flown with the payload on, where the original has it off.
    min_distance: float  # From the flight to any zone.
    flight_length: float


def read_lines(document):
    """Return the lines flown with the payload on, and the whole flight."""
    points, active_lines, is_on = [(0, 0)], [], False
    position = points[0]
    for item in flatten_items(document):
        command, params = item["command"], item["params"]
        if command in (16, 20, 4501):
            end = (0, 0) if command == 20 else convert_to_local_xy(*params[4:6])
            if is_on:
                active_lines.append(shapely.LineString([position, end]))
            position = end
            points += [end] * (command != 4501)
        elif command in (206, 216):
            is_on = params[0] > 0
        elif command in (2000, 2001):
            is_on = command == 2000
        elif command == 183:
            is_on = params[1] != SPRAYER_OFF_PWM
    return shapely.MultiLineString(active_lines), shapely.LineString(points)


def measure_survey(original, repaired, zones, clearance):
    """Compare two plan documents. `repaired` is None after a refusal, which keeps nothing."""
    transects, _ = read_lines(original)
    obstacles = shapely.union_all(zones)
    free_space = shapely.box(-1e4, -1e4, 1e4, 1e4) - obstacles.buffer(
        clearance + CORRIDOR_WIDTH, 64
    )
    (region,) = (part for part in shapely.get_parts(free_space) if part.covers(shapely.Point(0, 0)))
    lawful, clear = transects & region, transects - obstacles.buffer(clearance, 64)
    if repaired is None:
        return Measurement(lawful.length, 0.0, clear.length, 0.0, 0.0, float("inf"), 0.0)
    active, flight = read_lines(repaired)
    return Measurement(
        lawful.length,
        (lawful & active.buffer(LINE_TOLERANCE, cap_style="flat")).length,
        clear.length,
        active.length,
        (active - transects.buffer(LINE_TOLERANCE)).length,
        flight.distance(obstacles),
        flight.length,
    )
