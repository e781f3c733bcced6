from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from moe_inspector import Checkpoint, Report
from moe_inspector.model.progress import Progress
from moe_inspector.render.maps import Layer
from moe_inspector_widgets.controls import Controls, backend_dropdown, dropdown, row
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.plot import Plot

if TYPE_CHECKING:
    from moe_inspector.analysis.routing_study import RoutingStudy


class RoutingPanel(Panel):
    """Where one layer's router sends tokens."""

    title = "Routing"
    follows: ClassVar = {"module", "hidden_states"}

    def _build(self) -> list[ipywidgets.Widget]:
        self._layer, self._backend = dropdown("Layer"), backend_dropdown()
        self._controls = Controls(self._layer, self._backend, on_change=self._status.guard(self._route))
        self._tiles = Markup()
        self._load, self._errors = Plot("mi-half", "mi-load"), Plot("mi-half", "mi-weight-errors")
        return [self._controls, self._status, self._tiles, row(self._load, self._errors)]

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        routers = {Layer.of(router): router.name for router in checkpoint.routers}
        module = self._selection.module_or_default()
        with self._controls.quietly():
            self._layer.options = [(str(layer).removeprefix("layer "), name) for layer, name in routers.items()]
            if routers:
                bank = checkpoint.architecture.bank_of(module.layer or 0) if module else None
                followed = module and (routers.get(Layer.of(module)) or routers.get(Layer("bank", bank or 0)))
                self._layer.value = followed or next(iter(routers.values()))
        self._route()

    def _route(self) -> None:
        checkpoint, name, backend = self._selection.checkpoint, self._layer.value, self._backend.value
        hidden_states = self._selection.hidden_states
        if checkpoint is None or name is None:
            self._tiles.html = ""
            self._load.show(None)
            self._errors.show(None)
            self._status.cancel(note="This checkpoint has no router.")
            return

        def work(progress: Progress) -> "RoutingStudy":
            from moe_inspector.analysis.router import load_router  # torch is slow to import.
            from moe_inspector.analysis.routing_study import study_routing

            return study_routing(load_router(checkpoint, name), hidden_states, backend=backend, progress=progress)

        self._status.run("Routing", work, self._show)

    def _show(self, study: "RoutingStudy") -> None:
        from moe_inspector.render.figures.routing import load_figure, weight_error_figure
        from moe_inspector.render.tiles import routing_tiles

        self._tiles.html = routing_tiles(study)
        self._load.show(load_figure(study))
        self._errors.show(weight_error_figure(study))
