cdef class Arena:
    cdef void* newest

    cdef double* take(self, Py_ssize_t count) except NULL
