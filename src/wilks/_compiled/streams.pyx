"""Random streams keyed by (seed, index), so that no result depends on who computes it.

The bits come from Doty-Humphrey's SFC64, held in a plain struct because NumPy's generators
cannot be seeded without the GIL. The variates come from NumPy.
"""

from libc.stdint cimport int64_t

import numpy as np


cdef extern from "numpy/random/distributions.h" nogil:
    void random_standard_normal_fill(bitgen_t*, Py_ssize_t, double*)
    double random_standard_gamma(bitgen_t*, double)
    int64_t random_poisson(bitgen_t*, double)


cdef uint64_t next_bits(void* state) noexcept nogil:
    cdef Stream* stream = <Stream*>state
    cdef uint64_t bits = stream.a + stream.b + stream.counter
    stream.counter += 1
    stream.a = stream.b ^ (stream.b >> 11)
    stream.b = stream.c + (stream.c << 3)
    stream.c = ((stream.c << 24) | (stream.c >> 40)) + bits
    return bits


cdef uint32_t next_half(void* state) noexcept nogil:
    return <uint32_t>(next_bits(state) >> 32)


cdef double next_uniform(void* state) noexcept nogil:
    return (next_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef bitgen_t source(Stream* stream) noexcept nogil:
    return bitgen_t(stream, next_bits, next_half, next_uniform, next_bits)


cdef inline uint64_t scramble(uint64_t z) noexcept nogil:
    """SplitMix64's bijection (Steele, Lea and Flood, 2014)."""
    z += 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef void open_stream(Stream* stream, uint64_t seed, uint64_t index) noexcept nogil:
    stream.a = scramble(seed)
    stream.b = scramble(index ^ scramble(stream.a))
    stream.c = scramble(stream.b)
    stream.counter = 1
    for _ in range(12):
        next_bits(stream)


cdef double uniform(Stream* stream) noexcept nogil:
    return next_uniform(stream)


cdef double chi_square(Stream* stream, double df) noexcept nogil:
    cdef bitgen_t bits = source(stream)
    return 2.0 * random_standard_gamma(&bits, 0.5 * df)


cdef double negative_binomial(Stream* stream, double mean, double dispersion) noexcept nogil:
    """A count with variance mean + dispersion mean^2: a Poisson whose mean is a gamma."""
    cdef bitgen_t bits = source(stream)
    if dispersion > 1e-25:
        mean *= dispersion * random_standard_gamma(&bits, 1.0 / dispersion)
    return random_poisson(&bits, min(mean, 1e18))


cdef void fill_normal(Stream* stream, Py_ssize_t count, double* out) noexcept nogil:
    cdef bitgen_t bits = source(stream)
    random_standard_normal_fill(&bits, count, out)


def generator(uint64_t seed, uint64_t index):
    """Stream (seed, index) as a NumPy generator."""
    cdef Stream stream
    open_stream(&stream, seed, index)
    bits = np.random.SFC64(0)
    words = np.array([stream.a, stream.b, stream.c, stream.counter], dtype=np.uint64)
    bits.state = bits.state | {"state": {"state": words}}
    return np.random.Generator(bits)
