from wilks._compiled.arena cimport Arena
from wilks.mixture.blocks.gaussian._shapes cimport Shapes
from wilks.mixture.core._curves cimport Curves


cdef inline bint is_noise(
    const double* matrix, const double* mean, const double* noise, Py_ssize_t d
) noexcept nogil:
    """Whether a column's variance is no more than the rounding error of its values."""
    cdef Py_ssize_t i
    for i in range(d):
        if matrix[i * d + i] < 1e3 * noise[i] + 1e-29 * mean[i] * mean[i]:
            return True
    return False


cdef inline double unseen_factor() noexcept nogil:
    """The size floor over the pooled variance, for a component that too few rows see whole."""
    return 1e-3


cdef class Bounds:
    cdef Arena memory
    cdef Shapes shapes
    cdef Py_ssize_t d
    cdef bint has_scale_floor, has_size_floor, suspended
    cdef double least_ratio
    cdef double* scale_floor
    cdef double* noise
    cdef double* factors
    cdef double* pooled
    cdef double* held  # the part of `pooled` from components that are not being fitted
    cdef double* floor
    cdef double* clipped
    cdef double* whitener
    cdef double* bases
    cdef double* values
    cdef double* work
    cdef Curves uneven  # None where the scale floor is the same everywhere
    cdef double* local_floor

    cdef bint clearly_met(self, const double* theta, Py_ssize_t k, double n) except -1 nogil
    cdef bint enforce(
        self, double* scatters, const double* sizes, const double* theta, Py_ssize_t k, double n,
        double* out,
    ) except -1 nogil
    cdef void pool(self, const double* theta, Py_ssize_t k) noexcept nogil
    cdef bint above(self, const double* matrix, const double* floor) except -1 nogil
    cdef int clip(self, double* matrix, const double* floor) except -1 nogil
    cdef bint apply_size_floor(
        self, double* scatters, const double* theta, Py_ssize_t k, double n, double* out
    ) except -1 nogil
    cdef double gain_under_floor(self, const double* scatter, const double* own) except? -1 nogil
    cdef int apply_ratio(
        self, double* scatters, const double* sizes, Py_ssize_t k, double* out
    ) except -1 nogil
    cdef double decompose(
        self, const double* matrices, Py_ssize_t step, Py_ssize_t k
    ) except? -1 nogil
    cdef int repair(self, double* theta, Py_ssize_t k) except -1 nogil
    cdef const double* floor_of(self, const double* theta, Py_ssize_t k, Py_ssize_t j) noexcept nogil
