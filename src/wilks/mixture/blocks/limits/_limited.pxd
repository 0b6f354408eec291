from wilks.mixture.core._family cimport Family
from wilks.mixture.core._rows cimport is_missing

cdef enum Place:
    LOW = 0  # these two index a column's ends
    HIGH = 1
    ABSENT = 2
    INSIDE = 3


cdef inline int place_of(double value, const double* ends) noexcept nogil:
    if ends[<int>LOW] < value < ends[<int>HIGH]:
        return ABSENT if is_missing(value) else INSIDE
    return ABSENT if is_missing(value) else value >= ends[<int>HIGH]


cdef class Limited(Family):
    cdef Family inner
    cdef readonly Family starter
    cdef const double[:, ::1] ends, cuts

    cdef int wrap(self, Family inner, Family starter, ends, cuts) except -1
