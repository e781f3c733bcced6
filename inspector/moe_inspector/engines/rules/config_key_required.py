"""The engine's model reads a config key that transformers' own class neither defines nor saves."""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = ("Config' object has no attribute",)
REMEDY = "Add the key that the error names to config.json, with the source model's value."


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.remarks("config-key-required")
