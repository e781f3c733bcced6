"""The calls that need no tensor values."""

import os

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.checks.run import excuse_draft, find_faults, gaps, worst_first
from moe_inspector.model.findings import Report
from moe_inspector.sources.opening import open_source

Source = str | os.PathLike[str]


def open(source: Source, *, revision: str | None = None) -> Checkpoint:
    """Read a checkpoint's config and tensor headers, and none of its weights.

    `source` is a folder, a .safetensors, index or config file, a Hub id or URL, a snapshot, or "sample:NAME".
    """
    return Checkpoint(open_source(source, revision))


def as_checkpoint(source: Checkpoint | Source) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else open(source)


def check(checkpoint: Checkpoint | Source) -> Report:
    """Find what is wrong with a checkpoint."""
    checkpoint = as_checkpoint(checkpoint)
    return Report(
        source=checkpoint.source,
        findings=worst_first(map(excuse_draft, find_faults(checkpoint))),
        not_checked=[*gaps(checkpoint), "tensor values"],
    )
