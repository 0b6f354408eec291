"""The marginal likelihood of a division of the rows into groups.

An information criterion approximates this, and fails where a group has few rows for its
parameters. Here the parameters are integrated out under vague priors, so a flat or narrow group
earns only what its rows can prove. Measurements are taken as normal within groups, with the
best of a spherical, diagonal or full covariance that is shared or not; items as multinomial.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr, gammaln

from wilks._arrays import Booleans, Floats
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._sample import Sample

# A discrete column with more values than this is read as a measurement.
_MOST_LEVELS = 12
# A variance is uniform in its logarithm, over a range this long.
_LOG_VARIANCE_RANGE = 10.0
# The scales of the inverse Wishart priors that are tried on a matrix of correlations.
_WISHART_SCALES = np.array([1.0, 0.1, 0.01, 0.001])
_LEAST_VARIANCE = 1e-24

# Values (d, m), shares (k, m) and frequencies, for one stretch of the rows after another.
Stretches = Callable[[], Iterable[tuple[Floats, Floats, Floats]]]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Groups:
    """Sums over rows that belong to each of k groups by their shares."""

    sizes: Floats
    means: Floats
    scatters: Floats
    answers: tuple[Floats, ...]  # for each item, the counts (k, levels)
    entropy: float

    def joined(self, members: list[int], lost_entropy: float) -> Self:
        """With these groups as one."""
        sizes, means = self.sizes[members], self.means[members]
        mean = sizes @ means / sizes.sum()
        scatter = self.scatters[members].sum(axis=0) + (means - mean).T * sizes @ (means - mean)

        def with_union(each: Floats, union: Floats) -> Floats:
            return np.concatenate([np.delete(each, members, axis=0), [union]])

        return replace(
            self,
            sizes=with_union(self.sizes, sizes.sum()),
            means=with_union(self.means, mean),
            scatters=with_union(self.scatters, scatter),
            answers=tuple(with_union(own, own[members].sum(axis=0)) for own in self.answers),
            entropy=self.entropy - lost_entropy,
        )


class Evidence:
    """Of one division of a sample, against coarser ones."""

    def __init__(self, sample: Sample, stretches: Stretches) -> None:
        self._sample, self._stretches = sample, stretches
        self._levels = {
            int(c): levels[levels != MISSING]
            for c in np.flatnonzero(sample.is_discrete)
            if len(levels := np.unique(sample.columns[c, : sample.n_rows])) <= _MOST_LEVELS
        }
        self._measured = [
            c for c in range(sample.d) if c not in self._levels and np.ptp(sample.range_of(c))
        ]
        groups = self._gather()
        self._whole = groups.joined(list(range(len(groups.sizes))), groups.entropy)
        total, d = self._whole.scatters[0], len(self._measured)
        self._variances = np.diag(total) / sample.total
        # Rounded values that tie show no width below their step's.
        self._least = np.maximum(
            sample.steps[self._measured] ** 2 / 12.0 / self._variances, _LEAST_VARIANCE
        )
        # Means follow the rows' own law. Its correlations count only if they are real, and shrunk.
        scatter, df = self._standardised(total), np.array([sample.total - 1.0])
        is_correlated = _log_correlated(scatter[None] / sample.total, df) > 0
        shrunk = (scatter + d * np.eye(d)) / (sample.total + d)
        self._mean_precision = np.linalg.inv(shrunk) if is_correlated.all() else np.eye(d)
        self._log_mean_peak = 0.5 * np.linalg.slogdet(self._mean_precision / (2.0 * math.pi))[1]
        self._groups, self._value = groups, self._of(groups)

    def over_one_group(self) -> float:
        """The log Bayes factor against no division at all."""
        return self._value - self._of(self._whole)

    def over_joining(self, j: int) -> float:
        """The least log Bayes factor against group j's joining another."""
        lost = sum(
            (entr(shares) + entr(shares[j]) - entr(shares + shares[j])) @ frequency
            for _, shares, frequency in self._stretches()
        )
        others = ((m, own) for m, own in enumerate(np.asarray(lost)) if m != j)
        return self._value - max(self._of(self._groups.joined([j, m], own)) for m, own in others)

    def _measurements(self) -> Iterator[tuple[Floats, Floats]]:
        """Values and weighted shares. A gap takes the overall mean, which favours no division."""
        incomplete, measured = self._sample.incomplete, self._measured
        fill = np.array([self._sample.rough_mean(c) if incomplete else 0.0 for c in measured])
        for values, shares, frequency in self._stretches():
            own = values[measured]
            yield np.where(own == MISSING, fill[:, None], own), shares * frequency

    def _gather(self) -> Groups:
        parts = [(w.sum(axis=1), w @ x.T) for x, w in self._measurements()]
        sizes, sums = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        sizes = np.maximum(sizes, 1e-100)
        means = sums / sizes[:, None]
        scatters = np.zeros((*means.shape, means.shape[1]))
        for values, weights in self._measurements():
            for j, errors in enumerate(values - mean[:, None] for mean in means):
                scatters[j] += errors * weights[j] @ errors.T
        answers, entropy = {c: np.zeros((len(sizes), len(v))) for c, v in self._levels.items()}, 0.0
        for values, shares, frequency in self._stretches():
            entropy += entr(shares).sum(axis=0) @ frequency
            for c, levels in self._levels.items():
                answers[c] += shares * frequency @ (values[c][:, None] == levels)
        return Groups(
            sizes=sizes,
            means=means,
            scatters=scatters,
            answers=tuple(answers.values()),
            entropy=entropy,
        )

    def _standardised(self, scatters: Floats) -> Floats:
        scales = np.sqrt(self._variances)
        return np.asarray(scatters / scales / scales[:, None])

    def _of(self, groups: Groups) -> float:
        sizes, d = groups.sizes, len(self._measured)
        # Any order of the groups is the same division.
        value = _log_sequence(sizes[None]) + math.lgamma(len(sizes) + 1) + groups.entropy
        value += sum(map(_log_sequence, groups.answers))
        offsets = (groups.means - self._whole.means) / np.sqrt(self._variances)
        distances = (offsets @ self._mean_precision * offsets).sum(axis=1)
        # A group's mean is known only to within its rows' spread, which is at most all the rows'.
        rows = np.maximum(sizes, 1.0)
        means = distances * rows / (rows + 1.0) + d * np.log1p(rows)
        value += (self._log_mean_peak - 0.5 * means).sum()
        scatters, df = self._standardised(groups.scatters), np.maximum(sizes - 1.0, 0.0)
        each = _log_spread(
            np.concatenate([scatters, [scatters.sum(axis=0)]]), np.append(df, df.sum()), self._least
        )
        return float(value + max(each[:-1].sum(), each[-1]))


