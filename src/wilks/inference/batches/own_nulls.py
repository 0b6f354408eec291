"""A bootstrap for each of many tests, stopped early where its p-value is clearly large."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.inference.laws.sequential import ENOUGH_HITS, sequential_pvalues


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class OwnNulls:
    """A replicator whose unit is a test, and whose row is its p-value and the replicates it used.

    `draw(seed, tests, start, stop)` gives those tests' replicates `start` to `stop` - 1, a row for
    each, and is asked for at most about `most_at_once` in all.
    """

    statistics: Floats
    draw: Callable[[int, Integers, int, int], Floats]
    n_boot: int
    most_at_once: int
    enough_hits: int = ENOUGH_HITS

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        found = sequential_pvalues(
            self.statistics[start:stop],
            lambda tests, first, last: self.draw(seed, start + tests, first, last),
            self.n_boot,
            most_at_once=self.most_at_once,
            enough_hits=self.enough_hits,
        )
        return np.column_stack(found)
