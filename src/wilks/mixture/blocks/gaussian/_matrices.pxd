# Square matrices that may be `diagonal`. Only the diagonal of those is read or written, so the
# rest of a diagonal model's covariances and whiteners must be zero from the start.

from libc.math cimport sqrt

from wilks._compiled.linalg cimport add_scaled, copy, scale, whiten


cdef inline void copy_matrix(
    const double* source, Py_ssize_t d, bint diagonal, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if not diagonal:
        copy(source, d * d, out)
    for i in range(d if diagonal else 0):
        out[i * d + i] = source[i * d + i]


cdef inline void scale_matrix(
    const double* source, double factor, Py_ssize_t d, bint diagonal, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if not diagonal:
        scale(source, factor, d * d, out)
    for i in range(d if diagonal else 0):
        out[i * d + i] = factor * source[i * d + i]


cdef inline void add_matrix(
    const double* source, double factor, Py_ssize_t d, bint diagonal, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if not diagonal:
        add_scaled(source, factor, d * d, out)
    for i in range(d if diagonal else 0):
        out[i * d + i] += factor * source[i * d + i]


cdef inline bint whiten_matrix(
    const double* matrix, Py_ssize_t d, bint diagonal, double* whitener
) noexcept nogil:
    """`whiten`, which fails only where the matrix is singular to rounding error."""
    cdef Py_ssize_t i
    if not diagonal:
        return whiten(matrix, d, False, 1e-14, whitener)
    for i in range(d):
        if not 1e-305 < matrix[i * d + i] < 1e305:
            return False
        whitener[i * d + i] = sqrt(1.0 / matrix[i * d + i])
    return True
