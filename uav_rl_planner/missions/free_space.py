"""A plan view of a World's static zones, to estimate routes. It is never a safety check."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from uav_rl_planner.world.schema import Position
from uav_rl_planner.world.space import Array
from uav_rl_planner.world.world import World

MAX_NODE_COUNT = 1_000  # Of the visibility graph, whose edges are all tested.
OUTLINE_TOLERANCE = 1.0  # Metres.


class FreeSpace:
    """The area outside the zones that block all of `heights`, widened by `margin` (m)."""

    def __init__(
        self, world: World, home: Position, heights: Sequence[float], margin: float
    ) -> None:
        area = shapely.box(*world.space.low[:2], *world.space.high[:2])
        shapes, low, high = [], min(heights), max(heights)
        for zone, keep_out in zip(world.zones, world.space.zones["keep_out"].tolist(), strict=True):
            if zone.floor - keep_out > low or zone.ceiling + keep_out < high:
                continue
            if zone.outline is None:
                shapes.append(shapely.Point(zone.center).buffer(zone.radius + keep_out + margin))
                continue
            polygon = shapely.make_valid(shapely.Polygon(zone.outline + zone.center))
            shapes.append((area - polygon if zone.keep_in else polygon).buffer(keep_out + margin))
        self._obstacles = shapely.union_all(shapes)
        regions = shapely.get_parts(area - self._obstacles).tolist()
        regions.sort(key=shapely.Point(home[:2]).distance)
        self._enclosed = shapely.MultiPolygon(regions[1:])
        shapely.prepare(self._enclosed)

    def is_enclosed(self, position: Position) -> bool:
        """Return whether `position` is clear of the zones, but they separate it from home."""
        return bool(shapely.contains_xy(self._enclosed, *position[:2]))

    def estimate_distances(
        self, starts: Sequence[Position], ends: Sequence[Position]
    ) -> Array | None:
        """Return the path lengths (m) from each start to each end; None past MAX_NODE_COUNT."""
        terminals = np.array([*starts, *ends])
        obstacles = shapely.get_parts(self._obstacles)
        hull = shapely.MultiPoint(terminals[:, :2]).convex_hull
        outline = shapely.MultiPolygon(obstacles[shapely.intersects(hull, obstacles)].tolist())
        outline = outline.simplify(OUTLINE_TOLERANCE)
        nodes = np.vstack([terminals[:, :2], np.unique(shapely.get_coordinates(outline), axis=0)])
        if len(nodes) > MAX_NODE_COUNT:
            return None
        interior = outline.buffer(-OUTLINE_TOLERANCE, join_style="mitre")
        shapely.prepare(interior)
        first, second = np.triu_indices(len(nodes), 1)
        edges = np.stack([nodes[first], nodes[second]], axis=1)
        is_clear = ~shapely.intersects(interior, shapely.linestrings(edges))
        distances = np.full((len(nodes), len(nodes)), np.inf)
        edge_lengths = np.where(is_clear, np.hypot(*(edges[:, 1] - edges[:, 0]).T), np.inf)
        distances[first, second] = distances[second, first] = edge_lengths
        for index in range(len(nodes)):  # Floyd-Warshall; SciPy is not needed onboard.
            np.minimum(distances, distances[:, index, None] + distances[index], out=distances)
        rises = terminals[: len(starts), 2, None] - terminals[len(starts) :, 2]
        lengths: Array = np.hypot(distances[: len(starts), len(starts) : len(terminals)], rises)
        return lengths
