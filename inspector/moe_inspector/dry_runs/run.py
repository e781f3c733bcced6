"""Asks the real engine, for a report to take in its answer."""

import dataclasses
import os
from collections.abc import Callable

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.dry_runs.overruling import with_dry_run
from moe_inspector.dry_runs.running import run_all
from moe_inspector.engines.target.target import Target
from moe_inspector.model import Progress
from moe_inspector.model.storage import DTYPE_BITS
from moe_inspector.reports.assessment import Assessment, DryRun

_NOT_STARTED = "The dry run was not started, because it needs the header of every tensor."


def ask_engine(
    checkpoint: Checkpoint, target: Target, python: str | os.PathLike[str] | None, progress: Progress
) -> Callable[[Assessment], Assessment]:
    """Do the dry run, and return a function that adds it to what our model says of the same checkpoint and launch."""
    contents = checkpoint.contents
    is_whole = checkpoint.has_headers and not contents.partial
    if not is_whole or any(entry.dtype not in DTYPE_BITS for entry in contents.tensors.values()):
        return lambda model: dataclasses.replace(model, dry_run=DryRun(target.version, False, (_NOT_STARTED,)))
    (observed,) = run_all([(checkpoint, target)], python, progress)
    return lambda model: with_dry_run(model, observed)
