# cython: language_level=3
"""A package that is not wilks, calling it from Cython without the GIL."""

from wilks.mixture.compiled cimport fit, logpdf

import numpy as np

from wilks.mixture.compiled import GaussianFitter


def fit_two(const double[:, ::1] x):
    cdef Py_ssize_t n = x.shape[0], d = x.shape[1]
    fitter = GaussianFitter(d, 2, n)
    cdef void* address = <void*><size_t>fitter.address
    cdef double[::1] weights = np.empty(2), means = np.empty(2 * d), out = np.empty(n)
    cdef double[::1] covariances = np.empty(2 * d * d)
    cdef double loglik, again
    with nogil:
        loglik = fit(address, &x[0, 0], n, &weights[0], &means[0], &covariances[0])
        again = logpdf(address, &x[0, 0], n, &weights[0], &means[0], &covariances[0], &out[0])
    return loglik, again
