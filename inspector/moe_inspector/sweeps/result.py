"""A finished sweep, and its CSV and JSON."""

import csv
import heapq
import io
import json
import math
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from moe_inspector.findings import Finding
from moe_inspector.model import Role, whole_number
from moe_inspector.model.printable import printable
from moe_inspector.steps.repaired_name import as_path
from moe_inspector.sweeps.rows import FIGURES, PLACE, ErrorFigures, MatrixRow, Skipped, by_badness, pool, values

_ROW, _SKIPPED = (*PLACE, "scheme", *FIGURES), (*PLACE, "reason")
_QUESTION = ("source", "to", "recipe", "against")
_CAUSE = ("rule", "severity", "stack", "layers", "modules", "message")


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep:
    """What `sweep` returns: a row of error figures for each matrix that was measured."""

    source: str
    to: str | None
    recipe: str | None
    """None unless `to` is an MX format, since no other has recipes."""
    against: str | None
    sampled: bool
    """Whether only a sample was read."""
    total: int
    """How many matrices the source has to sweep."""
    rows: tuple[MatrixRow, ...]
    skipped: tuple[Skipped, ...]
    causes: tuple[Finding, ...] = ()
    """The faults, or the export's design, that explain the suspect rows."""

    @cached_property
    def suspects(self) -> tuple[MatrixRow, ...]:
        """The rows that are much further from the original than their schemes should put them."""
        return tuple(row for row in self.rows if row.is_suspect)

    @property
    def fallback(self) -> str | None:
        """The warning, if the GPU could not be used for some matrices."""
        return next((row.fallback for row in self.rows if row.fallback), None)

    @property
    def check_command(self) -> str | None:
        """The command that gives the proof and the fix, or None if no row is suspect."""
        if not self.suspects:
            return None
        words = ["moe-inspector", "check", as_path(self.source), "--values", f"--against={self.against}"]
        return shlex.join(words + ["--all"] * any(row.cause is None for row in self.suspects))

    @cached_property
    def pooled(self) -> ErrorFigures:
        """The error of all rows taken as one matrix. A sample under-represents routed experts, so see `by_role` too."""
        return pool(self.rows)

    @cached_property
    def by_role(self) -> dict[Role, ErrorFigures]:
        """The pooled error of each role's rows."""
        roles = sorted({row.role for row in self.rows})
        return {role: pool(row for row in self.rows if row.role == role) for role in roles}

    def worst(self, n: int = 10) -> list[MatrixRow]:
        """The `n` worst rows: first those with a NaN or an infinite weight, then those with the lowest SQNR."""
        return heapq.nsmallest(whole_number("n", n), self.rows, key=by_badness)

    def to_json(self) -> str:
        """The sweep as JSON, with null for a figure that is not finite.

        An unchanged matrix has a null sqnr_db and a relative_error of 0.
        """
        document = {
            "format": 1,
            **values(self, (*_QUESTION, "sampled", "total")),
            "pooled": _finite(self.pooled, FIGURES),
            "by_role": {role: _finite(figures, FIGURES) for role, figures in self.by_role.items()},
            "rows": [_finite(row, (*_ROW, "is_suspect", "cause")) for row in self.rows],
            "skipped": [values(skipped, _SKIPPED) for skipped in self.skipped],
            "causes": [values(finding, _CAUSE) for finding in self.causes],
            "check_command": self.check_command,
        }
        return json.dumps(document, allow_nan=False)

    def to_csv(self) -> str:
        """The sweep as CSV: a line for each row, then one for each skipped matrix, with a reason and no figures.

        Every line says what was swept, to what and against what, so the lines of several sweeps can be put together.
        """
        text = io.StringIO()
        writer = csv.DictWriter(text, [*_ROW, "sampled", "reason", *_QUESTION], lineterminator="\n")
        writer.writeheader()
        common = values(self, _QUESTION) | {"sampled": str(self.sampled).lower()}
        for records, names in ((self.rows, _ROW), (self.skipped, _SKIPPED)):
            for record in records:
                writer.writerow({name: _cell(value) for name, value in (values(record, names) | common).items()})
        return text.getvalue()

    def __repr__(self) -> str:
        extent = f"{'a sample of ' * self.sampled}{len(self.rows):,} of {self.total:,} matrices"
        extent += f", {len(self.suspects):,} suspect" * bool(self.suspects)
        return f"<Sweep {self.source!r}: {extent}, {len(self.skipped):,} skipped, {self.pooled.sqnr_db:.2f} dB>"


def _finite(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    found = values(record, names).items()
    return {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in found}


def _cell(value: object) -> object:
    """Escape a CSV cell. Names are untrusted: a spreadsheet would run a formula, and a terminal obey control bytes."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
