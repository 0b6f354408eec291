"""The bootstrap of subjects, as weights on one layout."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.streams import generator
from wilks._compiled.threads import check_interrupt
from wilks.covariance._resampling import Resampler, draw_units
from wilks.covariance._solve import TOLERANCE, Solution, own_view, solve
from wilks.covariance.dense._layout import Layout, lay_out
from wilks.covariance.dense._restricted import mean_can_single_out_a_subject
from wilks.covariance.dense._series import own_likelihood
from wilks.covariance.fitting._engine import optimiser_of
from wilks.covariance.fitting._geometry import rank
from wilks.covariance.fitting._identification import may_be_mirrored
from wilks.covariance.model._subsets import with_subjects

# A resample that keeps less than this share of the responses' or a coefficient's squares may
# have lost them altogether.
_LEAST_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class CaseResampler:
    """A replicator like `Resampler`, for a model that the dense engine can hold.

    A resample is the same subjects, each counted as often as it was drawn. It is fitted from the
    starts that it would have by itself. If anything in it may be undetermined, it is read and
    fitted as new data are, which settles what.
    """

    solution: Solution

    @cached_property
    def _layout(self) -> Layout:
        model, study = self.solution.model, self.solution.model.study
        data = study.subjects, study.design.basis, study.residuals
        return lay_out([own_view(model)], *data, resamples=True)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        solution, study = self.solution, self.solution.model.study
        p = len(solution.beta)
        fits, afresh = np.full((stop - start, p + len(solution.theta)), np.nan), {}
        for place, row in enumerate(fits):
            check_interrupt()
            picks = draw_units(study.subjects, generator(seed, start + place))
            found = self._weighted(np.bincount(picks, minlength=study.n_subjects)[study.subjects])
            if found is None:
                afresh[place] = self._afresh(picks)
            else:
                row[:p], row[p:] = found
        least_squares = study.design.basis.T @ study.target
        values = Resampler(solution).values(least_squares + fits[:, :p], fits[:, p:])
        for place, own in afresh.items():
            values[place] = own
        return values

    def _weighted(self, counts: Integers) -> tuple[Floats, Floats] | None:
        """The coefficients of the residuals, and theta, with each row counted so many times."""
        model, restricted = self.solution.model, self.solution.restricted
        if (variance := self._variance(counts)) is None or may_be_mirrored(model, counts):
            return None
        likelihood = own_likelihood(self._layout.resampled(counts), restricted)
        optimiser = optimiser_of(model, likelihood, self.solution.max_iter, TOLERANCE)
        theta, _, _, converged, _ = optimiser.minimise(
            model.draw_starts(model.n_first, variance),
            model.n_first,
            reserve=lambda: model.draw_starts(model.n_starts, variance)[model.n_first :],
        )
        if not converged:
            return None
        _, beta, _, _, information = likelihood.evaluate(theta, information=True)
        movable = np.less(*model.bounds)
        return (beta, theta) if rank(information[movable][:, movable]) == movable.sum() else None

    def _variance(self, counts: Integers) -> float | None:
        """Of the resample's least-squares residuals, unless its mean needs a closer look."""
        study = self.solution.model.study
        basis, counted = study.design.basis, counts * study.residuals
        shares, axes = np.linalg.eigh((basis.T * counts) @ basis)
        if shares.min(initial=1) < _LEAST_SHARE:
            return None
        basis = basis @ (axes / np.sqrt(shares))
        if self.solution.restricted:
            once = counts == 1
            if mean_can_single_out_a_subject(basis[once], study.subjects[once]):
                return None
        squares, fitted = counted @ study.residuals, counted @ basis
        variance = float(squares - fitted @ fitted) / max(counts.sum() - len(shares), 1)
        return variance if variance > _LEAST_SHARE * study.variance else None

    def _afresh(self, picks: Integers) -> Floats | float:
        old = self.solution
        try:
            new = solve(with_subjects(old.model, picks)[0], old.restricted, old.max_iter)
        except (ArithmeticError, ValueError):
            return np.nan
        return Resampler(new).values(new.beta, new.theta) if new.converged else np.nan
