from wilks.covariance.dense._derivatives cimport Derivatives
from wilks._structures.entries cimport Entries, Slopes
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.fitting._objective cimport Objective

cdef enum:
    # Longer chains with few subjects use the average information, which avoids cubic work.
    LONGEST_FOR_EXPECTED = 64


cdef inline double worth_of(const Pattern* pattern, double leverage) noexcept nogil:
    """The subjects' worth of data that a pattern has left, if the mean takes this many rows."""
    return max(pattern.n - leverage / pattern.m, 1e-3 * pattern.n)


cdef void sum_precisions(
    const Pattern* chain, const double* whitener, double* work, double* out
) noexcept nogil


cdef class Likelihood(Objective):
    cdef object borrowed
    cdef Entries structure
    cdef const Pattern* patterns
    cdef const Py_ssize_t* groups
    cdef const Py_ssize_t* occasions
    cdef const double* values
    cdef const double* kernels  # NULL where they are to be made from `z`
    cdef const double[::1] z
    cdef const Py_ssize_t[:, ::1] pairs
    cdef double* made_kernel
    cdef Py_ssize_t n_columns
    cdef const double* x
    cdef double* y
    cdef Py_ssize_t n_patterns, width, per_group, n_random, prepared, n_values, n_squares
    # A variance below `small` counts as that in `least_pivot`.
    cdef double small, typical_variance
    cdef double* variances
    cdef double* whiteners
    cdef double* white_x
    cdef double* white_y
    cdef double* squares
    cdef double* stacked
    cdef double* dual
    cdef double* worth
    cdef Slopes slopes
    cdef Derivatives derivatives

    cdef int fill(
        self, const double* theta, Py_ssize_t index, double* matrix
    ) except -1 nogil
    cdef double remove_gaps(
        self, Py_ssize_t index, double* white_x, double* white_y
    ) except? -1 nogil
    cdef double find_duals(self, const Pattern* pattern, const double* white_x) except? -1 nogil
