from wilks._compiled.arena cimport Arena

cdef enum:
    BLOCK = 64  # subjects at a time
    N_MOMENTS = 3


cdef class Projection:
    cdef Arena memory
    cdef const double[::1] null_moves, moves
    cdef Py_ssize_t q, q0, count
    cdef double fourth, work_done
    cdef double* information
    cdef double* cross
    cdef double* root
    cdef double* tangent
    cdef double* scatter
    cdef double* total
    cdef double* weighted
    cdef double* white
    cdef double* work

    cdef void clear(self) noexcept nogil
    cdef int factorise(self) except -1 nogil
    cdef void solve(self, const double* scores, Py_ssize_t rows, double* out) noexcept nogil
    cdef int add(self, const double* scores, Py_ssize_t rows) except -1 nogil
    cdef void finish(self, double* moments) noexcept nogil
