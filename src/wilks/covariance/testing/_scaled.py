"""The test between covariance structures that holds without normal errors.

Their likelihood ratio is about a sum of chi-squares, weighted by the eigenvalues of the scores'
variance. Dividing by the eigenvalues' mean (Satorra and Bentler, 1994) matches its expectation.
Where they differ its tail is still too long, so it is also moved from the chi-square that matches
its variance to the usual one.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np

from wilks._arrays import Floats
from wilks.covariance.dense._layout import Layout
from wilks.covariance.dense._scores import MOMENTS
from wilks.covariance.dense._series import quickest_sampler, quickest_scores
from wilks.covariance.fitting._replicates import Sampler
from wilks.covariance.fitting._workspaces import Workspaces
from wilks.covariance.testing._pair import Bootstrap

# Subjects' own squares are left out of the variance's square, where they would only add noise.
# But past this many times an even share they are the evidence of heavy tails, and stay in.
_MOST_DISCOUNTED = 5.0
# Between groups the ratio outgrows its quadratic part by about this times scale / subjects.
# Without it, random arms of 9 in sleepstudy were rejected 10% of the time at 5%.
_GROUP_CURVATURE = 3.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ScaledTest:
    """A `Scaling`. Its versions take the scores' variance under the null, and the alternative."""

    bootstrap: Bootstrap
    statistic: float
    estimate: Floats  # the alternative's
    df: int
    small_sample: bool
    reason: str
    workspaces: Workspaces = field(default_factory=Workspaces, init=False)

    @property
    def layout(self) -> Layout:
        return cast("Layout", self.bootstrap.layout)

    def observed(self) -> Floats:
        run = self.bootstrap
        sides = (self.layout.likelihood(i, p, run.restricted) for i, p in enumerate(run.widths))
        moments = quickest_scores(self.layout, *sides).moments(run.truth, self.estimate)
        return np.asarray(self._rows(np.append(self.statistic, moments)[None])[0])

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        build = partial(self.bootstrap.loop, self._sampler)
        draws = np.full((stop - start, 1 + MOMENTS), np.nan)
        return self._rows(self.workspaces.fill(build, seed, start, draws))

    def _sampler(self, truth: Floats, null: Any, alternative: Any) -> Sampler:
        scores = quickest_scores(self.layout, null, alternative)
        return quickest_sampler(self.layout, truth, null, alternative, scores)

    def _rows(self, draws: Floats) -> Floats:
        null, alternative = self.bootstrap.layout.models
        df, n, plain = self.df, null.study.n_subjects, draws[:, :1]
        # Each added coefficient of the mean has an eigenvalue of one, whatever the errors.
        added = self.bootstrap.widths[1] - self.bootstrap.widths[0]
        trace, square, own = draws[:, 1:].reshape(len(draws), 2, 3).transpose(2, 0, 1)
        with np.errstate(all="ignore"):
            own = np.minimum(own, _MOST_DISCOUNTED * trace**2 / n) / 4
            total = np.maximum(trace / 2 + added, 1e-300)
            spread = (total**2 - own) / np.maximum(square / 4 + added - own, 1e-300)
            effective_df = np.clip(np.nan_to_num(spread, nan=1.0, posinf=1.0), 1, df)
            scales = divisors = total / df
            if len(alternative.group_labels) > len(null.group_labels):
                uneven = (df / effective_df) ** (1 / df)
                divisors = scales * uneven * (1 + _GROUP_CURVATURE * scales * uneven / n)
            versions = _as_chi_square(plain / divisors, effective_df.max(axis=1)[:, None], df)
        return np.column_stack([plain, scales.min(axis=1), versions])


def _as_chi_square(scaled: Floats, effective_df: Floats, df: int) -> Floats:
    """From df / effective_df times a chi-square on effective_df, to one on df; never upward.

    The cube roots of both are nearly normal (Wilson and Hilferty, 1931).
    """
    before, after = 2 / (9 * effective_df), 2 / (9 * df)
    root = 1 - after + (np.cbrt(scaled / df) - 1 + before) * np.sqrt(after / before)
    return np.asarray(np.minimum(scaled, df * np.maximum(root, 0) ** 3))
