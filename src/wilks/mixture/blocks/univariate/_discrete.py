"""Kernels of the discrete components; see `_interface`. None has a scale.

For a large count the textbook log-probability is a small difference of huge terms. So `BASE` then
gives the log-probability under the row's own best parameter, and `DENSITY` takes off half the
deviance, as in Loader (2000).
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    WIDTH,
    anywhere,
    full,
    load,
    load_rows,
    maximum,
    store,
    total,
    where,
)
from wilks._compiled.special import log, log1p, log_ratio, stirling_error
from wilks.mixture.blocks.univariate._interface import (
    BASE,
    DENSITY,
    DRAW,
    ESTIMATE,
    IMPOSSIBLE,
    generator_of,
    load_within,
    weighted_mean,
)
from wilks.mixture.core._rows import MISSING

LEAST_LOG = -700.0
LOG_DISPERSIONS = math.log(1e-20), math.log(1e4)
# A fitted dispersion stops where it is under the first and adds under the second to the variance.
_LOG_SLIGHT_DISPERSION, _LOG_SLIGHT_EXCESS = math.log(1e-7), math.log(1e-4)
# Up to this count the textbook formulas err by under 1e-9.
_LARGE_COUNT = 1e5
# Above this mean the variance is mostly the dispersion's, even where that is tiny.
_LARGE_MEAN = 1e3
# Smaller means go in as logs, so that no ratio overflows.
_LEAST_LOG_MEAN = -400.0


@jit(inline=True)
def _log(x: float) -> float:
    return math.log(x) if x > 1e-304 else LEAST_LOG


@jit(inline=True)
def _log_one_plus_exp(t: float) -> float:
    return max(t, 0.0) + math.log1p(math.exp(-abs(t)))


@jit(inline=True)
def _saturated(count: float) -> float:
    """The log-probability of a count under the Poisson with that mean."""
    if count > _LARGE_COUNT:
        return -0.5 * math.log(2.0 * math.pi * count) - 1.0 / (12.0 * count)
    return count * (math.log(max(count, 1.0)) - 1.0) - math.lgamma(count + 1.0)


@jit(inline=True)
def _poisson_base(count: float) -> float:
    return _saturated(count) if count > _LARGE_COUNT else -math.lgamma(count + 1.0)


@jit(helper=True)
def _half_deviance(count: Any, exposure: Any, log_rate: float) -> Any:
    """count log(count / mean) - count + mean, where mean = exposure * rate."""
    bounded = max(log_rate, _LEAST_LOG_MEAN)
    mean, positive = exposure * math.exp(bounded), maximum(count, 1.0)
    logs = log_ratio(positive, mean, positive - mean) + (bounded - log_rate)
    return count * logs - (count - mean)


def poisson(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (log rate,)."""
    if operation == DENSITY:
        log_rate, rate = p[0], math.exp(p[0])
        for row in range(0, n, WIDTH):
            counts = load(x, row)
            density, large = counts * log_rate - rate, counts > _LARGE_COUNT
            if anywhere(large):
                density = where(large, -_half_deviance(counts, full(1.0, 1), log_rate), density)
            store(v, row, load(v, row) + density)
    elif operation == BASE:
        for i in range(n):
            v[i] += _poisson_base(x[i])
    elif operation == ESTIMATE and n and free[0]:
        p[0] = _log(weighted_mean(x, v, n, 0.0)[1])
    elif operation == DRAW:
        generator, rate = generator_of(bits), math.exp(p[0])
        for i in range(n):
            x[i] = generator.poisson(rate)
    return math.nan


@jit(helper=True)
def _line(log_mean: float, size: float) -> tuple[Any, float]:
    """The intercept and slope of the part of `_negative_binomial` that is linear in the count."""
    excess = math.log1p(math.exp(log_mean) / size)
    return -stirling_error(full(size, 1)) - size * excess, log_mean - 1.0 - excess


@jit(helper=True)
def _large_negative_binomial(y: Any, size: float, log_mean: float) -> Any:
    bounded = max(log_mean, _LEAST_LOG_MEAN)
    mean, both = math.exp(bounded), y + size
    half_deviance = size * log_ratio(full(size + mean, 1), both, mean - y) + y * (
        log_ratio(y * (size + mean), mean * both, size * (y - mean)) + (bounded - log_mean)
    )
    stirling = stirling_error(both) - stirling_error(full(size, 1))
    return stirling + 0.5 * log(size / both) - half_deviance


@jit(inline=True)
def _negative_binomial(y: Any, size: float, log_mean: float, line: Any) -> Any:
    """Less `_poisson_base`, in a form that stays accurate near the Poisson."""
    curve = stirling_error(y + size) + (y + (size - 0.5)) * log1p(y * (1.0 / size))
    density, large = curve + line[0] + y * line[1], y > _LARGE_COUNT
    if anywhere(large):
        density = where(large, _large_negative_binomial(y, size, log_mean), density)
    return density


@jit(helper=True)
def _expected_loglik(x: Any, v: Any, n: int, log_mean: float, log_dispersion: float) -> Any:
    size, loglik = math.exp(-log_dispersion), full(0.0, 1)
    line = _line(log_mean, size)
    for row in range(0, n, WIDTH):
        density = _negative_binomial(load_within(x, row, n), size, log_mean, line)
        loglik += load_within(v, row, n) * density
    return total(loglik)


