"""Components of one column whose cells vary in width along it."""

from libc.math cimport INFINITY, log

from wilks._compiled.linalg cimport copy, dot
from wilks.mixture.blocks.univariate._steps cimport ESTIMATE, Univariate, values_of
from wilks.mixture.core._curves cimport Curves
from wilks.mixture.core._family cimport COST, FLAGS, ON_SCALE_FLOOR, WAIVED, raise_flag


cdef class UnevenUnivariate(Univariate):
    """A component's scale is also above both `floors`, at the mean of its rows."""

    cdef Curves floors

    def __init__(self, Curves floors, *arguments):
        Univariate.__init__(self, *arguments)
        self.floors = floors

    cdef bint constrain(
        self, const double* theta, Py_ssize_t k, Py_ssize_t n, double* out
    ) except -1 nogil:
        cdef bint collapsed = Univariate.constrain(self, theta, k, n, out)
        cdef Py_ssize_t j
        cdef double mean, least
        cdef double* own
        cdef double* shares
        for j in range(k if n else 0):
            if not self.scaled[j] or self.intervals[j] or self.sums[j] <= 1e-20:
                continue
            own, shares = out + j * self.record, self.shares + j * self.pitch
            mean = dot(shares, self.rows.x, n) / self.sums[j]
            least = log(max(self.floors.at(0, mean), self.floors.at(1, mean)))
            if self.call(ESTIMATE, j, own, 0, 0, shares) < least:
                copy(values_of(theta + j * self.record), self.n_free - 1, values_of(own))
                self.call(ESTIMATE, j, own, 0, n, shares, least, INFINITY)
                own[<int>COST], own[<int>FLAGS] = 0.0, <int>own[<int>FLAGS] & ~(<int>WAIVED)
                raise_flag(own, ON_SCALE_FLOOR)
        return collapsed
