"""The test for more components, as a picklable task over the compiled loop."""

from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._input import require_size
from wilks.mixture._replicates import Comparison, Simulator
from wilks.mixture._sample import MOST_DISTINCT, Sample
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution
from wilks.mixture.gaussian.engine import Parameters, build_evaluator, build_search


def require_simulable(sample: Sample) -> None:
    """Raise unless the sample stands for a whole number of rows, within the limits."""
    frequency = sample.frequency
    if frequency is not None and np.abs(frequency - np.round(frequency)).max() > 1e-6:
        raise ValueError(
            "sample_weight has fractions, so no data set like this one can be simulated. Pass "
            "whole-number frequencies, or rank the fits with wilks.compare."
        )
    require_size(sample.total, sample.d)


def _simulator(sample: Sample, parameters: Parameters) -> Simulator:
    family = build_evaluator(sample.d, len(parameters.weights))
    levels = [rounding.levels for rounding in sample.rounding]
    return Simulator(family, family.pack(*parameters), round(sample.total), sample.steps, levels)


def simulate_columns(sample: Sample, parameters: Parameters, seed: int, index: int) -> Floats:
    """Replicate `index` of the sample, as centred columns (d, n)."""
    require_simulable(sample)
    return _simulator(sample, parameters).simulate(seed, index)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ComponentTest:
    """A null fit against `k` components, with one search for the data and every replicate."""

    sample: Sample
    null: Solution
    null_settings: Settings
    settings: Settings
    k: int
    penalty: float

    def _comparison(self) -> tuple[Comparison, Floats]:
        sample, penalty = self.sample, self.penalty
        n_starts = [self.settings.starts_for(k, penalised=penalty > 0) for k in range(self.k + 1)]
        family, null = build_search(sample, self.null_settings, self.k, 1, penalty=penalty)
        _, alternative = build_search(sample, self.settings, self.k, n_starts[-1], penalty=penalty)
        return Comparison(null, alternative, n_starts), family.pack(*self.null.parameters)

    def statistic(self) -> float:
        """The statistic of the data."""
        comparison, theta = self._comparison()
        return comparison.observe(self.sample.rows(), theta, self.null.loglik)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        statistics = np.empty(stop - start)
        # Counting repeats pays only where rounding makes many.
        repeats = self.sample.steps.all() and self.sample.n_rows < 0.6 * self.sample.total
        self._comparison()[0].replicate(
            _simulator(self.sample, self.null.parameters),
            MOST_DISTINCT if repeats else 0,
            seed,
            start,
            statistics,
        )
        return statistics
