"""Launches as plain data: the TP x EP grid, and one rank's slots beside the stored tensors."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from moe_inspector.engines.engine import find_engine
from moe_inspector.engines.fitting import misfit, shard_shape
from moe_inspector.engines.pipeline import plan_load
from moe_inspector.model.findings import Report
from moe_inspector.model.scheme import Scheme
from moe_inspector.render.maps import ROLES, Layer

OUTCOME_TONES = {"loads": "ok", "crashes": "error", "silently wrong": "warning", "not checked": "info"}


@dataclass
class EngineGrid:
    title: str
    cells: dict[tuple[int, int], Report]
    """By TP and EP."""

    @property
    def tps(self) -> list[int]:
        return sorted({tp for tp, _ in self.cells})

    @property
    def unsettled(self) -> list[str]:
        return [gap for report in self.cells.values() if report.outcome == "not checked" for gap in report.unsettled]

    @property
    def eps(self) -> list[int]:
        return sorted({ep for _, ep in self.cells})


class SlotRow(NamedTuple):
    module: str
    slot: list[int]
    built: Scheme
    tensor: list[int]
    stored: Scheme
    note: str


def engine_grids(reports: list[Report]) -> list[EngineGrid]:
    cells: dict[str, dict[tuple[int, int], Report]] = defaultdict(dict)
    for report in reports:
        if target := report.target:
            variables = "".join(f", {name}={value}" for name, value in target.env.items())
            cells[f"{find_engine(target.engine).title} {target.version}{variables}"][target.tp, target.ep] = report
    return [EngineGrid(title, found) for title, found in cells.items()]


def is_too_big(report: Report) -> bool:
    return any(finding.rule == "weights-exceed-memory" for finding in report.findings)


def slot_rows(report: Report) -> list[SlotRow]:
    """One row for each kind of MLP projection, and for anything that does not fit."""
    if report.target is None:
        return []
    launch = plan_load(report.checkpoint, report.target)
    rows: dict[tuple[object, ...], SlotRow] = {}
    for slot in launch.slots:
        group, built, stored = slot.group, slot.spec.weights, slot.group.scheme
        if built is None or stored is None or not group.is_matrix:
            continue
        fault = misfit(launch, slot)
        if fault or group.projection == "down":
            kind = (
                {"shape": "does not fit", "cast": "is cast", "stray": "loses its scales"}.get(
                    fault.kind, "is not loaded"
                )
                if fault
                else ""
            )
            name = f"{ROLES[group.role]}{' (fused)' * slot.fused}: {group.leaf}, {Layer.of(group)}"
            codes = group.storage.codes if group.storage else slot.buffer.codes
            row = SlotRow(
                name, shard_shape(slot, built, slot.buffer.codes), built, shard_shape(slot, stored, codes), stored, kind
            )
            rows.setdefault((group.stack, group.role, built, stored, kind), row)
    return list(rows.values())
