"""Workspace for compiled objects."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

cdef enum:
    LINE = 64


cdef class Arena:
    """Zeroed blocks that start on a cache line, share none, and are freed with the arena."""

    cdef double* take(self, Py_ssize_t count) except NULL:
        cdef void** block = <void**>calloc(count * sizeof(double) + 3 * LINE, 1)
        if block == NULL:
            raise MemoryError(f"Could not allocate {count * sizeof(double):,} bytes.")
        block[0] = self.newest
        self.newest = block
        return <double*>((<uintptr_t>block + sizeof(void*) + LINE) // LINE * LINE)

    def __dealloc__(self):
        cdef void* block
        while self.newest != NULL:
            block = self.newest
            self.newest = (<void**>block)[0]
            free(block)
