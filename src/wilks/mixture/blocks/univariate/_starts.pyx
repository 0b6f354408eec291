"""Where the search for a list of components begins.

A component starts as the estimate from a soft window on the rows, so every kind, a user's too,
gets its starts from its own estimator. A uniform goes to its best interval, at a range of weights.
"""

from libc.math cimport INFINITY, exp, floor, log, pow, sqrt
from libc.stdint cimport uint64_t

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport copy
from wilks._compiled.streams cimport Stream, fill_normal, open_stream, uniform
from wilks.mixture.core._family cimport WEIGHT, Starts
from wilks.mixture.core._rows cimport is_missing
from wilks.mixture.blocks.univariate._intervals cimport Intervals
from wilks.mixture.blocks.univariate._steps cimport ESTIMATE, Univariate

cdef enum:
    N_TILTS = 16
    # Counts that are all above this can differ much and still have the same whole logarithm.
    FAR_FROM_ZERO = 20


cdef inline double bump(double distance, double width) noexcept nogil:
    cdef double z = distance / width, height = 1.0 / (1.0 + min(z * z, 1e20))
    return height * height * height


cdef class UnivariateStarts(Starts):
    cdef Univariate family
    cdef Intervals intervals
    cdef uint64_t seed
    cdef Stream stream
    cdef bint labelled
    cdef const Py_ssize_t[::1] order
    cdef double least, greatest, mean, sd

    def __init__(self, Univariate family, uint64_t seed, bint labelled, order):
        """`labelled` says that the values are codes with no order. Columns go in `order`."""
        self.family, self.seed, self.labelled = family, seed, labelled
        self.order = order
        # Latent classes part slowly, so the first few passes say little about where a run ends.
        self.extra_passes = 12 if labelled else 0
        self.intervals = Intervals(family) if any(family.intervals) else None
        self.n_rounds = 0 if self.intervals is None else 50

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t i
        cdef double x, count, total = 0.0, squares = 0.0, step
        self.least, self.greatest, self.mean = INFINITY, -INFINITY, 0.0
        for i in range(self.family.rows.n):
            x, count = self.value(i), self.family.rows.frequency[i] if self.family.rows.frequency else 1.0
            self.least, self.greatest = min(self.least, x), max(self.greatest, x)
            total, step = total + count, x - self.mean
            self.mean += step * count / total
            squares += count * step * (x - self.mean)
        self.sd = sqrt(squares / total) + 1e-100
        return self.intervals.sort() if self.intervals is not None else 0

    cdef double value(self, Py_ssize_t i) noexcept nogil:
        """The first column, as a share of the trials if there are any."""
        cdef const double* x = self.family.rows.x + i
        return x[0] / max(x[self.family.rows.stride], 1.0) if self.family.rows.d > self.family.d else x[0]

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        cdef Py_ssize_t j, record = self.family.record
        cdef bint afresh = index % 3 == 2 and not self.family.intervals[k]
        cdef double place = 0.618034 * (index + 1), share = 0.5 / k if index % 2 else 0.1
        open_stream(&self.stream, self.seed, index)
        place -= floor(place)
        if self.family.intervals[k]:
            # Weights from that of a single row up to nearly all.
            share = 0.95 * pow(self.family.rows.total, -place * place)
            if self.family.weights is not None and index:
                afresh = True
                if not self.others_move(k):
                    return False
        copy(base, k * record, out)
        self.family.reset(k, out + k * record)
        for j in range(k + 1):
            if afresh:
                out[j * record + WEIGHT] = 1.0
            else:
                out[j * record + WEIGHT] = share if j == k else (1.0 - share) * base[j * record + WEIGHT]
        self.family.set_weights(out, k + 1)
        for j in range(0 if afresh else k, k + 1):
            if not self.family.intervals[j]:
                self.window(index, uniform(&self.stream) if afresh else place)
                self.estimate(j, out + j * record)
        for j in range(k, -1, -1):
            if self.family.intervals[j] and (j == k or index % 2):
                # `retry` makes the winner exact.
                self.intervals.place(out, k + 1, j, 2e-8 * self.family.rows.n ** 2)
        return True

    cdef bint others_move(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j, i
        for j in range(k):
            for i in range(self.family.n_free - 1):
                if self.family.free[j, i] and not self.family.intervals[j]:
                    return True
        return False

    cdef int window(self, Py_ssize_t index, double place) except -1 nogil:
        """Weights for the rows: about a point on the line, or a random tilt of each column's codes."""
        cdef Py_ssize_t i, c, n = self.family.rows.n
        cdef double* weights = self.family.shares
        cdef double tilts[N_TILTS]
        cdef const double* column
        cdef double x, least, greatest, centre, width, strength = 1.0 if index % 2 else 1.5
        if self.labelled or self.family.d > 1:
            for i in range(n):
                weights[i] = 1.0
            for c in range(self.family.d):
                fill_normal(&self.stream, N_TILTS, tilts)
                for i in range(N_TILTS):
                    tilts[i] = exp(strength * tilts[i] if self.labelled else 0.18 * i * tilts[0])
                spend(&self.family.work_done, 100.0 * n)
                column = self.family.rows.x + self.order[c] * self.family.rows.stride
                least, greatest = INFINITY, 0.0
                for i in range(0 if self.labelled else n):
                    least, greatest = min(least, column[i]), max(greatest, column[i])
                if least > FAR_FROM_ZERO and not self.labelled:
                    centre = least + uniform(&self.stream) * (greatest - least)
                    for i in range(n):
                        weights[i] *= bump(column[i] - centre, 0.1 * (greatest - least) * self.family.d + 1.0)
                    continue
                for i in range(n):
                    x = column[i]
                    if not is_missing(x):
                        weights[i] *= tilts[<Py_ssize_t>(x if self.labelled else min(log(1.0 + x), 15.0)) % N_TILTS]
            return 0
        # Half the centres are spread over the range, and half follow the bulk of the rows.
        centre = self.mean + 0.7 * self.sd * log((place + 1e-3) / (1.001 - place))
        if index // 2 % 2:
            centre = self.least + place * (self.greatest - self.least)
        width = self.sd * pow(0.35, index // 4 % 3)
        for i in range(n):
            weights[i] = bump(self.value(i) - centre, width)

    cdef int estimate(self, Py_ssize_t j, double* component) except -1 nogil:
        """From the weights in `shares`."""
        cdef Py_ssize_t i, n = self.family.rows.n
        cdef double* weights = self.family.shares
        cdef double total = 0.0
        for i in range(n):
            weights[i] *= self.family.rows.frequency[i] if self.family.rows.frequency else 1.0
            total += weights[i]
        for i in range(n):
            weights[i] /= total
        self.family.call(
            ESTIMATE, j, component, 0, n, weights,
            max(self.family.least_log_scale, self.family.log_noise + 15.0), INFINITY,
        )

    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        """A component on the worst-fitted row alone, as narrow as the constraint allows."""
        cdef Py_ssize_t record = self.family.record, n = self.family.rows.n, row, i
        if index or self.family.intervals[k] or self.labelled:
            return False
        row = self.family.worst_row(base, k)
        for i in range(n):
            self.family.shares[i] = i == row
        copy(base, k * record, out)
        self.family.reset(k, out + k * record)
        out[k * record + WEIGHT] = 1.0 / self.family.rows.total
        self.family.call(
            ESTIMATE, k, out + k * record, 0, n, self.family.shares,
            max(self.family.least_log_scale, self.family.log_noise + 15.0 if self.family.size_floor else -1e7),
            INFINITY,
        )
        return True

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        if not self.family.intervals[j]:
            return False
        self.intervals.sort()
        self.intervals.place(theta, k, j, 1e-7)
        return True
