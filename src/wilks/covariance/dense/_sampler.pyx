"""Making up data for a `Layout`: random, for the bootstrap, or with exact moments."""

from libc.math cimport sqrt
from scipy.linalg.cython_lapack cimport dtrtri

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy, unwhiten
from wilks._compiled.streams cimport Stream, chi_square, fill_normal
from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._pattern cimport Pattern
from wilks.covariance.dense._scores cimport Scores
from wilks.covariance.dense._serial cimport Serial
from wilks.covariance.fitting._replicates cimport Sampler


cdef void draw_white(const Pattern* pattern, Stream* stream, double* y) noexcept nogil:
    """Draw a pattern's pseudo-subjects, with unit covariance.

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
        y += m


cdef class PatternSampler(Sampler):
    """Draws at `truth`, and measures the moments of any `scores`.

    A `serial` of its own gives the same draws without a matrix for each pattern.
    """

    cdef Likelihood likelihood, alternative
    cdef Scores scores
    cdef Serial serial
    cdef Arena memory
    cdef double* whiteners
    cdef double* truth

    def __init__(
        self, Likelihood likelihood, const double[::1] truth, Likelihood alternative=None,
        Scores scores=None, Serial serial=None,
    ):
        self.likelihood, self.alternative, self.scores = likelihood, alternative, scores
        self.memory, self.serial = Arena(), serial
        if serial is not None:
            self.truth = self.memory.take(len(truth))
            copy(&truth[0], len(truth), self.truth)
            serial.prepare(self.truth)
            return
        self.whiteners = self.memory.take(likelihood.n_squares)
        likelihood.deviance(&truth[0])
        copy(likelihood.whiteners, likelihood.n_squares, self.whiteners)

    cdef int draw(self) except -1 nogil:
        cdef const Pattern* pattern
        cdef Py_ssize_t g, row
        cdef double* y
        for g in range(self.likelihood.n_patterns):
            pattern = self.likelihood.patterns + g
            y = self.likelihood.y + pattern.y
            draw_white(pattern, &self.stream, y)
            for row in range(pattern.stored):
                if self.serial is None:
                    unwhiten(self.whiteners + pattern.square, pattern.m, y + row * pattern.m)
                else:
                    self.serial.colour(g, y + row * pattern.m)
        if self.alternative is not None:
            copy(self.likelihood.y, self.likelihood.n_values, self.alternative.y)
        return 0

    cdef int measure(self, const double* null_theta, const double* theta, double* out) except -1 nogil:
        if self.scores is None:
            return 0
        self.scores.subjects.redraw(&self.stream)
        return self.scores.measure(null_theta, theta, out)


def set_moments(Likelihood source, const double[::1] theta, Likelihood target):
    """Give both the data whose sums of squares are just what `source` expects at `theta`.

    Their layout must store m pseudo-subjects in each pattern. Returns the least deviance that
    any model could reach, or infinity if `theta` is not valid.
    """
    cdef const Pattern* pattern
    cdef Py_ssize_t index, m, i, j
    cdef double* y
    cdef int order, info
    if np.isinf(source.deviance(&theta[0])):
        return np.inf
    for index in range(source.n_patterns):
        pattern = source.patterns + index
        m, y = pattern.m, source.y + pattern.y
        for i in range(m):
            for j in range(m):
                y[i * m + j] = source.whiteners[pattern.square + j * m + i] / sqrt(pattern.n) if j >= i else 0.0
        order = <int>m
        dtrtri(b"L", b"N", &order, y, &order, &info)
        copy(y, m * m, target.y + pattern.y)
    return source.deviance(&theta[0])
