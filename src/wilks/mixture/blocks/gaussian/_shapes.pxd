from wilks._compiled.arena cimport Arena
from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport whitened_trace


cdef class Shapes:
    cdef Arena memory
    cdef Py_ssize_t d
    cdef bint volume_varies, shape_varies, spherical, diagonal, common_axes, own_axes
    cdef bint free, equal, warm
    cdef double work_done
    cdef double* matrices
    cdef double* turned
    cdef double* bases
    cdef double* values
    cdef double* volumes
    cdef double* pooled
    cdef double* work

    cdef int update(
        self, const double* scatters, const double* sizes, const double* theta, Py_ssize_t k,
        double* out,
    ) except -1 nogil


cdef inline int spend_on_matrix(Shapes shapes, Py_ssize_t d) except -1 nogil:
    """Count the work of one factorisation, so that a wide M-step can be interrupted."""
    if d > 16:
        spend(&shapes.work_done, 10.0 * d * (1 if shapes.diagonal else d * d))
    return 0


cdef inline double relative_trace(
    const double* whitener, const double* matrix, Py_ssize_t d, bint diagonal
) noexcept nogil:
    """`whitened_trace`, where `diagonal` promises that the whitener is."""
    cdef Py_ssize_t i
    cdef double trace = 0.0
    if not diagonal:
        return whitened_trace(whitener, matrix, d, False)
    for i in range(d):
        trace += whitener[i * d + i] * matrix[i * d + i] * whitener[i * d + i]
    return trace
