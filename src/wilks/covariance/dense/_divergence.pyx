"""How far one autoregressive model is from another, in time proportional to the rows."""

from libc.math cimport INFINITY
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, dot
from wilks.covariance.dense._serial cimport Serial
from wilks.covariance.fitting._objective cimport Objective


cdef class Divergence(Objective):
    """The deviance that `serial` expects of data from `truth`, less the truth's own.

    That is twice their Kullback-Leibler divergence. Both are on one layout.
    """

    cdef Serial truth, serial
    cdef double least
    cdef double* true_theta
    cdef double* linear  # the truth's V is the sum of these times its derivatives
    cdef double* theta
    cdef double* products

    def __init__(self, Serial truth, const double[::1] true_theta, Serial serial):
        cdef Py_ssize_t size = len(true_theta), a
        Objective.__init__(self, serial.source.size, 0, False)
        self.truth, self.serial, self.n_rows = truth, serial, serial.source.n_rows
        self.true_theta, self.linear = self.memory.take(size), self.memory.take(size)
        self.theta, self.products = self.memory.take(self.size), self.memory.take(truth.size * serial.size)
        for a in range(size):
            self.true_theta[a] = true_theta[a]
            self.linear[a] = 0.0 if 0 < a % truth.size < truth.n_structure else true_theta[a]
        self.least = truth.prepare(self.true_theta) + self.n_rows

    cdef double deviance(self, const double* theta) except? -1 nogil:
        cdef Py_ssize_t size = self.truth.size, index
        copy(theta, self.size, self.theta)
        cdef double total = self.serial.prepare(self.theta)
        if not total < INFINITY:
            return INFINITY
        self.least_pivot = self.serial.least_pivot
        for index in range(self.serial.source.n_patterns):
            memset(self.products, 0, size * sizeof(double))
            self.serial.add_traces(index, self.truth, self.serial.source.patterns[index].n, self.products)
            total += dot(self.products, self.linear + self.truth.source.groups[index] * size, size)
        return total - self.least

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """n tr(V^-1 dV) less n tr(V^-1 V0 V^-1 dV), and the expected information."""
        cdef Py_ssize_t q = self.size, size = self.serial.size, index, first, a
        cdef const double* linear
        cdef double n
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        for index in range(self.serial.source.n_patterns):
            n, first = self.serial.source.patterns[index].n, self.serial.source.groups[index] * size
            linear = self.linear + self.truth.source.groups[index] * self.truth.size
            self.serial.add_traces(index, self.serial, n, gradient + first)
            memset(self.products, 0, self.truth.size * size * sizeof(double))
            self.serial.add_products(index, self.truth, self.serial, n, self.products, size)
            for a in range(self.truth.size):
                add_scaled(self.products + a * size, -linear[a], size, gradient + first)
            if information:
                self.serial.add_products(index, self.serial, self.serial, n, information + first * (q + 1), q)
            spend(&self.work_done, 600.0 * self.serial.source.patterns[index].m * size)
        return 0
