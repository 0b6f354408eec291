from wilks.mixture.core._em cimport EM, Run
from wilks.mixture.core._family cimport Care, Family, Starts
from wilks.mixture.core._rows cimport Rows
from wilks.mixture.core._neighbourhoods cimport Neighbourhood, Neighbourhoods


cdef class Search:
    cdef readonly Family family
    cdef Starts starts
    cdef EM em
    cdef Neighbourhoods neighbourhoods
    cdef Rows sample
    cdef Run* runs  # the survivors, best first, and one free run after them
    cdef Py_ssize_t n_runs, room, max_iter, first_passes
    cdef Py_ssize_t n_started, n_finished, n_at_optimum
    cdef double tol, loose_tol
    cdef bint screens_roughly

    cdef double* blank(self) noexcept nogil
    cdef int enter(
        self, Py_ssize_t k, bint feasible, Py_ssize_t keep, const Neighbourhood* neighbourhood=*
    ) except -1 nogil
    cdef int leave_neighbourhoods(self, Py_ssize_t keep, Py_ssize_t k) except -1 nogil
    cdef int resume(self, Run* run, Py_ssize_t k) except -1 nogil
    cdef bint find_neighbourhoods(self, const double* base, Py_ssize_t k) except -1 nogil
    cdef int climb(self, Run* run, Py_ssize_t passes, double tol) except -1 nogil
    cdef void rank(self) noexcept nogil
    cdef void merge(self) noexcept nogil
    cdef int race(self) except -1 nogil
    cdef int advance(self, Py_ssize_t keep, Py_ssize_t passes, double tol) except -1 nogil
    cdef int screen(self, const double* base, Py_ssize_t k, Py_ssize_t n_starts) except -1 nogil
    cdef void take_care(self, Care care) noexcept nogil
    cdef int polish(self) except -1 nogil
    cdef int finish(self) except -1 nogil
    cdef int refine(self, const double* theta, Py_ssize_t k) except -1 nogil
    cdef int grow(
        self, const double* base, Py_ssize_t k, Py_ssize_t n_starts, const double* given=*,
        Py_ssize_t n_given=*,
    ) except -1 nogil
    cdef int expect_rows(self, Py_ssize_t n, Py_ssize_t columns) except -1
