"""Rotating a subject's rows, and the subjects of a pattern, so that few of them are left."""

from libc.math cimport sqrt
from scipy.linalg.cython_lapack cimport dgeqr2, dorg2r

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, dot, scale

# The columns of X have unit length over the whole data, so less than this is rounding error.
cdef double NOISE = 1e-11


def rotations(const double[:, :, ::1] spanned):
    """For each pattern's columns (m, k), an orthonormal basis of ones and those that vary anywhere.

    It is the Q of Householder's QR, or None if that would leave none of the m rows over.
    """
    cdef Py_ssize_t n_patterns = spanned.shape[0], g, i, c
    cdef int m = <int>spanned.shape[1], k = 1, info
    cdef Py_ssize_t[::1] kept = np.empty(spanned.shape[2] + 1, np.intp)
    cdef double work_done = 0.0
    for c in range(spanned.shape[2]):
        kept[k] = c
        k += varies(spanned, c)
    if k >= m:
        return None
    turned = np.empty((n_patterns, k, m))
    cdef double[:, :, ::1] out = turned
    cdef double[::1] work = np.empty(2 * k)
    with nogil:
        for g in range(n_patterns):
            for c in range(k):
                for i in range(m):
                    out[g, c, i] = spanned[g, i, kept[c]] if c else 1.0
            dgeqr2(&m, &k, &out[g, 0, 0], &m, &work[0], &work[k], &info)
            dorg2r(&m, &k, &k, &out[g, 0, 0], &m, &work[0], &work[k], &info)
            spend(&work_done, 5000.0 + 20.0 * m * k * k)
    return turned.mT


cdef bint varies(const double[:, :, ::1] spanned, Py_ssize_t column) noexcept:
    """Within any pattern, as a random intercept does not."""
    cdef Py_ssize_t g, i
    cdef double low, high
    for g in range(spanned.shape[0]):
        low = high = spanned[g, 0, column]
        for i in range(spanned.shape[1]):
            low, high = min(low, spanned[g, i, column]), max(high, spanned[g, i, column])
        if high - low > 1e-12:
            return True
    return False


def compress(
    double[:, ::1] columns, Py_ssize_t m, const Py_ssize_t[::1] bounds,
    const Py_ssize_t[::1] counts, bint with_loadings=False,
):
    """The R of a QR factorisation of each pattern's subjects, by modified Gram-Schmidt.

    `columns` (which this spoils) has a subject in each column: its m rows of each column of X,
    then of y. Pattern g has subjects bounds[g] to bounds[g + 1], worth counts[g] independent ones.
    Returns each pattern's pseudo-subjects with X and in all, and the values of X and of y.
    Last, if asked for, comes each pattern's Q', of shape (pseudo-subjects, subjects).
    """
    cdef Py_ssize_t width = columns.shape[0], p = width // m - 1, n_patterns = counts.shape[0]
    cdef Py_ssize_t g, c, other, row, n, rank, with_x, stored, x_at = 0, y_at = 0
    cdef Py_ssize_t most, total = 0, tallest = 0, n_loadings = 0
    for g in range(n_patterns):
        most = min(counts[g], width)
        total, tallest = total + most, max(tallest, most)
        n_loadings += with_loadings * most * (bounds[g + 1] - bounds[g])
    sizes, x, y = np.empty((n_patterns, 2), np.intp), np.empty(total * m * p + 1), np.empty(total * m)
    cdef Py_ssize_t[:, ::1] size_view = sizes
    cdef double[::1] x_view = x, y_view = y
    cdef double[:, ::1] r = np.empty((tallest, width))
    loadings = np.zeros(n_loadings)
    cdef double[::1] loadings_view = loadings
    cdef Py_ssize_t q_at = 0
    cdef double length, work_done = 0.0
    cdef double* pivot
    cdef double[::1] floors = np.empty(width)
    floors[:] = NOISE
    with nogil:
        for g in range(n_patterns):
            n, rank, with_x = bounds[g + 1] - bounds[g], 0, 0
            # Tied responses leave rounding error that lies along an earlier pivot. As a pivot it
            # would use up a pseudo-subject, and real variation would be lost.
            for c in range(p * m, width):
                pivot = &columns[c, bounds[g]]
                floors[c] = NOISE * sqrt(dot(pivot, pivot, n))
            for c in range(width):
                pivot = &columns[c, bounds[g]]
                length = sqrt(dot(pivot, pivot, n))
                if rank == counts[g] or length <= floors[c]:
                    continue
                scale(pivot, 1.0 / length, n, pivot)
                if with_loadings:
                    copy(pivot, n, &loadings_view[q_at + rank * n])
                for other in range(width):
                    r[rank, other] = length if other == c else 0.0
                    if other > c:
                        r[rank, other] = dot(pivot, &columns[other, bounds[g]], n)
                        add_scaled(pivot, -r[rank, other], n, &columns[other, bounds[g]])
                rank += 1
                with_x += c < p * m
                spend(&work_done, 10.0 * n * (width - c))
            stored = min(with_x + m, counts[g])
            size_view[g, 0], size_view[g, 1] = with_x, stored
            q_at += with_loadings * stored * n
            for c in range(p):
                for row in range(with_x):
                    copy(&r[row, c * m], m, &x_view[x_at])
                    x_at += m
            for row in range(stored):
                for c in range(m):
                    y_view[y_at + c] = r[row, p * m + c] if row < rank else 0.0
                y_at += m
    return sizes, x[:x_at], y[:y_at], loadings[:q_at]
