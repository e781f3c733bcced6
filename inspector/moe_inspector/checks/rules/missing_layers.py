"""The config has layers of which no tensor is stored.

An engine that does not check leaves them with whatever the memory held.
"""

from collections.abc import Iterator

from moe_inspector.checks.absences import MOST_LISTED, gaps_in
from moe_inspector.checks.scope import Scope
from moe_inspector.checks.wording import finding
from moe_inspector.model.findings import Finding
from moe_inspector.model.module import Group
from moe_inspector.model.patterns import numbered_runs


def check(scope: Scope) -> Iterator[Finding]:
    checkpoint, sizes = scope.checkpoint, scope.checkpoint.architecture
    stored = scope.stored_layers("main")
    absent = gaps_in(stored, sizes.layers)
    if not (absent and stored and scope.is_complete):
        return
    layers = [layer for first, last in absent for layer in range(first, min(last + 1, first + MOST_LISTED))]
    prefix = checkpoint.blueprint.family.layers
    yield finding(
        "error",
        [Group(name=f"{prefix}.{n}", stack="main", layer=n, role="attention") for n in layers[:MOST_LISTED]],
        f"config.json has {sizes.layers:,} layers, but no tensor of {numbered_runs('layer', absent)} is stored.",
        fix="Restore the shards that hold them, or correct the config's number of layers.",
    )
