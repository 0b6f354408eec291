"""The likelihood of series with scattered gaps, from one factorisation for them all.

Each series is filled with zeros, and its gaps get a free mean each. That is a projection of its
whitened rows, away from the whitener's columns at the gaps, and leaves exactly the likelihood of
the rows that were seen. With P the complete precision, theirs is the Schur complement P - P E P,
where E is the inverse of P's block at the gaps, and zero elsewhere.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, copy, dot, log_determinant, multiply, square_lower, whiten_any,
)
from wilks.covariance.dense._likelihood cimport LONGEST_FOR_EXPECTED, worth_of
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._products cimport multiply_in_slabs

LONGEST_ALWAYS_EXPECTED = LONGEST_FOR_EXPECTED
# With a smaller pivot, the zeros in the gaps whiten to values so large that digits are lost.
cdef double LEAST_PIVOT = 1e-6
# Above these shares of a variance, no pattern has a narrow combination of rows.
cdef double AMPLE = 1e-3


cdef class Gapped(Likelihood):
    """Equal to `source`, whose responses it follows. Its own patterns are the `grid`'s strata.

    A covariance need be valid only for each subject's rows. Where that of all the visits together
    is not, `source` does the work.
    """

    def __init__(self, grid, part, structure, Likelihood source):
        Likelihood.__init__(self, grid.whole, part, structure, source.p, source.restricted)
        cdef Py_ssize_t m = grid.whole.patterns[:, 0].max(), most = grid.series[:, 2].max()
        cdef Py_ssize_t stratum, index, column
        cdef const Pattern* whole
        cdef const Pattern* pattern
        cdef double* x = self.memory.take(self.n_values * self.width)
        self.source, self.n_rows, self.averaged, self.x = source, source.n_rows, grid.averaged, x
        self.table, self.bounds, self.places, self.gaps = grid.series, grid.bounds, grid.places, grid.gaps
        self.series, self.theta = <const Series*>&self.table[0, 0], self.memory.take(self.size)
        self.bases = self.memory.take(grid.series[-1:, 4].item() + most * m)
        self.gap_covariances = self.memory.take(grid.series[-1:, 5].item() + most * most)
        self.columns, self.small_squares = self.memory.take(most * m), self.memory.take(2 * most * most)
        self.weights, self.lost_traces = self.memory.take(len(self.table)), self.memory.take(len(self.table))
        self.precision, self.kept = self.memory.take(m * m), self.memory.take(m * m)
        self.derivatives = Derivatives(
            self.per_group, self.size, m, structure.most_slopes + self.n_random,
            self.averaged * self.n_values,
        )
        for stratum in range(self.n_patterns):
            whole = self.patterns + stratum
            for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
                pattern = source.patterns + self.series[index].pattern
                for column in range(self.p):
                    self.spread(
                        self.series + index, source.x + pattern.x + column * pattern.with_x * pattern.m,
                        pattern.with_x, whole.m, x + whole.x + column * whole.stored * whole.m,
                    )

    cdef void spread(
        self, const Series* series, const double* values, Py_ssize_t count, Py_ssize_t m, double* out
    ) noexcept nogil:
        """Move a pattern's first `count` pseudo-subjects to their places in a stratum of m visits."""
        cdef const Pattern* pattern = self.source.patterns + series.pattern
        cdef const Py_ssize_t* places = &self.places[pattern.row]
        cdef Py_ssize_t subject, i
        for subject in range(count):
            for i in range(pattern.m):
                out[(series.slot + subject) * m + places[i]] = values[subject * pattern.m + i]

    cdef double deviance(self, const double* theta) except? -1 nogil:
        cdef Py_ssize_t p = self.p, stratum, index
        cdef const Pattern* whole
        cdef const Pattern* pattern
        cdef double total
        for stratum in range(self.n_patterns):
            whole = self.patterns + stratum
            for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
                pattern = self.source.patterns + self.series[index].pattern
                self.spread(self.series + index, self.source.y + pattern.y, pattern.stored, whole.m, self.y + whole.y)
        copy(theta, self.size, self.theta)
        total = Likelihood.deviance(self, theta)
        self.by_pattern = not (total < INFINITY and self.least_pivot > LEAST_PIVOT)
        if self.by_pattern:
            total, self.least_pivot = self.source.deviance(theta), self.source.least_pivot
            copy(self.source.beta, p, self.beta)
            copy(self.source.root, p * p, self.root)
        return total

    cdef double remove_gaps(
        self, Py_ssize_t stratum, double* white_x, double* white_y
    ) except? -1 nogil:
        cdef Py_ssize_t m = self.patterns[stratum].m, index, g, i, j
        cdef const double* whitener = self.whiteners + self.patterns[stratum].square
        cdef const Series* series
        cdef double* root
        cdef double total = 0.0
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            series = self.series + index
            g, root = series.n_gaps, self.small_squares + series.n_gaps * series.n_gaps
            if not g:
                continue
            for j in range(m):
                for i in range(g):
                    self.columns[i * m + j] = whitener[j * m + self.gaps[series.gap + i]]
            multiply(self.columns, False, self.columns, True, g, m, g, 1.0, False, self.small_squares)
            if not whiten_any(self.small_squares, g, LEAST_PIVOT, root):
                return INFINITY
            multiply(root, False, self.columns, False, g, g, m, 1.0, False, self.bases + series.basis)
            square_lower(root, g, self.gap_covariances + series.square)
            total += self.source.patterns[series.pattern].n * log_determinant(root, g)
            spend(&self.work_done, 1000.0 + g * m * (10.0 + 4 * g))
        self.project(stratum, white_y, 1)
        self.project(stratum, white_x, self.p)
        return total

    cdef int project(self, Py_ssize_t stratum, double* whitened, Py_ssize_t count) except -1 nogil:
        """Remove from `count` columns of a stratum's rows what the means of the gaps can fit."""
        cdef Py_ssize_t m = self.patterns[stratum].m, stored, index, column, subject, gap
        cdef const Series* series
        cdef const double* basis
        cdef double* own
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            series = self.series + index
            stored = self.source.patterns[series.pattern].stored
            for column in range(count):
                for subject in range(series.slot, series.slot + stored):
                    own = whitened + (column * self.patterns[stratum].stored + subject) * m
                    for gap in range(series.n_gaps):
                        basis = self.bases + series.basis + gap * m
                        add_scaled(basis, -dot(basis, own, m), m, own)
            spend(&self.work_done, 10.0 * count * stored * series.n_gaps * m)
        return 0

    cdef bint interpolates(self) except -1 nogil:
        cdef Py_ssize_t stratum, i
        cdef bint ample = self.least_pivot > AMPLE
        for stratum in range(self.n_patterns):
            for i in range(self.patterns[stratum].m):
                ample &= self.variances[self.patterns[stratum].row + i] > AMPLE * self.typical_variance
        if ample and not self.by_pattern:
            return False
        if not self.by_pattern:
            self.source.deviance(self.theta)
        return self.source.interpolates()

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """As for patterns, whose precisions sum to P (n I - sum of E P)."""
        cdef Py_ssize_t p = self.p, q = self.size, stratum, m, rows, first, a, b
        cdef const Pattern* whole
        cdef const double* white_x = self.white_x
        cdef double* misfit = self.squares
        cdef double* work
        if self.by_pattern:
            return self.source.differentiate(theta, gradient, information)
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        self.prepared = -1
        for stratum in range(self.n_patterns):
            whole, first = self.patterns + stratum, self.groups[stratum] * self.per_group
            m, rows, work = whole.m, whole.stored * whole.m, misfit + whole.m * whole.m
            self.fill(theta, stratum, NULL)
            self.find_duals(whole, white_x)
            white_x += p * rows
            self.begin_stratum(stratum)
            self.weigh(stratum, 1.0)
            multiply_in_slabs(self.precision, False, self.kept, False, m, m, m, 1.0, misfit, &self.work_done)
            multiply_in_slabs(
                self.dual, True, self.dual, False, m, whole.stored * (1 + self.restricted * p), m, 1.0,
                work, &self.work_done,
            )
            add_scaled(work, -1.0, m * m, misfit)
            for a in range(self.per_group):
                gradient[first + a] += self.derivatives.trace(a, misfit)
            if information and self.averaged:
                self.derivatives.find_responses(whole, self.whiteners + whole.square, self.dual)
                self.project(stratum, self.derivatives.responses, self.per_group)
                self.derivatives.add_products(rows, information + first * (q + 1))
            elif information:
                self.allow_for_mean(stratum)
                self.add_expected(stratum, information + first * (q + 1))
        for a in range(q if information else 0):
            for b in range(a):
                information[b * q + a] = information[a * q + b]
        return 0

    cdef int begin_stratum(self, Py_ssize_t stratum) except -1 nogil:
        """Find its `precision`, and give each series the weight of its number of subjects."""
        cdef Py_ssize_t m = self.patterns[stratum].m, index
        square_lower(self.whiteners + self.patterns[stratum].square, m, self.precision)
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            self.weights[index] = self.source.patterns[self.series[index].pattern].n
        return spend(&self.work_done, <double>m * m * m)

    cdef int weigh(self, Py_ssize_t stratum, double factor) except -1 nogil:
        """Write to `kept` the weighted sum over the series of I - factor E P."""
        cdef Py_ssize_t m = self.patterns[stratum].m, index, g, i, j
        cdef const Series* series
        cdef const Py_ssize_t* gaps
        cdef double* summed = self.squares
        cdef double total = 0.0
        memset(summed, 0, m * m * sizeof(double))
        memset(self.kept, 0, m * m * sizeof(double))
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            series, total = self.series + index, total + self.weights[index]
            g, gaps = series.n_gaps, &self.gaps[series.gap]
            for i in range(g):
                for j in range(g):
                    summed[gaps[i] * m + gaps[j]] += self.weights[index] * self.gap_covariances[series.square + i * g + j]
        for i in range(m):
            for j in range(m):
                if summed[i * m + j]:
                    add_scaled(self.precision + j * m, -factor * summed[i * m + j], m, self.kept + i * m)
            self.kept[i * m + i] += total
            spend(&self.work_done, 2.0 * m * m)
        return 0

    cdef const double* sandwich(
        self, Py_ssize_t stratum, Derivatives derivatives, Py_ssize_t parameter
    ) except NULL nogil:
        """After `weigh` by two: the weighted sum of V^-1 dV V^-1, in the lower triangle of `squares`.

        With W = P dV P, that is the symmetric part of W kept + P (sum of E W E) P. Each series'
        tr(E W), which its gaps take from tr(P dV), goes to `lost_traces`.
        """
        cdef Py_ssize_t m = self.patterns[stratum].m, index, g, i, j
        cdef const Series* series
        cdef const Py_ssize_t* gaps
        cdef const double* covariance
        cdef double* out = self.squares
        cdef double* half = out + m * m
        cdef double* complete = half + m * m
        cdef double* block = self.small_squares
        cdef double* spent = &self.work_done
        derivatives.expand(parameter, out)
        multiply_in_slabs(self.precision, False, out, False, m, m, m, 1.0, half, spent)
        multiply_in_slabs(half, False, self.precision, False, m, m, m, 1.0, complete, spent)
        memset(out, 0, m * m * sizeof(double))
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            series, self.lost_traces[index] = self.series + index, 0.0
            g, gaps, covariance = series.n_gaps, &self.gaps[series.gap], self.gap_covariances + series.square
            for i in range(g):
                for j in range(g):
                    block[i * g + j] = complete[gaps[i] * m + gaps[j]]
            self.lost_traces[index] = dot(covariance, block, g * g)
            multiply(covariance, False, block, False, g, g, g, self.weights[index], False, block + g * g)
            multiply(block + g * g, False, covariance, False, g, g, g, 1.0, False, block)
            for i in range(g):
                for j in range(g):
                    out[gaps[i] * m + gaps[j]] += block[i * g + j]
            spend(spent, 500.0 + 4.0 * g * g * g)
        multiply_in_slabs(self.precision, False, out, False, m, m, m, 1.0, half, spent)
        multiply_in_slabs(half, False, self.precision, False, m, m, m, 1.0, out, spent)
        multiply_in_slabs(complete, False, self.kept, False, m, m, m, 1.0, half, spent)
        for i in range(m):
            for j in range(i + 1):
                out[i * m + j] += 0.5 * (half[i * m + j] + half[j * m + i])
        spend(spent, 10.0 * m * m * m)
        return out

    cdef void allow_for_mean(self, Py_ssize_t stratum) noexcept nogil:
        """After `find_duals`. As by pattern, a series is worth what the mean leaves of it."""
        cdef Py_ssize_t m = self.patterns[stratum].m, rows = self.patterns[stratum].stored * m, index, a
        cdef const Pattern* pattern
        cdef const double* own
        cdef double taken
        for index in range(self.bounds[stratum], self.bounds[stratum + 1]):
            pattern, taken = self.source.patterns + self.series[index].pattern, 0.0
            for a in range(self.restricted * self.p):
                own = self.stacked + (1 + a) * rows + self.series[index].slot * m
                taken += dot(own, own, pattern.with_x * m)
            self.weights[index] = worth_of(pattern, taken)

    cdef int add_expected(self, Py_ssize_t stratum, double* information) except -1 nogil:
        """The lower triangle of the weighted sum of tr(V^-1 dV_a V^-1 dV_b)."""
        cdef Py_ssize_t a, b
        cdef const double* product
        self.weigh(stratum, 2.0)
        for a in range(self.per_group):
            if self.derivatives.heads[a] >= 0:
                product = self.sandwich(stratum, self.derivatives, a)
                for b in range(a + 1):
                    information[a * self.size + b] += self.derivatives.trace(b, product)
        return 0

    def serves(self, const double[::1] theta):
        """Whether the grid does the work at `theta`, and not `source`."""
        with nogil:
            self.deviance(&theta[0])
        return not self.by_pattern

    def expected_information(self, const double[::1] theta):
        """ML's, where the grid `serves`."""
        cdef double[:, ::1] out = np.zeros((self.size, self.size))
        cdef Py_ssize_t stratum, first
        with nogil:
            self.deviance(&theta[0])
            self.prepared = -1
            for stratum in range(self.n_patterns):
                first = self.groups[stratum] * self.per_group
                self.fill(&theta[0], stratum, NULL)
                self.begin_stratum(stratum)
                self.add_expected(stratum, &out[first, first])
        return out + np.tril(out, -1).T
