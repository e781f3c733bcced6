from collections.abc import Callable
from typing import ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Error, Report, Target, api
from moe_inspector.engines.target.gpus import GPUS
from moe_inspector.model import Progress, without_secrets
from moe_inspector.render.base.html import fragment
from moe_inspector.render.report.fixed_launch import fixed_launch
from moe_inspector.render.report.launches import grids_html, slot_rows
from moe_inspector.reports.assessment import Assessment
from moe_inspector.reports.grid import grids_around, is_grid_for, on_gpu
from moe_inspector_widgets.controls import Controls, column, dim, dropdown, row
from moe_inspector_widgets.entry import EntryBox
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.dry_run import DryRunBar
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.status import Status


class LaunchPanel(Panel):
    """Shows which tensor-parallel and expert-parallel sizes load on each engine, and why the others do not.

    All of it shows the selection's target, whoever set it. Its own controls only ask for another.
    """

    title = "Launch"
    follows: ClassVar = {"report", "finding"}

    def _build(self) -> list[ipywidgets.Widget]:
        guard, selection = self._status.guard, self._selection
        self._launches: list[Assessment] = []
        self._asked_for: tuple[str, str] | None = None
        """The GPU and the command for which grids were last asked for."""
        self._drawn: Report | None = None
        self._text, self._text_means = "", ""
        """The text in the box that stands for the target, as it was pasted, and the target's command."""
        self._checking = Status()
        check = self._checking.guard(self._check_controls)
        self._last_chosen_gpu = "h100"
        self._gpu = dropdown("GPU", list(GPUS), value=self._last_chosen_gpu)
        purpose = "optional: paste vllm serve … or sglang serve …, and press Enter"
        self._command = EntryBox("Command", "Check", check, placeholder=purpose, lines=1)
        self._command.observe(self._dim_while_busy, "value")
        self._checking.observe(self._dim_while_busy, "busy")
        self._controls = Controls(self._gpu, on_change=check)
        self._controls.children += (self._command,)
        self._grids, self._fix = Markup(launch=guard(self._click_launch)), Markup("mi-scrolls", tab=selection.open_tab)
        self._heading, self._dry_run = Markup(), DryRunBar(selection)
        self._findings = Markup(
            "mi-scrolls",
            finding=guard(selection.pick_finding_at),
            cost=guard(selection.open_requant_for),
            tab=selection.open_tab,
        )
        self._main = column("mi-main mi-wider mi-bounded", self._status, self._grids, self._fix)
        self._aside = column("mi-aside", self._checking, self._heading, self._findings, self._dry_run)
        return [self._controls, row(self._main, self._aside)]

    def _follow(self, changed: set[str]) -> None:
        checkpoint = self._selection.checkpoint
        if "checkpoint" in changed and checkpoint is not None:
            self._launches, self._asked_for = [], None
            self._command.value = self._text = self._text_means = ""
            self._show_gpu("mi355x" if checkpoint.declaration.method == "quark" else self._last_chosen_gpu)
        if "report" in changed:
            self._checking.cancel(note="")
            self._show_target()
        super()._follow(changed)

    def _show_target(self) -> None:
        target, command = self._selection.target, self._command_of(self._selection.target)
        if target is not None:
            self._last_chosen_gpu = target.gpu
            self._show_gpu(target.gpu)
        if command != self._text_means:
            self._text = self._text_means = command
            self._command.value = command

    def _show_gpu(self, gpu: str) -> None:
        with self._controls.quietly():
            if gpu not in self._gpu.options:
                self._gpu.options = [*GPUS, gpu]
            self._gpu.value = gpu

    def _command_of(self, target: Target | None) -> str:
        checkpoint = self._selection.checkpoint
        return target.command(checkpoint.model_path) if target and checkpoint else ""

    def _run_again(self) -> None:
        self._dry_run.status.guard(self._dry_run.start)()

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        target, gpu = report.target, self._gpu.value
        if report is not self._drawn:
            self._drawn = report
            self._heading.html = fragment("launch_heading", report=report)
            self._fix.html = fragment(
                "launch", report=report, fixed=fixed_launch(report), rows=slot_rows(report), linked=not self._alone
            )
        self._findings.html = self._finding_cards(report) if target else ""
        if is_grid_for(self._launches, gpu, target):
            self._asked_for = None
            self._status.cancel(note="")
        elif self._asked_for != (gpu, self._text_means):
            self._asked_for = gpu, self._text_means
            self._plan(checkpoint, gpu, target)
        self._grids.html = grids_html(self._launches, report)
        self._dim_while_busy(None)

    def _plan(self, checkpoint: Checkpoint, gpu: str, target: Target | None) -> None:
        def work(progress: Progress) -> list[Assessment]:
            return list(grids_around(checkpoint, gpu, target, progress))

        def show(launches: list[Assessment]) -> None:
            self._launches = launches
            self._grids.html = grids_html(launches, self._selection.report)

        self._launches = []
        self._status.run(f"Trying each TP and EP on {gpu}", work, show, "Cancelled. Press Check for the grids.")

    def _dim_while_busy(self, _change: object) -> None:
        """Dim the answers while the controls say something else."""
        is_edited = self._command.value.strip() != self._text
        dim(is_edited, self._main)
        dim(is_edited or self._checking.busy, self._aside)

    def _check_controls(self) -> None:
        text, gpu, target = self._command.value.strip(), self._gpu.value, self._selection.target
        self._asked_for, self._last_chosen_gpu = None, gpu
        if text == self._text:
            self._check(lambda: target and on_gpu(target, gpu))
        else:
            self._check(lambda: Target.from_command(text, gpu=gpu) if text else None, text)

    def _click_launch(self, cell: str) -> None:
        targets = (launch.target for launch in self._launches)
        if clicked := next((t for t in targets if t and f"{t.engine} {t.tp} {t.ep}" == cell), None):
            self._command.value = self._text
            self._check(lambda: clicked)

    def _check(self, choose: Callable[[], Target | None], typed: str | None = None) -> None:
        """Make the chosen launch the selection's. One that cannot be read leaves none, and so no old verdict."""
        checkpoint, values = self._selection.checkpoint, self._selection.value_findings
        if checkpoint is None:
            return

        def work(_progress: Progress) -> tuple[Report, Error | None]:
            try:
                return api.report_on(checkpoint, choose(), values), None
            except Error as error:
                return api.report_on(checkpoint, None, values), error

        def show(checked: tuple[Report, Error | None]) -> None:
            report, error = checked
            if error or typed is not None:
                self._text = "" if error or typed is None else typed
                self._text_means = self._command_of(report.target)
            if without_secrets(self._text) != self._text:  # This screen is posted in bug reports.
                self._command.value = self._text = self._text_means
            self._selection.update(report=report, finding=None)
            if error:
                self._checking.fail(error)

        def restore_gpu() -> None:
            shown = self._selection.target or next((launch.target for launch in self._launches), None)
            self._show_gpu(shown.gpu if shown else self._gpu.value)

        self._checking.run("Checking", work, show, otherwise=restore_gpu)
