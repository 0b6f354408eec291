"""The permutation law of a gene's scores, by a double saddlepoint, without resampling.

Samples are rearranged within strata. The statistic is T = sum of x s, for the reduced fit's scores
s and the tested direction x that suits them best. As in Skovgaard (1987), each sample takes a level
of x on its own, and a multiplier for each level holds the levels' sizes. That gives a stratum of m
samples the cumulant generating function

    K(t) = min over l of sum_i log sum_k exp(t s_i x_k + l_k) - sum_k m_k l_k + a constant.

In place of Skovgaard's determinant, which fails for many small strata, we use c K(t / c) with
c = (m - 1) / m. It has the exact variance and range, and for a pair it is exact.
"""

import math
from typing import Any, NamedTuple

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, sqrt, where
from wilks._compiled.special import exp, log, log_ratio
from wilks.counts.kernels._block import (
    GENES,
    LEVEL_WEIGHT,
    every,
    get,
    open_block,
    put,
    row_of,
    slots_of,
    stopped,
)
from wilks.counts.kernels._glm import LEAST_DISPERSION, set_rates
from wilks.counts.kernels._solve import predict, project

# What `rearrange` takes: the reduced and then the full coefficients, and which groups are live in
# each fit, follow.
DISPERSION, ENOUGH, GIVEN_SLOTS = range(3)
# What it returns: P(T >= observed) is about exp(LOG_BOUND + TILT^2 / 2) Phi(-TILT).
LOG_BOUND, TILT, LEVELS, WORST, FOUND_SLOTS = range(5)

# A stratum with more distinct rows than this has x rounded into as many even bins.
MOST_LEVELS = 8
_MOST_ITERATIONS = 40
_TOLERANCE = 0.02  # in the log of the p-value
_RIDGE = 1e-6
_LONGEST_STEP = 6.0  # in a multiplier, beyond what follows the tilt
# A level's slots. After `_evaluate`, its multiplier's Newton step is -PULL - LEAN * the tilt's.
_SIZE, _VALUE, _MULTIPLIER, _STEP, _PULL, _LEAN, LEVEL_SLOTS = range(7)


class Stratum(NamedTuple):
    first: Any  # sample
    last: Any
    n_levels: Any
    levels: Any


@jit(inline=True)
def _stratum(b: Any, strata: Any, levels: Any, index: int) -> Any:
    low, high = strata[index], strata[index + 1]
    own = advance(levels, low * LEVEL_SLOTS * GENES)
    return Stratum(b.bounds[low], b.bounds[high], min(high - low, MOST_LEVELS), own)


@jit(inline=True)
def _at(level: int, slot: int) -> int:
    return level * LEVEL_SLOTS + slot


@jit(shared=True)
def _load_fit(b: Any, p: int, coefficients: Any, live: Any) -> None:
    for a in range(p):
        put(b.beta, a, get(coefficients, a))
    for g in range(b.groups):
        put(b.live, g, get(live, g))
    set_rates(b, p)


@jit(shared=True)
def _worst_residual(b: Any, alpha: Any) -> Any:
    """The largest squared deviance residual at `rate`, each over one less its leverage."""
    worst = every(0.0)
    for g in range(b.groups):
        row = row_of(b, g)
        free = 1.0 - (row[b.dense + LEVEL_WEIGHT] ** 2 if b.absorbed else 0.0)
        for a in range(b.dense):
            free -= row[a] ** 2
        for i in range(b.bounds[g], b.bounds[g + 1] if free > 1e-6 else 0):
            y, mean = get(b.y, i), get(b.exposure, i) * get(b.rate, g)
            own = alpha * b.factors[i]
            damping = 1.0 / (1.0 + own * mean)
            pull, ratio = (y - mean) * damping, (1.0 + own * y) * damping
            half = where(y > 0.0, y * log_ratio(y, mean * ratio, pull), 0.0)
            half -= log_ratio(ratio, 1.0, own * pull) / own
            worst = maximum(half * (2.0 / free), worst)
    return worst


