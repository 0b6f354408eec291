from wilks._compiled.arena cimport Arena


cdef class Objective:
    cdef Arena memory
    cdef readonly Py_ssize_t size, p
    cdef bint restricted
    cdef double n_rows, work_done
    # The least share of a variance that the rows before it leave unexplained.
    cdef double least_pivot
    # X' V^-1 X, its whitener, and the estimate.
    cdef double* gram
    cdef double* root
    cdef double* beta
    cdef double* vector

    cdef double deviance(self, const double* theta) except? -1 nogil
    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil
    cdef bint interpolates(self) except -1 nogil
    cdef double profile(self) noexcept nogil
