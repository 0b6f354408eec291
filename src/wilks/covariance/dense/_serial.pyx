"""Algebra with V = R + Z G Z' for autoregressive or independent R, in time proportional to the rows.

Given the row before it, a residual has the mean phi times that one, and the variance
sigma^2 (1 - phi^2), where phi is rho to the power of their lag. So R has a bidiagonal whitener U,
and Q = U' U is its inverse. If U Z = B T with orthonormal B, and W whitens I + T G T', then
(I + B (W - I) B') U whitens V.
"""

from libc.math cimport INFINITY, NAN, log, pow, sqrt
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, dot, log_determinant, multiply, scale, whiten
from wilks.covariance.dense._pattern cimport Pattern

# A column of U Z with less than this share of its length new adds nothing to B.
cdef double REDUNDANT = 1e-9


cdef struct Dual:
    double value, slope  # in rho


cdef inline Dual advance(const Step* step, Dual summed, double entry) noexcept nogil:
    """phi summed + entry."""
    return Dual(step.phi * summed.value + entry, step.slope * summed.value + step.phi * summed.slope)


cdef inline void difference(
    const Step* steps, Py_ssize_t m, const double* vector, double* out
) noexcept nogil:
    """out = U vector, which may be in its place."""
    cdef Py_ssize_t i
    for i in range(m - 1, 0, -1):
        out[i] = steps[i].weight * (vector[i] - steps[i].phi * vector[i - 1])
    out[0] = steps[0].weight * vector[0]


cdef inline void difference_back(const Step* steps, Py_ssize_t m, double* vector) noexcept nogil:
    """vector = U' vector."""
    cdef Py_ssize_t i
    for i in range(m - 1):
        vector[i] = steps[i].weight * vector[i] - steps[i + 1].phi * steps[i + 1].weight * vector[i + 1]
    vector[m - 1] *= steps[m - 1].weight


cdef inline void whiten_correlation(
    const Step* step, double variance, const Step* other, Dual* diagonal, Dual* row, Dual* column
) noexcept nogil:
    """One row's part of U C U', where C is the correlation that has the `other` steps.

    Below the diagonal, entry (i, j) is i's `row`, times j's `column`, times C's entry (i - 1, j).
    """
    cdef double w = step.weight, ahead = w * (other.phi - step.phi), turn = w * other.slope
    row[0] = Dual(ahead, turn)
    column[0] = Dual(1.0 / (w * variance) - step.phi * ahead, -step.phi * turn)
    diagonal[0] = Dual(1.0 / variance - 2.0 * w * step.phi * ahead, -2.0 * w * step.phi * turn)


cdef inline void add_product(const double* term, Dual one, Dual other, double* out) noexcept nogil:
    """out += term one other. Both hold a value, and its slopes in the other's rho, one's, and both."""
    cdef double plain = term[0] * other.value, by_other = term[1] * other.value + term[0] * other.slope
    out[0] += one.value * plain
    out[1] += one.value * by_other
    out[2] += one.value * term[2] * other.value + one.slope * plain
    out[3] += one.value * (term[3] * other.value + term[2] * other.slope) + one.slope * by_other


cdef void correlation_products(
    const Step* steps, double variance, const Step* one, const Step* other, Py_ssize_t m, double* out
) noexcept nogil:
    """tr(Q C Q D) for the correlations with `one`'s and the `other`'s steps, and its slopes."""
    cdef Py_ssize_t i, a
    cdef Dual diagonals[2]
    cdef Dual rows[2]
    cdef Dual columns[2]
    cdef double unit[4]
    cdef double earlier[4]
    cdef double carried[4]
    cdef double total[4]
    for a in range(4):
        unit[a], earlier[a], total[a] = a == 0, 0.0, 0.0
    for i in range(m):
        whiten_correlation(steps + i, variance, one + i, diagonals, rows, columns)
        whiten_correlation(steps + i, variance, other + i, diagonals + 1, rows + 1, columns + 1)
        add_product(unit, diagonals[0], diagonals[1], total)
        add_product(earlier, Dual(2.0 * rows[0].value, 2.0 * rows[0].slope), rows[1], total)
        for a in range(4):
            carried[a], earlier[a] = earlier[a], 0.0
        add_product(unit, columns[0], columns[1], earlier)
        add_product(carried, Dual(one[i].phi, one[i].slope), Dual(other[i].phi, other[i].slope), earlier)
    copy(total, 4, out)


