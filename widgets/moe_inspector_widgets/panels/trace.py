import threading
from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report
from moe_inspector.model import Progress
from moe_inspector.render.studies.trace.words import on_the_hub
from moe_inspector_widgets.linked import naming_the_device
from moe_inspector_widgets.panels.on_demand import OnDemandPanel
from moe_inspector_widgets.panels.trace_inputs import TraceInputs
from moe_inspector_widgets.panels.trace_views import TraceViews
from moe_inspector_widgets.selection import MEASURE
from moe_inspector_widgets.status import catch_up_all

if TYPE_CHECKING:
    from moe_inspector.tracing import Trace


class TracePanel(OnDemandPanel):
    """Shows what each layer does to a text. It reads every weight that the text reaches, so it waits for Run."""

    title = "Trace"
    follows: ClassVar = {"module", "trace", "value_findings", *MEASURE}
    ready = "Run sends a text through the model, a layer at a time. With an original or a format, it shows which hurts."
    needs_weights = "so no text can run through it"

    @property
    def result(self) -> "Trace | None":
        """The trace that is shown, or None if none has been run on this checkpoint."""
        catch_up_all(self)
        return self._shown

    @property
    def _shown(self) -> "Trace | None":
        return self._selection.trace

    @property
    def _question(self) -> object:
        return self._inputs.arguments

    @property
    def _compares(self) -> bool:
        return self._inputs.compares

    def _build(self) -> list[ipywidgets.Widget]:
        self._build_runner()
        self._one_trace = threading.Lock()
        self._inputs = TraceInputs(self._selection, self._original, self._run, on_change=self._change_inputs)
        self._views = TraceViews(self._selection, self._status, linked=not self._alone)
        return [self._inputs, self._status, self._hint, self._views]

    def _follow(self, changed: set[str]) -> None:
        if "trace_alone" in changed:
            self._change_inputs()
        if "trace" in changed and self._shown is None:
            self._views.show()
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        if self._selection.module is None and self._selection.finding is None:
            self._views.start_at_the_worst()
        self._views.show()
        self._show_state()

    def _cost(self) -> str:
        return on_the_hub(self._selection.checkpoint, self._selection.original if self._compares else None)

    def _ask(self) -> None:
        checkpoint, arguments, backend = self._selection.checkpoint, self._inputs.arguments, self._selection.backend
        if checkpoint is None:
            return

        def work(progress: Progress) -> "Trace":
            from moe_inspector.tracing import trace  # torch and transformers are slow to import.

            with self._one_trace, naming_the_device():  # A cancelled trace holds its memory until it next reports.
                progress(0, 0)
                return trace(checkpoint, progress=progress, backend=backend, **arguments)

        def take(result: "Trace") -> None:
            if self._selection.checkpoint is checkpoint:
                self._answered = arguments
                self._selection.update(trace=result)

        self._status.run("Tracing", work, take)
