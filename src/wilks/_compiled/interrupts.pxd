# Keep this apart from `spend`: Cython takes the GIL at every exit of a function that has a Python
# variable, which would make threads queue on each call.
cdef inline int stop_if_asked() except -1 with gil:
    from wilks._compiled.threads import check_interrupt
    check_interrupt()
    return 0


cdef inline int spend(double* work_done, double work) except -1 nogil:
    """Count work, in units of roughly 0.1 ns, and every few ms see whether to stop."""
    work_done[0] += work
    if work_done[0] > 5e7:
        work_done[0] = 0.0
        stop_if_asked()
    return 0
