"""The Trace panel's result, and the clicks and keys that select a module in it."""

import ipywidgets

from moe_inspector.render.figures.trace import experts_figure, layers_figure
from moe_inspector.render.studies.trace import page, words
from moe_inspector.studies.trace import module_at, row_of
from moe_inspector_widgets.controls import box, column, dropdown, row, show_if
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status

_NO_LAYER = -1
_MEASURES = [("error", "expert_errors"), ("tokens", "loads")]


class TraceViews(ipywidgets.VBox):
    """Draws the selection's trace, with the selected module marked. `status` shows what goes wrong."""

    def __init__(self, selection: Selection, status: Status, *, linked: bool) -> None:
        self._selection, self._linked, guard = selection, linked, status.guard
        self._summary, self._details = Markup("mi-half", "mi-trace-summary", tab=selection.open_tab), Markup()
        self._picked, self._links = Markup("mi-picked"), Markup(tab=selection.open_tab)
        self._layers = Plot(
            "mi-half", "mi-trace-layers", on_click=guard(lambda layer, _: self._pick(layer)), label="The trace by layer"
        )
        self._experts = Plot("mi-half", "mi-trace-experts", on_click=guard(lambda x, y: self._pick(y, x)))
        self._layer = dropdown("Layer")
        self._expert = ipywidgets.BoundedIntText(description="Expert", layout={"width": "125px"})
        self._measure = dropdown("Colour", _MEASURES)
        self._is_showing = False
        self._layer.observe(guard(lambda change: self._pick(change.new)), "value")
        self._expert.observe(guard(lambda change: self._pick(self._layer.value, change.new)), "value")
        self._measure.observe(guard(lambda _: self.show()), "value")
        picker = box(ipywidgets.HBox, "mi-controls", self._layer, self._expert, self._measure)
        above = row(self._summary, column("mi-half mi-below", picker, self._picked, self._links))
        children = [above, row(self._layers, self._experts), self._details]
        super().__init__(children, _dom_classes=["mi-column"], layout={"display": "none"})

    def show(self) -> None:
        trace, module = self._selection.trace, self._selection.module
        show_if(self, trace is not None)
        if trace is None:
            self._summary.html = self._picked.html = self._details.html = ""
            self._layers.show(None)
            self._experts.show(None)
            return
        selected = row_of(trace, module)
        expert = module.expert if module and selected and module.role == "routed" else None
        has_errors = any(each.expert_errors for each in trace.layers)
        has_values = self._selection.value_findings is not None
        self._summary.html = page.summary_html(trace, linked=self._linked, has_values=has_values)
        self._details.html = page.details_html(trace)
        self._picked.html = page.picked_html(trace, selected, module)
        self._links.html = page.links_html(selected, self._selection.requant_link) if self._linked else ""
        self._layers.show(layers_figure(trace, selected))
        self._experts.show(experts_figure(trace, self._measure.value if has_errors else "loads", selected, expert))
        show_if(self._measure, has_errors)
        self._expert.disabled = expert is None
        names = [
            f"{each.layer} ({mark})" if (mark := words.mark(trace, each)) else str(each.layer) for each in trace.layers
        ]
        options = tuple(zip(names, (each.layer for each in trace.layers), strict=True))
        options = (("choose…", _NO_LAYER),) * (selected is None) + options
        self._is_showing = True
        try:
            if options != self._layer.options:
                self._layer.options = options
            self._layer.value = selected.layer if selected else _NO_LAYER
            self._expert.max = max(len(selected.loads) - 1 if selected else 0, expert or 0)
            self._expert.value = expert or 0
        finally:
            self._is_showing = False

    def start_at_the_worst(self) -> None:
        """Select the layer that hurts most, or else the first that has experts."""
        if trace := self._selection.trace:
            first = trace.worst_layer or next((each for each in trace.layers if each.loads), None)
            self._pick(first.layer if first else None)

    def _pick(self, layer: int | None, expert: int | None = None) -> None:
        checkpoint, trace = self._selection.checkpoint, self._selection.trace
        if self._is_showing or checkpoint is None or trace is None:
            return
        for each in trace.layers:
            if each.layer == layer:
                module = module_at(checkpoint, each, expert if each.loads else None)
                self._selection.pick_module(module)
