"""A pair whose rows fall into the same independent subjects."""

from functools import cached_property

import numpy as np

from wilks._arrays import Floats
from wilks.covariance._solve import MAX_ITER
from wilks.covariance.dense._grid import Grid, grid_of
from wilks.covariance.dense._layout import Layout, M, lay_out
from wilks.covariance.dense._sampler import set_moments
from wilks.covariance.dense._series import divergence_of, markov_of
from wilks.covariance.fitting._engine import optimiser_of
from wilks.covariance.fitting._geometry import rank
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.model._model import Model
from wilks.covariance.testing._pair import Pair


def _closest(model: Model, objective: Objective, enough: float) -> tuple[Floats, bool]:
    """The parameters of least deviance, and whether that is under `enough`."""
    optimiser, best, least = optimiser_of(model, objective, MAX_ITER, 1e-11), None, np.inf
    for start in model.first_starts:
        image, deviance, *_ = optimiser.minimise(start[None])
        if best is None or deviance < least:
            best, least = image, deviance
        if least < enough:
            break
    assert best is not None
    return best, least < enough


class _Moments:
    """Fits the alternative to data that have just the null's covariance."""

    def __init__(self, layout: Layout) -> None:
        layout = layout.for_moments()
        self._source, self._model = layout.likelihood(0, 0, False), layout.models[1]
        self._target = layout.likelihood(1, 0, False)
        self.likelihood = markov_of(layout, 1, self._target) or self._target

    def holds(self, theta: Floats) -> bool:
        return bool(self._source.evaluate(theta)[0] < np.inf)

    def match(self, theta: Floats, slack: float) -> tuple[Floats, bool]:
        """The closest parameters, and whether their deviance is within `slack` of the least."""
        least = set_moments(self._source, theta, self._target)
        return _closest(self._model, self.likelihood, least + slack)


class DensePair(Pair):
    """On the dense engine, which must have fitted both."""

    @cached_property
    def layout(self) -> Layout:
        study = self._study
        return lay_out(self._views, study.subjects, self._basis, study.residuals, members=True)

    @cached_property
    def _grid(self) -> Grid | None:
        return grid_of(self.layout)

    @cached_property
    def _by_pattern(self) -> _Moments:
        return _Moments(self.layout)

    @cached_property
    def _by_stratum(self) -> _Moments:
        assert self._grid is not None
        return _Moments(self._grid.whole)

    def embed(self, theta: Floats) -> tuple[Floats, Floats, bool]:
        """By least Kullback-Leibler divergence."""
        slack = 1e-6 + 1e-11 * len(self._study.y)
        if (divergence := divergence_of(self.layout, theta)) is not None:
            image, same = _closest(self.alternative.model, divergence, slack)
            return image, divergence.evaluate(image, information=True)[-1], same
        # A grid's pairs of visits are just those that were observed.
        if self._grid is not None and self._by_stratum.holds(theta):
            image, same = self._by_stratum.match(theta, slack)
            source = self.layout.likelihood(1, 0, False)
            if (markov := markov_of(self.layout, 1, source)) is not None:
                return image, markov.evaluate(image, information=True)[-1], same
            gapped = self._grid.likelihood(1, source)
            if gapped.serves(image):
                return image, gapped.expected_information(image), same
        image, same = self._by_pattern.match(theta, slack)
        return image, self._by_pattern.likelihood.evaluate(image, information=True)[-1], same

    def rank_at(self, theta: Floats, information: Floats) -> int:
        return rank(information)

    def units(self, df: int) -> tuple[float, float, str]:
        model = self.alternative.model
        study = model.study
        # Rows that rotate into independent ones add no parameters and no difficulty.
        visits = int(self.layout.patterns[:, M].max())
        of_subject = np.empty((study.n_subjects, study.design.rank))
        of_subject[study.subjects] = study.design.matrix
        between = int((of_subject[study.subjects] == study.design.matrix).all(axis=0).sum())
        shares = np.minimum(np.bincount(study.subjects) / visits, 1)
        subjects = np.bincount(model.subject_groups, shares).min()
        return subjects, 10 * np.sqrt(df) * (visits + between), "subjects"
