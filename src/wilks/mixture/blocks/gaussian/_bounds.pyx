"""Constraints on the covariances, applied within the M-step.

The model's unconstrained update is kept if it meets them. Otherwise the scatter matrices are
clipped and the update is repeated. That is the exact constrained maximum where covariances
are free, equal, or spherical. In other models it can still break a bound, which `repair` mends.
"""

from libc.math cimport INFINITY, exp, log, sqrt

from wilks._compiled.linalg cimport (
    add_scaled, compose, congruence, copy, eigen, eigen_work, log_determinant, scale,
    set_diagonal, unwhiten, whiten, whiten_with_ridge, whitened_trace,
)
from wilks.mixture.core._family cimport (
    COLLAPSED, COST, FLAGS, ON_RATIO, ON_SCALE_FLOOR, ON_SIZE_FLOOR, UNSEEN, WAIVED, WEIGHT, flagged,
    raise_flag, size_factor,
)
from wilks.mixture.blocks.gaussian._matrices cimport add_matrix, copy_matrix, scale_matrix
from wilks.mixture.blocks.gaussian._record cimport covariance_of, mean_of, record_size, whitener_of
from wilks.mixture.blocks.gaussian._shapes cimport relative_trace, spend_on_matrix

cdef double SLACK = 1e-9


cdef inline double* highest_floor(Bounds bounds) noexcept nogil:
    """A scale floor that is at least every component's."""
    return bounds.scale_floor + bounds.d * bounds.d


cdef inline bint clears(
    const double* whitener, const double* floor, Py_ssize_t d, bint diagonal
) noexcept nogil:
    """Whether tr(Sigma^-1 F) <= 1, for a diagonal floor F."""
    if diagonal:
        return not relative_trace(whitener, floor, d, True) > 1.0
    return not whitened_trace(whitener, floor, d, True) > 1.0


