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
    on_stack,
    store,
    total,
    where,
)
from wilks._compiled.registers import REGISTERS
from wilks._compiled.special import LOG_2, exp2, log
from wilks.mixture.core._family import Constant

TILE = int(Constant.TILE)
PER_ROW = int(Constant.PER_ROW)
_WEIGHTED = int(Constant.WEIGHTED)

# Rows of lanes in flight at once, to hide the latency of the exponential.
_DEPTH = 16 // WIDTH
STEP = _DEPTH * WIDTH

_MEMORY, _SIZE = types.CPointer(types.float64), types.intp
SWEEP = types.float64(
    _MEMORY, _SIZE, _MEMORY, _SIZE, _SIZE, _SIZE, _MEMORY, _SIZE, _MEMORY, _MEMORY, _SIZE
)


@jit(inline=True)
def _at(memory: Any, offset: int) -> Any:
    return load_rows(memory, offset, WIDTH, _DEPTH)


@jit(inline=True)
def _exponentiate(scratch: Any, pitch: int, k: int, size: int, tops: Any, densities: Any) -> None:
    """Replace each term by 2^(term - top), for the row's largest; `densities` are their sums."""
    for row in range(0, size, STEP):
        top = _at(scratch, row)
        for j in range(1, k):
            top = maximum(_at(scratch, j * pitch + row), top)
        store(tops, row, top)
        store(densities, row, full(0.0, _DEPTH))
    for j in range(k):
        for row in range(0, size, STEP):
            term = full(1.0, _DEPTH)
            if k > 1:
                term = exp2(_at(scratch, j * pitch + row) - _at(tops, row))
            store(scratch, j * pitch + row, term)
            store(densities, row, _at(densities, row) + term)


@jit(inline=True)
def _in_steps(scratch: Any, pitch: int, k: int, size: int, frequency: Any, options: int) -> Any:
    """For few registers: each loop fits in them, and the CPU overlaps its turns."""
    tops, densities = on_stack(TILE), on_stack(TILE)
    _exponentiate(scratch, pitch, k, size, tops, densities)
    logs, places, factors = full(0.0, _DEPTH), lane_numbers(_DEPTH), tops
    if options & (PER_ROW | _WEIGHTED):
        for row in range(0, size, STEP):
            count = _at(frequency, row) if options & _WEIGHTED else full(1.0, _DEPTH)
            factor, log_density = count, _at(tops, row) * LOG_2
            if k > 1:  # A block of a product asks for one component at a time.
                factor = count / _at(densities, row)
                log_density += log(_at(densities, row))
            if options & PER_ROW:
                store(scratch, k * pitch + row, log_density)
            logs += where(places < size, count * log_density, 0.0)
            store(factors, row, where(places < size, factor, 0.0))
            places += STEP
    else:
        # Each density lies in [1, k], so a tile's product cannot overflow and needs one logarithm.
        product = full(1.0, _DEPTH)
        for row in range(0, size, STEP):
            logs += where(places < size, _at(tops, row), 0.0)
            product *= where(places < size, _at(densities, row), 1.0)
            store(factors, row, where(places < size, 1.0 / _at(densities, row), 0.0))
            places += STEP
        logs = logs * LOG_2 + log(product)
    for j in range(k):
        for row in range(0, size, STEP):
            store(scratch, j * pitch + row, _at(scratch, j * pitch + row) * _at(factors, row))
    return total(logs)


@jit(inline=True)
def _at_once(scratch: Any, pitch: int, k: int, size: int, frequency: Any, options: int) -> Any:
    """For many registers, where choosing between lanes is also nearly free."""
    logs = full(0.0, _DEPTH)
    # Each factor lies in [1, k], so a tile's product cannot overflow and needs one logarithm.
    product = full(1.0, _DEPTH)
    for row in range(0, size, STEP):
        # The largest term is 2^0. Trading its place with slot 0 saves one exponential.
        top = _at(scratch, row)
        first = top
        owner = full(0.0, _DEPTH)
        for j in range(1, k):
            term = _at(scratch, j * pitch + row)
            owner = where(term > top, j, owner)
            top = maximum(term, top)
        density, displaced = full(1.0, _DEPTH), full(1.0, _DEPTH)
        for j in range(1, k):
            term = _at(scratch, j * pitch + row)
            term = exp2(where(owner == j, first, term) - top)
            density += term
            displaced = where(owner == j, term, displaced)
            store(scratch, j * pitch + row, where(owner == j, 1.0, term))
        present = lane_numbers(_DEPTH) < size - row
        count = full(1.0, _DEPTH)
        if options & _WEIGHTED:
            count = _at(frequency, row)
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
            store(scratch, j * pitch + row, _at(scratch, j * pitch + row) * share)
    return total(logs + log(product))


@jit(inline=True)
def _by_count(scratch: Any, pitch: int, k: int, size: int, frequency: Any, options: int) -> Any:
    if k == 2:  # The exponential that is saved is then one of two.
        return _at_once(scratch, pitch, 2, size, frequency, options)
    return _in_steps(scratch, pitch, k, size, frequency, options)


_normalise = _at_once if REGISTERS >= 32 else _by_count


@jit(inline=True)
def normalise(scratch: Any, pitch: int, k: int, size: int, frequency: Any, options: int) -> Any:
    """Turn a tile's log2(weight * density) into responsibilities; return its log-likelihood.

    Component j is at scratch[j * pitch].
    Responsibilities are multiplied by the rows' frequencies, and are zero past `size`, to a
    multiple of 16 rows. With `PER_ROW`, each row's log-density is left at scratch[k * pitch].
    """
    return _normalise(scratch, pitch, k, size, frequency, options)
