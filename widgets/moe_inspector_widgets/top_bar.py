"""The row above the verdict: where the checkpoint comes from, and the Python that shows the same view."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import traitlets

from moe_inspector.render.base.html import fragment
from moe_inspector.sources.bundled import SAMPLE_PREFIX, SAMPLES_WITH_WEIGHTS, sample_names, sample_note
from moe_inspector_widgets.entry import EntryBox
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.scripts import module
from moe_inspector_widgets.view import View, python_for


class SourceBar(ipywidgets.HBox):
    """The Source box and the list of samples. `on_open` gets what was typed or chosen."""

    def __init__(self, on_open: Callable[[str], None]) -> None:
        example = "a folder, a file, or a Hub id such as ibm-granite/granite-3.1-1b-a400m-instruct"
        self.box: EntryBox = EntryBox("Source", "Open", lambda: on_open(self.box.value), placeholder=example)
        self._samples = _SampleList(on_open)
        super().__init__([self.box, self._samples], _dom_classes=["mi-source"])

    def show(self, address: str | None) -> None:
        self.box.value = self._samples.value = address or ""


class _SampleList(Markup):
    """Each sample under a heading that says what it shows, which a stock dropdown has no place for."""

    _esm = module("markup.js", "top_bar.js", render="renderSamples")
    value = traitlets.Unicode().tag(sync=True)

    def __init__(self, on_open: Callable[[str], None]) -> None:
        super().__init__(open=on_open)
        names = sorted(sample_names(), key=lambda name: name not in SAMPLES_WITH_WEIGHTS)
        samples = {name: sample_note(name).split(". ")[0].removesuffix(".") for name in names}
        self.html = fragment("samples", samples=samples, prefix=SAMPLE_PREFIX)


class ViewButton(Markup):
    """Offers the Python for the view on show, and tells the page what to keep with the notebook."""

    _esm = module("markup.js", "top_bar.js", render="renderViewButton")
    kept = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        super().__init__("mi-view", python=lambda _: self._toggle())
        self._view: View | None = None
        self._is_open = self._lacks_original = False

    def show(self, view: View | None, *, lacks_original: bool) -> None:
        self._view, self._lacks_original = view, lacks_original
        python = python_for(view) if view and view.source and self._is_open else None
        shown = fragment("view_button", is_open=self._is_open, python=python, lacks_original=lacks_original)
        self.html = shown if view else ""

    def keep(self, inspector_id: str, record: dict[str, Any], reports: int) -> None:
        """`reports` counts those shown so far. When it changes, the page asks for the new one, to save it too."""
        self.kept = {"inspector": inspector_id, "record": record, "reports": reports}

    def keep_nothing(self) -> None:
        """Have the page leave the cell's metadata as it is."""
        self.kept = {}

    def _toggle(self) -> None:
        self._is_open = not self._is_open
        self.show(self._view, lacks_original=self._lacks_original)
