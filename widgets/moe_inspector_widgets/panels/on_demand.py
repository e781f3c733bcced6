"""The base class of the panels that read much of a checkpoint, and so wait for Run."""

from typing import ClassVar

from moe_inspector.model import UsageError
from moe_inspector.render.base.html import note_html
from moe_inspector_widgets.controls import button, dim
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.original import OriginalBox
from moe_inspector_widgets.panels.panel import Panel
from moe_inspector_widgets.selection import MEASURE, NAME_THE_ORIGINAL

_ELSEWHERE = "Open the sample tiny-moe, a folder, or a Hub id such as ibm-granite/granite-3.1-1b-a400m-instruct."
_STALE = "The result below is for other settings. Press Run to measure with these."


class OnDemandPanel(Panel):
    """Keeps its result until the next Run, and dims it for as long as the inputs ask another question."""

    ready: ClassVar[str]
    """What Run would do."""
    needs_weights: ClassVar[str]

    @property
    def _shown(self) -> object:
        """The result, without asking whether a newer one has arrived."""
        raise NotImplementedError

    @property
    def _question(self) -> object:
        """All that decides the result, as the inputs stand."""
        raise NotImplementedError

    @property
    def _compares(self) -> bool:
        return self._selection.compares

    def _ask(self) -> None:
        """Start the work. With its result, set `_answered` to the question."""
        raise NotImplementedError

    def _cost(self) -> str:
        return ""

    def _build_runner(self) -> None:
        guard = self._status.guard
        self._answered: object = None
        self._is_comparing = False
        self._original: OriginalBox = OriginalBox(self._selection, self._status, guard(self._open_original))
        self._run = button("Run", guard(self._start), button_style="primary")
        self._hint = Markup("mi-status")

    def _open_original(self) -> None:
        self._is_comparing = False
        self._original.resolve()

    def _run_again(self) -> None:
        self._run.click()

    def _start(self) -> None:
        def compare() -> None:
            if self._selection.original is None:
                raise UsageError(NAME_THE_ORIGINAL)
            self._ask()
            self._is_comparing = True

        self._is_comparing = False
        self._original.resolve(compare) if self._compares else self._ask()

    def _follow(self, changed: set[str]) -> None:
        if "original" in changed and self._is_comparing and self._status.busy:
            self._status.cancel(note="Stopped, since the original has changed.")
        elif changed & {"backend", *MEASURE}:
            self._change_inputs()
        super()._follow(changed)

    def _change_inputs(self) -> None:
        if not self._status.busy:
            self._status.cancel(note="")  # An error was about the last inputs.
        self._show_state()

    def _dim_while_busy(self, _change: object) -> None:
        self._show_state()

    def _show_state(self) -> None:
        checkpoint, is_busy = self._selection.checkpoint, self._status.busy
        has_weights = checkpoint is not None and checkpoint.has_weights
        is_other = self._question != self._answered or (self._compares and not self._original.is_current)
        is_stale = self._shown is not None and is_other
        self._run.disabled = not has_weights
        dim(is_stale or is_busy, self)
        note = _STALE if is_stale else self.ready if self._shown is None else ""
        note = f"{note} {self._cost()}" if note else ""
        note = note if has_weights else f"This source holds no weights, {self.needs_weights}. {_ELSEWHERE}"
        note = "" if is_busy or self._status.error else note.strip()
        self._hint.html = note_html(note)
