"""Weighted least squares for a block of genes: X' W X, its Cholesky factor, and what follows.

Functions take the number `p` of the design's leading columns to use. The factor L is a lower
triangle stored by rows, with the reciprocal of its diagonal. It covers the `q` dense columns among
them, after `_arrow` has eliminated the absorbed ones.
"""

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance, maximum, sqrt
from wilks._compiled.special import log
from wilks.counts.kernels._arrow import (
    add_levels,
    before_elimination,
    eliminate_levels,
    log_diagonal,
    predict_level,
    project_levels,
    solve_backward,
    solve_forward,
    sweep_levels,
    swept,
)
from wilks.counts.kernels._block import (
    GENES,
    every,
    get,
    put,
    row_of,
    stopped,
)

_TILE = 48  # rows, whose slots stay in the fastest cache


@jit(inline=True)
def _at(a: int, c: int) -> int:
    return ((a * (a + 1)) >> 1) + c


@jit(inline=True)
def predict(b: Any, p: int, g: int, coefficients: Any) -> Any:
    """Row g of X times the coefficients."""
    row = row_of(b, g)
    value = predict_level(b, b.levels, row, coefficients)
    for a in range(p - b.absorbed):
        value += row[a] * get(coefficients, b.absorbed + a)
    return value


@jit(shared=True)
def combine(table: Any, stride: int, rows: int, columns: int, by_row: Any, out: Any) -> None:
    """out = table' by_row, for a table of plain numbers. It overwrites `OVERRUN` more slots."""
    for low in range(0, rows, _TILE):
        for pair in range((columns + 1) >> 1):
            first = second = every(0.0)
            if low:
                first, second = get(out, 2 * pair), get(out, 2 * pair + 1)
            for row in range(low, min(low + _TILE, rows)):
                x, value = advance(table, row * stride + 2 * pair), get(by_row, row)
                first, second = first + x[0] * value, second + x[1] * value
            put(out, 2 * pair, first)
            put(out, 2 * pair + 1, second)


@jit(inline=True)
def project(b: Any, p: int, by_group: Any, out: Any) -> None:
    """out = X' by_group."""
    project_levels(b, b.levels, by_group, out)
    dense = advance(out, b.absorbed * GENES)
    combine(b.design, b.stride, b.groups, p - b.absorbed, by_group, dense)


@jit(shared=True)
def factorise(b: Any, p: int) -> Any:
    """Factor X' diag(weight) X as L L', and return its trace. It overwrites `vector`, `spare`."""
    form(b, p)
    return cholesky(b, p)


@jit(inline=True)
def form(b: Any, p: int) -> None:
    """Put the lower triangle of X' diag(weight) X in `factor`. It may overwrite `spare`."""
    q = p - b.absorbed
    if b.n_products:
        combine(b.products, b.n_products, b.groups, _at(q, 0), b.weight, b.factor)
        return
    for a in range(q):
        if stopped(b):
            break
        for g in range(b.groups):
            put(b.spare, g, row_of(b, g)[a] * get(b.weight, g))
        # What runs past the end of a row is overwritten by the next.
        combine(b.design, b.stride, b.groups, a + 1, b.spare, advance(b.factor, _at(a, 0) * GENES))


@jit(inline=True)
def cholesky(b: Any, p: int) -> Any:
    """Replace the triangle in `factor` by its factor L, and return its trace."""
    q = p - b.absorbed
    trace = eliminate_levels(b, b.levels, q)
    for a in range(q):
        if stopped(b):
            break
        for c in range(a + 1):
            whole = entry = get(b.factor, _at(a, c))
            for m in range(c):
                entry -= get(b.factor, _at(a, m)) * get(b.factor, _at(c, m))
            if c < a:
                put(b.factor, _at(a, c), entry * get(b.factor, _at(c, c)))
            else:
                whole = before_elimination(b, b.levels, a, whole)
                # A pivot vanishes as a group's rate goes to zero.
                put(b.factor, _at(a, a), 1.0 / sqrt(maximum(entry, 1e-14 * whole + 1e-100)))
                trace += whole
    return trace


@jit(shared=True)
def solve(b: Any, p: int, whole: Any) -> Any:
    """Solve L L' z = `whole` in place; return z' L L' z."""
    q, vector = p - b.absorbed, advance(whole, b.absorbed * GENES)
    squares = solve_forward(b, b.levels, q, whole)
    for a in range(q):
        z = get(vector, a)
        for m in range(a):
            z -= get(b.factor, _at(a, m)) * get(vector, m)
        z *= get(b.factor, _at(a, a))
        put(vector, a, z)
        squares += z * z
    for a in range(q - 1, -1, -1):
        z = get(vector, a)
        for m in range(a + 1, q):
            z -= get(b.factor, _at(m, a)) * get(vector, m)
        put(vector, a, z * get(b.factor, _at(a, a)))
    solve_backward(b, b.levels, q, whole)
    return squares


@jit(inline=True)
def subtract_from(b: Any, p: int, row: Any) -> None:
    """Replace `vector` by the row less it."""
    for a in range(p):
        put(b.vector, a, (row[a - b.absorbed] if a >= b.absorbed else 0.0) - get(b.vector, a))
    add_levels(b, b.levels, row)


@jit(shared=True)
def half_log_determinant(b: Any, p: int) -> Any:
    """Of L L'."""
    total, product, q = log_diagonal(b, b.levels), every(1.0), p - b.absorbed
    for a in range(q):
        product *= get(b.factor, _at(a, a))
        if a % 8 == 7 or a == q - 1:
            total -= log(product)
            product = every(1.0)
    return total


@jit(inline=True)
def squared_length(b: Any, first: int, p: int) -> Any:
    """Of the dense coefficients from `first` on, in units of their standard errors."""
    squares, q = every(0.0), p - b.absorbed
    for a in range(max(first - b.absorbed, 0), q):
        z = get(b.beta, b.absorbed + a) / get(b.factor, _at(a, a))
        for m in range(a + 1, q):
            z += get(b.factor, _at(m, a)) * get(b.beta, b.absorbed + m)
        squares += z * z
    return squares


@jit(shared=True)
def invert(b: Any, p: int) -> None:
    """Replace L by its inverse, for `variance_of`."""
    for a in range(p - b.absorbed):
        if stopped(b):
            break
        for c in range(a):
            entry = every(0.0)
            for m in range(c, a):
                entry -= get(b.factor, _at(a, m)) * get(b.factor, _at(m, c))
            put(b.factor, _at(a, c), entry * get(b.factor, _at(a, a)))


@jit(inline=True)
def variance_of(b: Any, row: Any, first: int, p: int) -> Any:
    """Of row' beta, under the first `p` columns less that under the `first` alone.

    It may overwrite `vector`.
    """
    q = 0 if stopped(b) else p - b.absorbed
    squares = sweep_levels(b, b.levels, row, q) * (0.0 if first else 1.0)
    for a in range(max(first - b.absorbed, 0), q):
        z = every(0.0)
        for m in range(a + 1):
            z += swept(b, b.levels, row, m) * get(b.factor, _at(a, m))
        squares += z * z
    return squares
