"""Checks a reader's answer to a question in a notebook."""

from collections.abc import Sequence
from typing import Any

from moe_inspector.model import UsageError


class Exercise:
    """A question whose right answer was computed, and is not shown until the reader has found it.

    `expected` is a number, a word, a list of them in order, or a set in any order. A number may be off by the share
    `tolerance`. A wrong answer gets the hint that `mistakes` pairs it with, or else `hint`. A right one gets `why`.
    """

    def __init__(
        self,
        expected: Any,
        *,
        hint: str,
        why: str = "",
        mistakes: Sequence[tuple[Any, str]] = (),
        tolerance: float = 1e-6,
    ) -> None:
        self._expected = _plain(expected)
        if not _kind_of(self._expected):
            raise UsageError(f"The expected answer must be a number, a word, a list or a set, not {expected!r}.")
        self._mistakes = [(_plain(wrong), words) for wrong, words in mistakes]
        self._hint, self._why, self._tolerance = hint, why, tolerance

    def check(self, answer: Any = ...) -> None:
        """Print whether the answer is right, and a hint if it is not. `...` stands for no answer yet."""
        print(self._reply_to(_plain(answer)))

    def _reply_to(self, answer: Any) -> str:
        kind = _kind_of(self._expected)
        if answer is ...:
            return f"Not answered yet. Put {kind} in place of the three dots, and run this cell again."
        if self._matches(answer, self._expected):
            return f"Right. {self._why}".strip()
        if _kind_of(answer) != kind:
            return f"Not yet. The answer is {kind}."
        hints = (words for wrong, words in self._mistakes if self._matches(answer, wrong))
        return f"Not yet. {next(hints, self._hint)}"

    def _matches(self, answer: Any, expected: Any) -> bool:
        if _kind_of(answer) != _kind_of(expected):
            return False
        if isinstance(expected, str):
            return bool(answer.strip().casefold() == expected.casefold())
        if isinstance(expected, int | float):
            margin = abs(expected) * self._tolerance
            return bool(expected - margin <= answer <= expected + margin)
        if isinstance(expected, set):
            answer, expected = sorted(answer, key=repr), sorted(expected, key=repr)
        return len(answer) == len(expected) and all(map(self._matches, answer, expected))


def _plain(value: Any) -> Any:
    """Tensors, arrays and tuples as Python's numbers and lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _kind_of(value: Any) -> str:
    """What to call such an answer. Empty for what cannot be one."""
    if isinstance(value, str):
        return "a word in quotes"
    if isinstance(value, list | set):
        return "a list in square brackets"
    return "a number" if isinstance(value, int | float) and not isinstance(value, bool) else ""
