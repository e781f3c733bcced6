"""A rule is one file in a `rules` package, named for its id.

Its docstring is its manual page. It defines `check(scope)`, which yields findings, and may define AFTER, the
rules whose errors already explain a module, and what `explain` needs: FRAGMENTS, what an engine's log says when it
meets the fault; FRAMES, for an error with no telling text, its type and a regex for its last frame; and REMEDY, the
fix to give when there is no checkpoint to look at.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from moe_inspector.model.findings import Finding


@dataclass(frozen=True)
class Rule:
    id: str
    manual: str
    check: Callable[[Any], Iterable[Finding]]
    after: tuple[str, ...]
    fragments: tuple[str, ...]
    frames: tuple[str, ...]
    remedy: str

    @property
    def summary(self) -> str:
        return " ".join(self.manual.partition("\n\n")[0].split())

    def run(self, scope: Any) -> list[Finding]:
        return [replace(finding, rule=self.id) for finding in self.check(scope)]


@cache
def rules_in(package: str) -> tuple[Rule, ...]:
    """Each after those that it names."""
    rules = {}
    for file in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{file.name}")
        rule_id = file.name.replace("_", "-")
        after, fragments, frames = (getattr(module, name, ()) for name in ("AFTER", "FRAGMENTS", "FRAMES"))
        rules[rule_id] = Rule(
            rule_id, module.__doc__ or "", module.check, after, fragments, frames, getattr(module, "REMEDY", "")
        )
    order = TopologicalSorter({rule.id: rule.after for rule in rules.values()}).static_order()
    return tuple(rules[rule_id] for rule_id in order if rule_id in rules)
