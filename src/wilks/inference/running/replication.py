"""Running a replicator in short chunks, on threads or on the caller's executor."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from wilks._arguments import Seed, seed_from, switch
from wilks._arrays import Booleans, Floats, Integers, frozen
from wilks._compiled.streams import generator
from wilks._compiled.threads import Workers, check_interrupt, thread_count
from wilks._progress import progress_bar
from wilks.inference.protocol import Model, Replicator, loglik_beside, refit_failed
from wilks.inference.running.audit import audit
from wilks.inference.running.checkpoint import Checkpoint, Identity, open_checkpoint
from wilks.inference.running.remote import Remote, require_executor, timed

MOST_REPLICATES = 100_000_000
_MOST_VALUES = 500_000_000
# The longest and the shortest that a chunk should take.
_LOCAL_SECONDS, _REMOTE_SECONDS = (0.1, 0.002), (0.3, 0.02)
# After Ctrl-C, how long to wait for a thread that is in the caller's own code.
_PATIENCE_SECONDS = 0.5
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
            if not (refit_failed(null, self.null) or refit_failed(alternative, self.alternative)):
                statistics[index - start] = np.maximum(2.0 * gain, 0.0)
        return statistics


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """Where and how replicates run. None of it changes their values."""

    n_jobs: int | None = None
    executor: Executor | None = None
    progress: bool | None = None
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        """Bad values are refused even by a call that turns out not to simulate."""
        if self.n_jobs is not None:
            thread_count(self.n_jobs)
        switch("progress", self.progress)
        if self.executor is not None:
            require_executor(self.executor)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be the path of a file, not {self.checkpoint!r}.")


class _Queue:
    """The replicates, of the first `count`, that are neither done nor handed out."""

    def __init__(self, done: Booleans, count: int) -> None:
        self._done, self._count, self._next = done, count, 0

    @property
    def unclaimed(self) -> int:
        self._next += _leading(self._done[self._next : self._count], True)
        return max(self._count - self._next, 0)

    def claim(self, size: int) -> slice:
        start = self._next
        self._next += _leading(self._done[start : min(start + size, self._count)], False)
        return slice(start, self._next)


class _Ledger:
    """The replicates that are done. The first `finished` have no gap."""

    def __init__(self, count: int, saved: Checkpoint | None) -> None:
        kept = np.zeros(0, bool) if saved is None else saved.done
        self.count, self.done = count, np.zeros(max(count, len(kept)), bool)
        self.values, self.finished = np.empty(0), 0
        if saved is not None and kept.any():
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


def _leading(flags: Booleans, value: bool) -> int:
    """How many flags at the start have this value."""
    first = int(flags.argmin() if value else flags.argmax()) if len(flags) else 0
    return first if len(flags) and flags[first] != value else len(flags)


class _Runner:
    """A task and its workers.

    Chunks are sized from the measured speed, and shrink toward the end so that the workers
    finish together. Each replicate has its own stream, so none of this changes the result.
    """

    def __init__(self, task: Replicator, seed: int, execution: Execution, workers: Workers) -> None:
        self._task, self._seed, self._workers = task, seed, workers
        executor = execution.executor
        self._remote = None if executor is None else Remote(executor, task, workers)
        self.n_workers = workers.count
        if self._remote is not None and not execution.n_jobs:
            self.n_workers = self._remote.n_workers or workers.count
        self._serial = self._remote is None and self.n_workers == 1
        self._running: dict[Future[Any], slice] = {}

    def chunks(
        self, queue: _Queue, advance: Callable[[int], object], cautious: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """Each chunk as it ends. A `cautious` run may stop early, so it never gets far ahead."""
        running, size, n_ended = self._running, 1, 0
        longest, shortest = _LOCAL_SECONDS if self._remote is None else _REMOTE_SECONDS
        while running or queue.unclaimed:
            while queue.unclaimed and len(running) < (1 if self._serial else 2 * self.n_workers):
                most = 20 + n_ended // (2 * self.n_workers) if cautious else size
                self._submit(queue.claim(min(size, most)), with_task=False)
            # Without a timeout, Windows would not deliver Ctrl-C.
            ended = wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done
            for future in ended:
                if future.result() is None:
                    self._submit(running.pop(future), with_task=True)
                    continue
                chunk, seconds = future.result()
                advance(len(chunk))
                n_ended += len(chunk)
                rate = len(chunk) / max(seconds, 1e-6)
                fair = queue.unclaimed / (1 if self._serial else 3 * self.n_workers)
                size = max(1, int(max(min(fair, rate * longest), rate * shortest)))
                yield running[future], chunk
                del running[future]

    def _submit(self, span: slice, with_task: bool) -> None:
        if self._remote is None:
            future = self._workers.submit(timed, self._task, self._seed, span.start, span.stop)
        else:
            future = self._remote.submit(self._seed, span.start, span.stop, with_task)
        self._running[future] = span

    def cancel(self) -> list[tuple[slice, Floats]]:
        """Withdraw the chunks that have not begun, and give those that have ended."""
        return [
            (span, future.result()[0])
            for future, span in self._running.items()
            if not future.cancel() and future.done() and not future.exception() and future.result()
        ]

    def abandon(self) -> None:
        """Stop after an error or Ctrl-C, within moments whatever the workers are in."""
        self.cancel()
        self._workers.abandon()
        if self._remote is None:
            wait([future for future in self._running if future.running()], _PATIENCE_SECONDS)


def replicate(
    task: Replicator,
    count: int,
    rng: Seed | None,
    execution: Execution,
    *,
    identity: Callable[[], Identity],
    stop: Callable[[Floats], int | None] | None = None,
    unit: str = "replicate",
    hint: str = "",
) -> tuple[Floats, int]:
    """The values of replicates 0 to `count` - 1, and their seed.

    `stop` is shown the replicates in order, a stretch at a time, until it returns how many of
    that stretch to keep. `hint` is added to the refusal of another run's checkpoint.
    """
    seed, saved = seed_from(rng), None
    with contextlib.ExitStack() as stack:
        if execution.checkpoint is not None:
            opened = open_checkpoint(execution.checkpoint, identity(), task, hint)
            saved = stack.enter_context(opened)
        if saved is not None and saved.seed is not None:
            if rng is not None and seed != saved.seed:
                raise saved.refusal(f"was made with another seed, rng={saved.seed}")
            seed = saved.seed
        runner = _Runner(task, seed, execution, stack.enter_context(Workers(execution.n_jobs)))
        try:
            if saved is not None:
                _audit_with(runner, saved, execution.progress)
            ledger = _Ledger(count, saved)
            with progress_bar(count, unit, execution.progress) as advance:
                count = _fill(ledger, runner, stop, saved, seed, advance)
        except BaseException:
            runner.abandon()
            raise
    _log.debug("Ran %d of %s on %d workers", count, type(task).__name__, runner.n_workers)
    return frozen(ledger.values[:count]), seed


def _audit_with(runner: _Runner, saved: Checkpoint, progress: bool | None) -> None:
    if not saved.done.any():
        return
    with progress_bar(int(saved.done.sum()), "check", progress) as advance:

        def recompute(numbers: Integers) -> Iterator[tuple[slice, Floats]]:
            skipped = np.ones(numbers.max(initial=-1) + 1, bool)
            skipped[numbers] = False
            return runner.chunks(_Queue(skipped, len(skipped)), advance)

        audit(saved, recompute)


def _fill(
    ledger: _Ledger,
    runner: _Runner,
    stop: Callable[[Floats], int | None] | None,
    saved: Checkpoint | None,
    seed: int,
    advance: Callable[[int], object],
) -> int:
    """Compute what the ledger lacks, and return how many replicates to keep."""
    advance(int(ledger.done[: ledger.count].sum()))
    chunks, shown = runner.chunks(_Queue(ledger.done, ledger.count), advance, stop is not None), 0
    try:
        while True:
            if stop is not None and ledger.finished > shown:
                if (kept := stop(ledger.values[shown : ledger.finished])) is not None:
                    return shown + kept
                shown = ledger.finished
            if (chunk := next(chunks, None)) is None:
                return ledger.count
            ledger.record(*chunk)
            if saved is not None:
                saved.save_if_due(seed, ledger.values, ledger.done)
    finally:
        for span, values in runner.cancel():
            ledger.record(span, values)
        if saved is not None:
            saved.save(seed, ledger.values, ledger.done)
