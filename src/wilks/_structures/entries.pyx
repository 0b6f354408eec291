"""Covariance structures, each as a map from parameters to one entry and its derivatives.

Parameters are natural ones (variances, correlations), so that a boundary is a plain bound and
the derivatives keep their rank there. `forms.py` gives their starts and bounds.
"""

from libc.math cimport fabs, pow

import numpy as np

# Smaller correlations count as zero, or long series would fill with slow subnormal numbers.
cdef double NEGLIGIBLE = 1e-30


cdef inline Py_ssize_t lag(Place a, Place b) noexcept nogil:
    return a.occasion - b.occasion if a.occasion > b.occasion else b.occasion - a.occasion


cdef inline void scale_slopes(
    Slopes* slopes, Py_ssize_t first, Py_ssize_t stop, double factor
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, stop):
        slopes.value[i] *= factor


cdef inline Py_ssize_t count_of(const Slopes* slopes) noexcept nogil:
    return slopes.count if slopes else 0


cdef class Entries:
    """A structure over `m` occasions with `size` parameters. The base class is the identity."""

    def __init__(self, Py_ssize_t m, Py_ssize_t size=0, Py_ssize_t most_slopes=0):
        self.m, self.size, self.most_slopes, self.memory = m, size, most_slopes, Arena()

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        """Use the parameters from theta[first] until further notice."""
        self.theta, self.first = theta + first, first
        return 0

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        """The covariance of two rows. Its derivatives are appended to `slopes`, unless NULL."""
        return a.occasion == b.occasion

    def matrix(self, const double[::1] theta, const Py_ssize_t[::1] occasions, const double[::1] values):
        """The covariance matrix of rows at these places."""
        cdef Py_ssize_t n = occasions.shape[0], i, j
        result = np.empty((n, n))
        cdef double[:, ::1] out = result
        self.prepare(&theta[0], 0, False)
        for i in range(n):
            for j in range(i + 1):
                out[i, j] = out[j, i] = self.entry(
                    Place(occasions[i], values[i]), Place(occasions[j], values[j]), NULL
                )
        return result

    def steps(self, const double[::1] theta, const Py_ssize_t[::1] occasions, const double[::1] values):
        """Each row's entry of `matrix` with the row before it. The first is zero."""
        cdef Py_ssize_t i
        result = np.zeros(occasions.shape[0])
        cdef double[::1] out = result
        self.prepare(&theta[0], 0, False)
        for i in range(1, occasions.shape[0]):
            out[i] = self.entry(Place(occasions[i], values[i]), Place(occasions[i - 1], values[i - 1]), NULL)
        return result

    def slopes(self, const double[::1] theta, const Py_ssize_t[::1] occasions, const double[::1] values):
        """The derivatives of `matrix`, as (parameters, rows, rows)."""
        cdef Py_ssize_t n = occasions.shape[0], i, j, a
        cdef Py_ssize_t[::1] parameters = np.empty(self.most_slopes + 1, np.intp)
        cdef double[::1] sizes = np.empty(self.most_slopes + 1)
        cdef Slopes slopes = Slopes(0, &parameters[0], &sizes[0])
        result = np.zeros((self.size, n, n))
        cdef double[:, :, ::1] out = result
        self.prepare(&theta[0], 0, True)
        for i in range(n):
            for j in range(i + 1):
                slopes.count = 0
                self.entry(Place(occasions[i], values[i]), Place(occasions[j], values[j]), &slopes)
                for a in range(slopes.count):
                    out[parameters[a], i, j] += sizes[a]
                    out[parameters[a], j, i] = out[parameters[a], i, j]
        return result


cdef class Compound(Entries):
    """One correlation. A row's value is one, or what a rotation of the rows has made of that."""

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef double same = a.occasion == b.occasion
        add_slope(slopes, self.first, a.value * b.value - same)
        return same + self.theta[0] * (a.value * b.value - same)


cdef class Autoregressive(Entries):
    """rho^lag."""

    cdef double* powers

    def __init__(self, Py_ssize_t m):
        Entries.__init__(self, m, 1, 1)
        self.powers = self.memory.take(m)

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        cdef Py_ssize_t i
        cdef double power = 1.0
        for i in range(self.m):
            self.powers[i] = power
            power = power * theta[first] if fabs(power) > NEGLIGIBLE else 0.0
        return Entries.prepare(self, theta, first, slopes)

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t k = lag(a, b)
        if k:
            add_slope(slopes, self.first, k * self.powers[k - 1])
        return self.powers[k]


cdef class Exponential(Entries):
    """rho^distance. A row's value is its time, in units of the smallest gap."""

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef double distance = fabs(a.value - b.value), rho = self.theta[0], power
        if a.occasion == b.occasion:
            return 1.0
        power = pow(rho, distance - 1.0) if distance > 1.0 + 1e-6 else 1.0
        if power < NEGLIGIBLE:
            return 0.0
        add_slope(slopes, self.first, distance * power)
        return power * rho


cdef class Banded(Entries):
    """A correlation for each lag."""

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t k = lag(a, b)
        if not k:
            return 1.0
        add_slope(slopes, self.first + k - 1, 1.0)
        return self.theta[k - 1]


cdef class Antedependent(Entries):
    """The product of the correlations of the neighbouring occasions in between."""

    cdef double* before

    def __init__(self, Py_ssize_t m):
        Entries.__init__(self, m, m - 1, m - 1)
        self.before = self.memory.take(m)

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t low = min(a.occasion, b.occasion), high = low + lag(a, b), i
        cdef double product = 1.0, after = 1.0
        for i in range(low, high):
            self.before[i] = product
            product *= self.theta[i]
        for i in range(high - 1, low - 1 if slopes else high, -1):
            add_slope(slopes, self.first + i, self.before[i] * after)
            after *= self.theta[i]
        return product


