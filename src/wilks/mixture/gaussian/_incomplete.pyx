"""The Gaussian E-step for rows with missing values (Little and Rubin, 2002, section 11.2).

Each run of rows with the same gaps goes through the usual kernel, under the marginal law of the
columns it has. Regression on those columns then completes the sums.
"""

from libc.math cimport M_PI, log
from libc.string cimport memset

from wilks._compiled.linalg cimport (
    add_scaled, congruence, copy, log_determinant, multiply, whiten_with_ridge,
)
from wilks.mixture.core._family cimport PER_ROW, TILE, WEIGHT, WEIGHTED
from wilks.mixture.core._rows cimport Table, is_missing
from wilks.mixture.gaussian._record cimport (
    covariance_of, log_constant_of, record_size, whitener_of,
)
from wilks.mixture.gaussian._steps cimport Gaussian


cdef inline bint same_gaps(const Table* rows, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(rows.d):
        if is_missing(rows.x[c * rows.stride + i]) != is_missing(rows.x[c * rows.stride + j]):
            return False
    return True


cdef class IncompleteGaussian(Gaussian):
    """It is fastest when rows with the same gaps are neighbours."""

    cdef Py_ssize_t inner_size

    def __init__(self, kernel, model, Py_ssize_t capacity, spreads, *options):
        cdef Py_ssize_t d = len(spreads)
        self.inner_size = (capacity + 1) * TILE + kernel[1]
        extra = self.inner_size + capacity * (record_size(d) + (d + 1) * (d + 2) // 2) + 4 * d * d + 2 * d
        Gaussian.__init__(self, (kernel[0], extra), model, capacity, spreads, *options)
        self.incomplete = True

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t stop = min(first + count, self.rows.n), start = first, end, j
        cdef double* inner = scratch + (self.capacity + 1) * TILE
        cdef double* marginal = inner + self.inner_size
        cdef double* partial = marginal + self.capacity * self.record
        cdef double* work = partial + self.capacity * self.n_sums
        cdef const double* frequency = self.rows.frequency
        cdef double loglik = 0.0
        memset(sums, 0, k * self.n_sums * sizeof(double))
        while start < stop:
            end = start + 1
            while end < stop and same_gaps(&self.rows, start, end):
                end += 1
            copy(theta, k * self.record, marginal)
            for j in range(k):
                self.marginalise(marginal + j * self.record, start, work)
            loglik += self.kernel(
                self.rows.x + start, self.rows.stride, frequency + start if frequency else NULL,
                end - start, self.d, k, marginal + self.kernel_offset, self.record, partial, inner,
                options | (WEIGHTED if frequency else 0),
            )
            for j in range(k + 1 if options & PER_ROW else 0):
                copy(inner + j * TILE, end - start, scratch + j * TILE + start - first)
            for j in range(0 if options & PER_ROW else k):
                self.complete(
                    marginal + j * self.record, partial + j * self.n_sums, work, sums + j * self.n_sums
                )
            start = end
        return loglik

    cdef void marginalise(self, double* component, Py_ssize_t row, double* matrix) noexcept nogil:
        """Make the whitener and constant those of the columns that `row` has."""
        cdef Py_ssize_t d = self.d, a, b, seen = d
        cdef double* whitener = whitener_of(component, d)
        copy(covariance_of(component), d * d, matrix)
        for a in range(d):
            if is_missing(self.rows.x[a * self.rows.stride + row]):
                seen -= 1
                for b in range(d):
                    matrix[a * d + b] = matrix[b * d + a] = a == b
        whiten_with_ridge(matrix, d, False, whitener)
        log_constant_of(component, d)[0] = log(component[<int>WEIGHT]) - 0.5 * (
            seen * log(2.0 * M_PI) + log_determinant(whitener, d)
        )
        for a in range(d):
            if is_missing(self.rows.x[a * self.rows.stride + row]):
                whitener[a * d + a] = 0.0

    cdef void complete(
        self, const double* component, const double* partial, double* work, double* sums
    ) noexcept nogil:
        """Add the expected sums. With B = Sigma U' U, a row's errors are B e, give or take
        Sigma - B Sigma; B ignores the missing columns."""
        cdef Py_ssize_t d = self.d, a, b
        cdef const double* whitener = whitener_of(component, d)
        cdef const double* covariance = covariance_of(component)
        cdef double* regression = work
        cdef double* squares = work + d * d
        cdef double* spare = work + 2 * d * d
        cdef double* out = sums + 1 + d
        multiply(covariance, False, whitener, True, d, d, d, 1.0, False, spare)
        multiply(spare, False, whitener, False, d, d, d, 1.0, False, regression)
        sums[0] += partial[0]
        multiply(regression, False, partial + 1, False, d, d, 1, 1.0, True, sums + 1)
        for a in range(d):
            for b in range(a + 1):
                squares[a * d + b] = squares[b * d + a] = partial[1 + d + a * (a + 1) // 2 + b]
        congruence(regression, squares, d, spare, squares)
        add_scaled(covariance, partial[0], d * d, squares)
        multiply(regression, False, covariance, False, d, d, d, -partial[0], True, squares)
        for a in range(d):
            for b in range(a if self.shapes.diagonal else 0, a + 1):
                out[0] += squares[a * d + b]
                out += 1
