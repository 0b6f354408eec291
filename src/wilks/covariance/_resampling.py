"""Refitting a covariance model to its own replicates, and the units that can be resampled."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._text import listed
from wilks.covariance._solve import TOLERANCE, Solution
from wilks.covariance.dense._series import quickest, quickest_sampler
from wilks.covariance.fitting._engine import optimiser_of
from wilks.covariance.fitting._replicates import refit_replicates
from wilks.covariance.fitting._workspaces import Loop, Workspaces
from wilks.covariance.model._groupings import encloses
from wilks.covariance.model._model import Model


@dataclass(frozen=True, slots=True, eq=False)
class Resampler:
    """A replicator of the coefficients and the covariance parameters."""

    solution: Solution
    workspaces: Workspaces = field(default_factory=Workspaces, init=False)

    def values(self, beta: Floats, theta: Floats) -> Floats:
        """Random terms are in their formulas' units. A first axis may hold several fits."""
        model, theta = self.solution.model, theta.copy()
        terms = {first: term for term, firsts in model.term_parameters for first in firsts}
        for (first, k), matrix in zip(model.blocks, model.random_matrices(theta), strict=True):
            natural = terms[first].to_natural @ matrix @ terms[first].to_natural.T
            theta[..., first : first + terms[first].size] = natural[..., np.tri(k, dtype=bool)]
        coefficients = np.einsum("ab,...b->...a", model.study.design.inverse_triangle, beta)
        values = np.concatenate([coefficients, theta], axis=-1)
        unknown, _ = self.solution.identification.contrasts(model.study.design.inverse_triangle)
        values[..., np.append(unknown, self.solution.undetermined)] = np.nan
        return values

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        solution, p = self.solution, len(self.solution.beta)
        rows = np.empty((stop - start, p + len(solution.theta)))
        self.workspaces.fill(self._loop, seed, start, rows)
        return self.values(solution.beta + rows[:, :p], rows[:, p:])

    def _loop(self) -> Loop:
        solution, layout = self.solution, self.solution.layout
        likelihood = layout.likelihood(0, len(solution.beta), solution.restricted)
        optimiser = optimiser_of(
            layout.models[0], quickest(layout, 0, likelihood), solution.max_iter, TOLERANCE
        )
        sampler = quickest_sampler(layout, solution.theta, likelihood)
        return partial(refit_replicates, sampler, optimiser, solution.theta)


def draw_units(units: Integers, rng: np.random.Generator) -> Integers:
    """As many as there are, with replacement."""
    count = int(units.max()) + 1
    return rng.integers(count, size=count)


def independent_units(model: Model) -> Integers:
    """Each row's subject, or its level of the grouping that encloses all the others."""
    groupings = [model.study.subjects, *map(model.levels, model.outer)]
    widest = min(groupings, key=np.max)
    if not all(encloses(widest, levels) for levels in groupings):
        names = [model.study.subject, *(term.factor for term in model.outer)]
        crossed = listed(name for name in dict.fromkeys(names) if name is not None)
        raise ValueError(
            f"The groupings {crossed} are crossed, so the data have no independent units to "
            "resample. Use kind='parametric'."
        )
    return widest
