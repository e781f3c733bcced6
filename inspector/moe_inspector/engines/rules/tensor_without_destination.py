"""The engine's loader knows these scales by another name, so it drops them.

The weights load, the scales keep their initial value, and the model talks nonsense. At best there is a warning for
each tensor.
"""

from collections.abc import Iterator

from moe_inspector.engines.scope import LaunchScope
from moe_inspector.model.findings import Finding

FRAGMENTS = (
    "not found in params_dict",
    "has no parameter",
    "KeyError: 'model.layers.",
    "KeyError: 'layers.",
    "KeyError: 'language_model.",
)
FRAMES = (r"KeyError ::\w*load_\w*weights? ",)
REMEDY = (
    "Rename the scales to what the loader has, usually weight_scale_inv for block FP8, or correct the ignore "
    "list. Do not trust the model's answers until the warnings are gone."
)


def check(scope: LaunchScope) -> Iterator[Finding]:
    return scope.misfits_of("stray", fix="Rename the tensors.")
