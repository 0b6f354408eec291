from wilks._compiled.arena cimport Arena
from wilks.covariance.dense._likelihood cimport Likelihood


cdef struct Step:
    # To a row from the one before. `slope` is phi's in rho, and `weight` is one over the
    # standard deviation given that row.
    double phi, slope, weight


cdef class Serial:
    cdef Arena memory
    cdef Likelihood source
    cdef readonly bint valid
    cdef const double[::1] z
    cdef const Py_ssize_t[:, ::1] pairs
    cdef Py_ssize_t k, n_structure, size
    cdef const double* theta
    cdef double least_pivot
    cdef double* lags
    cdef Step* steps
    cdef double* bases
    cdef double* shrinkers
    cdef double* small
    cdef double* forms
    cdef double* vectors
    cdef double* generators
    cdef double* pivots
    cdef double* no_change

    cdef double prepare(self, const double* theta) except? -1 nogil
    cdef double prepare_effects(self, Py_ssize_t index) noexcept nogil
    cdef const double* parameters(self, Py_ssize_t index) noexcept nogil
    cdef void add_effects_covariance(self, const double* theta, double* out) noexcept nogil
    cdef void shrink(self, Py_ssize_t index, bint turn, double* vector) noexcept nogil
    cdef void whiten(self, Py_ssize_t index, const double* vector, double* out) noexcept nogil
    cdef void find_dual(self, Py_ssize_t index, double* white) noexcept nogil
    cdef void solve(self, Py_ssize_t index, const double* vector, double* out) noexcept nogil
    cdef void add_forms(
        self, Py_ssize_t index, const double* left, const double* right, double factor, double* out
    ) noexcept nogil
    cdef void times_slope(self, Py_ssize_t index, Py_ssize_t a, const double* vector, double* out) noexcept nogil
    cdef void find_correction(self, Py_ssize_t index, Py_ssize_t j, double* left, double* right) noexcept nogil
    cdef void add_traces(self, Py_ssize_t index, Serial other, double factor, double* out) noexcept nogil
    cdef void add_products(
        self, Py_ssize_t index, Serial one, Serial other, double factor, double* out, Py_ssize_t stride
    ) noexcept nogil
    cdef bint factor_moved(self, Py_ssize_t index, const double* change) noexcept nogil
    cdef void colour(self, Py_ssize_t index, double* vector) noexcept nogil
    cdef bint solve_moved(self, Py_ssize_t index, const double* change, double* vector) noexcept nogil
