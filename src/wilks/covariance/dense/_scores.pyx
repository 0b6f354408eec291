"""How much the subjects' scores vary, which is what scales a ratio of covariance structures.

A subject's score is r' V^-1 dV V^-1 r - tr(V^-1 dV), for each parameter of the alternative. For
normal errors its variance is twice the information (Satorra and Bentler, 1994). It is found twice:
with the null's V, and with the alternative's. There an outlier would hide itself, so one V^-1 is
that of the fit without the subject, a scoring step away.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport copy, dot, multiply, scale, solve_definite, square_lower
from wilks.covariance.dense._derivatives cimport Cell
from wilks.covariance.dense._likelihood cimport sum_precisions
from wilks.covariance.dense._members cimport Roll
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._projection cimport BLOCK, N_MOMENTS

MOMENTS = 2 * N_MOMENTS


cdef class Side:
    """One fit's residuals, and the scores that its covariance gives."""

    def __init__(self, Likelihood likelihood, null_moves, moves, Py_ssize_t m, Py_ssize_t tallest):
        self.likelihood, self.projection, self.memory = likelihood, Projection(null_moves, moves), Arena()
        self.residuals, self.duals = self.memory.take(tallest * m), self.memory.take(tallest * m)
        self.expected, self.scores = self.memory.take(len(moves)), self.memory.take(BLOCK * len(moves))
        self.own_duals = self.memory.take(BLOCK * m)

    cdef void find_residuals(self, Py_ssize_t index) noexcept nogil:
        """Those of a pattern's pseudo-subjects."""
        cdef const Pattern* pattern = self.likelihood.patterns + index
        copy(self.likelihood.y + pattern.y, pattern.stored * pattern.m, self.residuals)
        multiply(
            self.likelihood.beta, False, self.likelihood.x + pattern.x, False, 1, self.likelihood.p,
            pattern.with_x * pattern.m, -1.0, True, self.residuals,
        )


