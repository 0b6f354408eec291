from wilks._compiled.arena cimport Arena


cdef class Shapes:
    cdef Arena memory
    cdef Py_ssize_t d
    cdef bint volume_varies, shape_varies, spherical, diagonal, common_axes, own_axes
    cdef bint free, equal, warm
    cdef double* matrices
    cdef double* turned
    cdef double* bases
    cdef double* values
    cdef double* pooled
    cdef double* work

    cdef void update(
        self, const double* scatters, const double* sizes, const double* theta, Py_ssize_t k,
        double* out,
    ) noexcept nogil
    cdef void share(
        self, const double* sizes, const double* theta, Py_ssize_t k, bint diagonal
    ) noexcept nogil
    cdef void turn_common_axes(self, const double* sizes, Py_ssize_t k) noexcept nogil
