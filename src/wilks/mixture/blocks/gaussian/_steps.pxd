from wilks.mixture.core._family cimport Family
from wilks.mixture.blocks.gaussian._bounds cimport Bounds
from wilks.mixture.blocks.gaussian._shapes cimport Shapes


cdef class Gaussian(Family):
    cdef Shapes shapes
    cdef Bounds bounds
    cdef Py_ssize_t n_extra_sums  # for a subclass to set before `__init__`
    cdef double penalty
    cdef Py_ssize_t n_anchors
    cdef double* anchors
    cdef double* spreads
    cdef double* scatters
    cdef double* sizes
    cdef double* vector
    cdef double* precision

    cdef int force_factor(self, double* theta, Py_ssize_t k) except -1 nogil
