"""Kenward and Roger's (1997) covariance of the coefficients, and their F law.

This is the linear variant. It leaves out the covariance's second derivatives, so it does not
depend on how a structure is parameterised.
"""

import numpy as np

from wilks._arrays import Floats
from wilks.covariance._solve import Solution
from wilks.covariance.dense._grid import on_grid
from wilks.covariance.dense._layout import Layout
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._sensitivity import Sensitivity
from wilks.covariance.effects._satterthwaite import observed_changes, unit_variance, whitened_steps
from wilks.covariance.effects._sparse import SparseSensitivity
from wilks.covariance.sparse._likelihood import SparseLikelihood

# Where the statistic has no variance to match, the paper's df and scale are kept only if they are
# within this share of the first-order ones.
_AGREEMENT = 0.1
_LEAST_VARIATION = 1e-12


def adjust(solution: Solution) -> tuple[Floats, Floats]:
    """The adjusted covariance, and the unadjusted one's slopes along changes of unit variance."""
    likelihood = solution.layout.likelihood(0, len(solution.beta), True)
    sensitivity: Sensitivity | SparseSensitivity
    if isinstance(likelihood, SparseLikelihood):
        sensitivity = SparseSensitivity(likelihood, solution)
    else:
        assert isinstance(likelihood, Likelihood)
        assert isinstance(solution.layout, Layout)
        gapped = on_grid(solution.layout, 0, likelihood, solution.theta)
        sensitivity = Sensitivity(gapped or likelihood, solution.theta)
    if solution.model.term_parameters:
        # Random effects are often estimated on a boundary, where the observed information need not
        # be positive and a variance of zero is still uncertain. pbkrtest uses the expected too.
        changes = whitened_steps(solution, held=[]) @ solution.face.axes.T
        changes = unit_variance(*np.linalg.eigh(sensitivity.information(changes))) @ changes
    else:
        changes, _ = observed_changes(solution)
    slopes, squares = sensitivity.responses(changes)
    root = sensitivity.root
    stacked = slopes.reshape(len(slopes) * len(root), len(root))
    added = 2 * root.T @ (squares - stacked.T @ stacked) @ root
    return solution.beta_covariance + 0.5 * (added + added.T), root.T @ slopes @ root


def f_law(slopes: Floats) -> tuple[float, float]:
    """The denominator's df and the statistic's scale, from the slopes of whitened contrasts."""
    q = slopes.shape[1]
    a1 = (np.trace(slopes, axis1=1, axis2=2) ** 2).sum()
    a2 = max((slopes**2).sum(), _LEAST_VARIATION)
    b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
    c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
    inverse_mean = 1 - a2 / q
    with np.errstate(divide="ignore", invalid="ignore"):
        q_rho = (inverse_mean / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b)
        df = 4 + (q + 2) / (q_rho - 1)
        scale = inverse_mean * df / (df - 2)
    plain = _first_order_law(q, a1, a2)
    has_moments = inverse_mean > 0 and c3 * b < 1 and q_rho > 1
    if has_moments or np.allclose([df, scale], plain, rtol=_AGREEMENT, atol=0):
        return float(df), float(scale)
    return plain


def _first_order_law(q: int, a1: float, a2: float) -> tuple[float, float]:
    """Hotelling's form of law, with the paper's mean and the leading term of its df.

    Like the paper's, it is exact for Hotelling's test and for a balanced analysis of variance.
    Unlike the paper's, it has no poles near two degrees of freedom.
    """
    total = 2 * q * (q + 2) / (a1 + 2 * a2)
    df = max(2 + total * (1 - a2 / q), min(total, 1.0))
    return float(df), float(df / total)
