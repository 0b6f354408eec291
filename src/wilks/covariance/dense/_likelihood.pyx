"""The Gaussian likelihood, full or restricted, with the mean profiled out.

Subjects that share a pattern, or a chain of them, share a factorisation. They enter through a few
pseudo-subjects, so an evaluation costs no more with more of them. A pattern's covariance is its
structure's entries plus a weighted sum of `kernels`, which carry the random effects.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, copy, dot, log_determinant, multiply, scale, square_lower, whiten_any,
)
from wilks.covariance.dense._derivatives cimport record
from wilks._structures.entries cimport Place, add_slope
from wilks.covariance.dense._products cimport multiply_in_slabs

# A combination of rows is narrow, or even pinned, if it varies less than this share of its parts.
cdef double NARROW = 1e-4, PINNED = 1e-8


cdef inline bint uses_average(const Pattern* chain) noexcept nogil:
    cdef Py_ssize_t link, stored = 0
    for link in range(chain.links):
        stored += chain[link].stored
    return chain.m > LONGEST_FOR_EXPECTED and stored < chain.m


cdef void sum_precisions(
    const Pattern* chain, const double* whitener, double* work, double* out
) noexcept nogil:
    """The sum of n V^-1 over a chain: U' N U, where N counts the subjects that reach each row."""
    cdef Py_ssize_t m = chain.m, link = 0, reach = 0, i
    for i in range(m - 1, -1, -1):
        if link < chain.links and chain[link].m > i:
            reach += chain[link].n
            link += 1
        scale(whitener + i * m, sqrt(reach), m, work + i * m)
    square_lower(work, m, out)


cdef double leverage(
    Likelihood likelihood, const Pattern* pattern, const double* white_x, Py_ssize_t row
) noexcept nogil:
    """How many of a pattern's subjects the mean takes up, in one whitened row."""
    cdef Py_ssize_t p = likelihood.p, stride = pattern.with_x * pattern.m, subject, a, b
    cdef double total = 0.0, entry
    for subject in range(pattern.with_x):
        for a in range(p):
            entry = 0.0
            for b in range(a + 1):
                entry += likelihood.root[a * p + b] * white_x[b * stride + subject * pattern.m + row]
            total += entry * entry
    return total


