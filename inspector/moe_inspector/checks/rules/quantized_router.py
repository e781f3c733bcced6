"""A router is stored quantized.

Most model classes build their router unquantized whatever the config says, and then drop the packed tensors or
stop. Where it does load, small errors in the logits send tokens to other experts.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.model.findings import Finding

AFTER = ("stored-quantized", "missing-quantization-config")


def check(scope: Scope) -> Iterator[Finding]:
    for scheme, groups in by_cause(
        scope.with_role("router"), lambda g: g.stored if g.stored and g.stored.quantized else None
    ):
        yield finding(
            "warning",
            groups,
            sentence(f"{where(groups)} is stored as {scheme.describe()}. Most engines build the router unquantized."),
            fix="Copy the router's weights from the unquantized model, and exempt it in the config.",
        )
