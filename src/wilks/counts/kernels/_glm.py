"""The negative binomial likelihood of a block of genes, and its maximum at given dispersions.

Functions take the number `p` of the design's leading columns to use, so one block serves a full
and a reduced model. A lane stops changing once it has converged, so no gene's result depends on
its neighbours.
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import anywhere, maximum, minimum, where
from wilks._compiled.special import (
    LOG_2,
    exp,
    log,
    log1p,
    log_ratio,
    split_ratio,
    stirling_error,
    stirling_error_from_one,
    twice_atanh,
)
from wilks.counts.kernels._block import every, get, put, stopped, sum_logs
from wilks.counts.kernels._cells import cells_of, is_one_way, spread_rates, step_cells, sum_cells
from wilks.counts.kernels._empty import FRACTION, RANK, any_empty, find_empty, weigh_empty
from wilks.counts.kernels._solve import (
    factorise,
    half_log_determinant,
    predict,
    project,
    solve,
    squared_length,
)

# Stands for the Poisson's zero, which the formulas reach only in the limit.
LEAST_DISPERSION = 1e-30
CONVERGED, ON_BOUNDARY, NOT_CONVERGED = 0.0, 1.0, 2.0

MOST_ITERATIONS = 200
# A step's reach is the most that it moves any group's log rate.
_STILL_MOVING = 0.3
_NEAR = 0.5  # Within this reach, a correction of third order helps.
_SAFE_STEP = 1.2  # Newton's step is sure to gain up to a reach of 1.79.
_LONGEST_STEP = 4.0
LARGEST_LOG = 200.0
# One logarithm serves this many factors 1 + dispersion * count, which the limits keep under 1e27.
_FACTORS = 11
# And this many ratios of such factors, unless their product leaves the range.
_RATIOS = 16
# Stands for zero in a ratio: far below any mean, and yet within 1e300 of the largest.
_TINY = 1e-160
_LOG_2_PI = math.log(2.0 * math.pi)


@jit(shared=True)
def saturated(b: Any, alpha: Any) -> Any:
    """The log-likelihood with every mean at its count, but for the terms in `poisson_saturated`.

    Loader's (2000) form, in which nothing large cancels.
    """
    own = size = at_zero = alpha
    has_fractions = anywhere(get(b.census, FRACTION) > 0.0)
    factor, loglik, product = 0.0, every(0.0), every(1.0)
    for i in range(0 if stopped(b) else b.n):
        if b.factors[i] != factor:
            factor = b.factors[i]
            own = alpha * factor
            size = 1.0 / own
            at_zero = _stirling_error(size)
        y = get(b.y, i)
        product *= 1.0 + own * y
        error = stirling_error_from_one(maximum(y, 1.0) + size)
        if has_fractions:
            error = where(y < 1.0, _stirling_error(y + size), error)
        loglik += where(y > 0.0, error - at_zero, 0.0)
        if i % _FACTORS == _FACTORS - 1 or i == b.n - 1:
            loglik -= 0.5 * log(product)
            product = every(1.0)
    return loglik


@jit(shared=True)
def poisson_saturated(b: Any) -> Any:
    """The Poisson's log-likelihood with every mean at its count."""
    loglik = every(0.0)
    for i in range(b.n):
        positive = get(b.y, i) > 1e-30
        y = where(positive, get(b.y, i), 1.0)
        loglik -= where(positive, _stirling_error(y) + 0.5 * (_LOG_2_PI + log(y)), 0.0)
    return loglik


@jit(shared=True)
def _stirling_error(x: Any) -> Any:
    return stirling_error(x)


@jit(shared=True)
def set_rates(b: Any, p: int) -> None:
    """Each group's rate at `beta`; zero unless it is `live`."""
    for g in range(b.groups):
        log_rate = minimum(maximum(predict(b, p, g, b.beta), -LARGEST_LOG), LARGEST_LOG)
        put(b.rate, g, get(b.live, g) * exp(log_rate))


@jit(shared=True)
def start(b: Any, p: int) -> None:
    """Set the empty groups aside, and guess the coefficients."""
    find_empty(b, p)
    guess(b, p)


