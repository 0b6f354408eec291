from wilks._compiled.arena cimport Arena
from wilks.mixture.core._family cimport Family, Label
from wilks.mixture.core._rows cimport RowSpan


cdef struct Neighbourhood:
    RowSpan rows
    Label label
    double offset  # added to the objective on these rows, it gives that of the whole mixture
    Py_ssize_t k
    char* members  # whether each component of the base belongs


cdef class Neighbourhoods:
    cdef Family family
    cdef Arena memory, storage
    cdef RowSpan whole
    cdef Label whole_label
    cdef Py_ssize_t k, n_rows, room, used
    cdef const Neighbourhood* visited
    cdef Neighbourhood* neighbourhoods
    cdef const Neighbourhood** neighbourhood_of
    cdef double* base
    cdef double* spare
    cdef double* overlaps
    cdef double* shares
    cdef double* weights
    cdef double* free
    cdef double* sizes
    cdef Py_ssize_t* chosen
    cdef double negligible  # a responsibility this near to zero or one is rounded

    cdef int survey(self, const double* base, Py_ssize_t k, double objective) except -1 nogil
    cdef int measure_overlaps(self) except -1 nogil
    cdef bint gather(self, Neighbourhood* neighbourhood) noexcept nogil
    cdef const Neighbourhood* locate(self, Py_ssize_t parent, double* start) noexcept nogil
    cdef void narrow(self, const Neighbourhood* neighbourhood, double* theta) noexcept nogil
    cdef void widen(self, const Neighbourhood* neighbourhood, const double* theta, double* out) noexcept nogil
    cdef int reset(self) except -1 nogil
    cdef int visit(self, const Neighbourhood* neighbourhood) except -1 nogil
