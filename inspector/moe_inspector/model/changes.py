"""What a diff returns."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from moe_inspector.model.findings import Report
from moe_inspector.model.module import Group

Kind = Literal["finding", "damage", "config", "declared", "stored", "shape", "name", "tensors"]
DIFF_FORMAT = 1


class Change(Struct, frozen=True, kw_only=True):
    """One difference. What is new has no `before`, and what is gone has no `after`."""

    kind: Kind
    subject: str
    """A config key, a rule, a file, or modules by role and layer range."""
    before: str | None = None
    after: str | None = None
    stack: str = "main"
    layers: list[int] = []
    names: list[str] = []
    """Patterns for the modules, tensors or config entries concerned."""
    groups: tuple[Group, ...] = ()
    """The modules that the map marks."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__ if name != "groups"}

    def __repr__(self) -> str:
        return f"<Change {self.kind} {self.subject!r}: {self.before!r} -> {self.after!r}>"


@dataclass(frozen=True, kw_only=True)
class Diff:
    """Every change from one checkpoint to another, and each one's report with no target."""

    before: Report = field(repr=False)
    after: Report = field(repr=False)
    changes: list[Change]
    not_compared: list[str]

    @property
    def same(self) -> bool:
        """Whether no change was found. `not_compared` says how far that goes."""
        return not self.changes

    @property
    def verdict(self) -> str:
        return "No change found" if self.same else f"{len(self.changes)} change{'s' * (len(self.changes) > 1)}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": DIFF_FORMAT,
            "before": self.before.source,
            "after": self.after.source,
            "same": self.same,
            "changes": [change.to_dict() for change in self.changes],
            "not_compared": self.not_compared,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())
