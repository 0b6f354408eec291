"""The test statistic, and the bootstrap's loop: simulate, round, fit, fit."""

from libc.math cimport NAN, isfinite, nearbyint
from libc.stdint cimport uint64_t

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy
from wilks._compiled.streams cimport Stream, open_stream, uniform
from wilks.mixture._family cimport WEIGHT, Family
from wilks.mixture._rows cimport Rows, Table, empty_rows
from wilks.mixture._search cimport Search


cdef class Simulator:
    """Data sets of `n` rows from the mixture `theta`, rounded as the real data were.

    Column c is rounded to multiples of steps[c] if that is positive. Within the range of
    levels[c], if there are any, it snaps to the nearest of them instead.
    """

    cdef Family family
    cdef Arena memory
    cdef Rows drawn
    cdef const double[:, ::1] theta
    cdef const double[::1] steps
    cdef const double[::1] levels
    cdef const Py_ssize_t[::1] level_starts
    cdef double* bounds
    cdef Py_ssize_t* counts

    def __init__(self, Family family, theta, Py_ssize_t n, steps, levels):
        cdef Py_ssize_t j
        self.family, self.theta, self.steps, self.memory = family, theta, steps, Arena()
        self.levels = np.concatenate([*levels, [0.0]])
        self.level_starts = np.cumsum([0, *map(len, levels)], dtype=np.intp)
        self.drawn = empty_rows(n, family.d, False)
        self.counts = <Py_ssize_t*>self.memory.take(len(theta))
        self.bounds = self.memory.take(len(theta))
        for j, bound in enumerate(np.cumsum(theta[:, <int>WEIGHT])):
            self.bounds[j] = bound

    cdef void draw(self, Stream* stream) noexcept nogil:
        """Fill `drawn`, one component after another."""
        cdef Table* table = &self.drawn.table
        cdef Py_ssize_t k = self.theta.shape[0], i, j, c, first = 0, label
        cdef double u
        for j in range(k):
            self.counts[j] = table.n if k == 1 else 0
        for i in range(table.n if k > 1 else 0):
            u, label = uniform(stream), 0
            for j in range(k - 1):
                label += u >= self.bounds[j]
            self.counts[label] += 1
        for j in range(k):
            self.family.draw(&self.theta[j, 0], stream, table, first, self.counts[j])
            first += self.counts[j]
        for c in range(table.d):
            first = self.level_starts[c]
            if self.level_starts[c + 1] > first:
                snap(
                    table.x + c * table.stride, table.n, &self.levels[first],
                    self.level_starts[c + 1] - first,
                )
            elif self.steps[c]:
                for i in range(c * table.stride, c * table.stride + table.n):
                    table.x[i] = self.steps[c] * nearbyint(table.x[i] / self.steps[c])

    def simulate(self, uint64_t seed, uint64_t index):
        """The columns (d, n) of replicate `index`."""
        cdef Stream stream
        cdef Table* table = &self.drawn.table
        open_stream(&stream, seed, index)
        with nogil:
            self.draw(&stream)
        return np.asarray(<double[:table.d, :table.stride]>table.x)[:, :table.n].copy()


cdef void snap(double* x, Py_ssize_t n, const double* levels, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, span, half
    cdef const double* low
    for i in range(n):
        if levels[0] < x[i] < levels[count - 1]:
            low, span = levels, count - 1
            while span > 1:
                half = span // 2
                low += half * (low[half] <= x[i])
                span -= half
            x[i] = low[x[i] - low[0] > low[1] - x[i]]


cdef class Comparison:
    """Twice the gain of a larger mixture over a null fit, searched the same way every time.

    n_starts[k] is the number of starts for k components; the last k is the larger mixture's.
    """

    cdef Search null, alternative
    cdef Arena memory
    cdef const Py_ssize_t[::1] n_starts
    cdef double* base

    def __init__(self, Search null, Search alternative, n_starts):
        self.null, self.alternative, self.memory = null, alternative, Arena()
        self.n_starts = np.array(n_starts, dtype=np.intp)
        self.base = self.memory.take(alternative.family.capacity * alternative.family.record)

    cdef double gain(self, const double* theta, Py_ssize_t k, double loglik) except? -1 nogil:
        cdef Py_ssize_t record = self.null.family.record, size, last = self.n_starts.shape[0] - 1
        cdef bint penalised = self.alternative.family.anchor(theta, k)
        cdef double value
        self.alternative.family.rows = self.null.family.rows
        copy(theta, k * record, self.base)
        # A null that no constraint holds is already the penalised maximum: it is the anchor.
        if penalised and self.null.family.constrained(theta, k):
            self.null.family.anchor(theta, k)
            self.null.refine(self.base, k)
            self.null.family.anchor(theta, 0)
            loglik = self.null.runs[0].objective
            copy(self.null.runs[0].best, k * record, self.base)
        for size in range(k, last):
            self.alternative.grow(self.base, size, self.n_starts[size + 1])
            copy(self.alternative.runs[0].best, (size + 1) * record, self.base)
        value = self.alternative.runs[0].objective if penalised else self.alternative.runs[0].loglik
        if not isfinite(value - loglik):
            return NAN
        # The larger model contains the null fit itself.
        return 2.0 * max(value - loglik, 0.0)

    def observe(self, Rows rows, const double[:, ::1] theta, double loglik):
        """The statistic of the data, whose null fit is `theta`."""
        cdef double statistic
        self.alternative.expect_rows(rows.table.n)
        self.null.family.rows = rows.table
        with nogil:
            statistic = self.gain(&theta[0, 0], theta.shape[0], loglik)
        return statistic

    def replicate(
        self, Simulator simulator, Py_ssize_t most_distinct, uint64_t seed, uint64_t first,
        double[::1] out,
    ):
        """Fill `out` with the statistics of replicates `first`, `first` + 1, and so on.

        A replicate with at most `most_distinct` distinct rows is fitted through those.
        """
        cdef Py_ssize_t i, k = simulator.theta.shape[0]
        cdef Table* drawn = &simulator.drawn.table
        cdef Rows distinct = empty_rows(min(most_distinct, drawn.n), drawn.d, True)
        cdef Stream stream
        self.alternative.expect_rows(drawn.n)
        with nogil:
            for i in range(out.shape[0]):
                open_stream(&stream, seed, first + i)
                simulator.draw(&stream)
                self.null.family.rows = drawn[0]
                if most_distinct and distinct.collapse(drawn):
                    self.null.family.rows = distinct.table
                self.null.refine(&simulator.theta[0, 0], k)
                out[i] = self.gain(self.null.runs[0].best, k, self.null.runs[0].loglik)