cdef inline const double* kernel_at(
    Likelihood self, const Pattern* pattern, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Entry (i, j) of each kernel, valid until the next call."""
    cdef Py_ssize_t m = pattern.m, a
    cdef const double* one
    cdef const double* other
    if self.kernels:
        return self.kernels + (pattern.square + i * m + j) * self.n_random
    for a in range(self.n_random):
        one = &self.z[pattern.row * self.n_columns + self.pairs[a, 0] * m]
        other = one + (self.pairs[a, 1] - self.pairs[a, 0]) * m
        self.made_kernel[a] = one[i] * other[j] + (one != other) * one[j] * other[i]
    return self.made_kernel


cdef class Likelihood(Objective):
    """One model on a `Layout`, using its first `p` columns of X. It has its own copy of y."""

    def __init__(self, layout, part, Entries structure, Py_ssize_t p, bint restricted):
        cdef const Py_ssize_t[:, ::1] patterns = layout.patterns
        cdef const Py_ssize_t[::1] groups = part.groups, occasions = part.occasions
        cdef const double[::1] values = part.values, kernels = part.kernels
        cdef const double[::1] x = layout.x, y = layout.y
        cdef const Pattern* pattern
        cdef Py_ssize_t m = 0, tallest = 0, n_x = 0, n_averaged = 0, n_places = 0, index
        cdef bint average = False
        self.borrowed = patterns, groups, occasions, values, kernels, x
        self.structure, self.n_random = structure, part.n_random
        self.per_group = structure.size + self.n_random
        Objective.__init__(self, self.per_group * part.n_groups, p, restricted)
        self.patterns, self.n_patterns = <const Pattern*>&patterns[0, 0], patterns.shape[0]
        self.groups, self.occasions, self.values = &groups[0], &occasions[0], &values[0]
        self.kernels = &kernels[0] if part.has_kernels else NULL
        self.z, self.pairs, self.n_columns = part.z, part.pairs, part.n_columns
        self.made_kernel, self.x, self.width = self.memory.take(self.n_random), &x[0], layout.width
        self.typical_variance = layout.models[0].study.variance
        self.small = 1e-9 * self.typical_variance
        for index in range(self.n_patterns):
            pattern = self.patterns + index
            m, n_places = max(m, pattern.m), n_places + pattern.m
            tallest = max(tallest, (pattern.stored + pattern.with_x * p) * pattern.m)
            n_x += pattern.with_x * pattern.m * p
            self.n_squares += pattern.m * pattern.m
            self.n_rows += pattern.n * pattern.m
            average = uses_average(pattern) if pattern.links else average
            n_averaged = max(n_averaged, average * pattern.stored * pattern.m)
        self.y, self.n_values = self.memory.take(y.shape[0]), y.shape[0]
        copy(&y[0], y.shape[0], self.y)
        self.white_y, self.white_x = self.memory.take(y.shape[0]), self.memory.take(n_x)
        self.whiteners, self.squares = self.memory.take(self.n_squares), self.memory.take(3 * m * m)
        self.stacked, self.dual = self.memory.take(tallest), self.memory.take(tallest)
        self.worth, self.variances = self.memory.take(m), self.memory.take(n_places)
        most_slopes = structure.most_slopes + self.n_random
        self.slopes.parameter = <Py_ssize_t*>self.memory.take(most_slopes)
        self.slopes.value = self.memory.take(most_slopes)
        self.derivatives = Derivatives(self.per_group, self.size, m, most_slopes, n_averaged)

    cdef int fill(self, const double* theta, Py_ssize_t index, double* matrix) except -1 nogil:
        """Write a pattern's covariance; or if `matrix` is NULL, record its derivatives."""
        cdef const Pattern* pattern = self.patterns + index
        cdef Py_ssize_t m = pattern.m, first = self.structure.size, i, j, a
        cdef const Py_ssize_t* occasions = self.occasions + pattern.row
        cdef const double* values = self.values + pattern.row
        cdef const double* kernel
        cdef Slopes* slopes = NULL if matrix else &self.slopes
        cdef double entry
        theta += self.groups[index] * self.per_group
        if self.prepared != self.groups[index]:
            self.prepared = self.groups[index]
            self.structure.prepare(theta, 0, matrix == NULL)
        if not matrix:
            self.derivatives.clear(m)
        for i in range(m):
            for j in range(i + 1):
                self.slopes.count, kernel = 0, kernel_at(self, pattern, i, j)
                entry = self.structure.entry(
                    Place(occasions[i], values[i]), Place(occasions[j], values[j]), slopes
                )
                for a in range(self.n_random):
                    entry += theta[first + a] * kernel[a]
                    add_slope(slopes, first + a, kernel[a])
                if matrix:
                    matrix[i * m + j] = matrix[j * m + i] = entry
                else:
                    record(self.derivatives, &self.slopes, i, j)
        return spend(&self.work_done, 1000.0 + m * m * (100.0 + m + self.p))

    cdef double deviance(self, const double* theta) except? -1 nogil:
        cdef Py_ssize_t p = self.p, index, m, i, rows
        cdef const Pattern* pattern
        cdef const Pattern* longer
        cdef double* whitener
        cdef double* white_x = self.white_x
        cdef double* white_y
        cdef double pivot, total = 0.0
        memset(self.gram, 0, p * p * sizeof(double))
        memset(self.beta, 0, p * sizeof(double))
        self.prepared, self.least_pivot = -1, 1.0
        for index in range(self.n_patterns):
            pattern = self.patterns + index
            m, whitener, white_y = pattern.m, self.whiteners + pattern.square, self.white_y + pattern.y
            if pattern.links:
                self.fill(theta, index, self.squares)
                if not whiten_any(self.squares, m, 1e-13, whitener):
                    return INFINITY
                for i in range(m):
                    self.variances[pattern.row + i] = self.squares[i * m + i]
                    pivot = 1.0 / whitener[i * m + i] ** 2 / max(self.squares[i * m + i], self.small)
                    self.least_pivot = min(self.least_pivot, pivot)
            else:
                longer = pattern - 1
                for i in range(m):
                    copy(self.whiteners + longer.square + i * longer.m, i + 1, whitener + i * m)
            multiply_in_slabs(
                self.y + pattern.y, False, whitener, True, pattern.stored, m, m, 1.0, white_y,
                &self.work_done,
            )
            # X is stored as (column, pseudo-subject, row), so a smaller model is a prefix of it.
            rows = pattern.with_x * m
            multiply_in_slabs(
                self.x + pattern.x, False, whitener, True, p * pattern.with_x, m, m, 1.0, white_x,
                &self.work_done,
            )
            total += self.remove_gaps(index, white_x, white_y)
            total += pattern.n * log_determinant(whitener, m) + dot(white_y, white_y, pattern.stored * m)
            multiply(white_x, False, white_x, True, p, rows, p, 1.0, True, self.gram)
            multiply(white_x, False, white_y, False, p, rows, 1, 1.0, True, self.beta)
            white_x += p * rows
            spend(&self.work_done, <double>rows * p * (m + p) + pattern.stored * m * m)
        return total + self.profile()

    cdef double remove_gaps(
        self, Py_ssize_t index, double* white_x, double* white_y
    ) except? -1 nogil:
        """For a subclass whose patterns have rows that were not seen. Returns the change in deviance."""
        return 0.0

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """The gradient is tr(M dV), with M = n V^-1 - sum of u u'.

        The u are V^-1 times the residuals and, for REML, the columns of X (X' V^-1 X)^(-1/2).
        """
        cdef Py_ssize_t p = self.p, q = self.size, index, link, m, a, b, first, tall
        cdef const Pattern* chain
        cdef const Pattern* pattern
        cdef const double* white_x = self.white_x
        cdef double* precision = self.squares
        cdef double* misfit
        cdef double* work
        cdef bint average
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        self.prepared = -1
        for index in range(self.n_patterns):
            chain, first = self.patterns + index, self.groups[index] * self.per_group
            if not chain.links:
                continue
            m, average = chain.m, uses_average(chain)
            misfit, work = self.squares + m * m, self.squares + 2 * m * m
            self.fill(theta, index, NULL)
            sum_precisions(chain, self.whiteners + chain.square, work, precision)
            copy(precision, m * m, misfit)
            for link in range(chain.links):
                pattern = chain + link
                self.worth[link] = self.find_duals(pattern, white_x)
                white_x += p * pattern.with_x * pattern.m
                tall = pattern.stored + self.restricted * p * pattern.with_x
                multiply_in_slabs(
                    self.dual, True, self.dual, False, pattern.m, tall, pattern.m, 1.0, work,
                    &self.work_done,
                )
                spend(&self.work_done, <double>tall * pattern.m * (pattern.m + p))
                for a in range(pattern.m):
                    add_scaled(work + a * pattern.m, -1.0, a + 1, misfit + a * m)
                if information and average:
                    self.derivatives.add_average(
                        pattern, self.whiteners + pattern.square, self.dual,
                        information + first * (q + 1),
                    )
            for a in range(self.per_group):
                gradient[first + a] += self.derivatives.trace(a, misfit)
            if information and not average:
                self.derivatives.add_expected(
                    chain, self.whiteners + chain.square, precision, self.worth,
                    information + first * (q + 1),
                )
        for a in range(q if information else 0):
            for b in range(a):
                information[b * q + a] = information[a * q + b]
        return 0

    cdef double find_duals(self, const Pattern* pattern, const double* white_x) except? -1 nogil:
        """Write a pattern's u to `dual`. Returns the subjects' worth of data that the mean leaves."""
        cdef Py_ssize_t p = self.p, m = pattern.m, rows = pattern.with_x * m, tall = pattern.stored
        cdef double* extra = self.stacked + tall * m
        cdef double worth = pattern.n
        copy(self.white_y + pattern.y, tall * m, self.stacked)
        multiply(self.beta, False, white_x, False, 1, p, rows, -1.0, True, self.stacked)
        if self.restricted:
            multiply_in_slabs(self.root, False, white_x, False, p, p, rows, 1.0, extra, &self.work_done)
            tall += p * pattern.with_x
            worth = worth_of(pattern, dot(extra, extra, p * rows))
        multiply_in_slabs(
            self.stacked, False, self.whiteners + pattern.square, False, tall, m, m, 1.0, self.dual,
            &self.work_done,
        )
        return worth

    cdef bint interpolates(self) except -1 nogil:
        """Whether the narrow combinations of rows are too few.

        If the mean takes up all the narrow rows, REML's likelihood levels off on its way to a
        singular matrix. If the covariance's parameters can fit what is left, it rises until
        rounding error stalls it. Data that really are so correlated have more such rows to spare.
        """
        cdef Py_ssize_t index, i, j
        cdef const Pattern* pattern
        cdef const double* variances = NULL
        cdef const double* weights
        cdef const double* white_x = self.white_x
        cdef double spare = 0.0, parts
        cdef bint narrow = False, pinned = False
        for index in range(self.n_patterns):
            pattern = self.patterns + index
            if pattern.links:
                variances = self.variances + pattern.row
            for i in range(pattern.m):
                weights, parts = self.whiteners + pattern.square + i * pattern.m, 0.0
                for j in range(i + 1):
                    parts += weights[j] * weights[j] * variances[j]
                if parts * NARROW > 1.0 or variances[i] < NARROW * self.typical_variance:
                    narrow, pinned = True, pinned or parts * PINNED > 1.0
                    spare += pattern.n - leverage(self, pattern, white_x, i)
            white_x += self.p * pattern.with_x * pattern.m
        return narrow and spare < (self.per_group if pinned else 1) - 0.5
