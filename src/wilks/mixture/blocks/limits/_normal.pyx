"""Normal columns with limits.

The sums are laid out for `IncompleteGaussian`, whose M-step also guards against a component that
collapses onto the few rows that show it whole.
"""

from libc.string cimport memset

import numpy as np

from wilks._compiled.interrupts cimport spend, stop_if_asked
from wilks._compiled.linalg cimport square_lower
from wilks.mixture.blocks.gaussian._record cimport whitener_of
from wilks.mixture.blocks.limits._limited cimport Limited
from wilks.mixture.core._family cimport PER_ROW, TILE, WEIGHTED, Family
from wilks.mixture.core._rows cimport RowSpan

ctypedef double (*TileSweep)(
    const double* x, Py_ssize_t stride, const double* frequency, Py_ssize_t n, Py_ssize_t d,
    Py_ssize_t k, const double* theta, Py_ssize_t record, double* sums, Py_ssize_t n_sums,
    double* out, Py_ssize_t options, const double* limits, const Py_ssize_t* order,
    const double* precisions, double* work, Py_ssize_t* integers,
) noexcept nogil


cdef class LimitedGaussian(Limited):
    """`inner` is an `IncompleteGaussian`. Limits in one row are taken in the columns' `order`."""

    cdef TileSweep sweep_tile
    cdef const double[:, ::1] limits
    cdef const Py_ssize_t[::1] order
    cdef Py_ssize_t n_doubles, n_integers
    cdef bint diagonal

    def __init__(self, Family inner, kernel, bint diagonal, ends, cuts, order, bint has_gaps):
        cdef size_t address = kernel[0]
        inner.incomplete = has_gaps
        self.wrap(inner, inner, ends, cuts)
        self.sweep_tile, self.n_doubles, self.n_integers = <TileSweep>address, kernel[1], kernel[2]
        self.limits, self.order, self.diagonal = np.hstack([ends, cuts]), order, diagonal
        precisions = 0 if diagonal else self.capacity * self.d * self.d
        self.allocate(0, self.n_doubles + self.n_integers + precisions, inner.workers)
        self.sums, self.separable = inner.sums, inner.separable

    cdef int load(self, RowSpan rows) except -1 nogil:
        Family.load(self, rows)
        return self.inner.load(rows)

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        cdef Py_ssize_t stop = min(first + count, self.rows.n), d = self.d, j
        cdef const double* frequency = self.rows.frequency
        cdef double* work = scratch + (self.capacity + 1) * TILE
        cdef double* precisions = work + self.n_doubles + self.n_integers
        # A whole tile of wide rows would keep an interrupt waiting.
        cdef Py_ssize_t step = TILE if d < 100 or self.diagonal or options & PER_ROW else 32
        cdef double loglik = 0.0, work_done = 0.0
        memset(sums, 0, k * self.n_sums * sizeof(double))
        for j in range(0 if self.diagonal else k):
            square_lower(whitener_of(theta + j * self.record, d), d, precisions + j * d * d)
        while first < stop:
            spend(&work_done, <double>step * k * d * (1 if self.diagonal else d * d))
            loglik += self.sweep_tile(
                self.rows.x + first, self.rows.stride, frequency + first if frequency else NULL,
                min(step, stop - first), d, k, theta + self.inner.kernel_offset,
                self.record, sums, self.n_sums, scratch, options | (WEIGHTED if frequency else 0),
                &self.limits[0, 0], &self.order[0], precisions, work,
                <Py_ssize_t*>(work + self.n_doubles),
            )
            first += step
        for j in range(0 if self.diagonal else k):
            add_imputed(sums + j * self.n_sums + 1 + d, d)
        # Many short sweeps of wide rows must add up to a look for an interrupt too.
        if work_done > 1e7:
            stop_if_asked()
        return loglik


cdef void add_imputed(double* squares, Py_ssize_t d) noexcept nogil:
    """Make the imputed covariances after the `squares` symmetric, and add them to those."""
    cdef double* imputed = squares + d * (d + 1) // 2
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a):
            imputed[a * d + b] = imputed[b * d + a] = imputed[a * d + b] + imputed[b * d + a]
        for b in range(a + 1):
            squares[a * (a + 1) // 2 + b] += imputed[a * d + b]