cdef class Scores:
    """For the two likelihoods of a layout that has `members`. There is room for at least `m` rows."""

    def __init__(self, layout, Likelihood null, Likelihood alternative, Py_ssize_t m=0):
        cdef Py_ssize_t tallest = layout.patterns[:, 3].max()
        m = max(m, layout.patterns[:, 0].max())
        moves = [np.less(*model.bounds).astype(np.float64) for model in layout.models]
        self.null, self.alternative = Side(null, *moves, m, tallest), Side(alternative, *moves, m, tallest)
        self.subjects, self.memory = Subjects(layout), Arena()
        self.precision, self.covariance = self.memory.take(m * m), self.memory.take(m * m)
        self.work, self.pooled_slopes = self.memory.take(m * m), self.memory.take(alternative.per_group)
        self.loadings, self.own_residuals = self.memory.take(BLOCK * tallest), self.memory.take(BLOCK * m)
        self.steps = self.memory.take(BLOCK * alternative.size)

    cdef int measure(self, const double* null_theta, const double* theta, double* moments) except -1 nogil:
        """Write `Projection.finish` of the null's side, then of the alternative's.

        The second is infinite if the covariance without some subject is not positive definite.
        """
        self.singular = False
        self.null.projection.clear()
        self.alternative.projection.clear()
        self.add_subjects(null_theta, theta)
        self.null.projection.finish(moments)
        self.alternative.projection.finish(moments + <int>N_MOMENTS)
        if self.singular:
            moments[<int>N_MOMENTS] = INFINITY
        return 0

    cdef int add_subjects(self, const double* null_theta, const double* theta) except -1 nogil:
        """Give both projections their matrices, and then every subject's scores."""
        cdef Py_ssize_t n_patterns = self.null.likelihood.n_patterns, index, pool = -1
        cdef const Roll* roll
        self.null.likelihood.deviance(null_theta)
        self.alternative.likelihood.deviance(theta)
        self.null.likelihood.prepared = self.alternative.likelihood.prepared = -1
        self.cells, self.heads = self.alternative.likelihood.derivatives.cells, self.alternative.likelihood.derivatives.heads
        self.n_gaps = 0
        for index in range(n_patterns):
            if self.subjects.patterns[index].links:
                self.null.likelihood.fill(null_theta, index, NULL)
                self.alternative.likelihood.fill(theta, index, NULL)
                self.add_information(self.null, index)
                self.add_information(self.alternative, index)
        self.null.projection.factorise()
        self.alternative.projection.factorise()
        for index in range(n_patterns):
            roll = self.subjects.rolls + index
            if not roll.subjects:
                continue
            if roll.free and roll.pool != pool:
                pool = roll.pool
                self.alternative.likelihood.fill(theta, pool, NULL)
                self.find_pool(self.null, pool)
                self.find_pool(self.alternative, pool)
            self.alternative.likelihood.fill(theta, index, NULL)
            self.alternative.likelihood.fill(theta, index, self.covariance)
            self.begin_pattern(self.null, index)
            self.begin_pattern(self.alternative, index)
            self.m = self.subjects.patterns[index].m
            self.add_pattern(index)
        return 0

    cdef int add_pattern(self, Py_ssize_t index) except -1 nogil:
        """Once the sides have its pseudo-subjects' residuals and duals."""
        cdef Py_ssize_t count = self.subjects.rolls[index].subjects, first = 0, rows
        while first < count:
            rows = min(<Py_ssize_t>BLOCK, count - first)
            self.find_scores(self.null, index, first, rows)
            self.null.projection.add(self.null.scores, rows)
            if not self.singular:
                self.find_scores(self.alternative, index, first, rows)
                self.leave_out(index, first, rows)
                self.alternative.projection.add(self.alternative.scores, rows)
            first += rows
        return 0

    cdef double* cross_of(self, Side side, Py_ssize_t index) noexcept nogil:
        """The corner of a projection's `cross` for a pattern's groups."""
        return (
            side.projection.cross
            + self.null.likelihood.groups[index] * self.null.likelihood.per_group * side.projection.q
            + self.alternative.likelihood.groups[index] * self.alternative.likelihood.per_group
        )

    cdef int add_information(self, Side side, Py_ssize_t index) except -1 nogil:
        """A chain's part of the projection's two matrices, with this side's covariance."""
        cdef const Pattern* chain = side.likelihood.patterns + index
        cdef const double* whitener = side.likelihood.whiteners + chain.square
        cdef const double* product
        cdef double* worth = side.likelihood.worth
        cdef Py_ssize_t q = side.projection.q, a, b
        cdef Py_ssize_t size = self.alternative.likelihood.per_group, null_size = self.null.likelihood.per_group
        cdef Py_ssize_t first = self.alternative.likelihood.groups[index] * size
        cdef double* cross = self.cross_of(side, index)
        for a in range(chain.links):
            worth[a] = chain[a].n
        sum_precisions(chain, whitener, self.work, self.precision)
        self.alternative.likelihood.derivatives.add_expected(
            chain, whitener, self.precision, worth, side.projection.information + first * (q + 1)
        )
        for b in range(null_size):
            if self.null.likelihood.derivatives.heads[b] >= 0:
                product = self.null.likelihood.derivatives.sandwich(b, chain, whitener, self.precision, worth)
                for a in range(size):
                    cross[b * q + a] += self.alternative.likelihood.derivatives.trace(a, product)
        return 0

    cdef int find_pool(self, Side side, Py_ssize_t pool) except -1 nogil:
        """The variance, its derivatives and the residuals' squares, of the independent rows."""
        cdef const Pattern* pattern = side.likelihood.patterns + pool
        cdef Py_ssize_t a
        cdef double one = 1.0
        side.find_residuals(pool)
        side.pooled_squares = dot(side.residuals, side.residuals, pattern.stored)
        side.pooled_variance = 1.0 / side.likelihood.whiteners[pattern.square] ** 2
        for a in range(self.alternative.likelihood.per_group):
            self.pooled_slopes[a] = self.alternative.likelihood.derivatives.trace(a, &one)
        return 0

    cdef void begin_pattern(self, Side side, Py_ssize_t index) noexcept nogil:
        """V^-1 r of the pseudo-subjects, and what a score's first term is expected to be."""
        cdef const Pattern* pattern = side.likelihood.patterns + index
        cdef Py_ssize_t m = pattern.m, free = self.subjects.rolls[index].free, a
        side.find_residuals(index)
        square_lower(side.likelihood.whiteners + pattern.square, m, self.precision)
        multiply(side.residuals, False, self.precision, False, pattern.stored, m, m, 1.0, False, side.duals)
        for a in range(self.alternative.likelihood.per_group):
            side.expected[a] = self.alternative.likelihood.derivatives.trace(a, self.precision)
            if free:
                side.expected[a] += free * self.pooled_slopes[a] / side.pooled_variance

    cdef void find_scores(
        self, Side side, Py_ssize_t index, Py_ssize_t first, Py_ssize_t rows
    ) noexcept nogil:
        """Those of a block of the pattern's subjects."""
        cdef const Pattern* pattern = side.likelihood.patterns + index
        cdef const Roll* roll = self.subjects.rolls + index
        cdef const double* loadings = self.subjects.loadings + roll.loading + first
        cdef const double* dual
        cdef Py_ssize_t m = self.m, q = side.projection.q, i, j
        cdef double pooled = 0.0
        for j in range(pattern.stored):
            copy(loadings + j * roll.subjects, rows, self.loadings + j * rows)
        multiply(self.loadings, True, side.duals, False, rows, pattern.stored, m, 1.0, False, side.own_duals)
        memset(side.scores, 0, rows * q * sizeof(double))
        for i in range(rows):
            if roll.free:
                pooled = self.subjects.shares[roll.share + first + i] / side.pooled_variance ** 2
            dual = side.own_duals + i * m
            self.score(side, index, dual, dual, pooled * side.pooled_squares, side.scores + i * q)

    cdef int leave_out(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t rows) except -1 nogil:
        """After `find_scores` for the alternative: score each subject by the fit without it."""
        cdef const Pattern* pattern = self.subjects.patterns + index
        cdef const Roll* roll = self.subjects.rolls + index
        cdef double* step
        cdef Py_ssize_t m = self.m, q = self.alternative.projection.q, i
        cdef Py_ssize_t size = self.alternative.likelihood.per_group
        cdef double length = self.subjects.count / (1.0 - self.subjects.count), pooled = 0.0, change
        cdef double variance = self.alternative.pooled_variance
        cdef double* dual
        self.alternative.projection.solve(self.alternative.scores, rows, self.steps)
        multiply(
            self.loadings, True, self.alternative.residuals, False, rows, pattern.stored, m, 1.0, False,
            self.own_residuals,
        )
        for i in range(rows):
            step = self.steps + i * q + self.alternative.likelihood.groups[index] * size
            scale(step, length, size, step)
            dual = self.own_residuals + i * m
            self.singular |= not self.solve_moved(index, step, dual)
            if roll.free:
                change = dot(step, self.pooled_slopes, size)
                self.singular |= not variance + change > 0.0
                pooled = self.subjects.shares[roll.share + first + i] / (variance * (variance + change))
            self.score(
                self.alternative, index, self.alternative.own_duals + i * m, dual,
                pooled * self.alternative.pooled_squares, self.alternative.scores + i * q,
            )
        return 0

    cdef bint solve_moved(self, Py_ssize_t index, const double* change, double* vector) except -1 nogil:
        """Solve with V + dV, for a `change` of the parameters. Fails unless that is positive definite."""
        cdef Py_ssize_t m = self.m, a, gap
        cdef const Cell* cell
        cdef int at
        copy(self.covariance, m * m, self.work)
        for a in range(self.alternative.likelihood.per_group):
            at = self.heads[a]
            while at >= 0:
                cell = self.cells + at
                self.work[cell.i * m + cell.j] += change[a] * cell.value
                self.work[cell.j * m + cell.i] += change[a] * cell.value
                at = cell.following
        for gap in range(self.n_gaps):
            for a in range(m):
                self.work[self.gaps[gap] * m + a] = self.work[a * m + self.gaps[gap]] = a == self.gaps[gap]
        spend(&self.work_done, m * m * (50.0 + m))
        return solve_definite(self.work, m, vector)

    cdef void score(
        self, Side side, Py_ssize_t index, const double* left, const double* right, double pooled,
        double* out,
    ) noexcept nogil:
        """left' dV right, plus `pooled` times the independent rows' derivative, less the expected."""
        cdef const Cell* cells = self.cells
        cdef Py_ssize_t size = self.alternative.likelihood.per_group, a
        cdef double total
        cdef int at
        out += self.alternative.likelihood.groups[index] * size
        for a in range(size):
            at, total = self.heads[a], pooled * self.pooled_slopes[a] - side.expected[a]
            while at >= 0:
                total += cells[at].value * (
                    left[cells[at].i] * right[cells[at].j] + left[cells[at].j] * right[cells[at].i]
                )
                at = cells[at].following
            out[a] = total

    def moments(self, const double[::1] null_theta, const double[::1] theta):
        """`measure` of the layout's own data."""
        result = np.empty(MOMENTS)
        cdef double[::1] out = result
        with nogil:
            self.measure(&null_theta[0], &theta[0], &out[0])
        return result
