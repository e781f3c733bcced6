"""Closes the widgets of an inspector that its cell no longer shows, and opens them again if it is wanted.

A page that loads fetches every open widget of the kernel, and one by one if the kernel is slow to answer. An inspector
has about 500, so each run of its cell would add many seconds to that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ipywidgets

from moe_inspector.render.base.html import fragment
from moe_inspector_widgets.markup import Markup


class _PutAway(NamedTuple):
    children: tuple[ipywidgets.Widget, ...]
    closed: list[ipywidgets.Widget]


class Shelf:
    """Holds the contents of a box while they are off the page. The box stays open, since a program may have it.

    No widget outside the box may refer to one inside: ipywidgets could not send its state to any new page.
    """

    def __init__(self, box: ipywidgets.Box) -> None:
        self._box = box
        self._held: _PutAway | None = None

    def put_away(self) -> None:
        if self._held is None:
            notice = Markup(back=lambda _: self.bring_back())
            notice.html = fragment("put_away")
            children = self._box.children
            self._held = _PutAway(children, self._replace_children(notice))

    def bring_back(self) -> None:
        if (held := self._held) is not None:
            self._held = None
            for widget in held.closed:
                widget.open()
            self._replace_children(*held.children)

    def _replace_children(self, *children: ipywidgets.Widget) -> list[ipywidgets.Widget]:
        """Close the widgets that are replaced, and return them in an order in which they can be opened."""
        replaced = list(_innermost_first(self._box.children))
        self._box.children = children
        for widget in reversed(replaced):
            widget.close()
        return replaced


def _innermost_first(value: object) -> Iterator[ipywidgets.Widget]:
    """The widgets in a value, each after its children, its layout and its style."""
    if isinstance(value, tuple):
        for each in value:
            yield from _innermost_first(each)
    elif isinstance(value, ipywidgets.Widget):
        yield from _innermost_first(tuple(getattr(value, key) for key in value.keys))
        yield value
