from typing import TYPE_CHECKING, Any, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Module, Report, Target
from moe_inspector.model import Progress
from moe_inspector.render.base.maps import Layer
from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector.studies.places import router_for, same_in_layer_of
from moe_inspector.studies.trace import row_of
from moe_inspector_widgets.controls import Controls, button, column, dropdown, row, show_if
from moe_inspector_widgets.linked import device_dropdown, format_dropdown, naming_the_device, recipe_dropdown
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.panel import Panel, PanelSource
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.selection import one_of, takes_recipe

if TYPE_CHECKING:
    from moe_inspector.studies.routing import RoutingStudy
    from moe_inspector.tracing import Trace

_NOISE, _TRACED, _GIVEN = "seeded noise", "the traced text", "your hidden states"


class RoutingPanel(Panel):
    """Shows where one layer's router sends tokens.

    The layer is that of `module`. `hidden_states` is a tensor [..., hidden], in place of seeded inputs. As a tab,
    it can also route what that layer was given in the trace.
    """

    title = "Routing"
    follows: ClassVar = {"module", "hidden_states", "trace", "to", "recipe", "backend"}

    def __init__(
        self,
        source: PanelSource = DEFAULT_SAMPLE,
        target: Target | None = None,
        *,
        module: Module | str | None = None,
        hidden_states: Any = None,
    ) -> None:
        self._given_states = hidden_states
        super().__init__(source, target, module=module)

    def _build(self) -> list[ipywidgets.Widget]:
        selection, guard = self._selection, self._status.guard
        self._study: RoutingStudy | None = None
        self._asked: tuple[object, ...] = ()
        self._layer, self._inputs = dropdown("Layer"), dropdown("Inputs", [_NOISE])
        self._expert = ipywidgets.BoundedIntText(description="Expert", layout={"width": "125px"})
        self._newest = _NOISE if self._given_states is None else _GIVEN
        self._place = Controls(self._layer, self._expert, on_change=guard(self._pick))
        self._format, self._recipe = format_dropdown(selection, "Quantize the router to"), recipe_dropdown(selection)
        self._device, self._again = device_dropdown(selection), button("Run again", self._redraw)
        self._controls = Controls(self._inputs, on_change=self._redraw)
        self._controls.children = (self._place, self._inputs, self._format, self._recipe, self._device, self._again)
        self._tiles, self._shared = Markup(), Markup("mi-shared-columns")
        self._plots = [Plot("mi-half", "mi-load", on_click=guard(lambda expert, _: self._pick(expert)))]
        self._plots += [Plot("mi-half", f"mi-{name}") for name in ("margins", "weight-errors", "router-errors")]
        self._views = column("", self._tiles, self._shared, row(*self._plots[:2]), row(*self._plots[2:]))
        return [self._controls, self._status, self._views]

    def _follow(self, changed: set[str]) -> None:
        for name, inputs in (("trace", _TRACED), ("hidden_states", _GIVEN)):
            if name in changed:
                self._asked = ()
            if name in changed and getattr(self._selection, name) is not None:
                self._newest = inputs
        if "checkpoint" in changed:
            self._show(None)
        super()._follow(changed)
        if self._outdated:  # Its tab then opens at once, and on no other layer's plots.
            show_if(self._views, False)

    @property
    def _hidden_states(self) -> Any:
        return self._given_states if self._alone else self._selection.hidden_states

    def _offer_inputs(self) -> None:
        """Inputs that have just arrived are chosen. Otherwise the choice stays, for as long as it can."""
        offered = [_NOISE] + [_TRACED] * (self._selection.trace is not None)
        offered += [_GIVEN] * (self._hidden_states is not None)
        chosen, self._newest = self._newest or self._inputs.value, ""
        self._inputs.options = offered
        self._inputs.value = chosen if chosen in offered else offered[-1]

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        module = self._selection.module_or_default()
        router = router_for(checkpoint, module)
        layers = tuple((str(Layer.of(each)).removeprefix("layer "), each.name) for each in checkpoint.routers)
        with self._controls.quietly(), self._place.quietly():
            self._offer_inputs()
            if layers != self._layer.options:
                self._layer.options = layers
            self._layer.value = router.name if router else None
            self._expert.max = max(0, checkpoint.architecture.experts - 1)
            self._expert.value = self._selected_expert or 0
        show_if(self._recipe, takes_recipe(self._selection.to))
        show_if(self._again, False)
        trace = self._selection.trace if self._inputs.value == _TRACED else None
        if router is None:
            self._show(None)
            self._status.cancel(note="This checkpoint has no router.")
        elif trace is not None and row_of(trace, router) is None:
            self._show(None)
            layer = Layer.of(router)
            self._status.cancel(note=f"The traced text did not run through {layer}. Choose another, or other inputs.")
        else:
            self._route(checkpoint, router, trace)

    @property
    def _selected_expert(self) -> int | None:
        module = self._selection.module
        return module.expert if module and module.role == "routed" else None

    def _pick(self, expert: int | None = None) -> None:
        """Select the matrix that the inputs or a click name, so that the other tabs follow."""
        checkpoint, module = self._selection.checkpoint, self._selection.module_or_default()
        if checkpoint is not None and self._layer.value is not None:
            if expert is None and self._expert.value != (self._selected_expert or 0):
                expert = self._expert.value
            group = same_in_layer_of(checkpoint, checkpoint.modules[self._layer.value], module, expert)
            self._selection.pick_module(one_of(group, self._selected_expert if expert is None else expert))

    def _route(self, checkpoint: Checkpoint, router: Module, trace: "Trace | None") -> None:
        given = self._hidden_states if self._inputs.value == _GIVEN else None
        to, recipe, backend = self._selection.to, self._selection.recipe, self._selection.backend
        asked = (router.name, to, recipe, backend, self._inputs.value)
        if asked == self._asked and self._study is not None and not self._status.busy:
            self._show(self._study)
            return

        def work(progress: Progress) -> "RoutingStudy":
            from moe_inspector.studies.router import load_router  # torch is slow to import.
            from moe_inspector.studies.routing import study_routing

            inputs = given if trace is None else trace.hidden_states(router.layer or 0)
            options = {"router_format": to, "recipe": recipe, "backend": backend}
            with naming_the_device():
                loaded = load_router(checkpoint, router.name)
                return study_routing(loaded, inputs, traced=trace is not None, progress=progress, **options)

        def give_up() -> None:
            self._show(None)
            show_if(self._again, True)

        self._asked = asked
        self._status.run("Routing", work, self._show, otherwise=give_up)

    def _show(self, study: "RoutingStudy | None") -> None:
        self._study = study
        show_if(self._views, study)
        if study is None:
            self._tiles.html = self._shared.html = ""
            for plot in self._plots:
                plot.show(None)
            return
        from moe_inspector.render.figures import routing as figures
        from moe_inspector.render.studies import tables, tiles

        self._tiles.html, self._shared.html = tiles.routing_tiles(study), tables.shared_columns_table(study)
        self._plots[0].show(figures.load_figure(study, self._selected_expert))
        views = (figures.margin_figure, figures.weight_error_figure, figures.quantized_router_figure)
        for plot, draw in zip(self._plots[1:], views, strict=True):
            plot.show(draw(study))
