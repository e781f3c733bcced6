"""The Trace panel's inputs, and the call that they stand for."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from moe_inspector_widgets.controls import Controls, dropdown, show_if
from moe_inspector_widgets.linked import (
    Linked,
    choose_measure,
    device_dropdown,
    measure_options,
    measured,
    recipe_dropdown,
)
from moe_inspector_widgets.original import OriginalBox
from moe_inspector_widgets.paths import typed_source
from moe_inspector_widgets.selection import Selection

ALONE = "alone"


class TraceInputs(Controls):
    """What to trace, and on which text. It traces the model by itself until some tab is asked for a comparison."""

    def __init__(
        self, selection: Selection, original: OriginalBox, run: ipywidgets.Button, on_change: Callable[[], None]
    ) -> None:
        self._selection = selection
        selection.watch(lambda _: self._arrange())
        modes = [("by itself", ALONE), *measure_options()]
        self.mode = Linked(
            selection, "Trace", modes, lambda: ALONE if selection.trace_alone else measured(selection), self._set
        )
        self.original, self.recipe, self.device = original, recipe_dropdown(selection), device_dropdown(selection)
        self.quantize = dropdown("Quantize", [("the experts", "experts"), ("also attention and dense MLPs", "all")])
        self.keep_by = dropdown("Keep layers by", [("added error", "error"), ("KL (slow)", "kl")])
        self.text = ipywidgets.Textarea(
            description="Text", placeholder="optional: your own, in place of ours", rows=1, layout={"flex": "3 1 45%"}
        )
        self.tokens = ipywidgets.IntText(256, description="Tokens", step=64, layout={"width": "130px"})
        self.tokenizer = ipywidgets.Text(
            description="Tokenizer", placeholder="optional: a folder or Hub id", layout={"flex": "1 1 260px"}
        )
        texts, options = (self.text, self.tokens, self.tokenizer), (self.quantize, self.keep_by)
        super().__init__(*texts, *options, on_change=on_change)
        rows = (texts, (self.mode, original, self.recipe, *options, self.device, run))
        self.children = [ipywidgets.HBox(row, _dom_classes=["mi-controls"], layout={"width": "100%"}) for row in rows]
        self._arrange()

    @property
    def compares(self) -> bool:
        return self._selection.compares and not self._selection.trace_alone

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `moe_inspector.trace` that decide its result."""
        text, measure = self.text.value, {} if self._selection.trace_alone else self._selection.measure.arguments
        if "to" in measure:
            measure |= {"quantize": self.quantize.value, "keep_by": self.keep_by.value}
        tokenizer = typed_source(self.tokenizer.value) or None
        return measure | {"text": text if text.strip() else None, "tokens": self.tokens.value, "tokenizer": tokenizer}

    def _set(self, mode: str) -> None:
        if mode != ALONE:
            choose_measure(self._selection, mode)
        self._selection.update(trace_alone=mode == ALONE)

    def _arrange(self) -> None:
        arguments = self.arguments
        show_if(self.original, self.compares)
        for name in ("recipe", "quantize", "keep_by"):
            show_if(getattr(self, name), name in arguments)
