"""Each gene's likelihood as a function of t = log dispersion, and tests averaged over it.

The models are fitted at a few Chebyshev nodes in u = log(1 + dispersion * largest count). In u,
the log deviance and the rest of the Cox-Reid profile are both nearly straight, so polynomials
through the nodes are accurate. With many samples the likelihood is narrow, and the nodes are
placed again around its peak. Integrals use an even grid in t across that window.
"""

import math
from typing import Any

import numpy as np

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, on_stack, sqrt, where
from wilks._compiled.special import chi_square_tail, exp, log, log1p, twice_atanh
from wilks.counts.kernels._block import GENES, every, get, open_block, put, row_of, slots_of
from wilks.counts.kernels._cells import cells_of, is_one_way, sum_cells
from wilks.counts.kernels._empty import RANK, READS, SAMPLES, live_rank
from wilks.counts.kernels._glm import (
    NOT_CONVERGED,
    cox_reid,
    evaluate,
    guess,
    inform,
    maximise,
    saturated,
    set_coefficients,
    start,
    wald,
)
from wilks.counts.kernels._slots import prefetch, rough_inverse_root
from wilks.counts.kernels._solve import invert, variance_of

N_NODES = 10
N_POINTS = 48
_NODES = -np.cos(np.pi * np.arange(N_NODES) / (N_NODES - 1))
_TO_POWERS = np.linalg.inv(np.vander(_NODES))

# A profile's slots: the window, the nodes' worst status and half deviances, the grid's likelihood.
_LOW, _HIGH, _LOW_U, _HIGH_U, _LARGEST, _OPEN, STATUS, DEVIANCES = range(8)
LIKELIHOOD = DEVIANCES + N_NODES
PROFILE_SLOTS = LIKELIHOOD + N_POINTS
# What `weigh_prior` returns: derivatives are in the prior's centre c and log scale s.
LOGLIK, D_C, D_S, D_CC, D_CS, D_SS, DERIVED_ROWS = range(7)
MEAN, SD, POSTERIOR_ROWS = range(3)
_WEIGHING_DOUBLES = 3 * N_POINTS * GENES

# Below dispersion * largest count = e^-5 a gene is Poisson for all purposes.
_POISSON = 5.0
# The window reaches this far down the log-likelihood. Tiny p-values come from its upper side.
_DROP_BELOW, _DROP_ABOVE = 30.0, 100.0
MOST_ZOOMS = 6
_NODE_TOLERANCE = 0.01
_T_CONSTANT = math.gamma(5.5) / (math.gamma(5.0) * math.sqrt(10.0 * math.pi))


@jit(shared=True)
def dispersion_range(b: Any) -> tuple[Any, Any]:
    """After `start`: the largest count, and the highest t worth trying, which grows with zeros."""
    largest, positive = every(1.0), every(0.0)
    for i in range(b.n):
        largest = maximum(get(b.y, i), largest)
        positive += where(get(b.y, i) > 0.0, 1.0, 0.0)
    sparsity = maximum(get(b.census, SAMPLES), 1.0) / maximum(positive, 1.0)
    return largest, 4.0 + maximum(log(sparsity) - 1.0, 0.0)


@jit(shared=True)
def _u_of(t: Any, largest: Any) -> Any:
    return log1p(largest * exp(t))


@jit(shared=True)
def _set_window(profile: Any, low: Any, high: Any) -> None:
    put(profile, _LOW, low)
    put(profile, _HIGH, high)
    put(profile, _LOW_U, _u_of(low, get(profile, _LARGEST)))
    put(profile, _HIGH_U, _u_of(high, get(profile, _LARGEST)))


@jit(shared=True)
def node_dispersion(profile: Any, node: int) -> Any:
    low, high, largest = get(profile, _LOW_U), get(profile, _HIGH_U), get(profile, _LARGEST)
    return (exp(low + (high - low) * (0.5 + 0.5 * _NODES[node])) - 1.0) / largest


