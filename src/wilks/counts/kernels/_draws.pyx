"""Simulated counts, from one keyed stream for each row."""

from libc.stdint cimport uint64_t

import numpy as np

from wilks._compiled.streams cimport Stream, negative_binomial, open_stream


def draw_counts(
    const double[:, ::1] means, const double[::1] dispersions, const double[::1] factors,
    const Py_ssize_t[::1] genes, uint64_t seed, const uint64_t[::1] keys,
):
    """Row r holds counts like those of gene genes[r], from stream (seed, keys[r])."""
    result = np.empty((genes.shape[0], means.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row, i
    cdef Stream stream
    with nogil:
        for row in range(genes.shape[0]):
            open_stream(&stream, seed, keys[row])
            for i in range(means.shape[1]):
                out[row, i] = negative_binomial(
                    &stream, means[genes[row], i], dispersions[genes[row]] * factors[i]
                )
    return result
