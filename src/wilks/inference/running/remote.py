"""Sending a task to each of an executor's workers once, rather than with every chunk.

A chunk names its task by a token. Dask's workers are sent the task beforehand. `Executor` has no
way to address a worker, so one that does not know the token says so, and gets the task with the
chunk's second attempt. So does a Dask worker that joins later.
"""

import pickle
import threading
import time
import uuid
from collections import OrderedDict
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.inference.protocol import Replicator

Chunk = tuple[Floats, float]  # the values, and the seconds that they took

_MOST_KEPT = 4


class _Parcel:
    """A pickled task, which the first of a worker's threads to need it opens."""

    def __init__(self, payload: bytes) -> None:
        self._content: bytes | Replicator = payload
        self._lock = threading.Lock()

    def open(self) -> Replicator:
        with self._lock:
            task = self._content
            if isinstance(task, bytes):
                opened: Replicator = pickle.loads(task)
                task = self._content = opened
            return task


_parcels: OrderedDict[str, _Parcel] = OrderedDict()


def timed(task: Replicator, seed: int, start: int, stop: int) -> Chunk:
    began = time.perf_counter()
    return task(seed, start, stop), time.perf_counter() - began


def _receive(token: str, payload: bytes) -> None:
    _parcels.setdefault(token, _Parcel(payload))
    for stale in list(_parcels)[:-_MOST_KEPT]:
        _parcels.pop(stale, None)


def _run(token: str, payload: bytes | None, seed: int, start: int, stop: int) -> Chunk | None:
    if payload is not None:
        _receive(token, payload)
    parcel = _parcels.get(token)
    return None if parcel is None else timed(parcel.open(), seed, start, stop)


def require_executor(executor: Any) -> None:
    if not (isinstance(executor, Executor) or hasattr(executor, "get_executor")):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask client, not "
            f"{type(executor).__name__}."
        )


class Remote:
    """One task on the caller's executor, which may also be a Dask client."""

    def __init__(self, executor: Any, task: Replicator, workers: Workers) -> None:
        self._executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        self._client = getattr(self._executor, "_client", None)
        self._task, self._token, self._workers = task, uuid.uuid4().hex, workers
        if self._client is not None:
            # A worker that fails to get it asks for it later.
            self._client.run(_receive, self._token, self._payload, on_error="ignore")

    @cached_property
    def _payload(self) -> bytes:
        """By value where a worker could not import it, as for lambdas and what a script defines."""
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self._task))
        except (pickle.PicklingError, TypeError) as error:
            raise TypeError(
                f"The model or statistic cannot be sent to the executor's workers ({error}). Keep "
                "such objects out of it, or use threads."
            ) from error

    @property
    def n_workers(self) -> int | None:
        """Where the executor tells; the standard has no way to ask."""
        if self._client is not None:
            return max(sum(self._client.nthreads().values()), 1)
        return getattr(self._executor, "_max_workers", None)

    def submit(self, seed: int, start: int, stop: int, with_task: bool) -> Future[Any]:
        """The result is None if the worker needs the task."""
        if isinstance(self._executor, ThreadPoolExecutor):
            return self._executor.submit(self._workers.adopt, timed, self._task, seed, start, stop)
        future: Future[Any] = self._executor.submit(
            _run, self._token, self._payload if with_task else None, seed, start, stop
        )
        return future
