"""The absorbed levels' part in `_solve`.

No two levels share a sample, so X' W X is an arrow: a diagonal, a border, and a small dense corner.
Its Cholesky factor has the same shape. For each level, `arrow` holds the reciprocal of the factor's
diagonal, and then the border. Where `levels` is None, Numba compiles none of this.
"""

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, sqrt
from wilks.counts.kernels._block import (
    GENES,
    LEVEL,
    LEVEL_WEIGHT,
    N_LEVELS,
    every,
    get,
    put,
    row_of,
    stopped,
    sum_logs,
)


@jit(inline=True)
def level_in(b: Any, row: Any, entry: int) -> tuple[int, float]:
    """One of the levels that a row weighs, and its weight."""
    at = b.dense + 2 * entry
    return int(row[at + LEVEL]), row[at + LEVEL_WEIGHT]


@jit(inline=True)
def slots_for(b: Any, level: int) -> Any:
    return advance(b.arrow, level * (1 + b.dense) * GENES)


@jit(inline=True)
def predict_level(b: Any, levels: Any, row: Any, coefficients: Any) -> Any:
    if levels is None:
        return every(0.0)
    level, x = level_in(b, row, 0)
    return x * get(coefficients, level)


@jit(inline=True)
def project_levels(b: Any, levels: Any, by_group: Any, out: Any) -> None:
    if levels is None:
        return
    for level in range(b.absorbed):
        put(out, level, every(0.0))
    for g in range(b.groups):
        level, x = level_in(b, row_of(b, g), 0)
        put(out, level, get(out, level) + x * get(by_group, g))


@jit(inline=True)
def eliminate_levels(b: Any, levels: Any, q: int) -> Any:
    """Factor the levels, and turn the corner into its Schur complement; return their trace.

    The corner has `q` columns. Its diagonal as it was goes to `vector`.
    """
    trace = every(0.0)
    if levels is None:
        return trace
    for a in range(q):
        put(b.vector, a, get(b.factor, (a * (a + 3)) >> 1))
    for slot in range(b.absorbed * (1 + b.dense)):
        put(b.arrow, slot, every(0.0))
    for g in range(b.groups):
        row = row_of(b, g)
        level, x = level_in(b, row, 0)
        own, weight = slots_for(b, level), x * get(b.weight, g)
        put(own, 0, get(own, 0) + x * weight)
        for a in range(q):
            put(own, 1 + a, get(own, 1 + a) + row[a] * weight)
    for level in range(b.absorbed):
        if stopped(b):
            break
        own, entry = slots_for(b, level), 0
        trace += get(own, 0)
        root = 1.0 / sqrt(get(own, 0) + 1e-100)
        put(own, 0, root)
        for a in range(q):
            border = get(own, 1 + a) * root
            put(own, 1 + a, border)
            for c in range(a + 1):
                put(b.factor, entry, get(b.factor, entry) - border * get(own, 1 + c))
                entry += 1
    return trace


@jit(inline=True)
def before_elimination(b: Any, levels: Any, a: int, entry: Any) -> Any:
    """What the corner's diagonal `entry` was."""
    if levels is None:
        return entry
    return get(b.vector, a)


@jit(inline=True)
def solve_forward(b: Any, levels: Any, q: int, vector: Any) -> Any:
    squares = every(0.0)
    if levels is None:
        return squares
    for level in range(b.absorbed):
        own = slots_for(b, level)
        z = get(vector, level) * get(own, 0)
        put(vector, level, z)
        squares += z * z
        for a in range(q):
            put(vector, b.absorbed + a, get(vector, b.absorbed + a) - z * get(own, 1 + a))
    return squares


@jit(inline=True)
def solve_backward(b: Any, levels: Any, q: int, vector: Any) -> None:
    if levels is None:
        return
    for level in range(b.absorbed):
        own, z = slots_for(b, level), get(vector, level)
        for a in range(q):
            z -= get(own, 1 + a) * get(vector, b.absorbed + a)
        put(vector, level, z * get(own, 0))


@jit(inline=True)
def log_diagonal(b: Any, levels: Any) -> Any:
    if levels is None:
        return every(0.0)
    return -sum_logs(b.arrow, b.absorbed, 1 + b.dense)


@jit(inline=True)
def sweep_levels(b: Any, levels: Any, row: Any, q: int) -> Any:
    """`solve_forward` for a row, from only the levels in it. `swept` gives what is left."""
    squares = every(0.0)
    if levels is None:
        return squares
    for a in range(q):
        put(b.vector, a, every(row[a]))
    for entry in range(int(row[b.dense + N_LEVELS])):
        level, weight = level_in(b, row, entry)
        own = slots_for(b, level)
        z = weight * get(own, 0)
        squares += z * z
        for a in range(q):
            put(b.vector, a, get(b.vector, a) - z * get(own, 1 + a))
    return squares


@jit(inline=True)
def swept(b: Any, levels: Any, row: Any, a: int) -> Any:
    if levels is None:
        return every(row[a])
    return get(b.vector, a)


@jit(inline=True)
def add_levels(b: Any, levels: Any, row: Any) -> None:
    """Add a row's weights on the levels to `vector`."""
    if levels is None:
        return
    for entry in range(int(row[b.dense + N_LEVELS])):
        level, weight = level_in(b, row, entry)
        put(b.vector, level, get(b.vector, level) + weight)
