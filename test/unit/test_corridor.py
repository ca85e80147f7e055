"""Property tests of the distances from tubes and fans, against shapely and dense sampling."""

import numpy as np
import pytest
import shapely

from support.scenarios import build_scenario
from uav_rl_planner.missions.corridor import Obstacles, build_tube_array, subdivide_tubes
from uav_rl_planner.world.world import World
from uav_rl_planner.world.zone import Zone

CLEARANCE, VERTICAL_TOLERANCE = 5.0, 1.0


def build_random_zones(rng):
    """Return circles and squares with height limits, and the footprint of each."""
    zones, footprints = [], []
    for index in range(30):
        centre, radius, floor = rng.uniform(-300, 300, 2), rng.uniform(3, 30), rng.uniform(-40, 80)
        limits = {"floor": floor, "ceiling": floor + 40}
        if index % 2:
            footprints.append(shapely.Point(centre).buffer(radius, quad_segs=64))
            zones.append(Zone(str(index), tuple(centre), radius, **limits))
        else:
            footprints.append(shapely.box(*(centre - radius), *(centre + radius)))
            zones.append(Zone.from_polygon(str(index), footprints[-1].exterior.coords, **limits))
    world = World.from_scenario(build_scenario(clearance=CLEARANCE), zones)
    return Obstacles(world, VERTICAL_TOLERANCE), footprints


def build_random_tubes(rng, count):
    starts, ends = rng.uniform((-300, -300, 0), (300, 300, 100), (2, count, 3))
    return build_tube_array(starts, ends, rng.uniform(0, 10, count), rng.uniform(0, 10, count))


def sample_separations(zone, footprint, tubes, apexes=None):
    """Return each tube's separation from `zone`, from 400 points along it, or their flights."""
    points = np.linspace(tubes[:, :3], tubes[:, 3:6], 400)
    margins = CLEARANCE + VERTICAL_TOLERANCE + tubes[:, 7]
    is_level = (points[..., 2] > zone.floor - margins) & (points[..., 2] < zone.ceiling + margins)
    shapes = shapely.points(points[..., :2])
    if apexes is not None:
        shapes = shapely.linestrings(np.stack(np.broadcast_arrays(points[..., :2], apexes), axis=2))
    distances = np.where(is_level, shapely.distance(shapes, footprint.simplify(0.05)), np.inf)
    return distances.min(axis=0) - CLEARANCE - tubes[:, 6]


@pytest.mark.parametrize("seed", range(4))
def test_tube_separations_match_sampling(seed):
    rng = np.random.default_rng(seed)
    (obstacles, footprints), tubes = build_random_zones(rng), build_random_tubes(rng, 4)
    separations = obstacles.compute_separations(tubes)
    expected = np.array(
        [sample_separations(*pair, tubes) for pair in zip(obstacles.zones, footprints, strict=True)]
    )
    assert separations.by_zone.clip(0) == pytest.approx(expected.min(axis=1).clip(0), abs=2)
    assert (separations.by_zone <= expected.min(axis=1) + 0.1).all()
    assert ((separations.by_tube < 0) >= (expected.min(axis=0) < -0.1)).all()


@pytest.mark.parametrize("seed", range(4))
def test_crossing_fans_match_sampled_flights(seed):
    rng = np.random.default_rng(seed)
    (obstacles, footprints), tubes = build_random_zones(rng), build_random_tubes(rng, 2)
    apexes = rng.uniform(-300, 300, (2, 2))
    is_crossed = obstacles.find_crossing_fans(tubes, apexes) >= 0
    separations = np.array([
        sample_separations(*pair, tubes, apexes).min()
        for pair in zip(obstacles.zones, footprints, strict=True)
    ])  # fmt: skip
    is_certain = abs(separations) > 2
    assert is_crossed.any()
    assert (is_crossed == (separations < 0))[is_certain].all()


def test_subdivided_tubes_are_contiguous():
    tubes = build_random_tubes(np.random.default_rng(0), 3)
    parts, indices = subdivide_tubes(tubes, np.array([1, 3, 2]))
    assert indices.tolist() == [0, 1, 1, 1, 2, 2]
    assert parts[[0, 1, 4], :3] == pytest.approx(tubes[:, :3])
    assert parts[[0, 3, 5], 3:] == pytest.approx(tubes[:, 3:])
    assert parts[[1, 2, 4], 3:6] == pytest.approx(parts[[2, 3, 5], :3])