cdef class Bounds:
    """Sigma_j >= diag(least_variances), and optionally the size floor or a ratio of scales.

    With `uneven` cells, the least sd in column c is instead its curve 2c at the component's mean.
    Curve 2c + 1 takes over for a component that is narrower than it in that column by itself.
    """

    def __init__(
        self, Shapes shapes, Py_ssize_t capacity, least_variances, spreads, bint size_floor,
        double ratio,
    ):
        cdef Py_ssize_t d = shapes.d, i
        self.shapes, self.d, self.memory = shapes, d, Arena()
        self.has_size_floor = size_floor and not shapes.equal
        self.least_ratio = ratio * ratio
        self.scale_floor = self.memory.take(2 * d * d)  # and then `highest_floor`
        self.local_floor = self.memory.take(d * d)
        self.noise = self.memory.take(d)
        for i in range(d):
            self.scale_floor[i * d + i] = highest_floor(self)[i * d + i] = least_variances[i]
            self.has_scale_floor |= self.scale_floor[i * d + i] > 0.0
            self.noise[i] = 1e-32 * spreads[i] ** 2
        self.factors = self.memory.take(capacity)
        self.pooled, self.held = self.memory.take(d * d), self.memory.take(d * d)
        self.floor = self.memory.take(d * d)
        self.clipped = self.memory.take(d * d)
        self.whitener = self.memory.take(d * d)
        self.bases = self.memory.take(capacity * d * d)
        self.values = self.memory.take(capacity * d)
        self.work = self.memory.take(eigen_work(d) + d * d)

    def use_uneven_floors(self, Curves curves):
        cdef Py_ssize_t d = self.d, c, i
        cdef double highest
        self.uneven, self.has_scale_floor = curves, True
        for c in range(d):
            highest = 0.0
            for i in range(curves.starts[2 * c], curves.starts[2 * c + 2]):
                highest = max(highest, curves.values[i])
            highest_floor(self)[c * d + c] = highest * highest

    cdef const double* floor_of(self, const double* theta, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        """Component j's scale floor, valid until the next call. A shared covariance meets all."""
        cdef Py_ssize_t d = self.d, c, m
        cdef const double* own
        cdef double least, alone
        if self.uneven is None:
            return self.scale_floor
        for c in range(d):
            least = 0.0
            for m in range(0 if self.shapes.equal else j, k if self.shapes.equal else j + 1):
                own = theta + m * record_size(d)
                least = max(least, self.uneven.at(2 * c, mean_of(own, d)[c]))
                alone = self.uneven.at(2 * c + 1, mean_of(own, d)[c])
                if covariance_of(own)[c * d + c] < (1.0 - SLACK) * alone * alone:
                    least = max(least, alone)
            self.local_floor[c * d + c] = least * least
        return self.local_floor

    cdef void pool(self, const double* theta, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j, d = self.d
        copy_matrix(self.held, d, self.shapes.diagonal, self.pooled)
        for j in range(k):
            add_matrix(covariance_of(theta), theta[<int>WEIGHT], d, self.shapes.diagonal, self.pooled)
            theta += record_size(d)

    cdef bint clearly_met(self, const double* theta, Py_ssize_t k, double n) except -1 nogil:
        """A quick, one-sided test of prepared parameters: tr(Sigma^-1 F) <= 1 gives Sigma >= F."""
        cdef Py_ssize_t j, d = self.d
        cdef bint sized = self.has_size_floor and not self.suspended and k > 1
        cdef bint diagonal = self.shapes.diagonal
        cdef const double* whitener
        cdef double rows, trace
        if self.least_ratio:
            return False
        if sized:
            self.pool(theta, k)
        for j in range(1 if self.shapes.equal else k):
            spend_on_matrix(self.shapes, d)
            whitener = whitener_of(theta + j * record_size(d), d)
            if self.has_scale_floor and not clears(whitener, highest_floor(self), d, diagonal):
                if not clears(whitener, self.floor_of(theta, k, j), d, diagonal):
                    return False
            if sized:
                if flagged(theta + j * record_size(d), UNSEEN):
                    return False
                rows = n * theta[j * record_size(d) + WEIGHT]
                trace = relative_trace(whitener, self.pooled, d, diagonal)
                # 1 + rows is below the factor's reciprocal, and usually enough.
                if trace > min(1.0 + rows, 1e6) and trace * size_factor(rows) > 1.0:
                    return False
        return True

    cdef bint enforce(
        self, double* scatters, const double* sizes, const double* theta, Py_ssize_t k, double n,
        double* out,
    ) except -1 nogil:
        """Constrain the covariances in `out`, the update of `theta`, and set flags and prices.

        Returns whether a component has just collapsed.
        """
        cdef Py_ssize_t j, area = self.d * self.d, record = record_size(self.d)
        cdef bint collapsed = False, changed = False
        cdef double* own
        cdef const double* floor
        for j in range(k):
            own = out + j * record
            if j and self.shapes.equal:
                copy_matrix(scatters, self.d, self.shapes.diagonal, scatters + j * area)
                raise_flag(own, <int>out[<int>FLAGS] & ON_SCALE_FLOOR)
                continue
            # A shared shape lends a thin component what its own scatter lacks.
            if not self.shapes.shape_varies:
                copy_matrix(covariance_of(own), self.d, self.shapes.diagonal, scatters + j * area)
            floor = self.floor_of(out, k, j)
            if self.has_scale_floor and not self.above(covariance_of(own), floor):
                self.clip(scatters + j * area, floor)
                raise_flag(own, ON_SCALE_FLOOR)
        if self.has_size_floor and not self.suspended and k > 1:
            collapsed = self.apply_size_floor(scatters, theta, k, n, out)
        if self.least_ratio:
            self.apply_ratio(scatters, sizes, k, out)
        for j in range(k):
            changed |= flagged(out + j * record, ON_SCALE_FLOOR | ON_SIZE_FLOOR | ON_RATIO)
        if changed:
            self.shapes.update(scatters, sizes, theta, k, out)
            self.repair(out, k)
        return collapsed

    cdef bint above(self, const double* matrix, const double* floor) except -1 nogil:
        cdef Py_ssize_t d = self.d, i
        if self.shapes.diagonal:
            for i in range(d):
                if matrix[i * d + i] <= (1.0 - SLACK) * floor[i * d + i]:
                    return False
            return True
        spend_on_matrix(self.shapes, d)
        copy(matrix, d * d, self.work)
        add_scaled(floor, SLACK - 1.0, d * d, self.work)
        return whiten(self.work, d, False, 0.0, self.whitener)

    cdef int clip(self, double* matrix, const double* floor) except -1 nogil:
        """Replace a scatter matrix by the likeliest covariance that is above `floor`.

        Either may be singular. Whitened by their sum they have the same eigenvectors, and
        eigenvalues s and 1 - s, of which the larger is wanted.
        """
        cdef Py_ssize_t d = self.d, i
        if self.shapes.diagonal:
            for i in range(d):
                matrix[i * d + i] = max(matrix[i * d + i], floor[i * d + i])
            return 0
        spend_on_matrix(self.shapes, d)
        copy(matrix, d * d, self.work)
        add_scaled(floor, 1.0, d * d, self.work)
        whiten_with_ridge(self.work, d, False, self.whitener)
        congruence(self.whitener, matrix, d, self.work, matrix)
        spend_on_matrix(self.shapes, d)
        eigen(matrix, d, False, self.bases, self.values, self.work)
        for i in range(d):
            self.values[i] = max(self.values[i], 1.0 - self.values[i])
            unwhiten(self.whitener, d, self.bases + i * d)
        compose(self.bases, self.values, d, matrix)

    cdef bint apply_size_floor(
        self, double* scatters, const double* theta, Py_ssize_t k, double n, double* out
    ) except -1 nogil:
        cdef Py_ssize_t j, d = self.d, area = d * d, record = record_size(d)
        cdef double rows, price = 0.5 * (d + 1) * log(n), raised = 0.0
        cdef bint collapsed = False, degenerate
        cdef double* own
        cdef double* scatter
        # Clipping raises the pooled covariance, and with it the floor. Allow for the most it can.
        self.pool(out, k)
        for j in range(k):
            own = out + j * record
            self.factors[j] = size_factor(n * own[<int>WEIGHT])
            if flagged(own, UNSEEN):
                self.factors[j] = max(self.factors[j], unseen_factor())
            raised += own[<int>WEIGHT] * self.factors[j]
            if flagged(own, ON_SCALE_FLOOR):
                add_matrix(self.floor_of(out, k, j), own[<int>WEIGHT], d, True, self.pooled)
        for j in range(k):
            own, scatter = out + j * record, scatters + j * area
            rows = n * own[<int>WEIGHT]
            scale_matrix(self.pooled, self.factors[j] / (1.0 - min(raised, 0.5)), d, self.shapes.diagonal, self.floor)
            degenerate = flagged(own, ON_SCALE_FLOOR)
            if self.above(scatter if degenerate else covariance_of(own), self.floor):
                continue
            degenerate = (
                degenerate
                or is_noise(scatter, mean_of(own, d), self.noise, d)
                or not whiten(scatter, d, self.shapes.diagonal, 1e-11, self.whitener)
            )
            if degenerate and flagged(theta + j * record, WAIVED):
                # Repeated values are no evidence of a width.
                raise_flag(own, COLLAPSED)
                collapsed = True
            if (
                rows > d + 1.5
                and not degenerate
                and not flagged(own, COLLAPSED | UNSEEN)
                and rows * self.gain_under_floor(scatter, covariance_of(own)) > price
            ):
                raise_flag(own, WAIVED)
                own[<int>COST] = price
            else:
                self.clip(scatter, self.floor)
                raise_flag(own, ON_SIZE_FLOOR)
        return collapsed

    cdef double gain_under_floor(self, const double* scatter, const double* own) except? -1 nogil:
        """The log-likelihood per row that covariance `own` gains over its clipped self."""
        cdef Py_ssize_t d = self.d
        cdef bint diagonal = self.shapes.diagonal
        cdef double deviance
        if not whiten(own, d, diagonal, 0.0, self.whitener):
            return 0.0
        deviance = log_determinant(self.whitener, d)
        deviance += whitened_trace(self.whitener, scatter, d, diagonal)
        spend_on_matrix(self.shapes, d)
        copy(own, d * d, self.clipped)
        self.clip(self.clipped, self.floor)
        whiten_with_ridge(self.clipped, d, diagonal, self.whitener)
        deviance -= log_determinant(self.whitener, d)
        return -0.5 * (deviance - whitened_trace(self.whitener, scatter, d, diagonal))

    cdef double decompose(
        self, const double* matrices, Py_ssize_t step, Py_ssize_t k
    ) except? -1 nogil:
        """Fill `bases` and `values`; return the least of all eigenvalues over the greatest."""
        cdef Py_ssize_t j, d = self.d
        cdef double least = INFINITY, greatest = 0.0
        for j in range(k):
            spend_on_matrix(self.shapes, d)
            eigen(
                matrices + j * step, d, False, self.bases + j * d * d, self.values + j * d,
                self.work,
            )
            least = min(least, self.values[j * d])
            greatest = max(greatest, self.values[j * d + d - 1])
        return max(least / greatest, 1e-300)

    cdef int apply_ratio(
        self, double* scatters, const double* sizes, Py_ssize_t k, double* out
    ) except -1 nogil:
        """Truncate all eigenvalues to [m, m / ratio], at the likeliest m.

        Fritz, Garcia-Escudero and Mayo-Iscar (2013). The deviance's slope in m has the sign
        of an increasing function, so bisection finds it.
        """
        cdef Py_ssize_t i, j, d = self.d, record = record_size(d)
        cdef double ratio = self.least_ratio, low, high = 0.0, m = 0.0, slope, value
        if self.decompose(covariance_of(out), record, k) >= ratio * (1.0 - SLACK):
            return 0
        self.decompose(scatters, d * d, k)
        for j in range(k):
            high = max(high, self.values[j * d + d - 1])
        low = 1e-20 * ratio * high
        for _ in range(50):
            m, slope = sqrt(low) * sqrt(high), 0.0
            for j in range(k):
                for i in range(j * d, j * d + d):
                    value = self.values[i]
                    slope += sizes[j] * (max(m - value, 0.0) - max(ratio * value - m, 0.0))
            low, high = (low, m) if slope > 0.0 else (m, high)
        for j in range(k):
            for i in range(j * d, j * d + d):
                self.values[i] = min(max(self.values[i], m), m / ratio)
            if self.values[j * d] == m or self.values[j * d + d - 1] == m / ratio:
                raise_flag(out + j * record, ON_RATIO)
            compose(self.bases + j * d * d, self.values + j * d, d, scatters + j * d * d)

    cdef int repair(self, double* theta, Py_ssize_t k) except -1 nogil:
        """Meet the ratio and the scale floor exactly, by moves that stay within every model."""
        cdef Py_ssize_t i, j, d = self.d, record = record_size(d)
        cdef bint together = self.least_ratio or not self.shapes.volume_varies
        cdef double ratio, power, centre = 0.0, common = 1.0, factor
        cdef double* matrix
        cdef const double* floor
        if self.least_ratio:
            ratio = self.decompose(covariance_of(theta), record, k)
            if ratio < self.least_ratio * (1.0 - SLACK):
                power = log(self.least_ratio) / log(ratio)
                for i in range(k * d):
                    self.values[i] = log(max(self.values[i], 1e-250))
                    centre += theta[i // d * record + WEIGHT] * self.values[i] / d
                for i in range(k * d):
                    self.values[i] = exp(centre + power * (self.values[i] - centre))
                for j in range(k):
                    matrix = covariance_of(theta + j * record)
                    compose(self.bases + j * d * d, self.values + j * d, d, matrix)
        for j in range((1 if self.shapes.equal else k) if self.has_scale_floor else 0):
            matrix, floor = covariance_of(theta + j * record), self.floor_of(theta, k, j)
            if self.above(matrix, floor):
                continue
            whiten_with_ridge(matrix, d, self.shapes.diagonal, self.whitener)
            congruence(self.whitener, floor, d, self.work, self.clipped)
            spend_on_matrix(self.shapes, d)
            eigen(self.clipped, d, False, self.bases, self.values, self.work)
            factor = max(self.values[d - 1], 1.0)
            raise_flag(theta + j * record, ON_SCALE_FLOOR)
            if together:
                common = max(common, factor)
            else:
                scale(matrix, factor, d * d, matrix)
        for j in range(k if common > 1.0 else 0):
            matrix = covariance_of(theta + j * record)
            scale(matrix, common, d * d, matrix)
