"""Which way a contrast can run off, beside absorbed levels, without a pass over the groups.

The directions that move no live group and raise no empty one form a cone. Lowering an empty level
is one of its edges. If the dense columns lose one dimension v, as when a gene is off in one
condition, the other edges are v and -v, with each level lowered just enough to raise no group.
"""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import maximum, minimum, sqrt, where
from wilks.counts.kernels._arrow import level_in
from wilks.counts.kernels._block import N_LEVELS, every, get, put, row_of
from wilks.counts.kernels._solve import solve

_ROUNDING = 1e-5


@jit(inline=True)
def find_edges(b: Any, levels: Any, rank: Any) -> Any:
    """With the live groups factorised: one where all edges are found, and otherwise zero.

    For each level, `beta` gets whether it is live, and `step` and `rate` its groups' highest and
    lowest move along v. After those, `step` has v, and `scratch` says if v and -v are edges.
    """
    if levels is None:
        return every(0.0)
    for level in range(b.absorbed):
        put(b.beta, level, every(0.0))
        put(b.vector, level, every(0.0))
        put(b.step, level, every(-math.inf))
        put(b.rate, level, every(math.inf))
    # A lost dimension swamps the solution for any irregular right-hand side.
    for a in range(b.absorbed, b.width):
        put(b.vector, a, every(math.sin(1.0 + a * a)))
    solve(b, b.width, b.vector)
    squares = every(1e-200)
    for a in range(b.absorbed, b.width):
        squares += get(b.vector, a) * get(b.vector, a)
    for a in range(b.absorbed, b.width):
        put(b.step, a, get(b.vector, a) / sqrt(squares))
    for g in range(b.groups):
        level, height = level_in(b, row_of(b, g), 0)
        move = _along(b, row_of(b, g)) * (1.0 / height)
        put(b.spare, g, move)
        put(b.beta, level, maximum(get(b.beta, level), get(b.live, g)))
        put(b.step, level, maximum(get(b.step, level), move))
        put(b.rate, level, minimum(get(b.rate, level), move))
    lost = b.dense - rank
    for level in range(b.absorbed):
        lost += get(b.beta, level)
    forward = backward = where(lost == 1.0, 1.0, 0.0)
    for g in range(b.groups):
        level, live = level_in(b, row_of(b, g), 0)[0], get(b.live, g)
        forward = where(live * (get(b.step, level) - get(b.spare, g)) > _ROUNDING, 0.0, forward)
        backward = where(live * (get(b.spare, g) - get(b.rate, level)) > _ROUNDING, 0.0, backward)
    put(b.scratch, 0, forward)
    put(b.scratch, 1, backward)
    return where(lost == 0.0, 1.0, maximum(forward, backward))


@jit(inline=True)
def _along(b: Any, row: Any) -> Any:
    move = every(0.0)
    for a in range(b.dense):
        move += row[a] * get(b.step, b.absorbed + a)
    return move


@jit(inline=True)
def count_signs(b: Any, levels: Any, contrast: Any) -> Any:
    """How many signs the contrast takes on the edges found."""
    if levels is None:
        return every(0.0)
    highest, lowest, size = every(0.0), every(0.0), 0.0
    forward = _along(b, contrast)
    backward = -forward
    for a in range(b.dense):
        size += abs(contrast[a])
    for entry in range(int(contrast[b.dense + N_LEVELS])):
        level, weight = level_in(b, contrast, entry)
        lowered = weight * (get(b.beta, level) - 1.0)
        highest, lowest = maximum(lowered, highest), minimum(lowered, lowest)
        forward -= weight * get(b.step, level)
        backward += weight * get(b.rate, level)
        size += abs(weight)
    forward, backward = forward * get(b.scratch, 0), backward * get(b.scratch, 1)
    rises = (highest > 0.0) | (maximum(forward, backward) > _ROUNDING * size)
    falls = (lowest < 0.0) | (minimum(forward, backward) < -_ROUNDING * size)
    return where(rises, 1.0, 0.0) + where(falls, 1.0, 0.0)