cdef void own_products(const Step* steps, double variance, Py_ssize_t m, double* out) noexcept nogil:
    """The same where Q is the inverse of both, which leaves a sum over single steps."""
    cdef Py_ssize_t i
    cdef double squares = 0.0, slopes = 0.0, turn, diagonal
    for i in range(m):
        turn = steps[i].weight * steps[i].slope
        diagonal = -2.0 * steps[i].weight * steps[i].phi * turn
        slopes += diagonal
        squares += diagonal * diagonal * variance + 2.0 * turn * turn
    out[0], out[1], out[2], out[3] = m / variance**2, slopes / variance, slopes / variance, squares / variance


cdef inline Dual correlation_form(
    const Step* steps, Py_ssize_t m, const double* left, const double* right, bint same
) noexcept nogil:
    """left' C right. Each vector's earlier entries are summed by their correlations with the next."""
    cdef Dual lefts = Dual(0.0, 0.0), rights = Dual(0.0, 0.0), total = Dual(0.0, 0.0)
    cdef Py_ssize_t i
    for i in range(m):
        lefts = advance(steps + i, lefts, left[i])
        rights = lefts if same else advance(steps + i, rights, right[i])
        total.value += left[i] * (rights.value - right[i]) + right[i] * lefts.value
        total.slope += left[i] * rights.slope + right[i] * lefts.slope
    return total


