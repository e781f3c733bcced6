"""The engine serves this scheme through another kernel than its native one.

The answers are right. A weight-only kernel is slower, and leaves the activations unquantized.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("kernel-fallback", "info")
