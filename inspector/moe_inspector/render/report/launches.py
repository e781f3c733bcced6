"""Launches as plain data: the TP x EP grid, and one rank's slots beside the stored tensors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from moe_inspector.engines.common.rows import NO_HEADERS
from moe_inspector.engines.memory.footprint import GIB, rounded
from moe_inspector.engines.plan.misfits import misfit_of
from moe_inspector.engines.plan.pipeline import plan_load
from moe_inspector.engines.plan.shards import shard_shape
from moe_inspector.engines.target.target import Target, command_line_of, for_model
from moe_inspector.engines.verdict.judge import ABOUT_MEMORY, ENGINES
from moe_inspector.model import Scheme
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.maps import ROLES, Layer
from moe_inspector.render.base.summary import quantity
from moe_inspector.reports.assessment import Assessment

_MISFIT_WORDS = {"shape": "does not fit", "cast": "is cast", "stray": "loses its scales"}
_OUTCOME_TONES = {"loads": "ok", "crashes": "error", "silently wrong": "warning", "not checked": "info"}

_SHORTAGE_WORDS = {"weights": "too big", "context": "no room"}
_MEANINGS = {
    "config ok": "the config allows it",
    "too big": "the weights do not fit in memory",
    "no room": "the KV cache cannot hold the whole context, so the engine stops",
    "tight": "it may not fit in memory",
    "GiB": "the weights on each GPU",
    "tokens": "what the KV cache holds",
}


class GridCell(NamedTuple):
    """How one launch shows in a grid."""

    words: str
    tone: str
    """That of the outcome, or "full" where the launch has no error and is short of memory."""
    amount: str
    """The tokens that the KV cache holds, or the weights on a rank where they do not fit. Empty if neither is known."""

    @staticmethod
    def of(report: Assessment) -> "GridCell":
        outcome, footprint = report.outcome or "not checked", report.footprint
        cell = GridCell("config ok" if report.config_allows else outcome, _OUTCOME_TONES[outcome], "")
        if footprint is None or not report.ok:
            return cell
        if footprint.shortage:
            words = "tight" if footprint.fits is None else _SHORTAGE_WORDS[footprint.shortage]
            cell = cell._replace(words=words, tone="full")
        if footprint.shortage == "weights":
            return cell._replace(amount=f"{footprint.weights / GIB:.0f} GiB")
        return cell._replace(amount=f"{quantity(rounded(footprint.kv_tokens))} tokens" if footprint.kv_tokens else "")


@dataclass
class EngineGrid:
    """One engine's check results for each combination of tensor-parallel (TP) and expert-parallel (EP) size."""

    title: str
    cells: dict[tuple[int, int], Assessment]
    """The report of each launch, keyed by (TP, EP)."""

    @property
    def heading(self) -> str:
        """The engine's release and the GPU."""
        target = self._target
        return f"{command_line_of(target.engine).release} on {target.gpu}"

    @property
    def settings(self) -> str:
        """The variables and flags that the launches share."""
        target = for_model(self._target, self._target.model or "")
        return " ".join([*(f"{name}={value}" for name, value in target.env.items()), *target.flags]) or "no flags"

    @property
    def _target(self) -> Target:
        return next(report.target for report in self.cells.values() if report.target)

    @property
    def tps(self) -> list[int]:
        return sorted({tp for tp, _ in self.cells})

    @property
    def unsettled(self) -> list[str]:
        """The reasons why launches in this grid have the outcome "not checked"."""
        return [gap for report in self.cells.values() if report.outcome == "not checked" for gap in open_ends(report)]

    @property
    def notes(self) -> list[str]:
        """The remarks on the source, which all the launches share."""
        return next(iter(self.cells.values())).notes

    @property
    def eps(self) -> list[int]:
        return sorted({ep for _, ep in self.cells})

    @property
    def columns(self) -> dict[str, dict[int, int]]:
        """Each column's heading, and its EP size in each row. Where EP is only off or on, two columns do."""
        split = {tp: ep for tp, ep in self.cells if ep > 1}
        if len(split) > 1 and command_line_of(self._target.engine).ep_is_switch:
            return {"EP 1": dict.fromkeys(self.tps, 1), "EP on": split}
        return {f"EP {ep}": dict.fromkeys(self.tps, ep) for ep in self.eps}

    def nodes_at(self, tp: int) -> str:
        """Such as "2 nodes". Empty for a row that one machine can hold."""
        footprint = next(report.footprint for (row, _), report in self.cells.items() if row == tp)
        return f"{footprint.nodes} nodes" if footprint and footprint.nodes > 1 else ""

    def amount_at(self, tp: int) -> str:
        """The amount of the row's roomiest launch without an error. The EP size seldom changes it."""
        reports = [report for (row, _), report in self.cells.items() if row == tp and report.ok]
        roomiest = min(reports, key=lambda report: report.footprint.weights if report.footprint else 0, default=None)
        return GridCell.of(roomiest).amount if roomiest else ""

    @property
    def smallest(self) -> str:
        """Which launch is the smallest to fit, where some do not. It may lie outside the grid."""
        cells = sorted(self.cells.items())
        fitting = next((sizes for sizes, report in cells if report.ok and report.fits), None)
        warnings = [f for _, report in cells if report.ok for f in report.findings if f.rule in ABOUT_MEMORY]
        if not warnings:
            return ""
        if fitting:
            return f"The smallest of these that fits is TP {fitting[0]}" + f", EP {fitting[1]}" * (fitting[1] > 1) + "."
        tp = next(tp for (tp, _), report in cells if warnings[0] in report.findings)
        return " ".join([f"None of these fits. From TP {tp}:", *(step.text for step in warnings[0].steps)])


