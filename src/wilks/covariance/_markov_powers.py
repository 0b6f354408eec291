"""Powers of an autoregressive covariance R, in time proportional to the rows.

Its inverse Q is tridiagonal. The symmetric root is an integral of (Q + t²)⁻¹ over t, which a few
dozen nodes give to rounding error (Hale, Higham and Trefethen, 2008, method 3).
"""

import numpy as np
from scipy import linalg, special

from wilks._arrays import Floats, Integers
from wilks.covariance.model._model import Model

MARKOV = "ar1", "exponential"
# R's condition number is about 4 / (1 - correlation)², and its root loses as many digits.
_MOST_CORRELATION = 0.999


def times_markov_power(
    model: Model, by_group: Floats, values: Floats, power: float
) -> Floats | None:
    """R^power values, for a power of ±1 or ±1/2; or None if R is nearly singular."""
    study = model.study
    order = np.lexsort([study.occasions.codes, study.subjects])
    phi = _correlations(model, by_group, order)
    if not (largest := np.abs(phi).max()) < _MOST_CORRELATION:
        return None
    weights = 1 / ((1 - phi) * (1 + phi))
    # The inverse of the correlation matrix: its band above the diagonal, and its diagonal.
    bands = np.array([-phi * weights, weights + np.roll(phi * phi * weights, -1)])
    result = values[order]
    if power == 1:
        result = linalg.solveh_banded(bands, result)
    elif power != -1:
        result = _times_inverse_root(bands, result, (1 - largest) / (1 + largest))
    if power < 0:
        above, result, before = bands[0, 1:, None], bands[1, :, None] * result, result
        result[1:] += above * before[:-1]
        result[:-1] += above * before[1:]
    out = np.empty_like(values)
    out[order] = result
    return np.asarray(out * by_group[model.groups, :1] ** power)


def _correlations(model: Model, by_group: Floats, order: Integers) -> Floats:
    """Of each row with the one before it in `order`, and zero where a subject begins."""
    occasions, entries = model.study.occasions.codes[order], model.form.entries()
    phi, groups = np.empty(len(order)), model.groups[order]
    for group, theta in enumerate(by_group):
        own = occasions[groups == group]
        phi[groups == group] = entries.steps(theta, own, model.form.values[own]) / theta[0]
    phi[np.diff(model.study.subjects[order], prepend=-1) != 0] = 0.0
    return phi


def _times_inverse_root(bands: Floats, values: Floats, least: float) -> Floats:
    """For a matrix whose eigenvalues lie between `least` and its reciprocal."""
    modulus, n_nodes = 1 - least**2, int(1.7 * (3 - 2 * np.log(least))) + 1
    step = special.ellipk(modulus) / n_nodes
    sn, cn, dn, _ = special.ellipj(step * (np.arange(n_nodes) + 0.5), modulus)
    total = np.zeros_like(values)
    for shift, weight in zip(least * (sn / cn) ** 2, dn / cn**2, strict=True):
        total += weight * linalg.solveh_banded(bands + np.array([[0.0], [shift]]), values)
    return np.asarray(2 / np.pi * step * np.sqrt(least) * total)
