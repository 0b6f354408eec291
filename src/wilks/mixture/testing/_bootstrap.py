"""The test for more components or covariates, as a picklable task over the compiled loop."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._model import Settings
from wilks.mixture._settings import MAX_ITER
from wilks.mixture._simulation import build_simulator, margins_for, most_distinct
from wilks.mixture._solve import Solution, better, solve_checked
from wilks.mixture._solved import Solved
from wilks.mixture.core._replicates import Comparison
from wilks.mixture.data._sample import Sample
from wilks.mixture.margins.choice import require_testable
from wilks.mixture.margins.plan import MarginPlan
from wilks.mixture.testing._own_skews import own_skews

# At the same k, the smallest component needs this many rows per parameter for the chi-square.
ROWS_PER_PARAMETER = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentTest:
    """A null fit against `k` components, with one search for the data and every replicate."""

    sample: Sample
    null: Solution
    null_settings: Settings
    settings: Settings
    k: int
    penalty: float
    allowance: float = 0.0  # taken off the data's statistic, and off no replicate's

    def __post_init__(self) -> None:
        require_testable(self.sample, self.null_settings, self.settings)

    @cached_property
    def _margins(self) -> MarginPlan | None:
        null = self.sample, self.null_settings, self.null.parameters
        return margins_for(*null, as_null=True) or own_skews(*null)

    def comparison(self) -> tuple[Comparison, Floats]:
        """The compiled test, and the null's parameters."""
        sample, penalty = self.sample, self.penalty
        n_starts = [self.settings.starts_for(k, penalised=penalty > 0) for k in range(self.k + 1)]
        size = len(self.null.parameters.weights)
        null_starts = None
        # Mapped replicates do not follow the null fit, so it is no start for them. At the same k,
        # a search of the alternative alone would pass for a gain.
        if self._margins is not None or size == self.k:
            null_starts = [self.null_settings.starts_for(k) for k in range(size + 1)]
        family, null = self.null_settings.search(
            sample, size, max(null_starts or [1]), penalty=penalty, rough=True
        )
        _, alternative = self.settings.search(
            sample, self.k, max(n_starts), penalty=penalty, rough=True
        )
        return Comparison(null, alternative, n_starts, null_starts), family.pack(
            *self.null.parameters
        )

    def statistic(self) -> float:
        """The statistic of the data."""
        comparison, theta = self.comparison()
        gain = comparison.observe(self.sample.rows(), theta, self.null.loglik)
        return max(gain - self.allowance, 0.0)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        statistics = np.empty(stop - start)
        simulator = build_simulator(
            self.sample, self.null_settings, self.null.parameters, self._margins
        )
        self.comparison()[0].replicate(
            simulator, most_distinct(self.sample), seed, start, statistics
        )
        return statistics


def searched(null: Solved) -> Solution:
    """The null's maximum. A poor one would pass for evidence against the null."""
    if not (null._from_init or null._solution.is_quick):
        return null._solution
    settings = replace(null._settings, max_iter=max(null._settings.max_iter, MAX_ITER))
    return better(solve_checked(null._sample, settings, null.k, thorough=True)[-1], null._solution)