@jit(shared=True)
def guess(b: Any, p: int) -> None:
    """Least squares on the groups' log rates, or in a one-way design the Poisson maximum."""
    for g in range(b.groups):
        count, exposure = every(0.0), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            count += get(b.y, i)
            exposure += get(b.exposure, i)
        put(b.score, g, count)
        put(b.weight, g, exposure)
    counts, exposures, rates, size, least = b.score, b.weight, b.spare, b.groups, 0.3
    if is_one_way(b, p):
        counts, exposures, rates, size, least = b.vector, b.step, b.cell_rate, p, 1e-9
        sum_cells(b, p, b.score, counts)
        sum_cells(b, p, b.weight, exposures)
    for g in range(size):
        count = where(get(counts, g) > 0.0, maximum(get(counts, g), least), 0.3)
        put(rates, g, where(get(exposures, g) > 1e-90, count / get(exposures, g), 1.0))
    if is_one_way(b, p):
        spread_rates(b, p)
    else:
        _fit_logs(b, p)
        set_rates(b, p)


@jit(shared=True)
def _fit_logs(b: Any, p: int) -> None:
    """Set `beta` from the rates in `spare`."""
    for g in range(b.groups):
        put(b.spare, g, (b.bounds[g + 1] - b.bounds[g]) * log(get(b.spare, g)))
    project(b, p, b.spare, b.beta)


@jit(shared=True)
def set_coefficients(b: Any, p: int) -> None:
    """Bring `beta` up to date. A one-way fit keeps only its cells' rates."""
    if is_one_way(b, p):
        for g in range(b.groups):
            put(b.spare, g, get(b.cell_rate, cells_of(b, p)[g]))
        _fit_logs(b, p)


@jit(shared=True)
def derive(b: Any, alpha: Any) -> None:
    """The log-likelihood's derivatives in the log rates: `score`, and minus the second, `weight`.

    The weight's own derivative is 2 `damped` - `weight`.
    """
    for g in range(b.groups):
        rate, score, weight, damped = get(b.rate, g), every(0.0), every(0.0), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            y, mean = get(b.y, i), get(b.exposure, i) * rate
            own = alpha * b.factors[i]
            damping = 1.0 / (1.0 + own * mean)
            pull = (y - mean) * damping
            term = (mean * damping) * ((1.0 + own * y) * damping)
            score, weight, damped = score + pull, weight + term, damped + term * damping
        put(b.score, g, score)
        put(b.weight, g, weight)
        put(b.damped, g, damped)


@jit(shared=True)
def evaluate(b: Any, alpha: Any) -> Any:
    """Half the deviance at `rate`. The expected information of the log rates goes to `weight`.

    With r = (1 + alpha y) / (1 + alpha mean), it sums y log(y / (r mean)) - log(r) / alpha. Both
    ratios' distances from one are kept, so it stays accurate for huge counts and near the Poisson.
    """
    # This floor, usually 1e-4, keeps the Cox-Reid term steady where a rate is as good as zero.
    size, run = 1.0 / alpha, _RATIOS
    least = 0.01 * minimum(size, 1.0 / max(b.n, 100))
    while True:
        doublings, logs, product, excess = every(0.0), every(0.0), every(1.0), every(0.0)
        left, overflows = run, False
        for g in range(b.groups):
            rate, weight = get(b.rate, g), every(0.0)
            for i in range(b.bounds[g], b.bounds[g + 1]):
                y, mean = get(b.y, i), get(b.exposure, i) * rate
                own = alpha * b.factors[i]
                above, below, error = 1.0 + own * y, 1.0 + own * mean, y - mean
                exponent, s = split_ratio(y * below + _TINY, mean * above + _TINY, error)
                put(b.pending, i, s)
                doublings += y * exponent
                damping = 1.0 / below
                weight += maximum(mean * damping, least)
                product *= damping
                excess += own * error * product
                product *= above
                left -= 1
                if left == 0 or b.factors[i + 1] != b.factors[i]:
                    overflows |= anywhere((product < 1e-200) | (product > 1e200))
                    # `excess` is the product less one, unless larger terms have cancelled in it.
                    excess = where(abs(product - 1.0 - excess) < 1e-14, excess, product - 1.0)
                    logs += log_ratio(product, 1.0, excess) * (1.0 / b.factors[i])
                    product, excess, left = every(1.0), every(0.0), run
            put(b.weight, g, get(b.live, g) * weight)
        if run == 1 or not overflows:
            break
        run = 1
    # The logarithms are finished apart, since one loop would be too long for the CPU to overlap.
    deviance = doublings * LOG_2 - logs * size
    for i in range(b.n):
        deviance += get(b.y, i) * twice_atanh(get(b.pending, i))
    return maximum(0.0, deviance)


