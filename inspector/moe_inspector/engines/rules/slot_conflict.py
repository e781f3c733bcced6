"""The engine reads the config differently for parts that share one buffer, such as gate and up."""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "that skip experts",
    "pinned per expert",
    "configurations among the experts",
    "Unable to find matching target for",
    "Detected some but not all shards of",
    "Found different quantization schemes for",
    "Found a different quantization configuration",
    "Mixed quant_algo within fused layer",
)
REMEDY = "Treat all the parts alike in the config and in the export."


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of("conflict", fix="Treat all the parts alike in the config.")
