"""The E-step of a mixture whose log-odds are linear in stored features of the rows.

    loglik = sweep(features, stride, frequency, n, p, m, slopes, pitch, sums, scratch, options)

Feature f starts at features[f * stride]. One component is the reference. For each of the m others,
log2 of its odds against that is slopes[j * pitch :] times a row's first p features, and
sums[j * pitch :] become the features' totals under its responsibilities. The result is the sum of
log(1 + all odds). `n` is a multiple of `Shape.STEP`, and p can be rounded up to `Shape.GROUP`.
"""

import functools
from typing import Any

from numba import types

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    WIDTH,
    add_bits,
    advance,
    fold_rows,
    largest_row,
    load,
    load_rows,
    maximum,
    multiply_rows,
    shift_bits,
    store,
    store_totals,
    subtract_bits,
    total,
    zeros,
)
from wilks._compiled.singles import exp2_single, log_single
from wilks._compiled.special import LOG_2, exp2, log
from wilks.mixture.blocks.natural._features import Shape
from wilks.mixture.core._posterior import TILE

_GROUP = int(Shape.GROUP)
_DEPTH = 16 // WIDTH
# The bytes of features and shares that stay in the nearest cache between a tile's two visits.
_CACHED = 28_000


@jit(inline=True)
def _write_log_odds(
    features: Any, stride: int, size: int, lanes: int, p: int, m: int, slopes: Any, pitch: int,
    out: Any, tile: int,
) -> Any:  # fmt: skip
    """Returns the largest in each lane, or zero."""
    top = zeros(features, 1)
    for row in range(0, size, _DEPTH * lanes):
        for j in range(0, m - 1, 2):  # Two components share each load.
            first = second = zeros(features, _DEPTH)
            for f in range(p):
                values = load_rows(features, f * stride + row, lanes, _DEPTH)
                first += slopes[j * pitch + f] * values
                second += slopes[(j + 1) * pitch + f] * values
            store(out, j * tile + row, first)
            store(out, (j + 1) * tile + row, second)
            top = maximum(largest_row(maximum(first, second)), top)
        if m & 1:
            last = zeros(features, _DEPTH)
            for f in range(p):
                values = load_rows(features, f * stride + row, lanes, _DEPTH)
                last += slopes[(m - 1) * pitch + f] * values
            store(out, (m - 1) * tile + row, last)
            top = maximum(largest_row(last), top)
    return top


@jit(inline=True)
def _add_sums(
    features: Any, stride: int, size: int, lanes: int, p: int, m: int, shares: Any, tile: int,
    sums: Any, pitch: int, keep: int,
) -> None:  # fmt: skip
    for f in range(0, p, _GROUP):
        group = advance(features, f * stride)
        for j in range(0, m - 1, 2):
            first = second = zeros(features, _GROUP)
            for row in range(0, size, lanes):
                values = load_rows(group, row, stride, _GROUP)
                first += load(shares, j * tile + row) * values
                second += load(shares, (j + 1) * tile + row) * values
            store_totals(sums, j * pitch + f, first, keep)
            store_totals(sums, (j + 1) * pitch + f, second, keep)
        if m & 1:
            even = odd = zeros(features, _GROUP)
            own = advance(shares, (m - 1) * tile)
            for row in range(0, size, 2 * lanes):
                even += load(own, row) * load_rows(group, row, stride, _GROUP)
                odd += load(own, row + lanes) * load_rows(group, row + lanes, stride, _GROUP)
            store_totals(sums, (m - 1) * pitch + f, even + odd, keep)


@functools.cache
def feature_sweep(single: bool) -> Any:
    """The kernel for features, frequencies, slopes and scratch in one precision."""
    memory = types.CPointer(types.float32 if single else types.float64)
    size_type, doubles = types.intp, types.CPointer(types.float64)
    signature = types.float64(
        memory, size_type, memory, size_type, size_type, size_type, memory, size_type, doubles,
        memory, size_type,
    )  # fmt: skip
    lanes, bits, back = (2 * WIDTH, 23, -23) if single else (WIDTH, 52, -52)

    @jit(signature, callback=True)
    def feature_sweep(
        features: Any, stride: int, frequency: Any, n: int, p: int, m: int, slopes: Any,
        pitch: int, sums: Any, shares: Any, weighted: int,
    ) -> float:  # fmt: skip
        tile = TILE if (p + m) * TILE * (4 if single else 8) < _CACHED else TILE // 2
        loglik, none = 0.0, zeros(features, 1)
        for first in range(0, n, tile):
            size, own = min(tile, n - first), advance(features, first)
            top = _write_log_odds(own, stride, size, lanes, p, m, slopes, pitch, shares, tile)
            shifts, logs, exponents, product = none, none, none, none + 1.0
            # Odds are cut down to 2^bits, beside which the reference is lost in rounding.
            if total(maximum(top - bits, 0.0)) > 0.0:
                for row in range(0, size, _DEPTH * lanes):
                    shift = zeros(features, _DEPTH)
                    for j in range(m):
                        shift = maximum(
                            load_rows(shares, j * tile + row, lanes, _DEPTH) - bits, shift
                        )
                    for j in range(m):
                        at = j * tile + row
                        store(shares, at, load_rows(shares, at, lanes, _DEPTH) - shift)
                    if weighted:
                        shift *= load_rows(frequency, first + row, lanes, _DEPTH)
                    shifts += fold_rows(shift, 1)
            for j in range(m):
                for at in range(j * tile, j * tile + size, _DEPTH * lanes):
                    odds = load_rows(shares, at, lanes, _DEPTH)
                    store(shares, at, exp2_single(odds) if single else exp2(odds))
            for row in range(0, size, _DEPTH * lanes):
                density = load_rows(shares, row, lanes, _DEPTH) + 1.0
                for j in range(1, m):
                    density += load_rows(shares, j * tile + row, lanes, _DEPTH)
                if weighted:
                    factor = load_rows(frequency, first + row, lanes, _DEPTH) / density
                    store(shares, m * tile + row, density)
                else:
                    # One logarithm serves the tile, if the product's exponent is kept apart.
                    factor = 1.0 / density
                    product *= multiply_rows(density)
                    exponent = shift_bits(subtract_bits(product, 1.0), back)
                    product = subtract_bits(product, shift_bits(exponent, bits))
                    exponents = add_bits(exponents, exponent)
                for j in range(m):
                    at = j * tile + row
                    store(shares, at, load_rows(shares, at, lanes, _DEPTH) * factor)
            for row in range(0, size if weighted else 0, _DEPTH * lanes):
                density = load_rows(shares, m * tile + row, lanes, _DEPTH)
                count = load_rows(frequency, first + row, lanes, _DEPTH)
                logs += fold_rows(count * (log_single(density) if single else log(density)), 1)
            _add_sums(own, stride, size, lanes, p, m, shares, tile, sums, pitch, first)
            shifts += add_bits(exponents, 2.0**bits) - 2.0**bits
            loglik += total(
                shifts * LOG_2 + logs + (log_single(product) if single else log(product))
            )
        return loglik

    return feature_sweep
