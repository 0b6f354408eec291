"""Adjusting what is drawn, so that it has the wanted moments once it is mapped onto levels."""

import math

import numpy as np

from wilks._arrays import Floats

# Terms of Mehler's series. Later ones matter only to correlations very near one.
_TERMS = 80
_LARGEST_CORRELATION = 0.9999
_LEAST_EIGENVALUE = 1e-3
_BISECTIONS = 24
_TILTS = 60
# The series of a column that is left as it was drawn.
UNMAPPED = np.eye(_TERMS)[0]


def hermite_series(levels: Floats, shares: Floats, cuts: Floats) -> Floats:
    """The coefficients of the standardised step function that gives N(0, 1) these `levels`.

    It steps at `cuts`. They are those of the orthonormal Hermite polynomials, from the linear on.
    """
    variance = shares @ (levels - shares @ levels) ** 2
    series = np.zeros(_TERMS)
    if variance <= 1e-12 * np.ptp(levels) ** 2:
        return series
    before = np.zeros(len(cuts))
    term = np.diff(levels) * np.exp(-0.5 * cuts**2) / math.sqrt(2.0 * math.pi * variance)
    for order in range(1, _TERMS + 1):
        series[order - 1] = term.sum() / math.sqrt(order)
        before, term = term, (cuts * term - math.sqrt(order - 1) * before) / math.sqrt(order)
    return series


def latent_correlations(wanted: Floats, series: Floats) -> Floats:
    """The correlations of normals whose functions, with these `series` (d, terms), have `wanted`.

    By Mehler's formula, a correlation r becomes the sum over t of a[t] b[t] r^t, which rises in r.
    """
    pairs = np.nonzero(np.triu(wanted, 1))
    found, reach = np.zeros(len(pairs[0])), _LARGEST_CORRELATION
    products = series[pairs[0]] * series[pairs[1]]
    for _ in range(_BISECTIONS):
        reach *= 0.5
        powers = np.cumprod(np.broadcast_to(found[:, None], products.shape), axis=1)
        found += np.where((products * powers).sum(axis=1) < wanted[pairs], reach, -reach)
    latent = np.eye(len(wanted))
    latent[pairs] = latent[pairs[::-1]] = np.where(products[:, 0] > 0, found, 0.0)
    # Pairs that were solved apart need not fit together.
    values, vectors = np.linalg.eigh(latent)
    least = np.clip(np.linalg.eigvalsh(wanted)[0], 1e-9, _LEAST_EIGENVALUE)
    if values[0] >= least:
        return latent
    latent = vectors * np.maximum(values, least) @ vectors.T
    scales = np.sqrt(np.diag(latent))
    return np.asarray(latent / scales / scales[:, None])


def with_variances(table: Floats, levels: Floats, variances: Floats) -> Floats:
    """Tilt a table of classes by levels until its classes' variances are in these proportions.

    Its margins stay, and so do the classes' means and pooled variance.
    """
    by_class, by_level = table.sum(axis=1), table.sum(axis=0)
    means = table @ levels / by_class
    errors = levels - means[:, None]
    variances = variances * (table * errors**2).sum() / (by_class @ variances)
    errors /= np.sqrt(variances[:, None] + 1e-12 * np.ptp(levels) ** 2)
    # Both are to have a mean of zero in each class.
    terms = np.stack([errors, errors**2 - 1.0], axis=1)
    for _ in range(_TILTS):
        weighted = terms * (table / table.sum(axis=1, keepdims=True))[:, None]
        curvature = weighted @ terms.swapaxes(1, 2) + 0.01 * np.eye(2)
        steps = np.linalg.solve(curvature, -weighted.sum(axis=2, keepdims=True))
        table = table * np.exp(np.clip((steps * terms).sum(axis=1), -1.0, 1.0))
        table *= (by_class / table.sum(axis=1))[:, None]
        table *= by_level / table.sum(axis=0)
    return table
