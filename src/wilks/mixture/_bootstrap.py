"""The test for more components, as a picklable task over the compiled loop."""

from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._engine import Parameters, build_evaluator, build_search
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution
from wilks.mixture.core._replicates import Comparison, Simulator
from wilks.mixture.data._input import require_size
from wilks.mixture.data._sample import MOST_DISTINCT, Sample
from wilks.mixture.listed.engine import limits


def require_simulable(sample: Sample) -> None:
    """Raise unless the sample stands for a whole number of rows, within the limits."""
    frequency = sample.frequency
    if (
        frequency is not None
        and (np.abs(frequency - np.round(frequency)) > 1e-6 * np.minimum(frequency, 1)).any()
    ):
        raise ValueError(
            "sample_weight has fractions, so no data set like this one can be simulated. Pass "
            "whole-number frequencies, or rank the fits with wilks.compare."
        )
    require_size(sample.total, sample.d)


def build_simulator(sample: Sample, settings: Settings, parameters: Parameters) -> Simulator:
    """It draws centred data sets that are rounded, and have gaps and trials, as the sample has."""
    require_simulable(sample)
    family = build_evaluator(sample, settings, len(parameters.weights))
    given, template = len(sample.columns) - sample.d, None
    if given or sample.incomplete:
        template = sample.columns.take(sample.each_row(), axis=1)
    return Simulator(
        family,
        family.pack(*parameters),
        round(sample.total),
        np.append(sample.steps, np.zeros(given)),
        np.append(sample.origin - sample.centre, np.zeros(given)),
        [*(rounding.levels for rounding in sample.rounding), *[np.zeros(0)] * given],
        (-np.inf, np.inf) if settings.listing is None else limits(settings.listing),
        template,
    )


def most_distinct(sample: Sample) -> int:
    """How many distinct rows of a replicate are worth counting: none, unless they repeat much."""
    repeats = (sample.discrete or sample.steps.all()) and sample.n_rows < 0.6 * sample.total
    return MOST_DISTINCT if repeats else 0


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
        family, null = build_search(sample, self.null_settings, size, 1, penalty=penalty)
        _, alternative = build_search(sample, self.settings, self.k, max(n_starts), penalty=penalty)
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
