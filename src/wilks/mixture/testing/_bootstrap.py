"""The test for more components, as a picklable task over the compiled loop."""

from dataclasses import dataclass, replace

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._model import Settings
from wilks.mixture._report import Estimate
from wilks.mixture._settings import MAX_ITER
from wilks.mixture._simulation import build_simulator, most_distinct
from wilks.mixture._solve import Solution, better, solve_checked
from wilks.mixture.core._replicates import Comparison
from wilks.mixture.data._sample import Sample

# At the same k, the smallest component needs this many rows per parameter for the chi-square.
ROWS_PER_PARAMETER = 50


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ComponentTest:
    """A null fit against `k` components, with one search for the data and every replicate."""

    sample: Sample
    null: Solution
    null_settings: Settings
    settings: Settings
    k: int
    penalty: float

    def comparison(self) -> tuple[Comparison, Floats]:
        """The compiled test, and the null's parameters."""
        sample, penalty = self.sample, self.penalty
        n_starts = [self.settings.starts_for(k, penalised=penalty > 0) for k in range(self.k + 1)]
        size = len(self.null.parameters.weights)
        family, null = self.null_settings.search(sample, size, 1, penalty=penalty)
        _, alternative = self.settings.search(sample, self.k, max(n_starts), penalty=penalty)
        return Comparison(null, alternative, n_starts), family.pack(*self.null.parameters)

    def statistic(self) -> float:
        """The statistic of the data."""
        comparison, theta = self.comparison()
        return comparison.observe(self.sample.rows(), theta, self.null.loglik)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        statistics = np.empty(stop - start)
        simulator = build_simulator(self.sample, self.null_settings, self.null.parameters)
        self.comparison()[0].replicate(
            simulator, most_distinct(self.sample), seed, start, statistics
        )
        return statistics


def searched(null: Estimate) -> Solution:
    """The null's maximum. A poor one from `init` would pass for evidence against the null."""
    if not null._from_init:
        return null._solution
    settings = replace(null._settings, max_iter=max(null._settings.max_iter, MAX_ITER))
    return better(solve_checked(null._sample, settings, null.k)[-1], null._solution)
