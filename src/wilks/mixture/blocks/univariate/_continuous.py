"""Kernels of the continuous components; see `_interface`."""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import WIDTH, full, load, maximum, minimum, store, total, where
from wilks._compiled.special import log, log1p, log_ratio, stirling_error
from wilks.mixture.blocks.univariate._interface import (
    DENSITY,
    DRAW,
    ESTIMATE,
    IMPOSSIBLE,
    generator_of,
    load_within,
    weighted_mean,
)

_HALF_LOG_2_PI = 0.5 * math.log(2 * math.pi)
MOST_DF = 1_000.0
# Beyond this a gamma is narrower than the rounding error of its mean, which is held as a log.
MOST_SHAPE = 1e24
# Above this shape or df, the textbook formulas are small differences of large terms.
_LARGE_SHAPE = 1e4


@jit(helper=True)
def log_less_digamma(x: float) -> float:
    """log x - digamma(x), which falls from infinity to zero."""
    shifted, total = x, 0.0
    while shifted < 8.0:
        total += 1.0 / shifted
        shifted += 1.0
    s = 1.0 / (shifted * shifted)
    series = 0.5 / shifted + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240))))
    return series + total + math.log(x / shifted)


@jit(helper=True)
def _shape_for(gap: float) -> float:
    """The x with log x - digamma(x) = gap. x times that function varies only from 1/2 to 1."""
    gap = max(gap, 1e-30)
    x = (3.0 - gap + math.sqrt((gap - 3.0) ** 2 + 24.0 * gap)) / (12.0 * gap)  # Minka (2002)
    for _ in range(8):
        x *= log_less_digamma(x) / gap
    return x


@jit(inline=True)
def _limited(value: float, free: float, low: float, high: float) -> float:
    return min(max(value, low), high) if free else value


@jit(inline=True)
def _precision(log_scale: float) -> float:
    """Large enough, for a scale that underflows, to rule out every row but the centre's."""
    return math.exp(min(-log_scale, 700.0))


@jit(inline=True)
def _log_root_mean_square(x: Any, weights: Any, n: int, centre: float, rows: float) -> float:
    squares = full(0.0, 1)
    for row in range(0, n, WIDTH):
        error = load(x, row) - centre
        squares += load_within(weights, row, n) * error * error
    return 0.5 * math.log(total(squares) / rows) if total(squares) else -1e8


