"""The Gaussian likelihood, full or restricted, with the mean profiled out.

Subjects that share a pattern share a factorisation, and enter through a few pseudo-subjects, so
an evaluation costs no more with more of them. A pattern's covariance is its structure's entries
plus a weighted sum of `kernels`, which carry the random effects.
"""

from libc.math cimport INFINITY, M_PI, log
from libc.string cimport memset

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, copy, dot, log_determinant, multiply, scale, whiten_any,
)
from wilks.covariance._entries cimport Place, add_slope

cdef enum:
    # Longer patterns with few subjects use the average information, which avoids cubic work.
    LONGEST_FOR_EXPECTED = 64


cdef inline bint uses_average(const Pattern* pattern) noexcept nogil:
    return pattern.m > LONGEST_FOR_EXPECTED and pattern.stored < pattern.m


cdef inline Py_ssize_t shared_row(const Cell* cells, int at) noexcept nogil:
    """A row or column that holds every cell of a list, or -1."""
    cdef int i = cells[at].i, j = cells[at].j
    while at >= 0 and (i >= 0 or j >= 0):
        if i != cells[at].i and i != cells[at].j:
            i = -1
        if j != cells[at].i and j != cells[at].j:
            j = -1
        at = cells[at].following
    return max(i, j)


cdef class Likelihood:
    """One model on a `Layout`, using its first `p` columns of X. It has its own copy of y."""

    def __init__(self, layout, part, Entries structure, Py_ssize_t p, bint restricted):
        cdef const Py_ssize_t[:, ::1] patterns = layout.patterns
        cdef const Py_ssize_t[::1] groups = part.groups, occasions = part.occasions
        cdef const double[::1] values = part.values, kernels = part.kernels
        cdef const double[::1] x = layout.x, y = layout.y
        cdef const Pattern* pattern
        cdef Py_ssize_t m = 0, tallest = 0, n_x = 0, n_squares = 0, n_responses = 0, index
        self.borrowed = patterns, groups, occasions, values, kernels, x
        self.memory, self.structure, self.restricted = Arena(), structure, restricted
        self.patterns, self.n_patterns = <const Pattern*>&patterns[0, 0], patterns.shape[0]
        self.groups, self.occasions, self.values = &groups[0], &occasions[0], &values[0]
        self.kernels, self.x, self.width, self.p = &kernels[0], &x[0], layout.width, p
        self.n_random, self.small = part.n_random, 1e-9 * layout.models[0].study.variance
        self.per_group = structure.size + self.n_random
        self.size = self.per_group * part.n_groups
        for index in range(self.n_patterns):
            pattern = self.patterns + index
            m = max(m, pattern.m)
            tallest = max(tallest, (pattern.stored + pattern.with_x * p) * pattern.m)
            n_x += pattern.with_x * pattern.m * p
            n_squares += pattern.m * pattern.m
            self.n_rows += pattern.n * pattern.m
            if uses_average(pattern):
                n_responses = max(n_responses, (self.per_group + 1) * pattern.stored * pattern.m)
        self.y = self.memory.take(y.shape[0])
        copy(&y[0], y.shape[0], self.y)
        self.white_y, self.white_x = self.memory.take(y.shape[0]), self.memory.take(n_x)
        self.whiteners, self.squares = self.memory.take(n_squares), self.memory.take(3 * m * m)
        self.gram, self.root = self.memory.take(p * p), self.memory.take(p * p)
        self.beta, self.vector = self.memory.take(p), self.memory.take(p)
        self.stacked, self.dual = self.memory.take(tallest), self.memory.take(tallest)
        self.responses = self.memory.take(n_responses)
        most_slopes = structure.most_slopes + self.n_random
        self.slopes.parameter = <Py_ssize_t*>self.memory.take(most_slopes)
        self.slopes.value = self.memory.take(most_slopes)
        self.cells = <Cell*>self.memory.take(m * (m + 1) // 2 * most_slopes * sizeof(Cell) // 8)
        self.heads = <int*>self.memory.take(self.per_group)

    cdef int fill(self, const double* theta, Py_ssize_t index, double* matrix) except -1 nogil:
        """Write a pattern's covariance; or if `matrix` is NULL, list its derivatives' cells."""
        cdef const Pattern* pattern = self.patterns + index
        cdef Py_ssize_t m = pattern.m, first = self.structure.size, i, j, a, n_cells = 0
        cdef const Py_ssize_t* occasions = self.occasions + pattern.row
        cdef const double* values = self.values + pattern.row
        cdef const double* kernels = self.kernels + pattern.square * self.n_random
        cdef const double* kernel
        cdef Slopes* slopes = NULL if matrix else &self.slopes
        cdef double entry
        theta += self.groups[index] * self.per_group
        if self.prepared != self.groups[index]:
            self.prepared = self.groups[index]
            self.structure.prepare(theta, 0, matrix == NULL)
        for a in range(0 if matrix else self.per_group):
            self.heads[a] = -1
        for i in range(m):
            for j in range(i + 1):
                self.slopes.count, kernel = 0, kernels + (i * m + j) * self.n_random
                entry = self.structure.entry(
                    Place(occasions[i], values[i]), Place(occasions[j], values[j]), slopes
                )
                for a in range(self.n_random):
                    entry += theta[first + a] * kernel[a]
                    add_slope(slopes, first + a, kernel[a])
                if matrix:
                    matrix[i * m + j] = matrix[j * m + i] = entry
                for a in range(self.slopes.count):
                    # Halving the diagonal lets every cell count as itself and its mirror image.
                    self.cells[n_cells] = Cell(
                        slopes.value[a] * (0.5 if i == j else 1.0), <int>i, <int>j,
                        self.heads[slopes.parameter[a]],
                    )
                    self.heads[slopes.parameter[a]] = <int>n_cells
                    n_cells += 1
        return spend(&self.work_done, 1000.0 + m * m * (100.0 + m + self.p))

    cdef double deviance(self, const double* theta) except? -1 nogil:
        """-2 log-likelihood, or infinity where a covariance is not positive definite."""
        cdef Py_ssize_t p = self.p, index, m, i, rows
        cdef const Pattern* pattern
        cdef double* whitener
        cdef double* white_x = self.white_x
        cdef double* white_y
        cdef double pivot, total = (self.n_rows - self.restricted * p) * log(2.0 * M_PI)
        memset(self.gram, 0, p * p * sizeof(double))
        memset(self.beta, 0, p * sizeof(double))
        self.prepared, self.least_pivot = -1, 1.0
        for index in range(self.n_patterns):
            pattern = self.patterns + index
            m, whitener, white_y = pattern.m, self.whiteners + pattern.square, self.white_y + pattern.y
            self.fill(theta, index, self.squares)
            if not whiten_any(self.squares, m, 1e-13, whitener):
                return INFINITY
            for i in range(m):
                pivot = 1.0 / whitener[i * m + i] ** 2
                self.least_pivot = min(self.least_pivot, pivot / max(self.squares[i * m + i], self.small))
            multiply(self.y + pattern.y, False, whitener, True, pattern.stored, m, m, 1.0, False, white_y)
            total += pattern.n * log_determinant(whitener, m) + dot(white_y, white_y, pattern.stored * m)
            # X is stored as (column, pseudo-subject, row), so a smaller model is a prefix of it.
            rows = pattern.with_x * m
            multiply(self.x + pattern.x, False, whitener, True, p * pattern.with_x, m, m, 1.0, False, white_x)
            multiply(white_x, False, white_x, True, p, rows, p, 1.0, True, self.gram)
            multiply(white_x, False, white_y, False, p, rows, 1, 1.0, True, self.beta)
            white_x += p * rows
        if not whiten_any(self.gram, p, 1e-15, self.root):
            return INFINITY
        multiply(self.root, False, self.beta, False, p, p, 1, 1.0, False, self.vector)
        multiply(self.root, True, self.vector, False, p, p, 1, 1.0, False, self.beta)
        total -= dot(self.vector, self.vector, p)
        return total + log_determinant(self.root, p) if self.restricted else total

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """After `deviance`: its gradient and, unless NULL, an approximation to its Hessian.

        The gradient is tr(M dV), with M = n V^-1 - sum of u u'. The u are V^-1 times the
        residuals and, for REML, times the columns of X (X' V^-1 X)^(-1/2).
        """
        cdef Py_ssize_t p = self.p, q = self.size, index, m, a, b, first, rows, tall
        cdef const Pattern* pattern
        cdef const double* whitener
        cdef const double* white_x = self.white_x
        cdef double* precision = self.squares
        cdef double* misfit
        cdef double* extra
        cdef double n
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        self.prepared = -1
        for index in range(self.n_patterns):
            pattern, first = self.patterns + index, self.groups[index] * self.per_group
            m, rows, tall, n = pattern.m, pattern.with_x * pattern.m, pattern.stored, pattern.n
            whitener, misfit = self.whiteners + pattern.square, self.squares + m * m
            copy(self.white_y + pattern.y, tall * m, self.stacked)
            multiply(self.beta, False, white_x, False, 1, p, rows, -1.0, True, self.stacked)
            if self.restricted:
                extra = self.stacked + tall * m
                multiply(self.root, False, white_x, False, p, p, rows, 1.0, False, extra)
                tall += p * pattern.with_x
                # The subjects' worth of data that the mean leaves.
                n = max(n - dot(extra, extra, p * rows) / m, 1e-3 * n)
            white_x += p * rows
            multiply(self.stacked, False, whitener, False, tall, m, m, 1.0, False, self.dual)
            multiply(whitener, True, whitener, False, m, m, m, 1.0, False, precision)
            scale(precision, pattern.n, m * m, misfit)
            multiply(self.dual, True, self.dual, False, m, tall, m, -1.0, True, misfit)
            self.fill(theta, index, NULL)
            for a in range(self.per_group):
                gradient[first + a] += self.trace(a, misfit, m)
            if information and uses_average(pattern):
                self.add_average(pattern, information + first * (q + 1))
            elif information:
                self.add_expected(m, n, information + first * (q + 1))
        for a in range(q if information else 0):
            for b in range(a):
                information[b * q + a] = information[a * q + b]
        return 0

    cdef double trace(self, Py_ssize_t parameter, const double* matrix, Py_ssize_t m) noexcept nogil:
        """tr(matrix dV), reading the symmetric matrix's lower triangle."""
        cdef int at = self.heads[parameter]
        cdef double total = 0.0
        while at >= 0:
            total += self.cells[at].value * matrix[self.cells[at].i * m + self.cells[at].j]
            at = self.cells[at].following
        return 2.0 * total

    cdef int add_expected(self, Py_ssize_t m, double n, double* information) except -1 nogil:
        """Add n tr(V^-1 dV_a V^-1 dV_b) to the lower triangle."""
        cdef const double* precision = self.squares
        cdef double* product = self.squares + m * m
        cdef double* half = self.squares + 2 * m * m
        cdef const double* u
        cdef double* v = half
        cdef Cell* cell
        cdef Py_ssize_t a, b, i, j, hub
        cdef int at
        for a in range(self.per_group):
            at = self.heads[a]
            if at < 0:
                continue
            hub = shared_row(self.cells, at)
            if hub >= 0:  # dV has rank two, as for one entry or one visit's variance.
                u = precision + hub * m
                memset(v, 0, m * sizeof(double))
                while at >= 0:
                    cell = self.cells + at
                    add_scaled(precision + (cell.i + cell.j - hub) * m, cell.value, m, v)
                    at = cell.following
                for i in range(m):
                    for j in range(i + 1):
                        product[i * m + j] = u[i] * v[j] + v[i] * u[j]
            else:
                memset(product, 0, m * m * sizeof(double))
                while at >= 0:
                    cell = self.cells + at
                    product[cell.i * m + cell.j] += cell.value
                    product[cell.j * m + cell.i] += cell.value
                    at = cell.following
                multiply(precision, False, product, False, m, m, m, 1.0, False, half)
                multiply(half, False, precision, False, m, m, m, 1.0, False, product)
                spend(&self.work_done, m * m * m)
            for b in range(a + 1):
                information[a * self.size + b] += n * self.trace(b, product, m)
        return spend(&self.work_done, 10.0 * self.per_group * (self.per_group + m * m))

    cdef int add_average(self, const Pattern* pattern, double* information) except -1 nogil:
        """Add the sum of u' dV_a V^-1 dV_b u (Gilmour, Thompson and Cullis, 1995)."""
        cdef Py_ssize_t m = pattern.m, length = pattern.stored * m, a, b, row
        cdef double* raw = self.responses + self.per_group * length
        cdef double* own
        cdef Cell* cell
        cdef int at
        for a in range(self.per_group):
            memset(raw, 0, length * sizeof(double))
            for row in range(pattern.stored):
                at = self.heads[a]
                while at >= 0:
                    cell = self.cells + at
                    raw[row * m + cell.i] += cell.value * self.dual[row * m + cell.j]
                    raw[row * m + cell.j] += cell.value * self.dual[row * m + cell.i]
                    at = cell.following
            own = self.responses + a * length
            multiply(raw, False, self.whiteners + pattern.square, True, pattern.stored, m, m, 1.0, False, own)
            for b in range(a + 1):
                information[a * self.size + b] += dot(own, self.responses + b * length, length)
            spend(&self.work_done, length * (m + a))
        return 0

    def evaluate(self, const double[::1] theta, bint gradient=False, bint information=False):
        """The deviance, beta, its covariance, and if asked the gradient and information.

        Only the deviance is valid if that is infinite.
        """
        cdef Py_ssize_t p = self.p
        slope, curvature = np.zeros(self.size), np.zeros((self.size, self.size if information else 1))
        beta, root = np.zeros(p + 1), np.zeros(p * p + 1)
        cdef double[::1] slope_view = slope, beta_view = beta, root_view = root
        cdef double[:, ::1] curvature_view = curvature
        cdef double deviance
        with nogil:
            deviance = self.deviance(&theta[0])
            if deviance < INFINITY and (gradient or information):
                self.differentiate(
                    &theta[0], &slope_view[0], &curvature_view[0, 0] if information else NULL
                )
        copy(self.beta, p, &beta_view[0])
        copy(self.root, p * p, &root_view[0])
        root = root[:p * p].reshape(p, p)
        return deviance, beta[:p], root.T @ root, slope, curvature
