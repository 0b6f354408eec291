import numpy as np
from scipy import optimize, stats

from wilks.inference import Relation


class Regression:
    """Poisson regression, in which a share of the counts may be extra zeros."""

    def __init__(self, x, y, inflated):
        self.x, self.y, self.inflated = x, y, inflated
        self.n_obs, self.n_params = len(y), x.shape[1] + inflated
        self.fingerprint = x.tobytes(), y.tobytes()
        bounds = [(0, 0.99 * inflated)] + [(None, None)] * x.shape[1]
        best = optimize.minimize(self.deviance, np.zeros(len(bounds)), bounds=bounds, tol=1e-12)
        self.loglik, self.share, self.beta = -best.fun, best.x[0], best.x[1:]

    def deviance(self, theta):
        counted = stats.poisson.pmf(self.y, np.exp(self.x @ theta[1:]))
        return -np.log(theta[0] * (self.y == 0) + (1 - theta[0]) * counted + 1e-300).sum()

    def relation(self, alternative):
        reason = "The share of extra zeros cannot be negative."
        return Relation(kind="boundary", df=1, chi_bar={0: 0.5, 1: 0.5}, reason=reason)

    def simulate(self, rng):
        return rng.poisson(np.exp(self.x @ self.beta)) * (rng.random(self.n_obs) >= self.share)

    def refit(self, y):
        return Regression(self.x, y, self.inflated)
