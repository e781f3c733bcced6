"""Which group of one checkpoint is which of another, whatever their layouts and name prefixes."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.model.module import Group

_WRAPPERS = ("model", "language_model", "transformer", "thinker")
_MAX_EXPERTS = 8192
Place = tuple[str, int | None, str, str]
Pair = tuple[Group | None, Group | None]


def pairs(a: Checkpoint, b: Checkpoint) -> Iterator[Pair]:
    """Groups are cut so that both of a pair hold the same experts. One with no counterpart is paired with None."""
    old, new = _by_place(a), _by_place(b)
    for place in dict.fromkeys([*new, *old]):
        ours, theirs = old.get(place, []), new.get(place, [])
        namesakes = {group.name for group in ours} & {group.name for group in theirs}
        waiting = [(group, _experts(group)) for group in ours]
        for after in theirs:
            left = _experts(after)
            for before, unpaired in waiting:
                is_taken = not after.ids and before.name != after.name and {before.name, after.name} & namesakes
                if not is_taken and (common := left & unpaired):
                    yield _cut(before, common), _cut(after, common)
                    left -= common
                    unpaired -= common
            if left:
                yield None, _cut(after, left)
        yield from ((_cut(before, unpaired), None) for before, unpaired in waiting if unpaired)


def _by_place(checkpoint: Checkpoint) -> dict[Place, list[Group]]:
    found: dict[Place, list[Group]] = defaultdict(list)
    for whole in checkpoint.groups:
        for group in _halves(whole):
            found[group.stack, group.layer, group.role, _part(group)].append(group)
    return found


def _halves(group: Group) -> list[Group]:
    if group.projection != "gate_up":
        return [group]
    shape = (group.shape[0] // 2, *group.shape[1:]) if group.shape else ()
    return [replace(group, projection=half, shape=shape, is_half=True) for half in ("gate", "up")]


def _part(group: Group) -> str:
    if group.projection:
        return group.projection
    if group.role in ("router", "embedding", "head") and group.is_matrix:
        return ""
    name = group.name_of("*")
    if group.layer is not None and group.in_language_model:
        name = name.partition(f".{group.layer}.")[2] or name
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _experts(group: Group) -> set[int]:
    return set(group.ids or range(min(group.experts or 1, _MAX_EXPERTS)))


def _cut(group: Group, experts: set[int]) -> Group:
    return group.narrowed(tuple(sorted(experts))) if len(experts) < len(group.ids) else group
