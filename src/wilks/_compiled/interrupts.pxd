cdef inline int spend(double* work_done, double work) except -1 nogil:
    """Count work, in units of roughly 0.1 ns, and every few ms see whether to stop."""
    work_done[0] += work
    if work_done[0] > 5e7:
        work_done[0] = 0.0
        with gil:
            from wilks._compiled.threads import check_interrupt
            check_interrupt()
    return 0
