"""Fold changes shrunk toward zero by empirical Bayes, for ranking genes."""

import numpy as np

from wilks._arrays import Floats

_SCALES = np.append(0.0, 2.0 ** np.arange(-4.0, 4.5))
_N_STEPS = 200


def shrink(estimates: Floats, errors: Floats) -> Floats:
    """Posterior means under a mixture of centred normals fitted to all genes (Stephens, 2017).

    NaN stays NaN.
    """
    known = np.isfinite(estimates)
    variances = errors[known, None] ** 2 + _SCALES**2
    logs = -0.5 * (estimates[known, None] ** 2 / variances + np.log(variances))
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights = np.full(len(_SCALES), 1 / len(_SCALES))
    for _ in range(_N_STEPS):
        # One extra gene at each scale keeps a rare large change possible.
        counts = weights * ((1 / (likelihoods @ weights)) @ likelihoods) + 1 / len(_SCALES)
        weights = counts / counts.sum()
    shrunken = estimates.copy()
    shrunken[known] *= (likelihoods * _SCALES**2 / variances) @ weights / (likelihoods @ weights)
    return shrunken
