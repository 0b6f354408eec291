"""The covariance update of the 14 models (Celeux and Govaert, 1995).

Write Sigma_j = volume_j D_j A_j D_j', with det A_j = 1. Every model first expresses the scatter
matrices in its axes D_j, and then applies one of four rules for sharing volume and shape A.
Where the exact update needs an inner iteration, one round of it is taken from the current
parameters. That still raises the likelihood, and the acceleration does the rest.
"""

from libc.math cimport exp, sqrt

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport (
    add_scaled, compose, congruence, eigen, eigen_work, log_determinant, rotate_rows,
    rotate_symmetric, set_diagonal, whiten_with_ridge,
)
from wilks.mixture.blocks.gaussian._matrices cimport add_matrix, copy_matrix, scale_matrix, whiten_matrix
from wilks.mixture.blocks.gaussian._record cimport covariance_of, log_det_of, record_size


cdef inline void spread_diagonal(
    const double* values, Py_ssize_t step, Py_ssize_t d, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(d):
        out[i * d + i] = values[i * step]


cdef inline void factor(double* matrix, Py_ssize_t d, bint diagonal, double* whitener) noexcept nogil:
    """`whiten_with_ridge`, inline for a small matrix that needs no ridge."""
    if d > 5 and not diagonal or not whiten_matrix(matrix, d, diagonal, whitener):
        whiten_with_ridge(matrix, d, diagonal, whitener)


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
        self.values, self.volumes = self.memory.take(d), self.memory.take(capacity)
        self.pooled = self.memory.take(d * d)
        self.work = self.memory.take(eigen_work(d))

    cdef int update(
        self, const double* scatters, const double* sizes, const double* theta, Py_ssize_t k,
        double* out,
    ) except -1 nogil:
        """Write the covariances in `out`, which may be the current parameters `theta`.

        `scatters` (k, d, d) are mean squares of `sizes` rows, and diagonal if the model is.
        """
        # With d a constant the C compiler unrolls the loops.
        if self.d == 1:
            return update(self, scatters, sizes, theta, k, 1, True, out)
        if self.diagonal:
            return update(self, scatters, sizes, theta, k, self.d, True, out)
        if self.d == 2:
            return update(self, scatters, sizes, theta, k, 2, False, out)
        if self.d == 3:
            return update(self, scatters, sizes, theta, k, 3, False, out)
        if self.d == 4:
            return update(self, scatters, sizes, theta, k, 4, False, out)
        if self.d == 5:
            return update(self, scatters, sizes, theta, k, 5, False, out)
        return update(self, scatters, sizes, theta, k, self.d, False, out)


cdef inline int update(
    Shapes shapes, const double* scatters, const double* sizes, const double* theta, Py_ssize_t k,
    Py_ssize_t d, bint diagonal, double* out,
) except -1 nogil:
    cdef Py_ssize_t area = d * d, record = record_size(d), i, j
    cdef bint rotates = k > 1 and not diagonal and (shapes.common_axes or shapes.own_axes)
    cdef double* matrix
    cdef double trace
    if rotates and shapes.common_axes:
        set_diagonal(0.0, d, shapes.pooled)
        for j in range(k):
            add_scaled(covariance_of(theta + j * record), sizes[j], area, shapes.pooled)
        eigen(shapes.pooled, d, shapes.warm, shapes.bases, shapes.values, shapes.work)
    for j in range(k):
        spend_on_matrix(shapes, d)
        matrix = shapes.matrices + j * area
        if diagonal and shapes.spherical:
            trace = 0.0
            for i in range(d):
                trace += scatters[j * area + i * d + i]
            trace /= d
            spread_diagonal(&trace, 0, d, matrix)
        elif not rotates:
            copy_matrix(scatters + j * area, d, diagonal, matrix)
        elif shapes.own_axes:
            eigen(
                scatters + j * area, d, shapes.warm, shapes.bases + j * area, shapes.values, shapes.work
            )
            spread_diagonal(shapes.values, 1, d, matrix)
        else:
            congruence(shapes.bases, scatters + j * area, d, shapes.work, shapes.turned + j * area)
            spread_diagonal(shapes.turned + j * area, d + 1, d, matrix)
    if diagonal or rotates:
        share(shapes, sizes, theta, k, d, True)
    else:
        share(shapes, sizes, theta, k, d, False)
    if rotates and shapes.common_axes:
        turn_common_axes(shapes, sizes, k, d)
        for j in range(k):
            spread_diagonal(shapes.turned + j * area, d + 1, d, shapes.matrices + j * area)
        share(shapes, sizes, theta, k, d, True)
    shapes.warm = rotates
    for j in range(k):
        matrix = covariance_of(out + j * record)
        if rotates:
            spend_on_matrix(shapes, d)
            for i in range(d):
                shapes.values[i] = shapes.matrices[j * area + i * d + i]
            compose(shapes.bases + (j * area if shapes.own_axes else 0), shapes.values, d, matrix)
        else:
            copy_matrix(shapes.matrices + j * area, d, diagonal, matrix)


cdef inline int share(
    Shapes shapes, const double* sizes, const double* theta, Py_ssize_t k, Py_ssize_t d, bint diagonal
) except -1 nogil:
    """Make `matrices` equal in volume, in shape, or in both."""
    cdef Py_ssize_t area = d * d, j
    cdef double total = 0.0, shared = 0.0, volume
    cdef double* matrix
    if k == 1 or shapes.volume_varies and (shapes.shape_varies or shapes.spherical):
        return 0
    for j in range(k):
        total += sizes[j]
    if shapes.shape_varies:
        for j in range(k):
            matrix = shapes.matrices + j * area
            spend_on_matrix(shapes, d)
            factor(matrix, d, diagonal, shapes.work)
            shapes.volumes[j] = exp(log_determinant(shapes.work, d) / d)
            shared += sizes[j] * shapes.volumes[j]
        for j in range(k):
            matrix = shapes.matrices + j * area
            scale_matrix(matrix, shared / (total * shapes.volumes[j]), d, diagonal, matrix)
        return 0
    for j in range(k):
        volume = 1.0
        if shapes.volume_varies:
            volume = exp(log_det_of(theta + j * record_size(d), d)[0] / d)
        if j:
            add_matrix(shapes.matrices + j * area, sizes[j] / (total * volume), d, diagonal, shapes.pooled)
        else:
            scale_matrix(shapes.matrices, sizes[0] / (total * volume), d, diagonal, shapes.pooled)
    if shapes.volume_varies:
        factor(shapes.pooled, d, diagonal, shapes.work)
    for j in range(k):
        matrix, volume = shapes.matrices + j * area, 1.0
        if shapes.volume_varies:
            spend_on_matrix(shapes, d)
            volume = relative_trace(shapes.work, matrix, d, diagonal) / d
        scale_matrix(shapes.pooled, volume, d, diagonal, matrix)


cdef inline int turn_common_axes(
    Shapes shapes, const double* sizes, Py_ssize_t k, Py_ssize_t d
) except -1 nogil:
    """One sweep of the best plane rotations at fixed variances (Flury and Gautschi, 1986).

    Turning a pair of axes by t changes the deviance by a cos 2t + b sin 2t.
    """
    cdef Py_ssize_t area = d * d, p, q, j
    cdef double a, b, contrast, radius, tangent, cosine
    cdef double* scatter
    cdef double* variances
    for p in range(d):
        spend(&shapes.work_done, 50.0 * k * d * (d - p))
        for q in range(p + 1, d):
            a = b = 0.0
            for j in range(k):
                scatter, variances = shapes.turned + j * area, shapes.matrices + j * area
                contrast = sizes[j] * (1.0 / variances[p * d + p] - 1.0 / variances[q * d + q])
                a += 0.5 * contrast * (scatter[p * d + p] - scatter[q * d + q])
                b += contrast * scatter[p * d + q]
            radius = sqrt(a * a + b * b)
            if not radius - a > 0.0:
                continue
            tangent = -b / (radius - a)
            cosine = 1.0 / sqrt(1.0 + tangent * tangent)
            rotate_rows(shapes.bases, d, p, q, cosine, tangent * cosine)
            for j in range(k):
                rotate_symmetric(shapes.turned + j * area, d, p, q, cosine, tangent * cosine)
