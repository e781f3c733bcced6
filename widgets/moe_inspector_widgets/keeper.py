"""Decides which view an inspector's cell keeps, so that a view that did not open whole is not lost."""

from msgspec import structs

from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector_widgets.keeping import Kept, encode
from moe_inspector_widgets.notes import Notes, NotesLine
from moe_inspector_widgets.opening import Request
from moe_inspector_widgets.selection import Selection
from moe_inspector_widgets.top_bar import ViewButton
from moe_inspector_widgets.view import View, address_of, view_of


class Keeper:
    """Turns a kept view into what to open, and what is on show into the view to keep."""

    def __init__(self, inspector_id: str, selection: Selection, notes: NotesLine, button: ViewButton) -> None:
        self._inspector_id, self._selection, self._notes, self._button = inspector_id, selection, notes, button
        self.call: str | None = None
        """The digest of what the cell's code asked for."""
        self.awaited: View | None = None
        """The kept view, until it has opened or the user has turned to another. It is not overwritten meanwhile."""
        self.absent_original: str | None = None
        """An original that the view names, and that could not be opened."""
        self._last_with_address: View | None = None
        self._reports_shown = 0

    def view(self) -> View | None:
        """The view on show, with what the kept one had and this one still lacks."""
        if self._selection.checkpoint is None:
            return None
        view = view_of(self._selection)
        measured = view.measured + self._notes.still_missing(view.measured)
        return structs.replace(view, original=self.absent_original or view.original, measured=measured)

    def applies(self, kept: Kept) -> bool:
        """Whether the same code kept this view, and it is another than the one on show."""
        is_same_code = self.call is not None and kept.call == self.call
        return bool(is_same_code and kept.view and kept.view.source and kept.view != self.view())

    def leave_alone(self, kept: Kept) -> None:
        """Stop writing over what the cell keeps, and say why it cannot be read if that is so."""
        self._notes.update(problem=kept.problem)
        self._button.keep_nothing()

    def way_back(self, kept: Kept, *, is_from_last_run: bool) -> tuple[Request, Notes]:
        """What to open for a kept view, and what to say about it once it is open."""
        self.leave_alone(kept)
        view, checkpoint = kept.view or View(), self._selection.checkpoint
        was_pasted = view.was_pasted or view.source is None
        notes = Notes(is_from_last_run=is_from_last_run, was_pasted=was_pasted, measured=view.measured)
        if view.source is None:
            return Request(View(source=DEFAULT_SAMPLE, tab="Triage")), notes
        self._last_with_address = view
        return Request(view, checkpoint if view.source == address_of(checkpoint) else None), notes

    def count_report(self) -> None:
        """A report is on show, so nothing is awaited any longer."""
        self.awaited = None
        self._reports_shown += 1

    def publish(self, *, has_failed: bool, is_opening: bool) -> None:
        """Offer the view as Python and, unless something is in its way, have the page keep it."""
        view = None if has_failed else self.view()
        original = self._selection.original
        self._button.show(view, lacks_original=original is not None and address_of(original) is None)
        if self._notes.notes.measured:
            self._notes.update(measured=self._notes.still_missing(view_of(self._selection).measured))
        if view is not None and not is_opening and self._notes.notes.problem is None:
            self._keep(view)

    def _keep(self, view: View) -> None:
        """A checkpoint that could not be opened again does not take the place of one that could."""
        if view.source is not None:
            self._last_with_address = view
        elif self._last_with_address is not None:
            view = structs.replace(self._last_with_address, was_pasted=True)
        self._button.keep(self._inspector_id, encode(view, self.call), self._reports_shown)
