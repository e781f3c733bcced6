"""The routed experts' down projection is in another scheme than their gate and up.

The checkpoint is valid, but SGLang and vLLM choose one scheme for all the experts' tensors in a layer.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.model.findings import Finding

AFTER = (
    "gate-unlike-up",
    "expert-unlike-siblings",
    "missing-scales",
    "shapes-contradict",
    "stored-unquantized",
    "scheme-mismatch",
)


def check(scope: Scope) -> Iterator[Finding]:
    routed = Scope(scope.checkpoint, scope.with_role("routed"))
    for odd, usual, groups in routed.unlike(("down",), ("up", "gate_up")):
        yield finding(
            "warning",
            groups,
            sentence(
                f"{where(groups, scope.checkpoint.architecture.experts)}: {odd.describe()}, while {usual.leaf} is "
                f"{usual.scheme}. Engines run all three projections of the experts in one scheme."
            ),
            fix="To serve it, export again with one scheme for each layer's experts.",
        )
