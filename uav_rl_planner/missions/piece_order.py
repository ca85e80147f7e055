"""Order the pieces of a clipped survey, so that the flights between them are short."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from uav_rl_planner.world.space import Array

MIN_SAVING = 10.0  # Metres, below which the estimated lengths cannot justify a change.
UNREACHABLE_LENGTH = 1e7  # Metres; finite, so that lengths can be subtracted.


def order_pieces(lengths: Array, is_movable: Sequence[bool]) -> list[int]:
    """Return the piece indices in flight order; `lengths[i, j]` (m) is from piece i to piece j.

    Pieces keep their direction. The first, the last and those that are not movable keep their
    index, and no piece moves past one of them.
    """
    lengths, last_index = lengths.clip(max=UNREACHABLE_LENGTH), len(is_movable) - 1
    fixed = sorted({0, last_index, *(index for index, flag in enumerate(is_movable) if not flag)})
    order = [0]
    for first, last in pairwise(fixed):
        original = list(range(first, last + 1))
        candidates = [original, _order_by_nearest(lengths, original)]
        candidates = [original, *(_exchange_blocks(lengths, path) for path in candidates)]
        totals = [lengths[path[:-1], path[1:]].sum() for path in candidates]
        is_shorter = min(totals) < totals[0] - MIN_SAVING
        order += candidates[int(np.argmin(totals)) if is_shorter else 0][1:]
    return order


def _order_by_nearest(lengths: Array, path: list[int]) -> list[int]:
    order, remaining = path[:1], path[1:-1]
    while remaining:
        order.append(remaining.pop(int(lengths[order[-1], remaining].argmin())))
    return [*order, path[-1]]


def _exchange_blocks(lengths: Array, path: list[int]) -> list[int]:
    """Swap adjacent blocks of `path` while that shortens it: 3-opt without reversals."""
    is_improved = True
    while is_improved:
        is_improved = False
        for first in range(len(path) - 3):
            # changes[i, j] replaces the link after piece i with one to the successor of piece j.
            links = lengths[np.ix_(path[first:-1], path[first + 1 :])]
            changes = links - links.diagonal()[:, None]
            totals = np.triu(changes[0, 1:, None] + changes[1:, 1:] + changes[None, 1:, 0], 1)
            if totals.min() < -1.0:
                middle, last = (
                    first + 2 + value for value in divmod(int(totals.argmin()), len(totals))
                )
                path = [
                    *path[: first + 1],
                    *path[middle:last],
                    *path[first + 1 : middle],
                    *path[last:],
                ]
                is_improved = True
    return path
