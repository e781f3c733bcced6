"""A flag contradicts the checkpoint, the model or another flag.

The commonest is a `--quantization` that names another method than the checkpoint's. Engines detect the method, so the
flag is seldom needed.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "must be True to use EPLB",
    "Bfloat16 is only supported on GPUs",
    "is not supported for quantization method",
    "Fused shared experts must be enabled for all MoE layers",
    "does not match the quantization",
    "Invalid quantization '",
    "must be 1 or the same as the tensor parallel size",
    "currently requires the AITER runner",
)


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("flag-conflict")
