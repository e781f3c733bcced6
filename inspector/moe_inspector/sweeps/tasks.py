"""The work on one matrix. A task carries its tensors' byte ranges, so a worker opens no checkpoint."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import torch

from moe_inspector.kernels.quantized import Quantized
from moe_inspector.kernels.requant import Stats, measure
from moe_inspector.model import Projection, SourceError
from moe_inspector.sweeps.rows import ErrorFigures, MatrixRow, Place, Skipped, pool
from moe_inspector.weights.stored import NotAMatrix, StoredModule

_WEIGHTS_AT_ONCE = 1 << 17


@dataclass
class Task:
    """A job that measures one matrix's error, and can be sent to another process."""

    place: Place
    ours: StoredModule

    def run(self) -> MatrixRow | Skipped:
        try:
            figures = self._measure()
        except (SourceError, NotAMatrix) as error:
            return Skipped(**vars(self.place), reason=str(error))
        assert self.ours.module.stored is not None
        return MatrixRow(**vars(self.place), **vars(figures), scheme=self.ours.module.stored.name)

    def _measure(self) -> ErrorFigures:
        raise NotImplementedError


@dataclass
class RequantTask(Task):
    """Measures the error of requantizing one matrix to the format `to`."""

    to: str
    recipe: str
    backend: str
    _fallback: str | None = field(default=None, init=False)

    def run(self) -> MatrixRow | Skipped:
        outcome = super().run()
        return replace(outcome, fallback=self._fallback) if isinstance(outcome, MatrixRow) else outcome

    def _measure(self) -> ErrorFigures:
        ran = measure(self.ours.matrix(), to=self.to, recipe=self.recipe, backend=self.backend)
        stats, self._fallback = ran.value, ran.fallback
        return figures_of(stats)


@dataclass
class ComparisonTask(Task):
    """Measures one matrix's error against its original. A fused gate and up has two, the gate's first."""

    originals: list[StoredModule]

    def _measure(self) -> ErrorFigures:
        ours, parts = self.ours.matrix(), list[ErrorFigures]()
        projections: list[Projection | None] = (
            ["gate", "up"] if self.place.projection == "gate_up" else [self.place.projection]
        )
        read: dict[str, Quantized] = {}
        for projection, original in zip(projections, self.originals, strict=True):
            if (name := original.module.name) not in read:
                read[name] = original.matrix()
            parts += differences(
                self.ours.projection_of(ours, projection), original.projection_of(read[name], projection)
            )
        return pool(parts)


def figures_of(stats: Stats) -> ErrorFigures:
    drift = (stats.gain - 1) * stats.signal if stats.count else 0.0
    return ErrorFigures.of(stats.signal, stats.noise, drift, stats.max_error, stats.count, stats.skipped)


@lru_cache(maxsize=16)
def _buffers(thread: int, size: int) -> list[torch.Tensor]:
    """A thread keeps these from one task to the next, since fresh pages would cost as much as the arithmetic."""
    with torch.inference_mode(False):
        return [torch.empty(size, dtype=dtype, device="cpu") for dtype in (torch.float32, torch.float64, torch.float64)]


def differences(ours: Quantized, original: Quantized) -> Iterator[ErrorFigures]:
    """Yield the error of each band of rows, since a whole large matrix in float64 would take gigabytes."""
    rows, columns = ours.shape
    step = max(1, _WEIGHTS_AT_ONCE // max(1, columns))
    decoded, *widened = _buffers(threading.get_ident(), max(_WEIGHTS_AT_ONCE, columns))
    for first in range(0, rows if columns else 0, step):
        band, size = slice(first, first + step), min(step, rows - first) * columns
        q, x = (
            wide[:size].copy_(side.rows(band).dequantize(out=decoded[:size].view(-1, columns)).flatten())
            for side, wide in zip((ours, original), widened, strict=True)
        )
        error = q.sub_(x)
        if not math.isfinite(noise := float(error @ error)):
            finite = error.isfinite()
            error, x = error[finite], x[finite]
            noise = float(error @ error)
        largest = max(abs(float(end)) for end in error.aminmax()) if len(x) else 0.0
        yield ErrorFigures.of(float(x @ x), noise, float(x @ error), largest, len(x), len(q) - len(x))
