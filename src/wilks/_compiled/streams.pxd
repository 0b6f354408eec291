from libc.stdint cimport uint64_t


cdef struct Stream:
    uint64_t a, b, c, counter


cdef void open_stream(Stream* stream, uint64_t seed, uint64_t index) noexcept nogil
cdef double uniform(Stream* stream) noexcept nogil
cdef double chi_square(Stream* stream, double df) noexcept nogil
cdef double negative_binomial(Stream* stream, double mean, double dispersion) noexcept nogil
cdef void fill_normal(Stream* stream, Py_ssize_t count, double* out) noexcept nogil
