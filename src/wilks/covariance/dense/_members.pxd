from wilks._compiled.arena cimport Arena
from wilks._compiled.streams cimport Stream
from wilks.covariance.dense._pattern cimport Pattern


cdef struct Roll:
    # A pattern's subjects. There are none where it pools the independent rows of other patterns.
    Py_ssize_t subjects
    Py_ssize_t free, pool  # each subject's independent rows, and the pattern that pools them
    Py_ssize_t loading, share  # offsets into the arrays of those names


cdef class Subjects:
    cdef Arena memory
    cdef const Py_ssize_t[:, ::1] table, pattern_table
    cdef const Roll* rolls
    cdef const Pattern* patterns
    cdef Py_ssize_t count
    cdef double work_done
    cdef double* loadings
    cdef double* shares
    cdef double* totals

    cdef int redraw(self, Stream* stream) except -1 nogil
