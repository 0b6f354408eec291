"""Kernels that fit each gene tightly: at a given dispersion, or at its own likeliest one."""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, maximum, minimum, where
from wilks._compiled.special import exp, log1p
from wilks.counts.kernels._block import (
    NO_EXPOSURE,
    columns_of,
    every,
    get,
    open_block,
    put,
    row_of,
    slots_of,
)
from wilks.counts.kernels._empty import RANK, SAMPLES, find_empty, live_rank
from wilks.counts.kernels._glm import (
    LEAST_DISPERSION,
    NOT_CONVERGED,
    cox_reid,
    evaluate,
    inform,
    maximise,
    poisson_saturated,
    saturated,
    set_coefficients,
    start,
    wald,
)
from wilks.counts.kernels._profile import dispersion_range
from wilks.counts.kernels._solve import invert, variance_of

# The rows that `estimate` fills; the coefficients and then the contrasts' variances follow.
DEVIANCE, SATURATED, STATUS, WALD, INFLUENCE, INFLUENTIAL = range(6)
LIVE_SAMPLES, LIVE_RANK, SPARE_RANK, SUMMARY_ROWS = range(6, 10)

TOLERANCE = 1e-8
# Beside a group with this many times its weight, a group is lost to rounding.
_WIDEST_WEIGHTS = 1e11
_COARSE_POINTS = 14
_GOLDEN_STEPS = 27
_GOLDEN = 0.5 * (3.0 - math.sqrt(5.0))


@jit()
def estimate(
    b: Any,
    p: int,
    reduced: int,
    added: float,
    saturate: bool,
    contrasts: Any,
    out: Any,
    alphas: Any,
    cooks: Any,
) -> None:
    """Fit the first `p` columns at the dispersions alphas[:, 0], with `added` on each count.

    Nothing is added to groups that the first `reduced` columns leave empty.
    The saturated log-likelihood, which cancels from most comparisons, needs `saturate`.
    With rows in `contrasts`, also find their variances, the Wald statistic for the columns from
    `reduced` on, and the most influential sample, judged at the dispersions alphas[:, 1] if given.
    With a slot for each sample in `cooks`, it gets their Cook's distances, group by group.
    """
    for index in range(len(cooks)):
        open_block(b, index)
        own, pitch = columns_of(b, out, index)
        alpha = maximum(get(slots_of(alphas, index), 0), LEAST_DISPERSION)
        if added:
            add_counts(b, reduced, added)
        start(b, p)
        put(own, LIVE_SAMPLES * pitch, get(b.census, SAMPLES))
        put(own, LIVE_RANK * pitch, get(b.census, RANK))
        if p < b.width:
            put(own, SPARE_RANK * pitch, live_rank(b, b.width) - get(b.census, RANK))
        status = maximise(b, p, alpha, every(TOLERANCE))
        put(own, STATUS * pitch, where(_beyond_precision(b), NOT_CONVERGED, status))
        put(own, DEVIANCE * pitch, evaluate(b, alpha))
        if saturate:
            put(own, SATURATED * pitch, saturated(b, alpha) + poisson_saturated(b))
        set_coefficients(b, p)
        for a in range(p):
            put(own, (SUMMARY_ROWS + a) * pitch, get(b.beta, a))
        if not len(contrasts):
            continue
        inform(b, p)
        put(own, WALD * pitch, wald(b, reduced, p, status))
        invert(b, p)
        for row in range(len(contrasts)):
            contrast = advance(contrasts, row * contrasts.shape[1])
            put(own, (SUMMARY_ROWS + p + row) * pitch, variance_of(b, contrast, 0, p))
        if alphas.shape[1] == 1:
            continue
        alpha = get(slots_of(alphas, index), 1)
        evaluate(b, maximum(alpha, LEAST_DISPERSION))
        inform(b, p)
        most, influential = _measure_influence(
            b, p, alpha, slots_of(cooks, index), cooks.shape[1] > 0
        )
        put(own, INFLUENCE * pitch, most)
        put(own, INFLUENTIAL * pitch, influential)


