"""Plain threads for kernels that release the GIL, and a way to stop them."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any, Self, TypeVar

from wilks._arguments import whole_number

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 1024
_this_thread = threading.local()


def check_interrupt() -> None:
    """Raise if this thread's work was abandoned. Compiled loops call this every few ms.

    In the main thread, running any Python code is enough to deliver Ctrl-C.
    """
    abandoned = getattr(_this_thread, "abandoned", None)
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for; None and -1 mean the cores available."""
    if n_jobs is not None and n_jobs != -1:
        return whole_number("n_jobs", n_jobs, 1, _MOST_THREADS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Threads that start on first use and stop, even mid-task, when the `with` block ends."""

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._abandoned = threading.Event()
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._abandoned.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def abandon(self) -> None:
        """Stop without waiting, for tasks that own all that they touch and may be slow to hear."""
        self._abandoned.set()
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    def adopt(self, task: Callable[..., R], /, *arguments: Any) -> R:
        """Run a task in the calling thread, which is someone else's, so that it stops with ours."""
        previous = getattr(_this_thread, "abandoned", None)
        _this_thread.abandoned = self._abandoned
        try:
            return task(*arguments)
        finally:
            _this_thread.abandoned = previous

    def submit(self, task: Callable[..., R], /, *arguments: Any) -> Future[R]:
        """Start a task. With one worker it runs at once, in the calling thread."""
        if self.count == 1:
            done: Future[R] = Future()
            done.set_result(task(*arguments))
            return done
        if self._pool is None:
            self._pool = ThreadPoolExecutor(
                self.count, "wilks", setattr, (_this_thread, "abandoned", self._abandoned)
            )
        return self._pool.submit(task, *arguments)

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`task` of each item, in order. The calling thread takes its share."""
        if self.count == 1 or len(items) == 1:
            return [task(item) for item in items]
        results: dict[int, R] = {}
        waiting = iter(range(len(items)))
        lock = threading.Lock()

        def drain() -> None:
            while True:
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                check_interrupt()
                results[index] = task(items[index])

        helpers = [self.submit(drain) for _ in range(min(self.count, len(items)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
        return [results[index] for index in range(len(items))]
