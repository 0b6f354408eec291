"""Whether a checkpoint's replicates are those of the task at hand, by computing them again.

A few always are, which finds any change that moves most replicates, whatever its cause. A change
that moves only some shows in the task's anatomy, and then all of them are.
"""

import logging
import time
from collections.abc import Callable, Iterator

import numpy as np

from wilks._arrays import Booleans, Floats, Integers
from wilks.inference.running.checkpoint import Checkpoint

# It computes the replicates with these numbers, and yields them a stretch at a time.
Recompute = Callable[[Integers], Iterator[tuple[slice, Floats]]]

_N_PROBES = 6
# Where anatomies cannot be compared, further replicates are checked for about this long.
_EXTRA_SECONDS = 2.0
_LONGEST_STRETCH = 1_024
# Optimisers stop at slightly other points under other arithmetic, most of all where the likelihood
# is flat. On long data half of a mixture test's replicates then move by over _CLOSE standard
# deviations, a tenth by over _NEAR, and a few by over _FAR, to another local maximum.
_CLOSE = 1e-3
_NEAR, _MOST_STRAYING = 1e-2, 0.2
_FAR, _MOST_FAR = 0.5, 0.05
_log = logging.getLogger("wilks")


def audit(saved: Checkpoint, recompute: Recompute) -> None:
    """Raise unless the stored replicates are this task's."""
    stored, then, now = np.flatnonzero(saved.done), saved.stored_anatomy, saved.anatomy
    rows = saved.values[stored].reshape(len(stored), -1)
    same_code = then is None or then.callers.matches(now.callers)
    tally, probes = _Agreement(saved, rows, same_code), stored[_telling(rows)]
    tally.compare(recompute(probes))
    comparable = then is not None and then.source == now.source
    unchanged = then is not None and comparable and then.own.matches(now.own)
    # On another CPU our own objects may differ in such things as a count of iterations.
    has_changed = not same_code or (comparable and not unchanged and not tally.n_rounded)
    if not (has_changed or unchanged):
        _compare_for_a_while(tally, recompute, np.setdiff1d(stored, probes, assume_unique=True))
    if has_changed or (tally.n_far and tally.n_rounded):
        _log.info("The task has changed, so all %d replicates are computed again", len(stored))
        tally.compare(recompute(stored), replace=True)
    tally.conclude()


def _telling(rows: Floats) -> Integers:
    """Rows spread over the run, and those that stand out even if most are zero or failed."""
    missing = np.isnan(rows).sum(axis=1)
    totals = np.arcsinh(np.nan_to_num(rows)).sum(axis=1)
    extremes = [totals.argmin(), totals.argmax(), missing.argmin(), missing.argmax()]
    return np.union1d(np.linspace(0, len(rows) - 1, _N_PROBES).astype(np.intp), extremes)


class _Agreement:
    """How many replicates came out again in every bit or nearly so, and how far others moved."""

    def __init__(self, saved: Checkpoint, rows: Floats, same_code: bool) -> None:
        self._saved, self._same_code = saved, same_code
        with np.errstate(over="ignore", invalid="ignore"):
            spreads = np.ma.masked_invalid(rows).std(axis=0).filled(0.0)
        self._spreads = np.where(np.isfinite(spreads), spreads, 0.0)
        self.n_compared = self.n_rounded = self.n_drifted = self.n_strayed = self.n_far = 0

    def compare(self, chunks: Iterator[tuple[slice, Floats]], replace: bool = False) -> None:
        for span, fresh in chunks:
            old = self._saved.values[span]
            if fresh.shape != old.shape:
                raise self._refusal()
            close = self._within(_CLOSE, fresh, old)
            same = ((fresh == old) | (np.isnan(fresh) & np.isnan(old))).reshape(len(old), -1)
            self.n_compared += len(old)
            self.n_rounded += int((close & ~same.all(axis=1)).sum())
            self.n_drifted += int((~close).sum())
            self.n_strayed += int((~self._within(_NEAR, fresh, old)).sum())
            self.n_far += int((~self._within(_FAR, fresh, old)).sum())
            if self.n_far > (2 + _MOST_FAR * self.n_compared if self._same_code else 0):
                raise self._refusal()
            if replace:
                self._saved.values[span] = fresh

    def _within(self, share: float, fresh: Floats, old: Floats) -> Booleans:
        shape, slack = (len(old), -1), share * self._spreads + 1e-12
        near = np.isclose(fresh.reshape(shape), old.reshape(shape), 1e-9, slack, equal_nan=True)
        return np.asarray(near.all(axis=1))

    def conclude(self) -> None:
        """Drift is small, and comes only with other arithmetic, which shows in the last bits."""
        if self.n_drifted and not self.n_rounded:
            raise self._refusal()
        if self.n_strayed > 1 + _MOST_STRAYING * self.n_compared:
            raise self._refusal()

    def _refusal(self) -> ValueError:
        return self._saved.mismatch(
            ", or to a version that computes them differently: this call does not reproduce its "
            "replicates"
        )


def _compare_for_a_while(tally: _Agreement, recompute: Recompute, numbers: Integers) -> None:
    deadline, size = time.monotonic() + _EXTRA_SECONDS, 1
    while len(numbers) and time.monotonic() < deadline:
        began = time.monotonic()
        tally.compare(recompute(numbers[:size]))
        numbers = numbers[size:]
        if time.monotonic() - began < _EXTRA_SECONDS / 8:
            size = min(2 * size, _LONGEST_STRETCH)
