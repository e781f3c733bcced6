"""A tensor has another size than the slot that the engine allocates for it.

The config and the tensors agree, but the engine reads the config in its own way: one engine takes globs where
another takes only full names, and one entry may decide for all of a layer's experts.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "_pad_tp_chunks",
    "must match the size of tensor b",
)
FRAMES = (r"AssertionError ::(weight_loader\w*|default_weight_loader|load_\w+_weight) ",)
REMEDY = (
    "If the model has a shared expert, add --disable-shared-experts-fusion on SGLang, or requantize that expert "
    "to the routed experts' scheme, which loses precision. Otherwise make the config say how the module is "
    "stored."
)


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of("shape", fix="List these modules in the config by their full names.")
