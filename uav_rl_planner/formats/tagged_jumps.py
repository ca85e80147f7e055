"""Convert between ArduPilot's DO_JUMP_TAG, as files store it, and a jump to an item's index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from uav_rl_planner.errors import InputError
from uav_rl_planner.formats.mission_item import Command, MissionItem


def index_tags(items: Iterable[MissionItem]) -> dict[float, int]:
    """Return the index of each tag. ArduPilot jumps to the first JUMP_TAG with that number."""
    indices: dict[float, int] = {}
    for index, item in enumerate(items):
        if item.command == Command.TAG:
            indices.setdefault(item.params[0], index)
    return indices


def resolve_tagged_jump(
    item: MissionItem, index_by_tag: dict[float, int], location: str
) -> MissionItem:
    """Return a DO_JUMP_TAG `item` as a JUMP, and any other unchanged. Raises InputError."""
    if item.command != Command.JUMP_TO_TAG:
        return item
    if (tag := item.params[0]) not in index_by_tag:
        raise InputError(
            f"{location}: DO_JUMP_TAG: expected the tag of a JUMP_TAG item, got {tag:g}"
        )
    params = index_by_tag[tag], *item.params[1:]
    return item._replace(command=Command.JUMP, params=params, is_tagged_jump=True)


def encode_jump(item: MissionItem, items: Sequence[MissionItem]) -> MissionItem:
    """Return `item` as a file stores it: a jump's target is a tag, or a number counted from 1."""
    if item.command != Command.JUMP:
        return item
    target_index = int(item.params[0])
    if item.is_tagged_jump and (target := items[target_index]).command == Command.TAG:
        params = target.params[0], *item.params[1:]
        return item._replace(command=Command.JUMP_TO_TAG, params=params, is_tagged_jump=False)
    return item._replace(params=(target_index + 1, *item.params[1:]), is_tagged_jump=False)
