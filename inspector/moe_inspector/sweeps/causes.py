"""Says why some rows of a sweep against the original are far below what their schemes should give."""

from collections.abc import Sequence
from dataclasses import replace

from moe_inspector.checkpoint.checkpoint import Checkpoint
from moe_inspector.findings import Finding
from moe_inspector.model import Module, Progress, SourceError, expected_sqnr
from moe_inspector.sweeps.result import Sweep
from moe_inspector.sweeps.rows import ErrorFigures

_PLAIN_DB = 44.0
"""What a few roundings to 16 bits leave."""
_MARGIN_DB = 6.0
"""Uneven columns, clipping and GPTQ each cost a dB or two more than rounding Gaussian weights does."""


def is_far_below(row: ErrorFigures, group: Module) -> bool:
    due = expected_sqnr(group.stored, group.shape) if group.stored and group.stored.quantized else _PLAIN_DB
    return row.not_finite > 0 or row.sqnr_db < max((due or 0) - _MARGIN_DB, _MARGIN_DB / 2)


def with_causes(sweep: Sweep, checkpoint: Checkpoint, original: Checkpoint, progress: Progress) -> Sweep:
    """Run the check of values if there are suspect rows, and give each the first finding that is about it."""
    if not sweep.suspects:
        return sweep
    from moe_inspector.values.run import check_values

    try:
        findings = check_values(checkpoint, original, sample=True, executor=None, progress=progress).findings
    except SourceError:  # The rows stand. `check_command` says what went wrong.
        return sweep
    explaining = _by_name(findings)
    of_all = next((at for at, finding in enumerate(findings) if not finding.groups), None)
    positions = {row: explaining.get(row.name, of_all) for row in sweep.suspects}
    used = sorted({at for at in positions.values() if at is not None})
    rows = (row if (at := positions.get(row)) is None else replace(row, cause=used.index(at)) for row in sweep.rows)
    return replace(sweep, rows=tuple(rows), causes=tuple(findings[at] for at in used))


def _by_name(findings: Sequence[Finding]) -> dict[str, int]:
    """For each module, the position of the first finding about it. An error comes before any other."""
    ranked = sorted(enumerate(findings), key=lambda item: item[1].severity != "error")
    return {
        group.name_of(expert): at
        for at, finding in reversed(ranked)
        for group in finding.groups
        for expert in group.ids or [None]
    }
