from wilks.mixture.core._family cimport Family
from wilks.mixture.gaussian._bounds cimport Bounds
from wilks.mixture.gaussian._shapes cimport Shapes


cdef class Gaussian(Family):
    cdef Shapes shapes
    cdef Bounds bounds
    cdef bint incomplete
    cdef double penalty
    cdef Py_ssize_t n_anchors
    cdef double* anchors
    cdef double* spreads
    cdef double* scatters
    cdef double* sizes
    cdef double* vector
    cdef double* precision

    cdef void force_factor(self, double* theta, Py_ssize_t k) noexcept nogil
