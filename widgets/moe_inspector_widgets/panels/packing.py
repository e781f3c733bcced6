import ipywidgets

from moe_inspector_widgets.controls import Controls, dropdown, show_if
from moe_inspector_widgets.markup import Markup
from moe_inspector_widgets.panels.lesson import LessonPanel
from moe_inspector_widgets.plot import Plot
from moe_inspector_widgets.slider import Slider


class PackingPanel(LessonPanel):
    """Shows where each code sits in a nibble pair, in a GPTQ or an AWQ word, and in Marlin's order."""

    def __init__(self) -> None:
        super().__init__("moe_inspector.render.studies.packing")

    def _build(self) -> list[ipywidgets.Widget]:
        guard = self._status.guard
        self._picked = 1
        self._positions: list[list[int]] = []
        self._packing = dropdown("Layout", ["Nibbles, GPTQ and AWQ", "Marlin"])
        self._codes = ipywidgets.Text("9 3 12 7 0 14 5 10", description="Codes", continuous_update=False)
        self._bits = dropdown("Bits", [2, 3, 4, 5, 6, 8], value=4)
        self._word = Slider("Word", ["0"])
        self._bits.layout.display = self._word.layout.display = "none"
        self._controls = Controls(self._packing, self._codes, self._bits, self._word, on_change=self._redraw)
        self._words, self._slab = Markup(pick=guard(self._pick)), Plot("mi-slab", on_click=guard(self._click_slab))
        return [self._controls, self._status, self._slab, self._words]

    def _pick(self, index: str) -> None:
        self._picked = int(index)
        self._redraw()

    def _click_slab(self, x: int, y: int) -> None:
        self._word.value = self._positions[y][x] * self._bits.value // 32

    def _draw(self) -> None:
        is_marlin = self._packing.value == "Marlin"
        show_if(self._codes, not is_marlin)
        show_if(self._bits, is_marlin)
        show_if(self._word, is_marlin)
        try:
            self._draw_marlin() if is_marlin else self._draw_words()
        except Exception:
            self._words.html = ""
            self._slab.show(None)
            raise

    def _draw_words(self) -> None:
        from moe_inspector.render.studies.packing import words_view
        from moe_inspector.studies.packing import parse_codes

        self._slab.show(None)
        self._words.html = words_view(parse_codes(self._codes.value), self._picked)

    def _draw_marlin(self) -> None:
        from moe_inspector.codecs.stored_forms.marlin import SLAB
        from moe_inspector.render.figures.marlin import slab_figure
        from moe_inspector.render.studies.packing import marlin_view
        from moe_inspector.studies.packing import marlin_word

        with self._controls.quietly():
            self._word.readings = [str(index) for index in range(SLAB * self._bits.value // 32)]
            self._word.value = min(self._word.value, len(self._word.readings) - 1)
        word = marlin_word(self._bits.value, self._word.value)
        self._positions, self._words.html = word.positions, marlin_view(word)
        self._slab.show(slab_figure(word))
