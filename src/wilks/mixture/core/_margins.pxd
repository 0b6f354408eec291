from wilks._compiled.arena cimport Arena
from wilks.mixture.core._curves cimport Curves
from wilks.mixture.core._rows cimport Entry, RowSpan


cdef class Margins:
    cdef Arena memory
    cdef Curves places
    cdef const Py_ssize_t[::1] columns, starts
    cdef const double[::1] levels, shares
    cdef Entry* entries
    cdef bint by_rank
    cdef double work_done

    cdef int impose(self, RowSpan* table, const Py_ssize_t* labels) except -1 nogil
