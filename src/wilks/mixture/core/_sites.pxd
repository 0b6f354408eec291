from wilks._compiled.arena cimport Arena
from wilks.mixture.core._family cimport Family
from wilks.mixture.core._rows cimport Table


cdef struct Site:
    Table rows
    double offset  # added to the objective on these rows, it gives that of the whole mixture
    Py_ssize_t k
    char* members  # whether each component of the base belongs


cdef class Sites:
    cdef Family family
    cdef Arena memory, storage
    cdef Table whole
    cdef Py_ssize_t k, n_rows, room, used
    cdef const Site* visited
    cdef Site* sites
    cdef const Site** site_of
    cdef double* base
    cdef double* spare
    cdef double* overlaps
    cdef double* shares
    cdef double* weights
    cdef double* free

    cdef int survey(self, const double* base, Py_ssize_t k, double objective) except -1 nogil
    cdef int measure_overlaps(self) except -1 nogil
    cdef bint gather(self, Site* site) noexcept nogil
    cdef const Site* locate(self, Py_ssize_t parent, double* start) noexcept nogil
    cdef void narrow(self, const Site* site, double* theta) noexcept nogil
    cdef void widen(self, const Site* site, const double* theta, double* out) noexcept nogil
    cdef int reset(self) except -1 nogil
    cdef int visit(self, const Site* site) except -1 nogil
