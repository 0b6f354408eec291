"""Two fitted models on one layout: mapping the null into the alternative, and the bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from wilks._arrays import Floats
from wilks._design import contains
from wilks._design.spaces import orthonormalise
from wilks.covariance._solve import TOLERANCE, Solution, own_view
from wilks.covariance.dense._patterns import View
from wilks.covariance.dense._series import quickest, quickest_sampler
from wilks.covariance.fitting._engine import Engine, optimiser_of
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.fitting._replicates import Sampler, replicate
from wilks.covariance.fitting._workspaces import Loop, Workspaces
from wilks.covariance.testing._matching import offset_of, required_rows


@dataclass(frozen=True, slots=True, eq=False)
class Bootstrap:
    """A replicator. The null starts from the `truth`, and the alternative also from its image."""

    layout: Engine
    widths: tuple[int, int]
    restricted: bool
    truth: Floats
    starts: Floats
    n_first: int
    max_iter: int
    workspaces: Workspaces = field(default_factory=Workspaces, init=False)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        build = partial(self.loop, partial(quickest_sampler, self.layout))
        rows = np.full((stop - start, 1), np.nan)
        return self.workspaces.fill(build, seed, start, rows)[:, 0]

    def loop(self, sampler_for: Callable[[Floats, Objective, Objective], Sampler]) -> Loop:
        """Its rows hold a replicate's statistic, then what the sampler measures."""
        layout = self.layout
        sides = [layout.likelihood(i, p, self.restricted) for i, p in enumerate(self.widths)]
        null, alternative = (
            optimiser_of(layout.models[i], quickest(layout, i, own), self.max_iter, TOLERANCE)
            for i, own in enumerate(sides)
        )
        sampler = sampler_for(self.truth, sides[0], sides[1])
        return partial(replicate, sampler, null, self.truth, alternative, self.starts, self.n_first)


class Pair(ABC):
    """A null and an alternative that were fitted to the same responses."""

    def __init__(self, null: Solution, alternative: Solution) -> None:
        self.null, self.alternative = null, alternative
        self._study = null.model.study
        rows = required_rows(self._study, alternative.model.study)
        self._rows, self._larger = rows, alternative.model.study.design.basis[rows]
        self._views = [own_view(null.model), View(alternative.model, rows)]
        self.widths = self._study.design.rank, self._larger.shape[1]

    @property
    def means_are_nested(self) -> bool:
        """An offset is part of the mean, so the alternative must be able to make up the null's."""
        shift = offset_of(self._study) - offset_of(self.alternative.model.study)[self._rows]
        size = np.linalg.norm(shift)
        if size and not contains(self._larger, shift[:, None] / size):
            return False
        return contains(self._larger, self._study.design.basis)

    @property
    def _basis(self) -> Floats:
        """Of the alternative's mean, beginning with the null's."""
        basis = self._study.design.basis
        if self.widths[1] > self.widths[0]:
            extra = self._larger - basis @ (basis.T @ self._larger)
            directions = np.linalg.eigh(extra.T @ extra)[1][:, self.widths[0] :]
            basis = np.hstack([basis, orthonormalise(extra @ directions)[0]])
        return basis

    @cached_property
    @abstractmethod
    def layout(self) -> Engine:
        """The null's data, prepared for both models."""

    @abstractmethod
    def embed(self, theta: Floats) -> tuple[Floats, Floats, bool]:
        """The alternative's parameters that come closest to the null's `theta`.

        Also returns the information there, and whether the two covariances are the same over
        every pair of rows that was observed.
        """

    @abstractmethod
    def rank_at(self, theta: Floats, information: Floats) -> int:
        """How many of the alternative's parameters are identified at a result of `embed`."""

    @abstractmethod
    def units(self, df: int) -> tuple[float, float, str]:
        """The independent units behind the test, how many a chi-square needs, and their name."""

    @cached_property
    def image(self) -> tuple[Floats, Floats, bool]:
        """`embed` of the null's estimate."""
        return self.embed(self.null.theta)

    def maximum(self) -> tuple[float, Floats]:
        """Twice the gain and the alternative's estimate, after a start from the null's too."""
        likelihood = self.layout.likelihood(1, self.widths[1], self.null.restricted)
        optimiser = optimiser_of(
            self.alternative.model,
            quickest(self.layout, 1, likelihood),
            self.alternative.max_iter,
            TOLERANCE,
        )
        theta, deviance, _, converged, _ = optimiser.minimise(self.image[0][None])
        if not converged or deviance > self.alternative.deviance - 1e-6:
            theta, deviance = self.alternative.theta, self.alternative.deviance
        gain = self.null.deviance - deviance
        return (gain if gain > 10 * TOLERANCE else 0.0), theta

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """Where one start suffices, the null's estimate takes its place, being the closest."""
        model = self.alternative.model
        starts = np.vstack([self.image[0], model.starts])
        n_first = 1 if model.n_first == 1 else 1 + model.n_first
        max_iter = max(self.null.max_iter, self.alternative.max_iter)
        return Bootstrap(
            self.layout,
            self.widths,
            self.null.restricted,
            self.null.theta,
            starts,
            n_first,
            max_iter,
        )
