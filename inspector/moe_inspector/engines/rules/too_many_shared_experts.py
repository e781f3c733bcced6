"""Shared-expert fusion is on, and the model has more shared experts than the engine can fuse.

Several shared experts are stored as one wider MLP, which the loader never splits. Turn fusion off. Editing the count
in the config would change the model.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "is not supported on CUDA platform",
    "Only 1 fused shared expert is supported",
    "expects exactly one shared",
    "currently supports exactly one",
)
FRAMES = (r"AssertionError num_fused_shared_experts",)
REMEDY = "Add --disable-shared-experts-fusion. Editing the count in the config would change the model."


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("too-many-shared-experts")
