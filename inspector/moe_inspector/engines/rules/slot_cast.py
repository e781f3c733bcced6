"""A tensor fits its slot but has another type, so the copy converts it and raises nothing.

BF16 values land in an FP8 buffer, FP8 codes in a BF16 one, or E8M0 bytes are taken for numbers.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of("cast", fix="List these modules in the config by their full names.")
