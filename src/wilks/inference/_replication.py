"""Running a replicator in short chunks, on threads or on the caller's executor."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks._arguments import Seed, seed_from
from wilks._arrays import Booleans, Floats, frozen
from wilks._compiled.streams import generator
from wilks._compiled.threads import Workers, check_interrupt
from wilks._progress import progress_bar
from wilks.inference._checkpoint import Checkpoint, Identity
from wilks.inference._remote import Remote, timed
from wilks.inference.protocol import Model, Replicator, loglik_beside

MOST_REPLICATES = 100_000_000
_MOST_VALUES = 500_000_000
# The longest and the shortest that a chunk should take.
_LOCAL_SECONDS, _REMOTE_SECONDS = (0.1, 0.002), (0.5, 0.02)
_log = logging.getLogger("wilks")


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
                null, alternative = self.null.refit(data), self.alternative.refit(data)
                gain = loglik_beside(alternative, null) - null.loglik
            except (ArithmeticError, ValueError):
                continue
            statistics[index - start] = np.maximum(2.0 * gain, 0.0)
        return statistics


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """Where and how replicates run. None of it changes their values."""

    n_jobs: int | None = None
    executor: Executor | None = None
    progress: bool | None = None
    checkpoint: str | os.PathLike[str] | None = None


class _Ledger:
    """The replicates that are finished, and the next that are not."""

    def __init__(self, count: int, saved: Checkpoint | None) -> None:
        kept = np.zeros(0, bool) if saved is None else saved.done
        self.count, self.done = count, np.zeros(max(count, len(kept)), bool)
        self.values = np.empty(0)
        self._next = self.finished = 0
        if saved is not None and saved.values is not None and len(kept):
            self.record(slice(0, len(kept)), saved.values, kept)

    def record(self, span: slice, values: Floats, done: Any = True) -> None:
        if not self.values.size:
            if len(self.done) * values[0].size > _MOST_VALUES:
                raise ValueError(
                    f"{self.count:,} replicates of {values[0].size:,} numbers exceed the limit of "
                    f"{_MOST_VALUES:,}. Use fewer replicates."
                )
            self.values = np.zeros((len(self.done), *values.shape[1:]))
        self.values[span], self.done[span] = values, done
        self.finished += _leading(self.done[self.finished : self.count], True)

    @property
    def unclaimed(self) -> int:
        self._next += _leading(self.done[self._next : self.count], True)
        return max(self.count - self._next, 0)

    def claim(self, size: int) -> slice:
        start = self._next
        self._next += _leading(self.done[start : min(start + size, self.count)], False)
        return slice(start, self._next)


def _leading(flags: Booleans, value: bool) -> int:
    """How many flags at the start have this value."""
    first = int(flags.argmin() if value else flags.argmax()) if len(flags) else 0
    return first if len(flags) and flags[first] != value else len(flags)


def replicate(
    task: Replicator,
    count: int,
    rng: Seed | None,
    execution: Execution,
    *,
    identity: Callable[[], Identity],
    stop: Callable[[Floats], int | None] | None = None,
    unit: str = "replicate",
) -> tuple[Floats, int]:
    """The values of replicates 0 to `count` - 1, and their seed.

    Chunks are sized from the measured speed, and shrink toward the end so that the workers
    finish together. Each replicate has its own stream, so none of this changes the result.
    `stop` is shown the replicates in order, a stretch at a time, until it returns how many of
    that stretch to keep.
    """
    saved = None if execution.checkpoint is None else Checkpoint(execution.checkpoint, identity())
    seed = seed_from(rng)
    if saved is not None and saved.seed is not None:
        if rng is not None and seed != saved.seed:
            raise saved.refusal(f"was made with another seed, rng={saved.seed}")
        seed = saved.seed
    ledger, shown, size = _Ledger(count, saved), 0, 1
    remote = None if execution.executor is None else Remote(execution.executor, task)
    running: dict[Future[Any], slice] = {}
    with (
        Workers(execution.n_jobs) as workers,
        progress_bar(count, unit, execution.progress) as advance,
    ):
        n_workers = (
            workers.count
            if remote is None or execution.n_jobs
            else remote.n_workers or workers.count
        )
        serial = remote is None and n_workers == 1
        longest, shortest = _LOCAL_SECONDS if remote is None else _REMOTE_SECONDS
        advance(int(ledger.done[:count].sum()))
        try:
            while True:
                if stop is not None and ledger.finished > shown:
                    if (kept := stop(ledger.values[shown : ledger.finished])) is not None:
                        count = shown + kept
                        break
                    shown = ledger.finished
                while ledger.unclaimed and len(running) < (1 if serial else 2 * n_workers):
                    span = ledger.claim(
                        size if stop is None else min(size, 20 + shown // (2 * n_workers))
                    )
                    if remote is None:
                        running[workers.submit(timed, task, seed, span.start, span.stop)] = span
                    else:
                        running[remote.submit(seed, span.start, span.stop, False)] = span
                if not running:
                    break
                # Without a timeout, Windows would not deliver Ctrl-C.
                for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    span = running[future]
                    if remote is not None and future.result() is None:
                        del running[future]
                        running[remote.submit(seed, span.start, span.stop, True)] = span
                        continue
                    chunk, seconds = future.result()
                    ledger.record(span, chunk)
                    del running[future]
                    advance(len(chunk))
                    rate = len(chunk) / max(seconds, 1e-6)
                    fair = ledger.unclaimed / (1 if serial else 3 * n_workers)
                    size = max(1, int(max(min(fair, rate * longest), rate * shortest)))
                if saved is not None:
                    saved.save_if_due(seed, ledger.values, ledger.done)
        finally:
            for future, span in running.items():
                ended = not future.cancel() and future.done() and not future.exception()
                if ended and future.result():
                    ledger.record(span, future.result()[0])
            if saved is not None:
                saved.save(seed, ledger.values, ledger.done)
    _log.debug("Ran %d of %s on %d workers", count, type(task).__name__, n_workers)
    return frozen(ledger.values[:count]), seed
