from wilks.covariance.dense._derivatives cimport Derivatives
from wilks.covariance.dense._likelihood cimport Likelihood


cdef struct Series:
    # A `pattern` of the source. Its pseudo-subjects are its stratum's from `slot` on.
    Py_ssize_t pattern, slot, n_gaps
    Py_ssize_t gap, basis, square  # offsets into the gaps, their bases, and their (n_gaps, n_gaps) blocks


cdef class Gapped(Likelihood):
    cdef Likelihood source
    cdef const Py_ssize_t[:, ::1] table
    cdef const Py_ssize_t[::1] bounds, places, gaps
    cdef const Series* series
    cdef bint by_pattern
    cdef bint averaged
    cdef double* theta
    cdef double* bases  # orthonormal rows, one for each gap
    cdef double* gap_covariances  # given the rows that were seen
    cdef double* columns
    cdef double* small_squares
    cdef double* weights  # of each series, in `sandwich`
    cdef double* precision
    cdef double* kept
    cdef double* lost_traces

    cdef void spread(self, const Series* series, const double* values, Py_ssize_t count, Py_ssize_t m, double* out) noexcept nogil
    cdef int project(self, Py_ssize_t stratum, double* whitened, Py_ssize_t count) except -1 nogil
    cdef int begin_stratum(self, Py_ssize_t stratum) except -1 nogil
    cdef int weigh(self, Py_ssize_t stratum, double factor) except -1 nogil
    cdef const double* sandwich(self, Py_ssize_t stratum, Derivatives derivatives, Py_ssize_t parameter) except NULL nogil
    cdef void allow_for_mean(self, Py_ssize_t stratum) noexcept nogil
    cdef int add_expected(self, Py_ssize_t stratum, double* information) except -1 nogil
