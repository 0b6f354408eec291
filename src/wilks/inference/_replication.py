"""Running a replicator in short chunks, on threads or on the caller's executor."""

import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats, frozen
from wilks._compiled.streams import generator
from wilks._compiled.threads import Workers, check_interrupt
from wilks._progress import progress_bar
from wilks.inference.protocol import Model, Replicator

MOST_REPLICATES = 100_000_000
_CHUNK_SECONDS = 0.1
_SHORTEST_CHUNK_SECONDS = 0.002


@dataclass(frozen=True, slots=True)
class SimulateAndRefit:
    """The replicator for models that have none of their own."""

    null: Model
    alternative: Model

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        statistics = np.full(stop - start, np.nan)
        for index in range(start, stop):
            check_interrupt()
            data = self.null.simulate(generator(seed, index))
            try:
                gain = self.alternative.refit(data).loglik - self.null.refit(data).loglik
            except (ArithmeticError, ValueError):
                continue
            statistics[index - start] = np.maximum(2.0 * gain, 0.0)
        return statistics


def _timed(task: Replicator, seed: int, start: int, stop: int) -> tuple[Floats, float]:
    began = time.perf_counter()
    return task(seed, start, stop), time.perf_counter() - began


def replicate(
    task: Replicator,
    count: int,
    seed: int,
    *,
    n_jobs: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Floats:
    """The statistics of replicates 0 to `count` - 1.

    Chunks are sized from the measured speed, and shrink toward the end so that the workers
    finish together. Each replicate has its own stream, so none of this changes the result.
    """
    statistics = np.empty(count)
    running: dict[Future[tuple[Floats, float]], slice] = {}
    submitted, size = 0, 1
    with Workers(n_jobs) as workers, progress_bar(count, "replicate", progress) as advance:
        serial = executor is None and workers.count == 1
        try:
            while running or submitted < count:
                while submitted < count and len(running) < (1 if serial else 2 * workers.count):
                    span = slice(submitted, min(submitted + size, count))
                    future = (executor or workers).submit(_timed, task, seed, span.start, span.stop)
                    running[future], submitted = span, span.stop
                # Without a timeout, Windows would not deliver Ctrl-C.
                for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    chunk, seconds = future.result()
                    statistics[running.pop(future)] = chunk
                    advance(len(chunk))
                    rate = len(chunk) / max(seconds, 1e-6)
                    fair = (count - submitted) / (1 if serial else 3 * workers.count)
                    wanted = max(min(fair, rate * _CHUNK_SECONDS), rate * _SHORTEST_CHUNK_SECONDS)
                    size = max(1, int(wanted))
        finally:
            for future in running:
                future.cancel()
    return frozen(statistics)
