from libc.stdint cimport int64_t

from wilks._compiled.arena cimport Arena


cdef inline bint is_missing(double value) noexcept nogil:
    return value > 1e65


cdef struct RowSpan:
    # Column c starts at x[c * stride]. Both it and `frequency` can be read 16 rows past the end.
    double* x
    double* frequency  # NULL where every row counts once
    Py_ssize_t n, d, stride
    double total  # the sum of the frequencies
    double* responses  # where a row is a subject, the values that its columns point into; or NULL


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    """The stride for n rows: whole cache lines, and the 16 rows more that kernels may read."""
    return (n + 7) // 8 * 8 + 16


cdef inline void copy_row(
    const RowSpan* source, Py_ssize_t i, RowSpan* out, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(source.d):
        out.x[c * out.stride + j] = source.x[c * source.stride + i]


cdef struct Entry:
    double key
    Py_ssize_t row


cdef class Rows:
    cdef RowSpan table
    cdef Py_ssize_t capacity
    cdef Arena memory
    cdef object borrowed
    cdef Py_ssize_t* slots
    cdef Py_ssize_t n_slots

    cdef bint collapse(self, const RowSpan* source, int64_t* places=*) except -1 nogil
    cdef RowSpan unweighted(self) noexcept nogil
    cdef void thin(self, const RowSpan* source) noexcept nogil


cdef int sort_entries(Entry* entries, Py_ssize_t n) except -1 nogil
cdef Rows empty_rows(Py_ssize_t capacity, Py_ssize_t d, bint weighted)
