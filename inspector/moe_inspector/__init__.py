"""Find out why a quantized Mixture-of-Experts checkpoint will not load, or talks nonsense.

import moe_inspector as mi

checkpoint = mi.open("sample:minimax-m3-quark-fp8-shared")
mi.check(checkpoint)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from moe_inspector.api import check, open, plan
from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.engines.target import Target
from moe_inspector.model.errors import Error, NoWeights
from moe_inspector.model.findings import Finding, Report
from moe_inspector.model.module import Module
from moe_inspector.model.routing import Routing
from moe_inspector.model.scheme import Scheme

if TYPE_CHECKING:
    from moe_inspector.analysis.reading import read
    from moe_inspector.analysis.sweep import Sweep, sweep
    from moe_inspector.codecs.quantized import Quantized
    from moe_inspector.kernels.requant import requantize
    from moe_inspector.kernels.topk import topk

__version__ = "0.1.0"
__all__ = [
    "Checkpoint",
    "Error",
    "Finding",
    "Module",
    "NoWeights",
    "Quantized",
    "Report",
    "Routing",
    "Scheme",
    "Sweep",
    "Target",
    "check",
    "open",
    "plan",
    "read",
    "requantize",
    "sweep",
    "topk",
]

# These import torch, which takes longer than a whole check.
_HEAVY = {
    "Quantized": "codecs.quantized",
    "Sweep": "analysis.sweep",
    "read": "analysis.reading",
    "requantize": "kernels.requant",
    "sweep": "analysis.sweep",
    "topk": "kernels.topk",
}


def __getattr__(name: str) -> Any:
    if name not in _HEAVY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HEAVY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