@jit(helper=True)
def _skip_to_moments(x: Any, v: Any, n: int, log_mean: float, log_dispersion: float) -> float:
    """The log dispersion that matches the variance, if it is far lower and also likelier.

    Single steps would take so long to get there that the components' means would merge first.
    """
    mean, rows, squares = math.exp(log_mean), 0.0, 0.0
    for i in range(n):
        rows += v[i]
        squares += v[i] * (x[i] - mean) ** 2
    matched = max(_log(squares / rows / mean - 1.0), _LOG_SLIGHT_EXCESS) - log_mean
    if matched < log_dispersion - 2.0 and (
        _expected_loglik(x, v, n, log_mean, matched)
        > _expected_loglik(x, v, n, log_mean, log_dispersion)
    ):
        return float(matched)
    return log_dispersion


def negative_binomial(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (log mean, log dispersion). The dispersion takes one step toward a parabola's top."""
    # Beyond the cap it is the Poisson to every digit.
    mean, size = math.exp(p[0]), math.exp(min(-p[1], 100.0))
    if operation == DENSITY:
        line = _line(p[0], size)
        for row in range(0, n, WIDTH):
            density = _negative_binomial(load_within(x, row, n), size, p[0], line)
            store(v, row, load(v, row) + density)
    elif operation == BASE:
        for i in range(n):
            v[i] += _poisson_base(x[i])
    elif operation == ESTIMATE and n:
        p[0] = _log(weighted_mean(x, v, n, 0.0)[1]) if free[0] else p[0]
        if free[1]:
            if math.exp(p[0]) > _LARGE_MEAN:
                p[1] = _skip_to_moments(x, v, n, p[0], p[1])
            below = _expected_loglik(x, v, n, p[0], p[1] - 0.01)
            here = _expected_loglik(x, v, n, p[0], p[1])
            above = _expected_loglik(x, v, n, p[0], p[1] + 0.01)
            slope, bend = (above - below) / 0.02, (2.0 * here - above - below) / 1e-4
            step = slope / max(bend, abs(slope), 1e-300)
            least = min(_LOG_SLIGHT_DISPERSION, _LOG_SLIGHT_EXCESS - p[0])
            p[1] = min(max(p[1] + step, least, LOG_DISPERSIONS[0]), LOG_DISPERSIONS[1])
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = generator.poisson(generator.standard_gamma(size) * mean / size)
    return math.nan


def binomial(
    operation: int, p: Any, free: Any, _: int, x: Any, trials: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (log odds,)."""
    if operation == DENSITY:
        success, failure = _log_one_plus_exp(-p[0]), _log_one_plus_exp(p[0])
        for row in range(0, n, WIDTH):
            hits, tries = load(x, row), load(trials, row)
            loss, large = hits * success + (tries - hits) * failure, tries > _LARGE_COUNT
            if anywhere(large):
                of_hits = _half_deviance(hits, tries, -success)
                loss = where(large, of_hits + _half_deviance(tries - hits, tries, -failure), loss)
            store(v, row, load(v, row) - loss)
    elif operation == BASE:
        for i in range(n):
            misses = trials[i] - x[i]
            if trials[i] > _LARGE_COUNT:
                v[i] += _saturated(x[i]) + _saturated(misses) - _saturated(trials[i])
            else:
                v[i] += (
                    math.lgamma(trials[i] + 1.0)
                    - math.lgamma(x[i] + 1.0)
                    - math.lgamma(misses + 1.0)
                )
    elif operation == ESTIMATE and n and free[0]:
        successes, failures = 0.0, 0.0
        for i in range(n):
            successes += v[i] * x[i]
            failures += v[i] * (trials[i] - x[i])
        p[0] = _log(successes) - _log(failures)
    elif operation == DRAW:
        generator, chance = generator_of(bits), math.exp(-_log_one_plus_exp(-p[0]))
        for i in range(n):
            x[i] = generator.binomial(int(trials[i]), chance)
    return math.nan


def categorical(
    operation: int, p: Any, free: Any, width: int, x: Any, _: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = the log-probability of each code. A missing answer adds nothing."""
    if operation == DENSITY:
        for row in range(0, n, 2 * WIDTH):
            codes = load_rows(x, row, WIDTH, 2)
            logs = where(codes == MISSING, 0.0, IMPOSSIBLE)
            for code in range(width):
                logs = where(codes == code, p[code], logs)
            store(v, row, load_rows(v, row, WIDTH, 2) + logs)
    elif operation == ESTIMATE and n and free[0]:
        answered = 0.0
        store(v, n, full(0.0, 2))
        for code in range(width):
            count = full(0.0, 2)
            for row in range(0, n if free[code] else 0, 2 * WIDTH):
                chosen = load_rows(x, row, WIDTH, 2) == code
                count += where(chosen, load_rows(v, row, WIDTH, 2), 0.0)
            p[code] = total(count) + 1e-300 if free[code] else p[code]
            answered += p[code] if free[code] else 0.0
        for code in range(width):
            p[code] = _log(p[code] / answered) if free[code] else p[code]
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = -generator.random()
        # Each row holds minus its uniform draw until a code's share has passed it.
        reached, last = 0.0, 0
        for code in range(width):
            reached += math.exp(p[code])
            last = code if p[code] > IMPOSSIBLE else last
            for i in range(n):
                x[i] = code + 1.0 if -reached < x[i] <= 0.0 else x[i]
        for i in range(n):
            x[i] = x[i] - 1.0 if x[i] > 0.0 else last
    return math.nan
