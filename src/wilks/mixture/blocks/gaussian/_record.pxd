# A Gaussian component's record. After COST, FLAGS and WEIGHT come its covariance and mean, which
# are free, and then what is derived from them. The kernel reads from the mean to the whitener.

from wilks.mixture.core._family cimport WEIGHT


cdef inline double* covariance_of(const double* component) noexcept nogil:
    return <double*>component + WEIGHT + 1


cdef inline double* mean_of(const double* component, Py_ssize_t d) noexcept nogil:
    return covariance_of(component) + d * d


cdef inline double* log_constant_of(const double* component, Py_ssize_t d) noexcept nogil:
    return mean_of(component, d) + d


cdef inline double* whitener_of(const double* component, Py_ssize_t d) noexcept nogil:
    return log_constant_of(component, d) + 1


cdef inline double* log_det_of(const double* component, Py_ssize_t d) noexcept nogil:
    return whitener_of(component, d) + d * d


cdef inline double* anchor_of(const double* component, Py_ssize_t d) noexcept nogil:
    """The index of the penalty's nearest anchor."""
    return log_det_of(component, d) + 1


cdef inline Py_ssize_t record_size(Py_ssize_t d) noexcept nogil:
    return WEIGHT + 4 + d + 2 * d * d
