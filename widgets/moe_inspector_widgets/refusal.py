"""How a panel that cannot be made says why."""

from collections.abc import Iterator
from contextlib import contextmanager

from moe_inspector.model import Error


@contextmanager
def refusing_in_one_line() -> Iterator[None]:
    """Our errors are still raised, so a program can catch them, but a notebook shows the message with no traceback."""
    try:
        yield
    except Error as error:
        lines = [f"{type(error).__name__}: {error}"]
        vars(error)["_render_traceback_"] = lambda: lines
        raise
