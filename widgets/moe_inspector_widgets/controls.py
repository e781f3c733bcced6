"""Inputs that several panels use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets

from moe_inspector import Checkpoint, Module
from moe_inspector.model import Group
from moe_inspector.model.printable import printable
from moe_inspector.render.base.maps import ROLES, Layer
from moe_inspector_widgets.selection import one_of


def box(kind: type[ipywidgets.Box], classes: str, *children: ipywidgets.Widget) -> ipywidgets.Box:
    """A box of this kind, with the CSS classes that `classes` lists between spaces."""
    return kind(children, _dom_classes=classes.split())


def row(*children: ipywidgets.Widget) -> ipywidgets.HBox:
    return box(ipywidgets.HBox, "mi-row", *children)


def column(classes: str, *children: ipywidgets.Widget) -> ipywidgets.VBox:
    return box(ipywidgets.VBox, f"mi-column {classes}", *children)


def dropdown(description: str, options: Sequence[Any] = (), **settings: Any) -> ipywidgets.Dropdown:
    return ipywidgets.Dropdown(description=description, options=options, layout={"width": "auto"}, **settings)


def checkbox(description: str) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(description=description, indent=False, layout={"width": "auto"})


def button(description: str, on_click: Callable[[], None], **settings: Any) -> ipywidgets.Button:
    made = ipywidgets.Button(description=description, layout={"width": "auto"}, **settings)
    made.on_click(lambda _: on_click())
    return made


def show_if(widget: ipywidgets.Widget, is_shown: object) -> None:
    widget.layout.display = None if is_shown else "none"


def dim(is_stale: bool, *boxes: ipywidgets.Box) -> None:
    """Make what these boxes show look stale, or current again. Their inputs and status lines stay as they are."""
    for each in boxes:
        (each.add_class if is_stale else each.remove_class)("mi-stale")


def on_enter(text: ipywidgets.Text, callback: Callable[[], None]) -> None:
    """Call back when Enter is pressed in the box, whether or not its text has changed."""
    text.on_msg(lambda _widget, message, _buffers: callback() if message.get("event") == "submit" else None)


class Controls(ipywidgets.HBox):
    """A row of inputs that reports the user's changes, and not those that code makes."""

    def __init__(self, *inputs: ipywidgets.Widget, on_change: Callable[[], None]) -> None:
        super().__init__(inputs, _dom_classes=["mi-controls"])
        self._quiet = False
        for control in inputs:
            control.observe(lambda _: None if self._quiet else on_change(), "value")

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """A context in which changes to the inputs do not call `on_change`."""
        self._quiet = True
        try:
            yield
        finally:
            self._quiet = False


class ModulePicker(Controls):
    """The inputs for layer, module and expert, with which the user picks one matrix."""

    def __init__(self, on_pick: Callable[[Module], None]) -> None:
        self._layer, self._kind = dropdown("Layer"), dropdown("Module")
        self._expert = ipywidgets.BoundedIntText(description="Expert", layout={"width": "125px"})
        self._matrices: dict[Layer, dict[str, list[Group]]] = {}
        self._checkpoint: Checkpoint | None = None
        super().__init__(self._layer, self._kind, self._expert, on_change=lambda: on_pick(self._picked()))

    def show(self, checkpoint: Checkpoint, module: Module) -> None:
        """Fill the inputs from a checkpoint and set them to this module, without calling `on_pick`."""
        with self.quietly():
            if checkpoint is not self._checkpoint:
                self._checkpoint, self._matrices = checkpoint, _matrices(checkpoint)
                self._layer.options = [(str(layer).removeprefix("layer "), layer) for layer in self._matrices]
            kinds = self._matrices.get(Layer.of(module), {})
            if _kind(module) not in kinds:  # Such as the embedding, which is in no layer.
                self._layer.value, self._kind.options, self._expert.layout.display = None, [], "none"
                return
            self._layer.value = Layer.of(module)
            self._kind.options = list(kinds)
            self._kind.value = _kind(module)
            show_if(self._expert, module.expert is not None)
            self._expert.max = max(g.ids[-1] if g.ids else (g.experts or 1) - 1 for g in kinds[_kind(module)])
            self._expert.value = module.expert or 0

    def _picked(self) -> Module:
        kinds, expert = self._matrices[self._layer.value], self._expert.value
        groups = kinds.get(self._kind.value) or next(iter(kinds.values()))
        return one_of(next((group for group in groups if expert in group.ids), groups[0]), expert)


def _kind(module: Module) -> str:
    return printable(f"{ROLES.get(module.role, module.role)}: {module.leaf}")


def _matrices(checkpoint: Checkpoint) -> dict[Layer, dict[str, list[Group]]]:
    found: dict[Layer, dict[str, list[Group]]] = {}
    for group in checkpoint.groups:
        if group.is_matrix and group.layer is not None and group.in_language_model:
            found.setdefault(Layer.of(group), {}).setdefault(_kind(group), []).append(group)
    return found
