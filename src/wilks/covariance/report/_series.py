"""The random effects of long autoregressive series, in time proportional to the rows.

With Q the inverse of the residuals' covariance, a subject's effects have the covariance
C = (I + G Z' Q Z)⁻¹ G given its data, and the prediction C Z' Q y.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.covariance._markov_powers import MARKOV
from wilks.covariance._rows import term_matrices, times_residual_root
from wilks.covariance._solve import Solution
from wilks.covariance.dense._layout import has_columns
from wilks.covariance.report._conditional import Conditional

# Shorter series are as quick to factorise.
_SHORTEST = 50


def conditional_of(solution: Solution) -> Conditional:
    """The quickest for a fit that has random effects."""
    model = solution.model
    suits = model.structure in MARKOV and has_columns(model) and not model.outer
    is_long = suits and np.bincount(model.study.subjects).max() >= _SHORTEST
    return SeriesConditional(solution) if is_long else Conditional(solution)


class SeriesConditional(Conditional):
    """Every term has the subjects for its levels."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        terms = self._model.terms
        self._z = np.hstack([term.z for term in terms])
        edges = np.cumsum([0, *(term.design.rank for term in terms)])
        self._places = [slice(*span) for span in pairwise(edges)]

    def _loads(self, theta: Floats, vectors: Floats) -> Floats:
        """Z' Q vectors, as (subjects, effects, vectors)."""
        solved = times_residual_root(self._model, theta, vectors, -1.0)
        shape = self._model.study.n_subjects, -1, vectors.shape[1]
        return np.hstack([(own @ solved).reshape(shape) for own in self._transposed])

    def _covariance(self, theta: Floats) -> Floats:
        """C for each subject."""
        information = self._loads(theta, self._z)
        prior = np.zeros_like(information)
        for own, matrices in zip(self._places, term_matrices(self._model, theta), strict=True):
            prior[:, own, own] = matrices[self._model.subject_groups]
        return np.asarray(np.linalg.solve(np.eye(prior.shape[1]) + prior @ information, prior))

    def predict(self, theta: Floats, vectors: Floats) -> list[Floats]:
        effects = self._covariance(theta) @ self._loads(theta, vectors)
        return [effects[:, own] for own in self._places]

    def covariances(self) -> list[Floats]:
        whole = self._covariance(self.theta)
        return [whole[:, own, own] for own in self._places]

    def variances(
        self, thetas: Sequence[Floats], levels: Sequence[Integers], loadings: Sequence[Floats]
    ) -> Floats:
        pairs = zip(levels, loadings, strict=True)
        z = np.hstack([np.where(level[:, None] < 0, 0.0, own) for level, own in pairs])
        subjects = np.max(levels, axis=0)
        return np.array(
            [np.einsum("ia,iab,ib->i", z, self._covariance(t)[subjects], z) for t in thetas]
        )
