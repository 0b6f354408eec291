"""Each gene's likelihood along two lines through its (dispersion, subject variance), and tests.

Differences within subjects tell of the dispersion, and those between them of the subject variance,
so the two are nearly independent given the counts. Each line is traced as in `kernels._profile`.
Off the lines, a statistic is its value at their crossing times its ratio to that along each.
"""

import math
from typing import Any

import numpy as np

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, where
from wilks._compiled.special import exp, log, log1p
from wilks.counts.kernels._block import GENES, every, get, open_block, put, slots_of
from wilks.counts.kernels._empty import RANK, READS, SAMPLES, live_rank
from wilks.counts.kernels._glm import NOT_CONVERGED, guess, saturated, start, wald
from wilks.counts.kernels._profile import (
    DEVIANCES,
    LIKELIHOOD,
    MOST_ZOOMS,
    N_NODES,
    N_POINTS,
    PROFILE_SLOTS,
    STATUS,
    bartlett_shape,
    dispersion_range,
    fill_curve,
    interpolate,
    node_dispersion,
    node_tolerance,
    open_window,
    place_grid,
    sum_tails,
    weigh_posterior,
    zoom,
)
from wilks.counts.subjects._glm import (
    clear_effects,
    inform,
    maximise,
    unexplained,
)

# A crossing's slots. SHARE is the part of the dispersion that shows in a subject's mean.
ALPHA, TAU, SHARE = range(3)
DISPERSION_LINE, VARIANCE_LINE = 0, 1

_FITS = 2 * N_NODES + 1
TEST_SLOTS = 4 * N_POINTS + 2 * _FITS  # the extra ones that `integrate_tests` needs
_PLACES = 0.5 - 0.5 * np.cos(np.pi * np.arange(N_NODES) / (N_NODES - 1))  # of the nodes
# Ratios of statistics far below this are rounding.
_NEGLIGIBLE = 0.03
# A joint test's statistic is a sum of parts within and between subjects, so its changes along the
# lines add. This bounds how far that may lead from their product, which stays positive.
_LEEWAY = 1.5


@jit(shared=True)
def _at_node(profile: Any, node: int, line: int, crossing: Any) -> tuple[Any, Any]:
    """The node's alpha and tau. As alpha grows tau gives way, so subjects' means scatter alike."""
    value, alpha, tau = node_dispersion(profile, node), get(crossing, ALPHA), get(crossing, TAU)
    if line == VARIANCE_LINE:
        return alpha, value
    share = get(crossing, SHARE)
    return value, tau * (tau + share * alpha) / (tau + share * value)


@jit(shared=True)
def _largest_weight(b: Any, s: Any, alpha: Any) -> Any:
    """The most that any subject's rows say about its effect."""
    largest = every(1.0)
    for j in range(s.size):
        weight = every(0.0)
        for k in range(s.bounds[j], s.bounds[j + 1]):
            i = s.members[k]
            weight += get(b.y, i) / (1.0 + alpha * b.factors[i] * get(b.y, i))
        largest = maximum(weight, largest)
    return largest


@jit(shared=True)
def _trace_line(b: Any, s: Any, line: int, crossing: Any, profile: Any) -> None:
    rest, log_deviance = b.scratch, advance(b.scratch, N_NODES * GENES)
    cushion = 0.5 * maximum(get(b.census, SAMPLES), 1.0)
    put(profile, STATUS, every(0.0))
    clear_effects(b, s, b.width)
    for node in range(N_NODES):
        alpha, tau = _at_node(profile, node, line, crossing)
        deviance, status = maximise(b, s, b.width, alpha, tau, node_tolerance(b, every(0.0)))
        put(profile, STATUS, maximum(status, get(profile, STATUS)))
        put(profile, DEVIANCES + node, deviance)
        put(log_deviance, node, log(cushion + deviance))
        effects, coefficients = inform(b, s, b.width, tau)
        loglik = saturated(b, alpha) if line == DISPERSION_LINE else every(0.0)
        put(rest, node, loglik - effects - coefficients)
    fill_curve(profile, rest, log_deviance)


@jit()
def trace_lines(b: Any, s: Any, line: int, fresh: bool, crossings: Any, profiles: Any) -> None:
    """Fill `profiles` along one line, for the whole design; unless `fresh`, in their windows."""
    for index in range(len(profiles)):
        open_block(b, index)
        profile, crossing = slots_of(profiles, index), slots_of(crossings, index)
        start(b, b.width)
        largest, highest = dispersion_range(b)
        if line == VARIANCE_LINE:
            largest = _largest_weight(b, s, get(crossing, ALPHA))
        if fresh:
            open_window(profile, largest, highest)
        for attempt in range(MOST_ZOOMS + 1):
            _trace_line(b, s, line, crossing, profile)
            if attempt == MOST_ZOOMS or not (fresh and zoom(profile)):
                break
            guess(b, b.width)
        for point in range(LIKELIHOOD, PROFILE_SLOTS):
            put(profile, point, exp(get(profile, point)))


