"""A slider with a name. That of ipywidgets tells a screen reader neither its label nor what it reads."""

import anywidget
import traitlets

from moe_inspector_widgets.scripts import module


class Slider(anywidget.AnyWidget):
    """Chooses one of `readings`, whose index is `value`."""

    _esm = module("slider.js")
    label = traitlets.Unicode().tag(sync=True)
    readings = traitlets.List(traitlets.Unicode()).tag(sync=True)
    value = traitlets.Int().tag(sync=True)

    def __init__(self, label: str, readings: list[str]) -> None:
        super().__init__(label=label, readings=readings, _dom_classes=["mi-slider"])
