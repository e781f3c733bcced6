"""What converting one module would cost."""

import time
from dataclasses import dataclass

import torch

from moe_inspector.analysis.synthetic import weights_or_stand_in
from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.kernels.backends import choose
from moe_inspector.kernels.requant import Requantized, Stats, requantize
from moe_inspector.model.module import Module
from moe_inspector.model.progress import Progress, no_progress

CHECKED_ROWS = 128


@dataclass(frozen=True, eq=False)
class RequantStudy:
    module: Module
    synthetic: bool
    source: Quantized
    result: Requantized
    stats: Stats
    recipe: str
    seconds: float
    """For the kernel and its statistics, without reading, copying or compiling."""
    agrees: bool | None
    """Whether the first rows are the reference's, byte for byte. None when the reference itself ran."""


def study_requant(
    checkpoint: Checkpoint,
    module: Module,
    *,
    to: str = "mxfp4",
    recipe: str = "quark",
    backend: str = "auto",
    progress: Progress = no_progress,
) -> RequantStudy:
    progress(0, 3)
    source = weights_or_stand_in(checkpoint, module)
    source = source.to(choose(backend, source.device)[1])
    progress(1, 3)
    first_rows = source.rows(slice(CHECKED_ROWS))
    fused, plain = (requantize(first_rows, to=to, recipe=recipe, backend=name) for name in (backend, "reference"))
    progress(2, 3)
    started = time.perf_counter()
    result = requantize(source, to=to, recipe=recipe, backend=backend)
    seconds = time.perf_counter() - started  # Fetching the statistics has waited for the GPU.
    assert result.stats is not None
    agrees = None if result.backend == "reference" else _same_bytes(fused.quantized, plain.quantized)
    return RequantStudy(module, not checkpoint.has_weights, source, result, result.stats, recipe, seconds, agrees)


def _same_bytes(ours: Quantized, theirs: Quantized) -> bool:
    pairs = ((ours.codes, theirs.codes), (ours.scales, theirs.scales))
    return all(a is not None and b is not None and torch.equal(a, b) for a, b in pairs)
