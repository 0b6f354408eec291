"""The variance of subjects' scores, in the directions that an alternative adds to its null."""

from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, dot, multiply, scale, whiten_with_ridge

# A score has no part along parameters that the data cannot tell apart, so a ridge removes them.
cdef double RIDGE = 1e-12


cdef void find_root(double* matrix, Py_ssize_t d, double* root) noexcept nogil:
    """Whiten a positive semidefinite matrix, of which the lower triangle is given."""
    cdef Py_ssize_t a, b
    for a in range(d):
        matrix[a * d + a] = matrix[a * d + a] * (1.0 + RIDGE) if matrix[a * d + a] > 0.0 else 1.0
        for b in range(a):
            matrix[b * d + a] = matrix[a * d + b]
    whiten_with_ridge(matrix, d, False, root)


cdef class Projection:
    """`null_moves` and `moves` are one for each model's free parameters, and zero for fixed ones.

    The caller fills `information`, the alternative's sum of tr(V^-1 dV_a V^-1 dV_b), and `cross`,
    the same with a from the null. Scores are then whitened, and cleared of the null's directions.
    """

    def __init__(self, null_moves, moves):
        cdef Py_ssize_t q = len(moves), q0 = len(null_moves)
        self.null_moves, self.moves, self.q, self.q0, self.memory = null_moves, moves, q, q0, Arena()
        self.information, self.root = self.memory.take(q * q), self.memory.take(q * q)
        self.cross, self.tangent = self.memory.take(q0 * q), self.memory.take(q0 * q)
        self.scatter, self.white = self.memory.take(q * q), self.memory.take(BLOCK * q)
        self.total, self.weighted = self.memory.take(q), self.memory.take(q)
        self.work = self.memory.take(max(2 * q0 * q0, BLOCK * q0, q))

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t q = self.q
        memset(self.information, 0, q * q * sizeof(double))
        memset(self.cross, 0, self.q0 * q * sizeof(double))
        memset(self.scatter, 0, q * q * sizeof(double))
        memset(self.total, 0, q * sizeof(double))
        memset(self.weighted, 0, q * sizeof(double))
        self.fourth, self.count = 0.0, 0

    cdef int factorise(self) except -1 nogil:
        """Find the information's whitener, and an orthonormal `tangent` to the null beneath it."""
        cdef Py_ssize_t q = self.q, q0 = self.q0, a, b
        cdef double* gram = self.work
        for a in range(q):
            for b in range(a + 1):
                self.information[a * q + b] *= self.moves[a] * self.moves[b]
        find_root(self.information, q, self.root)
        for a in range(q):
            self.root[a * q + a] *= self.moves[a]
        for a in range(q0):
            scale(self.cross + a * q, self.null_moves[a], q, self.tangent + a * q)
        multiply(self.tangent, False, self.root, True, q0, q, q, 1.0, False, self.cross)
        multiply(self.cross, False, self.cross, True, q0, q, q0, 1.0, False, gram)
        find_root(gram, q0, gram + q0 * q0)
        multiply(gram + q0 * q0, False, self.cross, False, q0, q0, q, 1.0, False, self.tangent)
        return spend(&self.work_done, 2.0 * q * q * q)

    cdef void solve(self, const double* scores, Py_ssize_t rows, double* out) noexcept nogil:
        """Each row's scoring step."""
        multiply(scores, False, self.root, True, rows, self.q, self.q, 1.0, False, self.white)
        multiply(self.white, False, self.root, False, rows, self.q, self.q, 1.0, False, out)

    cdef int add(self, const double* scores, Py_ssize_t rows) except -1 nogil:
        """Count up to `BLOCK` more subjects."""
        cdef Py_ssize_t q = self.q, i
        cdef double* white = self.white
        cdef double square
        multiply(scores, False, self.root, True, rows, q, q, 1.0, False, white)
        multiply(white, False, self.tangent, True, rows, q, self.q0, 1.0, False, self.work)
        multiply(self.work, False, self.tangent, False, rows, self.q0, q, -1.0, True, white)
        multiply(white, True, white, False, q, rows, q, 1.0, True, self.scatter)
        for i in range(rows):
            square = dot(white + i * q, white + i * q, q)
            add_scaled(white + i * q, 1.0, q, self.total)
            add_scaled(white + i * q, square, q, self.weighted)
            self.fourth += square * square
        self.count += rows
        return spend(&self.work_done, 4.0 * rows * q * q)

    cdef void finish(self, double* moments) noexcept nogil:
        """With t the projected scores less their mean, and S the sum of t t': tr S, tr S^2 and sum |t|^4."""
        cdef Py_ssize_t q = self.q, a
        cdef double* mean = self.total
        cdef double n = self.count, trace = 0.0, square
        scale(self.total, 1.0 / n, q, mean)
        square = dot(mean, mean, q)
        multiply(self.scatter, False, mean, False, q, q, 1, 1.0, False, self.work)
        for a in range(q):
            trace += self.scatter[a * q + a]
        moments[2] = (
            self.fourth + 4.0 * (dot(mean, self.work, q) - dot(mean, self.weighted, q))
            + square * (2.0 * trace - 3.0 * n * square)
        )
        multiply(mean, False, mean, False, q, 1, q, -n, True, self.scatter)
        moments[0], moments[1] = trace - n * square, dot(self.scatter, self.scatter, q * q)
