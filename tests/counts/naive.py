"""One gene at a time, with SciPy's densities and optimisers."""

import numpy as np
from scipy import optimize, stats


def loglik(y, mean, alpha):
    if alpha == 0:
        return stats.poisson.logpmf(y, mean).sum()
    return stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mean)).sum()


def fitted(y, x, exposure, alpha):
    """Iteratively reweighted least squares, with half steps for safety."""
    eta = x @ np.linalg.lstsq(x, np.log((y + 0.5) / exposure))[0]
    for _ in range(2000):
        mean = exposure * np.exp(eta)
        root = np.sqrt(mean / (1 + alpha * mean))
        step = x @ np.linalg.lstsq(x * root[:, None], root * (y - mean) / mean)[0]
        eta += 0.5 * np.clip(step, -1, 1) if np.abs(step).max() <= 1 else step / np.abs(step).max()
        if root**2 @ step**2 < 1e-14:
            break
    return exposure * np.exp(eta)


def information(x, mean, alpha):
    return x.T * np.maximum(mean / (1 + alpha * mean), 1e-4) @ x


def leverages(x, mean, alpha):
    weights = mean / (1 + alpha * mean)
    return weights * np.diag(x @ np.linalg.solve(information(x, mean, alpha), x.T))


def profile(y, x, exposure, alpha, adjusted):
    mean = fitted(y, x, exposure, alpha)
    return (
        loglik(y, mean, alpha) - adjusted * 0.5 * np.linalg.slogdet(information(x, mean, alpha))[1]
    )


def best_dispersion(y, x, exposure, adjusted):
    def objective(t):
        return -profile(y, x, exposure, np.exp(t), adjusted)

    return np.exp(optimize.minimize_scalar(objective, bounds=(-14, 4), options={"xatol": 1e-7}).x)


def integrated_pvalue(y, full, reduced, exposure, centre, scale, grid):
    """The design's formula, on a fine grid of log dispersions with a fit at each point."""
    df = full.shape[1] - reduced.shape[1]
    logs, tails = [], []
    for alpha in np.exp(grid):
        null = fitted(y, reduced, exposure, alpha)
        ratio = 2 * (profile(y, full, exposure, alpha, False) - loglik(y, null, alpha))
        a = alpha * null
        excess = leverages(full, null, alpha) ** 2 - leverages(reduced, null, alpha) ** 2
        terms = excess * (1 + a + a * a) / (6 * null * (1 + a))
        logs.append(profile(y, full, exposure, alpha, True))
        tails.append(stats.chi2.sf(ratio / (1 + terms[null > 1e-3].sum() / df + 1 / y.sum()), df))
    edges = np.concatenate([[-np.inf], 0.5 * (grid[1:] + grid[:-1]), grid[-1:]])
    weights = np.exp(logs - np.max(logs)) * np.diff(stats.t.cdf(edges, 10, centre, scale))
    return np.average(tails, weights=weights)
