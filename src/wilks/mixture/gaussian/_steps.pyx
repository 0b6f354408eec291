"""Gaussian components: the M-step, the test's penalty, and simulation."""

from libc.math cimport INFINITY, M_PI, log

import numpy as np

from wilks._compiled.linalg cimport (
    add_scaled, copy, log_determinant, scale, set_diagonal, whiten, whiten_with_ridge,
    whitened_trace,
)
from wilks._compiled.streams cimport Stream, fill_normal
from wilks.mixture._family cimport (
    COLLAPSED, COST, DIAGONAL, FLAGS, SINGULAR, WEIGHT, flagged, raise_flag,
)
from wilks.mixture._rows cimport Table
from wilks.mixture.gaussian._record cimport (
    anchor_of, covariance_of, log_constant_of, log_det_of, mean_of, record_size, whitener_of,
)

cdef double LOG_2_PI = log(2.0 * M_PI)
# A component with less than this share of the rows keeps its mean and covariance.
cdef double EMPTY = 1e-20


cdef class Gaussian(Family):
    """Up to `capacity` components under one covariance model.

    `spreads` are the columns' rough scales. `least_variances`, `size_floor` and `ratio` are
    the constraints. `penalty` is the number of rows' worth that pulls toward an anchor.
    """

    def __init__(
        self, kernel, str model, Py_ssize_t capacity, spreads, least_variances, bint size_floor,
        double ratio, double penalty, workers,
    ):
        cdef Py_ssize_t d = len(spreads), i
        self.d, self.capacity, self.record = d, capacity, record_size(d)
        self.n_free, self.n_sums = 1 + d * d + d, (d + 1) * (d + 2) // 2
        self.kernel_offset = WEIGHT + 1 + d * d
        self.allocate(kernel[0], kernel[1], workers)
        self.shapes = Shapes(model, d, capacity)
        self.bounds = Bounds(self.shapes, capacity, least_variances, spreads, size_floor, ratio)
        self.options = DIAGONAL if self.shapes.diagonal else 0
        self.penalty = penalty
        self.anchors = self.memory.take(capacity * self.record)
        self.scatters = self.memory.take(capacity * d * d)
        self.sizes = self.memory.take(capacity)
        self.vector = self.memory.take(d)
        self.spreads = self.memory.take(d)
        for i in range(d):
            self.spreads[i] = spreads[i]

    def pack(self, weights, means, covariances, flags=0):
        """Prepared parameters (k, record)."""
        theta = np.zeros((len(weights), self.record))
        theta[:, <int>FLAGS] = flags
        theta[:, <int>WEIGHT] = weights
        theta[:, WEIGHT + 1:self.kernel_offset] = np.reshape(covariances, (len(weights), -1))
        theta[:, self.kernel_offset:self.kernel_offset + self.d] = means
        cdef double[:, ::1] view = theta
        self.factor(&view[0, 0], len(weights), True)
        return theta

    def unpack(self, theta):
        """Weights, means, covariances and flags."""
        return (
            theta[:, <int>WEIGHT].copy(),
            theta[:, self.kernel_offset:self.kernel_offset + self.d].copy(),
            theta[:, WEIGHT + 1:self.kernel_offset].reshape(-1, self.d, self.d).copy(),
            theta[:, <int>FLAGS].astype(np.int64),
        )

    cdef void start(self, double* out) noexcept nogil:
        cdef Py_ssize_t i, d = self.d
        out[<int>FLAGS], out[<int>WEIGHT] = 0.0, 1.0
        set_diagonal(0.0, d, covariance_of(out))
        for i in range(d):
            mean_of(out, d)[i] = 0.0
            covariance_of(out)[i * d + i] = self.spreads[i] * self.spreads[i]

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        cdef Py_ssize_t d = self.d, area = d * d, a, b, j
        cdef double n = self.rows.total, rows, inverse
        cdef double* shift = self.vector
        cdef const double* old
        cdef const double* sums
        cdef double* new
        cdef double* scatter
        for j in range(k):
            old, new = theta + j * self.record, out + j * self.record
            sums, scatter = self.sums + j * self.n_sums, self.scatters + j * area
            rows = sums[0]
            if not rows > EMPTY * n:
                rows = EMPTY * n
                copy(covariance_of(old), area, scatter)
                copy(mean_of(old, d), d, mean_of(new, d))
            else:
                inverse = 1.0 / rows
                for a in range(d):
                    shift[a] = sums[1 + a] * inverse
                    mean_of(new, d)[a] = mean_of(old, d)[a] + shift[a]
                sums += 1 + d
                for a in range(d):
                    for b in range(0 if self.shapes.diagonal else a):
                        scatter[a * d + b] = scatter[b * d + a] = (
                            sums[0] * inverse - shift[a] * shift[b]
                        )
                        sums += 1
                    # The last terms outweigh the rounding error, so that a variance is positive.
                    scatter[a * d + a] = (
                        max(sums[0] * inverse - shift[a] * shift[a], 0.0)
                        + 1e-15 * shift[a] * shift[a] + self.bounds.noise[a]
                    )
                    sums += 1
            new[<int>WEIGHT], self.sizes[j] = rows / n, rows
            if self.n_anchors:
                self.sizes[j] += self.penalty
                inverse = 1.0 / self.sizes[j]
                old = self.anchors + <Py_ssize_t>anchor_of(old, d)[0] * self.record
                scale(scatter, rows * inverse, area, scatter)
                add_scaled(covariance_of(old), self.penalty * inverse, area, scatter)
        return self.settle(theta, k, out)

    cdef void conform(self, double* theta, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t d = self.d, i, j
        cdef double* own
        for j in range(k):
            own = theta + j * self.record
            self.sizes[j] = self.rows.total * own[<int>WEIGHT]
            for i in range(d * d):
                if not self.shapes.diagonal or i % (d + 1) == 0:
                    self.scatters[j * d * d + i] = covariance_of(own)[i]
        self.settle(theta, k, theta)

    cdef bint settle(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        """Finish an M-step from `scatters` and `sizes`."""
        cdef Py_ssize_t j
        cdef bint collapsed = False
        cdef double n = self.rows.total
        for j in range(k):
            out[j * self.record + FLAGS] = <int>theta[j * self.record + FLAGS] & COLLAPSED
            out[j * self.record + COST] = 0.0
        self.shapes.update(self.scatters, self.sizes, theta, k, out)
        if not (self.factor(out, k, False) and self.bounds.clearly_met(out, k, n)):
            collapsed = self.bounds.enforce(self.scatters, self.sizes, theta, k, n, out)
            self.factor(out, k, True)
        self.penalise(out, k)
        return collapsed

    cdef bint factor(self, double* theta, Py_ssize_t k, bint force) noexcept nogil:
        """Derive the kernel's constants. A singular covariance fails, or if forced is flagged."""
        cdef Py_ssize_t d = self.d, j
        cdef bint diagonal = self.shapes.diagonal, noise
        cdef double* own
        cdef double* whitener
        for j in range(k):
            own = theta + j * self.record
            whitener = whitener_of(own, d)
            if j and self.shapes.equal and covariance_of(own)[0] == covariance_of(theta)[0] and not force:
                copy(whitener_of(theta, d), d * d + 1, whitener)
            else:
                noise = self.bounds.is_noise(covariance_of(own), mean_of(own, d))
                if force:
                    if whiten_with_ridge(covariance_of(own), d, diagonal, whitener) or noise:
                        raise_flag(own, SINGULAR)
                elif noise or not whiten(covariance_of(own), d, diagonal, 1e-14, whitener):
                    return False
                log_det_of(own, d)[0] = log_determinant(whitener, d)
            log_constant_of(own, d)[0] = (
                log(own[<int>WEIGHT]) - 0.5 * (d * LOG_2_PI + log_det_of(own, d)[0])
            )
        return True

    cdef void penalise(self, double* theta, Py_ssize_t k) noexcept nogil:
        """Charge each component `penalty` times KL(N(0, A) || N(0, Sigma)), for the nearest A."""
        cdef Py_ssize_t d = self.d, j, m
        cdef double divergence, least
        cdef double* own
        cdef const double* anchor
        for j in range(k if self.n_anchors else 0):
            own, least = theta + j * self.record, INFINITY
            anchor_of(own, d)[0] = 0
            for m in range(self.n_anchors):
                anchor = self.anchors + m * self.record
                divergence = log_det_of(own, d)[0] - log_det_of(anchor, d)[0] + whitened_trace(
                    whitener_of(own, d), covariance_of(anchor), d, self.shapes.diagonal
                )
                if divergence < least:
                    least, anchor_of(own, d)[0] = divergence, m
            own[<int>COST] = 0.5 * self.penalty * (least - d)

    cdef bint prepare(self, double* theta, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(k):
            if not theta[j * self.record + WEIGHT] > 0.0:
                return False
        if not self.factor(theta, k, False):
            return False
        self.penalise(theta, k)
        return True

    cdef void admit(self, double* theta, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(k):
            theta[j * self.record + FLAGS] = 0.0
        self.shapes.warm = False
        self.factor(theta, k, True)
        self.penalise(theta, k)

    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        cdef Py_ssize_t d = self.d, a, b, j
        cdef double weight
        cdef double* precision = self.vector
        for j in range(k):
            weight = theta[<int>WEIGHT]
            out[<int>WEIGHT] = 1.0 / weight
            for a in range(d):
                precision[a] = 1.0 / covariance_of(theta)[a * d + a]
                mean_of(out, d)[a] = weight * precision[a]
            for a in range(d):
                for b in range(d):
                    covariance_of(out)[a * d + b] = 0.5 * weight * precision[a] * precision[b]
            theta += self.record
            out += self.record

    cdef bint precedes(self, const double* a, const double* b) noexcept nogil:
        cdef Py_ssize_t i, d = self.d
        cdef double gap
        for i in range(d):
            gap = mean_of(b, d)[i] - mean_of(a, d)[i]
            if gap * gap > 1e-18 * covariance_of(a)[i * d + i]:
                return gap > 0.0
        return log_det_of(a, d)[0] < log_det_of(b, d)[0]

    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil:
        self.n_anchors = k if self.penalty else 0
        # The penalised likelihood is bounded, so it needs no size floor.
        self.bounds.suspended = self.n_anchors > 0
        copy(theta, self.n_anchors * self.record, self.anchors)
        return self.n_anchors > 0

    cdef void draw(
        self, const double* component, Stream* stream, Table* out, Py_ssize_t first,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef Py_ssize_t d = self.d, a, b, i
        cdef const double* whitener = whitener_of(component, d)
        cdef double* x = out.x + first
        cdef double* column
        for a in range(d):
            column = x + a * out.stride
            fill_normal(stream, count, column)
            for b in range(0 if self.shapes.diagonal else a):
                add_scaled(x + b * out.stride, -whitener[a * d + b], count, column)
            scale(column, 1.0 / whitener[a * d + a], count, column)
        for a in range(d):
            for i in range(count):
                x[a * out.stride + i] += mean_of(component, d)[a]
