"""The negative binomial likelihood of a block of genes, and its maximum at given dispersions.

Functions take the number `p` of the design's leading columns to use, so one block serves a full
and a reduced model. A lane stops changing once it has converged, so no gene's result depends on
its neighbours.
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    advance,
    anywhere,
    maximum,
    minimum,
    outer,
    spread_rows,
    sqrt,
    where,
)
from wilks._compiled.special import exp, log, log_ratio, stirling_error
from wilks.counts._block import COLUMNS, GENES, every, get, put, zeros_by_column

# Stands for the Poisson's zero, which the formulas reach only in the limit.
LEAST_DISPERSION = 1e-30
CONVERGED, ON_BOUNDARY, NOT_CONVERGED = 0.0, 1.0, 2.0

_MOST_ITERATIONS = 200
_LONGEST_STEP = 4.0  # in any group's log rate
_STILL_MOVING = 0.3
_LOG_2_PI = math.log(2.0 * math.pi)


@jit(inline=True)
def half_deviance(y: Any, mean: Any, alpha: Any, size: Any) -> Any:
    """The log-likelihood at mean y, less that at `mean`; `size` is 1 / alpha.

    Written in ratios near one, it stays accurate for huge counts and in the Poisson limit.
    """
    error, at_y, at_mean = y - mean, 1.0 + alpha * y, 1.0 + alpha * mean
    own = where(y > 0.0, y * log_ratio(y * at_mean, mean * at_y, error), 0.0)
    return own - size * log_ratio(at_y, at_mean, alpha * error)


@jit(helper=True)
def saturated(b: Any, alpha: Any, complete: bool) -> Any:
    """The log-likelihood with every mean at its count. Terms free of alpha need `complete`.

    Loader's (2000) form, in which nothing large cancels.
    """
    size = 1.0 / alpha
    at_zero, loglik = stirling_error(size), every(0.0)
    for i in range(b.n):
        y = get(b.y, i)
        positive = y > 1e-30
        if not anywhere(positive):
            continue
        term = stirling_error(y + size) - at_zero - 0.5 * log(1.0 + alpha * y)
        if complete:
            y = where(positive, y, 10.0)
            term -= stirling_error(y) + 0.5 * (_LOG_2_PI + log(y))
        loglik += where(positive, term, 0.0)
    return loglik


@jit(inline=True)
def _predict(b: Any, p: int, g: int, coefficients: Any) -> Any:
    value = every(0.0)
    for a in range(p):
        value += b.design[g * b.width + a] * get(coefficients, a)
    return value


@jit(helper=True)
def _set_rates(b: Any, p: int) -> None:
    for g in range(b.groups):
        put(b.rate, g, exp(minimum(maximum(_predict(b, p, g, b.beta), -200.0), 200.0)))


@jit(helper=True)
def _project(b: Any, p: int, by_group: Any, times: int, out: Any) -> None:
    """out = X' by_group for the first p columns, times column `times` unless that is -1."""
    for a in range(0, p, COLUMNS):
        sums = zeros_by_column()
        for g in range(b.groups):
            columns = spread_rows(b.design, g * b.width + a, 1, COLUMNS)
            factor = b.design[g * b.width + times] if times >= 0 else 1.0
            sums += outer(columns * factor, get(by_group, g))
        put(out, a, sums)


@jit(helper=True)
def start(b: Any, p: int) -> None:
    """Start from least squares on the groups' log rates."""
    for g in range(b.groups):
        count, exposure = every(0.0), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            count += get(b.y, i)
            exposure += get(b.exposure, i)
        # Where each group has its own coefficient, this is the Poisson maximum itself.
        count = maximum(count, 1e-9 if p == b.groups else 0.3)
        rate = where(exposure > 1e-90, count / exposure, 1.0)
        put(b.spare, g, (b.bounds[g + 1] - b.bounds[g]) * log(rate))
    _project(b, p, b.spare, -1, b.beta)


@jit(helper=True)
def _factorise(b: Any, p: int) -> Any:
    """Factor X' diag(weight) X as L L', and return its trace."""
    trace = every(0.0)
    for a in range(p):
        _project(b, a + 1, b.weight, a, advance(b.factor, a * b.width * GENES))
        for c in range(a + 1):
            whole = entry = get(b.factor, a * b.width + c)
            for m in range(c):
                entry -= get(b.factor, a * b.width + m) * get(b.factor, c * b.width + m)
            if c < a:
                put(b.factor, a * b.width + c, entry * get(b.factor, c * b.width + c))
            else:
                # A pivot vanishes as a group's rate goes to zero.
                put(b.factor, a * b.width + a, 1.0 / sqrt(maximum(entry, 1e-14 * whole + 1e-100)))
                trace += whole
    return trace


@jit(inline=True)
def whiten(b: Any, first: int, p: int) -> Any:
    """Solve L z = `vector` in place for entries `first` to p - 1; return their sum of squares."""
    squares = every(0.0)
    for a in range(first, p):
        z = get(b.vector, a)
        for m in range(a):
            z -= get(b.factor, a * b.width + m) * get(b.vector, m)
        z *= get(b.factor, a * b.width + a)
        put(b.vector, a, z)
        squares += z * z
    return squares


