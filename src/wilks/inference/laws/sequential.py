"""Monte Carlo p-values that stop early when they are clearly large (Besag and Clifford, 1991)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wilks._arguments import whole_number
from wilks._arrays import Booleans, Floats, Integers
from wilks.inference.laws.tails import reaches

# A p-value that stops at this many hits has a relative standard error of about 16%.
ENOUGH_HITS = 40


def sequential_pvalues(
    statistics: Floats,
    draw: Callable[[Integers, int, int], Floats],
    n_boot: int,
    *,
    most_at_once: int,
    enough_hits: int = ENOUGH_HITS,
) -> tuple[Floats, Integers]:
    """P-values for many tests, and the replicates that each used.

    `draw(tests, start, stop)` gives those tests' replicates `start` to `stop` - 1, one row for
    each. A test whose hit number h comes at replicate L stops there, with p = h / L; any other has
    p = (1 + hits) / (1 + n_boot). Both are valid, and neither depends on the size of the rounds.
    """
    hits, used = np.zeros(len(statistics), np.int64), np.full(len(statistics), n_boot)
    group = max(most_at_once // (2 * enough_hits), 1)
    for first in range(0, len(statistics), group):
        tests, start = np.arange(first, min(first + group, len(statistics))), 0
        while len(tests) and start < n_boot:
            step = max(min(max(start // 2, 2 * enough_hits), most_at_once // len(tests)), 1)
            stop = min(start + step, n_boot)
            reached = reaches(draw(tests, start, stop), statistics[tests, None])
            hits[tests], lengths = _count_on(hits[tests], reached, enough_hits)
            done = hits[tests] == enough_hits
            used[tests[done]] = start + lengths[done]
            tests, start = tests[~done], stop
    return _pvalue(hits, used, hits == enough_hits), used


class StoppingRule:
    """The same rule for one test, as `replicate`'s `stop`. None for `enough_hits` never stops.

    With several statistics it counts the replicates that reach all of them, which are hits however
    the statistics are combined. They are a replicate's last columns.
    """

    def __init__(self, statistics: Floats | float, enough_hits: int | None) -> None:
        self._statistics, self._enough = np.atleast_1d(statistics), enough_hits or 2**62
        self._hits = np.zeros(1, np.int64)

    def __call__(self, replicates: Floats) -> int | None:
        own = replicates.reshape(len(replicates), -1)[:, -len(self._statistics) :]
        reached = np.all(reaches(own, self._statistics), axis=1, keepdims=True).T
        self._hits, lengths = _count_on(self._hits, reached, self._enough)
        return int(lengths[0]) if self._hits[0] == self._enough else None

    def pvalue(self, hits: int, used: int) -> float:
        return float(_pvalue(hits, used, self._hits[0] == self._enough))


def read_stop_early(stop_early: bool | int | None) -> int | None:
    """The hits at which to stop, if any."""
    if stop_early is None or isinstance(stop_early, bool | np.bool_):
        return ENOUGH_HITS if stop_early else None
    return whole_number("stop_early", stop_early, 1, 10**9)


def _count_on(hits: Integers, reached: Booleans, enough: int) -> tuple[Integers, Integers]:
    """The hits after further replicates, and how many of those it took to have enough."""
    running = hits[:, None] + reached.cumsum(axis=1)
    return np.minimum(running[:, -1], enough), 1 + (running >= enough).argmax(axis=1)


def _pvalue(hits: Any, used: Any, stopped: Any) -> Floats:
    return np.asarray(np.where(stopped, hits / used, (1 + hits) / (1 + used)))
