from typing import ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report, Target, api
from moe_inspector.engines.target.gpus import GPUS
from moe_inspector.model import Progress
from moe_inspector.render.base.html import fragment
from moe_inspector.render.report.fixed_launch import fixed_launch
from moe_inspector.render.report.launches import GridCell, engine_grids, grid_key, slot_rows
from moe_inspector.reports.assessment import Assessment
from moe_inspector.reports.grid import grid, usual_targets
from moe_inspector_widgets.controls import Controls, button, dropdown, row
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.dry_run import DryRunBar
from moe_inspector_widgets.panels.panel import Panel


class LaunchPanel(Panel):
    """Shows which tensor-parallel and expert-parallel sizes load on each engine, and why the others do not."""

    title = "Launch"
    follows: ClassVar = {"report", "finding"}

    def _build(self) -> list[ipywidgets.Widget]:
        guard, selection = self._status.guard, self._selection
        self._planned: Checkpoint | None = None
        self._launches: list[Assessment] = []
        self._gpu = dropdown("GPU", list(GPUS), value="h100")
        self._command = ipywidgets.Textarea(
            description="Command",
            placeholder="optional: paste vllm serve ... or python -m sglang.launch_server ...",
            rows=1,
            continuous_update=False,
            layout={"flex": "1 1 320px"},
        )
        replan = guard(self._plan)
        self._controls = Controls(self._gpu, self._command, button("Check", replan), on_change=replan)
        self._grids, self._slots = Markup(launch=guard(self._click_launch)), Markup("mi-half", tab=selection.open_tab)
        self._findings = Markup(
            "mi-half",
            finding=guard(selection.pick_finding_at),
            cost=guard(selection.open_requant_for),
            tab=selection.open_tab,
        )
        self._dry_run = DryRunBar(selection)
        return [self._controls, self._status, self._grids, self._dry_run, row(self._findings, self._slots)]

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        if checkpoint is not self._planned:
            self._planned, self._launches = checkpoint, []
            gpu = report.target.gpu if report.target else "mi355x" if checkpoint.declaration.method == "quark" else None
            with self._controls.quietly():
                self._gpu.options = list(dict.fromkeys([*GPUS, *filter(None, [gpu])]))
                self._gpu.value = gpu or self._gpu.value
            self._plan(report.target)
        grids = engine_grids(self._launches)
        self._grids.html = (
            fragment("grids", grids=grids, target=report.target, cell_of=GridCell.of, key=grid_key(grids))
            if grids
            else ""
        )
        self._slots.html = (
            fragment(
                "launch", report=report, fixed=fixed_launch(report), rows=slot_rows(report), linked=not self._alone
            )
            if report.target
            else ""
        )
        self._findings.html = self._finding_cards(report) if report.target else ""

    def _plan(self, chosen: Target | None = None) -> None:
        checkpoint, text, gpu = self._selection.checkpoint, self._command.value.strip(), self._gpu.value
        value_findings, current = self._selection.value_findings, self._selection.target
        if checkpoint is None:
            return

        def work(progress: Progress) -> tuple[list[Assessment], Report]:
            target = chosen or (Target.from_command(text, gpu=gpu) if text else None)
            launches: list[Assessment] = []
            for usual in usual_targets(gpu):
                for launch in grid(checkpoint, target if target and target.engine == usual.engine else usual):
                    progress(0, 0)
                    launches.append(launch)
            if target is None and current is not None:
                target = _find(launches, current.engine, current.tp, current.ep)
            return launches, api.report_on(checkpoint, target, value_findings)

        self._status.run("Planning", work, lambda planned: self._show(*planned))

    def _show(self, launches: list[Assessment], report: Report) -> None:
        self._launches = launches
        self._selection.update(report=report, finding=None)

    def _click_launch(self, cell: str) -> None:
        engine, tp, ep = cell.split()
        checkpoint, value_findings = self._selection.checkpoint, self._selection.value_findings
        target = _find(self._launches, engine, int(tp), int(ep))
        if checkpoint is not None:
            self._status.run(
                "Checking",
                lambda _: api.report_on(checkpoint, target, value_findings),
                lambda report: self._selection.update(report=report, finding=None),
            )


def _find(launches: list[Assessment], engine: str, tp: int, ep: int) -> Target | None:
    targets = (launch.target for launch in launches)
    return next((t for t in targets if t and (t.engine, t.tp, t.ep) == (engine, tp, ep)), None)
