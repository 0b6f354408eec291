"""Fitting one covariance model."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wilks._arrays import Booleans, Floats
from wilks._text import counted
from wilks.covariance.dense._layout import Layout, lay_out
from wilks.covariance.dense._patterns import View
from wilks.covariance.dense._series import own_likelihood
from wilks.covariance.fitting._engine import Engine, optimiser_of
from wilks.covariance.fitting._geometry import Face, face_at
from wilks.covariance.fitting._identification import Identification, identify
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.model._model import Model
from wilks.covariance.sparse._system import lay_out_sparse

MAX_ITER = 500
TOLERANCE = 1e-9  # in deviance
# The dense engine's work grows as the cube of the random effects within one subject.
_MOST_DENSE_EFFECTS = 24
# It also pays for each pattern of rows, and as for this many for each size of subject.
_MOST_DENSE_PATTERNS, _PATTERNS_PER_SIZE = 800, 60


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """A maximum. `deviance`, `beta` and its covariance are for the mean's orthonormal basis."""

    model: Model
    layout: Engine
    restricted: bool
    theta: Floats
    deviance: float
    beta: Floats
    beta_covariance: Floats
    information: Floats
    identification: Identification
    n_iter: int
    max_iter: int  # for refits
    converged: bool

    @property
    def rank(self) -> int:
        return len(self.identification.free)

    def likelihood(self) -> Objective:
        """Of the fitted responses, for one thread. It takes no replicates."""
        return own_likelihood(self.layout, self.restricted)

    @cached_property
    def face(self) -> Face:
        return face_at(self.layout.models[0], self.theta, self.information, 1e-9)

    @cached_property
    def dense(self) -> "Solution | None":
        """The same fit by the dense engine, whose tests go by subject.

        Large nested models get one only if the caller named the subject.
        """
        if isinstance(self.layout, Layout):
            return self
        if self.model.outer or (needs_sparse(self.model) and not self.model.study.subject_named):
            return None
        try:
            return _solve_on(_dense_layout(self.model), self.restricted, self.max_iter, None)
        except ValueError:  # It is beyond that engine's limits.
            return None

    @property
    def undetermined(self) -> Booleans:
        """Parameters that the data never determine, or that a variance of zero has silenced."""
        lower, upper = self.model.bounds
        # The powers of a correlation have no slope at zero, yet they fix it.
        silenced = (np.diag(self.information) == 0) & (self.theta != 0) & (lower < upper)
        return np.asarray(silenced | self.identification.varies(lambda theta: theta))


def own_view(model: Model) -> View:
    return View(model, np.arange(len(model.study.y)))


def solve(
    model: Model, restricted: bool, max_iter: int, on_iteration: Callable[[], object] | None = None
) -> Solution:
    """Raises if the model is not identified, or its likelihood has no maximum."""
    options = restricted, max_iter, on_iteration
    if needs_sparse(model):
        return _solve_on(_sparse_layout(model), *options)
    if _has_many_patterns(model):
        # Only the dense engine reaches a residual variance of zero.
        with contextlib.suppress(ValueError):
            return _solve_on(_sparse_layout(model), *options)
    return _solve_on(_dense_layout(model), *options)


def needs_sparse(model: Model) -> bool:
    return bool(model.outer) or _most_inner_effects(model) > _MOST_DENSE_EFFECTS


def _has_many_patterns(model: Model) -> bool:
    """Whether subjects differ so much in their random effects' design that sparse is faster."""
    if model.structure != "independent" or model.group is not None or not model.terms:
        return False
    subjects = model.study.subjects
    sizes = np.bincount(subjects)
    cost = _PATTERNS_PER_SIZE * np.count_nonzero(np.bincount(sizes))
    if cost + len(sizes) <= _MOST_DENSE_PATTERNS:
        return False
    marks = np.bincount(subjects, np.abs(model.terms[0].z[:, -1] + np.pi) ** 1.5)
    return bool(cost + len(np.unique(marks.astype(np.float32))) > _MOST_DENSE_PATTERNS)


def _sparse_layout(model: Model) -> Engine:
    return lay_out_sparse([own_view(model)], model.study.design.basis, model.study.residuals)


def _most_inner_effects(model: Model) -> int:
    """In any subject, of the terms for groups within subjects."""
    if all(term.codes is None for term in model.terms):
        return 0
    counts = np.zeros(model.study.n_subjects, np.intp)
    for term in model.terms:
        if term.codes is not None:
            levels = model.levels(term)
            owners = np.empty(levels.max() + 1, np.intp)
            owners[levels] = model.study.subjects
            counts += term.design.rank * np.bincount(owners)
    return int(counts.max())


def _dense_layout(model: Model) -> Layout:
    study = model.study
    return lay_out([own_view(model)], study.subjects, study.design.basis, study.residuals)


def _solve_on(
    layout: Engine, restricted: bool, max_iter: int, on_iteration: Callable[[], object] | None
) -> Solution:
    model, study = layout.models[0], layout.models[0].study
    likelihood = own_likelihood(layout, restricted)
    optimiser = optimiser_of(model, likelihood, max_iter, TOLERANCE)
    identification = identify(layout, optimiser.likelihood, restricted)
    theta, deviance, n_iter, converged, collapsed = optimiser.minimise(
        model.first_starts, model.n_first, on_iteration, lambda: model.starts[model.n_first :]
    )
    if collapsed or (not converged and n_iter < max_iter):
        raise ValueError(_no_maximum(model, len(identification.free)))
    _, beta, covariance, _, information = optimiser.likelihood.evaluate(theta, information=True)
    return Solution(
        model=model,
        layout=layout,
        restricted=restricted,
        theta=theta,
        deviance=deviance,
        beta=beta + study.design.basis.T @ study.target,
        beta_covariance=covariance,
        information=information,
        identification=identification,
        n_iter=n_iter,
        max_iter=max(max_iter, MAX_ITER),
        converged=converged,
    )


def _no_maximum(model: Model, n_parameters: int) -> str:
    if model.per_group <= 2 or model.form.exchangeable:
        remedy = "Use fewer random effects or terms of the mean"
        if model.group is not None:
            remedy += ", or leave out group"
    else:
        remedy = "Choose a smaller structure, such as 'cs' or 'ar1'"
    return (
        f"There are too few subjects for {model.name}: with "
        f"{counted(model.study.n_subjects, 'subject')} and "
        f"{counted(n_parameters, 'covariance parameter')}, the covariance can become singular and "
        f"the likelihood has no maximum. {remedy}, or check for visits that few subjects reached, "
        "that do not vary, or that repeat another's values."
    )
