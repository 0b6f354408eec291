"""The law of log dispersion across genes, fitted by marginal likelihood.

It is Student's t on 10 degrees of freedom. Its centre is a natural spline in the log mean count,
and its log scale is piecewise linear in it. The error in both, which matters with few genes,
widens the law that the tests use.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from wilks._arrays import Floats, Integers, frozen
from wilks._compiled.threads import Workers
from wilks.counts.dispersion import _pieces
from wilks.counts.kernels import _profile
from wilks.counts.kernels._batch import pick_genes, share_blocks, to_blocks
from wilks.counts.kernels._block import GENES
from wilks.counts.kernels._twins import Twins

# The scale is poorly determined in small samples, and too small a one makes tests too liberal.
_LOG_SCALES = np.log(0.25), np.log(4.0)
# (fewest genes, knots of the centre, knots of the scale)
_KNOTS = (2_000, 6, 3), (500, 4, 2), (0, 3, 1)
_MOST_STEPS, _MOST_HALVINGS = 100, 8
_RUN = 32  # Whole blocks on any CPU, so that the CPU does not decide which genes serve.
_CUBIC = 4  # powers
_PRODUCT_POWERS = np.add.outer(np.arange(_CUBIC), np.arange(_CUBIC))
_CLOSE_ENOUGH = 0.05  # in log-likelihood, over all genes


@dataclass(frozen=True, slots=True, eq=False)
class Prior:
    """`values` holds the centre, then the log scale, at even knots from `low` to `high`."""

    low: float
    high: float
    n_centres: int
    values: Floats
    covariance: Floats | None = None  # of `values`

    @property
    def bases(self) -> Floats:
        return _bases(self.n_centres, len(self.values) - self.n_centres)

    def places(self, log_means: Floats) -> Floats:
        """Where the genes lie between the first knot and the last, from zero to one."""
        return np.clip((log_means - self.low) / (self.high - self.low), 0.0, 1.0)

    def blocks(self, places: Floats) -> Floats:
        """Each gene's centre and scale, widened by the error in `values`."""
        parts, bases = (slice(self.n_centres), slice(self.n_centres, None)), self.bases
        centres, log_scales = (self.values[part] @ bases[:, part] for part in parts)
        centre = _pieces.evaluate(centres, places)
        log_scale = _pieces.evaluate(log_scales[:, :2].copy(), places)  # Its pieces are straight.
        if self.covariance is None:
            return to_blocks(centre, np.exp(log_scale))
        centre_error, scale_error = (
            _pieces.evaluate(_variance(bases[:, part], self.covariance[part, part]), places)
            for part in parts
        )
        # The caps apply where the genes are Poisson, and any low centre fits.
        variance = np.exp(2 * (log_scale + np.minimum(scale_error, 0.25)))
        return to_blocks(centre, np.sqrt(variance + np.minimum(centre_error, 1.0)))


@functools.cache
def _bases(n_centres: int, n_scales: int) -> Floats:
    """What each knot adds to the centre or log scale, as cubics: shape (pieces, knots, powers)."""
    pieces, positions = (n_centres - 1) * max(n_scales - 1, 1), np.linspace(0, 1, _CUBIC)
    places = ((np.arange(pieces)[:, None] + positions) / pieces).ravel()
    hats = np.maximum(1.0 - np.abs(places * (n_scales - 1) - np.arange(n_scales)[:, None]), 0.0)
    values = np.vstack([natural_spline(n_centres, places), hats]).reshape(-1, pieces, _CUBIC)
    to_powers = np.linalg.inv(np.vander(positions, increasing=True)).T
    return frozen(np.asarray(values.swapaxes(0, 1) @ to_powers))


def _variance(bases: Floats, covariance: Floats) -> Floats:
    """The variance of the knots' weighted sum, as a polynomial on each piece."""
    products = (bases.mT @ covariance @ bases).reshape(len(bases), -1)
    return np.asarray(products @ np.eye(2 * _CUBIC - 1)[_PRODUCT_POWERS.ravel()])


def natural_spline(count: int, places: Floats) -> Floats:
    """What the spline at each place takes from each of `count` even knots on [0, 1].

    It is a line plus multiples of |place - knot|^3 that cancel far away.
    """
    knots = np.linspace(0, 1, count)

    def terms(x: Floats) -> Floats:
        distance = np.abs(x - knots[:, None])
        return np.vstack([distance * distance * distance, np.ones(len(x)), x])

    at_knots = terms(knots)
    system = np.vstack([at_knots.T, np.pad(at_knots[count:], ((0, 0), (0, 2)))])
    return np.asarray(np.linalg.inv(system)[:, :count].T @ terms(places))


def weigh(
    profiles: Floats, priors: Floats, genes: int, workers: Workers, *, derive: bool = False
) -> Floats:
    """The rows of `_profile.weigh_prior`, shape (rows, genes)."""
    rows = _profile.DERIVED_ROWS if derive else _profile.POSTERIOR_ROWS
    out = np.empty((rows, len(profiles) * GENES))

    def task(blocks: slice) -> None:
        _profile.weigh_prior(profiles[blocks], priors[blocks], blocks.start, derive, out)

    share_blocks(task, range(len(profiles)), 50, workers)
    return out[:, :genes]


