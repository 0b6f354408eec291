"""The likelihood of autoregressive errors and random effects, in time proportional to the rows."""

from libc.math cimport INFINITY
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport copy, dot, multiply
from wilks.covariance.dense._likelihood cimport worth_of
from wilks.covariance.dense._pattern cimport Pattern


cdef class Markov(Objective):
    """Equal to `serial`'s source, whose responses it follows."""

    def __init__(self, Serial serial):
        cdef Likelihood source = serial.source
        cdef Py_ssize_t n = source.n_values, width = source.p + 1
        Objective.__init__(self, source.size, source.p, source.restricted)
        self.serial, self.source, self.n_rows = serial, source, source.n_rows
        self.white, self.pulls = self.memory.take(n * width), self.memory.take(n * width)
        self.theta, self.products = self.memory.take(self.size), self.memory.take(width * width)

    cdef double deviance(self, const double* theta) except? -1 nogil:
        cdef Py_ssize_t n = self.source.n_values, p = self.p, width = p + 1, index, subject, a, at
        cdef const Pattern* pattern
        copy(theta, self.size, self.theta)
        cdef double total = self.serial.prepare(self.theta)
        if not total < INFINITY:
            return INFINITY
        self.least_pivot = self.serial.least_pivot
        for index in range(self.source.n_patterns):
            pattern = self.source.patterns + index
            for subject in range(pattern.stored):
                at = pattern.y + subject * pattern.m
                self.serial.whiten(index, self.source.y + at, self.white + p * n + at)
                for a in range(p if subject < pattern.with_x else 0):
                    self.serial.whiten(
                        index, self.source.x + pattern.x + (a * pattern.with_x + subject) * pattern.m,
                        self.white + a * n + at,
                    )
            spend(&self.work_done, pattern.stored * pattern.m * width * (50.0 + width))
        multiply(self.white, False, self.white, True, width, n, width, 1.0, False, self.products)
        for a in range(p):
            self.beta[a] = self.products[a * width + p]
            copy(self.products + a * width, p, self.gram + a * p)
        return total + self.products[width * width - 1] + self.profile()

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """As by pattern: n tr(V^-1 dV) less the sum of u' dV u, and the expected information."""
        cdef Py_ssize_t n = self.source.n_values, p = self.p, q = self.size, width = p + 1
        cdef Py_ssize_t n_pulls = 1 + self.restricted * p, index, first, subject, a
        cdef const Pattern* pattern
        cdef double* pull
        cdef double leverage
        # The residuals, and for REML the mean's orthonormal columns.
        memset(self.products, 0, width * width * sizeof(double))
        self.products[p] = 1.0
        for a in range(p):
            self.products[a] = -self.beta[a]
            copy(self.root + a * p, p, self.products + (a + 1) * width)
        multiply(self.products, False, self.white, False, n_pulls, width, n, 1.0, False, self.pulls)
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        for index in range(self.source.n_patterns):
            pattern, first = self.source.patterns + index, self.source.groups[index] * self.serial.size
            leverage = 0.0
            for a in range(n_pulls):
                for subject in range(pattern.with_x if a else pattern.stored):
                    pull = self.pulls + a * n + pattern.y + subject * pattern.m
                    if a:
                        leverage += dot(pull, pull, pattern.m)
                    self.serial.find_dual(index, pull)
                    self.serial.add_forms(index, pull, pull, -1.0, gradient + first)
            self.serial.add_traces(index, self.serial, pattern.n, gradient + first)
            if information:
                self.serial.add_products(
                    index, self.serial, self.serial, worth_of(pattern, leverage), information + first * (q + 1), q
                )
            spend(&self.work_done, pattern.m * (100.0 * pattern.stored * n_pulls + 300.0 * self.serial.size))
        return 0
