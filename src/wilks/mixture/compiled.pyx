"""Gaussian mixtures for compiled callers: Cython through compiled.pxd, Numba through `jitted`."""

from libc.math cimport NAN, fabs

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy
from wilks.mixture.core._family cimport TILE, WEIGHT
from wilks.mixture.core._rows cimport Rows, RowSpan, empty_rows
from wilks.mixture.core._search cimport Search
from wilks.mixture.blocks.gaussian._record cimport covariance_of, mean_of
from wilks.mixture.blocks.gaussian._steps cimport Gaussian

from wilks._arguments import whole_number
from wilks.mixture._settings import MAX_ITER, MOST_COMPONENTS, TOL
from wilks.mixture.data._input import MOST_COLUMNS, MOST_VALUES
from wilks.mixture.blocks.gaussian._kernels import sweep_for
from wilks.mixture.blocks.gaussian._starts import GaussianStarts
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.gaussian.models import model_code, rows_needed


cdef class GaussianFitter:
    """Workspace for `k` components in `d` columns and up to `max_rows` rows, for one thread.

    It searches as `mixture.fit` does, under the size floor, but takes the rows as unrounded and
    the columns in the order given. Keep it alive for as long as its `address` is in use.
    """

    cdef readonly Py_ssize_t d, k, max_rows
    cdef Gaussian family, evaluator
    cdef Search search
    cdef Rows rows
    cdef Arena memory
    cdef Py_ssize_t fewest_rows
    cdef Py_ssize_t[::1] n_starts
    cdef double* theta
    cdef double* centre

    def __init__(self, d, k, max_rows, covariance="VVV"):
        self.d, self.k = whole_number("d", d, 1, MOST_COLUMNS), whole_number("k", k, 1, MOST_COMPONENTS)
        self.max_rows = whole_number("max_rows", max_rows, 1, MOST_VALUES // self.d)
        block = GaussianBlock(d=self.d, model=model_code(covariance, self.d))
        self.fewest_rows = rows_needed(block.model, self.d, self.k)
        self.n_starts = np.array([block.n_starts(size, False) for size in range(self.k + 1)], np.intp)
        self.family = Gaussian(
            sweep_for(self.d), block.model, self.k, np.ones(self.d), np.zeros(self.d), True, 0, 0, None
        )
        self.evaluator = block.evaluator(self.k, False)
        starts = GaussianStarts(self.family, 0, np.arange(self.d))
        self.search = Search(self.family, starts, self.n_starts[self.k], MAX_ITER, TOL)
        self.search.expect_rows(self.max_rows, self.d)
        self.rows, self.memory = empty_rows(self.max_rows, self.d, False), Arena()
        self.theta, self.centre = self.memory.take(self.k * self.family.record), self.memory.take(self.d)

    @property
    def address(self):
        return <size_t><void*>self

    cdef bint read(self, const double* x, Py_ssize_t n, const double* centre) noexcept nogil:
        cdef RowSpan* table = &self.rows.table
        cdef Py_ssize_t i, c
        if not 0 < n <= self.max_rows:
            return False
        table.n, table.total = n, n
        for i in range(n):
            for c in range(self.d):
                if not fabs(x[i * self.d + c]) <= 1e60:
                    return False
                table.x[c * table.stride + i] = x[i * self.d + c] - centre[c]
        return True

    cdef double fit(
        self, const double* x, Py_ssize_t n, double* weights, double* means, double* covariances
    ) except? -1 nogil:
        cdef Py_ssize_t d = self.d, record = self.family.record, i, c, j
        cdef double spread
        if n < self.fewest_rows or not self.read(x, n, x):
            return NAN
        for c in range(d):
            spread = 0.0
            for i in range(n):
                spread += fabs(self.rows.table.x[c * self.rows.table.stride + i]) / n
            if not spread > 1e-60:
                return NAN
            self.family.spreads[c], self.family.bounds.noise[c] = spread, 1e-32 * spread * spread
        self.family.load(self.rows.table)
        self.search.refine(NULL, 1)
        for j in range(1, self.k):
            copy(self.search.runs[0].best, j * record, self.theta)
            self.search.grow(self.theta, j, self.n_starts[j + 1])
        for j in range(self.k):
            weights[j] = self.search.runs[0].best[j * record + WEIGHT]
            copy(covariance_of(self.search.runs[0].best + j * record), d * d, covariances + j * d * d)
            for c in range(d):
                means[j * d + c] = mean_of(self.search.runs[0].best + j * record, d)[c] + x[c]
        return self.search.runs[0].loglik

    cdef double logpdf(
        self, const double* x, Py_ssize_t n, const double* weights, const double* means,
        const double* covariances, double* out,
    ) except? -1 nogil:
        cdef Py_ssize_t d = self.d, record = self.family.record, j, i, first = 0
        cdef double total = 0.0
        for j in range(self.k):
            self.theta[j * record + WEIGHT] = weights[j]
            copy(means + j * d, d, mean_of(self.theta + j * record, d))
            copy(covariances + j * d * d, d * d, covariance_of(self.theta + j * record))
        if not (self.read(x, n, self.centre) and self.evaluator.prepare(self.theta, self.k)):
            return NAN
        self.evaluator.load(self.rows.table)
        while first < n:
            copy(self.evaluator.log_densities(self.theta, self.k, first), min(<Py_ssize_t>TILE, n - first), out + first)
            first += TILE
        for i in range(n):
            total += out[i]
        return total


cdef double fit(
    void* fitter, const double* x, Py_ssize_t n, double* weights, double* means, double* covariances
) noexcept nogil:
    cdef double loglik = NAN
    # An interrupt cannot pass through C: it is printed, and the result is NaN.
    guarded_fit(fitter, x, n, weights, means, covariances, &loglik)
    return loglik


cdef void guarded_fit(
    void* fitter, const double* x, Py_ssize_t n, double* weights, double* means,
    double* covariances, double* loglik,
) noexcept nogil:
    loglik[0] = (<GaussianFitter>fitter).fit(x, n, weights, means, covariances)


cdef double logpdf(
    void* fitter, const double* x, Py_ssize_t n, const double* weights, const double* means,
    const double* covariances, double* out,
) noexcept nogil:
    return (<GaussianFitter>fitter).logpdf(x, n, weights, means, covariances, out)


cdef Py_ssize_t size_of(void* fitter, Py_ssize_t which) noexcept nogil:
    return (<GaussianFitter>fitter).k if which else (<GaussianFitter>fitter).d