cdef class Serial:
    """The covariances of `source`'s patterns. A group has sigma^2, rho if any, and G's parameters.

    Lags are differences of the occasions' `ranks`, or else of their values. It is `valid` only if
    every pattern's rows are in order of time. Methods take a pattern's `index`, and follow `prepare`.
    """

    def __init__(self, Likelihood source, bint ranks):
        cdef Py_ssize_t k = source.n_columns, n = 0, m = 0, index, at
        cdef const Pattern* pattern
        cdef double lag
        self.source, self.z, self.pairs, self.k, self.memory = source, source.z, source.pairs, k, Arena()
        self.n_structure, self.size, self.valid = source.structure.size, source.per_group, True
        for index in range(source.n_patterns):
            n, m = n + source.patterns[index].m, max(m, source.patterns[index].m)
        self.lags, self.steps = self.memory.take(n), <Step*>self.memory.take(3 * n)
        self.bases, self.shrinkers = self.memory.take(n * k), self.memory.take(source.n_patterns * k * k)
        self.small, self.forms = self.memory.take(3 * (k + 1) * (k + 1)), self.memory.take(self.size + 1)
        self.vectors, self.generators = self.memory.take(4 * m), self.memory.take(2 * m * (k + 1))
        self.pivots, self.no_change = self.memory.take(m), self.memory.take(self.size)
        for index in range(source.n_patterns if self.n_structure > 1 else 0):
            pattern = source.patterns + index
            for at in range(pattern.row + 1, pattern.row + pattern.m):
                lag = source.occasions[at] - source.occasions[at - 1] if ranks else source.values[at] - source.values[at - 1]
                self.valid &= lag > 0.5
                self.lags[at] = lag if lag > 1.0 + 1e-6 else 1.0  # as in `entries.Exponential`

    cdef const double* parameters(self, Py_ssize_t index) noexcept nogil:
        return self.theta + self.source.groups[index] * self.size

    cdef double prepare(self, const double* theta) except? -1 nogil:
        """Returns the sum of the subjects' log det V, or infinity. `theta` must stay in place."""
        cdef Py_ssize_t index, at, a
        cdef const Pattern* pattern
        cdef const double* own
        cdef Step usual, step
        cdef double total = 0.0, least, product, spread, deviation, lower, share
        self.theta, self.least_pivot = theta, 1.0
        for index in range(self.source.n_patterns):
            pattern, own = self.source.patterns + index, self.parameters(index)
            if not own[0] > 0.0:
                return INFINITY
            usual, least, product, deviation = Step(0.0, 0.0, 0.0), 1.0, 1.0, sqrt(own[0])
            for at in range(pattern.row, pattern.row + pattern.m):
                if self.lags[at] == 1.0 and usual.weight:
                    step = usual
                    share = (1.0 - step.phi) * (1.0 + step.phi)
                else:
                    lower = pow(own[1], self.lags[at] - 1.0) if self.lags[at] else 0.0
                    step.phi, step.slope = lower * own[1] if lower else 0.0, lower * self.lags[at]
                    share = (1.0 - step.phi) * (1.0 + step.phi)
                    if not share > 1e-13:
                        return INFINITY
                    step.weight, least = 1.0 / (deviation * sqrt(share)), min(least, share)
                    if self.lags[at] == 1.0:
                        usual = step
                self.steps[at], product = step, product * share
                if product < 1e-200:
                    total, product = total + pattern.n * log(product), 1.0
            total += pattern.n * (log(product) + pattern.m * log(own[0]))
            if self.k:
                total += pattern.n * self.prepare_effects(index)
            # The columns of Z have a mean square of one.
            spread = own[0]
            for a in range(self.size - self.n_structure):
                spread += own[self.n_structure + a] * (self.pairs[a, 0] == self.pairs[a, 1])
            self.least_pivot = min(self.least_pivot, least * own[0] / max(spread, self.source.small))
            spend(&self.source.work_done, 500.0 + pattern.m * (100.0 + 20 * self.k * self.k))
        return total

    cdef void add_effects_covariance(self, const double* theta, double* out) noexcept nogil:
        """Add the G of a group's parameters."""
        cdef Py_ssize_t a, i, j
        for a in range(self.size - self.n_structure):
            i, j = self.pairs[a, 0], self.pairs[a, 1]
            out[i * self.k + j] += theta[self.n_structure + a]
            out[j * self.k + i] = out[i * self.k + j]

    cdef double prepare_effects(self, Py_ssize_t index) noexcept nogil:
        """Find B and W. Returns what the effects add to log det V."""
        cdef Py_ssize_t k = self.k, m = self.source.patterns[index].m, row = self.source.patterns[index].row, i, j
        cdef double* basis = self.bases + row * k
        cdef double* triangle = self.small
        cdef double* matrix = triangle + k * k
        cdef double* half = matrix + k * k
        cdef double* own
        cdef double length, left, along
        memset(triangle, 0, 2 * k * k * sizeof(double))
        for j in range(k):
            own = basis + j * m
            difference(self.steps + row, m, &self.z[row * k + j * m], own)
            length = sqrt(dot(own, own, m))
            # The second round removes the first's rounding error.
            for i in range(2 * j):
                along = dot(basis + i % j * m, own, m)
                add_scaled(basis + i % j * m, -along, m, own)
                triangle[i % j * k + j] += along
            left = sqrt(dot(own, own, m)) if j else length
            triangle[j * k + j] = left if left > REDUNDANT * length else 0.0
            scale(own, 1.0 / left if triangle[j * k + j] else 0.0, m, own)
        self.add_effects_covariance(self.parameters(index), matrix)
        multiply(triangle, False, matrix, False, k, k, k, 1.0, False, half)
        multiply(half, False, triangle, True, k, k, k, 1.0, False, matrix)
        for j in range(k):
            matrix[j * k + j] += 1.0
        if not whiten(matrix, k, False, 1e-13, self.shrinkers + index * k * k):
            return INFINITY
        return log_determinant(self.shrinkers + index * k * k, k)

    cdef void shrink(self, Py_ssize_t index, bint turn, double* vector) noexcept nogil:
        """vector += B (W - I) B' vector, or the same with W'."""
        cdef Py_ssize_t k = self.k, m = self.source.patterns[index].m, j
        cdef const double* basis = self.bases + self.source.patterns[index].row * k
        cdef double* along = self.small
        for j in range(k):
            along[j] = dot(basis + j * m, vector, m)
        multiply(self.shrinkers + index * k * k, turn, along, False, k, k, 1, 1.0, False, along + k)
        for j in range(k):
            add_scaled(basis + j * m, along[k + j] - along[j], m, vector)

    cdef void whiten(self, Py_ssize_t index, const double* vector, double* out) noexcept nogil:
        difference(self.steps + self.source.patterns[index].row, self.source.patterns[index].m, vector, out)
        if self.k:
            self.shrink(index, False, out)

    cdef void find_dual(self, Py_ssize_t index, double* white) noexcept nogil:
        """From a whitened vector to V^-1 times the vector."""
        if self.k:
            self.shrink(index, True, white)
        difference_back(self.steps + self.source.patterns[index].row, self.source.patterns[index].m, white)

    cdef void solve(self, Py_ssize_t index, const double* vector, double* out) noexcept nogil:
        """out = V^-1 vector, which may be in its place."""
        self.whiten(index, vector, out)
        self.find_dual(index, out)

    cdef void add_forms(
        self, Py_ssize_t index, const double* left, const double* right, double factor, double* out
    ) noexcept nogil:
        """out += factor left' dV right, for each of a group's parameters."""
        cdef Py_ssize_t k = self.k, m = self.source.patterns[index].m, row = self.source.patterns[index].row, i, j, a
        cdef const Step* steps = self.steps + row
        cdef double* along = self.small
        cdef Dual total
        if left == right:
            total = correlation_form(steps, m, left, left, True)
        else:
            total = correlation_form(steps, m, left, right, False)
        out[0] += factor * total.value
        if self.n_structure > 1:
            out[1] += factor * self.parameters(index)[0] * total.slope
        for j in range(k):
            along[j] = dot(&self.z[row * k + j * m], left, m)
            along[k + j] = along[j] if left == right else dot(&self.z[row * k + j * m], right, m)
        for a in range(self.size - self.n_structure):
            i, j = self.pairs[a, 0], self.pairs[a, 1]
            out[self.n_structure + a] += factor * (along[i] * along[k + j] + (i != j) * along[j] * along[k + i])

    cdef void times_slope(self, Py_ssize_t index, Py_ssize_t a, const double* vector, double* out) noexcept nogil:
        """out = dV vector, for one of R's parameters."""
        cdef Py_ssize_t m = self.source.patterns[index].m, i
        cdef const Step* steps = self.steps + self.source.patterns[index].row
        cdef double variance = self.parameters(index)[0]
        cdef Dual earlier = Dual(0.0, 0.0), later = Dual(0.0, 0.0)
        for i in range(m):
            earlier = advance(steps + i, earlier, vector[i])
            out[i] = variance * earlier.slope if a else earlier.value
        for i in range(m - 1, -1, -1):
            out[i] += variance * later.slope if a else later.value
            later = advance(steps + i, Dual(later.value + vector[i], later.slope), 0.0)

    cdef void find_correction(self, Py_ssize_t index, Py_ssize_t j, double* left, double* right) noexcept nogil:
        """V^-1 is Q less the sum of left right' over j: U' B (I - W' W) B' U."""
        cdef Py_ssize_t m = self.source.patterns[index].m, row = self.source.patterns[index].row, i
        copy(self.bases + row * self.k + j * m, m, left)
        copy(left, m, right)
        self.shrink(index, False, right)
        self.find_dual(index, right)
        difference_back(self.steps + row, m, left)
        for i in range(m):
            right[i] = left[i] - right[i]

    cdef void add_traces(self, Py_ssize_t index, Serial other, double factor, double* out) noexcept nogil:
        """out += factor tr(V^-1 dV), with the `other` model's derivatives."""
        cdef Py_ssize_t m = self.source.patterns[index].m, row = self.source.patterns[index].row, i, j, a
        cdef double* left = self.vectors
        cdef double* right = left + m
        cdef double* forms = other.forms
        cdef double variance = self.parameters(index)[0]
        cdef Dual diagonal, unused, total = Dual(0.0, 0.0)
        for i in range(row, row + m):
            whiten_correlation(self.steps + i, variance, other.steps + i, &diagonal, &unused, &unused)
            total = Dual(total.value + diagonal.value, total.slope + diagonal.slope)
        forms[0], forms[1] = total.value, total.slope * other.parameters(index)[0]
        for j in range(self.k):
            self.find_correction(index, j, left, right)
            other.add_forms(index, left, right, -1.0, forms)
        add_scaled(forms, factor, other.n_structure, out)
        for a in range(other.size - other.n_structure):
            i, j = other.pairs[a, 0], other.pairs[a, 1]
            self.solve(index, &other.z[row * other.k + i * m], left)
            out[other.n_structure + a] += factor * (1 + (i != j)) * dot(left, &other.z[row * other.k + j * m], m)

    cdef void add_products(
        self, Py_ssize_t index, Serial one, Serial other, double factor, double* out, Py_ssize_t stride
    ) noexcept nogil:
        """out[a, b] += factor tr(V^-1 dV_a V^-1 dV_b), with a from `one` model and b from the `other`.

        An entry of G has a derivative of rank two, so its row and column are forms.
        """
        cdef Py_ssize_t m = self.source.patterns[index].m, row = self.source.patterns[index].row, j, a, b
        cdef double* left = self.vectors
        cdef double* right = left + m
        cdef double* moved = right + m
        cdef double* solved = moved + m
        cdef double products[4]
        for a in range(one.n_structure, one.size):
            find_pair_forms(self, index, one, a, other)
            add_scaled(other.forms, factor, other.size, out + a * stride)
            for b in range(other.n_structure if one is other else 0):
                out[b * stride + a] += factor * other.forms[b]
        for b in range(other.n_structure, 0 if one is other else other.size):
            find_pair_forms(self, index, other, b, one)
            for a in range(one.n_structure):
                out[a * stride + b] += factor * one.forms[a]
        if one is self and other is self:
            own_products(self.steps + row, self.parameters(index)[0], m, products)
        else:
            correlation_products(self.steps + row, self.parameters(index)[0], one.steps + row, other.steps + row, m, products)
        for a in range(2):
            products[2 + a] *= one.parameters(index)[0]
            products[2 * a + 1] *= other.parameters(index)[0]
        # V^-1 A V^-1 is Q A Q less, for each correction, Q A left right' and right left' A V^-1.
        for j in range(self.k):
            self.find_correction(index, j, left, right)
            for a in range(one.n_structure):
                one.times_slope(index, a, left, moved)
                self.solve(index, moved, solved)
                difference(self.steps + row, m, moved, moved)
                difference_back(self.steps + row, m, moved)
                add_scaled(moved, 1.0, m, solved)
                other.forms[0] = other.forms[1] = 0.0
                other.add_forms(index, solved, right, -1.0, other.forms)
                add_scaled(other.forms, 1.0, other.n_structure, products + 2 * a)
        for a in range(one.n_structure):
            add_scaled(products + 2 * a, factor, other.n_structure, out + a * stride)

    cdef bint factor_moved(self, Py_ssize_t index, const double* change) noexcept nogil:
        """Factorise V + dV, for a `change` of the parameters. Fails unless that is positive definite.

        Whitened by U, its entry (i, j) below the diagonal is rows[i]' Phi columns[j], where Phi
        decays the first of 1 + k states by the steps in between. Its LDL' factor has that form too,
        with gains for columns. `generators` gets the rows and gains, and `pivots` gets D.
        """
        cdef Py_ssize_t k = self.k, d = k + 1, m = self.source.patterns[index].m, row = self.source.patterns[index].row, i, a, b
        cdef const Step* steps = self.steps + row
        cdef const double* theta = self.parameters(index)
        cdef double* effects = self.small
        cdef double* spent = effects + k * k
        cdef double* pull = spent + d * d
        cdef double* rows
        cdef double* gains
        cdef double turn = theta[0] * change[1] if self.n_structure > 1 else 0.0, pivot
        cdef Dual diagonal, ahead, column
        memset(effects, 0, (k * k + d * d) * sizeof(double))
        self.add_effects_covariance(theta, effects)
        self.add_effects_covariance(change, effects)
        for i in range(m):
            rows, gains = self.generators + 2 * d * i, self.generators + 2 * d * i + d
            whiten_correlation(steps + i, theta[0], steps + i, &diagonal, &ahead, &column)
            rows[0], gains[0] = turn * ahead.slope, column.value
            for a in range(k):
                b = row * k + a * m + i
                rows[1 + a] = steps[i].weight * (self.z[b] - steps[i].phi * self.z[b - (i > 0)])
            pivot = (theta[0] + change[0]) * diagonal.value + turn * diagonal.slope
            for a in range(k):
                gains[1 + a] = dot(effects + a * k, rows + 1, k)
                pivot += gains[1 + a] * rows[1 + a]
            for a in range(d):
                pull[a] = dot(spent + a * d, rows, d)
                pivot -= pull[a] * rows[a]
            if not pivot > 0.0:
                return False
            self.pivots[i], pull[0] = pivot, steps[i].phi * pull[0]
            for a in range(d):
                spent[a] *= steps[i].phi
                spent[a * d] *= steps[i].phi
            for a in range(d):
                gains[a] = (gains[a] - pull[a]) / pivot
            for a in range(d):
                add_scaled(gains, pivot * gains[a], d, spent + a * d)
        return True

    cdef void colour(self, Py_ssize_t index, double* vector) noexcept nogil:
        """Multiply by V's Cholesky factor, which is the inverse of U, times L and the root of D."""
        cdef Py_ssize_t d = self.k + 1, m = self.source.patterns[index].m, i
        cdef const Step* steps = self.steps + self.source.patterns[index].row
        cdef const double* rows
        cdef double* state = self.small
        cdef double news, before = 0.0 if self.factor_moved(index, self.no_change) else NAN
        memset(state, 0, d * sizeof(double))
        for i in range(m):
            rows, news = self.generators + 2 * d * i, sqrt(self.pivots[i]) * vector[i]
            before = vector[i] = (news + dot(rows, state, d)) / steps[i].weight + steps[i].phi * before
            state[0] *= steps[i].phi
            add_scaled(rows + d, news, d, state)

    cdef bint solve_moved(self, Py_ssize_t index, const double* change, double* vector) noexcept nogil:
        """Solve with the V + dV of `factor_moved`, unless that fails."""
        cdef Py_ssize_t d = self.k + 1, m = self.source.patterns[index].m, i
        cdef const Step* steps = self.steps + self.source.patterns[index].row
        cdef const double* rows
        cdef double* state = self.small
        if not self.factor_moved(index, change):
            return False
        difference(steps, m, vector, vector)
        memset(state, 0, d * sizeof(double))
        for i in range(m):
            rows = self.generators + 2 * d * i
            vector[i] -= dot(rows, state, d)
            state[0] *= steps[i].phi
            add_scaled(rows + d, vector[i], d, state)
            vector[i] /= self.pivots[i]
        memset(state, 0, d * sizeof(double))
        for i in range(m - 1, -1, -1):
            rows = self.generators + 2 * d * i
            vector[i] -= dot(rows + d, state, d)
            state[0] *= steps[i].phi
            add_scaled(rows, vector[i], d, state)
        difference_back(steps, m, vector)
        return True


cdef void find_pair_forms(
    Serial self, Py_ssize_t index, Serial owner, Py_ssize_t parameter, Serial other
) noexcept nogil:
    """Write tr(V^-1 dV V^-1 dV_b) to `other.forms`, for an entry of the `owner`'s G and each b of `other`."""
    cdef Py_ssize_t m = self.source.patterns[index].m, first = self.source.patterns[index].row * owner.k
    cdef Py_ssize_t i = owner.pairs[parameter - owner.n_structure, 0], j = owner.pairs[parameter - owner.n_structure, 1]
    self.solve(index, &owner.z[first + i * m], self.vectors)
    if i != j:
        self.solve(index, &owner.z[first + j * m], self.vectors + m)
    memset(other.forms, 0, other.size * sizeof(double))
    other.add_forms(index, self.vectors, self.vectors + m * (i != j), 1.0 + (i != j), other.forms)
