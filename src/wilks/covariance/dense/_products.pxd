from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport multiply

cdef enum:
    # Enough for BLAS to run at full speed.
    SLAB = 256


cdef inline int multiply_in_slabs(
    const double* a, bint turn_a, const double* b, bint turn_b, Py_ssize_t rows, Py_ssize_t inner,
    Py_ssize_t columns, double factor, double* out, double* work_done,
) except -1 nogil:
    """`multiply`, a slab of `a` at a time so that Ctrl-C can stop it. Turn one factor at most."""
    cdef Py_ssize_t stored = inner if turn_a else rows, first = 0, count
    if stored <= SLAB:
        multiply(a, turn_a, b, turn_b, rows, inner, columns, factor, False, out)
        return 0
    while first < stored:
        count = min(<Py_ssize_t>SLAB, stored - first)
        if turn_a:
            multiply(
                a + first * rows, True, b + first * columns, False, rows, count, columns, factor,
                first > 0, out,
            )
        else:
            multiply(
                a + first * inner, False, b, turn_b, count, inner, columns, factor, False,
                out + first * columns,
            )
        first += count
        spend(work_done, <double>count * columns * (rows if turn_a else inner))
    return 0
