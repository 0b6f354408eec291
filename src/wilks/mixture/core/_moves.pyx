"""Splits and merges of a mixture's components, each judged on those components' own rows.

A row counts by its responsibility to them, so judging a move for every component costs about as
much as a few passes over the whole mixture, whatever its size.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from wilks._compiled.linalg cimport copy, scale
from wilks.mixture.core._em cimport Run, is_singular
from wilks.mixture.core._family cimport COST, ROUGH, WEIGHT, Family, Starts, sum_shares
from wilks.mixture.core._neighbourhoods cimport Neighbourhood, Neighbourhoods
from wilks.mixture.core._rows cimport Rows, empty_rows
from wilks.mixture.core._search cimport Search

cdef enum:
    CYCLE = 3  # the passes of one accelerated step
    SPLIT_PASSES = 6

cdef double SPLIT_TOLERANCE = 0.05
# A move is only judged on these rows, and so can do with fewer than a start.
cdef double NEGLIGIBLE = 0.02


cdef class Moves:
    """It works in the runs of `search`, on a sample of the `rows` if they are well over `enough`."""

    cdef Search search
    cdef Family family
    cdef Neighbourhoods parts
    cdef Rows rows, sample

    def __init__(self, Search search, Rows rows, Py_ssize_t enough):
        self.search, self.family, self.parts = search, search.family, search.neighbourhoods
        self.rows = self.sample = rows
        if rows.table.n > 1.5 * enough:
            self.sample = empty_rows(enough, rows.table.d, True)
            self.sample.thin(&rows.table)
        self.family.load(rows.table if self.sample is rows else self.sample.unweighted())
        self.parts.reset()
        self.parts.negligible = NEGLIGIBLE
        search.take_care(ROUGH)

    @property
    def total(self):
        """Of the frequencies of the rows in use."""
        return self.family.rows.total

    def use_all_rows(self):
        """Leave any sample."""
        self.parts.visit(NULL)
        self.family.load(self.rows.table)
        self.parts.reset()

    def climb(
        self, const double[:, ::1] start, Py_ssize_t passes, double tolerance,
        double target=-INFINITY, double reach=0.0,
    ):
        """Where EM leads, and the objective there, which is -inf at a singular fit.

        It gives up once `reach` more cycles at its pace would leave it short of `target`.
        """
        cdef Py_ssize_t k = start.shape[0], record = self.family.record
        cdef Run* run = &self.search.runs[0]
        theta = np.empty((k, record))
        cdef double[:, ::1] out = theta
        with nogil:
            self.parts.visit(NULL)
            run.neighbourhood = NULL
            copy(&start[0, 0], k * record, run.following)
            self.family.admit(run.following, k)
            self.search.em.begin(run, k, False)
            while not run.converged and run.n_iter < passes:
                self.search.em.climb(run, run.n_iter + CYCLE, tolerance)
                if run.objective + reach * run.gain < target:
                    break
            copy(run.best, k * record, &out[0, 0])
        return theta, -INFINITY if is_singular(run, record) else run.objective

    def survey(self, const double[:, ::1] theta):
        """Make `theta` the mixture that moves alter. Returns the rows that each pair shares."""
        cdef Py_ssize_t k = theta.shape[0]
        with nogil:
            self.parts.visit(NULL)
            self.parts.k = k
            copy(&theta[0, 0], k * self.family.record, self.parts.base)
            self.parts.measure_overlaps()
        lower = np.asarray(<double[:k, :k]>self.parts.overlaps)
        return lower + lower.T

    def splits(self, Starts starts, Py_ssize_t count):
        """Each component's best split among `count` proposals, and its gain."""
        cdef Py_ssize_t k = self.parts.k, record = self.family.record, index, j
        cdef Search search = self.search
        cdef Neighbourhood* part = self.parts.neighbourhoods
        cdef double[:, :, ::1] proposed = np.empty((count, 2, record))
        cdef Py_ssize_t[::1] parents = np.full(count, -1, np.intp)
        all_pairs, all_gains = np.zeros((k, 2, record)), np.full(k, -np.inf)
        cdef double[:, :, ::1] pairs = all_pairs
        cdef double[::1] gains = all_gains
        cdef double* start = self.parts.spare
        cdef double before
        with nogil:
            self.parts.visit(NULL)
            starts.survey(self.parts.base, k)
            for index in range(count):
                if starts.propose(self.parts.base, k, index, start):
                    j = parents[index] = self.parent_of(start)
                    copy(start + max(j, 0) * record, record, &proposed[index, 0, 0])
                    copy(start + k * record, record, &proposed[index, 1, 0])
            for j in range(k):
                if not self.visit(j, j):
                    continue
                before, search.n_runs = self.height(self.parts.base + j * record, 1), 0
                for index in range(count):
                    if parents[index] == j:
                        copy(&proposed[index, 0, 0], 2 * record, search.blank())
                        search.enter(2, False, 1, part)
                if not search.n_runs:
                    continue
                search.climb(&search.runs[0], SPLIT_PASSES, SPLIT_TOLERANCE / self.family.rows.total)
                if not is_singular(&search.runs[0], record):
                    copy(search.runs[0].best, 2 * record, &pairs[j, 0, 0])
                    gains[j] = search.runs[0].objective - before
                    if not self.family.separable:
                        gains[j] = self.height_in_model(&pairs[j, 0, 0], 2) - before
        return all_pairs, all_gains

    def merges(self, const Py_ssize_t[:, ::1] pairs):
        """The one component that would replace each pair, and the loss."""
        cdef Py_ssize_t record = self.family.record, index
        all_merged, all_losses = np.zeros((len(pairs), record)), np.full(len(pairs), np.inf)
        cdef double[:, ::1] merged = all_merged
        cdef double[::1] losses = all_losses
        cdef double* two = self.parts.spare
        with nogil:
            for index in range(pairs.shape[0]):
                copy(self.parts.base + pairs[index, 0] * record, record, two)
                copy(self.parts.base + pairs[index, 1] * record, record, two + record)
                if not self.visit(pairs[index, 0], pairs[index, 1]):
                    copy(two, record, &merged[index, 0])
                    losses[index] = 0.0  # Both are empty.
                    continue
                losses[index] = self.height(two, 2)
                self.family.admit(two, 1)
                self.family.expect(two, 1)
                self.family.maximize(two, 1, &merged[index, 0])
                if self.family.separable:
                    losses[index] -= self.height(&merged[index, 0], 1)
                else:
                    losses[index] -= self.height_in_model(&merged[index, 0], 1)
        return all_merged, all_losses

    def rescue(self, Starts starts, const double[:, ::1] theta, Py_ssize_t index):
        """`theta` with one more component, on a group too small for a split to hit; or None."""
        cdef bint found
        result = np.zeros((theta.shape[0] + 1, self.family.record))
        cdef double[:, ::1] out = result
        with nogil:
            self.parts.visit(NULL)
            found = starts.rescue(&theta[0, 0], theta.shape[0], index, &out[0, 0])
        return result if found else None

    cdef Py_ssize_t parent_of(self, const double* start) noexcept nogil:
        """The only component that gave weight to a start's new one, or -1."""
        cdef Py_ssize_t j, parent = -1, record = self.family.record
        for j in range(self.parts.k):
            if start[j * record + WEIGHT] != self.parts.base[j * record + WEIGHT]:
                if parent >= 0:
                    return -1
                parent = j
        return parent

    cdef bint visit(self, Py_ssize_t i, Py_ssize_t j) except -1 nogil:
        """Put the family to work on the rows of components i and j. False if they have none."""
        cdef Neighbourhood* part = self.parts.neighbourhoods
        cdef const double* base = self.parts.base
        cdef Py_ssize_t record = self.family.record
        cdef double weight, gathered
        self.parts.visit(NULL)
        memset(part.members, 0, self.parts.k)
        part.members[i] = part.members[j] = True
        part.k, part.offset, self.parts.used = 1 + (i != j), 0.0, 0
        if not self.parts.gather(part):
            return False
        # The rows that were left out would otherwise count against every refit.
        weight = base[i * record + WEIGHT] + (base[j * record + WEIGHT] if i != j else 0.0)
        gathered = max(sum_shares(part.rows.frequency, part.rows.n), 1e-300)
        scale(part.rows.frequency, weight * part.rows.total / gathered, part.rows.n, part.rows.frequency)
        self.parts.visit(part)
        return True

    cdef double height(self, const double* theta, Py_ssize_t k) except? -1 nogil:
        """The objective of these components alone, on the rows visited."""
        cdef double objective = self.family.expect(theta, k)
        cdef Py_ssize_t j
        for j in range(k):
            objective -= theta[j * self.family.record + COST]
        return objective

    cdef double height_in_model(self, double* theta, Py_ssize_t k) except? -1 nogil:
        """`height`, once they agree with the components not visited in what the model shares."""
        cdef Py_ssize_t record = self.family.record, size = k, j
        cdef double* whole = self.parts.spare
        copy(theta, k * record, whole)
        for j in range(self.parts.k):
            if not self.parts.neighbourhoods.members[j]:
                copy(self.parts.base + j * record, record, whole + size * record)
                size += 1
        self.parts.visit(NULL)
        self.family.admit(whole, size)
        self.family.conform(whole, size)
        self.parts.visit(self.parts.neighbourhoods)
        return self.height(whole, k)
