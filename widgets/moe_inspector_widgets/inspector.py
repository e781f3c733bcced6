"""The whole screen: a source, a verdict, and the panels as tabs."""

from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self

import ipywidgets
from msgspec import structs

from moe_inspector import Checkpoint, Module, Report, Target
from moe_inspector.render.base.html import fragment
from moe_inspector.render.base.screen import TABS
from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector.sources.opening import Source
from moe_inspector_widgets.controls import box, show_if
from moe_inspector_widgets.keeper import Keeper
from moe_inspector_widgets.keeping import CellRun, Kept, digest
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.notes import Notes, NotesLine
from moe_inspector_widgets.opening import Opened, Request, open_view, require_settings
from moe_inspector_widgets.panels.bits import BitsPanel
from moe_inspector_widgets.panels.launch import LaunchPanel
from moe_inspector_widgets.panels.map import MapPanel
from moe_inspector_widgets.panels.repair import RepairPanel
from moe_inspector_widgets.panels.requant import RequantPanel
from moe_inspector_widgets.panels.routing import RoutingPanel
from moe_inspector_widgets.panels.sweep import SweepPanel
from moe_inspector_widgets.panels.trace import TracePanel
from moe_inspector_widgets.panels.triage import TriagePanel
from moe_inspector_widgets.paths import typed_source
from moe_inspector_widgets.refusal import refusing_in_one_line
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.shelf import Shelf
from moe_inspector_widgets.status import Status, catch_up_all, wait_for_all
from moe_inspector_widgets.top_bar import SourceBar, ViewButton
from moe_inspector_widgets.view import View, address_of, with_first_settings

if TYPE_CHECKING:
    from moe_inspector.tracing import Trace

_PANELS = (
    MapPanel, LaunchPanel, RepairPanel, RequantPanel, SweepPanel, TracePanel, RoutingPanel, BitsPanel, TriagePanel,
)  # fmt: skip
_PATIENCE_SECONDS = 2.0
_MARK = "application/vnd.moe-inspector+json"
"""The type by which the page knows an inspector among a cell's outputs."""

SHOWN: dict[str | None, "Inspector"] = {}
"""The inspector that each cell of this kernel showed last, by the cell's id."""


