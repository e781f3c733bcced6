"""The gate and the up projection of one MLP are in different schemes.

Engines hold the two in one buffer. The usual cause is an ignore pattern that was meant for the router, `gate`,
and also matched `gate_proj`.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.model.findings import Finding

AFTER = ("missing-scales", "shapes-contradict", "expert-unlike-siblings")
FRAGMENTS = ("All MoE projections need to have same",)
REMEDY = (
    "Export again with one scheme for gate_proj, up_proj and down_proj, and narrow any ignore pattern with gate in it."
)


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration
    for odd, usual, groups in scope.unlike(("gate",), ("up",)):
        reading = declaration.read(groups[0].name, groups[0].role)
        cause = f" The entry {reading.entry!r} in {declaration.file} exempts it." if reading.skipped else ""
        yield finding(
            "error",
            groups,
            sentence(
                f"{where(groups, scope.checkpoint.architecture.experts)}: {odd.describe()}, while {usual.leaf} is "
                f"{usual.scheme.describe() if usual.scheme else ''}. Engines hold gate and up in one buffer.{cause}"
            ),
            fix=f"Export again with one scheme for {groups[0].leaf} and {usual.leaf}"
            + (f", and narrow {reading.entry!r}." if reading.skipped else "."),
        )
