"""The part of an E-step that every family shares: from log-densities to responsibilities.

A family's kernel is a C function

    loglik = sweep(x, stride, frequency, n, d, k, theta, record, sums, scratch, options)

over `n` rows. Column c starts at x[c * stride] and can be read to a multiple of 16 rows.
Component j's parameters start at theta[j * record]. The kernel works through tiles of `TILE`
rows, keeps component j's values for a tile at scratch[j * TILE], and overwrites `sums`.
"""

from typing import Any

from numba import types

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    WIDTH,
    anywhere,
    full,
    lane_numbers,
    load_rows,
    maximum,
    store,
    total,
    where,
)
from wilks._compiled.special import LOG_2, exp2, log
from wilks.mixture.core._family import Constant

TILE = int(Constant.TILE)
PER_ROW = int(Constant.PER_ROW)
_WEIGHTED = int(Constant.WEIGHTED)

# Rows of lanes in flight at once, to hide the latency of the exponential.
_DEPTH = 2

_MEMORY, _SIZE = types.CPointer(types.float64), types.intp
SWEEP = types.float64(
    _MEMORY, _SIZE, _MEMORY, _SIZE, _SIZE, _SIZE, _MEMORY, _SIZE, _MEMORY, _MEMORY, _SIZE
)


@jit(inline=True)
def normalise(scratch: Any, pitch: int, k: int, size: int, frequency: Any, options: int) -> Any:
    """Turn a tile's log2(weight * density) into responsibilities; return its log-likelihood.

    Component j is at scratch[j * pitch].
    Responsibilities are multiplied by the rows' frequencies, and are zero past `size`. With
    `PER_ROW`, each row's log-density is left at scratch[k * pitch].
    """
    logs = full(0.0, _DEPTH)
    # Each factor lies in [1, k], so a tile's product cannot overflow and needs one logarithm.
    product = full(1.0, _DEPTH)
    for row in range(0, size, _DEPTH * WIDTH):
        # The largest term is 2^0. Trading its place with slot 0 saves one exponential.
        top = load_rows(scratch, row, WIDTH, _DEPTH)
        first = top
        owner = full(0.0, _DEPTH)
        for j in range(1, k):
            term = load_rows(scratch, j * pitch + row, WIDTH, _DEPTH)
            owner = where(term > top, j, owner)
            top = maximum(term, top)
        density, displaced = full(1.0, _DEPTH), full(1.0, _DEPTH)
        for j in range(1, k):
            term = load_rows(scratch, j * pitch + row, WIDTH, _DEPTH)
            term = exp2(where(owner == j, first, term) - top)
            density += term
            displaced = where(owner == j, term, displaced)
            store(scratch, j * pitch + row, where(owner == j, 1.0, term))
        present = lane_numbers(_DEPTH) < size - row
        count = full(1.0, _DEPTH)
        if options & _WEIGHTED:
            count = load_rows(frequency, row, WIDTH, _DEPTH)
        if options & PER_ROW or (options & _WEIGHTED and anywhere(present & ~(count == 1.0))):
            # A block of a product asks for one component at a time, whose `density` is one.
            log_density, share = top * LOG_2, where(present, count, 0.0)
            if k > 1:
                log_density, share = top * LOG_2 + log(density), share / density
            store(scratch, k * pitch + row, log_density)
            logs += where(present, count * log_density, 0.0)
        else:
            logs += where(present, top, 0.0) * LOG_2
            product *= where(present, density, 1.0)
            share = where(present, 1.0 / density, 0.0)
        store(scratch, row, displaced * share)
        for j in range(1, k):
            store(
                scratch, j * pitch + row, load_rows(scratch, j * pitch + row, WIDTH, _DEPTH) * share
            )
    return total(logs + log(product))