class SlotRow(NamedTuple):
    """A table row that compares the shape and scheme that the engine allocates on one rank with the stored ones."""

    module: str
    slot: list[int]
    built: Scheme
    tensor: list[int]
    stored: Scheme
    note: str


def engine_grids(reports: Sequence[Assessment]) -> list[EngineGrid]:
    """Arrange reports into one grid for each engine, version and set of environment variables."""
    cells: dict[str, dict[tuple[int, int], Assessment]] = defaultdict(dict)
    for report in reports:
        if target := report.target:
            variables = "".join(f", {name}={value}" for name, value in target.env.items())
            cells[f"{command_line_of(target.engine).title} {target.version}{variables}"][target.tp, target.ep] = report
    return [EngineGrid(title, found) for title, found in cells.items()]


def open_ends(report: Assessment) -> list[str]:
    """Why a launch is "not checked", apart from the lack of headers, which a grid states once for all."""
    return [gap for gap in report.unsettled if gap != NO_HEADERS.what]


def grid_key(grids: Sequence[EngineGrid]) -> list[tuple[str, str]]:
    """What the words and figures in these grids' cells mean, where they do not say so themselves."""
    cells = [GridCell.of(report) for grid in grids for report in grid.cells.values()]
    shown = {word for cell in cells for word in (cell.words, cell.amount.partition(" ")[2])}
    return [(words, meaning) for words, meaning in _MEANINGS.items() if words in shown]


def grids_html(launches: Sequence[Assessment], chosen: Assessment | None) -> str:
    """The grids as buttons. The cell of the `chosen` report's launch is marked, and shows that report's outcome."""
    grids = engine_grids(launches)
    return fragment("grids", grids=grids, chosen=chosen, cell_of=GridCell.of, key=grid_key(grids)) if grids else ""


def slot_rows(report: Assessment) -> list[SlotRow]:
    """The table of the report's launch: a row for each kind of down projection, and for each kind of mismatch."""
    if report.target is None:
        return []
    launch = plan_load(ENGINES[report.target.engine], report.checkpoint, report.target)
    rows: dict[tuple[object, ...], SlotRow] = {}
    for slot in launch.slots:
        group, built, stored = slot.group, slot.spec.weights, slot.group.scheme
        if built is None or stored is None or not group.is_matrix:
            continue
        fault = misfit_of(launch, slot)
        if fault or group.projection == "down":
            kind = _MISFIT_WORDS.get(fault.kind, "is not loaded") if fault else ""
            name = f"{ROLES[group.role]}{' (fused)' * slot.fused}: {group.leaf}, {Layer.of(group)}"
            codes = group.storage.codes if group.storage else slot.buffer.codes
            row = SlotRow(
                name, shard_shape(slot, built, slot.buffer.codes), built, shard_shape(slot, stored, codes), stored, kind
            )
            rows.setdefault((group.stack, group.role, built, stored, kind), row)
    return list(rows.values())
