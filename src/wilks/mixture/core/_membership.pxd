from wilks.mixture.core._rows cimport RowSpan


cdef class Membership:
    cdef void write_logs(
        self, const double* theta, Py_ssize_t record, Py_ssize_t k, const RowSpan* rows,
        Py_ssize_t first, Py_ssize_t n, Py_ssize_t pitch, double* out,
    ) noexcept nogil
    cdef void estimate(
        self, const double* shares, Py_ssize_t pitch, const RowSpan* rows, Py_ssize_t record,
        Py_ssize_t k, double* out,
    ) noexcept nogil
