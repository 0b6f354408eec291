"""One-way designs, which have a coefficient for each cell of one or more groups.

Each cell's rate is then found on its own, with neither a matrix nor an exponential. The whole
design is one-way if it has as many columns as groups, and a reduced one often is.
"""

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, anywhere, maximum, minimum, where
from wilks.counts.kernels._block import clear, every, get, put

# Within this Newton step, Halley's is sure to gain.
_NEAR = 0.5
_MOST_GROWTH = 55.0
_LARGEST_RATE = 1e87


@jit(inline=True)
def is_one_way(b: Any, p: int) -> Any:
    return p == b.one_way or p == b.groups


@jit(inline=True)
def cells_of(b: Any, p: int) -> Any:
    """Each group's cell."""
    return advance(b.cells, b.groups if p == b.groups else 0)


@jit(shared=True)
def sum_cells(b: Any, p: int, by_group: Any, out: Any) -> None:
    cells = cells_of(b, p)
    clear(out, p)
    for g in range(b.groups):
        put(out, cells[g], get(out, cells[g]) + get(by_group, g))


@jit(shared=True)
def spread_rates(b: Any, p: int) -> None:
    """Give each group its cell's rate; zero unless it is `live`."""
    cells = cells_of(b, p)
    for g in range(b.groups):
        put(b.rate, g, get(b.live, g) * get(b.cell_rate, cells[g]))


@jit(inline=True)
def step_cells(b: Any, p: int, active: Any) -> tuple[Any, Any, Any]:
    """After `derive`: move the rates. Returns Newton's gain and reach, and the sum of the weights.

    Halley's step in the rate itself is exact if a cell's samples have one exposure and factor.
    """
    scores, weights, damped = b.score, b.weight, b.damped
    if p < b.groups:
        scores, weights, damped = b.vector, b.beta, b.step
        sum_cells(b, p, b.score, scores)
        sum_cells(b, p, b.weight, weights)
        sum_cells(b, p, b.damped, damped)
    gain, reach, trace = every(0.0), every(0.0), every(0.0)
    for cell in range(p):
        ease = 1.0 / (get(weights, cell) + 1e-200)
        move = get(scores, cell) * ease
        size, above = abs(move), 1.0 + move * (get(damped, cell) * ease)
        gain, reach = gain + move * get(scores, cell), maximum(size, reach)
        trace += get(weights, cell)
        below = above - move
        if anywhere(size > _NEAR):
            growth = minimum(1.0 + size + minimum(size, 1.0), _MOST_GROWTH)
            above = where(size > _NEAR, where(move > 0.0, growth, 1.0), above)
            below = where(size > _NEAR, where(move > 0.0, 1.0, growth), below)
        rate = get(b.cell_rate, cell) * where(active, above / below, 1.0)
        put(b.cell_rate, cell, minimum(maximum(rate, 1.0 / _LARGEST_RATE), _LARGEST_RATE))
    spread_rates(b, p)
    return 0.5 * gain, reach, trace
