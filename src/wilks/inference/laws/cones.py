"""Chi-bar-square weights: the law of a normal vector's squared projection on a cone.

Weight i belongs to the chi-square on i degrees of freedom (Shapiro, 1988; Silvapulle and Sen,
2005, section 3.5). Arguments are the covariance of the estimates that the cone constrains.
"""

import numpy as np

from wilks._arrays import Floats

_N_DRAWS = 40_000
_N_DIRECTIONS = 400_000


def orthant_weights(covariance: Floats) -> Floats:
    """For parameters that cannot be negative. Exact for up to three; beyond, to about 0.003."""
    size = len(covariance)
    if size <= 3:
        return _from_ends(
            size, _orthant(np.linalg.inv(covariance).astype(np.float64)), _orthant(covariance)
        )
    from scipy.optimize import nnls

    root = np.linalg.inv(np.linalg.cholesky(_correlation(covariance)))
    draws = np.random.default_rng(0).normal(size=(_N_DRAWS, size))
    positive = [np.count_nonzero(nnls(root, draw)[0]) for draw in draws]
    return np.bincount(positive, minlength=size + 1) / _N_DRAWS


def semidefinite_weights(covariance: Floats) -> Floats:
    """For the entries (a, b, c) of a matrix [[a, b], [b, c]] that must be positive semidefinite."""
    # Evenly spread directions, along a Fibonacci spiral on the sphere.
    height = (2 * np.arange(_N_DIRECTIONS) + 1) / _N_DIRECTIONS - 1
    angle, radius = np.pi * (3 - np.sqrt(5)) * np.arange(_N_DIRECTIONS), np.sqrt(1 - height**2)
    directions = np.array([radius * np.cos(angle), radius * np.sin(angle), height])
    root = np.linalg.cholesky(covariance)
    a, b, c = root @ directions
    inside = np.mean((a > 0) & (a * c > b * b))
    a, b, c = np.linalg.solve(root.T, directions)
    return _from_ends(3, float(np.mean((a > 0) & (4 * a * c > b * b))), float(inside))


def _correlation(covariance: Floats) -> Floats:
    scales = np.sqrt(np.diag(covariance))
    return np.asarray(covariance / scales / scales[:, None])


def _orthant(covariance: Floats) -> float:
    """The chance that up to three centred normals are all positive."""
    size = len(covariance)
    angles = np.arcsin(np.clip(_correlation(covariance)[np.triu_indices(size, 1)], -1, 1))
    return float(0.5**size + angles.sum() / (2 ** (size - 1) * np.pi))


def _from_ends(size: int, first: float, last: float) -> Floats:
    """The even weights sum to a half, and so do the odd ones, which settles up to four."""
    middle = {1: [], 2: [0.5], 3: [0.5 - last, 0.5 - first]}[size]
    return np.array([first, *middle, last])
