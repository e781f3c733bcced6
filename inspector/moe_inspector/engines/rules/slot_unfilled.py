"""The engine builds a module in another scheme than it is stored in, under other tensor names.

The stored tensors are skipped or refused, and the slot keeps whatever the memory held. A router that follows the
config but is stored unquantized is the usual case.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of(
        "unfilled",
        fix="Make the config say how they are stored, by their full names: exempt those that are unquantized.",
    )
