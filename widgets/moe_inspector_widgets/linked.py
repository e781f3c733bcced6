"""The inputs for what the tabs share. Each shows the selection and changes it, and keeps nothing of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import ipywidgets

from moe_inspector.model.errors import BackendUnavailable, KernelUnavailable
from moe_inspector.model.printable import printable
from moe_inspector_widgets.selection import RECIPE_NAMES, TARGET_FORMATS, Selection, takes_recipe

AGAINST = "against"
_DEVICES = {"auto": "best available", "cpu": "CPU", "gpu": "GPU", "reference": "reference (torch)"}


class Linked(ipywidgets.Dropdown):
    """Shows what `read` gives after each change of the selection, and hands the user's choice to `write`."""

    def __init__(
        self,
        selection: Selection,
        description: str,
        options: Sequence[tuple[str, Any]],
        read: Callable[[], Any],
        write: Callable[[Any], None],
    ) -> None:
        super().__init__(description=description, options=options, layout={"width": "auto"})
        self._read, self._is_showing = read, False
        self.show()
        self.observe(lambda change: None if self._is_showing else write(change.new), "value")
        selection.watch(lambda _: self.show())

    def show(self) -> None:
        value, self._is_showing = self._read(), True
        try:
            if value not in dict(self.options).values():
                self.options: Any = [*self.options, (printable(value), value)]
            self.value = value
        finally:
            self._is_showing = False


def measure_options() -> list[tuple[str, str]]:
    return [*((f"requant to {name}", name) for name in TARGET_FORMATS), ("against the original", AGAINST)]


def measured(selection: Selection) -> str:
    return AGAINST if selection.compares else selection.to


def choose_measure(selection: Selection, choice: str) -> None:
    selection.update(compares=choice == AGAINST, to=selection.to if choice == AGAINST else choice)


def measure_dropdown(selection: Selection) -> Linked:
    """A format to requantize to, or the comparison with the original."""
    return Linked(
        selection, "Measure", measure_options(), lambda: measured(selection), lambda new: choose_measure(selection, new)
    )


def format_dropdown(selection: Selection, description: str) -> Linked:
    options = [(name, name) for name in TARGET_FORMATS]
    return Linked(selection, description, options, lambda: selection.to, lambda new: choose_measure(selection, new))


def recipe_dropdown(selection: Selection) -> Linked:
    options = [(name, name) for name in RECIPE_NAMES]
    return Linked(selection, "Recipe", options, lambda: selection.recipe, lambda new: selection.update(recipe=new))


def device_dropdown(selection: Selection) -> Linked:
    options = [(words, name) for name, words in _DEVICES.items() if name != "gpu" or find_spec("triton")]
    return Linked(selection, "Device", options, lambda: selection.backend, lambda new: selection.update(backend=new))


def uses_recipe(selection: Selection) -> bool:
    return not selection.compares and takes_recipe(selection.to)


@contextmanager
def naming_the_device() -> Iterator[None]:
    """Say of a kernel that cannot run what to change on the screen, which has no backend argument."""
    try:
        yield
    except KernelUnavailable as error:
        chosen, instead = _DEVICES[error.backend], _DEVICES[error.instead]
        raise BackendUnavailable(f"The {chosen} cannot be used: {error.reason}. Set Device to {instead}.") from error
