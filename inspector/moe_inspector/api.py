"""Opening and checking. Array libraries are imported only to check values."""

import os

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import excuse_draft, find_faults, gaps, worst_first
from moe_inspector.model.findings import Report
from moe_inspector.model.progress import Progress, no_progress
from moe_inspector.sources.opening import open_source

Source = str | os.PathLike[str]


def open(source: Source, *, revision: str | None = None) -> Checkpoint:
    """Read a checkpoint's config and tensor headers, and none of its weights.

    `source` is a folder, a .safetensors, index or config file, a Hub id or URL, a snapshot, or "sample:NAME".
    """
    return Checkpoint(open_source(source, revision))


def as_checkpoint(source: Checkpoint | Source) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else open(source)


def check(checkpoint: Checkpoint | Source, *, values: bool = False, progress: Progress = no_progress) -> Report:
    """Find what is wrong with a checkpoint.

    `values` also reads its scale tensors, calling `progress(done, total)`, and raises NoWeights if it has none.
    """
    checkpoint = as_checkpoint(checkpoint)
    findings, unread = find_faults(checkpoint), ["tensor values"]
    if values:
        from moe_inspector.analysis.values.run import check_values

        in_values, unread = check_values(checkpoint, progress)
        findings += in_values
    return Report(
        checkpoint=checkpoint,
        findings=worst_first(map(excuse_draft, findings)),
        not_checked=[*gaps(checkpoint), *unread],
    )
