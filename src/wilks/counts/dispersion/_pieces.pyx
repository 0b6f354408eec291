"""Polynomials on even pieces of [0, 1], in powers of the position in the piece, from 0 to 1."""

import numpy as np

cdef enum:
    POWERS = 7  # enough for the product of two cubics


cdef inline Py_ssize_t find_run(
    const double[::1] places, Py_ssize_t first, Py_ssize_t pieces, Py_ssize_t* piece
) noexcept nogil:
    """The piece of the place at `first`, and where the run of places in that piece ends."""
    piece[0] = max(min(<Py_ssize_t>(places[first] * pieces), pieces - 1), 0)
    cdef double low = <double>piece[0] / pieces, high = (piece[0] + 1.0) / pieces
    cdef Py_ssize_t last = first + 1
    while last < places.shape[0] and low <= places[last] <= high:
        last += 1
    return last


def evaluate(const double[:, ::1] coefficients, const double[::1] places):
    """The polynomial with these coefficients (pieces, powers), at places that are mostly sorted."""
    result = np.zeros(places.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t pieces = coefficients.shape[0], first = 0, last, piece, power, i
    cdef double coefficient
    with nogil:
        while first < places.shape[0]:
            last = find_run(places, first, pieces, &piece)
            for power in range(coefficients.shape[1] - 1, -1, -1):
                coefficient = coefficients[piece, power]
                for i in range(first, last):
                    out[i] = out[i] * (places[i] * pieces - piece) + coefficient
            first = last
    return result


def moments(const double[::1] weights, const double[::1] places, Py_ssize_t pieces):
    """The weighted sum of each power of the position in each piece, shape (pieces, powers)."""
    result = np.zeros((pieces, POWERS))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t first = 0, last, piece, power, i
    cdef double[POWERS] sums
    cdef double position, term
    with nogil:
        while first < places.shape[0]:
            last = find_run(places, first, pieces, &piece)
            for power in range(POWERS):
                sums[power] = out[piece, power]
            for i in range(first, last):
                position, term = places[i] * pieces - piece, weights[i]
                for power in range(POWERS):
                    sums[power] += term
                    term *= position
            for power in range(POWERS):
                out[piece, power] = sums[power]
            first = last
    return result
