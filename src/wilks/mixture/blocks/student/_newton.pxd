from wilks._compiled.arena cimport Arena


cdef inline double most_skew() noexcept nogil:
    """The bound on sqrt(slant' Omega slant). Data with a sharp edge would take it to infinity."""
    return 200.0


cdef class Newton:
    cdef Arena memory
    cdef Py_ssize_t d
    cdef double* precision
    cdef double* bends
    cdef double* curvature
    cdef double* whitener
    cdef double* gradient
    cdef double* change
    cdef double* outward
    cdef double* response
    cdef double* work
    cdef double* steps  # the least width of an edge in each column
    cdef double* sharper

    cdef double sharpness(self, const double* slant) noexcept nogil
    cdef double keep_within(self, const double* outward, double room) noexcept nogil
    cdef double step(self, const double* normal, const double* pulls, double* slant, double* move) noexcept nogil
    cdef bint factor(self, const double* normal, const double* pulls, const double* slant, double damping, double square) noexcept nogil
    cdef void solve(self, const double* vector, double* out) noexcept nogil
