from wilks._compiled.arena cimport Arena
from wilks.mixture.core._rows cimport Entry
from wilks.mixture.blocks.univariate._steps cimport Univariate


cdef struct Interval:
    double gain, log_length
    Py_ssize_t first, last
    double price


cdef struct Range:
    double low, high, bound


cdef class Intervals:
    cdef Univariate family
    cdef Arena memory
    cdef Py_ssize_t room
    cdef Entry* entries
    cdef double* odds
    cdef double* ratios
    cdef double* counts
    cdef double* sums
    cdef double centre, least, tolerance
    cdef Range* ranges
    cdef Interval best

    cdef int sort(self) except -1 nogil
    cdef int place(self, double* theta, Py_ssize_t k, Py_ssize_t j, double tolerance) except -1 nogil
    cdef void accumulate(self, double log_length, Py_ssize_t first, Py_ssize_t last) noexcept nogil
    cdef int explore(self, double low, double high, double price) except -1 nogil
    cdef double bound(self, double low, double high, double price) except? -1 nogil
