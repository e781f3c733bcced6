"""An entry of the ignore list matches more than it was meant to.

It exempts modules that are stored unquantized, and also some that are stored quantized: `gate` catches
`gate_proj`, or `layers.1` catches layers 10 to 19. An engine builds those unquantized and cannot place their scales.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group

AFTER = ("side-file-contradiction", "expert-unlike-siblings")


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration

    def exempting_entry(group: Group) -> str | None:
        reading = declaration.read(group.name, group.role)
        return reading.entry if reading.skipped else None

    caught = [g for g in scope.groups if g.stored and g.stored.quantized and g.declared and not g.declared.quantized]
    for entry, groups in by_cause(caught, exempting_entry):
        meant = [
            g
            for g in scope.groups
            if g.is_matrix and g.stored and not g.stored.quantized and exempting_entry(g) == entry
        ]
        if meant:
            yield finding(
                "error",
                groups,
                f"The entry {entry!r} exempts {where(meant)}, but it also matches "
                f"{where(groups, scope.checkpoint.architecture.experts)}, stored as {groups[0].stored}.",
                fix=f"Narrow {entry!r} in {declaration.file}, or list the unquantized modules by their full names.",
            )