class Inspector(ipywidgets.VBox):
    """Inspect a checkpoint. `source` and `original` are each a Checkpoint, or anything that `moe_inspector.open` takes.

    The other options say what is selected at first. `module` is a module's name, and `expert` one expert of a stacked
    module. `finding` is a rule's id, with ":2" after it for that rule's second finding. `to` and `recipe` are those of
    a requant, and `against_original` measures against the original instead. A trace makes the same comparison, if one
    is named, unless `trace_alone`. `tab` is a tab's title.

    A slow source goes on opening in the background; `wait` blocks until it is there.
    """

    def __init__(
        self,
        source: Checkpoint | Source = DEFAULT_SAMPLE,
        target: Target | None = None,
        *,
        revision: str | None = None,
        original: Checkpoint | Source | None = None,
        module: str | None = None,
        expert: int | None = None,
        finding: str | None = None,
        to: str | None = None,
        recipe: str | None = None,
        against_original: bool | None = None,
        trace_alone: bool | None = None,
        tab: str | None = None,
    ) -> None:
        picks = View(
            revision=revision, module=module, expert=expert, finding=finding,
            to=to, recipe=recipe, against_original=against_original, trace_alone=trace_alone, tab=tab,
        )  # fmt: skip
        with refusing_in_one_line():
            require_settings(picks)
        self._build()
        self._ask(Request.of(source, target, original, picks))
        self._status.wait(_PATIENCE_SECONDS)

    @classmethod
    def _from_kept(cls, kept: Kept) -> Self:
        """An inspector for a cell whose code is not run."""
        self = cls.__new__(cls)
        self._build()
        self._was_shown, self._keeper.call = True, kept.call
        self._restore(kept, is_from_last_run=False)
        return self

    def load(self, source: Checkpoint | Source, target: Target | None = None, *, revision: str | None = None) -> None:
        """Show another checkpoint. If it cannot be opened, the message is shown, and the last one is a click away."""
        self._shelf.bring_back()
        self._ask(Request.of(source, target, None, View(revision=revision)))

    def wait(self) -> None:
        """Block until the checkpoint is open and the panels have finished their work."""
        self._shelf.bring_back()
        wait_for_all(self)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self._caught_up().checkpoint

    @property
    def report(self) -> Report | None:
        return self._caught_up().report

    @property
    def module(self) -> Module | None:
        """The module that the user has picked."""
        return self._caught_up().module

    @property
    def trace(self) -> "Trace | None":
        """What the Trace tab has measured on this checkpoint."""
        return self._caught_up().trace

    @property
    def hidden_states(self) -> Any:
        """A tensor [..., hidden] for the Routing tab, in place of seeded inputs."""
        return self._selection.hidden_states

    @hidden_states.setter
    def hidden_states(self, value: Any) -> None:
        self._shelf.bring_back()
        self._selection.update(hidden_states=value)

    def _caught_up(self) -> Selection:
        self._shelf.bring_back()
        catch_up_all(self)
        return self._selection

    def _build(self) -> None:
        super().__init__(_dom_classes=["mi-inspector"])
        self._was_shown = False
        self._shown_in_run: str | None = None
        selection = self._selection = Selection()
        status = self._status = Status()
        self._source, self._view_button = SourceBar(status.guard(self._open_typed)), ViewButton()
        self._header = Markup(untarget=lambda _: selection.set_target(None), back=lambda _: status.cancel(note=""))
        self._notes = NotesLine(run=self._run_again, reset=self._reset, replace=self._replace_unread_view)
        self._keeper = Keeper(self.model_id, selection, self._notes, self._view_button)
        self._panels = [panel(selection) for panel in _PANELS]
        self._tabs = ipywidgets.Tab(self._panels, titles=TABS, layout={"display": "none"})
        self._tabs.observe(lambda change: selection.update(tab=TABS[change.new]), "selected_index")
        selection.watch(self._follow)
        status.observe(lambda _: self._show_state(), ["html", "busy"])
        top = box(ipywidgets.HBox, "mi-top", self._source, self._view_button)
        self.children = [top, status, self._header, self._notes, self._tabs]
        self._shelf = Shelf(self)

    def _ask(self, request: Request) -> None:
        """Open what a program asks for."""
        if not self._was_shown:
            self._asked, self._keeper.call = request, digest(request.view)
        self._open(request)

    def _restore(self, kept: Kept, *, is_from_last_run: bool) -> None:
        request, notes = self._keeper.way_back(kept, is_from_last_run=is_from_last_run)
        self._open(request, notes, awaited=request.view)
        self._status.wait(_PATIENCE_SECONDS)

    def _open_typed(self, typed: str) -> None:
        """Open what is in the Source box. The same source is read again, and keeps its view."""
        if not (source := typed_source(typed)):
            self._status.cancel(note="Type a folder, a file or a Hub id, or choose a sample.")
            return
        view, current, awaited = View(source=source), self._keeper.view(), self._keeper.awaited
        if awaited is not None and PurePath(awaited.source or "").name == PurePath(source).name:
            view = structs.replace(awaited, source=source)
        elif current is not None and current.source == source:
            view = current
        self._open(Request(view), Notes(measured=view.measured), awaited=awaited)

    def _open(self, request: Request, notes: Notes | None = None, awaited: View | None = None) -> None:
        def take(opened: Opened) -> None:
            self._selection.load(opened.checkpoint, opened.report, **opened.picks)
            self._keeper.absent_original = request.view.original if "original" in opened.left_out else None
            self._keeper.awaited = None
            said = replace(notes or Notes(), problem=self._notes.notes.problem, left_out=opened.left_out)
            self._notes.update(**vars(said))

        self._keeper.awaited = awaited
        self._status.run(f"Opening {request.name}", lambda _: open_view(request), take)
        self._source.show(request.view.source)

    def _reset(self, _value: str) -> None:
        self._open(replace(self._asked, view=with_first_settings(self._asked.view)))

    def _run_again(self, tab: str) -> None:
        self._selection.open_tab(tab)
        self._panels[TABS.index(self._selection.tab)]._run_again()

    def _replace_unread_view(self, _value: str) -> None:
        self._notes.update(problem=None)
        self._publish()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where widgets cannot run, as on GitHub, the map and the findings still show."""
        run = CellRun.current()
        self._shelf.bring_back()
        if run.cell is not None:
            self._take_over(run)
        if not self._was_shown:
            self._was_shown = True
            self._take_up(run.kept)
        if run.is_unattended:
            self._status.wait()
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options) | {_MARK: {}}
        if (report := self.report) is not None and not self._status.busy and self._status.error is None:
            return bundle | {"text/html": report._repr_html_(), "text/plain": f"{report.source}: {report.verdict}"}
        return bundle | {"text/plain": "Inspector is live. Run the notebook to use it."}

    def _take_over(self, run: CellRun) -> None:
        """Become the cell's inspector. The one from its last run is put away, unless some cell still shows it."""
        last, SHOWN[run.cell], self._shown_in_run = SHOWN.get(run.cell), self, run.id
        if last is not None and last._shown_in_run != run.id and last not in SHOWN.values():
            last._shelf.put_away()

    def _take_up(self, kept: Kept) -> None:
        """Go back to the cell's view if its code is run again unchanged. That code has had what it asked for by now."""
        if kept.problem is not None:
            self._keeper.leave_alone(kept)
        elif self._keeper.applies(kept):
            self._restore(kept, is_from_last_run=True)

    def _follow(self, changed: set[str]) -> None:
        if changed & {"checkpoint", "original"}:
            self._keeper.absent_original = None
        if "checkpoint" in changed:
            self._notes.dismiss()
        if changed & {"checkpoint", "report"}:
            self._show_state()
        else:
            self._publish()
        self._tabs.selected_index = TABS.index(self._selection.tab)

    def _show_state(self) -> None:
        """The last verdict and its tabs are dimmed while another source opens, and hidden if it does not."""
        checkpoint, report, status = self._selection.checkpoint, self._selection.report, self._status
        is_open = checkpoint is not None and status.error is None
        (self.add_class if status.busy else self.remove_class)("mi-opening")
        show_if(self._tabs, is_open)
        show_if(self._notes, is_open)
        if is_open:
            self._header.html = fragment("header", checkpoint=checkpoint, report=report, live=True)
        else:
            is_kept = self._keeper.awaited is not None and status.error is not None
            self._header.html = fragment("not_open", last=checkpoint, is_kept=is_kept)
        if is_open and not status.busy:
            self._source.show(address_of(checkpoint))
            self._keeper.count_report()
        self._publish()

    def _publish(self) -> None:
        self._keeper.publish(has_failed=self._status.error is not None, is_opening=self._status.busy)
