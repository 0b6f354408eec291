"""Counts on a scale where their variance no longer depends on their mean.

With variance c mean + a mean^2, the integral of one over the standard deviation has a closed form
(Anders and Huber, 2010). It is scaled here to approach log2 of large normalised counts.
"""

import numpy as np

from wilks._arrays import Floats
from wilks.counts.data._experiment import Experiment

# Poisson counts never reach a log scale. With this they do, from about a thousand.
_LEAST_DISPERSION = 1e-3
_ROUNDS = 12


def stabilize(experiment: Experiment, dispersions: Floats) -> Floats:
    """Genes by samples, from the dispersions that are typical of the active genes."""
    table, factor = experiment.table, experiment.dispersion_factors.mean()
    # The variance is that of counts, whatever unit the offset or size factors are in.
    depths = np.exp(np.log(experiment.exposure).mean(axis=1)) * np.ones(table.shape[0])
    linear, quadratic = _fit_variance(
        (experiment.means * depths)[experiment.active], factor * dispersions
    )
    values = np.empty(table.shape)
    for genes in table.spans(*table.shape):
        counts, knee = experiment.normalized(genes), linear / quadratic / depths[genes, None]
        values[genes] = 2 * np.log2((np.sqrt(counts) + np.sqrt(counts + knee)) / 2)
    return values


def _fit_variance(means: Floats, dispersions: Floats) -> tuple[float, float]:
    """c, which is at least Poisson's one, and a, by least squares of relative errors."""
    from scipy.optimize import nnls  # It is slow to import, and most calls never need it.

    # A gene of a few reads says little about its dispersion.
    kept = means >= min(5.0, np.median(means))
    means, excess = means[kept], (dispersions * means)[kept]
    terms, fitted = np.column_stack([np.ones(len(means)), means]), excess
    for _ in range(_ROUNDS):
        scaled = terms / (1 + fitted[:, None])
        units = scaled.max(axis=0)
        weights = nnls(scaled / units, excess / (1 + fitted))[0] / units
        fitted = terms @ weights
    return 1 + weights[0], max(weights[1], _LEAST_DISPERSION)
