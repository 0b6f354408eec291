"""Subjects' scores in long series, without a factorisation of each pattern."""

from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, scale
from wilks.covariance.dense._gapped cimport Gapped, Series
from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._markov cimport Markov
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._scores cimport Scores, Side
from wilks.covariance.dense._serial cimport Serial


cdef class MarkovScores(Scores):
    """In time proportional to the rows."""

    cdef Markov markov_null, markov_alternative
    cdef Serial serial  # the alternative's

    def __init__(self, layout, Markov null, Markov alternative):
        Scores.__init__(self, layout, null.source, alternative.source)
        self.markov_null, self.markov_alternative, self.serial = null, alternative, alternative.serial

    cdef int add_subjects(self, const double* null_theta, const double* theta) except -1 nogil:
        cdef Py_ssize_t n_patterns = self.null.likelihood.n_patterns, index
        self.markov_null.deviance(null_theta)
        self.markov_alternative.deviance(theta)
        copy(self.markov_null.beta, self.markov_null.p, self.null.likelihood.beta)
        copy(self.markov_alternative.beta, self.markov_alternative.p, self.alternative.likelihood.beta)
        for index in range(n_patterns):
            self.add_products(self.null, self.markov_null.serial, index)
            self.add_products(self.alternative, self.serial, index)
        self.null.projection.factorise()
        self.alternative.projection.factorise()
        for index in range(n_patterns):
            self.m = self.subjects.patterns[index].m
            self.begin_series(self.null, self.markov_null.serial, index)
            self.begin_series(self.alternative, self.serial, index)
            self.add_pattern(index)
        return 0

    cdef int add_products(self, Side side, Serial own, Py_ssize_t index) except -1 nogil:
        """A pattern's part of the projection's two matrices."""
        cdef const Pattern* pattern = self.subjects.patterns + index
        cdef Py_ssize_t q = side.projection.q, first = self.alternative.likelihood.groups[index] * self.serial.size
        own.add_products(index, self.serial, self.serial, pattern.n, side.projection.information + first * (q + 1), q)
        own.add_products(index, self.markov_null.serial, self.serial, pattern.n, self.cross_of(side, index), q)
        return spend(&self.work_done, 600.0 * pattern.m * self.serial.size)

    cdef void begin_series(self, Side side, Serial own, Py_ssize_t index) noexcept nogil:
        """As `begin_pattern`."""
        cdef Py_ssize_t subject
        side.find_residuals(index)
        for subject in range(self.subjects.patterns[index].stored):
            own.solve(index, side.residuals + subject * self.m, side.duals + subject * self.m)
        memset(side.expected, 0, self.serial.size * sizeof(double))
        own.add_traces(index, self.serial, 1.0, side.expected)

    cdef bint solve_moved(self, Py_ssize_t index, const double* change, double* vector) except -1 nogil:
        spend(&self.work_done, 500.0 * self.m)
        return self.serial.solve_moved(index, change, vector)

    cdef void score(
        self, Side side, Py_ssize_t index, const double* left, const double* right, double pooled,
        double* out,
    ) noexcept nogil:
        out += self.alternative.likelihood.groups[index] * self.serial.size
        scale(side.expected, -1.0, self.serial.size, out)
        self.serial.add_forms(index, left, right, 1.0, out)


