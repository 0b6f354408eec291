# The law of the columns that a row has, and the regression of its gaps on them, in d^2 for each gap.

from libc.math cimport M_PI, log, sqrt
from libc.string cimport memset

from wilks._compiled.linalg cimport add_scaled, copy, dot, scale
from wilks.mixture.blocks.gaussian._record cimport log_constant_of, whitener_of
from wilks.mixture.core._rows cimport RowSpan, is_missing


cdef struct Gaps:
    Py_ssize_t count
    Py_ssize_t* columns  # with room for all


cdef inline Py_ssize_t find_run(
    const RowSpan* rows, Py_ssize_t d, Py_ssize_t start, Py_ssize_t stop, Gaps* gaps
) noexcept nogil:
    """List the gaps of row `start`, and return the first row that has others."""
    cdef Py_ssize_t a, row
    gaps.count = 0
    for a in range(d):
        if is_missing(rows.x[a * rows.stride + start]):
            gaps.columns[gaps.count] = a
            gaps.count += 1
    for row in range(start + 1, stop):
        for a in range(d):
            if is_missing(rows.x[a * rows.stride + row]) != is_missing(rows.x[a * rows.stride + start]):
                return row
    return stop


cdef inline void marginalise(
    double* component, Py_ssize_t d, const Gaps* gaps, double* slopes, double* residual, double* work
) noexcept nogil:
    """Make a prepared component's whitener and constant those of the other columns.

    Row t of `slopes` (count, d) regresses gap t on them, and `residual` (d, d) is the covariance
    that is left. Plane rotations gather each gap's column of the whitener into one row, which is
    taken out. Those rows are a triangular system for the gaps. `work` has d * d entries.
    """
    cdef Py_ssize_t h = gaps.count, t, u, a, b, i
    cdef double* whitener = whitener_of(component, d)
    cdef double* taken
    cdef double* row
    cdef double cosine, sine, value, inverse
    for t in range(h):
        a, taken = gaps.columns[t], slopes + t * d
        copy(whitener + a * d, d, taken)
        memset(whitener + a * d, 0, d * sizeof(double))
        for i in range(a + 1, d):
            row = whitener + i * d
            if not row[a]:
                continue
            inverse = 1.0 / sqrt(taken[a] * taken[a] + row[a] * row[a])
            cosine, sine = taken[a] * inverse, row[a] * inverse
            for b in range(i + 1):
                value = taken[b]
                taken[b], row[b] = cosine * value + sine * row[b], cosine * row[b] - sine * value
            row[a] = 0.0
        log_constant_of(component, d)[0] += 0.5 * log(2.0 * M_PI) - log(taken[a])
    memset(residual, 0, d * d * sizeof(double))
    for t in range(h - 1, -1, -1):
        a, taken, row = gaps.columns[t], slopes + t * d, work + t * h
        memset(row, 0, h * sizeof(double))
        row[t] = 1.0 / taken[a]
        scale(taken, -row[t], d, taken)
        taken[a] = 0.0
        for u in range(t + 1, h):
            value, taken[gaps.columns[u]] = taken[gaps.columns[u]], 0.0
            add_scaled(slopes + u * d, value, d, taken)
            add_scaled(work + u * h, value, h, row)
        for u in range(t, h):
            b = gaps.columns[u]
            residual[a * d + b] = residual[b * d + a] = dot(row, work + u * h, h)


cdef inline void regress(
    const Gaps* gaps, const double* slopes, Py_ssize_t d, double* vector
) noexcept nogil:
    """Replace the entries at the gaps by their regression on the others."""
    cdef Py_ssize_t t
    for t in range(gaps.count):
        vector[gaps.columns[t]] = dot(slopes + t * d, vector, d)


cdef inline void regress_squares(
    const Gaps* gaps, const double* slopes, Py_ssize_t d, double* squares, double* work
) noexcept nogil:
    """`regress` both sides of a symmetric matrix. `work` has d entries."""
    cdef Py_ssize_t t, a, b
    for t in range(gaps.count):
        memset(work, 0, d * sizeof(double))
        for b in range(d):
            add_scaled(squares + b * d, slopes[t * d + b], d, work)
        regress(gaps, slopes, d, work)
        a = gaps.columns[t]
        for b in range(d):
            squares[a * d + b] = squares[b * d + a] = work[b]
