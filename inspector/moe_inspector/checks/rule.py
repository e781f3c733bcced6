"""A rule is one file in a `rules` package, named for its id.

Its docstring is its manual page. It defines `check(scope)`, which yields findings, and may define AFTER, the
rules whose errors already explain a module, and FRAGMENTS, what an engine's log says when it meets the fault.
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

    def run(self, scope: Any) -> list[Finding]:
        return [replace(finding, rule=self.id) for finding in self.check(scope)]


@cache
def rules_in(package: str) -> tuple[Rule, ...]:
    """Each after those that it names."""
    rules = {}
    for file in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{file.name}")
        rule_id = file.name.replace("_", "-")
        after, fragments = getattr(module, "AFTER", ()), getattr(module, "FRAGMENTS", ())
        rules[rule_id] = Rule(rule_id, module.__doc__ or "", module.check, after, fragments)
    order = TopologicalSorter({rule.id: rule.after for rule in rules.values()}).static_order()
    return tuple(rules[rule_id] for rule_id in order if rule_id in rules)
