"""Workspace for compiled objects."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(start, size)
    #endif
    """
    # Under AddressSanitizer, touching these bytes is an error. Otherwise it does nothing.
    void forbid "ASAN_POISON_MEMORY_REGION"(void* start, size_t size)

cdef enum:
    LINE = 64


cdef class Arena:
    """Zeroed blocks that start on a cache line, share none, and are freed with the arena."""

    cdef double* take(self, Py_ssize_t count) except NULL:
        cdef size_t size = count * sizeof(double)
        cdef void** block = <void**>calloc(size + 3 * LINE, 1)
        if block == NULL:
            raise MemoryError(f"Could not allocate {size:,} bytes.")
        block[0] = self.newest
        self.newest = block
        cdef char* start = <char*>((<uintptr_t>block + sizeof(void*) + LINE) // LINE * LINE)
        forbid(block + 1, start - <char*>(block + 1))
        forbid(start + size, <char*>block + 3 * LINE - start)
        return <double*>start

    def __dealloc__(self):
        cdef void* block
        while self.newest != NULL:
            block = self.newest
            self.newest = (<void**>block)[0]
            free(block)
