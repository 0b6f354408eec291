"""A scikit-learn estimator over `mixture.fit`. It needs the `sklearn` extra."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from wilks._arguments import real_number
from wilks._arrays import Floats, Integers
from wilks.mixture import Mixture, Normal
from wilks.mixture._engine import from_distribution
from wilks.mixture._fit import fit_up_to, warn_if_unconverged
from wilks.mixture._settings import MAX_ITER, TOL, read_settings
from wilks.mixture.data._input import read_columns
from wilks.mixture.data._sample import read_sample
from wilks.mixture.gaussian.models import model_code


class GaussianMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the place of `sklearn.mixture.GaussianMixture`.

    It always searches from many starts, under the size floor, so `n_init` only raises their
    number, and `init_params` and the verbosity have no effect. `reg_covar` is a floor on the
    variances rather than an addition. `covariance_type` also takes mclust's codes, with full
    `covariances_`. `fit_` is the `MixtureFit`, for `wilks.lrt` and the rest.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = TOL,
        reg_covar: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any = None) -> Self:
        previous = getattr(self, "fit_", None) if self.warm_start else None
        X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        settings, k = read_settings(
            self.n_components,
            family="normal",
            constraint=None,
            missing="raise",
            n_starts=None,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        settings = replace(settings, model=model_code(self.covariance_type, X.shape[1]))
        if self.n_init > settings.starts_for(k):
            settings = replace(settings, n_starts=self.n_init)
        least_step = 2 * math.sqrt(real_number("reg_covar", self.reg_covar, 0.0))
        sample = read_sample(read_columns(X), least_step=least_step)
        init = previous.distribution if previous else self._given_start(X)
        start = init and from_distribution(sample, settings, init)
        self.fit_ = fit_up_to(
            sample, settings, k, start=start, n_jobs=self.n_jobs or 1, progress=False
        )[-1]
        warn_if_unconverged(self.fit_)
        self.weights_, self.means_ = self.fit_.weights.copy(), self.fit_.means.copy()
        inverse = np.linalg.inv(np.linalg.cholesky(self.fit_.covariances))
        self.covariances_, self.precisions_ = map(
            self._shaped, (self.fit_.covariances, inverse.mT @ inverse)
        )
        self.precisions_cholesky_ = self._shaped(inverse.mT)
        self.converged_, self.n_iter_ = self.fit_.converged, max(self.fit_.n_iter, 1)
        self.lower_bound_ = self.fit_.loglik / len(X)
        return self

    def _shaped(self, matrices: Floats) -> Floats:
        diagonals = np.diagonal(matrices, axis1=1, axis2=2)
        shapes = {"tied": matrices[0], "diag": diagonals, "spherical": diagonals[:, 0]}
        return np.array(shapes.get(self.covariance_type, matrices))

    def _given_start(self, X: Floats) -> Mixture | None:
        if self.means_init is None:
            if self.weights_init is not None or self.precisions_init is not None:
                raise ValueError("weights_init and precisions_init need means_init too.")
            return None
        k, d = self.n_components, X.shape[1]
        if np.shape(self.means_init) != (k, d):
            raise ValueError(
                f"means_init must have shape {(k, d)}, not {np.shape(self.means_init)}."
            )
        precisions = np.diag(1 / (X.var(axis=0) + self.reg_covar))
        if self.precisions_init is not None:
            precisions = np.asarray(self.precisions_init)
            if self.covariance_type in ("diag", "spherical"):
                precisions = precisions.reshape(k, -1, 1) * np.eye(d)
        pairs = zip(
            self.means_init, np.broadcast_to(np.linalg.inv(precisions), (k, d, d)), strict=True
        )
        return Mixture(
            [Normal(mean, covariance=matrix) for mean, matrix in pairs], self.weights_init
        )

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def predict(self, X: Any) -> Integers:
        X = self._checked(X)
        return self.fit_.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        X = self._checked(X)
        return self.fit_.predict_proba(X)

    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Floats:
        X = self._checked(X)
        return np.asarray(self.fit_.logpdf(X))

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def aic(self, X: Any) -> float:
        return float(-2 * self.score_samples(X).sum() + 2 * self.fit_.n_params)

    def bic(self, X: Any) -> float:
        return float(-2 * self.score_samples(X).sum() + math.log(len(X)) * self.fit_.n_params)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        check_is_fitted(self)
        seed = check_random_state(self.random_state).randint(2**31)
        x, labels = self.fit_.sample(n_samples, seed, return_labels=True)
        return x.reshape(n_samples, -1), labels
