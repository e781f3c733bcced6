"""Opening and checking. Array libraries are imported only to check values."""

import os

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import excuse_draft, find_faults, gaps, worst_first
from moe_inspector.engines.overrides import as_launched
from moe_inspector.engines.target import Target
from moe_inspector.model.errors import UsageError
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


def check(
    checkpoint: Checkpoint | Source,
    target: Target | None = None,
    *,
    values: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Find what is wrong with a checkpoint, by itself or when launched as `target`.

    `values` also reads its scale tensors, calling `progress(done, total)`, and raises NoWeights if it has none.
    """
    checkpoint = as_checkpoint(checkpoint)
    if target is not None:
        if not isinstance(target, Target):
            raise UsageError(f"target must be a Target, not {target!r}. Target.from_command reads a command.")
        checkpoint = as_launched(checkpoint, target)
    findings, unread = find_faults(checkpoint), ["tensor values"]
    if values:
        from moe_inspector.analysis.values.run import check_values

        in_values, unread = check_values(checkpoint, progress)
        findings += in_values
    if target is not None:
        from moe_inspector.engines.reporting import report_on

        return report_on(checkpoint, findings, target, unread)
    return Report(
        checkpoint=checkpoint,
        findings=worst_first(map(excuse_draft, findings)),
        not_checked=[*gaps(checkpoint), *unread],
    )
