"""The derivatives dV of one chain's covariance, and the information that they carry.

Only the lower triangle of the information is written.
"""

from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, multiply, scale
from wilks.covariance.dense._products cimport multiply_in_slabs


cdef inline int shared_row(const Cell* cells, int at) noexcept nogil:
    """A row or column that holds every cell of a list, or -1."""
    cdef int i = cells[at].i, j = cells[at].j
    while at >= 0 and (i >= 0 or j >= 0):
        if i != cells[at].i and i != cells[at].j:
            i = -1
        if j != cells[at].i and j != cells[at].j:
            j = -1
        at = cells[at].following
    return max(i, j)


cdef inline void weigh_by_reach(
    const Pattern* chain, const double* worth, double* matrix
) noexcept nogil:
    """Multiply entry (i, j) by the worth of the subjects that have both rows."""
    cdef Py_ssize_t m = chain.m, link = 0, i, j
    cdef double reach = 0.0
    for i in range(m - 1, -1, -1):
        if link < chain.links and chain[link].m > i:
            reach += worth[link]
            link += 1
        scale(matrix + i * m, reach, i + 1, matrix + i * m)
        for j in range(i):
            matrix[j * m + i] = matrix[i * m + j]


cdef class Derivatives:
    """For `count` parameters, in an information matrix whose rows are `stride` apart.

    Chains have up to `m` rows, and `add_average` sees up to `n_values` responses at once.
    """

    def __init__(
        self, Py_ssize_t count, Py_ssize_t stride, Py_ssize_t m, Py_ssize_t most_slopes,
        Py_ssize_t n_values,
    ):
        cdef Py_ssize_t most_vectors = m + min(m, count)
        self.memory, self.count, self.stride = Arena(), count, stride
        self.cells = <Cell*>self.memory.take(m * (m + 1) // 2 * most_slopes * sizeof(Cell) // 8)
        self.heads, self.dense = <int*>self.memory.take(count), <int*>self.memory.take(count)
        self.rank_two = <RankTwo*>self.memory.take(count * sizeof(RankTwo) // 8)
        self.vectors = self.memory.take(most_vectors * m)
        self.gram = self.memory.take(most_vectors * most_vectors)
        self.squares = self.memory.take(2 * m * m)
        self.responses = self.memory.take((count + 2) * n_values)

    cdef void clear(self, Py_ssize_t m) noexcept nogil:
        """Start on a chain whose leader has m rows."""
        cdef Py_ssize_t a
        self.m, self.n_cells = m, 0
        for a in range(self.count):
            self.heads[a] = -1

    cdef double trace(self, Py_ssize_t parameter, const double* matrix) noexcept nogil:
        """tr(matrix dV), reading the symmetric matrix's lower triangle."""
        cdef int at = self.heads[parameter]
        cdef double total = 0.0
        while at >= 0:
            total += self.cells[at].value * matrix[self.cells[at].i * self.m + self.cells[at].j]
            at = self.cells[at].following
        return 2.0 * total

    cdef void expand(self, Py_ssize_t parameter, double* out) noexcept nogil:
        """Write dV in full."""
        cdef Py_ssize_t m = self.m
        cdef int at = self.heads[parameter]
        cdef const Cell* cell
        memset(out, 0, m * m * sizeof(double))
        while at >= 0:
            cell = self.cells + at
            out[cell.i * m + cell.j] += cell.value
            out[cell.j * m + cell.i] += cell.value
            at = cell.following

    cdef int add_expected(
        self, const Pattern* chain, const double* whitener, const double* precision,
        const double* worth, double* information,
    ) except -1 nogil:
        """Add the sum over the chain of worth tr(V^-1 dV_a V^-1 dV_b).

        `precision` is the chain's sum of n V^-1.
        """
        cdef Py_ssize_t a, b, k, other
        cdef const double* product
        self.find_rank_two(whitener)
        if self.n_rank_two:
            self.add_rank_two(chain, worth, information)
        for k in range(self.n_dense):
            a = self.dense[k]
            product = self.sandwich(a, chain, whitener, precision, worth)
            for other in range(k + 1 + self.n_rank_two):
                b = self.dense[other] if other <= k else self.rank_two[other - k - 1].parameter
                information[max(a, b) * self.stride + min(a, b)] += self.trace(b, product)
        return 0

    cdef const double* sandwich(
        self, Py_ssize_t parameter, const Pattern* chain, const double* whitener,
        const double* precision, const double* worth,
    ) except NULL nogil:
        """The sum over the chain of worth V^-1 dV V^-1. It lasts until the next call."""
        cdef Py_ssize_t m = self.m
        cdef double* product = self.squares
        cdef double* half = self.squares + m * m
        cdef double* spent = &self.work_done
        self.expand(parameter, product)
        if chain.links == 1 and chain.n:
            multiply_in_slabs(precision, False, product, False, m, m, m, worth[0] / chain.n, half, spent)
            multiply_in_slabs(half, False, precision, False, m, m, m, 1.0 / chain.n, product, spent)
        else:
            multiply_in_slabs(whitener, False, product, False, m, m, m, 1.0, half, spent)
            multiply_in_slabs(half, False, whitener, True, m, m, m, 1.0, product, spent)
            weigh_by_reach(chain, worth, product)
            multiply_in_slabs(whitener, True, product, False, m, m, m, 1.0, half, spent)
            multiply_in_slabs(half, False, whitener, False, m, m, m, 1.0, product, spent)
        spend(spent, m * m * m + 10.0 * self.n_cells)
        return product

    cdef void find_rank_two(self, const double* whitener) noexcept nogil:
        """Tell derivatives of rank two, as of one entry or one visit's variance, from the rest.

        Their vectors are stored whitened: first the m unit vectors, then any others.
        """
        cdef Py_ssize_t m = self.m, a, i, j
        cdef double* vector
        cdef Cell* cell
        cdef int at, shared
        self.n_rank_two, self.n_dense, self.n_vectors = 0, 0, m
        for a in range(self.count):
            at = self.heads[a]
            if at < 0:
                continue
            cell, shared = self.cells + at, shared_row(self.cells, at)
            if shared < 0 or (cell.following >= 0 and self.n_vectors == 2 * m):
                self.dense[self.n_dense] = <int>a
                self.n_dense += 1
                continue
            for i in range(0 if self.n_rank_two else m):
                for j in range(m):
                    self.vectors[i * m + j] = whitener[j * m + i]
            self.rank_two[self.n_rank_two] = RankTwo(cell.value, <int>a, cell.i, cell.j)
            if cell.following >= 0:
                self.rank_two[self.n_rank_two] = RankTwo(1.0, <int>a, shared, <int>self.n_vectors)
                vector = self.vectors + self.n_vectors * m
                memset(vector, 0, m * sizeof(double))
                while at >= 0:
                    cell = self.cells + at
                    i, at = cell.i + cell.j - shared, cell.following
                    add_scaled(self.vectors + i * m + i, cell.value, m - i, vector + i)
                self.n_vectors += 1
            self.n_rank_two += 1

    cdef int add_rank_two(
        self, const Pattern* chain, const double* worth, double* information
    ) except -1 nogil:
        """The rank-two derivatives' information among themselves needs only their vectors' inner products.

        A shorter pattern's are those of the vectors' first entries, so they accumulate.
        """
        cdef Py_ssize_t m = self.m, n = self.n_vectors, done = 0, link, fresh, a, b, i
        cdef const RankTwo* one
        cdef const RankTwo* other
        cdef const double* by_u
        cdef const double* by_v
        cdef double* row
        cdef double weight
        for link in range(chain.links - 1, -1, -1):
            fresh = chain[link].m - done
            for a in range(n):
                for i in range(fresh):
                    self.squares[a * fresh + i] = self.vectors[a * m + done + i]
            multiply(self.squares, False, self.squares, True, n, fresh, n, 1.0, done > 0, self.gram)
            done += fresh
            for a in range(self.n_rank_two):
                one = self.rank_two + a
                if one.u >= done:
                    continue
                by_u, by_v = self.gram + one.u * n, self.gram + one.v * n
                row, weight = information + one.parameter * self.stride, 2.0 * worth[link] * one.factor
                for b in range(a + 1):
                    other = self.rank_two + b
                    row[other.parameter] += weight * other.factor * (
                        by_u[other.u] * by_v[other.v] + by_u[other.v] * by_v[other.u]
                    )
            spend(&self.work_done, 5.0 * self.n_rank_two * self.n_rank_two + n * n * fresh)
        return 0

    cdef int add_average(
        self, const Pattern* pattern, const double* whitener, const double* dual,
        double* information,
    ) except -1 nogil:
        """Add the sum of u' dV_a V^-1 dV_b u over the rows u of `dual`, for one pattern.

        This is the average information of Gilmour, Thompson and Cullis (1995).
        """
        self.find_responses(pattern, whitener, dual)
        return self.add_products(pattern.stored * pattern.m, information)

    cdef int find_responses(
        self, const Pattern* pattern, const double* whitener, const double* dual
    ) except -1 nogil:
        """Write each parameter's whitened dV u, end to end, to `responses`."""
        cdef Py_ssize_t m = pattern.m, n = pattern.stored, length = n * m, a, i, row
        cdef double* raw = self.responses + self.count * length
        # With a visit in each row, a cell's work is on adjacent values.
        cdef double* by_visit = raw + length
        cdef const Cell* cell
        cdef int at
        for row in range(n):
            for i in range(m):
                by_visit[i * n + row] = dual[row * m + i]
        for a in range(self.count):
            memset(raw, 0, length * sizeof(double))
            at = self.heads[a]
            while at >= 0:
                cell = self.cells + at
                if cell.i < m:
                    add_scaled(by_visit + cell.j * n, cell.value, n, raw + cell.i * n)
                    add_scaled(by_visit + cell.i * n, cell.value, n, raw + cell.j * n)
                at = cell.following
            multiply(raw, True, whitener, True, n, m, m, 1.0, False, self.responses + a * length)
            spend(&self.work_done, 2.0 * length * m)
        return 0

    cdef int add_products(self, Py_ssize_t length, double* information) except -1 nogil:
        """Of the `responses`, which have this length."""
        cdef Py_ssize_t a
        for a in range(self.count):
            multiply(
                self.responses, False, self.responses + a * length, False, a + 1, length, 1, 1.0, True,
                information + a * self.stride,
            )
            spend(&self.work_done, 4.0 * length * (a + 1))
        return 0
