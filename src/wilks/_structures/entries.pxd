from wilks._compiled.arena cimport Arena


cdef struct Slopes:
    # An entry's non-zero derivatives, and the parameters that they belong to.
    Py_ssize_t count
    Py_ssize_t* parameter
    double* value


cdef struct Place:
    # A row's occasion, and a number whose meaning is the structure's own.
    Py_ssize_t occasion
    double value


cdef inline void add_slope(Slopes* slopes, Py_ssize_t parameter, double value) noexcept nogil:
    if slopes and value:
        slopes.parameter[slopes.count], slopes.value[slopes.count] = parameter, value
        slopes.count += 1


cdef class Entries:
    cdef Arena memory
    cdef readonly Py_ssize_t size, most_slopes
    cdef Py_ssize_t m, first
    cdef const double* theta

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil
    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil
