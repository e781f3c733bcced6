"""A checkpoint's modules by name, made only when asked for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from moe_inspector.checkpoint.grouping import EXPERTS, split_expert
from moe_inspector.model.errors import NotFound
from moe_inspector.model.module import Group, Module


class Modules(Mapping[str, Module]):
    def __init__(self, groups: list[Group]) -> None:
        self._groups = groups
        self._by_name: dict[str, list[Group]] = defaultdict(list)
        for group in groups:
            self._by_name[group.name_of("*")].append(group)

    def group_of(self, name: str) -> Group | None:
        """The module with this name, as a group of one."""
        head, _, tail = name.partition(EXPERTS)
        expert, rest = split_expert(tail)
        if expert is not None:
            for group in self._by_name.get(f"{head}{EXPERTS}*.{rest}", ()):
                if expert in group.ids:
                    return group.narrowed((expert,))
        return next((group for group in self._by_name.get(name, ()) if not group.ids), None)

    def __getitem__(self, name: Any) -> Module:
        group = self.group_of(name) if isinstance(name, str) else None
        if group is None:
            raise NotFound(f"There is no module {name!r}. A module's name is its tensors' less their suffix.")
        return group.member(group.expert)

    def __iter__(self) -> Iterator[str]:
        return (group.name_of(expert) for group in self._groups for expert in group.ids or (None,))

    def __len__(self) -> int:
        return sum(group.count for group in self._groups)

    def __repr__(self) -> str:
        return f"<{len(self):,} modules>"