@jit(inline=True)
def set_vector(b: Any, p: int, values: Any) -> None:
    """Give every gene the same `vector`."""
    for a in range(p):
        put(b.vector, a, every(values[a]))


@jit(inline=True)
def _evaluate(b: Any, alpha: Any) -> Any:
    """Half the deviance at `rate`; its derivatives in the log rates go to `score` and `weight`."""
    size, deviance = 1.0 / alpha, every(0.0)
    for g in range(b.groups):
        rate, score, weight = get(b.rate, g), every(0.0), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            y, mean = get(b.y, i), get(b.exposure, i) * rate
            damping = 1.0 / (1.0 + alpha * mean)
            score += (y - mean) * damping
            weight += mean * damping * (1.0 + alpha * y) * damping
            deviance += half_deviance(y, mean, alpha, size)
        put(b.score, g, score)
        put(b.weight, g, weight)
    return deviance


@jit(helper=True)
def maximise(b: Any, p: int, alpha: Any, tolerance: float, relative: float) -> tuple[Any, Any]:
    """Newton's method from `beta`, with step halving; returns half the deviance, and a status.

    It stops once a step promises less than `tolerance` plus `relative` times the half deviance.
    That step is taken, and its gain counted, without another pass over the samples.
    """
    best, result, status = every(math.inf), every(math.inf), every(NOT_CONVERGED)
    for iteration in range(_MOST_ITERATIONS):
        active = status == NOT_CONVERGED
        _set_rates(b, p)
        if not anywhere(active):
            break
        deviance = _evaluate(b, alpha)
        better = deviance < best * (1.0 + 1e-12) + 1e-12
        noise = 1e-15 * _factorise(b, p)
        _project(b, p, b.score, -1, b.vector)
        gain = 0.5 * whiten(b, 0, p)
        for a in range(p - 1, -1, -1):
            z = get(b.vector, a)
            for m in range(a + 1, p):
                z -= get(b.factor, m * b.width + a) * get(b.vector, m)
            put(b.vector, a, z * get(b.factor, a * b.width + a))
        reach = every(0.0)
        for g in range(b.groups):
            reach = maximum(abs(_predict(b, p, g, b.vector)), reach)
        best = where(better, deviance, best)
        # However loose the tolerance, a vanishing rate must get under the floor in `inform`.
        enough = where(reach > _STILL_MOVING, min(tolerance, 1e-6), tolerance + relative * best)
        settled = where(better, gain, abs(deviance - best)) < enough + noise + 1e-14 * best
        length = _LONGEST_STEP / maximum(reach, _LONGEST_STEP)
        if iteration % 2:
            # Newton's steps lower a vanishing rate by only a factor of e, so stretch every other.
            vanishing = (reach > 0.9) & (gain < 0.02) & ~settled
            length = where(vanishing, 2.0 * _LONGEST_STEP / reach, length)
        for a in range(p):
            step = where(better, length * get(b.vector, a), 0.5 * get(b.step, a))
            put(b.step, a, step)
            put(b.beta, a, get(b.beta, a) + where(active, where(better, step, -step), 0.0))
        result = where(active, where(better & settled, deviance - gain, best), result)
        # A rate that still moves, with nothing left to gain, is on its way to zero.
        status = where(
            active & settled, where(reach > _STILL_MOVING, ON_BOUNDARY, CONVERGED), status
        )
    return maximum(result, 0.0), status


@jit(helper=True)
def inform(b: Any, p: int, alpha: Any) -> Any:
    """Factor the expected information at `rate`; return half its log determinant."""
    # This floor, usually 1e-4, keeps the Cox-Reid term finite where a group is all zeros.
    least = 0.01 / maximum(alpha, max(b.n, 100))
    for g in range(b.groups):
        rate, weight = get(b.rate, g), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            mean = get(b.exposure, i) * rate
            weight += maximum(mean / (1.0 + alpha * mean), least)
        put(b.weight, g, weight)
    _factorise(b, p)
    half_log_det, product = every(0.0), every(1.0)
    for a in range(p):
        product *= get(b.factor, a * b.width + a)
        if a % 8 == 7 or a == p - 1:
            half_log_det -= log(product)
            product = every(1.0)
    return half_log_det


@jit(inline=True)
def wald(b: Any, reduced: int, p: int, status: Any) -> Any:
    """After `inform`: the Wald statistic for the coefficients from `reduced` on being zero.

    It is -1 where an estimate is infinite. Callers put the likelihood ratio in its place.
    """
    statistic = every(0.0)
    for a in range(reduced, p):
        z = get(b.beta, a) / get(b.factor, a * b.width + a)
        for m in range(a + 1, p):
            z += get(b.factor, m * b.width + a) * get(b.beta, m)
        statistic += z * z
    return where(status == ON_BOUNDARY, -1.0, statistic)
