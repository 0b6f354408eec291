# Small dense matrices, square and row-major. LAPACK's call overhead exceeds the arithmetic at
# these sizes, so the routines used in every iteration are inline here.

from libc.math cimport log, sqrt


cdef inline bint whiten(
    const double* matrix, Py_ssize_t d, bint diagonal, double tolerance, double* whitener
) noexcept nogil:
    """Find the lower-triangular U with U matrix U' = I: the inverse of the Cholesky factor.

    Fails where a pivot is not above `tolerance` times its diagonal entry. Leaves zeros
    above the diagonal. `diagonal` promises that the matrix is, which saves the work.
    """
    cdef Py_ssize_t i, j, m
    cdef double pivot, projection, coefficient
    cdef double* row
    # Rows are found with a unit diagonal, which meanwhile holds 1 / pivot. So no row has to wait
    # for the square root of the one before.
    for i in range(d):
        row = whitener + i * d
        pivot = matrix[i * d + i]
        for j in range(d):
            row[j] = 0.0
        for j in range(0 if diagonal else i):
            projection = matrix[i * d + j]
            for m in range(j):
                projection += whitener[j * d + m] * matrix[i * d + m]
            coefficient = projection * whitener[j * d + j]
            pivot -= projection * coefficient
            for m in range(j):
                row[m] -= coefficient * whitener[j * d + m]
            row[j] = -coefficient
        if not pivot > tolerance * matrix[i * d + i] or not pivot > 1e-305:
            return False
        row[i] = 1.0 / pivot
    for i in range(d):
        row = whitener + i * d
        row[i] = sqrt(row[i])
        for j in range(0 if diagonal else i):
            row[j] *= row[i]
    return True


cdef inline double log_determinant(const double* whitener, Py_ssize_t d) noexcept nogil:
    """log det of the matrix that `whitener` whitens."""
    cdef Py_ssize_t i
    cdef double product = 1.0, logs = 0.0
    for i in range(d):
        product *= whitener[i * d + i]
        if not 1e-150 < product < 1e150:
            logs += log(product)
            product = 1.0
    return -2.0 * (logs + log(product))


cdef inline double whitened_trace(
    const double* whitener, const double* matrix, Py_ssize_t d, bint diagonal
) noexcept nogil:
    """tr(U matrix U'), for a symmetric matrix. `diagonal` promises that one of the two is."""
    cdef Py_ssize_t i, j, m
    cdef double trace = 0.0, partial
    cdef const double* row
    for i in range(d):
        row = whitener + i * d
        for j in range(i + 1):
            partial = 0.5 * row[j] * matrix[j * d + j]
            for m in range(0 if diagonal else j):
                partial += row[m] * matrix[j * d + m]
            trace += partial * row[j]
    return 2.0 * trace


cdef inline double dot(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0.0, second = 0.0, third = 0.0, fourth = 0.0
    # Four sums, so that no addition waits for the one before.
    for i in range(0, d - 3, 4):
        total += a[i] * b[i]
        second += a[i + 1] * b[i + 1]
        third += a[i + 2] * b[i + 2]
        fourth += a[i + 3] * b[i + 3]
    for i in range(d & ~3, d):
        total += a[i] * b[i]
    return (total + second) + (third + fourth)


cdef inline void copy(const double* source, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = source[i]


cdef inline void scale(
    const double* source, double factor, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = factor * source[i]


cdef inline void add_scaled(
    const double* source, double factor, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] += factor * source[i]


cdef inline void set_diagonal(double value, Py_ssize_t d, double* out) noexcept nogil:
    """out = value * I."""
    cdef Py_ssize_t i
    for i in range(d * d):
        out[i] = 0.0
    for i in range(d):
        out[i * d + i] = value


cdef inline void multiply(
    const double* a, bint turn_a, const double* b, bint turn_b, Py_ssize_t rows, Py_ssize_t inner,
    Py_ssize_t columns, double factor, bint add, double* out,
) noexcept nogil:
    """out (rows, columns) = factor a b, plus itself if `add`. Turning transposes a stored matrix."""
    cdef Py_ssize_t i, j, m
    cdef Py_ssize_t a_row = 1 if turn_a else inner, a_inner = rows if turn_a else 1
    cdef Py_ssize_t b_column = inner if turn_b else 1, b_inner = 1 if turn_b else columns
    cdef double total
    if rows * inner * columns > 200:
        multiply_by_blas(a, turn_a, b, turn_b, rows, inner, columns, factor, add, out)
        return
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for m in range(inner):
                total += a[i * a_row + m * a_inner] * b[j * b_column + m * b_inner]
            out[i * columns + j] = factor * total + (out[i * columns + j] if add else 0.0)


cdef inline void rotate_rows(
    double* matrix, Py_ssize_t d, Py_ssize_t p, Py_ssize_t q, double cosine, double sine
) noexcept nogil:
    """Turn row p toward row q."""
    cdef Py_ssize_t i
    cdef double a, b
    for i in range(d):
        a, b = matrix[p * d + i], matrix[q * d + i]
        matrix[p * d + i] = cosine * a + sine * b
        matrix[q * d + i] = cosine * b - sine * a


cdef inline void rotate_symmetric(
    double* matrix, Py_ssize_t d, Py_ssize_t p, Py_ssize_t q, double cosine, double sine
) noexcept nogil:
    """Re-express a symmetric matrix after `rotate_rows` has turned its basis."""
    cdef Py_ssize_t i
    cdef double pp, pq, qq
    rotate_rows(matrix, d, p, q, cosine, sine)
    pp = cosine * matrix[p * d + p] + sine * matrix[p * d + q]
    pq = cosine * matrix[p * d + q] - sine * matrix[p * d + p]
    qq = cosine * matrix[q * d + q] - sine * matrix[q * d + p]
    for i in range(d):
        matrix[i * d + p] = matrix[p * d + i]
        matrix[i * d + q] = matrix[q * d + i]
    matrix[p * d + p], matrix[q * d + q] = pp, qq
    matrix[p * d + q] = matrix[q * d + p] = pq


cdef void multiply_by_blas(
    const double* a, bint turn_a, const double* b, bint turn_b, Py_ssize_t rows, Py_ssize_t inner,
    Py_ssize_t columns, double factor, bint add, double* out,
) noexcept nogil
cdef bint whiten_any(
    const double* matrix, Py_ssize_t d, double tolerance, double* whitener
) noexcept nogil
cdef void square_lower(const double* lower, Py_ssize_t d, double* out) noexcept nogil
cdef bint solve_definite(double* matrix, Py_ssize_t d, double* vector) noexcept nogil
cdef bint whiten_with_ridge(
    double* matrix, Py_ssize_t d, bint diagonal, double* whitener
) noexcept nogil
cdef void unwhiten(const double* whitener, Py_ssize_t d, double* vector) noexcept nogil
cdef void congruence(
    const double* basis, const double* matrix, Py_ssize_t d, double* work, double* out
) noexcept nogil
cdef void compose(
    const double* basis, const double* values, Py_ssize_t d, double* out
) noexcept nogil
cdef Py_ssize_t eigen_work(Py_ssize_t d) noexcept nogil
cdef void eigen(
    const double* matrix, Py_ssize_t d, bint warm, double* basis, double* values, double* work
) noexcept nogil
