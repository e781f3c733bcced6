"""A sweep in words and tables, for the terminal and for the notebook."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from moe_inspector.model import Module
from moe_inspector.model.printable import printable
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.maps import ROLES
from moe_inspector.render.base.palette import SEVERITY_COLOURS
from moe_inspector.render.base.terminal import indented, unbroken
from moe_inspector.sweeps.result import Sweep
from moe_inspector.sweeps.rows import ErrorFigures, MatrixRow, Place

_HEADINGS = ("SQNR", "gain", "relative error")
_SKIPPED_SHOWN = 8


def decibels(figures: ErrorFigures) -> str:
    """The SQNR as text, or "unchanged", or the number of weights that are not finite if there are any."""
    if figures.not_finite:
        return f"{figures.not_finite:,} not finite"
    return "unchanged" if figures.sqnr_db == math.inf else f"{figures.sqnr_db:.2f} dB"


def extent(sweep: Sweep) -> str:
    """Say how much was measured, as in "a sample of 96 of 4,000 matrices"."""
    if sweep.sampled:
        return f"a sample of {len(sweep.rows):,} of {sweep.total:,} matrices"
    return f"{'all' if len(sweep.rows) == sweep.total else f'{len(sweep.rows):,} of'} {sweep.total:,} matrices"


def sweep_text(sweep: Sweep) -> Group:
    lines = [printable(f"{sweep.source} {_question(sweep)}"), f"Measured {extent(sweep)}."]
    if sweep.sampled:
        lines[-1] += " --all reads every one."
    roles = [(ROLES[role], figures) for role, figures in sweep.by_role.items()]
    parts: list[RenderableType] = [*map(Text, lines), Text(), _table("pooled", [*roles, ("all", sweep.pooled)]), Text()]
    parts.append(_table(_worst_heading(sweep), [(_name(row), row) for row in sweep.worst()]))
    if sweep.skipped:
        parts += [Text(f"\n{len(sweep.skipped):,} skipped:"), *(Text(f"  {printable(s)}") for s in _skipped(sweep))]
    return Group(*parts, *_causes_text(sweep))


def sweep_tiles(sweep: Sweep) -> str:
    """A sweep's headline numbers as HTML tiles."""
    pooled = sweep.pooled
    tiles = [("pooled SQNR", decibels(pooled), "All measured weights as one matrix. Each bit gives about 6 dB.")]
    tiles += [(ROLES[role], decibels(figures), "The SQNR of this role.") for role, figures in sweep.by_role.items()]
    tiles += [("gain", f"{pooled.gain:.4f}", "Below 1, the weights shrank on average.")]
    tiles += [("skipped", f"{len(sweep.skipped):,}", "Listed below, with the reasons.")] * bool(sweep.skipped)
    note = f"Measured {extent(sweep)}, {_question(sweep)}." + " Empty cells were not read." * sweep.sampled
    if sweep.to is not None and pooled.sqnr_db == math.inf:
        note += f" {sweep.to} holds these values exactly. To see what was lost before, measure against the original."
    return fragment("tiles", tiles=tiles, notes=[note], warning=sweep.fallback)


def causes_html(sweep: Sweep) -> str:
    """What explains the suspect rows, with its pictures, and the skipped matrices. Empty if there are neither."""
    remainder, skipped = _unexplained(sweep), _skipped(sweep)
    return fragment("causes", sweep=sweep, heading=_suspects(sweep), remainder=remainder, skipped=skipped).strip()


def worst_table(sweep: Sweep, rows: Sequence[MatrixRow], selected: MatrixRow | None) -> str:
    """An HTML table of these rows. A click on a line sends its position in `rows`."""
    lines = [
        (brief_name(row), (row.scheme, *_cells(row)[:2], *_cause_cell(sweep, row)), row is selected) for row in rows
    ]
    headings = (_worst_heading(sweep), "stored", *_HEADINGS[:2], *["cause"] * bool(sweep.suspects))
    return fragment("sweep", headings=headings, lines=lines)


def _causes_text(sweep: Sweep) -> Iterator[RenderableType]:
    if sweep.check_command is None:
        return
    yield Text(f"\n{_suspects(sweep)}")
    for number, finding in enumerate(sweep.causes):
        rows = sum(row.cause == number for row in sweep.suspects)
        colour = f"bold {SEVERITY_COLOURS[finding.severity]}"
        yield Text.assemble((finding.severity, colour), f" {finding.rule} ({rows:,} of them)")
        yield indented(Text(printable(finding.message)))
    if remainder := _unexplained(sweep):
        yield Text(remainder)
    yield Text()
    yield unbroken(f"proof and fix: {sweep.check_command}")


def _suspects(sweep: Sweep) -> str:
    one = len(sweep.suspects) == 1
    below = "is far below what its scheme" if one else "are far below what their schemes"
    return f"{len(sweep.suspects):,} of the {len(sweep.rows):,} measured matrices {below} should give."


def _unexplained(sweep: Sweep) -> str:
    count = sum(row.cause is None for row in sweep.suspects)
    return (
        f"A check of a sample of the values found no cause for {count:,} of them. Weights with outliers round badly "
        "with no fault, and damage to a few rows shows only when all are read."
    ) * bool(count)


def _cause_cell(sweep: Sweep, row: MatrixRow) -> list[str]:
    if row.cause is not None:
        return [sweep.causes[row.cause].rule]
    return ["not found" * row.is_suspect] * bool(sweep.suspects)


def _question(sweep: Sweep) -> str:
    recipe = f" (recipe {sweep.recipe})" if sweep.recipe else ""
    return f"against {sweep.against}" if sweep.to is None else f"requantized to {sweep.to}{recipe}"


def _worst_heading(sweep: Sweep) -> str:
    return "worst in the sample" if sweep.sampled else "worst"


def brief_name(place: Place | Module) -> str:
    """Without the prefix that all the layers of the model share."""
    name = _name(place)
    return name[max(0, name.find("layers.")) :] if place.stack == "main" else name


def _name(place: Place | Module) -> str:
    is_stacked = place.expert is not None and f".experts.{place.expert}." not in place.name
    return place.name + f", expert {place.expert}" * is_stacked


def _cells(figures: ErrorFigures) -> tuple[str, ...]:
    return decibels(figures), f"{figures.gain:.4f}", f"{figures.relative_error:.2%}"


def _skipped(sweep: Sweep) -> list[str]:
    lines = [f"{_name(skipped)}: {skipped.reason}" for skipped in sweep.skipped[:_SKIPPED_SHOWN]]
    more = len(sweep.skipped) - len(lines)
    return lines + [f"and {more:,} more, which the CSV and the JSON list"] * (more > 0)


def _table(heading: str, rows: Sequence[tuple[str, ErrorFigures]]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for name in _HEADINGS:
        table.add_column(name, justify="right", no_wrap=True)
    for name, figures in rows:
        table.add_row(Text(printable(name)), *_cells(figures))
    return table
