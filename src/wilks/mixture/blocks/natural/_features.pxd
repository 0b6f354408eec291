from wilks.mixture.core._family cimport Family, Label, Sweep
from wilks.mixture.core._rows cimport RowSpan

cpdef enum Shape:
    STEP = 32  # rows
    GROUP = 4  # features


cdef struct Hidden:
    Py_ssize_t column
    int place  # LOW, HIGH or ABSENT


cdef struct Table:
    # The features are 1, the columns, an indicator for each of `hidden`, and then the products.
    Py_ssize_t edition  # of the rows that it was made from
    bint usable, weighted, has_products
    Py_ssize_t n, n_padded, stride, n_hidden, n_linear, p
    Py_ssize_t n_singles  # how many of the doubles have been rounded so far
    Hidden* hidden
    double* totals
    double* mean_squares  # of each column
    double* doubles  # the frequencies, then the features
    float* singles
    RowSpan rest  # the rows that have no features
    void* block
    size_t room


cdef class Features(Family):
    cdef Table* tables
    cdef Table* table
    cdef Py_ssize_t n_columns, n_used
    cdef bint diagonal, equal, hides, single
    cdef const double[:, ::1] ends
    cdef Sweep single_kernel
    cdef double* logs  # of 1, 2 and so on

    cdef Table* turn_to(self, const RowSpan* rows, Label label, bint condensed) except NULL nogil
    cdef int build(self, const RowSpan* rows, Table* table) except -1 nogil
    cdef Py_ssize_t survey(self, const RowSpan* rows, Hidden* hidden) noexcept nogil
    cdef bint shows_all(self, const RowSpan* rows, Py_ssize_t i) noexcept nogil
    cdef void write_columns(self, const RowSpan* rows, Table* table) noexcept nogil
    cdef void divide_rows(self, const RowSpan* rows, Table* table) noexcept nogil
    cdef void write_products(self, Table* table) noexcept nogil
    cdef double sum_features(
        self, const double* slopes, Py_ssize_t m, Py_ssize_t n_used, bint single
    ) except? -1 nogil
