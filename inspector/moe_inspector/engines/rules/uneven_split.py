"""The parallel sizes do not divide what they have to: heads, experts, widths, or each other.

Most of these checks are bare assertions, so the traceback has no message.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "must be divisible by tensor parallel size",
    "parallel topology is inconsistent",
    "is greater than the number of experts",
    "EPLB currently only supports even distribution",
)


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("uneven-split")