@jit(shared=True)
def _beyond_precision(b: Any) -> Any:
    """After `maximise`. It takes counts in the billions, with next to no dispersion."""
    lowest, highest = every(math.inf), every(0.0)
    for g in range(b.groups):
        lowest = where(get(b.live, g) > 0.0, minimum(get(b.weight, g), lowest), lowest)
        highest = maximum(get(b.weight, g), highest)
    return highest > _WIDEST_WEIGHTS * maximum(lowest, 1.0)


@jit(shared=True)
def add_counts(b: Any, reduced: int, added: float) -> None:
    find_empty(b, reduced)
    exposure = every(0.0)
    for g in range(b.groups):
        for i in range(b.bounds[g], b.bounds[g + 1]):
            put(b.exposure, i, where(get(b.live, g) > 0.0, get(b.exposure, i), NO_EXPOSURE))
            exposure += get(b.exposure, i)
    share = added * get(b.census, SAMPLES) / exposure
    for i in range(b.n):
        own = get(b.exposure, i)
        put(b.y, i, get(b.y, i) + where(own > NO_EXPOSURE, share * own, 0.0))


@jit(shared=True)
def _measure_influence(b: Any, p: int, alpha: Any, cooks: Any, keep: bool) -> tuple[Any, Any]:
    """Cook's distance is the squared Pearson residual times h / (p (1 - h)^2), for leverage h."""
    most, influential = every(0.0), every(-1.0)
    rank = maximum(get(b.census, RANK), 1.0)
    invert(b, p)
    for g in range(b.groups):
        rate, variance = get(b.rate, g), variance_of(b, row_of(b, g), 0, p)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            mean = get(b.exposure, i) * rate
            error, damping = get(b.y, i) - mean, 1.0 / (1.0 + alpha * b.factors[i] * mean)
            free = 1.0 - variance * mean * damping
            shift = error * damping / free
            # A sample with its own coefficient has no residual to judge it by.
            distance = where(free > 1e-6, shift * shift * variance, 0.0)
            if keep:
                put(cooks, i, distance / rank)
            # A wild count drags its group up, so the low residuals beside it are innocent.
            distance = where(error > 0.0, distance, 0.0)
            influential = where(distance > most, i, influential)
            most = maximum(distance, most)
    return most, influential


@jit(shared=True)
def _loglik_at(b: Any, p: int, u: Any, largest: Any, adjusted: bool) -> Any:
    alpha = maximum((exp(u) - 1.0) / largest, LEAST_DISPERSION)
    maximise(b, p, alpha, every(1e-7))
    loglik = saturated(b, alpha) - evaluate(b, alpha)
    return loglik - cox_reid(b, p) if adjusted else loglik


@jit()
def best_dispersions(b: Any, p: int, adjusted: bool, out: Any) -> None:
    """The dispersion that maximises the likelihood, with Cox and Reid's (1987) term if `adjusted`.

    A scan in u = log(1 + dispersion * largest count), from the Poisson at zero, guards against
    a second peak. A golden-section search follows. It is zero for a gene with no residuals.
    """
    for index in range(len(out)):
        open_block(b, index)
        start(b, p)
        largest, highest = dispersion_range(b)
        span = log1p(largest * exp(highest + 2.0))
        step = span * (1.0 / (_COARSE_POINTS - 1))
        best, top = every(0.0), every(-math.inf)
        for point in range(_COARSE_POINTS):
            loglik = _loglik_at(b, p, step * point, largest, adjusted)
            best, top = where(loglik > top, step * point, best), maximum(loglik, top)
        low, high = maximum(best - step, 0.0), minimum(best + step, span)
        for _ in range(_GOLDEN_STEPS):
            upward = high - best > best - low
            trial = best + _GOLDEN * (where(upward, high, low) - best)
            loglik = _loglik_at(b, p, trial, largest, adjusted)
            better = loglik > top + 1e-11
            low = where(better & upward, best, where(better | upward, low, trial))
            high = where(better & ~upward, best, where(~better & upward, trial, high))
            best, top = where(better, trial, best), where(better, loglik, top)
        replicated = get(b.census, SAMPLES) > get(b.census, RANK)
        put(slots_of(out, index), 0, where(replicated, (exp(best) - 1.0) / largest, 0.0))
