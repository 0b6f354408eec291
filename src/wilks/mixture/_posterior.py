"""The part of an E-step that every family shares: from log-densities to responsibilities.

A family's kernel is a C function

    loglik = sweep(x, stride, frequency, n, d, k, theta, record, sums, scratch, options)

over `n` rows. Column c starts at x[c * stride] and can be read to a multiple of 8 rows.
Component j's parameters start at theta[j * record]. The kernel works through tiles of `TILE`
rows, keeps component j's values for a tile at scratch[j * TILE], and overwrites `sums`.
"""

from typing import Any

from numba import types

from wilks._compiled.jit import jit
from wilks._compiled.lanes import WIDTH, full, lane_numbers, load, maximum, store, total, where
from wilks._compiled.special import LOG_2, exp2, log
from wilks.mixture._family import Layout

TILE = int(Layout.TILE)
PER_ROW = int(Layout.PER_ROW)
_WEIGHTED = int(Layout.WEIGHTED)

_MEMORY, _SIZE = types.CPointer(types.float64), types.intp
SWEEP = types.float64(
    _MEMORY, _SIZE, _MEMORY, _SIZE, _SIZE, _SIZE, _MEMORY, _SIZE, _MEMORY, _MEMORY, _SIZE
)


@jit(inline=True)
def normalise(scratch: Any, k: int, size: int, frequency: Any, options: int) -> Any:
    """Turn a tile's log2(weight * density) into responsibilities; return its log-likelihood.

    Responsibilities are multiplied by the rows' frequencies, and are zero past `size`. With
    `PER_ROW`, each row's log-density is left at scratch[k * TILE].
    """
    logs = full(0.0, 1)
    # Each factor lies in [1, k], so a tile's product cannot overflow and needs one logarithm.
    product = full(1.0, 1)
    for row in range(0, size, WIDTH):
        top = load(scratch, row)
        for j in range(1, k):
            top = maximum(load(scratch, j * TILE + row), top)
        density = full(0.0, 1)
        for j in range(k):
            term = exp2(load(scratch, j * TILE + row) - top)
            store(scratch, j * TILE + row, term)
            density += term
        present = lane_numbers() < size - row
        count = where(present, 1.0, 0.0)
        if options & (_WEIGHTED | PER_ROW):
            if options & _WEIGHTED:
                count = where(present, load(frequency, row), 0.0)
            log_density = top * LOG_2 + log(density)
            store(scratch, k * TILE + row, log_density)
            logs += count * log_density
        else:
            logs += (count * LOG_2) * top
            product *= where(present, density, 1.0)
        share = count / density
        for j in range(k):
            store(scratch, j * TILE + row, load(scratch, j * TILE + row) * share)
    return total(logs + log(product))
