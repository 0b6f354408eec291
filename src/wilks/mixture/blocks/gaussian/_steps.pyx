"""Gaussian components: the M-step, the test's penalty, and simulation."""

from libc.math cimport INFINITY, M_PI, log

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, copy, dot, log_determinant, scale, set_diagonal, square_lower,
    whiten_with_ridge,
)
from wilks._compiled.streams cimport Stream, fill_normal
from wilks.mixture.core._family cimport (
    COLLAPSED, COST, DIAGONAL, FLAGS, SINGULAR, UNSEEN, WEIGHT, flagged, raise_flag,
)
from wilks.mixture.core._rows cimport RowSpan
from wilks.mixture.blocks.gaussian._bounds cimport is_noise
from wilks.mixture.blocks.gaussian._matrices cimport add_matrix, copy_matrix, scale_matrix, whiten_matrix
from wilks.mixture.blocks.gaussian._record cimport (
    anchor_of, covariance_of, log_constant_of, log_det_of, mean_of, record_size, whitener_of,
)
from wilks.mixture.blocks.gaussian._shapes cimport relative_trace, spend_on_matrix

from wilks.mixture.blocks.gaussian.models import shares_no_parameter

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
        self.n_free, self.n_sums = 1 + d * d + d, (d + 1) * (d + 2) // 2 + self.n_extra_sums
        self.kernel_offset = WEIGHT + 1 + d * d
        self.allocate(kernel[0], kernel[1], workers)
        self.shapes = Shapes(model, d, capacity)
        self.bounds = Bounds(self.shapes, capacity, least_variances, spreads, size_floor, ratio)
        self.options = DIAGONAL if self.shapes.diagonal else 0
        self.penalty, self.separable = penalty, shares_no_parameter(model) and not ratio
        self.anchors = self.memory.take(capacity * self.record)
        self.scatters = self.memory.take(capacity * d * d)
        self.sizes = self.memory.take(capacity)
        self.vector, self.precision = self.memory.take(d), self.memory.take(d * d)
        self.spreads = self.memory.take(d)
        for i in range(d):
            self.spreads[i] = spreads[i]

    def use_uneven_floors(self, curves):
        """Let the least variances depend on each component's mean; see `Bounds`."""
        self.bounds.use_uneven_floors(curves)

    def pack(self, weights, values, flags=0, logits=None):
        theta = Family.pack(self, weights, values, flags)
        if self.shapes.diagonal:
            theta[:, WEIGHT + 1:WEIGHT + 1 + self.d * self.d] *= np.eye(self.d).ravel()
        cdef double[:, ::1] view = theta
        self.force_factor(&view[0, 0], len(weights))
        return theta

    def places(self, bint free):
        """Only the diagonals of a diagonal model's matrices count."""
        cdef Py_ssize_t d = self.d
        places = Family.places(self, free)
        if not self.shapes.diagonal:
            return places
        unused = np.flatnonzero(1 - np.eye(d)) + WEIGHT + 1
        return np.setdiff1d(places, [unused, unused + d * d + d + 1])

    cdef void start(self, double* out) noexcept nogil:
        cdef Py_ssize_t i, d = self.d
        out[<int>FLAGS], out[<int>WEIGHT] = 0.0, 1.0
        set_diagonal(0.0, d, covariance_of(out))
        for i in range(d):
            mean_of(out, d)[i] = 0.0
            covariance_of(out)[i * d + i] = self.spreads[i] * self.spreads[i]

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        return specialised(self, theta, k, out)

    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t d = self.d, j
        cdef double* own
        for j in range(k):
            own = theta + j * self.record
            self.sizes[j] = self.rows.total * own[<int>WEIGHT]
            copy_matrix(covariance_of(own), d, self.shapes.diagonal, self.scatters + j * d * d)
        settle(self, theta, k, d, self.shapes.diagonal, theta)

    cdef bint prepare(self, double* theta, Py_ssize_t k) except -1 nogil:
        return specialised(self, NULL, k, theta)

    cdef int force_factor(self, double* theta, Py_ssize_t k) except -1 nogil:
        factor(self, theta, k, self.d, self.shapes.diagonal, True)

    cdef int admit(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t d = self.d, j
        for j in range(k):
            theta[j * self.record + FLAGS] = 0.0
        self.shapes.warm = False
        self.force_factor(theta, k)
        penalise(self, theta, k, d, self.shapes.diagonal)

    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        cdef Py_ssize_t d = self.d, a, b, j
        cdef double weight
        cdef double* precision = self.vector
        cdef bint diagonal = self.shapes.diagonal
        for j in range(k):
            weight = theta[<int>WEIGHT]
            out[<int>WEIGHT] = 1.0 / weight
            for a in range(d):
                precision[a] = 1.0 / covariance_of(theta)[a * d + a]
                mean_of(out, d)[a] = weight * precision[a]
            for a in range(d):
                for b in range(a if diagonal else 0, a + 1 if diagonal else d):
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

    cdef void hold(self, const double* theta, Py_ssize_t k, const char* moving) noexcept nogil:
        cdef Py_ssize_t j, area = self.d * self.d
        set_diagonal(0.0, self.d, self.bounds.held)
        for j in range(k):
            if not moving[j]:
                add_scaled(covariance_of(theta), theta[<int>WEIGHT], area, self.bounds.held)
            theta += self.record

    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil:
        self.n_anchors = k if self.penalty else 0
        # The penalised likelihood is bounded, so it needs no size floor.
        self.bounds.suspended = self.n_anchors > 0
        copy(theta, self.n_anchors * self.record, self.anchors)
        return self.n_anchors > 0

    cdef int draw(
        self, const double* component, Stream* stream, RowSpan* out, Py_ssize_t first,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef Py_ssize_t d = self.d, a, b, i
        cdef const double* whitener = whitener_of(component, d)
        cdef double* x = out.x + first
        cdef double* column
        for a in range(d):
            column = x + a * out.stride
            spend(&self.work_done, count * (50.0 + 5.0 * a))
            fill_normal(stream, count, column)
            for b in range(0 if self.shapes.diagonal else a):
                add_scaled(x + b * out.stride, -whitener[a * d + b], count, column)
            scale(column, 1.0 / whitener[a * d + a], count, column)
        for a in range(d):
            for i in range(count):
                x[a * out.stride + i] += mean_of(component, d)[a]


cdef inline bint specialised(
    Gaussian family, const double* theta, Py_ssize_t k, double* out
) except -1 nogil:
    """With d a constant the C compiler unrolls the loops, whose overhead rules on short data."""
    cdef Py_ssize_t d = family.d
    if d == 1:
        return update(family, theta, k, 1, True, out)
    if family.shapes.diagonal:
        if d == 2:
            return update(family, theta, k, 2, True, out)
        if d == 3:
            return update(family, theta, k, 3, True, out)
        return update(family, theta, k, d, True, out)
    if d == 2:
        return update(family, theta, k, 2, False, out)
    if d == 3:
        return update(family, theta, k, 3, False, out)
    if d == 4:
        return update(family, theta, k, 4, False, out)
    if d == 5:
        return update(family, theta, k, 5, False, out)
    return update(family, theta, k, d, False, out)


cdef inline bint update(
    Gaussian family, const double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal, double* out
) except -1 nogil:
    """`maximize` from `theta`, or without one `prepare`."""
    cdef Py_ssize_t j
    if theta:
        return m_step(family, theta, k, d, diagonal, out)
    for j in range(k):
        if not out[j * record_size(d) + WEIGHT] > 0.0:
            return False
    if not factor(family, out, k, d, diagonal, False):
        return False
    penalise(family, out, k, d, diagonal)
    return True


cdef inline bint m_step(
    Gaussian family, const double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal, double* out
) except -1 nogil:
    cdef Py_ssize_t area = d * d, record = record_size(d), j
    cdef double n = family.rows.total, penalty = family.penalty, rows, inverse
    cdef const double* old
    cdef double* new
    cdef double* scatter
    for j in range(k):
        old, new, scatter = theta + j * record, out + j * record, family.scatters + j * area
        rows = family.sums[j * family.n_sums]
        copy(mean_of(old, d), d, mean_of(new, d))
        if rows > EMPTY * n:
            read_sums(family, family.sums + j * family.n_sums, d, diagonal, mean_of(new, d), scatter)
        else:
            rows = EMPTY * n
            copy_matrix(covariance_of(old), d, diagonal, scatter)
        new[<int>WEIGHT], family.sizes[j] = rows / n, rows
        if family.n_anchors:
            family.sizes[j] += penalty
            inverse = 1.0 / family.sizes[j]
            old = family.anchors + <Py_ssize_t>anchor_of(old, d)[0] * record
            scale_matrix(scatter, rows * inverse, d, diagonal, scatter)
            add_matrix(covariance_of(old), penalty * inverse, d, diagonal, scatter)
    return settle(family, theta, k, d, diagonal, out)


cdef inline void read_sums(
    Gaussian family, const double* sums, Py_ssize_t d, bint diagonal, double* mean, double* scatter
) noexcept nogil:
    """Move `mean` to the centre of its rows, and write their mean squares about it."""
    cdef Py_ssize_t a, b
    cdef double inverse = 1.0 / sums[0], shift
    cdef const double* product = sums + 1 + d
    for a in range(d):
        shift = sums[1 + a] * inverse
        mean[a] += shift
        if not diagonal:
            for b in range(a):
                scatter[a * d + b] = scatter[b * d + a] = (
                    (product[b] - shift * sums[1 + b]) * inverse
                )
            product += a
        # The last terms outweigh the rounding error, so that the variance is positive.
        scatter[a * d + a] = (
            max(product[0] * inverse - shift * shift, 0.0)
            + 1e-15 * shift * shift + family.bounds.noise[a]
        )
        product += 1


cdef inline bint settle(
    Gaussian family, const double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal, double* out
) except -1 nogil:
    """Finish an M-step from `scatters` and `sizes`."""
    cdef Py_ssize_t j, record = record_size(d)
    cdef bint collapsed = False
    cdef double n = family.rows.total
    for j in range(k):
        out[j * record + FLAGS] = <int>theta[j * record + FLAGS] & (COLLAPSED | UNSEEN)
        out[j * record + COST] = 0.0
        if family.shapes.free:
            copy_matrix(family.scatters + j * d * d, d, diagonal, covariance_of(out + j * record))
    if not family.shapes.free:
        family.shapes.update(family.scatters, family.sizes, theta, k, out)
    if not (factor(family, out, k, d, diagonal, False) and family.bounds.clearly_met(out, k, n)):
        collapsed = family.bounds.enforce(family.scatters, family.sizes, theta, k, n, out)
        family.force_factor(out, k)
    penalise(family, out, k, d, diagonal)
    return collapsed


cdef inline bint factor(
    Gaussian family, double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal, bint force
) except -1 nogil:
    """Derive the kernel's constants. A singular covariance fails, or if forced is flagged."""
    cdef Py_ssize_t j
    cdef bint noise
    cdef double* own
    for j in range(k):
        own = theta + j * record_size(d)
        if j and family.shapes.equal and not force:
            copy_matrix(whitener_of(theta, d), d, diagonal, whitener_of(own, d))
            log_det_of(own, d)[0] = log_det_of(theta, d)[0]
            continue
        spend_on_matrix(family.shapes, d)
        noise = is_noise(covariance_of(own), mean_of(own, d), family.bounds.noise, d)
        if noise or force and not diagonal or not whiten_matrix(covariance_of(own), d, diagonal, whitener_of(own, d)):
            if not force:
                return False
            if whiten_with_ridge(covariance_of(own), d, diagonal, whitener_of(own, d)) or noise:
                raise_flag(own, SINGULAR)
        log_det_of(own, d)[0] = log_determinant(whitener_of(own, d), d)
    for j in range(k):
        own = theta + j * record_size(d)
        log_constant_of(own, d)[0] = (
            log(own[<int>WEIGHT]) - 0.5 * (d * LOG_2_PI + log_det_of(own, d)[0])
        )
    return True


cdef inline int penalise(
    Gaussian family, double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal
) except -1 nogil:
    """Charge each component `penalty` times KL(N(0, A) || N(0, Sigma)), for the nearest A."""
    cdef Py_ssize_t j, m, nearest
    cdef double divergence, least
    cdef double* own
    cdef const double* anchor
    cdef const double* whitener
    # One product by BLAS then serves every anchor.
    cdef bint wide = d > 6 and not diagonal
    for j in range(k if family.n_anchors else 0):
        own, least, nearest = theta + j * record_size(d), INFINITY, 0
        whitener = whitener_of(own, d)
        if wide:
            spend_on_matrix(family.shapes, d)
            square_lower(whitener, d, family.precision)
        for m in range(family.n_anchors):
            anchor = family.anchors + m * record_size(d)
            divergence = log_det_of(own, d)[0] - log_det_of(anchor, d)[0] + (
                dot(family.precision, covariance_of(anchor), d * d) if wide
                else relative_trace(whitener, covariance_of(anchor), d, diagonal)
            )
            if divergence < least:
                least, nearest = divergence, m
        anchor_of(own, d)[0] = nearest
        own[<int>COST] = 0.5 * family.penalty * (least - d)
