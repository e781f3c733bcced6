import io
from typing import ClassVar, NamedTuple

import ipywidgets

from moe_inspector import Checkpoint, Explanation, Report, api
from moe_inspector.model import Progress, require_type
from moe_inspector.render.base.html import fragment
from moe_inspector.sources.bundled import DEFAULT_SAMPLE
from moe_inspector.sources.opening import open_pasted
from moe_inspector.triage.logs.cleaning import read_text
from moe_inspector_widgets.controls import Controls, checkbox, column, dim, row
from moe_inspector_widgets.entry import PasteBox
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.panel import Panel, PanelSource

_PASTED = "pasted"


class _Log(NamedTuple):
    data: bytes
    file: str | None
    """The name of the file, unless it was pasted."""


class TriagePanel(Panel):
    """Explains a pasted log, config or snapshot, and drafts a reply. `log` is the text to start with.

    The answer is about what came last. Once another checkpoint is open, the log is kept, and offered for that one.
    """

    title = "Triage"
    follows: ClassVar = {"report"}

    def __init__(self, source: PanelSource = DEFAULT_SAMPLE, *, log: str = "") -> None:
        require_type("log", log, str | bytes, "the text of a log")
        super().__init__(source)
        if text := (log if isinstance(log, str) else "".join(read_text(io.BytesIO(log)))).strip():
            self._start_with(text)

    def _build(self) -> list[ipywidgets.Widget]:
        guard = self._status.guard
        self._log: _Log | None = None
        self._is_about_log = False
        self._taken_text = ""
        self._report_of_log: Report | None = None
        self._paste = PasteBox(
            "Log, config or snapshot",
            "Explain",
            guard(self._take_text),
            guard(self._take),
            placeholder="Paste a log or a traceback, with its launch command if you have it. "
            "Or paste a config.json or a snapshot, to open it. You can also drop a file here.",
            lines=3,
            is_primary=True,
            upload_verb="Upload a file",
        )
        self._paste.observe(self._dim_while_busy, "value")
        self._is_about_it = checkbox("The log is about the open checkpoint")
        self._is_about_it.value = True
        self._controls = Controls(self._is_about_it, on_change=guard(self._explain_again))
        self._subject = Markup(explain=guard(self._explain_against_checkpoint))
        self._causes = Markup("mi-scrolls", "mi-causes", mark=guard(self._mark), tab=guard(self._open_tab))
        self._reply = Markup()
        answers = column("mi-main mi-bounded", self._paste, self._controls, self._status, self._subject, self._causes)
        self._columns = answers, column("mi-aside", self._reply)
        return [row(*self._columns)]

    def _start_with(self, text: str) -> None:
        self._paste.value = self._taken_text = text
        self._log = _Log(text.encode(errors="replace"), None)
        self._explain()

    def _follow(self, changed: set[str]) -> None:
        if "checkpoint" in changed:
            self._is_about_log, self._report_of_log = False, None
        super()._follow(changed)

    def _draw(self, checkpoint: Checkpoint, report: Report) -> None:
        if not self._is_about_log:
            self._subject.html = fragment("subject", log=self._log, is_about_log=False, source=checkpoint.source)
            self._causes.html = self._finding_cards(report, live=False)
            self._reply.html = fragment("reply", reply=report.to_markdown())
            self._dim_while_busy(None)

    def _dim_while_busy(self, _change: object) -> None:
        """Dim the answer while the next is made, and while the box holds a text that it is not about."""
        is_stale = self._status.busy or self._paste.value.strip() != self._taken_text
        dim(is_stale, *self._columns)

    def _take_text(self) -> None:
        if text := self._paste.value.strip():
            self._take(text.encode(errors="replace"), None)
        elif self._log is not None and self._log.file:
            self._explain()
        else:
            self._log, self._is_about_log, self._taken_text = None, False, ""
            self._select(None)
            self._redraw()
            self._status.cancel(note="Paste a log, a config or a snapshot first, or upload one.")

    def _take(self, data: bytes, file: str | None) -> None:
        """A config or a snapshot is opened, and any other text is explained."""

        def work(_progress: Progress) -> tuple[Checkpoint, Report] | None:
            if (contents := open_pasted(data, file or _PASTED)) is None:
                return None
            return (checkpoint := Checkpoint(contents)), api.check(checkpoint)

        def then(opened: tuple[Checkpoint, Report] | None) -> None:
            if opened or file:
                self._paste.value = ""
            self._taken_text = "" if opened or file else data.decode()
            if opened:
                self._selection.load(*opened)
            else:
                self._log = _Log(data, file)
                self._explain()

        self._status.run(f"Reading {file or 'the text'}", work, then, otherwise=self._show_nothing)

    def _explain_again(self) -> None:
        if self._is_about_log:
            self._explain()

    def _explain_against_checkpoint(self, _value: str) -> None:
        with self._controls.quietly():
            self._is_about_it.value = True
        self._explain()

    def _explain(self) -> None:
        log, values = self._log, self._selection.value_findings
        checkpoint = self._selection.checkpoint if self._is_about_it.value else None
        if log is None:
            return

        def work(_progress: Progress) -> tuple[Explanation, Report | None]:
            found = api.explain(io.BytesIO(log.data), checkpoint)
            if checkpoint and found.report and values:
                return found, api.report_on(checkpoint, found.report.target, values)
            return found, found.report

        def show(explained: tuple[Explanation, Report | None]) -> None:
            explanation, report = explained
            self._subject.html = fragment(
                "subject", log=log, is_about_log=True, source=checkpoint and checkpoint.source
            )
            self._causes.html = fragment("explanation", explanation=explanation, linked=not self._alone)
            self._reply.html = fragment("reply", reply=explanation.to_markdown())
            self._select(report)

        self._is_about_log = True
        self._status.run("Explaining", work, show, otherwise=self._show_nothing)

    def _show_nothing(self) -> None:
        self._is_about_log = True  # So that the checkpoint's findings do not pass for the answer.
        self._subject.html = self._causes.html = self._reply.html = ""
        self._select(None)

    def _select(self, report: Report | None) -> None:
        """Make the log's launch the selection's. Without one, take back that of the last log."""
        selection, last, self._report_of_log = self._selection, self._report_of_log, report
        if report is None and last is not None and last.target is selection.target and selection.checkpoint:
            report = api.report_on(selection.checkpoint, None, selection.value_findings)
        if report is not None:
            selection.update(report=report, finding=None)

    def _open_tab(self, title: str) -> None:
        """A cause's buttons are about the log's launch, even if another has been chosen since."""
        selection, report = self._selection, self._report_of_log
        if report is not None and report.target != selection.target:
            selection.set_target(report.target)
        selection.open_tab(title)

    def _mark(self, rule: str) -> None:
        self._open_tab("Map")
        report = self._selection.report
        if finding := next((finding for finding in (report.findings if report else ()) if finding.rule == rule), None):
            self._selection.pick_finding(finding)
