"""How generalised least squares responds to changes dV of the covariance.

These are the matrices P and Q of Kenward and Roger (1997), in coordinates where the coefficients'
covariance is the identity. Each change costs about as much as one gradient of the likelihood.
"""

from libc.string cimport memset

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, multiply
from wilks.covariance.dense._derivatives cimport Cell, Derivatives
from wilks.covariance.dense._gapped cimport Gapped
from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._products cimport multiply_in_slabs


cdef bint combine(Derivatives derivatives, const double* change, double* out) noexcept nogil:
    """Write the chain's dV for this change of its parameters. Returns whether there is any."""
    cdef Py_ssize_t m = derivatives.m, a
    cdef const Cell* cell
    cdef bint moved = False
    cdef int at
    memset(out, 0, m * m * sizeof(double))
    for a in range(derivatives.count):
        at = derivatives.heads[a] if change[a] else -1
        while at >= 0:
            cell, moved = derivatives.cells + at, True
            out[cell.i * m + cell.j] += change[a] * cell.value
            out[cell.j * m + cell.i] += change[a] * cell.value
            at = cell.following
    return moved


cdef class Sensitivity:
    """At `theta`, which must have a finite deviance. It takes over `likelihood`.

    A `Gapped` one must serve there.

    Below, Z is X and A is dV, both whitened, and Z has orthonormal columns.
    """

    cdef Arena memory
    cdef Likelihood likelihood
    cdef Gapped gapped  # the same, or None
    cdef const double[::1] theta
    cdef readonly object root
    cdef double work_done
    cdef double* z
    cdef double* moved
    cdef double* change
    cdef double* corner
    cdef double* pull
    cdef double* work

    def __init__(self, Likelihood likelihood, const double[::1] theta):
        cdef Py_ssize_t p = likelihood.p, m = 0, most = 0, total = 0, at = 0, index, rows
        for index in range(likelihood.n_patterns):
            rows = likelihood.patterns[index].with_x * likelihood.patterns[index].m
            m, most, total = max(m, likelihood.patterns[index].m), max(most, rows), total + rows
        self.likelihood, self.theta, self.memory = likelihood, theta, Arena()
        self.gapped = likelihood if isinstance(likelihood, Gapped) else None
        self.z, self.moved = self.memory.take(p * total), self.memory.take(p * most)
        self.change, self.corner = self.memory.take(m * m), self.memory.take(m * m)
        self.pull, self.work = self.memory.take(m * m), self.memory.take(m * m)
        with nogil:
            likelihood.deviance(&theta[0])
            for index in range(likelihood.n_patterns):
                rows = likelihood.patterns[index].with_x * likelihood.patterns[index].m
                multiply_in_slabs(
                    likelihood.root, False, likelihood.white_x + at, False, p, p, rows, 1.0,
                    self.z + at, &self.work_done,
                )
                at += p * rows
        cdef double[::1] root = np.zeros(p * p + 1)
        copy(likelihood.root, p * p, &root[0])
        self.root = np.asarray(root)[:p * p].reshape(p, p)

    def responses(self, const double[:, ::1] changes):
        """Z' A Z for each row of changes to the parameters, and the sum of Z' A A Z."""
        slopes, squares, _ = self.visit(changes, False)
        return slopes, squares

    def information(self, const double[:, ::1] changes):
        """The expected Hessian of the restricted deviance: tr(R A R B), where R = I - Z Z'."""
        slopes, _, traces = self.visit(changes, True)
        if self.gapped is not None:
            traces += changes @ self.gapped.expected_information(self.theta)
        flat = slopes.reshape(len(slopes), self.root.size)
        return traces @ np.asarray(changes).T + flat @ flat.T

    cdef visit(self, const double[:, ::1] changes, bint with_traces):
        cdef Likelihood likelihood = self.likelihood
        cdef Derivatives derivatives = likelihood.derivatives
        cdef Py_ssize_t p = likelihood.p, count = changes.shape[0], index, first, k, a, link
        cdef const Pattern* chain
        cdef const double* z = self.z
        # The last matrix is the sum of squares. The spare entry keeps the array from being empty.
        cdef double[::1] out = np.zeros((count + 1) * p * p + 1)
        cdef double[:, ::1] traces = np.zeros((count, likelihood.size))
        with nogil:
            likelihood.prepared = -1
            for index in range(likelihood.n_patterns):
                chain, first = likelihood.patterns + index, likelihood.groups[index] * likelihood.per_group
                if not chain.links:
                    continue
                likelihood.fill(&self.theta[0], index, NULL)
                for k in range(count):
                    if not combine(derivatives, &changes[k, first], self.change):
                        continue
                    self.add_chain(chain, z, &out[k * p * p], NULL if with_traces else &out[count * p * p])
                    for a in range(likelihood.per_group if with_traces else 0):
                        traces[k, first + a] += derivatives.trace(a, self.pull)
                    spend(&self.work_done, 1000.0 + 20.0 * derivatives.n_cells + chain.m ** 3)
                for link in range(chain.links):
                    z += p * chain[link].with_x * chain[link].m
        matrices = np.asarray(out)[:(count + 1) * p * p].reshape(count + 1, p, p)
        return matrices[:count], matrices[count], np.asarray(traces)

    cdef int add_chain(
        self, const Pattern* chain, const double* z, double* slope, double* squares
    ) except -1 nogil:
        """For the dV in `change`, add Z' A Z to `slope` and Z' A A Z to `squares`.

        Without `squares`, leave in `pull` the matrix whose trace with another dV is that of
        A (n I - 2 Z Z') B. A shorter pattern's A is the corner of its leader's. With gaps, n I
        is left to `information`.
        """
        cdef Py_ssize_t p = self.likelihood.p, m = chain.m, link, own, tall, rows, i, j
        cdef const double* whitener = self.likelihood.whiteners + chain.square
        cdef double* spent = &self.work_done
        multiply_in_slabs(whitener, False, self.change, False, m, m, m, 1.0, self.work, spent)
        multiply_in_slabs(self.work, False, whitener, True, m, m, m, 1.0, self.change, spent)
        memset(self.pull, 0, m * m * sizeof(double))
        for link in range(chain.links):
            own = chain[link].m
            tall, rows = p * chain[link].with_x, own * chain[link].with_x
            for i in range(own):
                copy(self.change + i * m, own, self.corner + i * own)
            multiply_in_slabs(z, False, self.corner, False, tall, own, own, 1.0, self.moved, spent)
            if self.gapped is not None:
                self.gapped.project(chain - self.gapped.patterns, self.moved, p)
            multiply(self.moved, False, z, True, p, rows, p, 1.0, True, slope)
            if squares:
                multiply(self.moved, False, self.moved, True, p, rows, p, 1.0, True, squares)
            else:
                multiply_in_slabs(self.moved, True, z, False, own, tall, own, -2.0, self.work, spent)
                if self.gapped is None:
                    add_scaled(self.corner, chain[link].n, own * own, self.work)
                for i in range(own):
                    for j in range(own):
                        self.pull[i * m + j] += 0.5 * (self.work[i * own + j] + self.work[j * own + i])
            z += p * rows
            spend(spent, 2.0 * rows * p * (own + p))
        if not squares:
            multiply_in_slabs(whitener, True, self.pull, False, m, m, m, 1.0, self.work, spent)
            multiply_in_slabs(self.work, False, whitener, False, m, m, m, 1.0, self.pull, spent)
        return 0
