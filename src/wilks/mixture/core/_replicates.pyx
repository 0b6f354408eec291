"""The test statistic, and the bootstrap's loop: simulate, round, fit, fit."""

from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport uint64_t

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy
from wilks._compiled.streams cimport Stream, open_stream, uniform
from wilks.mixture.core._curves cimport Curves, interval_of
from wilks.mixture.core._em cimport has_no_maximum
from wilks.mixture.core._family cimport WEIGHT, Family
from wilks.mixture.core._margins cimport Margins
from wilks.mixture.core._rows cimport Rows, RowSpan, empty_rows, is_missing, padded
from wilks.mixture.core._search cimport Search

cdef double ROUNDER = 1.5 * 2.0 ** 52


cdef class Simulator:
    """Data sets of `n` rows from the mixture `theta`, rounded as the real data were.

    Curve c of `heaps` first gathers column c onto its preferred values. It is then rounded to the
    grid of steps[c] through origins[c], if that step is positive and the value starts and ends
    within support[c]. Within the range of levels[c], if there are any, it snaps to the nearest of
    them instead. A `template` (columns, n) holds what every replicate keeps: the missing values,
    and any columns beyond the family's own. So do padded sampling `weights`. `margins` come last.
    `priors` (k, n) are the template's rows' own weights, and `n_responses` is the room that
    subjects need for theirs, which are recorded as column 0 would be.
    """

    cdef Family family
    cdef Arena memory
    cdef Rows drawn
    cdef const double[:, ::1] theta
    cdef const double[::1] steps, origins, weights
    cdef const double[:, ::1] template
    cdef const double[:, ::1] support
    cdef const double[::1] levels
    cdef const Py_ssize_t[::1] level_starts
    cdef const double[:, ::1] bounds
    cdef Py_ssize_t* counts
    cdef Py_ssize_t* labels
    cdef Curves heaps
    cdef Margins margins
    cdef Py_ssize_t n_responses

    def __init__(
        self, Family family, theta, Py_ssize_t n, steps, origins, levels, support, template,
        const double[::1] weights=None, Curves heaps=None, Margins margins=None,
        priors=None, Py_ssize_t n_responses=0,
    ):
        self.family, self.theta, self.steps, self.memory = family, theta, steps, Arena()
        self.levels = np.concatenate([*levels, [0.0]])
        self.level_starts = np.cumsum([0, *map(len, levels)], dtype=np.intp)
        self.origins, self.template, self.support = origins, template, support
        self.drawn = empty_rows(n, len(steps), False)
        self.weights, self.heaps, self.margins = weights, heaps, margins
        if margins is not None:
            self.labels = <Py_ssize_t*>self.memory.take(n)
        if weights is not None:
            self.drawn.table.frequency, self.drawn.table.total = <double*>&weights[0], np.sum(weights)
        self.counts = <Py_ssize_t*>self.memory.take(len(theta))
        shares = theta[None, :, <int>WEIGHT] if priors is None else priors.T
        self.bounds = np.ascontiguousarray(np.cumsum(shares, axis=1))
        self.n_responses = n_responses
        if n_responses:
            self.drawn.table.responses = self.memory.take(padded(n_responses))

    cdef int draw(self, Stream* stream, Py_ssize_t* labels) except -1 nogil:
        """Fill `drawn`, one component after another unless the rows follow a template."""
        cdef RowSpan* table = &self.drawn.table
        cdef Py_ssize_t k = self.theta.shape[0], i, j, c, first = 0, label
        cdef double u
        cdef const double* bounds
        cdef bint in_order = self.template is not None
        labels = labels if labels else self.labels
        for c in range(self.family.d, table.d):
            copy(&self.template[c, 0], table.n, table.x + c * table.stride)
        for j in range(k):
            self.counts[j] = table.n if k == 1 and not in_order else 0
        for i in range(table.n if k > 1 or in_order else 0):
            u, label, bounds = uniform(stream), 0, &self.bounds[i if self.bounds.shape[0] > 1 else 0, 0]
            for j in range(k - 1):
                label += u >= bounds[j]
            if in_order:
                self.family.draw(&self.theta[label, 0], stream, table, i, 1)
                if labels:
                    labels[i] = label
            else:
                self.counts[label] += 1
        for j in range(k):
            self.family.draw(&self.theta[j, 0], stream, table, first, self.counts[j])
            for i in range(self.counts[j] if self.labels else 0):
                labels[first + i] = j
            first += self.counts[j]
        for c in range(table.d):
            if c == 0 and self.n_responses:
                self.record(0, table.responses, self.n_responses)
            elif c < self.family.d:
                self.record(c, table.x + c * table.stride, table.n)
            for i in range(table.n if in_order else 0):
                if is_missing(self.template[c, i]):
                    table.x[c * table.stride + i] = self.template[c, i]
        if self.margins is not None:
            self.margins.impose(table, labels)

    cdef void record(self, Py_ssize_t c, double* x, Py_ssize_t n) noexcept nogil:
        """Write down the draws of column c as its data were."""
        cdef Py_ssize_t i, first = self.level_starts[c], n_levels = self.level_starts[c + 1] - first
        cdef double low = self.support[c, 0], high = self.support[c, 1], value
        for i in range(0 if self.heaps is None else n):
            if self.heaps.covers(c, x[i]) and low < x[i] < high:
                x[i] = self.heaps.at(c, x[i])
        if n_levels:
            snap(x, n, &self.levels[first], n_levels)
        elif self.steps[c]:
            for i in range(n):
                value = nearest_whole((x[i] - self.origins[c]) / self.steps[c])
                value = self.origins[c] + self.steps[c] * value
                if low < value < high and low < x[i] < high:
                    x[i] = value

    def simulate(self, uint64_t seed, uint64_t index, Py_ssize_t[::1] labels=None):
        """The columns (d, n) of replicate `index`. With a template, `labels` gets the components."""
        cdef Stream stream
        cdef RowSpan* table = &self.drawn.table
        open_stream(&stream, seed, index)
        with nogil:
            self.draw(&stream, NULL if labels is None else &labels[0])
        return np.asarray(<double[:table.d, :table.stride]>table.x)[:, :table.n].copy()

    @property
    def responses(self):
        """Those of the latest replicate, padded like a column."""
        return np.asarray(<double[:padded(self.n_responses)]>self.drawn.table.responses).copy()


