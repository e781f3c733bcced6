"""Opening and checking. Array libraries are imported only to check values."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import excuse_draft, find_faults, gaps, worst_first
from moe_inspector.engines.overrides import as_launched
from moe_inspector.engines.target import Target
from moe_inspector.model.changes import Diff
from moe_inspector.model.errors import UsageError
from moe_inspector.model.findings import Finding, Report
from moe_inspector.model.progress import Progress, no_progress
from moe_inspector.sources.opening import open_source
from moe_inspector.sources.snapshot import dump_snapshot
from moe_inspector.sources.writing import write_new

if TYPE_CHECKING:
    from moe_inspector.triage.explanation import Explanation

Source = str | os.PathLike[str]
InValues = tuple[list[Finding], list[str]]
"""What reading the scales has found, and what it has left out."""


def open(source: Source, *, revision: str | None = None) -> Checkpoint:
    """Read a checkpoint's config and tensor headers, and none of its weights.

    `source` is a folder, a .safetensors, index or config file, a Hub id or URL, a snapshot, or "sample:NAME".
    """
    return Checkpoint(open_source(source, revision))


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
    if target is not None and not isinstance(target, Target):
        raise UsageError(f"target must be a Target, not {target!r}. Target.from_command reads a command.")
    checkpoint = as_checkpoint(checkpoint)
    return report_on(checkpoint, target, read_values(checkpoint, progress) if values else None)


def plan(
    checkpoint: Checkpoint | Source, *, gpu: str, tp: Sequence[int] | None = None, env: Mapping[str, str] | None = None
) -> list[Report]:
    """A report for each TP x EP on each engine. On ROCm, SGLANG_USE_AITER is 1 unless `env` says otherwise."""
    from moe_inspector.engines.grid import USUAL_TP, grid, usual_targets

    checkpoint = as_checkpoint(checkpoint)
    return [
        report
        for base in usual_targets(gpu, env, min(tp or USUAL_TP))
        for report in grid(checkpoint, base, tp or USUAL_TP)
    ]


def snapshot(checkpoint: Checkpoint | Source, path: str | os.PathLike[str]) -> None:
    """Write the configs and tensor headers to a new file, which `open` reads. It holds no weights or local paths."""
    write_new(Path(path).expanduser(), dump_snapshot(as_checkpoint(checkpoint).contents).encode())


def diff(a: Checkpoint | Source, b: Checkpoint | Source) -> Diff:
    """What changed from `a` to `b`: config keys, schemes, shapes, tensors, damage and findings. Reads no weights."""
    from moe_inspector.comparing.run import compare

    return compare(check(a), check(b))


def explain(
    log: str | os.PathLike[str] | BinaryIO,
    checkpoint: Checkpoint | Source | None = None,
    target: Target | None = None,
    *,
    gpu: str | None = None,
) -> "Explanation":
    """From an engine's log to its cause. `log` is the text itself, a Path, or a binary file.

    With the checkpoint, the layers are named. `target`, or just `gpu`, settles what the log leaves open.
    """
    from moe_inspector.triage.explanation import explain_log
    from moe_inspector.triage.log import open_log

    return explain_log(open_log(log, gpu), None if checkpoint is None else as_checkpoint(checkpoint), target)


def as_checkpoint(source: Checkpoint | Source) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else open(source)


def read_values(checkpoint: Checkpoint, progress: Progress) -> InValues:
    from moe_inspector.analysis.values.run import check_values

    return check_values(checkpoint, progress)


def report_on(checkpoint: Checkpoint, target: Target | None, in_values: InValues | None) -> Report:
    more, unread = in_values or ([], ["tensor values"])
    if target is None:
        findings = worst_first(map(excuse_draft, find_faults(checkpoint) + more))
        return Report(checkpoint=checkpoint, findings=findings, not_checked=[*gaps(checkpoint), *unread])
    from moe_inspector.engines.reporting import report_on_launch

    launched = as_launched(checkpoint, target)
    return report_on_launch(launched, find_faults(launched) + more, target, unread)
