"""What a rule looks at."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.families.names import split_tensor_name
from moe_inspector.model.module import Group

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Scope:
    checkpoint: Checkpoint
    groups: list[Group]
    """The checkpoint's groups, less those in a damaged shard and those that an earlier rule has explained."""

    def with_role(self, *roles: str) -> list[Group]:
        return [group for group in self.groups if group.role in roles and group.in_language_model]

    def holders(self, tensors: Iterable[str]) -> list[Group]:
        """The modules that these tensors belong to."""
        ids: dict[str, set[int]] = defaultdict(set)
        found: dict[str, Group] = {}
        for name in {split_tensor_name(tensor)[0] for tensor in tensors}:
            if group := self.checkpoint.modules.group_of(name):
                found.setdefault(key := group.name_of("*"), group)
                ids[key].update(group.ids)
        return [found[k].narrowed(tuple(sorted(ids[k]))) if ids[k] else found[k] for k in sorted(found)]


def by_cause(groups: Iterable[Group], cause: Callable[[Group], Key | None]) -> list[tuple[Key, list[Group]]]:
    """The groups that have a cause, gathered by it. Each stack is judged apart."""
    gathered: dict[tuple[str, Key], list[Group]] = defaultdict(list)
    for group in groups:
        if (key := cause(group)) is not None:
            gathered[group.stack, key].append(group)
    return [(key, members) for (_, key), members in gathered.items()]


def by_layer(groups: Iterable[Group]) -> dict[tuple[str, int | None], list[Group]]:
    layers: dict[tuple[str, int | None], list[Group]] = defaultdict(list)
    for group in groups:
        layers[group.stack, group.layer].append(group)
    return layers
