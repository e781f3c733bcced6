"""Closes the widgets of an inspector that its cell no longer shows, and opens them again if it is wanted.

A page that loads fetches every open widget of the kernel, and one by one if the kernel is slow to answer. An inspector
has about 500, so each run of its cell would add many seconds to that.
"""

from collections.abc import Iterator

import ipywidgets

from moe_inspector.render.base.html import fragment
from moe_inspector_widgets.markup import Markup


class Shelf:
    """Holds the contents of a box while they are off the page. The box stays open, since a program may have it.

    Only the children that the box has now are ever closed, with all that is in them. No widget elsewhere may refer to
    one of those: ipywidgets could not send its state to any new page.
    """

    def __init__(self, box: ipywidgets.Box) -> None:
        self._box, self._own = box, box.children
        self._held: tuple[ipywidgets.Widget, ...] = ()
        self._notice: Markup | None = None

    def put_away(self) -> None:
        if self._notice is None:
            self._notice = Markup(back=lambda _: self.bring_back())
            self._notice.html = fragment("put_away")
            self._held, self._box.children = self._box.children, (self._notice,)
            _close(self._own)

    def bring_back(self) -> None:
        if (notice := self._notice) is not None:
            self._notice = None
            for widget in _innermost_first(self._own):
                widget.open()
            self._box.children = self._held
            _close(notice)


def _close(value: object) -> None:
    for widget in reversed(list(_innermost_first(value))):
        widget.close()


def _innermost_first(value: object) -> Iterator[ipywidgets.Widget]:
    """The widgets in a value, each after its children, its layout and its style."""
    if isinstance(value, tuple):
        for each in value:
            yield from _innermost_first(each)
    elif isinstance(value, ipywidgets.Widget):
        yield from _innermost_first(tuple(getattr(value, key) for key in value.keys))
        yield value