@jit(shared=True)
def _score(b: Any, reduced: int, alpha: Any) -> None:
    """Replace the counts by their scores at `rate`, and put the tested direction in `spare`."""
    for g in range(b.groups):
        total = every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            mean = get(b.exposure, i) * get(b.rate, g)
            damping = 1.0 + alpha * mean
            if b.factors[i] != 1.0:  # Scaled to the variance of the other samples' scores.
                damping = sqrt(damping * (1.0 + alpha * b.factors[i] * mean))
            put(b.y, i, (get(b.y, i) - mean) / damping)
            total += get(b.y, i)
        put(b.score, g, total)
    project(b, b.width, b.score, b.vector)
    for a in range(reduced):
        put(b.vector, a, every(0.0))
    for g in range(b.groups):
        put(b.spare, g, predict(b, b.width, g, b.vector))


@jit(shared=True)
def _form_levels(b: Any, s: Any, low: int, high: int) -> tuple[Any, Any, Any]:
    """Centre the stratum of groups `low` to `high`; return its T, T's variance and free levels."""
    size, centre, middle = s.last - s.first, every(0.0), every(0.0)
    least, most = every(math.inf), every(-math.inf)
    for g in range(low, high):
        x = get(b.spare, g)
        centre += get(b.score, g) * (1.0 / size)
        middle += x * ((b.bounds[g + 1] - b.bounds[g]) / size)
        least, most = minimum(x, least), maximum(x, most)
    squares = every(0.0)
    for i in range(s.first, s.last):
        put(b.y, i, get(b.y, i) - centre)
        squares += get(b.y, i) * get(b.y, i)
    stretch = (MOST_LEVELS - 1e-6) / (most - least + 1e-100)
    observed, spread, free = every(0.0), every(0.0), every(-1.0)
    for k in range(s.n_levels):
        members, value, total = every(0.0), every(0.0), every(0.0)
        for g in range(low, high):
            x, samples = get(b.spare, g), b.bounds[g + 1] - b.bounds[g]
            place = (x - least) * stretch if high - low > MOST_LEVELS else every(g - low + 0.5)
            inside = where((place < k + 1.0) & ~(place < k + 0.0), 1.0, 0.0)
            members += inside * samples
            value += inside * samples * (x - middle)
            total += inside * (get(b.score, g) - centre * samples)
        value = value / maximum(members, 1.0)
        put(s.levels, _at(k, _SIZE), members)
        put(s.levels, _at(k, _VALUE), value)
        put(s.levels, _at(k, _MULTIPLIER), log(maximum(members, 1.0) * (1.0 / size)))
        put(s.levels, _at(k, _STEP), every(0.0))
        observed += value * total
        spread += members * value * value
        free += minimum(members, 1.0)
    return observed, squares * spread * (1.0 / max(size - 1, 1)), free


@jit(shared=True)
def _sum_pair_of_levels(b: Any, s: Any, tilt: Any) -> tuple[Any, Any, Any]:
    """`_sum_levels` for the usual two, with one exponential for each sample."""
    gap = get(s.levels, _at(1, _VALUE)) - get(s.levels, _at(0, _VALUE))
    base = get(s.levels, _at(0, _MULTIPLIER))
    shift = get(s.levels, _at(1, _MULTIPLIER)) - base
    value, product = base * (s.last - s.first), every(1.0)
    slope = bend = members = weights = lean = every(0.0)
    for i in range(s.first, s.last):
        term = get(b.y, i) * gap
        logit = tilt * term + shift
        odds = exp(-abs(logit))
        larger = 1.0 / (1.0 + odds)
        chance, weight = where(logit > 0.0, larger, odds * larger), odds * larger * larger
        value += maximum(logit, 0.0)
        product *= larger
        slope, bend = slope + chance * term, bend + weight * term * term
        members, weights, lean = members + chance, weights + weight, lean + weight * term
        if i % 256 == 255 or i == s.last - 1:
            value, product = value - log(product), every(1.0)
    put(s.levels, _at(1, _PULL), members)
    put(s.levels, _at(1, _LEAN), lean)
    put(b.scratch, MOST_LEVELS + 1, weights)
    return value, slope, bend


