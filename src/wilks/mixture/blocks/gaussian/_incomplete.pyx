"""The Gaussian E-step for rows with missing values (Little and Rubin, 2002, section 11.2).

Each run of rows with the same gaps goes through the usual kernel, under the marginal law of the
columns it has. Regression on those columns then completes the sums.

Gaps can leave the likelihood without a maximum. If only d rows have some set of columns together,
they lie on a plane, and a covariance gains without limit by collapsing onto it. Most tables with
many columns allow that, yet EM stops at a proper maximum on the way. So it is the fit that is
judged, not the table: by how many rows witness each direction in which it has become thin.
"""

from libc.math cimport M_PI, log
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend, stop_if_asked
from wilks._compiled.linalg cimport add_scaled, copy, dot, whiten_with_ridge
from wilks.mixture.core._family cimport (
    DIAGONAL, PER_ROW, SINGULAR, TILE, UNSEEN, WEIGHT, WEIGHTED, flagged, raise_flag,
)
from wilks.mixture.core._rows cimport is_missing
from wilks.mixture.blocks.gaussian._bounds cimport unseen_factor
from wilks.mixture.blocks.gaussian._gaps cimport Gaps, find_run, marginalise, regress, regress_squares
from wilks.mixture.blocks.gaussian._record cimport (
    covariance_of, log_constant_of, mean_of, record_size, whitener_of,
)
from wilks.mixture.blocks.gaussian._steps cimport Gaussian

from wilks.mixture.blocks.gaussian.models import is_diagonal

# The pooled covariance is thin where the other columns leave this share of a column's variance.
cdef double THIN = 1e-4
# Thinner than this, the completed sums are mostly rounding error, however many rows there are.
cdef double FLAT = 1e-11


