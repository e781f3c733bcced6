"""Weights are stored quantized, and no config says so.

An engine builds the model unquantized. It stops at the first scale, or drops the scales and runs on raw codes.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding, listing, where
from moe_inspector.model.findings import Finding


def check(scope: Scope) -> Iterator[Finding]:
    checkpoint = scope.checkpoint
    groups = [group for group in scope.groups if group.stored and group.stored.quantized and group.projection]
    if groups and checkpoint.config and checkpoint.declaration.method is None:
        yield finding(
            "error",
            groups,
            f"config.json has no quantization_config and there is no side file, yet {where(groups)} are stored as "
            f"{listing(str(group.stored) for group in groups)}.",
            fix="Restore quantization_config, or the side file (such as hf_quant_config.json), from the export.",
        )