@jit(shared=True)
def _sum_levels(b: Any, s: Any, tilt: Any) -> tuple[Any, Any, Any]:
    """The sum over samples in K, and two derivatives in the tilt.

    Its slopes in the multipliers go to PULL, the mixed derivatives to LEAN, and the curvature to
    the lower triangle of a square in `scratch`, whose row zero holds the chances.
    """
    value, slope, bend, product = every(0.0), every(0.0), every(0.0), every(1.0)
    for k in range(1, s.n_levels):
        put(s.levels, _at(k, _PULL), every(0.0))
        put(s.levels, _at(k, _LEAN), every(0.0))
        for j in range(1, k + 1):
            put(b.scratch, k * MOST_LEVELS + j, every(0.0))
    for i in range(s.first, s.last):
        score, top, whole, mean = get(b.y, i), every(-math.inf), every(0.0), every(0.0)
        for k in range(s.n_levels):
            logit = tilt * score * get(s.levels, _at(k, _VALUE))
            logit += get(s.levels, _at(k, _MULTIPLIER))
            put(b.scratch, k, where(get(s.levels, _at(k, _SIZE)) > 0.0, logit, -1e100))
            top = maximum(get(b.scratch, k), top)
        for k in range(s.n_levels):
            odds = exp(get(b.scratch, k) - top)
            put(b.scratch, k, odds)
            whole, mean = whole + odds, mean + odds * get(s.levels, _at(k, _VALUE))
        share = 1.0 / whole
        value, product, slope = value + top, product * whole, slope + score * mean * share
        for k in range(s.n_levels):
            chance = get(b.scratch, k) * share
            term = score * (get(s.levels, _at(k, _VALUE)) - mean * share)
            bend += chance * term * term
            put(b.scratch, k, chance)
            put(s.levels, _at(k, _PULL), get(s.levels, _at(k, _PULL)) + chance)
            put(s.levels, _at(k, _LEAN), get(s.levels, _at(k, _LEAN)) + chance * term)
            for j in range(1, k + 1):
                entry = chance * ((1.0 if j == k else 0.0) - get(b.scratch, j))
                put(b.scratch, k * MOST_LEVELS + j, get(b.scratch, k * MOST_LEVELS + j) + entry)
        if i % 256 == 255 or i == s.last - 1:
            value, product = value + log(product), every(1.0)
    return value, slope, bend


@jit(shared=True)
def _evaluate(b: Any, s: Any, tilt: Any) -> tuple[Any, Any, Any, Any]:
    """The stratum's c K(tilt / c), its two derivatives, and twice what its multipliers can gain."""
    size = s.last - s.first
    c = (size - 1) / size
    if s.n_levels == 2:
        value, slope, bend = _sum_pair_of_levels(b, s, tilt * (1.0 / c))
    else:
        value, slope, bend = _sum_levels(b, s, tilt * (1.0 / c))
    for k in range(s.n_levels):
        members = get(s.levels, _at(k, _SIZE))
        at_rest = log(maximum(members, 1.0) * (1.0 / size))
        value -= members * (get(s.levels, _at(k, _MULTIPLIER)) - at_rest)
        put(s.levels, _at(k, _PULL), get(s.levels, _at(k, _PULL)) - members)
    # Gaussian elimination. The first level's multiplier stays where it is.
    gain = every(0.0)
    for k in range(1, s.n_levels):
        pivot = 1.0 / (maximum(get(b.scratch, k * MOST_LEVELS + k), 0.0) + _RIDGE)
        pull, lean = get(s.levels, _at(k, _PULL)), get(s.levels, _at(k, _LEAN))
        gain += pull * pull * pivot
        slope, bend = slope - pull * lean * pivot, bend - lean * lean * pivot
        put(s.levels, _at(k, _PULL), pull * pivot)
        put(s.levels, _at(k, _LEAN), lean * pivot)
        for j in range(s.n_levels - 1, k, -1):
            ratio = get(b.scratch, j * MOST_LEVELS + k) * pivot
            put(s.levels, _at(j, _PULL), get(s.levels, _at(j, _PULL)) - ratio * pull)
            put(s.levels, _at(j, _LEAN), get(s.levels, _at(j, _LEAN)) - ratio * lean)
            for m in range(k + 1, j + 1):
                entry = ratio * get(b.scratch, m * MOST_LEVELS + k)
                put(b.scratch, j * MOST_LEVELS + m, get(b.scratch, j * MOST_LEVELS + m) - entry)
            put(b.scratch, j * MOST_LEVELS + k, ratio)
    for k in range(s.n_levels - 2, 0, -1):
        for j in range(k + 1, s.n_levels):
            ratio = get(b.scratch, j * MOST_LEVELS + k)
            for slot in range(_PULL, _LEAN + 1):
                entry = ratio * get(s.levels, _at(j, slot))
                put(s.levels, _at(k, slot), get(s.levels, _at(k, slot)) - entry)
    return c * value, slope, bend * (1.0 / c), c * gain


