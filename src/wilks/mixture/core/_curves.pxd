cdef inline Py_ssize_t interval_of(const double* knots, Py_ssize_t count, double x) noexcept nogil:
    """The last of all but the final ascending knot that is at most x; or else the first."""
    cdef Py_ssize_t low = 0, span = count - 1, half
    while span > 1:
        half = span // 2
        low += half * (knots[low + half] <= x)
        span -= half
    return low


cdef class Curves:
    cdef const double[::1] knots, values
    cdef const Py_ssize_t[::1] starts

    cdef bint covers(self, Py_ssize_t curve, double x) noexcept nogil
    cdef double at(self, Py_ssize_t curve, double x) noexcept nogil
