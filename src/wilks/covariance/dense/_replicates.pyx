"""Making up data for a `Layout`: random, for the bootstrap, or with exact moments."""

from libc.math cimport NAN, sqrt
from libc.stdint cimport uint64_t

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy, unwhiten
from wilks._compiled.streams cimport Stream, chi_square, fill_normal, open_stream
from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._optimiser cimport Optimiser
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._scores cimport Scores


cdef void draw(
    const Pattern* pattern, const double* whitener, Stream* stream, double* y
) noexcept nogil:
    """Draw a pattern's pseudo-subjects. The mean is zero, since no statistic depends on it.

    Many subjects of pure noise enter as Bartlett's factor of their Wishart sum of squares.
    """
    cdef Py_ssize_t m = pattern.m, noise = pattern.n - pattern.with_x, row, i, j
    for row in range(pattern.stored):
        i = row - pattern.with_x
        if i < 0 or noise < m:
            fill_normal(stream, m, y)
        else:
            for j in range(i):
                y[j] = 0.0
            y[i] = sqrt(chi_square(stream, noise - i))
            fill_normal(stream, m - i - 1, y + i + 1)
        unwhiten(whitener, m, y)
        y += m


cdef class Sampler:
    """Overwrites a likelihood's responses with draws at `truth`."""

    cdef Likelihood likelihood
    cdef Arena memory
    cdef double* whiteners
    cdef Stream stream

    def __init__(self, Likelihood likelihood, const double[::1] truth):
        self.likelihood, self.memory = likelihood, Arena()
        self.whiteners = self.memory.take(likelihood.n_squares)
        likelihood.deviance(&truth[0])
        copy(likelihood.whiteners, likelihood.n_squares, self.whiteners)

    cdef void draw(self, uint64_t seed, uint64_t index) noexcept nogil:
        cdef const Pattern* pattern
        cdef Py_ssize_t g
        open_stream(&self.stream, seed, index)
        for g in range(self.likelihood.n_patterns):
            pattern = self.likelihood.patterns + g
            draw(pattern, self.whiteners + pattern.square, &self.stream, self.likelihood.y + pattern.y)


def replicate(
    Optimiser null, const double[::1] truth, Optimiser alternative, const double[:, ::1] starts,
    Py_ssize_t n_first, uint64_t seed, uint64_t first, Scores scores, double[:, ::1] out,
):
    """For data drawn at `truth`, fill each row of `out` with the statistic and any `scores`' moments.

    A row is left as it was where a fit fails.
    """
    cdef Sampler sampler = Sampler(null.likelihood, truth)
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            sampler.draw(seed, first + i)
            copy(null.likelihood.y, null.likelihood.n_values, alternative.likelihood.y)
            null.search(&truth[0], 1, 1)
            alternative.search(&starts[0, 0], starts.shape[0], n_first)
            if not (null.converged and alternative.converged):
                continue
            out[i, 0] = max(null.deviance - alternative.deviance, 0.0)
            if scores is not None:
                scores.subjects.redraw(&sampler.stream)
                scores.measure(null.best, alternative.best, &out[i, 1])


def set_moments(Likelihood source, const double[::1] theta, Likelihood target):
    """Give both the data whose sums of squares are just what `source` expects at `theta`.

    Their layout must store m pseudo-subjects in each pattern. Returns the least deviance that
    any model could reach, or infinity if `theta` is not valid.
    """
    cdef const Pattern* pattern
    cdef Py_ssize_t index, m, i, j
    cdef double* y
    if np.isinf(source.deviance(&theta[0])):
        return np.inf
    for index in range(source.n_patterns):
        pattern = source.patterns + index
        m, y = pattern.m, source.y + pattern.y
        for i in range(m):
            for j in range(m):
                y[i * m + j] = sqrt(pattern.n) if i == j else 0.0
            unwhiten(source.whiteners + pattern.square, m, y + i * m)
        copy(y, m * m, target.y + pattern.y)
    return source.deviance(&theta[0])


def refit_replicates(
    Optimiser optimiser, const double[::1] truth, uint64_t seed, uint64_t first, double[:, ::1] out
):
    """Fill each row of `out` with the error in beta, then theta, for data drawn at `truth`."""
    cdef Likelihood likelihood = optimiser.likelihood
    cdef Sampler sampler = Sampler(likelihood, truth)
    cdef Py_ssize_t i, a
    with nogil:
        for i in range(out.shape[0]):
            sampler.draw(seed, first + i)
            optimiser.search(&truth[0], 1, 1)
            likelihood.deviance(optimiser.best)
            copy(likelihood.beta, likelihood.p, &out[i, 0])
            copy(optimiser.best, optimiser.q, &out[i, likelihood.p])
            for a in range(0 if optimiser.converged else out.shape[1]):
                out[i, a] = NAN
