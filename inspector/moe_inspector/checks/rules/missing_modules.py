"""A layer lacks a module that it needs.

It is a projection of an MLP or of attention, a router, the routed or the shared experts, a norm that the other
layers have, the embedding or the head; or only a module's scales are left, without its weights.
"""

from collections.abc import Iterator

from moe_inspector.checks.absences import absent_modules
from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, where
from moe_inspector.model.findings import Finding

FRAGMENTS = ("Following weights were not initialized from checkpoint",)
REMEDY = "Download the checkpoint again, or restore the tensors that the error names from the source model."


def check(scope: Scope) -> Iterator[Finding]:
    if not scope.is_complete:
        return
    for _, groups in by_cause(absent_modules(scope.checkpoint), lambda group: group.role):
        yield finding(
            "error",
            groups,
            f"No weights are stored for {where(groups, scope.checkpoint.architecture.experts)}, "
            "which config.json calls for.",
            fix="Restore these tensors from the source model, or use the config.json that belongs to these weights.",
        )
