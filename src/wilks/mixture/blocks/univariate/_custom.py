"""Turning a user's scalar functions into a kernel; see `_interface`."""

import ctypes
import functools
import math
from typing import Any

import numba
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import get_cython_function_address

from wilks._compiled.jit import jit
from wilks.mixture.blocks.univariate._interface import DENSITY, DRAW, ESTIMATE, KERNEL, generator_of

# How a parameter is stored: as it is, as its log, or as its log odds.
REAL, POSITIVE, SCALE, PROBABILITY = range(4)
_STEP = 1e-4
_ROWS_PER_LOOK = 1024
_INTERRUPTED = -1.0
_look_for_interrupt = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_size_t))(
    get_cython_function_address("wilks.mixture.blocks.univariate._steps", "look_for_interrupt")
)


@jit(inline=True)
def _natural(stored: float, kind: int) -> float:
    if kind == REAL:
        return stored
    return 1.0 / (1.0 + math.exp(-stored)) if kind == PROBABILITY else math.exp(stored)


@jit(inline=True)
def _stored(value: float, kind: int) -> float:
    if kind == REAL:
        return value
    return math.log(max(value, 1e-300)) - (
        math.log(max(1.0 - value, 1e-16)) if kind == PROBABILITY else 0.0
    )


@functools.cache
def custom_kernel(logpdf: Any, sample: Any, estimate: Any, kinds: tuple[int, ...]) -> Any:
    """It is compiled in each process, since a cache could not see the user's code change."""
    size, scale = len(kinds), kinds.index(SCALE) if SCALE in kinds else -1
    density, draw = (jit(inline=True)(getattr(f, "py_func", f)) for f in (logpdf, sample))
    has_estimator = estimate is not None
    estimator = jit(helper=True)(getattr(estimate, "py_func", estimate) or (lambda x, w: (0.0,)))
    zeros = (0.0,) * size

    @jit(inline=True)
    def natural(p: Any) -> Any:
        values = zeros
        for a in range(size):
            values = tuple_setitem(values, a, _natural(p[a], kinds[a]))
        return values

    @jit(helper=True)
    def expected(p: Any, x: Any, v: Any, n: int, clock: Any) -> float:
        """NaN if it was interrupted."""
        values, loglik = natural(p), 0.0
        for first in range(0, n, _ROWS_PER_LOOK):
            if _look_for_interrupt(clock):
                return math.nan
            for i in range(first, min(first + _ROWS_PER_LOOK, n)):
                loglik += v[i] * density(x[i], *values) if v[i] > 1e-14 else 0.0
        return loglik if loglik > -math.inf else -math.inf

    @jit(helper=True)
    def climb(p: Any, free: Any, x: Any, v: Any, n: int, clock: Any) -> bool:
        """One guarded Newton step in each free parameter, which is enough for EM to rise.

        False if it was interrupted.
        """
        here = expected(p, x, v, n, clock)
        if math.isnan(here):
            return False
        for a in range(size):
            if not free[a]:
                continue
            old, unit = p[a], math.exp(p[scale]) if kinds[a] == REAL and scale >= 0 else 1.0
            p[a] = old + _STEP * unit
            above = expected(p, x, v, n, clock)
            p[a] = old - _STEP * unit
            below = above if math.isnan(above) else expected(p, x, v, n, clock)
            if math.isnan(below):
                return False
            slope, bend = (above - below) / (2 * _STEP), (2.0 * here - above - below) / _STEP**2
            step = unit * slope / max(bend, 0.5 * abs(slope), 1e-300)
            for _ in range(20):
                p[a] = old + step
                tried = expected(p, x, v, n, clock)
                if math.isnan(tried):
                    return False
                if tried >= here:
                    here, old = tried, p[a]
                    break
                step *= 0.4
            p[a] = old
        return True

    @jit(KERNEL, callback=True, cache=False)
    def kernel(
        operation: int, p: Any, free: Any, _: int, x: Any, __: Any,
        n: int, v: Any, low: float, high: float, bits: Any,
    ) -> float:  # fmt: skip
        values = natural(p)
        if operation == DENSITY:
            for first in range(0, n, _ROWS_PER_LOOK):
                if _look_for_interrupt(bits):
                    return _INTERRUPTED
                for i in range(first, min(first + _ROWS_PER_LOOK, n)):
                    v[i] += density(x[i], *values)
        elif operation == ESTIMATE:
            all_free = True
            for a in range(size):
                all_free &= free[a] > 0.0
            if n and has_estimator and all_free:
                found = estimator(numba.carray(x, n), numba.carray(v, n))
                for a in range(len(found)):
                    p[a] = _stored(found[a], kinds[a]) if math.isfinite(found[a]) else p[a]
            elif n and not climb(p, free, x, v, n, bits):
                return _INTERRUPTED
            if scale >= 0 and free[scale]:
                p[scale] = min(max(p[scale], low), high)
        elif operation == DRAW:
            generator = generator_of(bits)
            for i in range(n):
                x[i] = draw(generator, *values)
        return float(p[scale]) if scale >= 0 else math.nan

    return kernel
