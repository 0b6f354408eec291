from libc.stdint cimport uint32_t, uint64_t


cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void*) noexcept nogil
        uint32_t (*next_uint32)(void*) noexcept nogil
        double (*next_double)(void*) noexcept nogil
        uint64_t (*next_raw)(void*) noexcept nogil


cdef struct Stream:
    uint64_t a, b, c, counter


cdef void open_stream(Stream* stream, uint64_t seed, uint64_t index) noexcept nogil
cdef bitgen_t source(Stream* stream) noexcept nogil
cdef double uniform(Stream* stream) noexcept nogil
cdef double chi_square(Stream* stream, double df) noexcept nogil
cdef double negative_binomial(Stream* stream, double mean, double dispersion) noexcept nogil
cdef void fill_normal(Stream* stream, Py_ssize_t count, double* out) noexcept nogil
