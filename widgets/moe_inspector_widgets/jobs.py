"""Work on a thread. The thread only records how far it is and how it ended: it never touches a widget."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from moe_inspector.model import Progress

Result = TypeVar("Result")
_LONGEST_HOLD_SECONDS = 0.3


class _Cancelled(Exception):
    pass


class Job(Generic[Result]):
    """Runs `work`. After `cancel`, the work ends when it next reports progress.

    The work would slow the page's answer to the click, so it is held back for a moment, or until `release`.
    """

    def __init__(self, work: Callable[[Progress], Result]) -> None:
        self.progress = 0, 0
        self.outcome: Future[Result] = Future()
        self._is_cancelled = False
        self._released = threading.Event()
        # Not an executor's thread, which would keep the kernel from stopping until a long job had ended.
        self._thread = threading.Thread(target=self._perform, args=(work,), daemon=True)
        self._thread.start()

    def release(self) -> None:
        self._released.set()

    def cancel(self) -> None:
        self._is_cancelled = True

    def join(self, seconds: float | None = None) -> None:
        self.release()
        self._thread.join(seconds)

    def _perform(self, work: Callable[[Progress], Result]) -> None:
        self._released.wait(_LONGEST_HOLD_SECONDS)
        try:
            self._report(0, 0)
            self.outcome.set_result(work(self._report))
        except BaseException as error:  # Even a library's SystemExit must end the wait.
            self.outcome.set_exception(error)

    def _report(self, done: int, total: int) -> None:
        if self._is_cancelled:
            raise _Cancelled
        self.progress = done, total
