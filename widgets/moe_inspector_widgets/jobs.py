"""Work on a thread. The thread only records how far it is and how it ended: it never touches a widget."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from moe_inspector.model import Progress

Result = TypeVar("Result")


class _Cancelled(Exception):
    pass


class Job(Generic[Result]):
    """Starts `work` at once. After `cancel`, the work ends when it next reports progress."""

    def __init__(self, work: Callable[[Progress], Result]) -> None:
        self.progress = 0, 0
        self.outcome: Future[Result] = Future()
        self._is_cancelled = False
        # Not an executor's thread, which would keep the kernel from stopping until a long job had ended.
        self._thread = threading.Thread(target=self._perform, args=(work,), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._is_cancelled = True

    def join(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _perform(self, work: Callable[[Progress], Result]) -> None:
        try:
            self.outcome.set_result(work(self._report))
        except BaseException as error:  # Even a library's SystemExit must end the wait.
            self.outcome.set_exception(error)

    def _report(self, done: int, total: int) -> None:
        if self._is_cancelled:
            raise _Cancelled
        self.progress = done, total
