"""Small dense matrices: products, changes of basis and symmetric eigenproblems.

A basis holds one vector in each row. The `sized_` routines are inlined for each small size, whose
loops the C compiler then unrolls.
"""

from libc.math cimport copysign, fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dlauum, dposv, dpotrf, dsyev, dsyevd, dtrtri

cdef enum:
    LARGEST_FOR_JACOBI = 12
    LARGEST_INLINE = 16
    SMALLEST_FOR_TRIANGLES = 128
    # From here a plain loop or QR iteration would keep an interrupt waiting.
    SMALLEST_BLOCKED = 128
    MOST_SWEEPS = 50


cdef void multiply_by_blas(
    const double* a, bint turn_a, const double* b, bint turn_b, Py_ssize_t rows, Py_ssize_t inner,
    Py_ssize_t columns, double factor, bint add, double* out,
) noexcept nogil:
    # BLAS is column-major, so it computes the transpose: b' a'.
    cdef int m = <int>columns, n = <int>rows, k = <int>inner
    cdef int lda = n if turn_a else k, ldb = k if turn_b else m
    cdef double keep = add
    cdef char first = b"T" if turn_b else b"N", second = b"T" if turn_a else b"N"
    dgemm(&first, &second, &m, &n, &k, &factor, <double*>b, &ldb, <double*>a, &lda, &keep, out, &m)


cdef bint whiten_any(
    const double* matrix, Py_ssize_t d, double tolerance, double* whitener
) noexcept nogil:
    """`whiten`, by LAPACK where the matrix is large."""
    cdef int order = <int>d, info
    cdef Py_ssize_t i, j
    if d <= LARGEST_INLINE:
        return whiten(matrix, d, False, tolerance, whitener)
    for i in range(d):
        for j in range(d):
            whitener[i * d + j] = matrix[i * d + j] if j <= i else 0.0
    dpotrf(b"U", &order, whitener, &order, &info)
    for i in range(d):
        if info or not whitener[i * d + i] ** 2 > tolerance * matrix[i * d + i]:
            return False
    dtrtri(b"U", b"N", &order, whitener, &order, &info)
    return True


cdef void square_lower(const double* lower, Py_ssize_t d, double* out) noexcept nogil:
    """out = L' L, for a lower-triangular L."""
    cdef int order = <int>d, info
    cdef Py_ssize_t i, j
    if d < SMALLEST_FOR_TRIANGLES:
        multiply(lower, True, lower, False, d, d, d, 1.0, False, out)
        return
    copy(lower, d * d, out)
    dlauum(b"U", &order, out, &order, &info)
    for i in range(d):
        for j in range(i):
            out[j * d + i] = out[i * d + j]


cdef bint solve_definite(double* matrix, Py_ssize_t d, double* vector) noexcept nogil:
    """Solve in place, spoiling the matrix. Fails unless it is positive definite."""
    cdef int order = <int>d, one = 1, info
    cdef Py_ssize_t i, j
    cdef double pivot
    if d > LARGEST_INLINE:
        dposv(b"L", &order, &one, matrix, &order, vector, &order, &info)
        return info == 0
    for i in range(d):
        if not matrix[i * d + i] > 0.0:
            return False
        for j in range(i + 1, d):
            pivot = -matrix[i * d + j] / matrix[i * d + i]
            add_scaled(matrix + i * d + j, pivot, d - j, matrix + j * d + j)
            vector[j] += pivot * vector[i]
    for i in range(d - 1, -1, -1):
        vector[i] -= dot(matrix + i * d + i + 1, vector + i + 1, d - i - 1)
        vector[i] /= matrix[i * d + i]
    return True


cdef bint whiten_with_ridge(
    double* matrix, Py_ssize_t d, bint diagonal, double* whitener
) noexcept nogil:
    """`whiten`, after raising the diagonal if the matrix is singular; says whether it was."""
    cdef Py_ssize_t i
    cdef double ridge = 1e-13
    if d >= SMALLEST_BLOCKED and not diagonal and whiten_any(matrix, d, 1e-14, whitener):
        return False
    if whiten(matrix, d, diagonal, 1e-14, whitener):
        return False
    while ridge < 1e3:
        for i in range(d):
            matrix[i * d + i] += ridge * fabs(matrix[i * d + i]) + 1e-250
        if whiten(matrix, d, diagonal, 1e-14, whitener):
            break
        ridge *= 10.0
    return True


cdef void unwhiten(const double* whitener, Py_ssize_t d, double* vector) noexcept nogil:
    """Solve U x = vector in place."""
    cdef Py_ssize_t i, j
    for i in range(d):
        for j in range(i):
            vector[i] -= whitener[i * d + j] * vector[j]
        vector[i] /= whitener[i * d + i]


cdef void congruence(
    const double* basis, const double* matrix, Py_ssize_t d, double* work, double* out
) noexcept nogil:
    """out = basis matrix basis', for a symmetric matrix, which `out` may overwrite."""
    if d == 2:
        sized_congruence(basis, matrix, 2, work, out)
    elif d == 3:
        sized_congruence(basis, matrix, 3, work, out)
    elif d == 4:
        sized_congruence(basis, matrix, 4, work, out)
    elif d == 5:
        sized_congruence(basis, matrix, 5, work, out)
    else:
        sized_congruence(basis, matrix, d, work, out)


