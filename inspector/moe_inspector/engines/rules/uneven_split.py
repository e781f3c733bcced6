"""The parallel sizes do not divide what they have to: heads, experts, widths, or each other.

Most of these checks are bare assertions, so the traceback has no message.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "must be divisible by number of nodes",
    "must be divisible by tensor parallel size",
    "parallel topology is inconsistent",
    "is greater than the number of experts",
    "EPLB currently only supports even distribution",
)
FRAMES = (
    r"AssertionError assert .*(heads|experts|intermediate_size|tp_size).* %|assert .*% .*(tp|ep)_size",
    r"AssertionError fused_moe_triton/layer\.py::__init__|fused_moe/config\.py::__post_init__",
    r"AssertionError ::_init_common|::ensure_divisibility",
)
REMEDY = "Choose TP and EP sizes that divide the numbers of heads and experts, and the experts' width."


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("uneven-split")
