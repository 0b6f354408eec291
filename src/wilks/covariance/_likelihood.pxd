from wilks._compiled.arena cimport Arena
from wilks.covariance._entries cimport Entries, Slopes


cdef struct Pattern:
    # `n` subjects with the same `m` rows and covariance. Rotated among themselves, they become
    # `with_x` pseudo-subjects that have a mean, and up to `m` more that are pure noise.
    Py_ssize_t m, n, with_x, stored
    Py_ssize_t row, x, y, square  # offsets into the arrays by row, of X, of y, and of (m, m) blocks


cdef struct Cell:
    # One entry of a derivative's lower triangle, in a list of those of the same parameter.
    double value
    int i, j, following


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
    cdef Py_ssize_t n_patterns, width, p, per_group, n_random, prepared
    cdef readonly Py_ssize_t size
    cdef bint restricted
    cdef double n_rows, work_done
    # The least share of a variance, or of `small`, that the rows before it leave unexplained.
    cdef double least_pivot, small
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
    cdef double* responses
    cdef Slopes slopes
    cdef Cell* cells
    cdef int* heads

    cdef int fill(
        self, const double* theta, Py_ssize_t index, double* matrix
    ) except -1 nogil
    cdef double deviance(self, const double* theta) except? -1 nogil
    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil
    cdef double trace(self, Py_ssize_t parameter, const double* matrix, Py_ssize_t m) noexcept nogil
    cdef int add_expected(self, Py_ssize_t m, double n, double* information) except -1 nogil
    cdef int add_average(
        self, const Pattern* pattern, double* information
    ) except -1 nogil
