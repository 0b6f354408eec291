"""Gaussian mixtures for others' Numba functions. `fitter` is a `GaussianFitter`'s address."""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from wilks._compiled.jit import jit
from wilks.mixture.compiled import GaussianFitter

__all__ = ["GaussianFitter", "fit", "logpdf"]


def _imported(name: str, result: Any, *arguments: Any) -> Any:
    address = get_cython_function_address("wilks.mixture.compiled", name)
    return ctypes.CFUNCTYPE(result, ctypes.c_size_t, *arguments)(address)


_ARRAY, _SIZE = ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t
_fit = _imported("fit", ctypes.c_double, _ARRAY, _SIZE, *[_ARRAY] * 3)
_logpdf = _imported("logpdf", ctypes.c_double, _ARRAY, _SIZE, *[_ARRAY] * 4)
_size_of = _imported("size_of", _SIZE, _SIZE)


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
    loglik = _fit(fitter, rows.ctypes, len(x), weights.ctypes, means.ctypes, covariances.ctypes)
    return loglik, weights, means, covariances


@jit(cache=False)
def logpdf(fitter: int, x: Any, weights: Any, means: Any, covariances: Any) -> Any:
    """The log-density of each row; NaN if the arguments are invalid."""
    d, k = _size_of(fitter, 0), _size_of(fitter, 1)
    rows, out = _doubles(x, len(x) * d), np.full(len(x), np.nan)
    w, m, c = _doubles(weights, k), _doubles(means, k * d), _doubles(covariances, k * d * d)
    _logpdf(fitter, rows.ctypes, len(x), w.ctypes, m.ctypes, c.ctypes, out.ctypes)
    return out
