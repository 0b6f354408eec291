"""The covariance update of the 14 models (Celeux and Govaert, 1995).

Write Sigma_j = volume_j D_j A_j D_j', with det A_j = 1. Every model first expresses the scatter
matrices in its axes D_j, and then applies one of four rules for sharing volume and shape A.
Where the exact update needs an inner iteration, one round of it is taken from the current
parameters. That still raises the likelihood, and the acceleration does the rest.
"""

from libc.math cimport exp, sqrt

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, compose, congruence, copy, eigen, eigen_work, log_determinant, rotate_rows,
    rotate_symmetric, scale, set_diagonal, whiten_with_ridge, whitened_trace,
)
from wilks.mixture.blocks.gaussian._record cimport covariance_of, log_det_of, record_size


cdef inline void spread_diagonal(
    const double* values, Py_ssize_t step, Py_ssize_t d, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    set_diagonal(0.0, d, out)
    for i in range(d):
        out[i * d + i] = values[i * step]


cdef class Shapes:
    def __init__(self, str model, Py_ssize_t d, Py_ssize_t capacity):
        volume, shape, axes = model.ljust(3, "I")
        self.d = d
        self.volume_varies, self.shape_varies = volume == "V", shape == "V"
        self.spherical, self.diagonal = shape == "I", axes == "I"
        # Where shape and axes are shared alike, no one needs to find the axes.
        self.common_axes = axes == "E" and shape == "V"
        self.own_axes = axes == "V" and shape == "E"
        self.free = model in ("V", "VVI", "VVV")
        self.equal = "V" not in model
        self.memory = Arena()
        self.matrices = self.memory.take(capacity * d * d)
        self.turned = self.memory.take(capacity * d * d)
        self.bases = self.memory.take(capacity * d * d)
        self.values = self.memory.take(d)
        self.pooled = self.memory.take(d * d)
        self.work = self.memory.take(eigen_work(d))

    cdef int update(
        self, const double* scatters, const double* sizes, const double* theta, Py_ssize_t k,
        double* out,
    ) except -1 nogil:
        """Write the covariances in `out`, which may be the current parameters `theta`.

        `scatters` (k, d, d) are mean squares of `sizes` rows, and diagonal if the model is.
        """
        cdef Py_ssize_t d = self.d, area = d * d, record = record_size(d), i, j
        cdef bint rotates = k > 1 and (self.common_axes or self.own_axes)
        cdef double* matrix
        cdef double trace
        if rotates and self.common_axes:
            set_diagonal(0.0, d, self.pooled)
            for j in range(k):
                add_scaled(covariance_of(theta + j * record), sizes[j], area, self.pooled)
            eigen(self.pooled, d, self.warm, self.bases, self.values, self.work)
        for j in range(k):
            spend_on_matrix(self, d)
            matrix = self.matrices + j * area
            if self.spherical:
                trace = 0.0
                for i in range(d):
                    trace += scatters[j * area + i * d + i]
                set_diagonal(trace / d, d, matrix)
            elif not rotates:
                copy(scatters + j * area, area, matrix)
            elif self.own_axes:
                eigen(
                    scatters + j * area, d, self.warm, self.bases + j * area, self.values, self.work
                )
                spread_diagonal(self.values, 1, d, matrix)
            else:
                congruence(self.bases, scatters + j * area, d, self.work, self.turned + j * area)
                spread_diagonal(self.turned + j * area, d + 1, d, matrix)
        self.share(sizes, theta, k, self.diagonal or rotates)
        if rotates and self.common_axes:
            self.turn_common_axes(sizes, k)
            for j in range(k):
                spread_diagonal(self.turned + j * area, d + 1, d, self.matrices + j * area)
            self.share(sizes, theta, k, True)
        self.warm = rotates
        for j in range(k):
            matrix = covariance_of(out + j * record)
            if rotates:
                spend_on_matrix(self, d)
                for i in range(d):
                    self.values[i] = self.matrices[j * area + i * d + i]
                compose(self.bases + (j * area if self.own_axes else 0), self.values, d, matrix)
            else:
                copy(self.matrices + j * area, area, matrix)

    cdef int share(
        self, const double* sizes, const double* theta, Py_ssize_t k, bint diagonal
    ) except -1 nogil:
        """Make `matrices` equal in volume, in shape, or in both."""
        cdef Py_ssize_t d = self.d, area = d * d, j
        cdef double total = 0.0, shared = 0.0, volume
        cdef double* matrix
        if k == 1 or self.volume_varies and (self.shape_varies or self.spherical):
            return 0
        for j in range(k):
            total += sizes[j]
        if self.shape_varies:
            for j in range(k):
                matrix = self.matrices + j * area
                spend_on_matrix(self, d)
                whiten_with_ridge(matrix, d, diagonal, self.work)
                volume = exp(log_determinant(self.work, d) / d)
                scale(matrix, 1.0 / volume, area, matrix)
                shared += sizes[j] * volume / total
            scale(self.matrices, shared, k * area, self.matrices)
            return 0
        set_diagonal(0.0, d, self.pooled)
        for j in range(k):
            volume = 1.0
            if self.volume_varies:
                volume = exp(log_det_of(theta + j * record_size(d), d)[0] / d)
            add_scaled(self.matrices + j * area, sizes[j] / (total * volume), area, self.pooled)
        if self.volume_varies:
            whiten_with_ridge(self.pooled, d, diagonal, self.work)
        for j in range(k):
            matrix, volume = self.matrices + j * area, 1.0
            if self.volume_varies:
                spend_on_matrix(self, d)
                volume = whitened_trace(self.work, matrix, d, diagonal) / d
            scale(self.pooled, volume, area, matrix)

    cdef int turn_common_axes(self, const double* sizes, Py_ssize_t k) except -1 nogil:
        """One sweep of the best plane rotations at fixed variances (Flury and Gautschi, 1986).

        Turning a pair of axes by t changes the deviance by a cos 2t + b sin 2t.
        """
        cdef Py_ssize_t d = self.d, area = d * d, p, q, j
        cdef double a, b, contrast, radius, tangent, cosine
        cdef double* scatter
        cdef double* variances
        for p in range(d):
            spend(&self.work_done, 50.0 * k * d * (d - p))
            for q in range(p + 1, d):
                a = b = 0.0
                for j in range(k):
                    scatter, variances = self.turned + j * area, self.matrices + j * area
                    contrast = sizes[j] * (1.0 / variances[p * d + p] - 1.0 / variances[q * d + q])
                    a += 0.5 * contrast * (scatter[p * d + p] - scatter[q * d + q])
                    b += contrast * scatter[p * d + q]
                radius = sqrt(a * a + b * b)
                if not radius - a > 0.0:
                    continue
                tangent = -b / (radius - a)
                cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                rotate_rows(self.bases, d, p, q, cosine, tangent * cosine)
                for j in range(k):
                    rotate_symmetric(self.turned + j * area, d, p, q, cosine, tangent * cosine)
