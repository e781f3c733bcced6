"""Attention projections that engines fuse into one matrix are in different schemes.

These are q, k and v, and in latent attention q_a and kv_a. transformers loads them apart; SGLang and vLLM do not.
"""

from collections.abc import Iterator

from moe_inspector.checks.scope import Scope, by_cause
from moe_inspector.checks.wording import finding, sentence, where
from moe_inspector.model.findings import Finding

AFTER = ("missing-scales", "shapes-contradict", "stored-unquantized", "stored-quantized", "scheme-mismatch")
FUSED = (("q_proj", "k_proj"), ("q_proj", "v_proj"), ("q_a_proj", "kv_a_proj_with_mqa"), ("in_proj_qkv", "in_proj_z"))


def check(scope: Scope) -> Iterator[Finding]:
    unlike = [found for first, second in FUSED for found in scope.unlike((second,), (first,))]
    partners = {group: usual for _, usual, groups in unlike for group in groups}
    for scheme, groups in by_cause(partners, lambda group: group.scheme):
        usual = partners[groups[0]]
        yield finding(
            "warning",
            groups,
            sentence(
                f"{where(groups)}: {scheme.describe()}, while {usual.leaf} is {usual.scheme}. "
                "Engines fuse them into one matrix, which can have only one scheme."
            ),
            fix="To serve it, export again with one scheme for these projections.",
        )
