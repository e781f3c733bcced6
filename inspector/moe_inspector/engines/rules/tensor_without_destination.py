"""The engine's loader knows these scales by another name, so it drops them.

The weights load, the scales keep their initial value, and the model talks nonsense. At best there is a warning for
each tensor.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = ("not found in params_dict", "has no parameter")


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of("stray", fix="Rename the tensors.")
