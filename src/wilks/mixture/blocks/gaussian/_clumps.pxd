from wilks._compiled.arena cimport Arena
from wilks.mixture.core._rows cimport Entry
from wilks.mixture.blocks.gaussian._steps cimport Gaussian


cdef class Clumps:
    cdef Gaussian family
    cdef Arena memory
    cdef Entry* entries
    cdef double* whitener
    cdef double* z
    cdef double* log_density
    cdef Py_ssize_t column, room

    cdef Py_ssize_t find(
        self, const double* base, Py_ssize_t k, double* rows, double* narrowing
    ) except -2 nogil
