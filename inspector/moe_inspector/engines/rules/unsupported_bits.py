"""The engine has no kernel for integers of this width.

Marlin and moe_wna16 take 4 or 8 bits, because their interleave fills a 32-bit word with 8 or 4 whole values. The
checkpoint is sound, and has to be quantized again from its source to be served.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "CompressedTensorsW4A16Sparse24",
    "For Fused MoE layers, only pack",
    "is supported for the following bits",
    "num_bits must be 4 or 8",
    "Unsupported quantization config: bits=",
    "Unsupported num_bits =",
    "only 4-bit weight quantization is supported",
    "MoeWNA16Method only supports int4 and int8",
)
REMEDY = "Quantize the source model again at 4 or 8 bits (AWQ: 4). No flag helps."


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("unsupported-bits")