@jit(shared=True)
def step_length(reach: Any) -> Any:
    """How much of a Newton step is sure to gain, so that no step needs the likelihood itself.

    A weight changes by at most the factor by which its rate does, which bounds the loss.
    """
    if not anywhere(reach > _SAFE_STEP):
        return every(1.0)
    allowed = minimum(maximum(log1p(reach), _SAFE_STEP), _LONGEST_STEP)
    return where(reach > _SAFE_STEP, allowed / reach, 1.0)


@jit(inline=True)
def judge(status: Any, left: Any, reach: Any, trace: Any, enough: Any) -> Any:
    """The status after a step. `left` is its gain, less what its corrections account for."""
    moving = reach > _STILL_MOVING
    # However loose the tolerance, a vanishing rate must get under the floor in `evaluate`.
    settled = left < where(moving, minimum(enough, 1e-6), enough) + 1e-15 * trace
    # A rate that still moves, with nothing left to gain, is as good as zero.
    found = where(settled, where(moving, ON_BOUNDARY, CONVERGED), NOT_CONVERGED)
    return where(status == NOT_CONVERGED, found, status)


@jit(shared=True)
def maximise(b: Any, p: int, alpha: Any, enough: Any) -> Any:
    """Move the rates to the maximum, from where they are; returns a status.

    Near it, steps are of third order. Such a step ends as close as a Newton step whose gain is
    smaller by the factor of its reach, and it is the last once that would be under `enough`.
    """
    status = every(NOT_CONVERGED)
    for _ in range(MOST_ITERATIONS):
        active = status == NOT_CONVERGED
        if stopped(b) or not anywhere(active):
            break
        derive(b, alpha)
        if is_one_way(b, p):
            gain, reach, trace = step_cells(b, p, active)
        else:
            gain, reach, trace = _step(b, p, active)
        left = where(reach > _STILL_MOVING, gain, gain * reach)
        status = judge(status, left, reach, trace, enough)
    return status


@jit(inline=True)
def _step(b: Any, p: int, active: Any) -> tuple[Any, Any, Any]:
    """As `step_cells`, for any design. Near the maximum it adds Chebyshev's correction."""
    if any_empty(b):
        weigh_empty(b)
    trace = factorise(b, p)
    project(b, p, b.score, b.step)
    gain, reach = 0.5 * solve(b, p, b.step), every(0.0)
    for g in range(b.groups):
        move = get(b.live, g) * predict(b, p, g, b.step)
        reach = maximum(abs(move), reach)
        put(b.spare, g, move * move * (0.5 * get(b.weight, g) - get(b.damped, g)))
    project(b, p, b.spare, b.vector)
    solve(b, p, b.vector)
    length = step_length(reach)
    for a in range(p):
        step = length * get(b.step, a) + where(reach < _NEAR, get(b.vector, a), 0.0)
        put(b.beta, a, get(b.beta, a) + where(active, step, 0.0))
    set_rates(b, p)
    return gain, reach, trace


@jit(shared=True)
def inform(b: Any, p: int) -> Any:
    """After `evaluate`: factor the information; return what empty groups add to `cox_reid`."""
    lost = weigh_lost(b, p)
    factorise(b, p)
    return lost


@jit(inline=True)
def weigh_lost(b: Any, p: int) -> Any:
    """`weigh_empty`, if need be. Returns what empty groups add to half the log determinant."""
    if not any_empty(b):
        return every(0.0)
    return 0.5 * (p - get(b.census, RANK)) * log(weigh_empty(b))


@jit(shared=True)
def cox_reid(b: Any, p: int) -> Any:
    """After `evaluate`: half the information's log determinant, but for a constant.

    Dimensions that only empty groups span add a constant too, whatever the dispersion.
    """
    if not is_one_way(b, p):
        lost = inform(b, p)
        return half_log_determinant(b, p) - lost
    sum_cells(b, p, b.weight, b.vector)
    for cell in range(p):
        put(b.vector, cell, where(get(b.vector, cell) > 0.0, get(b.vector, cell), 1.0))
    return 0.5 * sum_logs(b.vector, p, 1)


@jit(inline=True)
def wald(b: Any, reduced: int, p: int, status: Any) -> Any:
    """After `inform`: the Wald statistic for the coefficients from `reduced` on being zero.

    It is -1 where a rate is still falling. Callers put the likelihood ratio in its place, and also
    where the full model has empty groups that the reduced one has not.
    """
    return where(status == ON_BOUNDARY, -1.0, squared_length(b, reduced, p))
