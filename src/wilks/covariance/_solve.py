"""Fitting one covariance model."""

from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats
from wilks._text import counted
from wilks.covariance._geometry import Face, face_at, generic_point, rank
from wilks.covariance._layout import Layout, lay_out
from wilks.covariance._model import Model
from wilks.covariance._patterns import View

MAX_ITER = 500
TOLERANCE = 1e-9  # in deviance


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Solution:
    """A maximum. `deviance`, `beta` and its covariance are for the mean's orthonormal basis."""

    model: Model
    layout: Layout
    restricted: bool
    theta: Floats
    deviance: float
    beta: Floats
    beta_covariance: Floats
    information: Floats
    face: Face
    rank: int
    n_iter: int
    converged: bool


def own_view(model: Model) -> View:
    return View(model, np.arange(len(model.study.y)))


def solve(model: Model, restricted: bool, max_iter: int) -> Solution:
    """Raises if the model is not identified, or its likelihood has no maximum."""
    study = model.study
    layout = lay_out([own_view(model)], study.subjects, study.design.basis, study.residuals)
    optimiser = layout.optimiser(0, study.design.rank, restricted, max_iter, TOLERANCE)
    identified = _count_identified(model, generic_point(model, optimiser.likelihood)[1])
    theta, deviance, n_iter, converged, collapsed = optimiser.minimise(model.starts, model.n_first)
    _, beta, covariance, _, information = optimiser.likelihood.evaluate(theta, information=True)
    if collapsed or (not converged and n_iter < max_iter):
        raise ValueError(
            f"There are too few subjects for {model.name}: with "
            f"{counted(study.n_subjects, 'subject')} and "
            f"{counted(identified, 'covariance parameter')}, the covariance can become singular "
            "and the likelihood has no maximum. Choose a smaller structure, such as 'cs' or 'ar1', "
            "or check for visits that few subjects reached or that repeat another's values."
        )
    return Solution(
        model=model,
        layout=layout,
        restricted=restricted,
        theta=theta,
        deviance=deviance,
        beta=beta + study.design.basis.T @ study.y,
        beta_covariance=covariance,
        information=information,
        face=face_at(model, theta, information, 1e-9),
        rank=identified,
        n_iter=n_iter,
        converged=converged,
    )


def _count_identified(model: Model, information: Floats) -> int:
    """A structure may have parameters that these data do not reach; random effects may not."""
    in_structure = np.arange(len(information)) % model.per_group < len(model.form.lower)
    identified = rank(information)
    if (
        model.terms
        and identified < rank(information[in_structure][:, in_structure]) + (~in_structure).sum()
    ):
        raise ValueError(
            f"The model {model.name} is not identified: with these visits, different values of its "
            "random effects and residual structure give the same covariance. Drop a random term, "
            "or use a smaller residual structure."
        )
    if model.study.occasions.longest == 1 and identified < len(information):
        raise ValueError(
            f"The model {model.name} is not identified: no subject has more than one row, so "
            f"nothing shows a correlation. Check that {model.study.subject!r} names the subjects."
        )
    return identified
