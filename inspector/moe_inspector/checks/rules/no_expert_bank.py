"""The layers take turns on banks of routed experts, and the config has no bank.

In such a model layer n routes into bank n mod `num_blocks`, so `num_blocks` has to be at least 1.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group

FRAGMENTS = ("at least one physical routed-expert bank", "requires at least one MoE bank")
REMEDY = "Restore the meta_mlp tensors from the original checkpoint, and set num_blocks to their number."


def check(scope: Scope) -> Iterator[Finding]:
    sizes = scope.checkpoint.architecture
    if sizes.banks != 0 or not sizes.experts:
        return
    stored = len({group.layer for group in scope.groups if group.stack == "bank"})
    layers = sorted({group.layer for group in scope.groups if group.stack == "main" and group.layer is not None})
    prefix = scope.checkpoint.blueprint.family.banks
    yield finding(
        "error",
        [Group(name=f"{prefix}.*.experts", stack="main", layer=layer, role="routed") for layer in layers],
        f"num_blocks is 0, so there is no bank of routed experts, yet each token is routed to {sizes.top_k} "
        f"of {sizes.experts} experts.",
        fix=f"Set num_blocks to {stored}, the number of banks stored."
        if stored
        else "Restore the meta_mlp tensors from the original checkpoint, and set num_blocks to their number.",
        outcome="crash",
    )