cdef class Scaled(Entries):
    """A correlation structure times one variance, or a standard deviation for each occasion."""

    cdef Entries correlation
    cdef Py_ssize_t n_scales

    def __init__(self, Entries correlation, bint by_occasion):
        self.correlation, self.n_scales = correlation, correlation.m if by_occasion else 0
        size = max(self.n_scales, 1) + correlation.size
        Entries.__init__(self, correlation.m, size, 2 + correlation.most_slopes)

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        self.correlation.prepare(theta, first + max(self.n_scales, 1), slopes)
        return Entries.prepare(self, theta, first, slopes)

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t start = count_of(slopes), i = a.occasion, j = b.occasion
        cdef double correlation = self.correlation.entry(a, b, slopes)
        cdef double variance = self.theta[i] * self.theta[j] if self.n_scales else self.theta[0]
        scale_slopes(slopes, start, count_of(slopes), variance)
        if self.n_scales:
            add_slope(slopes, self.first + i, correlation * self.theta[j])
            add_slope(slopes, self.first + j, correlation * self.theta[i])
        else:
            add_slope(slopes, self.first, correlation)
        return correlation * variance


cdef class Diagonal(Entries):
    """A variance for each occasion."""

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        if a.occasion != b.occasion:
            return 0.0
        add_slope(slopes, self.first + a.occasion, 1.0)
        return self.theta[a.occasion]


cdef class Unstructured(Entries):
    """The lower triangle, by rows."""

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t i = max(a.occasion, b.occasion)
        cdef Py_ssize_t index = i * (i + 1) // 2 + min(a.occasion, b.occasion)
        add_slope(slopes, self.first + index, 1.0)
        return self.theta[index]


cdef class Tabulated(Entries):
    """Whatever a Python function gives: tabulate(theta, slopes) is (m, m, 1 or 1 + size)."""

    cdef object tabulate
    cdef const double[:, :, ::1] table

    def __init__(self, Py_ssize_t m, Py_ssize_t size, tabulate):
        Entries.__init__(self, m, size, size)
        self.tabulate = tabulate

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        with gil:
            self.table = self.tabulate(np.array(<double[:self.size]>(<double*>theta + first)), slopes)
        return Entries.prepare(self, theta, first, slopes)

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size if slopes else 0):
            add_slope(slopes, self.first + i, self.table[a.occasion, b.occasion, 1 + i])
        return self.table[a.occasion, b.occasion, 0]


cdef class Sum(Entries):
    """A weighted sum of given matrices, stored as (m, m, size)."""

    cdef const double[:, :, ::1] matrices

    def __init__(self, matrices):
        Entries.__init__(self, len(matrices), matrices.shape[2], matrices.shape[2])
        self.matrices = matrices

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0.0
        for i in range(self.size):
            add_slope(slopes, self.first + i, self.matrices[a.occasion, b.occasion, i])
            total += self.theta[i] * self.matrices[a.occasion, b.occasion, i]
        return total


cdef class Product(Entries):
    """A Kronecker product. Occasion i is level i // inner.m of the outer and i % inner.m of the inner."""

    cdef Entries outer, inner
    cdef const double[::1] outer_values, inner_values

    def __init__(self, Entries outer, outer_values, Entries inner, inner_values):
        self.outer, self.outer_values = outer, outer_values
        self.inner, self.inner_values = inner, inner_values
        Entries.__init__(
            self, outer.m * inner.m, outer.size + inner.size, outer.most_slopes + inner.most_slopes
        )

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        self.outer.prepare(theta, first, slopes)
        return self.inner.prepare(theta, first + self.outer.size, slopes)

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t m = self.inner.m, i = a.occasion // m, j = b.occasion // m
        cdef Py_ssize_t start = count_of(slopes), middle
        cdef double left, right
        left = self.outer.entry(
            Place(i, self.outer_values[i]), Place(j, self.outer_values[j]), slopes
        )
        middle, i, j = count_of(slopes), a.occasion % m, b.occasion % m
        right = self.inner.entry(
            Place(i, self.inner_values[i]), Place(j, self.inner_values[j]), slopes
        )
        scale_slopes(slopes, start, middle, right)
        scale_slopes(slopes, middle, count_of(slopes), left)
        return left * right


cdef class Blocks(Entries):
    """Independent runs of occasions, each with its own copy of one structure and its parameters."""

    cdef list owned
    cdef void** blocks  # the same objects, where no GIL is needed
    cdef const double[::1] inner_values
    cdef Py_ssize_t n_blocks

    def __init__(self, list blocks, inner_values):
        cdef Entries inner = blocks[0]
        self.owned, self.n_blocks, self.inner_values = blocks, len(blocks), inner_values
        Entries.__init__(self, self.n_blocks * inner.m, self.n_blocks * inner.size, inner.most_slopes)
        self.blocks = <void**>self.memory.take(self.n_blocks)
        for i, inner in enumerate(blocks):
            self.blocks[i] = <void*>inner

    cdef int prepare(self, const double* theta, Py_ssize_t first, bint slopes) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.n_blocks):
            (<Entries>self.blocks[i]).prepare(theta, first + i * (self.size // self.n_blocks), slopes)
        return 0

    cdef double entry(self, Place a, Place b, Slopes* slopes) noexcept nogil:
        cdef Py_ssize_t m = self.inner_values.shape[0], i = a.occasion % m, j = b.occasion % m
        if a.occasion // m != b.occasion // m:
            return 0.0
        return (<Entries>self.blocks[a.occasion // m]).entry(
            Place(i, self.inner_values[i]), Place(j, self.inner_values[j]), slopes
        )
