"""The base class of the panels, with or without a checkpoint."""

from typing import Any

import ipywidgets

from moe_inspector_widgets.status import Status, wait_for_all


class LivePanel(ipywidgets.VBox):
    """A panel's box, with a status line for its progress and errors."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=["mi-panel"])
        self._status = Status()

    def wait(self) -> None:
        """Block until the panel's background work is done."""
        wait_for_all(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where widgets cannot run, as on GitHub, say what would be here."""
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)
        return bundle | {"text/plain": f"{type(self).__name__} is live. Run the notebook to use it."}
