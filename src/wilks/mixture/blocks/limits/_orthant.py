"""The probability that correlated normals are all beyond their cuts (Mendell and Elston, 1974).

Each in turn is truncated exactly, and the rest are taken to be normal still. The moments that EM
needs come from the derivatives of that approximation, not from its own running moments, so that
EM stops where the approximate likelihood is greatest.

Everything here works on a batch of rows at once: entry i of an array is BATCH numbers long.
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import WIDTH, full, load_rows, maximum, minimum, sqrt, store, where
from wilks._compiled.special import exp, log

DEPTH = 2  # rows of lanes in flight, to hide the latency of roots and divisions
BATCH = DEPTH * WIDTH
LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
# The whole law is under this z, to the last bit.
EVERYTHING = 40.0
# Under minus this, the depth is lost in the difference that gives it, but is 1 / |z|.
_DEEP = 1e4
# A Chebyshev fit of Mills' ratio at a, over t = 5 / (5 + a), in powers of 2t - 1 from the highest.
_MILLS = (
    (1.280568540096283e-09, -1.618172973394394e-08),
    (-1.5406112652271987e-08, 1.837819581851363e-07),
    (1.6307021724060168e-07, -1.3508686606655833e-06),
    (-1.9922434603358853e-06, 8.336947792031424e-06),
    (2.494601613989289e-05, -2.9755483160442958e-05),
    (-0.00027317154966652877, -0.0003999953247792121),
    (0.0015006565224499723, 0.010425100927789902),
    (0.03465094682060021, 0.0827289431121046),
    (0.15718221510922226, 0.24830941231580397),
    (0.3335733190377913, 0.38561620943062624),
)


@jit(inline=True)
def get(memory: Any, entry: int) -> Any:
    return load_rows(memory, entry * BATCH, WIDTH, DEPTH)


@jit(inline=True)
def put(memory: Any, entry: int, value: Any) -> None:
    store(memory, entry * BATCH, value)


@jit(inline=True)
def add(memory: Any, entry: int, value: Any) -> None:
    put(memory, entry, get(memory, entry) + value)


@jit(inline=True)
def tail_under(z: Any) -> tuple[Any, Any, Any]:
    """For a standard normal under z: the log of its share, minus its mean, and z less its mean."""
    t = 5.0 / (5.0 + abs(z))
    u = 2.0 * t - 1.0
    square, odd, even = u * u, full(0.0, DEPTH), full(0.0, DEPTH)
    for of_odd, of_even in _MILLS:
        odd, even = odd * square + of_odd, even * square + of_even
    ratio, log_density = t * (odd * u + even), -0.5 * z * z - LOG_ROOT_2_PI
    density, under = exp(maximum(log_density, -600.0)), z < 0.0
    scaled = where(under, ratio, 1.0 - density * ratio)
    pull = where(under, 1.0, density) / scaled
    depth = where(z < -_DEEP, 0.2 * t, pull + z)
    return log(scaled) + where(under, log_density, 0.0), pull, depth


@jit(inline=True)
def log_orthant(room: Any, matrix: Any, signs: Any, n: int, work: Any) -> Any:
    """log P(signs[a] (y[a] - room[a]) < 0 for each a with a sign), where y is N(0, matrix).

    Only the upper triangle of `matrix` (n, n) is read. It becomes the derivative by itself, and
    `room` the derivative by the mean of y. `work` has 4 n entries.
    """
    result = full(0.0, DEPTH)
    for a in range(n):
        inverse, sign = 1.0 / sqrt(maximum(get(matrix, a * n + a), 1e-300)), get(signs, a)
        z = where(sign == 0.0, EVERYTHING, minimum(sign * get(room, a) * inverse, EVERYTHING))
        log_share, pull, depth = tail_under(z)
        result += log_share
        put(room, a, z)
        put(work, a, inverse)
        put(work, n + a, pull)
        put(work, 2 * n + a, depth)
        for b in range(a + 1, n):
            slope = get(matrix, a * n + b) * inverse
            put(matrix, a * n + b, slope)
            add(room, b, sign * pull * slope)
            for c in range(a + 1, b + 1):
                add(matrix, c * n + b, -pull * depth * slope * get(matrix, a * n + c))
    for a in range(n - 1, -1, -1):
        inverse, pull, depth = get(work, a), get(work, n + a), get(work, 2 * n + a)
        shrink, sign = pull * depth, get(signs, a)
        by_pull = by_shrink = by_scale = full(0.0, DEPTH)
        for b in range(a + 1, n):
            slope, along = get(matrix, a * n + b), full(0.0, DEPTH)
            for c in range(a + 1, n):
                along += get(matrix, b * n + c) * get(matrix, a * n + c)
            by_slope = -sign * pull * get(room, b) - 2.0 * shrink * along
            by_pull -= sign * get(room, b) * slope
            by_shrink -= along * slope
            by_scale -= by_slope * slope
            put(work, 3 * n + b, 0.5 * by_slope * inverse)
        by_z = pull - shrink * by_pull + (pull * (1.0 - shrink) - shrink * depth) * by_shrink
        put(matrix, a * n + a, 0.5 * (by_scale - by_z * get(room, a)) * inverse * inverse)
        put(room, a, -sign * by_z * inverse)
        for b in range(a + 1, n):
            put(matrix, a * n + b, get(work, 3 * n + b))
            put(matrix, b * n + a, get(work, 3 * n + b))
    return result