cdef inline void sized_congruence(
    const double* basis, const double* matrix, Py_ssize_t d, double* work, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    if d >= SMALLEST_BLOCKED:
        multiply_by_blas(basis, False, matrix, False, d, d, d, 1.0, False, work)
    else:
        for i in range(d):
            for j in range(d):
                work[i * d + j] = dot(basis + i * d, matrix + j * d, d)
    for i in range(d):
        for j in range(i + 1):
            out[i * d + j] = out[j * d + i] = dot(work + i * d, basis + j * d, d)


cdef void compose(
    const double* basis, const double* values, Py_ssize_t d, double* out
) noexcept nogil:
    """out = basis' diag(values) basis."""
    if d == 2:
        sized_compose(basis, values, 2, out)
    elif d == 3:
        sized_compose(basis, values, 3, out)
    elif d == 4:
        sized_compose(basis, values, 4, out)
    elif d == 5:
        sized_compose(basis, values, 5, out)
    else:
        sized_compose(basis, values, d, out)


cdef inline void sized_compose(
    const double* basis, const double* values, Py_ssize_t d, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j, m
    cdef double entry
    if d >= SMALLEST_BLOCKED:
        for i in range(d):
            memset(out + i * d, 0, d * sizeof(double))
            for m in range(d):
                add_scaled(basis + m * d, basis[m * d + i] * values[m], i + 1, out + i * d)
            for j in range(i):
                out[j * d + i] = out[i * d + j]
        return
    for i in range(d):
        for j in range(i + 1):
            entry = 0.0
            for m in range(d):
                entry += basis[m * d + i] * values[m] * basis[m * d + j]
            out[i * d + j] = out[j * d + i] = entry


cdef Py_ssize_t eigen_work(Py_ssize_t d) noexcept nogil:
    """The doubles of workspace that `eigen` needs."""
    return 2 * d * d


cdef bint divide_and_conquer(double* matrix, int order, double* values) noexcept nogil:
    """LAPACK's faster eigensolver, in place. False if there is no memory for its workspace."""
    cdef int room = 1 + 6 * order + 2 * order * order, integers = 3 + 5 * order, info
    cdef double* work = <double*>malloc((room + integers) * sizeof(double))
    if work == NULL:
        return False
    dsyevd(
        b"V", b"U", &order, matrix, &order, values, work, &room, <int*>(work + room), &integers,
        &info,
    )
    free(work)
    return True


cdef void eigen(
    const double* matrix, Py_ssize_t d, bint warm, double* basis, double* values, double* work
) noexcept nogil:
    """Eigenvalues, ascending, and eigenvectors of a symmetric matrix.

    Small ones use cyclic Jacobi rotations, which need a sweep or two if `warm` says that
    `basis` holds the eigenvectors of a nearby matrix.
    """
    if d == 2:
        sized_eigen(matrix, 2, warm, basis, values, work)
    elif d == 3:
        sized_eigen(matrix, 3, warm, basis, values, work)
    elif d == 4:
        sized_eigen(matrix, 4, warm, basis, values, work)
    elif d == 5:
        sized_eigen(matrix, 5, warm, basis, values, work)
    else:
        sized_eigen(matrix, d, warm, basis, values, work)


cdef inline void sized_eigen(
    const double* matrix, Py_ssize_t d, bint warm, double* basis, double* values, double* work
) noexcept nogil:
    cdef Py_ssize_t p, q, total
    cdef int order = <int>d, room = <int>eigen_work(d), info
    cdef double off, gap, inverse
    cdef bint turned
    if d > LARGEST_FOR_JACOBI:
        copy(matrix, d * d, basis)
        if d < SMALLEST_BLOCKED or not divide_and_conquer(basis, order, values):
            dsyev(b"V", b"U", &order, basis, &order, values, work, &room, &info)
        return
    if warm:
        sized_congruence(basis, matrix, d, work + d * d, work)
    else:
        set_diagonal(1.0, d, basis)
        copy(matrix, d * d, work)
    for _ in range(MOST_SWEEPS):
        turned = False
        # Pairs that follow each other mostly share no index, so the CPU overlaps their roots.
        for total in range(1, 2 * d - 2):
            for p in range(max(total - d + 1, 0), (total + 1) // 2):
                q = total - p
                off = work[p * d + q]
                # Eigenvalues err by the square of what is left off the diagonal.
                if not off * off > 1e-16 * fabs(work[p * d + p] * work[q * d + q]):
                    continue
                gap = 0.5 * (work[p * d + p] - work[q * d + q])
                gap += copysign(sqrt(gap * gap + off * off), gap)
                inverse = copysign(1.0 / sqrt(gap * gap + off * off), gap)
                rotate_symmetric(work, d, p, q, gap * inverse, off * inverse)
                rotate_rows(basis, d, p, q, gap * inverse, off * inverse)
                work[p * d + q] = work[q * d + p] = 0.0
                turned = True
        if not turned:
            break
    for p in range(d):
        values[p] = work[p * d + p]
        q = p
        while q > 0 and values[q] < values[q - 1]:
            values[q], values[q - 1] = values[q - 1], values[q]
            rotate_rows(basis, d, q - 1, q, 0.0, 1.0)
            q -= 1