def normal(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (mean, log sd)."""
    if operation == DENSITY:
        mean, precision, constant = p[0], _precision(p[1]), -p[1] - _HALF_LOG_2_PI
        for i in range(n):
            v[i] += constant - 0.5 * ((x[i] - mean) * precision) ** 2
    elif operation == ESTIMATE:
        if n:
            rows, mean = weighted_mean(x, v, n, 0.0)
            p[0] = weighted_mean(x, v, n, mean)[1] if free[0] else p[0]
            p[1] = _log_root_mean_square(x, v, n, p[0], rows) if free[1] else p[1]
        p[1] = _limited(p[1], free[1], low, high)
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = p[0] + math.exp(p[1]) * generator.standard_normal()
    return float(p[1])


def student_t(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (log df, centre, log scale). An estimate is one ECM step (Peel and McLachlan, 2000)."""
    df, centre, precision = math.exp(p[0]), p[1], _precision(p[2])
    if operation == DENSITY:
        if df > _LARGE_SHAPE:  # The next term of the series is 1 / (24 df^3).
            constant = -_HALF_LOG_2_PI - 0.25 / df - p[2]
        else:
            constant = math.lgamma(0.5 * df + 0.5) - math.lgamma(0.5 * df)
            constant -= 0.5 * math.log(df * math.pi) + p[2]
        for row in range(0, n, WIDTH):
            z = (load(x, row) - centre) * precision
            ratio = z * z * (1.0 / df)
            density = where(ratio < 1e300, constant - 0.5 * (df + 1.0) * log1p(ratio), IMPOSSIBLE)
            store(v, row, load(v, row) + density)
    elif operation == ESTIMATE:
        rows = pull = moment = squares = spread = full(0.0, 1)
        for row in range(0, n, WIDTH):
            error, weight = load(x, row) - centre, load_within(v, row, n)
            z = error * precision
            u = (df + 1.0) / (df + minimum(z * z, 1e200))
            rows += weight
            pull += weight * u
            moment += weight * u * error
            squares += weight * u * error * error
            if free[0]:
                spread += weight * (u - 1.0 - log(u))
        if n:
            shift = total(moment) / total(pull) if free[1] else 0.0
            p[1] += shift
            if free[2]:
                p[2] = 0.5 * math.log(max(total(squares - shift * moment) / total(rows), 1e-300))
            if free[0]:
                gap = total(spread) / total(rows) + log_less_digamma(0.5 * df + 0.5)
                df = 2.0 * _shape_for(gap)
                p[0] = math.log(min(max(df, 1.0), MOST_DF))
        p[2] = _limited(p[2], free[2], low, high)
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = centre + generator.standard_t(df) / precision
    return float(p[2])


def uniform(
    operation: int, p: Any, _: Any, __: int, x: Any, ___: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (centre, log half-width, half-width). `_intervals` does the estimating."""
    centre, reach = p[0], p[2]
    if operation == DENSITY:
        inside = -p[1] - math.log(2.0)
        for i in range(n):
            # Not against centre + reach, which rounds to the centre long before reach underflows.
            error = x[i] - centre
            v[i] += inside if error == 0.0 or -reach <= error < reach else IMPOSSIBLE
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = centre + reach * (2.0 * generator.random() - 1.0)
            x[i] = x[i] if -reach <= x[i] - centre < reach else centre
    return float(p[1])


@jit(inline=True)
def _shortfall(x: Any, mean: float) -> Any:
    """r - 1 - log r for r = x / mean, accurate as r nears one."""
    x = maximum(x, max(1e-300 * mean, 1e-307))
    return (x - mean) / mean - log_ratio(x, mean, x - mean)


@jit(helper=True)
def _log_of_mean_less_mean_of_logs(x: Any, weights: Any, n: int, mean: float, rows: float) -> Any:
    sums = full(0.0, 1)
    for row in range(0, n, WIDTH):
        sums += load_within(weights, row, n) * log(maximum(load(x, row), 1e-300))
    gap = math.log(mean) - total(sums) / rows
    if gap * _LARGE_SHAPE > 0.5:  # The shape is about 0.5 / gap.
        return gap
    sums = full(0.0, 1)
    for row in range(0, n, WIDTH):
        sums += load_within(weights, row, n) * _shortfall(load(x, row), mean)
    return total(sums) / rows


def gamma(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (log shape, log scale). An exponential has its shape fixed at one."""
    shape, rate = math.exp(p[0]), _precision(p[1])
    if operation == DENSITY and shape > _LARGE_SHAPE:
        mean, peak = (
            shape * math.exp(p[1]),
            0.5 * p[0] - _HALF_LOG_2_PI - stirling_error(full(shape, 1)),
        )
        for row in range(0, n, WIDTH):
            values = load(x, row)
            density = peak - shape * _shortfall(values, mean) - log(maximum(values, 1e-307))
            store(v, row, load(v, row) + where(values > 0.0, density, IMPOSSIBLE))
    elif operation == DENSITY:
        constant = -math.lgamma(shape) - shape * p[1]
        for row in range(0, n, WIDTH):
            values = load(x, row)
            density = where(values < 0.0, IMPOSSIBLE, constant - values * rate)
            if p[0]:
                power = (shape - 1.0) * log(maximum(values, 1e-307))
                density = where(values > 0.0, density + power, IMPOSSIBLE)
            store(v, row, load(v, row) + density)
    elif operation == ESTIMATE:
        log_mean = p[0] + p[1]
        if n:
            rows, mean = weighted_mean(x, v, n, 0.0)
            mean = max(mean, 1e-300)
            gap = _log_of_mean_less_mean_of_logs(x, v, n, mean, rows) if free[0] else 0.0
            log_mean = math.log(mean)
            if free[0] and free[1]:
                p[0] = math.log(min(_shape_for(gap), MOST_SHAPE))
            for _step in range(30 if free[0] and not free[1] else 0):
                # Solves digamma(shape) = mean log - log scale; its slope is about this.
                miss = p[0] - log_less_digamma(math.exp(p[0])) - (log_mean - gap) + p[1]
                p[0] -= miss / (1.0 + math.exp(-p[0]))
        if free[0] and free[1]:  # The sd is the mean over the root of the shape.
            p[0] = 2.0 * (log_mean - _limited(log_mean - 0.5 * p[0], 1.0, low, high))
            p[1] = log_mean - p[0]
        elif free[1]:
            p[1] = _limited(log_mean - 0.5 * p[0], 1.0, low, high) - 0.5 * p[0]
        elif free[0]:
            p[0] = 2.0 * (_limited(0.5 * p[0] + p[1], 1.0, low, high) - p[1])
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = max(generator.standard_gamma(shape) / rate, 1e-300)
    return float(0.5 * p[0] + p[1])


def lognormal(
    operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
    n: int, v: Any, low: float, high: float, bits: Any,
) -> float:  # fmt: skip
    """p = (mean of the log, log of its sd). Its scale is their sum: the log width at the median."""
    if operation == DENSITY:
        precision, constant = _precision(p[1]), -p[1] - _HALF_LOG_2_PI
        for row in range(0, n, WIDTH):
            values = load(x, row)
            logs = log(maximum(values, 1e-307))
            z = (logs - p[0]) * precision
            density = where(values > 0.0, constant - logs - 0.5 * z * z, IMPOSSIBLE)
            store(v, row, load(v, row) + density)
    elif operation == ESTIMATE:
        rows, errors, squares = full(0.0, 1), full(0.0, 1), full(0.0, 1)
        for row in range(0, n, WIDTH):
            weight, error = load_within(v, row, n), log(maximum(load(x, row), 1e-307)) - p[0]
            rows += weight
            errors += weight * error
            squares += weight * error * error
        if n:
            shift = total(errors) / total(rows) if free[0] else 0.0
            variance = max(total(squares) / total(rows) - shift * shift, 1e-15 * shift * shift)
            p[0] += shift
            if free[1]:
                p[1] = 0.5 * math.log(variance) if variance else -1e8
        p[1] = _limited(p[0] + p[1], free[1], low, high) - p[0] if free[1] else p[1]
    elif operation == DRAW:
        generator = generator_of(bits)
        for i in range(n):
            x[i] = max(math.exp(p[0] + math.exp(p[1]) * generator.standard_normal()), 1e-300)
    return float(p[0] + p[1])
