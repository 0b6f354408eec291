from wilks._compiled.arena cimport Arena
from wilks.covariance.dense._derivatives cimport Cell
from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._members cimport Subjects
from wilks.covariance.dense._projection cimport Projection


cdef class Side:
    cdef Arena memory
    cdef Likelihood likelihood
    cdef Projection projection
    cdef double pooled_squares, pooled_variance
    cdef double* residuals
    cdef double* duals
    cdef double* expected
    cdef double* own_duals
    cdef double* scores

    cdef void find_residuals(self, Py_ssize_t index) noexcept nogil


cdef class Scores:
    cdef Arena memory
    cdef Side null, alternative
    cdef Subjects subjects
    # Of the pattern at hand: the alternative's derivatives, the rows, and those that were not seen.
    cdef const Cell* cells
    cdef const int* heads
    cdef Py_ssize_t m, n_gaps
    cdef const Py_ssize_t* gaps
    cdef double work_done
    cdef bint singular
    cdef double* precision
    cdef double* covariance
    cdef double* work
    cdef double* pooled_slopes
    cdef double* loadings
    cdef double* own_residuals
    cdef double* steps

    cdef int measure(self, const double* null_theta, const double* theta, double* moments) except -1 nogil
    cdef int add_subjects(self, const double* null_theta, const double* theta) except -1 nogil
    cdef int add_pattern(self, Py_ssize_t index) except -1 nogil
    cdef double* cross_of(self, Side side, Py_ssize_t index) noexcept nogil
    cdef int add_information(self, Side side, Py_ssize_t index) except -1 nogil
    cdef int find_pool(self, Side side, Py_ssize_t pool) except -1 nogil
    cdef void begin_pattern(self, Side side, Py_ssize_t index) noexcept nogil
    cdef void find_scores(
        self, Side side, Py_ssize_t index, Py_ssize_t first, Py_ssize_t rows
    ) noexcept nogil
    cdef int leave_out(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t rows) except -1 nogil
    cdef bint solve_moved(self, Py_ssize_t index, const double* change, double* vector) except -1 nogil
    cdef void score(
        self, Side side, Py_ssize_t index, const double* left, const double* right, double pooled,
        double* out,
    ) noexcept nogil
