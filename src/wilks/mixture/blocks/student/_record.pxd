# A t or skew-t component's record: the header, its tail 1 / df, for a skew-t its slant (d), and
# then all of a Gaussian's record but the header. The slant is Azzalini's alpha over the scales.

from wilks._compiled.linalg cimport dot
from wilks.mixture.core._family cimport WEIGHT

cdef enum:
    HEADER = WEIGHT + 1
    TAIL = HEADER
    SLANT = TAIL + 1

# A component's sums. The derivatives are of its log-likelihood, in df and in the log of a factor
# on its scale matrix. From MOMENTS come a Gaussian's sums under PULL, then PUSH and BEND.
cdef enum:
    ROWS
    BY_DF
    BY_DF_TWICE
    BY_SCALE_TWICE
    MOMENTS


cdef inline Py_ssize_t moments_size(Py_ssize_t d) noexcept nogil:
    return (d + 1) * (d + 2) // 2


cdef inline double stretch(
    const double* matrix, const double* vector, Py_ssize_t d, double* out
) noexcept nogil:
    """out = matrix vector; returns vector' out."""
    cdef Py_ssize_t a
    for a in range(d):
        out[a] = dot(matrix + a * d, vector, d)
    return max(dot(vector, out, d), 0.0)


cdef inline void add_outer(
    const double* left, const double* right, double factor, Py_ssize_t d, double* out
) noexcept nogil:
    """Add factor (left right' + right left') / 2."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(d):
            out[a * d + b] += 0.5 * factor * (left[a] * right[b] + right[a] * left[b])


cdef inline void unfold(const double* packed, Py_ssize_t d, bint diagonal, double* out) noexcept nogil:
    """A symmetric matrix, from its lower triangle by rows or from its diagonal."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a):
            out[a * d + b] = out[b * d + a] = 0.0 if diagonal else packed[b]
        packed += 0 if diagonal else a
        out[a * d + a] = packed[0]
        packed += 1


cdef inline void add_folded(const double* matrix, Py_ssize_t d, bint diagonal, double* out) noexcept nogil:
    """The reverse of `unfold`, added to `out`."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a if diagonal else 0, a + 1):
            out[0] += matrix[a * d + b]
            out += 1
