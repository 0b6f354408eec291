"""What the data determine: which covariance parameters, and which numbers that depend on them.

Where a parameter is not identified, two nearby points have the same likelihood. Whatever differs
between those twins is undetermined, so no structure needs a rule of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks._arrays import Booleans, Floats, Integers
from wilks.covariance.fitting._engine import Engine
from wilks.covariance.fitting._geometry import independent, rank
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.model._model import Model

# Twins are this many standard errors from their centre. What is determined then changes by the
# cube of that, and what is not by far more than _SAME.
_STEP = 1e-4
_SAME = 1e-10
# A share of a direction that is only rounding error.
_NO_PART = 1e-6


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


def identify(engine: Engine, likelihood: Objective, restricted: bool) -> Identification:
    """A structure may have parameters that these data do not reach; random effects may not."""
    model = engine.models[0]
    point, full, information = engine.generic_information(likelihood, restricted)
    lower, upper = model.bounds
    movable = lower < upper
    if (n_movable := np.count_nonzero(movable)) < len(movable):
        information = information * movable * movable[:, None]
    free = independent(information)
    mirrored = _mirrored(model, likelihood, point)
    if len(free) == n_movable:
        return Identification(free, mirrored=mirrored)
    _require_identified(model, information, len(free))
    step = _STEP * _flat_direction(point, information, full, free) * movable
    twins = (
        Twin(theta, *likelihood.evaluate(theta)[1:3]) for theta in (point + step, point - step)
    )
    return Identification(free, tuple(twins), mirrored)


def _mirrored(model: Model, likelihood: Objective, point: Floats) -> tuple[Floats, ...]:
    """An autocorrelation that is seen only at even lags has no sign, which no slope reveals."""
    if not may_be_mirrored(model):
        return ()
    lower, upper = model.bounds
    deviance, mirror = likelihood.evaluate(point)[0], point.copy()
    for index in np.flatnonzero((lower == -1) & (upper == 1)):
        mirror[index] *= -1
        if likelihood.evaluate(mirror)[0] != deviance:
            mirror[index] *= -1
    return point, mirror


def may_be_mirrored(model: Model, counts: Integers | int = 1) -> bool:
    """Whether some group has only even lags, with each row counted so many times."""
    subjects = model.study.subjects
    for axis in model.study.occasions.axes if model.form.ranks else ():
        odd, one_of_each = axis.codes & 1, np.empty(model.study.n_subjects, np.intp)
        one_of_each[subjects] = odd
        if not np.bincount(model.groups, counts * (odd != one_of_each[subjects])).all():
            return True
    return False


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
    in_structure[model.per_group * len(model.group_labels) :] = False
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
