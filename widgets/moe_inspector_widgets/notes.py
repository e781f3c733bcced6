"""The lines under the verdict that say how the view on show differs from the one that was asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from moe_inspector.render.base.html import fragment
from moe_inspector_widgets.markup import Markup


@dataclass(frozen=True)
class Notes:
    problem: str | None = None
    """Why the view that the cell keeps cannot be read. That view is not overwritten until the user says so."""
    is_from_last_run: bool = False
    was_pasted: bool = False
    left_out: dict[str, str] = field(default_factory=dict)
    measured: tuple[str, ...] = ()


class NotesLine(Markup):
    def __init__(self, **actions: Callable[[str], None]) -> None:
        super().__init__(dismiss=lambda _: self.dismiss(), **actions)
        self.notes = Notes()

    def update(self, **changes: Any) -> None:
        self.notes = replace(self.notes, **changes)
        self.html = fragment("view_notes", notes=self.notes).strip()

    def still_missing(self, on_show: tuple[str, ...]) -> tuple[str, ...]:
        """The results that the kept view had, and that have not been run again."""
        return tuple(name for name in self.notes.measured if name not in on_show)

    def dismiss(self) -> None:
        self.update(**vars(Notes(problem=self.notes.problem)))
