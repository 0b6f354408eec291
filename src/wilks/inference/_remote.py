"""Sending a task to each of an executor's workers once, rather than with every chunk.

`Executor` has no way to address a worker. So a chunk names its task by a token, and a worker that
does not know the token says so, and gets the task with the chunk's second attempt.
"""

import pickle
import time
import uuid
from collections import OrderedDict
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from wilks._arrays import Floats
from wilks.inference.protocol import Replicator

Chunk = tuple[Floats, float]  # the values, and the seconds that they took

_MOST_KEPT = 4
_tasks: OrderedDict[str, Replicator] = OrderedDict()


def timed(task: Replicator, seed: int, start: int, stop: int) -> Chunk:
    began = time.perf_counter()
    return task(seed, start, stop), time.perf_counter() - began


def _run(token: str, payload: bytes | None, seed: int, start: int, stop: int) -> Chunk | None:
    task = _tasks.get(token)
    if task is None:
        if payload is None:
            return None
        task = _tasks[token] = pickle.loads(payload)
        while len(_tasks) > _MOST_KEPT:
            _tasks.popitem(last=False)
    return timed(task, seed, start, stop)


class Remote:
    """One task on the caller's executor, which may also be a Dask client."""

    def __init__(self, executor: Any, task: Replicator) -> None:
        self._executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if not isinstance(self._executor, Executor):
            raise TypeError(
                "executor must be a concurrent.futures.Executor or a Dask client, not "
                f"{type(executor).__name__}."
            )
        self._task, self._token = task, uuid.uuid4().hex
        self._payload: bytes | None = None

    @property
    def n_workers(self) -> int | None:
        """Where the executor tells; the standard has no way to ask."""
        if client := getattr(self._executor, "_client", None):
            return max(sum(client.nthreads().values()), 1)
        return getattr(self._executor, "_max_workers", None)

    def submit(self, seed: int, start: int, stop: int, with_task: bool) -> Future[Any]:
        """The result is None if the worker needs the task."""
        if isinstance(self._executor, ThreadPoolExecutor):
            return self._executor.submit(timed, self._task, seed, start, stop)
        if with_task and self._payload is None:
            self._payload = pickle.dumps(self._task)
        future: Future[Any] = self._executor.submit(
            _run, self._token, self._payload if with_task else None, seed, start, stop
        )
        return future
