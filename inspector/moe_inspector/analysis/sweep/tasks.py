"""The work on one matrix. A task carries its tensors' byte ranges, so a worker opens no checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch

from moe_inspector.analysis.reading import decode_module, half_rows
from moe_inspector.analysis.sweep.matrices import Matrix
from moe_inspector.analysis.sweep.rows import Figures, Place, Row, Skipped, pool
from moe_inspector.analysis.tensors import load_part
from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.quantized import Quantized
from moe_inspector.kernels.requant import requantize
from moe_inspector.model.errors import SourceError, UsageError
from moe_inspector.sources.contents import Contents

_WEIGHTS_AT_ONCE = 1 << 16


class Excerpt:
    """As much of a checkpoint as it takes to read one matrix."""

    def __init__(self, checkpoint: Checkpoint, matrix: Matrix) -> None:
        whole = checkpoint.contents
        self.module = matrix.group.member(matrix.expert)
        self.expert = matrix.expert if self.module.experts else None
        tensors = {name: whole.tensors[name] for name in (self.module.name + p.suffix for p in self.module.tensors)}
        homes = [s for s in whole.shards if any(s.entries.get(name) is entry for name, entry in tensors.items())]
        shards = [
            shard._replace(entries={name: shard.entries[name] for name in tensors if name in shard.entries})
            for shard in homes or whole.shards[:1]
        ]
        self.contents = Contents(label=whole.label, configs={}, tensors=tensors, store=whole.store, shards=shards)

    def read(self) -> Quantized:
        try:
            return decode_module(self.module, partial(load_part, self, self.module, expert=self.expert))
        except UsageError as error:
            raise SourceError(str(error)) from error

    def half(self, whole: Quantized, projection: str | None) -> Quantized:
        return whole.rows(half_rows(self.module, projection)) if self.module.projection == "gate_up" else whole


@dataclass
class Task:
    place: Place
    ours: Excerpt

    def run(self) -> Row | Skipped:
        try:
            figures = self._measure()
        except SourceError as error:
            return Skipped(**vars(self.place), reason=str(error))
        assert self.ours.module.stored is not None
        return Row(**vars(self.place), **vars(figures), scheme=self.ours.module.stored.name)

    def _measure(self) -> Figures:
        raise NotImplementedError


@dataclass
class Conversion(Task):
    to: str
    recipe: str
    backend: str

    def _measure(self) -> Figures:
        stats = requantize(self.ours.read(), to=self.to, recipe=self.recipe, backend=self.backend).stats
        assert stats is not None
        drift = (stats.gain - 1) * stats.signal if stats.count else 0.0
        return Figures.of(stats.signal, stats.noise, drift, stats.max_error, stats.count, stats.skipped)


@dataclass
class Comparison(Task):
    originals: list[Excerpt]

    def _measure(self) -> Figures:
        ours, parts = self.ours.read(), list[Figures]()
        projections = ["gate", "up"] if self.place.projection == "gate_up" else [self.place.projection]
        read: dict[str, Quantized] = {}
        for projection, original in zip(projections, self.originals, strict=True):
            if (name := original.module.name) not in read:
                read[name] = original.read()
            parts += _differences(self.ours.half(ours, projection), original.half(read[name], projection))
        return pool(parts)


def _differences(ours: Quantized, original: Quantized) -> Iterator[Figures]:
    """A band of rows at a time, since a large matrix in float64 would take gigabytes."""
    rows, columns = ours.shape
    step = max(1, _WEIGHTS_AT_ONCE // max(1, columns))
    for first in range(0, rows if columns else 0, step):
        q, x = (side.rows(slice(first, first + step)).dequantize().double().flatten() for side in (ours, original))
        error = q.sub_(x)
        if not error.sum().isfinite():
            finite = error.isfinite()
            error, x = error[finite], x[finite]
        signal, noise, drift = (float(torch.dot(a, b)) for a, b in ((x, x), (error, error), (x, error)))
        largest = float(error.abs_().max()) if len(x) else 0.0
        yield Figures.of(signal, noise, drift, largest, len(x), len(q) - len(x))
