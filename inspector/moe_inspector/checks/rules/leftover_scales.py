"""Scales are stored beside a weight that is unquantized, and declared so.

If the weight was dequantized, they are only left over, and a strict loader stops at them. If its FP8 codes were
merely cast to floats, it is off by those scales. The headers cannot tell which.
"""

from collections.abc import Iterator

from moe_inspector.checkpoint.resolving import is_linear
from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, listing, sentence, where
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group

AFTER = ("side-file-contradiction", "expert-unlike-siblings", "gate-unlike-up")


def check(scope: Scope) -> Iterator[Finding]:
    declaration = scope.checkpoint.declaration
    # An export that only simulates its scheme has no packing, and keeps its scales on purpose.
    if declaration.method is not None and declaration.layouts is None:
        return
    for stored, groups in by_cause(filter(_has_leftovers, scope.groups), lambda group: group.stored):
        yield finding(
            "warning",
            groups,
            sentence(
                f"{where(groups, scope.checkpoint.architecture.experts)}: stored and declared as {stored}, yet with "
                f"scales. For example {groups[0].leaf} has {listing(map(str, groups[0].tensors))}."
            ),
            fix="Drop the scales if the weights were dequantized. If they were only cast, apply the scales first.",
        )


def _has_leftovers(group: Group) -> bool:
    if not (group.part("weight_scale") or group.part("weight_scale_inv")) or not is_linear(group):
        return False
    return all(scheme is not None and not scheme.quantized for scheme in (group.stored, group.declared))
