"""Satterthwaite's degrees of freedom, df = 2 v^2 / var(v) for a contrast's variance v.

Fai and Cornelius (1996). The covariance parameters' own variance comes from the observed
information. An estimate on a boundary varies along that boundary only.
"""

import numpy as np

from wilks._arrays import Floats
from wilks.covariance._solve import Solution
from wilks.covariance.fitting._geometry import bend, independent
from wilks.covariance.sparse._likelihood import SparseLikelihood

# In standard errors: more where rounding error is large, and less beside a bound.
_STEPS = 1e-3, 0.1
# Curvatures, as shares of what the information predicts: worth measuring again, and none at all.
_SLIGHT = 1e-3
_FLAT = 1e-6


def observed_changes(solution: Solution) -> tuple[Floats, Floats]:
    """Uncorrelated changes of unit variance, and the coefficients' covariance's slope on each."""
    steps = whitened_steps(solution, held=solution.face.constrained)
    for last in False, True:
        hessian, slopes = _differentiate(solution, steps)
        curvatures, vectors = np.linalg.eigh(hessian)
        if last or not (np.abs(curvatures) < _SLIGHT).any():
            break
        # Visits that nearly repeat each other leave the information too rough to whiten by.
        steps = (vectors / np.sqrt(np.maximum(np.abs(curvatures), _FLAT))).T @ steps
    weights = unit_variance(curvatures, vectors)
    return weights @ steps @ solution.face.axes.T, np.tensordot(weights, slopes, 1)


def unit_variance(curvatures: Floats, vectors: Floats) -> Floats:
    """Rows that are uncorrelated with unit variance, from the deviance's Hessian's eigenvectors."""
    # Only rounding error makes one negative, and to drop it would treat its direction as known.
    curvatures = np.abs(curvatures)
    curved = curvatures > _FLAT
    return np.asarray(vectors[:, curved] * np.sqrt(2 / curvatures[curved])).T


def joint_df(dfs: Floats) -> float:
    """Of the F law whose mean is that of independent t statistics' squares.

    With two degrees of freedom or fewer there is no mean to match. Two is the limit from above.
    """
    if np.allclose(dfs, dfs[0], rtol=1e-4):
        return float(dfs.mean())
    return 2.0 if dfs.min() <= 2 else float(2 + len(dfs) / (1 / (dfs - 2)).sum())


def whitened_steps(solution: Solution, held: list[int]) -> Floats:
    """Rows of the face's coordinates that span all but those held, each about a standard error."""
    axes = solution.face.axes
    information = axes.T @ solution.information @ axes
    scales = np.sqrt(np.maximum(np.diag(information), 0))
    free = np.setdiff1d(solution.identification.free, held)
    free = free[scales[free] > 0]
    if len(solution.identification.free) < len(axes):
        # Holding a parameter that is on its bound may not fix the scale that it does elsewhere.
        free = free[independent(information[free][:, free])]
    sizes, vectors = np.linalg.eigh(information[free][:, free] / scales[free] / scales[free, None])
    steps = np.zeros((len(free), len(axes)))
    steps[:, free] = (vectors / np.sqrt(np.maximum(sizes, 1e-15))).T / scales[free]
    return steps


def _differentiate(solution: Solution, steps: Floats) -> tuple[Floats, Floats]:
    """Along each step: the deviance's Hessian, and the slope of the coefficients' covariance."""
    model, theta, face, p = solution.model, solution.theta, solution.face, len(solution.beta)
    likelihood = solution.likelihood()
    room = np.minimum(theta - model.bounds[0], model.bounds[1] - theta)
    changes = steps @ face.axes.T
    rounding = np.finfo(float).eps * np.linalg.cond(solution.beta_covariance) if p else 0.0
    longest = np.clip(np.cbrt(rounding), *_STEPS)
    hessian, slopes = np.zeros((len(steps), len(steps))), np.zeros((len(steps), p, p))
    for index, change in enumerate(changes):
        moves = change != 0
        length = min(longest, 0.5 * (room[moves] / np.abs(change[moves])).min())
        if isinstance(likelihood, SparseLikelihood):
            length = min(length, 0.5 * _room_in_cones(solution, steps[index]))
        high, low = (likelihood.evaluate(theta + h * change, True) for h in (length, -length))
        hessian[index] = changes @ (high[3] - low[3]) / (2 * length)
        slopes[index] = (high[2] - low[2]) / (2 * length)
    if face.constrained:
        hessian += steps @ bend(model, theta, face, likelihood.evaluate(theta, True)[3]) @ steps.T
    return 0.5 * (hessian + hessian.T), slopes


def _room_in_cones(solution: Solution, step: Floats) -> float:
    """How many such steps take an eigenvalue to zero, where the sparse likelihood has a kink."""
    model, room = solution.model, np.inf
    for (first, k), matrix in zip(model.blocks, model.random_matrices(solution.theta), strict=True):
        moves = np.abs(step[first + np.cumsum(np.arange(1, k + 1)) - 1])
        sizes = np.linalg.eigvalsh(matrix)
        free = (moves > 0) & (sizes > 0)
        room = (sizes[free] / moves[free]).min(initial=room)
    return float(room)
