"""Null laws for adding fixed components, whose only unknowns are their weights."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from wilks._arrays import Floats, padded_zeros
from wilks.inference.laws.cones import orthant_weights
from wilks.inference.laws.tails import reaches
from wilks.mixture.components import Component
from wilks.mixture.core._rows import Rows
from wilks.mixture.distribution import Mixture
from wilks.mixture.identification.classes import outcomes
from wilks.mixture.testing._bootstrap import ComponentTest

_MOST_TABLES = 20_000
_N_DRAWS = 100_000


def exact_pvalue(test: ComponentTest, statistic: float) -> float | None:
    """Under a null with no unknowns, by going through every table of counts, if they are few."""
    from scipy.special import gammaln

    sample, n = test.sample, round(test.sample.total)
    sizes, given = (
        outcomes(sample, test.settings.block.templates(test.k)),
        sample.columns[sample.d :, : sample.n_rows],
    )
    if (
        not sizes
        or sample.incomplete
        or sample.sampling_weights is not None
        or (given != given[:, :1]).any()
        or (m := math.prod(sizes)) > 64
    ):
        return None
    if math.comb(n + m - 1, m - 1) > _MOST_TABLES:
        return None
    cells = padded_zeros(len(sample.columns) + 1, m)
    cells[: sample.d, :m], cells[sample.d : -1, :m] = (
        np.indices(sizes).reshape(sample.d, m),
        given[:, :1],
    )
    comparison, theta = test.comparison()
    evaluator = test.null_settings.evaluator(sample, len(theta))
    logs = evaluator.classify(Rows.view(cells[:-1], None, 0, m, m), theta)[1]
    pvalue = 0.0
    for bars in itertools.combinations(range(n + m - 1), m - 1):
        counts = cells[-1, :m] = np.diff([-1, *bars, n + m - 1]) - 1
        loglik = float(counts @ logs)
        chance = math.exp(loglik + math.lgamma(n + 1) - gammaln(counts + 1).sum())
        if chance > 0:
            found = comparison.observe(Rows.view(cells[:-1], cells[-1], 0, m, n), theta, loglik)
            pvalue += chance * bool(reaches(np.array(found), statistic))
    return min(pvalue, 1.0)


def chi_bar(
    null: Mixture, added: Sequence[Component], n: float
) -> tuple[dict[int, float] | None, bool]:
    """The law when only weights are unknown, and whether n rows are enough for it.

    A weight's score is its component's density over the null's, less one. The law needs its
    variance, and is reached once the sum of n scores has little skew.
    """
    trials = max(np.size(getattr(component, "trials", 1)) for component in null.components)
    draws = [
        null.sample(trials if trials > 1 else _N_DRAWS, seed)
        for seed in range(1 if trials == 1 else min(-(-_N_DRAWS // trials), 200))
    ]
    parts = [
        Mixture([component], limits=null.limits) for component in (*added, *null.components[1:])
    ]
    scores: Floats = np.hstack(
        [
            np.expm1(np.minimum([part.logpdf(x) for part in parts] - null.logpdf(x), 100))
            for x in draws
        ]
    )
    information = scores @ scores.T / scores.shape[1]
    own = scores[: len(added)]
    # A score whose mean is not zero is that of a component which reaches where the null does not.
    if (np.abs(own.mean(axis=1)) > 0.05 * own.std(axis=1)).any() or np.linalg.cond(
        information
    ) > 1e10:
        return None, False
    skew = np.abs((own**3).mean(axis=1)) / own.std(axis=1) ** 3
    covariance = np.linalg.inv(information)[: len(added), : len(added)]
    return dict(enumerate(orthant_weights(covariance).tolist())), bool(
        n >= 500 and skew.max() < 0.2 * math.sqrt(n)
    )
