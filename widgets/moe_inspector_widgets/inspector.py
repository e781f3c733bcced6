"""The whole screen: a source, a verdict, and the panels as tabs."""

from typing import TYPE_CHECKING, Any

import ipywidgets

from moe_inspector import Checkpoint, Module, Report, Target, api
from moe_inspector.model import Progress
from moe_inspector.render.base.html import fragment
from moe_inspector.sources.bundled import DEFAULT_SAMPLE, SAMPLE_PREFIX, sample_names
from moe_inspector.sources.opening import Source
from moe_inspector_widgets.controls import Controls, button, dropdown
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.bits import BitsPanel
from moe_inspector_widgets.panels.launch import LaunchPanel
from moe_inspector_widgets.panels.map import MapPanel
from moe_inspector_widgets.panels.repair import RepairPanel
from moe_inspector_widgets.panels.requant import RequantPanel
from moe_inspector_widgets.panels.routing import RoutingPanel
from moe_inspector_widgets.panels.sweep import SweepPanel
from moe_inspector_widgets.panels.trace import TracePanel
from moe_inspector_widgets.panels.triage import TriagePanel
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.status import Status, catch_up_all, wait_for_all

if TYPE_CHECKING:
    from moe_inspector.tracing import Trace

_PANELS = (
    MapPanel, LaunchPanel, RepairPanel, RequantPanel, SweepPanel, TracePanel, RoutingPanel, BitsPanel, TriagePanel,
)  # fmt: skip
_TITLES = [panel.title for panel in _PANELS]
_PATIENCE_SECONDS = 2.0


class Inspector(ipywidgets.VBox):
    """Inspect a checkpoint. `source` is a Checkpoint, or anything that `moe_inspector.open` takes.

    A slow source goes on opening in the background; `wait` blocks until it is there.
    """

    def __init__(
        self,
        source: Checkpoint | Source = DEFAULT_SAMPLE,
        target: Target | None = None,
        *,
        revision: str | None = None,
    ) -> None:
        super().__init__(_dom_classes=["mi-inspector"])
        self._selection, self._status, self._header = Selection(), Status(), Markup(untarget=self._forget_target)
        self._panels = [panel(self._selection) for panel in _PANELS]
        self._tabs = ipywidgets.Tab(self._panels, titles=_TITLES, layout={"display": "none"})
        self._tabs.observe(lambda change: self._selection.update(tab=_TITLES[change.new]), "selected_index")
        self._selection.watch(self._follow)
        self.children = [self._source_bar(), self._status, self._header, self._tabs]
        self.load(source, target, revision=revision)
        self._status.wait(_PATIENCE_SECONDS)

    def load(self, source: Checkpoint | Source, target: Target | None = None, *, revision: str | None = None) -> None:
        """Show another checkpoint. If it cannot be opened, the message is shown and the last one stays."""
        text = source.source if isinstance(source, Checkpoint) else str(source)
        self._show_address(text)

        def work(_progress: Progress) -> tuple[Checkpoint, Report]:
            checkpoint = source if isinstance(source, Checkpoint) else api.open(source, revision=revision)
            return checkpoint, api.check(checkpoint, target)

        self._status.run(f"Opening {text}", work, lambda opened: self._selection.load(*opened))

    def wait(self) -> None:
        """Block until the checkpoint is open and the panels have finished their work."""
        wait_for_all(self)

    @property
    def checkpoint(self) -> Checkpoint | None:
        catch_up_all(self)
        return self._selection.checkpoint

    @property
    def report(self) -> Report | None:
        catch_up_all(self)
        return self._selection.report

    @property
    def module(self) -> Module | None:
        """The module that the user has picked."""
        return self._selection.module

    @property
    def trace(self) -> "Trace | None":
        """What the Trace tab has measured on this checkpoint."""
        return self._selection.trace

    @property
    def hidden_states(self) -> Any:
        """A tensor [..., hidden] for the Routing tab, in place of seeded inputs."""
        return self._selection.hidden_states

    @hidden_states.setter
    def hidden_states(self, value: Any) -> None:
        self._selection.update(hidden_states=value)

    def _source_bar(self) -> Controls:
        def open_address() -> None:
            self.load(self._address.value.strip())

        def open_sample(change: Any) -> None:
            self._address.value = change.new or self._address.value

        self._address = ipywidgets.Text(
            description="Source",
            placeholder="a folder, a file, or a Hub id such as ibm-granite/granite-3.1-1b-a400m-instruct",
            continuous_update=False,
            layout={"flex": "1 1 320px"},
        )
        samples = [(name, SAMPLE_PREFIX + name) for name in sample_names()]
        self._samples = dropdown("or a sample", [("choose…", ""), *samples])
        self._bar = Controls(self._address, button("Open", open_address), on_change=open_address)
        self._samples.observe(open_sample, "value")
        self._bar.children += (self._samples,)
        return self._bar

    def _show_address(self, text: str) -> None:
        with self._bar.quietly():
            self._address.value = text
            self._samples.value = text if text in dict(self._samples.options).values() else ""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where widgets cannot run, as on GitHub, the map and the findings still show."""
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)
        if (report := self.report) is not None:
            bundle |= {"text/html": report._repr_html_(), "text/plain": f"{report.source}: {report.verdict}"}
        return bundle

    def _forget_target(self, _value: str) -> None:
        if (checkpoint := self._selection.checkpoint) is not None:
            self._selection.update(report=api.report_on(checkpoint, None, self._selection.value_findings), finding=None)

    def _follow(self, changed: set[str]) -> None:
        selection = self._selection
        if "checkpoint" in changed and selection.checkpoint is not None:
            self._show_address(selection.checkpoint.source)
        if "report" in changed:
            self._header.html = fragment("header", checkpoint=selection.checkpoint, report=selection.report, live=True)
            self._tabs.layout.display = None
        self._tabs.selected_index = _TITLES.index(selection.tab)
