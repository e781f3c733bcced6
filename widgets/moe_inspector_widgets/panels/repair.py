from typing import Any, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, RepairPlan, Report
from moe_inspector.render.repair.destination import commands
from moe_inspector.render.repair.page import before_and_after, checklist
from moe_inspector.repairing import chosen_way, comparable, plan_for
from moe_inspector_widgets.controls import Controls, button, checkbox, column, dim, row, show_if
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.original import OriginalBox, count_bytes, read_values
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.panels.writing import WriteBar
from moe_inspector_widgets.status import catch_up_all


class RepairPanel(Panel):
    """Shows the steps that repair the checkpoint for the launch, with the map before and after, and writes them."""

    title = "Repair"
    follows: ClassVar = {"report", "original"}

    @property
    def plan(self) -> RepairPlan | None:
        """The plan that is shown, or None while there is none for what the controls say."""
        catch_up_all(self)
        return self._writer.plan

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        self._status.wait()
        return super()._repr_mimebundle_(**options) | (
            {"text/html": self._writer.plan._repr_html_()} if self._writer.plan else {}
        )

    def _build(self) -> list[ipywidgets.Widget]:
        guard, selection = self._status.guard, self._selection
        self._mapped: RepairPlan | None = None
        self._planned_for: object = None
        self._is_planning = False
        self._lossy = checkbox("Allow lossy steps")
        replan = guard(self._replan)
        self._original: OriginalBox = OriginalBox(selection, self._status, replan, "optional: to restore what is lost")
        self._controls = Controls(self._lossy, on_change=replan)
        self._controls.children += (self._original, button("Plan", replan))
        self._steps = Markup("mi-scrolls", way=guard(self._pick_way), tab=selection.open_tab)
        self._commands, self._maps = Markup("mi-scrolls", "mi-gives-way"), Markup("mi-scrolls")
        self._writer = WriteBar(selection, linked=not self._alone, on_change=guard(self._paint))
        plan = column("mi-half mi-bounded", self._controls, self._status, self._steps, self._writer, self._commands)
        self._columns = plan, column("mi-half mi-bounded", self._maps)
        return [row(*self._columns)]

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        if self._writer.plan is None or self._planned_for != self._inputs():
            self._replan()
        else:
            self._paint()

    def _inputs(self) -> object:
        return self._selection.launch, self._selection.value_findings, self._selection.original

    def _replan(self) -> None:
        selection, status, allow_lossy = self._selection, self._status, self._lossy.value
        checkpoint, target, values = selection.checkpoint, selection.target, selection.value_findings
        original, inputs = selection.original, self._inputs()
        if checkpoint is None:
            return

        def unless_redrawn() -> None:
            if selection.original is original:
                self._replan()

        def show(plan: RepairPlan) -> None:
            self._planned_for, self._ways = inputs, plan
            self._writer.offer(plan)

        self._is_planning = True
        self._writer.offer(None)
        if not self._original.is_current:
            self._original.resolve(unless_redrawn)
        elif values is None and comparable(checkpoint, original):  # As on the command line, it implies the values.
            count_bytes(selection, status, lambda nbytes: read_values(selection, status, nbytes))
        else:
            status.run(
                "Planning", lambda _: plan_for(checkpoint, target, values, original, allow_lossy=allow_lossy), show
            )

    def _dim_while_busy(self, _change: object) -> None:
        """The last plan is dimmed while the next is made, and goes if that is cancelled or fails."""
        self._is_planning = self._status.busy
        dim(self._status.busy, *self._columns)
        self._paint()

    def _pick_way(self, way: str) -> None:
        if self._writer.plan is not None and int(way) != self._writer.plan.way and not self._writer.status.busy:
            self._writer.offer(chosen_way(self._ways, int(way)))

    def _paint(self) -> None:
        plan, report, is_writing = self._writer.plan, self._selection.report, self._writer.status.busy
        for control in self._controls.children:
            control.disabled = is_writing
        if plan is None and self._is_planning:
            return
        dry_run = report is not None and report.dry_run is not None
        self._steps.html = checklist(plan, live=True, linked=not self._alone, dry_run=dry_run) if plan else ""
        self._commands.html = commands(plan, self._writer.path, allow_lossy=self._lossy.value) if plan else ""
        show_if(self._writer, plan or is_writing)
        if plan is not self._mapped:  # Each key that is typed into the folder comes here, and maps take time.
            self._mapped, self._maps.html = plan, before_and_after(plan) if plan else ""