@jit(shared=True)
def place_grid(profile: Any, out: Any) -> None:
    """Each grid point's position among the nodes, from -1 to 1."""
    low, high = get(profile, _LOW), get(profile, _HIGH)
    scaled, growth = get(profile, _LARGEST) * exp(low), exp((high - low) * (1 / (N_POINTS - 1)))
    stretch, position = 2.0 / (get(profile, _HIGH_U) - get(profile, _LOW_U)), every(-1.0)
    for point in range(N_POINTS):
        put(out, point, position)
        # The next log(1 + scaled) less this one. Unless counts exceed 1e8, this is within 1e-11.
        position += stretch * twice_atanh(scaled * (growth - 1.0) / (scaled * (growth + 1.0) + 2.0))
        scaled *= growth


@jit(shared=True)
def interpolate(values: Any, positions: Any, out: Any) -> None:
    """The polynomial through `values` at the nodes, on the grid. It overwrites `values`."""
    for power in range(N_NODES):
        coefficient = every(0.0)
        for node in range(N_NODES):
            coefficient += _TO_POWERS[power, node] * get(values, node)
        put(out, power, coefficient)
    for power in range(N_NODES):
        put(values, power, get(out, power))
    for pair in range(N_POINTS // 2):  # Two at once, since each step waits for the one before.
        first = second = get(values, 0)
        for power in range(1, N_NODES):
            first = first * get(positions, 2 * pair) + get(values, power)
            second = second * get(positions, 2 * pair + 1) + get(values, power)
        put(out, 2 * pair, first)
        put(out, 2 * pair + 1, second)


@jit(inline=True)
def node_tolerance(b: Any, deviance: Any) -> Any:
    """For a fit whose half deviance is at least this."""
    return _NODE_TOLERANCE + (_NODE_TOLERANCE / b.n) * deviance


@jit(shared=True)
def _trace_profile(b: Any, profile: Any) -> None:
    """Fit the nodes of the present window, and leave the log-likelihood on its grid."""
    rest, log_deviance = b.scratch, advance(b.scratch, N_NODES * GENES)
    cushion = 0.5 * maximum(get(b.census, SAMPLES), 1.0)
    put(profile, STATUS, every(0.0))
    scaled = every(0.0)  # The deviance times e^u hardly falls from node to node.
    for node in range(N_NODES):
        alpha = node_dispersion(profile, node)
        growth = 1.0 + alpha * get(profile, _LARGEST)
        status = maximise(b, b.width, alpha, node_tolerance(b, scaled / growth))
        deviance = evaluate(b, alpha)
        scaled = deviance * growth
        put(profile, STATUS, maximum(status, get(profile, STATUS)))
        put(profile, DEVIANCES + node, deviance)
        put(log_deviance, node, log(cushion + deviance))
        put(rest, node, saturated(b, alpha) - cox_reid(b, b.width))
    fill_curve(profile, rest, log_deviance)


@jit(inline=True)
def fill_curve(profile: Any, rest: Any, log_deviance: Any) -> None:
    """The log-likelihood on the grid, from its parts at the nodes. Scratch follows the second."""
    positions = advance(log_deviance, N_NODES * GENES)
    on_grid, curve = advance(positions, N_POINTS * GENES), advance(profile, LIKELIHOOD * GENES)
    place_grid(profile, positions)
    interpolate(rest, positions, curve)
    interpolate(log_deviance, positions, on_grid)
    top = every(-math.inf)
    for point in range(N_POINTS):
        put(curve, point, get(curve, point) - exp(get(on_grid, point)))
        top = maximum(get(curve, point), top)
    for point in range(N_POINTS):
        put(curve, point, get(curve, point) - top)


@jit(shared=True)
def zoom(profile: Any) -> Any:
    """Narrow the window wherever the likelihood fills under half of it; say if any moved."""
    low, high, largest = get(profile, _LOW), get(profile, _HIGH), get(profile, _LARGEST)
    first, last = every(N_POINTS), every(0.0)
    for point in range(N_POINTS):
        loglik = get(profile, LIKELIHOOD + point)
        first = where(loglik > -_DROP_BELOW, minimum(first, point - 1), first)
        last = where(loglik > -_DROP_ABOVE, point + 1, last)
    step = (high - low) * (1 / (N_POINTS - 1))
    new_low, new_high = low + step * maximum(first, 0.0), minimum(low + step * last, high)
    width = get(profile, _HIGH_U) - get(profile, _LOW_U)
    narrow = _u_of(new_high, largest) - _u_of(new_low, largest) < 0.5 * width
    narrow = narrow | (new_high - new_low < 0.5 * (high - low))
    _set_window(profile, where(narrow, new_low, low), where(narrow, new_high, high))
    put(profile, _OPEN, where(narrow & (first > 0.0), 0.0, get(profile, _OPEN)))
    return anywhere(narrow)


@jit(inline=True)
def open_window(profile: Any, largest: Any, highest: Any) -> None:
    """The widest window, from where the gene is as good as Poisson."""
    put(profile, _LARGEST, largest)
    _set_window(profile, -_POISSON - log(largest), highest)
    put(profile, _OPEN, every(1.0))


@jit()
def trace_profiles(b: Any, profiles: Any) -> None:
    """Fill `profiles` (blocks, PROFILE_SLOTS, GENES) for the whole design."""
    for index in range(len(profiles)):
        open_block(b, index)
        profile = slots_of(profiles, index)
        start(b, b.width)
        largest, highest = dispersion_range(b)
        open_window(profile, largest, highest)
        for attempt in range(MOST_ZOOMS + 1):
            _trace_profile(b, profile)
            if attempt == MOST_ZOOMS or not zoom(profile):
                break
            guess(b, b.width)
        for point in range(LIKELIHOOD, PROFILE_SLOTS):
            put(profile, point, exp(get(profile, point)))


@jit(inline=True)
def _t_shape(root: Any) -> tuple[Any, Any]:
    """From (1 + z^2 / 10)^(-1/2): Student's density over `_T_CONSTANT`, and that root's square."""
    c = root * root
    square = c * c
    return (square * square) * (c * root), c


@jit(shared=True)
def weigh_grid(profile: Any, prior: Any, weights: Any, places: Any) -> tuple[Any, Any]:
    """The likelihood times the prior's mass at each point, and below the grid.

    `places` gets each point in the prior's units z, and after those each 1 / (1 + z^2 / 10).
    It returns the mass below, and the z at which that ends.
    """
    low, precision = get(profile, _LOW), 1.0 / get(prior, 1)
    z = (low - get(prior, 0)) * precision
    step = (get(profile, _HIGH) - low) * (1 / (N_POINTS - 1)) * precision
    edge, width = z - 0.5 * step, _T_CONSTANT * step
    for point in range(N_POINTS):
        for line in range(0, GENES, 8):
            prefetch(
                profile, (PROFILE_SLOTS + LIKELIHOOD + point) * GENES + line
            )  # The next block's.
        put(places, point, z)
        put(weights, point, rough_inverse_root(1.0 + (0.1 * z) * z))
        z += step
    for point in range(N_POINTS):  # The CPU overlaps the rounds of short loops, but not of long.
        z, root = get(places, point), get(weights, point)
        # Newton's step takes the root to 14 digits.
        density, c = _t_shape(root * (1.5 - (0.5 + (0.05 * z) * z) * (root * root)))
        put(weights, point, density * (width * get(profile, LIKELIHOOD + point)))
        put(places, N_POINTS + point, c)
    c = 10.0 / (10.0 + edge * edge)
    series = 1.0 + c * (1 / 2 + c * (3 / 8 + c * (5 / 16 + c * (35 / 128))))
    below = maximum(0.5 + 0.5 * edge * sqrt(0.1 * c) * series, 0.0)
    return below * get(profile, _OPEN) * get(profile, LIKELIHOOD), edge


@jit(shared=True)
def weigh_posterior(profile: Any, prior: Any, weights: Any, places: Any) -> Any:
    """As `weigh_grid`, with the mass below the grid at its first point. Returns the whole mass."""
    below, _ = weigh_grid(profile, prior, weights, places)
    put(weights, 0, get(weights, 0) + below)
    mass = every(0.0)
    for point in range(N_POINTS):
        mass += get(weights, point)
    return mass


@jit(shared=True)
def _moments(weights: Any, x: Any) -> tuple[Any, Any, Any]:
    """The weighted sums of 1, x and x^2 over the grid."""
    mass = first = second = every(0.0)
    for point in range(N_POINTS):
        term = get(weights, point) * get(x, point)
        mass, first, second = (
            mass + get(weights, point),
            first + term,
            second + term * get(x, point),
        )
    return mass, first, second


@jit()
def weigh_prior(profiles: Any, priors: Any, first: int, derive: bool, out: Any) -> None:
    """The posterior mean and sd of t; or, to `derive`, the marginal log-likelihood and its slopes.

    `priors` holds the centre and scale of a t law on 10 degrees of freedom. `out` has a row for
    each number, which these genes fill from block `first` on.
    """
    weights, row = on_stack(_WEIGHING_DOUBLES), out.shape[1] // GENES
    places = advance(weights, N_POINTS * GENES)
    for index in range(len(profiles)):
        profile, prior = slots_of(profiles, index), slots_of(priors, index)
        own, scale = advance(out, (first + index) * GENES), get(prior, 1)
        if not derive:
            weigh_posterior(profile, prior, weights, places)
            mass, mean, square = _moments(weights, places)
            mean, square = mean / mass, square / mass
            put(own, MEAN * row, get(prior, 0) + scale * mean)
            put(own, SD * row, scale * sqrt(maximum(square - mean * mean, 0.0)))
            continue
        below, edge = weigh_grid(profile, prior, weights, places)
        # Since z^2 c = 10 (1 - c), every derivative is linear in these few sums.
        inside, by_c, by_cc = _moments(weights, advance(places, N_POINTS * GENES))
        for point in range(N_POINTS):
            put(weights, point, get(weights, point) * get(places, point))
        _, by_zc, by_zcc = _moments(weights, advance(places, N_POINTS * GENES))
        density, c = _t_shape(1.0 / sqrt(1.0 + 0.1 * edge * edge))
        density *= _T_CONSTANT * get(profile, _OPEN) * get(profile, LIKELIHOOD)
        pull, share = 1.1 * edge * c, 1.0 / (inside + below)
        bend = density * (1.0 - edge * pull)
        d_c = (1.1 * by_zc - density) * share
        d_s = (10.0 * inside - 11.0 * by_c - edge * density) * share
        d_cc = (13.2 * by_c - 14.3 * by_cc - density * pull) * share
        d_cs = (11.0 * by_zc - 14.3 * by_zcc + bend) * share
        d_ss = (100.0 * inside - 242.0 * by_c + 143.0 * by_cc + edge * bend) * share
        put(own, LOGLIK * row, log(inside + below))
        put(own, D_C * row, d_c / scale)
        put(own, D_S * row, d_s)
        put(own, D_CC * row, (d_cc - d_c * d_c) / (scale * scale))
        put(own, D_CS * row, (d_cs - d_c * d_s) / scale)
        put(own, D_SS * row, d_ss - d_s * d_s)


@jit(inline=True)
def bartlett_shape(mean: Any, alpha: Any) -> Any:
    """mean (1 + a + a^2) / (1 + a)^3, with a = alpha mean; zero where the mean is as good as."""
    damping = 1.0 / (1.0 + alpha * mean)
    return where(mean > 1e-3, mean * damping * (1.0 + damping * (damping - 1.0)), 0.0)


@jit(shared=True)
def _bartlett_factor(b: Any, reduced: int, df: Any, alpha: Any) -> Any:
    """1 + max(0, sum of (h1^2 - h0^2)(1 + a + a^2) / (6 mean (1 + a))) / df, with a = alpha mean.

    After `evaluate`. h are the leverages in the two designs, both at the reduced fit. One over the
    total count is added for the discreteness of a few dozen reads, which otherwise inflates the
    far tail.
    """
    has_cells, has_groups = is_one_way(b, reduced), b.width == b.groups
    if not (has_cells and has_groups):
        inform(b, b.width)
        invert(b, b.width)
    if has_cells:
        sum_cells(b, reduced, b.weight, b.step)
    for g in range(b.groups):
        rate, shape = get(b.rate, g), every(0.0)
        for i in range(b.bounds[g], b.bounds[g + 1]):
            shape += bartlett_shape(get(b.exposure, i) * rate, alpha * b.factors[i])
        put(b.score, g, shape)
    excess = every(0.0)
    for g in range(b.groups):
        if has_cells:
            inner = 1.0 / (get(b.step, cells_of(b, reduced)[g]) + 1e-100)
        else:
            inner = variance_of(b, row_of(b, g), 0, reduced)
        if has_groups:
            extra = 1.0 / (get(b.weight, g) + 1e-100) - inner
        else:
            extra = variance_of(b, row_of(b, g), reduced, b.width)
        excess += extra * (extra + 2.0 * inner) * get(b.score, g)
    return 1.0 + excess / (6.0 * maximum(df, 1.0)) + 1.0 / maximum(get(b.census, READS), 1.0)


@jit()
def integrate_tests(
    b: Any, reduced: int, by_wald: bool, profiles: Any, priors: Any, out: Any
) -> None:
    """The posterior mean of the chi-square p-value, for dropping the columns from `reduced` on.

    It is NaN where a fit failed, and one where empty groups leave nothing to test.
    """
    for index in range(len(profiles)):
        open_block(b, index)
        profile = slots_of(profiles, index)
        statistics, positions = b.scratch, advance(b.scratch, N_NODES * GENES)
        on_grid = advance(positions, N_POINTS * GENES)
        worst, live_in_full = get(profile, STATUS), every(0.0)
        if by_wald:
            start(b, b.width)
            live_in_full = get(b.census, SAMPLES)
            for node in range(N_NODES):
                alpha = node_dispersion(profile, node)
                status = maximise(b, b.width, alpha, every(1e-6))
                set_coefficients(b, b.width)
                evaluate(b, alpha)
                inform(b, b.width)
                put(statistics, node, wald(b, reduced, b.width, status))
        start(b, reduced)
        df = live_rank(b, b.width) - get(b.census, RANK)
        for node in range(N_NODES):
            alpha = node_dispersion(profile, node)
            least = get(profile, DEVIANCES + node)
            worst = maximum(maximise(b, reduced, alpha, node_tolerance(b, least)), worst)
            statistic = 2.0 * maximum(evaluate(b, alpha) - least, 0.0)
            if by_wald:
                infinite = (get(statistics, node) < 0.0) | (live_in_full < get(b.census, SAMPLES))
                statistic = where(infinite, statistic, get(statistics, node))
            put(statistics, node, log1p(statistic / _bartlett_factor(b, reduced, df, alpha)))
        place_grid(profile, positions)
        interpolate(statistics, positions, on_grid)
        for point in range(N_POINTS):
            put(on_grid, point, maximum(exp(get(on_grid, point)) - 1.0, 0.0))
        weights, places = positions, advance(on_grid, N_POINTS * GENES)
        mass = weigh_posterior(profile, slots_of(priors, index), weights, places)
        pvalue = every(1.0)
        for degrees in range(1, b.width - reduced + 1):
            if anywhere(df == degrees):
                tail = sum_tails(weights, on_grid, degrees) / mass
                pvalue = where(df == degrees, minimum(1.0, tail), pvalue)
        put(slots_of(out, index), 0, where(worst == NOT_CONVERGED, math.nan, pvalue))


@jit(shared=True)
def sum_tails(weights: Any, statistics: Any, df: int) -> Any:
    """The weighted sum of the chi-square's tails over the grid."""
    tail = every(0.0)
    for point in range(N_POINTS):
        tail += get(weights, point) * chi_square_tail(get(statistics, point), df)
    return tail
