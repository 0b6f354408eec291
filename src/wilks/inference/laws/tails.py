"""Tail probabilities of null laws, exact or simulated."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wilks._arrays import Booleans, Floats, Integers

# Optimisers leave this much noise, so statistics that differ by less are tied.
_TIE = 1e-6


def chi_bar_tail(statistic: float, weights: Mapping[int, float]) -> float:
    """P(T >= statistic) for a mixture of chi-squares, given as {degrees of freedom: weight}."""
    from scipy.special import chdtrc

    if statistic <= _TIE:
        return 1.0
    return float(sum(weight * chdtrc(df, statistic) for df, weight in weights.items() if df))


def gamma_tail(statistic: float, replicates: Floats) -> float | None:
    """The tail of the gamma law that has the replicates' mean and variance, if they vary."""
    from scipy.special import gammaincc

    finite = replicates[np.isfinite(replicates)]
    if len(finite) < 2 or not finite.var():
        return None
    rate = finite.mean() / finite.var(ddof=1)
    return float(gammaincc(rate * finite.mean(), rate * statistic))


def reaches(replicates: Floats, statistic: Floats | float) -> Booleans:
    """Which replicates are hits. Failed ones are, which errs toward the null."""
    return np.asarray(~(replicates < _threshold(statistic)))


def count_hits(statistic: float, replicates: Floats) -> int:
    """The number of replicates that reach `statistic`."""
    return int(np.count_nonzero(reaches(replicates, statistic)))


def count_hits_of_each(statistics: Floats, replicates: Floats) -> Integers:
    """`count_hits` for many statistics."""
    below: Integers = np.searchsorted(np.sort(replicates), _threshold(statistics))
    return len(replicates) - below


def _threshold(statistic: Any) -> Any:
    return statistic - _TIE * np.maximum(statistic, 1.0)


def binomial_interval(hits: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a proportion."""
    from scipy.special import betaincinv

    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1.0
    return float(low), float(high)
