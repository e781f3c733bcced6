"""Measure quantization error across a whole checkpoint, one matrix at a time."""

import os
from concurrent.futures import Executor
from contextlib import closing

import torch

from moe_inspector.analysis.sweep.matching import Counterparts
from moe_inspector.analysis.sweep.matrices import Matrix, matrices, sample_of
from moe_inspector.analysis.sweep.result import Sweep
from moe_inspector.analysis.sweep.rows import Row, Skipped
from moe_inspector.analysis.sweep.running import results
from moe_inspector.analysis.sweep.tasks import Comparison, Conversion, Excerpt, Task
from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.kernels.requant import requantize
from moe_inspector.model.errors import SourceError, UsageError, no_weights
from moe_inspector.model.progress import Progress, no_progress
from moe_inspector.sources.opening import open_source

__all__ = ["Row", "Skipped", "Sweep", "sweep"]

Source = Checkpoint | str | os.PathLike[str]


def sweep(
    checkpoint: Source,
    *,
    to: str | None = None,
    against: Source | None = None,
    recipe: str = "quark",
    sample: bool = True,
    backend: str = "auto",
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Sweep:
    """The error of each expert, dense MLP and attention matrix of the language model.

    Give either `to`, a format to requantize to with `recipe` on `backend`, or `against`, the checkpoint that this
    one was made from. Matrices are matched by layer, role, expert and projection, whatever their layout.

    Of more than 256 matrices a seeded sample from every layer is read, unless `sample` is False. An `executor` gets
    one small picklable task for each matrix, and its workers must see the same paths. To cancel, raise from
    `progress(done, total)`.

    A matrix that cannot be read or has no counterpart goes to `skipped`. Raises NoWeights for a snapshot or a lone
    config, and SourceError if nothing could be measured.
    """
    if (to is None) == (against is None):
        raise UsageError("Give either a format to requantize to, or a checkpoint to compare against.")
    if to is not None:
        # Refuses wrong names before anything is read. A worker may have a GPU where this process has none.
        here = "reference" if executor is not None and backend in ("auto", "gpu") else backend
        requantize(torch.zeros(0, 128), to=to, recipe=recipe, backend=here, stats=False)
    ours = _with_weights(checkpoint)
    original = None if against is None else _with_weights(against)
    found = matrices(ours)
    pairs = None if original is None else Counterparts(ours, found, original)
    usable = found if pairs is None else list(pairs.matched)
    chosen = sample_of(usable) if sample else usable

    def task(matrix: Matrix) -> Task:
        if pairs is None or original is None:
            return Conversion(matrix.place, Excerpt(ours, matrix), str(to), recipe, backend)
        return Comparison(matrix.place, Excerpt(ours, matrix), [Excerpt(original, m) for m in pairs.matched[matrix]])

    outcomes: dict[int, Row | Skipped] = {}
    progress(0, len(chosen))
    with closing(results(map(task, chosen), executor)) as finished:
        for position, outcome in finished:
            outcomes[position] = outcome
            progress(len(outcomes), len(chosen))
    ordered = [outcomes[position] for position in range(len(chosen))] + (pairs.unmatched if pairs else [])
    rows, skipped = (tuple(o for o in ordered if isinstance(o, Row)), [o for o in ordered if isinstance(o, Skipped)])
    if not rows:
        why = f"{skipped[0].name}: {skipped[0].reason}" if skipped else "It has no expert, MLP or attention matrix."
        raise SourceError(f"Nothing in {ours.source} could be measured. {why}")
    return Sweep(
        source=ours.source,
        to=to,
        recipe=None if to is None else recipe,
        against=None if original is None else original.source,
        sampled=len(chosen) < len(usable),
        total=len(found),
        rows=rows,
        skipped=tuple(skipped),
    )


def _with_weights(source: Source) -> Checkpoint:
    checkpoint = source if isinstance(source, Checkpoint) else Checkpoint(open_source(source, None))
    if not checkpoint.has_weights:
        raise no_weights(checkpoint.source)
    return checkpoint
