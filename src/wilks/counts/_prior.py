"""The law of log dispersion across genes, fitted by marginal likelihood.

It is Student's t on 10 degrees of freedom. Its centre is a natural spline in the log mean count,
and its log scale is piecewise linear in it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from wilks._arrays import Floats
from wilks._compiled.threads import Workers
from wilks.counts import _profile
from wilks.counts._batch import from_blocks, new_blocks, share_blocks, to_blocks
from wilks.counts._block import GENES

# The scale is poorly determined in small samples, and too small a one makes tests too liberal.
_LOG_SCALES = np.log(0.25), np.log(4.0)
# (fewest genes, knots of the centre, knots of the scale)
_KNOTS = (2_000, 6, 3), (500, 4, 2), (0, 3, 1)
_MOST_STEPS = 100
_CLOSE_ENOUGH = 0.05  # in log-likelihood, over all genes


@dataclass(frozen=True, slots=True, eq=False)
class Prior:
    """`values` holds the centre, then the log scale, at knots spread evenly from `low` to `high`."""

    low: float
    high: float
    n_centres: int
    values: Floats

    def bases(self, log_means: Floats) -> tuple[Floats, Floats]:
        """What each gene's centre and log scale take from each knot, shape (knots, genes)."""
        place = np.clip((log_means - self.low) / (self.high - self.low), 0.0, 1.0)
        knots, n_scales = np.linspace(0, 1, self.n_centres), len(self.values) - self.n_centres
        centres = CubicSpline(knots, np.eye(len(knots)), axis=1, bc_type="natural")(place)
        distance = np.abs(place * (n_scales - 1) - np.arange(n_scales)[:, None])
        return np.ascontiguousarray(centres), np.maximum(1.0 - distance, 0.0)

    def at(self, log_means: Floats) -> Floats:
        """Each gene's centre and scale, as blocks."""
        return _as_blocks(self.values, *self.bases(log_means))


def _as_blocks(values: Floats, centres: Floats, scales: Floats) -> Floats:
    return to_blocks(values[: len(centres)] @ centres, np.exp(values[len(centres) :] @ scales))


def weigh(profiles: Floats, priors: Floats, genes: int, workers: Workers) -> Floats:
    """The slots of `_profile.weigh_prior`, shape (slots, genes)."""
    out = new_blocks(genes, _profile.WEIGHED_SLOTS)

    def task(blocks: slice) -> None:
        _profile.weigh_prior(profiles[blocks], priors[blocks], out[blocks])

    share_blocks(task, range(len(out)), 50, workers)
    return from_blocks(out, genes)


def fit_prior(profiles: Floats, log_means: Floats, workers: Workers) -> tuple[Prior, Floats, Floats]:
    """The prior, its blocks, and `weigh` at it, from genes in order of their means."""
    genes = len(log_means)
    low, high = log_means[genes // 50], log_means[-1 - genes // 200]
    _, n_centres, n_scales = next(rule for rule in _KNOTS if genes >= rule[0])
    start = np.append(np.full(n_centres, -2.5), np.zeros(n_scales))
    prior = Prior(low, max(high, low + 3.0), n_centres, start)
    centres, scales = prior.bases(log_means)
    values = start
    if len(profiles) >= 64:  # Get close on every eighth block, and finish on all.
        some = np.flatnonzero(np.arange(genes) // GENES % 8 == 0)
        thinned = np.ascontiguousarray(profiles[::8]), centres[:, some], scales[:, some]
        values, *_ = _maximise(*thinned, values, start, workers)
    values, blocks, weighed = _maximise(profiles, centres, scales, values, start, workers)
    return Prior(prior.low, prior.high, n_centres, values), blocks, weighed


def _maximise(
    profiles: Floats, centres: Floats, scales: Floats, values: Floats, start: Floats, workers: Workers
) -> tuple[Floats, Floats, Floats]:
    """Newton's method, with the scales bounded. A faint penalty holds knots that no gene informs."""
    is_scale = np.arange(len(values)) >= len(centres)
    slopes = np.delete(np.diff(np.eye(len(values)), axis=0), len(centres) - 1, axis=0)
    penalty = 0.25 * slopes.T @ slopes + np.diag(np.where(is_scale, 1.0, 0.01))
    lowest, highest = np.where(is_scale, np.array(_LOG_SCALES)[:, None], [[-60.0], [12.0]])

    def evaluate(values: Floats) -> tuple[float, Floats, Floats]:
        blocks = _as_blocks(values, centres, scales)
        weighed = weigh(profiles, blocks, centres.shape[1], workers)
        cost = 0.5 * (values - start) @ penalty @ (values - start)
        return float(weighed[_profile.LOGLIK].sum() - cost), blocks, weighed

    objective, blocks, weighed = evaluate(values)
    for _ in range(_MOST_STEPS):
        gradient = np.append(centres @ weighed[_profile.D_C], scales @ weighed[_profile.D_S])
        gradient -= penalty @ (values - start)
        cross = centres @ (scales * weighed[_profile.D_CS]).T
        curvature = penalty - np.block(
            [
                [centres @ (centres * weighed[_profile.D_CC]).T, cross],
                [cross.T, scales @ (scales * weighed[_profile.D_SS]).T],
            ]
        )
        free = np.where(gradient < 0, values > lowest, values < highest)
        sizes, axes = np.linalg.eigh(curvature[free][:, free])
        step = np.zeros(len(values))
        step[free] = axes @ np.clip(axes.T @ gradient[free] / (np.abs(sizes) + 1e-9), -3.0, 3.0)
        while gradient @ step > 2 * _CLOSE_ENOUGH:
            trial = np.clip(values + step, lowest, highest)
            if (tried := evaluate(trial))[0] > objective:
                values, (objective, blocks, weighed) = trial, tried
                break
            step *= 0.5
        else:
            break
    return values, blocks, weighed