cdef inline double nearest_whole(double x) noexcept nogil:
    """`nearbyint`, which is a slow call on the x86 that extensions are built for."""
    return (x + ROUNDER) - ROUNDER if fabs(x) < ROUNDER / 3.0 else x


cdef void snap(double* x, Py_ssize_t n, const double* levels, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* low
    for i in range(n):
        if levels[0] < x[i] < levels[count - 1]:
            low = levels + interval_of(levels, count, x[i])
            x[i] = low[x[i] - low[0] > low[1] - x[i]]


cdef inline bint failed(Search search) noexcept nogil:
    return has_no_maximum(search.family, &search.runs[0])


cdef class Comparison:
    """Twice the gain of a larger mixture over a null fit, searched the same way every time.

    n_starts[k] is the number of starts for k components; the last k is the larger mixture's, which
    may be the null's too.
    Replicates' nulls start from the truth, unless `null_starts` asks for a search of them too.
    """

    cdef Search null, alternative
    cdef Arena memory
    cdef const Py_ssize_t[::1] n_starts, null_starts
    cdef double* base
    cdef double* given

    def __init__(self, Search null, Search alternative, n_starts, null_starts=None):
        self.null, self.alternative, self.memory = null, alternative, Arena()
        self.n_starts = np.array(n_starts, dtype=np.intp)
        self.null_starts = None if null_starts is None else np.array(null_starts, dtype=np.intp)
        self.base = self.memory.take(alternative.family.capacity * alternative.family.record)
        self.given = self.memory.take(alternative.family.capacity * alternative.family.record)

    cdef double gain(self, const double* theta, Py_ssize_t k, double loglik) except? -1 nogil:
        cdef Py_ssize_t record = self.null.family.record, size, last = self.n_starts.shape[0] - 1
        cdef bint penalised = self.alternative.family.anchor(theta, k)
        cdef double value
        self.alternative.family.load(self.null.family.rows)
        copy(theta, k * record, self.base)
        # A null that no constraint holds is already the penalised maximum: it is the anchor.
        if penalised and self.null.family.constrained(theta, k):
            self.null.family.anchor(theta, k)
            self.null.refine(self.base, k)
            self.null.family.anchor(theta, 0)
            loglik = self.null.runs[0].objective
            copy(self.null.runs[0].best, k * record, self.base)
        if k == last:  # A search from one component up, with the null as one more start.
            copy(self.base, k * record, self.given)
            self.alternative.refine(NULL if k > 1 else self.given, 1)
            copy(self.alternative.runs[0].best, record, self.base)
        for size in range(1 if k == last else k, last):
            self.alternative.grow(self.base, size, self.n_starts[size + 1], self.given, size + 1 == k)
            copy(self.alternative.runs[0].best, (size + 1) * record, self.base)
        value = self.alternative.runs[0].objective if penalised else self.alternative.runs[0].loglik
        if not isfinite(value - loglik) or failed(self.alternative):
            return NAN
        # The larger model contains the null fit itself.
        return 2.0 * max(value - loglik, 0.0)

    cdef int fit_null(self, const double* truth, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t size
        if self.null_starts is None:
            return self.null.refine(truth, k)
        self.null.refine(NULL, 1)
        for size in range(1, k):
            copy(self.null.runs[0].best, size * self.null.family.record, self.base)
            self.null.grow(self.base, size, self.null_starts[size + 1])
        return 0

    def observe(self, Rows rows, const double[:, ::1] theta, double loglik):
        """The statistic of the data, whose null fit is `theta`."""
        cdef double statistic
        self.alternative.expect_rows(rows.table.n, rows.table.d)
        self.null.family.load(rows.table)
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
        cdef RowSpan* drawn = &simulator.drawn.table
        cdef Rows distinct = empty_rows(min(most_distinct, drawn.n), drawn.d, True)
        cdef Stream stream
        self.null.screens_roughly = self.alternative.screens_roughly = True
        self.alternative.expect_rows(drawn.n, drawn.d)
        if self.null_starts is not None:
            self.null.expect_rows(drawn.n, drawn.d)
        with nogil:
            for i in range(out.shape[0]):
                open_stream(&stream, seed, first + i)
                simulator.draw(&stream, NULL)
                if most_distinct and distinct.collapse(drawn):
                    self.null.family.load(distinct.table)
                else:
                    self.null.family.load(drawn[0])
                self.fit_null(&simulator.theta[0, 0], k)
                if failed(self.null):
                    out[i] = NAN
                else:
                    out[i] = self.gain(self.null.runs[0].best, k, self.null.runs[0].loglik)


def refit_replicates(
    Search search, const double[:, ::1] theta, Simulator simulator, Rows cases, uint64_t seed,
    uint64_t first, Py_ssize_t count,
):
    """The parameters (count, k, record) of one run from `theta` on each replicate.

    Replicates are simulated, or with `cases` are those rows under resampled frequencies.
    """
    cdef Py_ssize_t k = simulator.theta.shape[0], record = search.family.record, i, row, draw
    result = np.empty((count, k, record))
    cdef double[:, :, ::1] out = result
    cdef bint resamples = cases is not None
    cdef RowSpan table = cases.table if resamples else simulator.drawn.table
    cdef Py_ssize_t n = simulator.drawn.table.n
    cdef double[::1] frequency = np.zeros(table.stride)
    cdef Py_ssize_t[::1] owners = np.arange(table.n)
    cdef Stream stream
    cdef const double* weights = simulator.drawn.table.frequency
    cdef double weight
    if resamples and table.frequency and not weights:
        owners = np.repeat(owners, np.rint(<double[:table.n]>table.frequency).astype(np.intp))
    if resamples:
        table.frequency = &frequency[0]
    with nogil:
        for i in range(count):
            open_stream(&stream, seed, first + i)
            if resamples:
                for row in range(table.n):
                    frequency[row] = 0.0
                table.total = 0.0
                for draw in range(n):
                    row = owners[<Py_ssize_t>(uniform(&stream) * n)]
                    weight = weights[row] if weights else 1.0
                    frequency[row] += weight
                    table.total += weight
            else:
                simulator.draw(&stream, NULL)
            search.family.load(table)
            search.refine(&theta[0, 0], k)
            copy(search.runs[0].best, k * record, &out[i, 0, 0])
            if failed(search):
                for row in range(k):
                    out[i, row, <int>WEIGHT:] = NAN
    return result