@jit(shared=True)
def _saddlepoint(
    b: Any, strata: Any, levels: Any, observed: Any, variance: Any, enough: Any
) -> tuple[Any, Any]:
    """Minimise K(tilt) - tilt * observed by Newton's method, with step halving.

    Every value on the way bounds the log p-value from above, so one under `enough` ends the search.
    """
    tilt = step = where(variance > 1e-200, observed / variance, 0.0)
    best, standardised, active = every(0.0), every(0.0), every(1.0)
    for _ in range(_MOST_ITERATIONS):
        value, slope, bend, gain = -tilt * observed, -observed, every(0.0), every(0.0)
        for index in range(len(strata) - 1):
            s = _stratum(b, strata, levels, index)
            if s.n_levels > 1:
                parts = _evaluate(b, s, tilt)
                value, slope = value + parts[0], slope + parts[1]
                bend, gain = bend + parts[2], gain + parts[3]
        bend = maximum(bend, 1e-12 * variance + 1e-250)
        gain = 0.5 * (gain + slope * slope / bend)
        better = (value < best + 1e-9) & (active > 0.0)
        settled = better & ((gain < _TOLERANCE) | (value < enough))
        best = where(better, value - where(gain < _TOLERANCE, gain, 0.0), best)
        standardised = where(better, tilt * sqrt(bend), standardised)
        active = where(settled, 0.0, active)
        if stopped(b) or not anywhere(active > 0.0):
            break
        change = minimum(maximum(-slope / bend, -0.75 * tilt), 2.0 * tilt)
        step = where(better, change, 0.5 * step)
        direction = active * where(better, 1.0, -1.0)
        tilt += direction * step
        for index in range(len(strata) - 1):
            s = _stratum(b, strata, levels, index)
            size, reach = s.last - s.first, every(_LONGEST_STEP)
            for k in range(1, s.n_levels):
                reach = maximum(abs(get(s.levels, _at(k, _PULL))), reach)
            for k in range(1, s.n_levels):
                move = get(s.levels, _at(k, _PULL)) * (_LONGEST_STEP / reach)
                move += get(s.levels, _at(k, _LEAN)) * change * (size / (size - 1))
                move = where(better, -move, 0.5 * get(s.levels, _at(k, _STEP)))
                put(s.levels, _at(k, _STEP), move)
                move = get(s.levels, _at(k, _MULTIPLIER)) + direction * move
                put(s.levels, _at(k, _MULTIPLIER), move)
    return best, standardised


@jit()
def rearrange(b: Any, reduced: int, strata: Any, given: Any, out: Any) -> None:
    """Stratum i holds the groups strata[i] to strata[i + 1]. See the slots above.

    It needs `LEVEL_SLOTS` extra slots for each group.
    """
    for index in range(len(out)):
        open_block(b, index)
        own, found = slots_of(given, index), slots_of(out, index)
        alpha, levels = maximum(get(own, DISPERSION), LEAST_DISPERSION), b.extra
        coefficients = advance(own, GIVEN_SLOTS * GENES)
        live = advance(coefficients, (reduced + b.width) * GENES)
        full = advance(coefficients, reduced * GENES)
        _load_fit(b, b.width, full, advance(live, b.groups * GENES))
        put(found, WORST, _worst_residual(b, alpha))
        _load_fit(b, reduced, coefficients, live)
        _score(b, reduced, alpha)
        observed, variance, free = every(0.0), every(0.0), every(0.0)
        for i in range(len(strata) - 1):
            parts = _form_levels(b, _stratum(b, strata, levels, i), strata[i], strata[i + 1])
            observed, variance, free = observed + parts[0], variance + parts[1], free + parts[2]
        observed = maximum(observed, 0.0)
        bound, tilt = _saddlepoint(b, strata, levels, observed, variance, get(own, ENOUGH))
        put(found, LOG_BOUND, bound)
        put(found, TILT, tilt)
        put(found, LEVELS, free)
