from wilks._compiled.arena cimport Arena
from wilks.covariance.dense._derivatives cimport Derivatives
from wilks._structures.entries cimport Entries, Slopes
from wilks.covariance.dense._pattern cimport Pattern


cdef void sum_precisions(
    const Pattern* chain, const double* whitener, double* work, double* out
) noexcept nogil


cdef class Likelihood:
    cdef Arena memory
    cdef object borrowed
    cdef Entries structure
    cdef const Pattern* patterns
    cdef const Py_ssize_t* groups
    cdef const Py_ssize_t* occasions
    cdef const double* values
    cdef const double* kernels
    cdef const double* x
    cdef double* y
    cdef Py_ssize_t n_patterns, width, p, per_group, n_random, prepared, n_values, n_squares
    cdef readonly Py_ssize_t size
    cdef bint restricted
    cdef double n_rows, work_done
    # The least share of a variance, or of `small`, that the rows before it leave unexplained.
    cdef double least_pivot, small, typical_variance
    cdef double* variances
    cdef double* whiteners
    cdef double* white_x
    cdef double* white_y
    cdef double* gram
    cdef double* root
    cdef double* beta
    cdef double* vector
    cdef double* squares
    cdef double* stacked
    cdef double* dual
    cdef double* worth
    cdef Slopes slopes
    cdef Derivatives derivatives

    cdef int fill(
        self, const double* theta, Py_ssize_t index, double* matrix
    ) except -1 nogil
    cdef double deviance(self, const double* theta) except? -1 nogil
    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil
    cdef double find_duals(self, const Pattern* pattern, const double* white_x) except? -1 nogil
    cdef bint interpolates(self) noexcept nogil
