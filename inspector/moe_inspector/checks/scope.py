"""What a rule looks at."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import TypeVar

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.families.names import split_tensor_name
from moe_inspector.model.module import Group
from moe_inspector.model.scheme import Scheme

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Scope:
    checkpoint: Checkpoint
    groups: list[Group]
    """The checkpoint's groups, less those in a damaged shard and those that an earlier rule has explained."""

    def with_role(self, *roles: str) -> list[Group]:
        return [group for group in self.groups if group.role in roles and group.in_language_model]

    @property
    def is_complete(self) -> bool:
        """Whether every tensor's name is known, so that one can be called missing."""
        return self.checkpoint.has_headers and not self.checkpoint.contents.partial

    def stored_layers(self, stack: str) -> set[int]:
        return {group.layer for group in self.checkpoint.groups if group.stack == stack and group.layer is not None}

    def pairs(self, firsts: Collection[str], seconds: Collection[str]) -> Iterator[tuple[Group, Group]]:
        """Two projections of one MLP or attention block, cut down to the experts that they have in common."""
        blocks: dict[tuple[str, str], list[Group]] = defaultdict(list)
        for group in self.groups:
            if group.in_language_model and (group.projection in firsts or group.projection in seconds):
                blocks[group.name_of("*").rpartition(".")[0], group.role].append(group)
        for first, second in (pair for groups in blocks.values() for pair in permutations(groups, 2)):
            if first.projection in firsts and second.projection in seconds:
                if first.ids == second.ids:
                    yield first, second
                elif common := tuple(sorted(set(first.ids) & set(second.ids))):
                    yield first.narrowed(common), second.narrowed(common)

    def unlike(self, firsts: Collection[str], seconds: Collection[str]) -> list[tuple[Scheme, Group, list[Group]]]:
        """For each kind of pair whose schemes differ: the odd scheme, one of the partners, and the odd ones."""
        partners = {}
        for pair in self.pairs(firsts, seconds):
            if pair[0].scheme and pair[1].scheme and pair[0].scheme.kind != pair[1].scheme.kind:
                odd, usual = sorted(pair, key=lambda g: (g.scheme == g.declared, g.scheme and g.scheme.quantized))
                partners[odd] = usual
        causes = by_cause(partners, lambda g: (g.scheme, partners[g].scheme, g.projection) if g.scheme else None)
        return [(scheme, partners[groups[0]], groups) for (scheme, _, _), groups in causes]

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