cdef class GappedScores(Scores):
    """On a `Grid`, where all of a stratum's subjects share their derivatives."""

    cdef Gapped gapped_null, gapped_alternative
    cdef double* expectations  # for each side and series, of each parameter's score's first term

    def __init__(self, layout, Likelihood null, Likelihood alternative, grid):
        Scores.__init__(self, layout, null, alternative, grid.whole.patterns[:, 0].max())
        self.gapped_null, self.gapped_alternative = grid.likelihood(0, null), grid.likelihood(1, alternative)
        self.expectations = self.memory.take(2 * alternative.n_patterns * alternative.per_group)

    cdef int add_subjects(self, const double* null_theta, const double* theta) except -1 nogil:
        cdef Py_ssize_t n_strata = self.gapped_null.n_patterns, stratum, index
        cdef double* second = self.expectations + self.gapped_null.table.shape[0] * self.gapped_alternative.per_group
        cdef const Series* series
        self.gapped_null.deviance(null_theta)
        self.gapped_alternative.deviance(theta)
        if self.gapped_null.by_pattern or self.gapped_alternative.by_pattern:
            return Scores.add_subjects(self, null_theta, theta)
        self.gapped_null.prepared = self.gapped_alternative.prepared = -1
        self.cells, self.heads = self.gapped_alternative.derivatives.cells, self.gapped_alternative.derivatives.heads
        for stratum in range(n_strata):
            self.gapped_null.fill(null_theta, stratum, NULL)
            self.gapped_alternative.fill(theta, stratum, NULL)
            self.add_stratum(self.null, self.gapped_null, stratum, self.expectations)
            self.add_stratum(self.alternative, self.gapped_alternative, stratum, second)
        self.null.projection.factorise()
        self.alternative.projection.factorise()
        for stratum in range(n_strata):
            self.m = self.gapped_null.patterns[stratum].m
            self.gapped_alternative.fill(theta, stratum, NULL)
            self.gapped_alternative.fill(theta, stratum, self.covariance)
            find_duals(self.gapped_null, stratum)
            find_duals(self.gapped_alternative, stratum)
            for index in range(self.gapped_null.bounds[stratum], self.gapped_null.bounds[stratum + 1]):
                series = self.gapped_null.series + index
                self.gaps, self.n_gaps = &self.gapped_null.gaps[series.gap], series.n_gaps
                self.begin_series(self.null, self.gapped_null, stratum, index, self.expectations)
                self.begin_series(self.alternative, self.gapped_alternative, stratum, index, second)
                self.add_pattern(series.pattern)
        return 0

    cdef int add_stratum(self, Side side, Gapped gapped, Py_ssize_t stratum, double* expectations) except -1 nogil:
        """Its part of the projection's two matrices, and its series' expectations."""
        cdef Py_ssize_t q = side.projection.q, size = self.gapped_alternative.per_group, a, b, index
        cdef double* information = side.projection.information + self.gapped_alternative.groups[stratum] * size * (q + 1)
        cdef double* cross = self.cross_of(side, gapped.series[gapped.bounds[stratum]].pattern)
        cdef const double* product
        cdef double complete
        gapped.begin_stratum(stratum)
        gapped.weigh(stratum, 2.0)
        for a in range(size):
            product = gapped.sandwich(stratum, self.gapped_alternative.derivatives, a)
            for b in range(a + 1):
                information[a * q + b] += self.gapped_alternative.derivatives.trace(b, product)
            for b in range(self.gapped_null.per_group):
                cross[b * q + a] += self.gapped_null.derivatives.trace(b, product)
            complete = self.gapped_alternative.derivatives.trace(a, gapped.precision)
            for index in range(gapped.bounds[stratum], gapped.bounds[stratum + 1]):
                expectations[index * size + a] = complete - gapped.lost_traces[index]
        return 0

    cdef void begin_series(
        self, Side side, Gapped gapped, Py_ssize_t stratum, Py_ssize_t index, const double* expectations
    ) noexcept nogil:
        """As `begin_pattern`, with zeros in the gaps."""
        cdef const Pattern* whole = gapped.patterns + stratum
        cdef Py_ssize_t size = self.gapped_alternative.per_group, first = gapped.series[index].slot * whole.m, a
        cdef Py_ssize_t count = gapped.source.patterns[gapped.series[index].pattern].stored * whole.m
        copy(gapped.dual + first, count, side.duals)
        copy(gapped.y + whole.y + first, count, side.residuals)
        for a in range(gapped.p):
            add_scaled(gapped.x + whole.x + a * whole.stored * whole.m + first, -gapped.beta[a], count, side.residuals)
        copy(expectations + index * size, size, side.expected)


cdef int find_duals(Gapped gapped, Py_ssize_t stratum) except -1 nogil:
    cdef const Pattern* whole = gapped.patterns + stratum
    gapped.find_duals(whole, gapped.white_x + gapped.p * whole.y)
    return 0
