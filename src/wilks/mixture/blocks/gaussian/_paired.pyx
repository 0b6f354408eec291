"""The mixture of the EM-test, in which each univariate null component is split into a pair."""

from libc.math cimport fabs, log

from wilks.mixture.core._family cimport COST, FLAGS, WEIGHT
from wilks.mixture.blocks.gaussian._record cimport covariance_of, mean_of
from wilks.mixture.blocks.gaussian._steps cimport Gaussian


cdef class PairedGaussian(Gaussian):
    """Pair h keeps its means between cuts[h] and cuts[h + 1], and its weights in their ratio.

    Once `released`, both are free. Variances are pulled toward variances[h] by `penalty` rows, and
    a pair whose first has a share b of its weight pays -log(1 - |1 - 2b|).
    """

    cdef public const double[::1] cuts, variances
    cdef public bint released

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        cdef Py_ssize_t j, record = self.record
        cdef double rows, pair, share, old, move, squares
        cdef const double* sums
        cdef double* own
        for j in range(k):
            sums, own, old = self.sums + 3 * j, out + j * record, mean_of(theta + j * record, 1)[0]
            rows = sums[0] + 1e-100
            pair = rows + self.sums[3 * (j ^ 1)]
            move = sums[1] / rows
            if self.released:
                # The penalty is worth one row to the lighter of the two.
                share = min((rows + 1.0) / (pair + 1.0), 0.5) if 2.0 * rows <= pair else max(rows / (pair + 1.0), 0.5)
            else:
                share = self.share(theta, j)
                move = min(max(old + move, self.cuts[j // 2]), self.cuts[j // 2 + 1]) - old
            squares = sums[2] - move * (2.0 * sums[1] - move * rows) + self.penalty * self.variances[j // 2]
            own[<int>FLAGS], own[<int>WEIGHT] = 0.0, share * pair / self.rows.total
            mean_of(own, 1)[0] = old + move
            covariance_of(own)[0] = max(squares / (rows + self.penalty), self.bounds.scale_floor[0])
        self.conform(out, k)
        return False

    cdef double share(self, const double* theta, Py_ssize_t j) noexcept nogil:
        cdef double weight = theta[j * self.record + WEIGHT]
        return weight / (weight + theta[(j ^ 1) * self.record + WEIGHT])

    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t j
        cdef double ratio
        self.force_factor(theta, k)
        for j in range(k):
            ratio = self.variances[j // 2] / covariance_of(theta + j * self.record)[0]
            theta[j * self.record + COST] = 0.5 * (
                self.penalty * (ratio - 1.0 - log(ratio)) - log(1.0 - fabs(1.0 - 2.0 * self.share(theta, j)))
            )

    cdef bint precedes(self, const double* a, const double* b) noexcept nogil:
        return False