cdef inline bint all_diagonal(const double* theta, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j, a, b
    for j in range(k):
        for a in range(d):
            for b in range(a):
                if covariance_of(theta + j * record_size(d))[a * d + b]:
                    return False
    return True


cdef class IncompleteGaussian(Gaussian):
    """It is fastest when rows with the same gaps are neighbours.

    After its usual sums, each component has the part of its squares that was imputed: the sum of
    the rows' conditional covariances, (d, d), or in a diagonal model (d).
    """

    cdef Py_ssize_t inner_size
    cdef bint can_collapse  # A constraint of the caller's own bounds the likelihood.
    cdef double* pooled_whitener
    cdef double* pooled_precisions

    def __init__(
        self, kernel, model, Py_ssize_t capacity, spreads, least_variances, size_floor, *options
    ):
        cdef Py_ssize_t d = len(spreads)
        self.n_extra_sums = d if is_diagonal(model) else d * d
        self.inner_size = (capacity + 1) * TILE + kernel[1]
        extra = self.inner_size + capacity * (record_size(d) + (d + 1) * (d + 2) // 2 + 2 * d * d) + d * d + 3 * d
        Gaussian.__init__(
            self, (kernel[0], extra), model, capacity, spreads, least_variances, size_floor, *options
        )
        self.incomplete, self.can_collapse = True, size_floor and not self.shapes.spherical
        self.pooled_whitener, self.pooled_precisions = self.memory.take(d * d), self.memory.take(d)

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        cdef Py_ssize_t stop = min(first + count, self.rows.n), start = first, end, j
        cdef Py_ssize_t d = self.d, n_partial = self.n_sums - self.n_extra_sums
        cdef double* inner = scratch + (self.capacity + 1) * TILE
        cdef double* marginal = inner + self.inner_size
        cdef double* partial = marginal + self.capacity * self.record
        cdef double* regressions = partial + self.capacity * n_partial
        cdef double* work = regressions + self.capacity * 2 * d * d
        cdef Gaps gaps = Gaps(0, <Py_ssize_t*>(work + d * d + 2 * d))
        cdef double* slopes
        cdef const double* frequency = self.rows.frequency
        cdef double loglik = 0.0, work_done = 0.0
        # A family that only evaluates is not told the model.
        cdef bint diagonal = self.shapes.diagonal or options & PER_ROW and all_diagonal(theta, k, d)
        cdef double cost
        options |= (WEIGHTED if frequency else 0) | (DIAGONAL if diagonal else 0)
        memset(sums, 0, k * self.n_sums * sizeof(double))
        while start < stop:
            end = find_run(&self.rows, d, start, stop, &gaps)
            cost = 20.0 * d * (1 if diagonal else d * (1 + gaps.count))
            for j in range(k):
                spend(&work_done, cost)
                if diagonal:
                    self.drop_gaps(theta + j * self.record, start, marginal + j * self.record)
                else:
                    copy(theta + j * self.record, self.record, marginal + j * self.record)
                    slopes = regressions + 2 * j * d * d
                    marginalise(marginal + j * self.record, d, &gaps, slopes, slopes + d * d, work)
            loglik += self.kernel(
                self.rows.x + start, self.rows.stride, frequency + start if frequency else NULL,
                end - start, self.d, k, marginal + self.kernel_offset, self.record, partial, inner,
                options,
            )
            for j in range(k + 1 if options & PER_ROW else 0):
                copy(inner + j * TILE, end - start, scratch + j * TILE + start - first)
            for j in range(0 if options & PER_ROW else k):
                spend(&work_done, cost)
                if diagonal:
                    self.fill_gaps(
                        theta + j * self.record, start, partial + j * n_partial, sums + j * self.n_sums
                    )
                else:
                    self.complete(
                        &gaps, regressions + 2 * j * d * d, partial + j * n_partial, work, sums + j * self.n_sums
                    )
            start = end
        # Many short sweeps of wide rows must add up to a look for an interrupt too.
        if work_done > 1e7:
            stop_if_asked()
        return loglik

    cdef void drop_gaps(self, const double* component, Py_ssize_t row, double* out) noexcept nogil:
        """`marginalise` for a diagonal covariance. It writes only what the kernel reads."""
        cdef Py_ssize_t d = self.d, a
        cdef double constant = log_constant_of(component, d)[0], precision
        copy(mean_of(component, d), d, mean_of(out, d))
        for a in range(d):
            precision = whitener_of(component, d)[a * d + a]
            if is_missing(self.rows.x[a * self.rows.stride + row]):
                constant += 0.5 * log(2.0 * M_PI) - log(precision)
                precision = 0.0
            whitener_of(out, d)[a * d + a] = precision
        log_constant_of(out, d)[0] = constant

    cdef void fill_gaps(
        self, const double* component, Py_ssize_t row, const double* partial, double* sums
    ) noexcept nogil:
        """`complete` for a diagonal covariance: a gap is at the mean, give or take the variance."""
        cdef Py_ssize_t d = self.d, a
        cdef double* imputed = sums + self.n_sums - d
        cdef double square
        sums[0] += partial[0]
        for a in range(d):
            if is_missing(self.rows.x[a * self.rows.stride + row]):
                square = partial[0] * covariance_of(component)[a * d + a]
                imputed[a] += square
            else:
                square = partial[1 + d + a]
                sums[1 + a] += partial[1 + a]
            sums[1 + d + a] += square

    cdef void complete(
        self, const Gaps* gaps, const double* slopes, const double* partial, double* work, double* sums
    ) noexcept nogil:
        """Add the expected sums. The `slopes` of `marginalise` are followed by its residual."""
        cdef Py_ssize_t d = self.d, a, b
        cdef const double* residual = slopes + d * d
        cdef double* squares = work + d
        cdef double* out = sums + 1 + d
        sums[0] += partial[0]
        copy(partial + 1, d, work)
        regress(gaps, slopes, d, work)
        add_scaled(work, 1.0, d, sums + 1)
        for a in range(d):
            for b in range(a + 1):
                squares[a * d + b] = squares[b * d + a] = partial[1 + d + a * (a + 1) // 2 + b]
        regress_squares(gaps, slopes, d, squares, work)
        add_scaled(residual, partial[0], d * d, sums + self.n_sums - d * d)
        for a in range(d):
            for b in range(a + 1):
                out[0] += squares[a * d + b] + partial[0] * residual[a * d + b]
                out += 1

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        cdef Py_ssize_t j
        cdef bint voided = Gaussian.maximize(self, theta, k, out), newly_unseen = False
        cdef bint each_can_collapse = self.shapes.shape_varies or self.shapes.own_axes
        # A penalty bounds the likelihood.
        if not self.can_collapse or self.n_anchors:
            return voided
        if self.pool_has_collapsed(theta, k):
            for j in range(k):
                raise_flag(out + j * self.record, SINGULAR)
            return voided
        for j in range(k if k > 1 and each_can_collapse else 0):
            if not flagged(theta + j * self.record, UNSEEN) and self.has_collapsed(theta, j):
                raise_flag(<double*>theta + j * self.record, UNSEEN)
                newly_unseen = True
        if newly_unseen:
            # The step is taken again under the higher floor, which earlier iterates broke.
            Gaussian.maximize(self, theta, k, out)
        return voided or newly_unseen

    cdef bint pool_has_collapsed(self, const double* theta, Py_ssize_t k) except -1 nogil:
        """Whether the pooled covariance is thin where k parallel planes hold all its witnesses."""
        cdef Py_ssize_t d = self.d, a, j
        cdef double variance, precision, rows, witnesses
        self.bounds.pool(theta, k)
        whiten_with_ridge(self.bounds.pooled, d, self.shapes.diagonal, self.pooled_whitener)
        for a in range(d):
            variance = self.bounds.pooled[a * d + a]
            precision = self.pooled_precisions[a] = self.precision_of(self.pooled_whitener, a)
            if variance * precision * FLAT > 1.0:
                return True
            if max(variance, self.spreads[a] ** 2) * precision * THIN > 1.0:
                rows = witnesses = 0.0
                for j in range(k):
                    rows += self.sums[j * self.n_sums]
                    witnesses += self.witnesses(theta, j, self.pooled_whitener, a)
                if self.are_too_few(witnesses, rows, k):
                    return True
        return False

    cdef bint has_collapsed(self, const double* theta, Py_ssize_t j) except -1 nogil:
        """Whether component j is far thinner than the pool where a plane holds its witnesses."""
        cdef const double* whitener = whitener_of(theta + j * self.record, self.d)
        cdef Py_ssize_t a
        for a in range(self.d):
            if self.precision_of(whitener, a) * unseen_factor() > self.pooled_precisions[a]:
                if self.are_too_few(self.witnesses(theta, j, whitener, a), self.sums[j * self.n_sums], 1):
                    return True
        return False

    cdef bint are_too_few(self, double witnesses, double rows, Py_ssize_t planes) noexcept nogil:
        """Whether parallel planes can pass through them all, and it is gaps that make them few."""
        cdef Py_ssize_t slopes = 0 if self.shapes.diagonal else self.d - 1
        return witnesses < min(planes + slopes + 0.5, rows - 0.5)

    cdef double precision_of(self, const double* whitener, Py_ssize_t a) noexcept nogil:
        """One over the variance of column a given the others."""
        cdef Py_ssize_t d = self.d, i
        cdef double precision = 0.0
        for i in range(a, a + 1 if self.shapes.diagonal else d):
            precision += whitener[i * d + a] ** 2
        return precision

    cdef double witnesses(
        self, const double* theta, Py_ssize_t j, const double* whitener, Py_ssize_t a
    ) except? -1 nogil:
        """How many of component j's rows observe the residual of column a on the others.

        The regression is that of `whitener`. A row counts by the share of the residual's variance
        that its values explain.
        """
        cdef Py_ssize_t d = self.d, b, i
        cdef const double* covariance = covariance_of(theta + j * self.record)
        cdef const double* imputed = self.sums + (j + 1) * self.n_sums - self.n_extra_sums
        cdef double* direction = self.vector
        cdef double rows = self.sums[j * self.n_sums], unexplained = 0.0, variance = 0.0
        if self.shapes.diagonal:
            return rows - imputed[a] / covariance[a * d + a]
        spend(&self.work_done, 10.0 * d * d)
        memset(direction, 0, d * sizeof(double))
        for i in range(a, d):
            add_scaled(whitener + i * d, whitener[i * d + a], i + 1, direction)
        for b in range(d):
            unexplained += direction[b] * dot(imputed + b * d, direction, d)
            variance += direction[b] * dot(covariance + b * d, direction, d)
        return rows - unexplained / variance