def fit_prior(profiles: Floats, log_means: Floats, twins: Twins, workers: Workers) -> Prior:
    """From genes in order of their means. `profiles` are those of the twins' examples."""
    genes = len(log_means)
    low = log_means[genes // 200]
    high = max(log_means[-1 - genes // 200], low + 3.0)
    _, n_centres, n_scales = next(rule for rule in _KNOTS if genes >= rule[0])
    # The usual trend of RNA-seq. It matters only where the genes say next to nothing.
    usual = np.log(0.08 + 1 / (0.2 + np.exp(np.linspace(low, high, n_centres))))
    start = np.append(usual, np.zeros(n_scales))
    prior = Prior(low, high, n_centres, start)
    places = prior.places(log_means[twins.examples])
    if genes > 63 * _RUN:  # Get close on every eighth run of genes, and finish on all.
        some = (np.arange(0, genes, 8 * _RUN)[:, None] + np.arange(_RUN)).ravel()
        some = np.arange(len(places))[twins.kinds][some[some < genes]]
        prior = _maximise(prior, start, pick_genes(profiles, some), places[some], None, workers)
    copies = np.bincount(twins.kinds) if twins.exist else None
    return _maximise(prior, start, profiles, places, copies, workers)


def _sum_derivatives(prior: Prior, weighed: Floats, places: Floats) -> tuple[Floats, Floats]:
    """The gradient and Hessian in the prior's values, from each gene's in its centre and scale."""
    bases, split = prior.bases, prior.n_centres
    d_c, d_s, d_cc, d_cs, d_ss = (
        _pieces.moments(row, places, len(bases)) for row in weighed[_profile.D_C :]
    )
    centres, scales = bases[:, :split], bases[:, split:]

    def first(basis: Floats, moments: Floats) -> Floats:
        return np.asarray((basis @ moments[:, :_CUBIC, None]).sum(axis=0)[:, 0])

    def second(left: Floats, moments: Floats, right: Floats) -> Floats:
        return np.asarray((left @ moments[:, _PRODUCT_POWERS] @ right.mT).sum(axis=0))

    hessian = np.empty((len(prior.values),) * 2)
    hessian[:split, :split] = second(centres, d_cc, centres)
    hessian[split:, split:] = second(scales, d_ss, scales)
    hessian[:split, split:] = second(centres, d_cs, scales)
    hessian[split:, :split] = hessian[:split, split:].T
    return np.concatenate([first(centres, d_c), first(scales, d_s)]), hessian


def _maximise(
    prior: Prior,
    start: Floats,
    profiles: Floats,
    places: Floats,
    copies: Integers | None,
    workers: Workers,
) -> Prior:
    """Newton's method, with the scales bounded. A faint penalty holds uninformed knots."""
    values, is_scale = prior.values, np.arange(len(start)) >= prior.n_centres
    slopes = np.delete(np.diff(np.eye(len(values)), axis=0), prior.n_centres - 1, axis=0)
    penalty = 0.25 * slopes.T @ slopes + np.diag(np.where(is_scale, 1.0, 0.01))
    lowest, highest = np.where(is_scale, np.array(_LOG_SCALES)[:, None], [[-60.0], [12.0]])

    def evaluate(values: Floats) -> tuple[float, Floats]:
        blocks = replace(prior, values=values, covariance=None).blocks(places)
        weighed = weigh(profiles, blocks, len(places), workers, derive=True)
        if copies is not None:
            weighed *= copies
        cost = 0.5 * (values - start) @ penalty @ (values - start)
        return float(weighed[_profile.LOGLIK].sum() - cost), weighed

    objective, weighed = evaluate(values)
    for _ in range(_MOST_STEPS):
        gradient, hessian = _sum_derivatives(prior, weighed, places)
        gradient, curvature = gradient - penalty @ (values - start), penalty - hessian
        free = np.where(gradient < 0, values > lowest, values < highest)
        sizes, axes = np.linalg.eigh(curvature[free][:, free])
        step = np.zeros(len(values))
        step[free] = axes @ np.clip(axes.T @ gradient[free] / (np.abs(sizes) + 1e-9), -3.0, 3.0)
        if gradient @ step < 2 * _CLOSE_ENOUGH:
            values = np.clip(values + step, lowest, highest)
            break
        for _ in range(_MOST_HALVINGS):
            trial = np.clip(values + step, lowest, highest)
            if (tried := evaluate(trial))[0] > objective:
                values, (objective, weighed) = trial, tried
                break
            step *= 0.5
        else:
            break
    sizes, axes = np.linalg.eigh(curvature)
    return replace(prior, values=values, covariance=axes / (np.abs(sizes) + 1e-9) @ axes.T)
