"""Gaussian mixtures for others' Numba functions. `fitter` is a `GaussianFitter`'s address."""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from wilks._compiled.jit import jit
from wilks.mixture.compiled import GaussianFitter

__all__ = ["GaussianFitter", "fit", "logpdf"]


def _imported(name: str, result: Any, n_arguments: int) -> Any:
    address = get_cython_function_address("wilks.mixture.compiled", name)
    return ctypes.CFUNCTYPE(result, *[ctypes.c_size_t] * n_arguments)(address)


_fit, _logpdf = _imported("fit", ctypes.c_double, 6), _imported("logpdf", ctypes.c_double, 7)
_size_of = _imported("size_of", ctypes.c_ssize_t, 2)


@jit(helper=True)
def _doubles(array: Any, size: int) -> Any:
    if array.size != size:
        raise ValueError("An array's size does not match the fitter's d and k.")
    return array.astype(np.float64).copy()


@jit(cache=False)
def fit(fitter: int, x: Any) -> tuple[float, Any, Any, Any]:
    """The log-likelihood, weights, means and covariances of rows `x`; NaN if the fit fails."""
    d, k = _size_of(fitter, 0), _size_of(fitter, 1)
    rows, weights = _doubles(x, len(x) * d), np.full(k, np.nan)
    means, covariances = np.full((k, d), np.nan), np.full((k, d, d), np.nan)
    loglik = _fit(
        fitter,
        rows.ctypes.data,
        len(x),
        weights.ctypes.data,
        means.ctypes.data,
        covariances.ctypes.data,
    )
    # An address does not keep an array alive; this use does.
    return loglik + 0 * rows.size, weights, means, covariances


@jit(cache=False)
def logpdf(fitter: int, x: Any, weights: Any, means: Any, covariances: Any) -> Any:
    """The log-density of each row; NaN if the arguments are invalid."""
    d, k = _size_of(fitter, 0), _size_of(fitter, 1)
    rows, w, m, c = (
        _doubles(x, len(x) * d),
        _doubles(weights, k),
        _doubles(means, k * d),
        _doubles(covariances, k * d * d),
    )
    out = np.full(len(x), np.nan)
    _logpdf(
        fitter,
        rows.ctypes.data,
        len(x),
        w.ctypes.data,
        m.ctypes.data,
        c.ctypes.data,
        out.ctypes.data,
    )
    return out[: len(rows) + 0 * (w.size + m.size + c.size)]
