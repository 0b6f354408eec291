from wilks._compiled.arena cimport Arena
from wilks.mixture.core._family cimport SINGULAR, Family, flagged
from wilks.mixture.core._neighbourhoods cimport Neighbourhood


cdef struct Run:
    Py_ssize_t k, n_iter
    const Neighbourhood* neighbourhood  # if it fits only part of the mixture
    double* best  # the best feasible iterate so far
    double loglik, objective  # at `best`
    double* current
    double* following  # the EM step from `current`, not yet evaluated
    double value  # the objective at `current`
    double gain  # by how much the last cycle changed `value`
    double step_limit
    int idle_cycles
    Py_ssize_t n_merged  # the starts that this run stands for
    bint converged


cdef inline bint is_singular(const Run* run, Py_ssize_t record) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(run.k):
        if flagged(run.best + j * record, SINGULAR):
            return True
    return False


cdef inline bint has_no_maximum(Family family, const Run* run) noexcept nogil:
    """Whether a run has collapsed onto the few rows that missing values leave."""
    return family.incomplete and is_singular(run, family.record)


cdef class EM:
    cdef Family family
    cdef Arena memory
    cdef double* spare
    cdef double* leap
    cdef double* landing
    cdef double* information
    cdef const Py_ssize_t[::1] free, written  # places in a record

    cdef int equip(self, Run* run) except -1
    cdef int begin(self, Run* run, Py_ssize_t k, bint feasible) except -1 nogil
    cdef int climb(self, Run* run, Py_ssize_t max_iter, double tolerance) except -1 nogil
    cdef void keep(self, const double* theta, Run* run) noexcept nogil
    cdef double evaluate(self, Run* run, double* theta, double* image) except? -1 nogil
    cdef int reassess(self, Run* run) except -1 nogil
    cdef int step(self, Run* run) except -1 nogil
    cdef bint coincide(self, const Run* a, const Run* b, double limit) noexcept nogil
    cdef double extrapolate(self, Run* run) except? -1 nogil