@jit(shared=True)
def _mean_tail(weights: Any, statistics: Any, crossed: Any, df: int, scratch: Any) -> Any:
    """The chi-square's tail, averaged over both lines, whose grids are stored one after the other.

    The average over the first line is a smooth function of the second's log ratio, so it too is
    found at a few nodes.
    """
    positions, tails = advance(scratch, N_NODES * GENES), advance(scratch, 64 * GENES)
    low, high = every(math.inf), every(-math.inf)
    for point in range(N_POINTS):
        ratio = log((get(statistics, N_POINTS + point) + _NEGLIGIBLE) / (crossed + _NEGLIGIBLE))
        put(positions, point, ratio)
        low, high = minimum(ratio, low), maximum(ratio, high)
    for point in range(N_POINTS):
        put(positions, point, 2.0 * (get(positions, point) - low) / (high - low + 1e-12) - 1.0)
    for node in range(N_NODES):
        ratio = exp(low + (high - low) * _PLACES[node])
        for point in range(N_POINTS):
            statistic = get(statistics, point) * ratio
            if df > 1:
                summed = get(statistics, point) + crossed * (ratio - 1.0)
                statistic = minimum(maximum(summed, statistic * (1 / _LEEWAY)), statistic * _LEEWAY)
            put(tails, point, statistic)
        put(scratch, node, log(1.0 - log(sum_tails(weights, tails, df) + 1e-300)))
    interpolate(scratch, positions, tails)
    tail = every(0.0)
    for point in range(N_POINTS):
        root = exp(0.5 - 0.5 * exp(get(tails, point)))
        tail += get(weights, N_POINTS + point) * root * root
    return minimum(tail, 1.0)


@jit(shared=True)
def _bartlett_factor(b: Any, s: Any, reduced: int, df: Any, alpha: Any, tau: Any) -> Any:
    """As in `kernels._profile`, with leverages that count the subjects' effects."""
    inform(b, s, b.width, tau)
    excess = every(0.0)
    for j in range(s.size):
        for k in range(s.bounds[j], s.bounds[j + 1]):
            i = s.members[k]
            unexplained(b, s, b.width, j, i)
            inner, extra = get(s.ease, j), every(0.0)
            for a in range(b.width):
                square = get(b.vector, a) * get(b.vector, a)
                inner, extra = (inner + square, extra) if a < reduced else (inner, extra + square)
            mean = get(b.exposure, i) * get(s.rows.rate, i)
            excess += extra * (extra + 2.0 * inner) * bartlett_shape(mean, alpha * b.factors[i])
    return 1.0 + excess / (6.0 * maximum(df, 1.0)) + 1.0 / maximum(get(b.census, READS), 1.0)


@jit()
def integrate_tests(
    b: Any,
    s: Any,
    reduced: int,
    by_wald: bool,
    crossings: Any,
    dispersions: Any,
    dispersion_priors: Any,
    variances: Any,
    variance_priors: Any,
    out: Any,
) -> None:
    """The posterior mean of the chi-square p-value, for dropping the columns from `reduced` on.

    It is NaN where a fit failed, and one where empty groups leave nothing to test.
    """
    for index in range(len(out)):
        open_block(b, index)
        weights, statistics = b.extra, advance(b.extra, 2 * N_POINTS * GENES)
        nodes = advance(statistics, 2 * N_POINTS * GENES)
        walds, crossing = advance(nodes, _FITS * GENES), slots_of(crossings, index)
        profiles = slots_of(dispersions, index), slots_of(variances, index)
        priors = slots_of(dispersion_priors, index), slots_of(variance_priors, index)
        worst = maximum(get(profiles[0], STATUS), get(profiles[1], STATUS))
        for fit in range(_FITS - 1):
            put(nodes, fit, get(profiles[fit // N_NODES], DEVIANCES + fit % N_NODES))
        live_in_full = every(0.0)
        # The full model goes first. The last of the fits is at the crossing.
        for p in (b.width, reduced):
            is_full = p == b.width
            start(b, p)
            clear_effects(b, s, p)
            if is_full:
                live_in_full = get(b.census, SAMPLES)
            for fit in range(_FITS - 1 if is_full and not by_wald else 0, _FITS):
                alpha, tau = get(crossing, ALPHA), get(crossing, TAU)
                if fit < _FITS - 1:
                    line = fit // N_NODES
                    alpha, tau = _at_node(profiles[line], fit % N_NODES, line, crossing)
                least = every(0.0) if is_full else get(nodes, fit)
                deviance, status = maximise(b, s, p, alpha, tau, node_tolerance(b, least))
                worst = maximum(status, worst)
                if is_full:
                    put(nodes, fit, deviance)
                    if by_wald:
                        inform(b, s, p, tau)
                    put(walds, fit, wald(b, reduced, p, status) if by_wald else every(-1.0))
                    continue
                statistic = 2.0 * maximum(deviance - least, 0.0)
                if by_wald:
                    infinite = (get(walds, fit) < 0.0) | (live_in_full < get(b.census, SAMPLES))
                    statistic = where(infinite, statistic, get(walds, fit))
                put(nodes, fit, statistic)
        df = live_rank(b, b.width) - get(b.census, RANK)
        factor = _bartlett_factor(b, s, reduced, df, get(crossing, ALPHA), get(crossing, TAU))
        crossed = get(nodes, _FITS - 1) / factor
        for fit in range(_FITS):
            put(nodes, fit, log1p(get(nodes, fit) / factor))
        for line in range(2):
            first = line * N_POINTS * GENES
            own = advance(weights, first)
            share = 1.0 / weigh_posterior(profiles[line], priors[line], own, b.scratch)
            for point in range(N_POINTS):
                put(own, point, get(own, point) * share)
            place_grid(profiles[line], b.scratch)
            on_grid = advance(statistics, first)
            interpolate(advance(nodes, line * N_NODES * GENES), b.scratch, on_grid)
        for point in range(2 * N_POINTS):
            put(statistics, point, maximum(exp(get(statistics, point)) - 1.0, 0.0))
        pvalue = every(1.0)
        for degrees in range(1, b.width - reduced + 1):
            if anywhere(df == degrees):
                tail = _mean_tail(weights, statistics, crossed, degrees, b.scratch)
                pvalue = where(df == degrees, tail, pvalue)
        put(slots_of(out, index), 0, where(worst == NOT_CONVERGED, math.nan, pvalue))
