"""Repair random surveys among zones, and measure what each keeps with an independent checker."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import shapely
from shapely import affinity

from support import mission_builders as builders
from support.mission_builders import ARDUPILOT, PX4, build_command, build_waypoint
from support.survey_checker import Measurement, measure_survey
from uav_rl_planner import Rules, check_mission, repair_mission, save_mission

MIN_KEPT_SHARE = 0.99
MAX_STRAY_LENGTH = 0.01  # Metres, for rounding.
# The parameters of the commands that switch each payload on and off.
CAMERAS = [((206, 20, 0, 1), (206, 0)), ((2000, 0, 2, 0), (2001, 0))]
PAYLOADS = {
    PX4: CAMERAS,
    ARDUPILOT: [*CAMERAS, ((216, 1), (216, 0)), ((183, 9, 1900), (183, 9, 1100))],
}


def generate_survey(rng):
    """Return a plan, and the area that its transects cover."""
    firmware_type = rng.choice([PX4, ARDUPILOT])
    on_params, off_params = rng.choice(PAYLOADS[firmware_type])
    line_count, spacing, length = rng.randint(4, 14), rng.uniform(12, 45), rng.uniform(200, 700)
    angle, turnaround, skew = rng.uniform(0, 360), rng.choice([0, 10, 25]), rng.uniform(-0.5, 0.5)
    is_on_in_turns = on_params[0] in (206, 2000) and rng.random() < 0.3
    has_gates = firmware_type == PX4 and turnaround and rng.random() < 0.4
    items, points = [], []
    for line in range(line_count):
        west = 80 + skew * line * spacing
        offsets = [west - turnaround, west, west + length, west + length + turnaround]
        before, entry, end, after = (
            affinity.rotate(shapely.Point(x, 80 + line * spacing), angle, (0, 0)).coords[0]
            for x in offsets[:: -1 if line % 2 else 1]
        )
        points += [entry, end]
        starts, stops = (not is_on_in_turns or line == index for index in (0, line_count - 1))
        items += [build_waypoint(*before)] * bool(turnaround)
        for point, params, is_switched in ((entry, on_params, starts), (end, off_params, stops)):
            items.append(build_waypoint(*point, command=4501 if has_gates and is_switched else 16))
            items += [build_command(*params)] * is_switched
        items += [build_waypoint(*after)] * bool(turnaround)
    plan = builders.build_plan(
        build_waypoint(0, 0, command=22),
        build_command(178, 1, rng.choice([3, 5, 8, 10]), -1),
        *([builders.build_survey(*items)] if rng.random() < 0.5 else items),
        build_command(20),
        firmware_type=firmware_type,
    )
    return plan, shapely.MultiPoint(points).convex_hull


def generate_zones(rng, area):
    """Return circles, rectangles and L shapes on `area`, as GeoJSON features and as geometry."""
    features, shapes, count = [], [], rng.randint(1, 5)
    west, south, east, north = area.bounds
    while len(shapes) < count:
        x, y, size = rng.uniform(west, east), rng.uniform(south, north), rng.uniform(8, 60)
        if rng.random() < 0.4:
            shape = shapely.Point(x, y).buffer(size, 256)
            feature = builders.build_point_zone(x, y, size)
        else:
            width = rng.uniform(8, 60)
            shape = shapely.box(x - size, y - width, x + size, y + width)
            if rng.random() < 0.4:
                shape -= shapely.box(x, y, x + 99, y + 99)
            shape = affinity.rotate(shape, rng.uniform(0, 360))
            ring = [builders.convert_to_lat_lon(*point)[::-1] for point in shape.exterior.coords]
            feature = builders.build_polygon_zone(ring)
        if shape.intersects(area) and shape.distance(shapely.Point(0, 0)) > 30:
            features.append(feature)
            shapes.append(shape)
    return features, shapes


def repair_seed(seed, directory):
    """Return the seed's repair, the checker's measurement, and each requirement that it fails."""
    rng = random.Random(seed)
    plan, area = generate_survey(rng)
    features, shapes = generate_zones(rng, area)
    zones_path = builders.write_zone_file(directory / "zones.json", *features)
    rules = Rules(zones=[zones_path], flat=True, clearance=rng.choice([5, 10]))
    source, output = builders.write_json(directory / "in.plan", plan), directory / "out.plan"
    repair, repaired = repair_mission(source, rules, skip_blocked=True), None
    failures = list(repair.problems)
    if repair.mission:
        save_mission(repair.mission, output)
        repaired = json.loads(output.read_text())
        failures += map(str, check_mission(output, rules).violations)
    result = measure_survey(plan, repaired, shapes, rules.clearance)
    if result.kept_length < MIN_KEPT_SHARE * result.lawful_length:
        failures.append(f"keeps {result.kept_length:.0f} m of {result.lawful_length:.0f} m")
    if result.stray_length > MAX_STRAY_LENGTH:
        failures.append(f"the payload is on for {result.stray_length:.2f} m off the transects")
    if result.min_distance < rules.clearance:
        failures.append(f"passes {result.min_distance:.2f} m from a zone")
    return repair, result, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0:200", help="First seed and end, such as 0:200.")
    results, miss_count = [], 0
    for seed in range(*map(int, parser.parse_args().seeds.split(":"))):
        with tempfile.TemporaryDirectory() as directory:
            _, result, failures = repair_seed(seed, Path(directory))
        results.append(result)
        miss_count += bool(failures)
        if failures:
            print(f"{seed}: MISS; {'; '.join(failures)}", flush=True)
    total = Measurement(*map(sum, zip(*results, strict=True)))
    min_share = min(row.kept_length / row.lawful_length for row in results if row.lawful_length)
    print(
        f"{len(results)} surveys, {miss_count} misses; {total.flight_length / 1e3:.1f} km flown",
        f"{total.kept_length / total.lawful_length:.2%} of {total.lawful_length / 1e3:.1f} km "
        f"that can lawfully be flown is kept, and at least {min_share:.2%} in each survey",
        f"{total.active_length / total.clear_length:.2%} of the length outside the clearance",
        f"the payload is on for {total.stray_length:.2f} m elsewhere",
        sep="\n",
    )
    sys.exit(bool(miss_count))


if __name__ == "__main__":
    main()
