from wilks._compiled.arena cimport Arena


cdef struct Table:
    # Column c starts at x[c * stride]. Both it and `frequency` can be read to a multiple of 16.
    double* x
    double* frequency  # NULL where every row counts once
    Py_ssize_t n, d, stride
    double total  # the sum of the frequencies


cdef class Rows:
    cdef Table table
    cdef Py_ssize_t capacity
    cdef Arena memory
    cdef object borrowed
    cdef Py_ssize_t* slots
    cdef Py_ssize_t n_slots

    cdef bint collapse(self, const Table* source) noexcept nogil
    cdef void thin(self, const Table* source) noexcept nogil


cdef Rows empty_rows(Py_ssize_t capacity, Py_ssize_t d, bint weighted)
