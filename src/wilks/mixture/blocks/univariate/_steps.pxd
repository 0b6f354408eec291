from libc.time cimport time_t

from wilks._compiled.streams cimport Stream
from wilks.mixture.core._family cimport Family

cpdef enum Operation:
    DENSITY  # add each row's log-density to `vector`, leaving out what BASE adds
    BASE  # add the part of the log-density that depends on no parameter
    ESTIMATE  # update the free parameters from the weights in `vector`; return the log scale
    DRAW

ctypedef double (*Kernel)(
    Py_ssize_t operation, double* values, const double* free, Py_ssize_t width, double* x,
    const double* trials, Py_ssize_t n, double* vector, double low, double high, void* bits,
) except? -1 nogil
ctypedef double (*Normaliser)(
    double* logs, Py_ssize_t pitch, Py_ssize_t k, Py_ssize_t n, const double* frequency,
    Py_ssize_t options,
) noexcept nogil


cdef int look_for_interrupt(time_t* last_look) except -1 nogil
cdef double normalise_rows(
    Family family, Normaliser normalise, double* logs, Py_ssize_t pitch, Py_ssize_t k, double loglik
) except? -1 nogil


cdef class Univariate(Family):
    cdef Kernel* kernels
    cdef Normaliser normalise
    cdef const double[:, ::1] initial, free, units, lower, upper
    cdef const double[::1] weights, order
    cdef const unsigned char[::1] scaled, intervals
    cdef Py_ssize_t width, pitch, room
    cdef bint size_floor, one_base
    cdef double least_log_scale, log_ratio, log_noise
    cdef double* shares
    cdef double* bases
    cdef double* log_scales
    cdef double base_total
    cdef time_t last_look

    cdef double call(
        self, Py_ssize_t operation, Py_ssize_t j, const double* component, Py_ssize_t first,
        Py_ssize_t n, double* vector, double low=*, double high=*,
    ) except? -1 nogil
    cdef int joint_logs(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, bint with_base,
        Py_ssize_t pitch, double* out,
    ) except -1 nogil
    cdef void reset(self, Py_ssize_t j, double* out) noexcept nogil
    cdef void set_weights(self, double* theta, Py_ssize_t k) noexcept nogil
    cdef double log_size_floor(self, const double* theta, Py_ssize_t k, Py_ssize_t j) noexcept nogil
    cdef bint constrain(self, const double* theta, Py_ssize_t k, Py_ssize_t n, double* out) except -1 nogil


cdef inline double* values_of(const double* component) noexcept nogil:
    """After COST, FLAGS and WEIGHT come `width` values for each column, then the slot's number."""
    return <double*>component + 3