def _log_sequence(counts: Floats) -> float:
    """The probability of draws with each row's counts, when all chances are equally likely."""
    levels = counts.shape[1]
    return float(
        gammaln(counts + 1.0).sum() + (gammaln(levels) - gammaln(counts.sum(axis=1) + levels)).sum()
    )


def _log_spread(scatters: Floats, df: Floats, least: Floats) -> Floats:
    """The density of `df` centred normal rows with each scatter matrix."""
    d = len(least)
    has_width: Booleans = df >= 0.5
    # Less than that is a single row, which has its mean's density and no more.
    df = np.where(has_width, df, 1.0)
    squares = np.maximum(np.diagonal(scatters, axis1=1, axis2=2), df[:, None] * least)
    spherical = _log_scale_free(squares.sum(axis=1), df * d)
    diagonal = _log_scale_free(squares, df[:, None]).sum(axis=1)
    if d > 1:
        correlations = scatters / np.sqrt(squares[:, None] * squares[:, :, None])
        correlations[:, range(d), range(d)] = 1.0
        diagonal += np.maximum(_log_correlated(correlations, df), 0.0)
    return np.where(has_width, np.maximum(spherical, diagonal), 0.0)


def _log_scale_free(squares: Floats, df: Floats) -> Floats:
    """The density of `df` normal values with this sum of squares and one unknown variance."""
    integral = gammaln(0.5 * df) - 0.5 * df * np.log(math.pi * squares)
    return np.asarray(integral - math.log(_LOG_VARIANCE_RANGE))


def _log_correlated(correlations: Floats, df: Floats) -> Floats:
    """The log Bayes factor of an inverse Wishart covariance over independent variances."""
    d, eigenvalues = correlations.shape[1], np.linalg.eigvalsh(correlations)
    half, prior = 0.5 * df, 0.5 * (d + 1)
    steps, scales = prior - 0.5 * np.arange(d), _WISHART_SCALES[:, None]
    log_det = np.log(scales[..., None] + df[:, None] * np.maximum(eigenvalues, 0.0)).sum(axis=2)
    full = (prior * d * np.log(scales) - (prior + half) * log_det).max(axis=0)
    full += (gammaln(steps + half[:, None]) - gammaln(steps)).sum(axis=1)
    return np.asarray(full - d * (gammaln(1.0 + half) - (1.0 + half) * np.log1p(df)))
