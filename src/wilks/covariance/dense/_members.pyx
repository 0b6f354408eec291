"""Single subjects, recovered from a layout's pseudo-subjects."""

from libc.math cimport sqrt
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, dot, scale
from wilks._compiled.streams cimport chi_square, fill_normal


cdef class Subjects:
    """A subject's rows are its loadings times its pattern's pseudo-subjects."""

    def __init__(self, layout):
        cdef const double[::1] loadings = layout.members.loadings, shares = layout.members.shares
        self.table, self.pattern_table = layout.members.table, layout.patterns
        self.rolls, self.patterns = <const Roll*>&self.table[0, 0], <const Pattern*>&self.pattern_table[0, 0]
        self.memory, self.count = Arena(), layout.members.table[:, 0].sum()
        self.loadings, self.shares = self.memory.take(len(loadings)), self.memory.take(len(shares))
        self.totals = self.memory.take(len(self.table))
        copy(&loadings[0], len(loadings), self.loadings)
        copy(&shares[0], len(shares), self.shares)

    cdef int redraw(self, Stream* stream) except -1 nogil:
        """Draw normal subjects, given the pseudo-subjects.

        Their noise then has uniformly random orthonormal loadings. Their shares of the pooled rows
        are Dirichlet, if the mean takes equally from every subject.
        """
        cdef Py_ssize_t n_patterns = self.table.shape[0], index, row, other, i, n
        cdef const Roll* roll
        cdef const Pattern* pool
        cdef double* frame
        cdef double* fresh
        cdef double df
        memset(self.totals, 0, n_patterns * sizeof(double))
        for index in range(n_patterns):
            roll, n = self.rolls + index, self.rolls[index].subjects
            frame, pool = self.loadings + roll.loading, self.patterns + roll.pool
            for row in range(self.patterns[index].with_x, self.patterns[index].stored if n else 0):
                fresh = frame + row * n
                fill_normal(stream, n, fresh)
                for other in range(row):
                    add_scaled(frame + other * n, -dot(fresh, frame + other * n, n), n, fresh)
                scale(fresh, 1.0 / sqrt(dot(fresh, fresh, n)), n, fresh)
                spend(&self.work_done, n * (50.0 + 10.0 * row))
            df = roll.free * max(1.0 - <double>pool.with_x / pool.n, 0.1)
            for i in range(n if roll.free else 0):
                self.shares[roll.share + i] = chi_square(stream, df) + 1e-300
                self.totals[roll.pool] += self.shares[roll.share + i]
        for index in range(n_patterns):
            roll = self.rolls + index
            for i in range(roll.subjects if roll.free else 0):
                self.shares[roll.share + i] /= self.totals[roll.pool]
        return 0
