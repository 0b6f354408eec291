"""What the data determine: which covariance parameters, and which numbers that depend on them.

Where a parameter is not identified, two nearby points have the same likelihood. Whatever differs
between those twins is undetermined, so no structure needs a rule of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wilks._arrays import Booleans, Floats, Integers
from wilks.covariance.dense._geometry import generic_point, independent, rank
from wilks.covariance.dense._layout import Layout
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.model._model import Model
from wilks.covariance.model._study import Study

# Twins are this many standard errors from their centre. What is determined then changes by the
# cube of that, and what is not by far more than _SAME.
_STEP = 1e-4
_SAME = 1e-10
# A share of a parameter's information, or of a direction, that is only rounding error.
_NO_INFORMATION = 1e-14
_NO_PART = 1e-6
_SPARE_DRAWS = 10


class Twin(NamedTuple):
    theta: Floats
    beta: Floats
    beta_covariance: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Identification:
    """`free` is a largest set of parameters that the data tell apart.

    `mirrored` holds two points that differ only in signs which the data do not determine.
    """

    free: Integers
    twins: tuple[Twin, ...] = ()
    mirrored: tuple[Floats, ...] = ()

    def varies(self, quantity: Callable[[Floats], Floats]) -> Booleans | bool:
        """Which entries of a function of the parameters are undetermined."""
        found: Booleans | bool = False
        for pair in [twin.theta for twin in self.twins], self.mirrored:
            if pair:
                one, other = map(quantity, pair)
                found = found | (np.abs(one - other) > _SAME * np.abs(one))
        return found

    def contrasts(self, rows: Floats) -> tuple[Booleans, Booleans]:
        """For weights on the mean's basis: which estimates are undetermined, and which errors."""
        if not self.twins:
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        one, other = self.twins
        variance, change = (
            ((rows @ matrix) * rows).sum(axis=1)
            for matrix in (one.beta_covariance, one.beta_covariance - other.beta_covariance)
        )
        estimates = np.abs(rows @ (one.beta - other.beta)) > _SAME * np.sqrt(variance)
        return estimates, estimates | (np.abs(change) > _SAME * variance)


def identify(layout: Layout, likelihood: Likelihood, restricted: bool) -> Identification:
    """A structure may have parameters that these data do not reach; random effects may not."""
    model = layout.models[0]
    point, full = generic_point(model, likelihood)
    information = full
    if restricted and _mean_can_single_out_a_subject(model.study):
        information = _restricted_information(layout, point, full)
    lower, upper = model.bounds
    movable = lower < upper
    information = information * movable * movable[:, None]
    free = independent(information)
    mirrored = _mirrored(model, likelihood, point)
    if len(free) == movable.sum():
        return Identification(free, mirrored=mirrored)
    _require_identified(model, information, len(free))
    step = _STEP * _flat_direction(point, information, full, free) * movable
    twins = (
        Twin(theta, *likelihood.evaluate(theta)[1:3]) for theta in (point + step, point - step)
    )
    return Identification(free, tuple(twins), mirrored)


def _mirrored(model: Model, likelihood: Likelihood, point: Floats) -> tuple[Floats, ...]:
    """An autocorrelation that is seen only at even lags has no sign, which no slope reveals."""
    if not (model.form.ranks and _some_group_has_only_even_lags(model)):
        return ()
    lower, upper = model.bounds
    deviance, mirror = likelihood.evaluate(point)[0], point.copy()
    for index in np.flatnonzero((lower == -1) & (upper == 1)):
        mirror[index] *= -1
        if likelihood.evaluate(mirror)[0] != deviance:
            mirror[index] *= -1
    return point, mirror


def _some_group_has_only_even_lags(model: Model) -> bool:
    subjects = model.study.subjects
    for axis in model.study.occasions.axes:
        odd, one_of_each = axis.codes & 1, np.empty(model.study.n_subjects, np.intp)
        one_of_each[subjects] = odd
        if not np.bincount(model.groups, odd != one_of_each[subjects]).all():
            return True
    return False


def _mean_can_single_out_a_subject(study: Study) -> bool:
    """Only then can REML, which sees what the mean leaves, lose a parameter that ML has."""
    basis, whole = study.design.basis, 1 - 1e-9
    leverages = np.bincount(study.subjects, np.einsum("ij,ij->i", basis, basis))
    for subject in np.flatnonzero(leverages > whole):
        own = basis[study.subjects == subject]
        if np.linalg.eigvalsh(own.T @ own if len(own) > own.shape[1] else own @ own.T)[-1] > whole:
            return True
    return False


def _restricted_information(layout: Layout, point: Floats, full: Floats) -> Floats:
    """The scatter of REML's score over random responses, which has the information's null space.

    The optimiser's own information allows for the mean only on average, so it has no exact zeros.
    """
    generator, scale = np.random.default_rng(0), np.sqrt(layout.models[0].study.variance)
    scores = np.empty((len(point) + _SPARE_DRAWS, len(point)))
    for score in scores:
        drawn = replace(layout, y=generator.normal(0, scale, len(layout.y)))
        score[:] = drawn.likelihood(0, layout.width, True).evaluate(point, gradient=True)[3]
    scores -= scores.mean(axis=0)
    scores[:, (scores**2).mean(axis=0) <= _NO_INFORMATION * np.diag(full)] = 0.0
    return scores.T @ scores


def _flat_direction(point: Floats, information: Floats, full: Floats, free: Integers) -> Floats:
    """A random mixture of every change that leaves the likelihood as it is."""
    weights = np.random.default_rng(0).uniform(0.5, 1, len(point))
    scales, precisions = np.sqrt(np.diag(information)), np.sqrt(np.diag(full))
    tied = np.setdiff1d(np.flatnonzero(scales), free)
    direction = weights * np.where(point == 0, 1.0, np.abs(point))
    direction[free] = 0.0
    if len(tied):
        shares = information[free] / scales[free, None]
        pulled = np.linalg.solve(
            shares[:, free] / scales[free], -(shares[:, tied] / scales[tied]) @ weights[tied]
        )
        direction[free] = np.where(np.abs(pulled) > _NO_PART, pulled, 0.0) / scales[free]
        direction[tied] = weights[tied] / scales[tied]
        direction[scales > 0] /= np.abs(direction * precisions)[scales > 0].max()
    return np.asarray(direction)


def _require_identified(model: Model, information: Floats, n_free: int) -> None:
    in_structure = np.arange(len(information)) % model.per_group < len(model.form.lower)
    if n_free < rank(information[in_structure][:, in_structure]) + (~in_structure).sum():
        raise ValueError(
            f"The model {model.name} is not identified: with these visits and this mean, different "
            "values of its random effects and residual structure fit equally well. Drop a random "
            "term, or a term of the mean that stands for it"
            + ("." if len(model.form.lower) == 1 else ", or use a smaller residual structure.")
        )
    if model.study.occasions.longest == 1:
        raise ValueError(
            f"The model {model.name} is not identified: no subject has more than one row, so "
            f"nothing shows a correlation. Check that {model.study.subject!r} names the subjects."
        )
