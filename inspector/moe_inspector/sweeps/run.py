"""Measure quantization error across a whole checkpoint, one matrix at a time."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import torch

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.codecs.encode import ENCODINGS
from moe_inspector.kernels.dequant import expect_to_decode
from moe_inspector.kernels.requant import requantize
from moe_inspector.model import Progress, SourceError, UsageError, no_progress, no_weights, require_type
from moe_inspector.sources.opening import Source, open_source
from moe_inspector.sweeps.causes import is_far_below, with_causes
from moe_inspector.sweeps.counterparts import find_counterparts
from moe_inspector.sweeps.matrices import Matrix, matrices, sample_of
from moe_inspector.sweeps.result import Sweep
from moe_inspector.sweeps.rows import MatrixRow, Skipped
from moe_inspector.sweeps.tasks import ComparisonTask, RequantTask, Task
from moe_inspector.weights.scheduling import results


def sweep(
    checkpoint: Checkpoint | Source,
    *,
    to: str | None = None,
    against: Checkpoint | Source | None = None,
    recipe: str = "quark",
    sample: bool = True,
    backend: str = "auto",
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Sweep:
    """The error of each expert, dense MLP and attention matrix of the language model.

    Give either `to`, a format to requantize to with `recipe` on `backend`, or `against`, the checkpoint that this
    one was made from. Matrices are matched by layer, role, expert and projection, whatever their layout. If rows are
    far below what their schemes should give, the values are then checked, to find the `causes`.

    Of more than 256 matrices a seeded sample from every layer is read, unless `sample` is False. An `executor` gets
    one small picklable task for each matrix, and its workers must see the same paths. To cancel, raise from
    `progress(done, total)`.

    A matrix that cannot be read or has no counterpart goes to `skipped`. Raises NoWeights for a snapshot or a lone
    config, and SourceError if nothing could be measured.
    """
    if (to is None) == (against is None):
        raise UsageError("Give either a format to requantize to, or a checkpoint to compare against.")
    if executor is not None:
        require_type("executor.submit", getattr(executor, "submit", None), Callable, "a method, as in any Executor")
    require_type("progress", progress, Callable, "a function of (done, total)")
    if to is not None:
        # Refuses wrong names before anything is read. A worker may have a GPU where this process has none.
        here = "reference" if executor is not None and backend in ("auto", "gpu") else backend
        requantize(torch.zeros(0, 128), to=to, recipe=recipe, backend=here, stats=False)
    ours = _with_weights(checkpoint)
    original = None if against is None else _with_weights(against)
    found = matrices(ours)
    originals, unmatched = ({}, []) if original is None else find_counterparts(ours, found, original)
    usable = found if original is None else list(originals)
    chosen = sample_of(usable) if sample else usable
    if original is not None:
        quantized = (each.group for each in chosen if each.group.stored and each.group.stored.quantized)
        expect_to_decode(sum(math.prod(group.shape) for group in quantized))

    def task(matrix: Matrix) -> Task:
        if original is None:
            return RequantTask(matrix.place, matrix.stored_in(ours), str(to), recipe, backend)
        return ComparisonTask(matrix.place, matrix.stored_in(ours), [m.stored_in(original) for m in originals[matrix]])

    outcomes: dict[int, MatrixRow | Skipped] = {}
    progress(0, len(chosen))
    with closing(results(map(task, chosen), executor)) as finished:
        for position, outcome in finished:
            outcomes[position] = outcome
            if original is not None and isinstance(outcome, MatrixRow):
                outcomes[position] = replace(outcome, is_suspect=is_far_below(outcome, chosen[position].group))
            progress(len(outcomes), len(chosen))
    ordered = [outcomes[position] for position in range(len(chosen))] + unmatched
    rows, skipped = (
        tuple(o for o in ordered if isinstance(o, MatrixRow)),
        [o for o in ordered if isinstance(o, Skipped)],
    )
    if not rows:
        why = f"{skipped[0].name}: {skipped[0].reason}" if skipped else "It has no expert, MLP or attention matrix."
        raise SourceError(f"Nothing in {ours.source} could be measured. {why}")
    result = Sweep(
        source=ours.source,
        to=to,
        recipe=recipe if to is not None and ENCODINGS[to].takes_recipe else None,
        against=None if original is None else original.source,
        sampled=len(chosen) < len(usable),
        total=len(found),
        rows=rows,
        skipped=tuple(skipped),
    )
    if original is None:
        return result
    return with_causes(result, ours, original, lambda *_: progress(len(chosen), len(chosen)))


def _with_weights(source: Checkpoint | Source) -> Checkpoint:
    checkpoint = source if isinstance(source, Checkpoint) else Checkpoint(open_source(source, None))
    if not checkpoint.has_weights:
        raise no_weights(checkpoint.source)
    return checkpoint
