"""The likelihood of random effects beside independent residuals, where no pattern exceeds three rows.

Such rows are what rotation leaves of any subject with up to three effects. The covariance is linear,
theta[0] I plus the kernels, so each size gets plain loops that the C compiler unrolls.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport dot, log_determinant, whiten
from wilks.covariance.dense._likelihood cimport Likelihood, worth_of
from wilks.covariance.dense._pattern cimport Pattern

cdef enum:
    ROWS = 3
    SQUARE = 9

LONGEST = ROWS


cdef inline void whiten_rows(
    const double* whitener, Py_ssize_t m, const double* rows, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t row, i
    for row in range(count):
        for i in range(m):
            out[row * m + i] = dot(whitener + i * m, rows + row * m, i + 1)


cdef inline double add_deviance(
    Short self, const double* theta, const Pattern* pattern, Py_ssize_t m, double* white_x
) noexcept nogil:
    cdef Py_ssize_t k = self.n_random, p = self.p, rows = pattern.with_x * m, i, j, a, b
    cdef const double* kernels = self.kernels + pattern.square * k
    cdef double* whitener = self.whiteners + pattern.square
    cdef double* white_y = self.white_y + pattern.y
    cdef double matrix[SQUARE]
    cdef double precision
    for i in range(m):
        for j in range(i + 1):
            matrix[i * m + j] = theta[0] * (i == j) + dot(theta + 1, kernels + (i * m + j) * k, k)
    if not whiten(matrix, m, False, 1e-13, whitener):
        return INFINITY
    for i in range(m):
        self.variances[pattern.row + i] = matrix[i * m + i]
        precision = whitener[i * m + i] * whitener[i * m + i] * max(matrix[i * m + i], self.small)
        if precision * self.least_pivot > 1.0:
            self.least_pivot = 1.0 / precision
    whiten_rows(whitener, m, self.y + pattern.y, pattern.stored, white_y)
    whiten_rows(whitener, m, self.x + pattern.x, p * pattern.with_x, white_x)
    for a in range(p):
        self.beta[a] += dot(white_x + a * rows, white_y, rows)
        for b in range(a + 1):
            self.gram[a * p + b] += dot(white_x + a * rows, white_x + b * rows, rows)
    return pattern.n * log_determinant(whitener, m) + dot(white_y, white_y, pattern.stored * m)


cdef inline void subtract_square(const double* vector, Py_ssize_t m, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(m):
        for j in range(m):
            out[i * m + j] -= vector[i] * vector[j]


cdef inline double find_misfit(
    Short self, const Pattern* pattern, Py_ssize_t m, const double* white_x, double* misfit
) noexcept nogil:
    """n I less the squares of the whitened residuals and, for REML, of the mean. Returns the worth."""
    cdef Py_ssize_t p = self.p, rows = pattern.with_x * m, subject, i, a, b
    cdef double vector[ROWS]
    cdef double leverage = 0.0
    for i in range(m * m):
        misfit[i] = pattern.n if i % (m + 1) == 0 else 0
    for subject in range(pattern.stored):
        for i in range(m):
            vector[i] = self.white_y[pattern.y + subject * m + i]
        for a in range(p if subject < pattern.with_x else 0):
            for i in range(m):
                vector[i] -= self.beta[a] * white_x[a * rows + subject * m + i]
        subtract_square(vector, m, misfit)
    for subject in range(self.restricted * pattern.with_x):
        for a in range(p):
            for i in range(m):
                vector[i] = 0.0
            for b in range(a + 1):
                for i in range(m):
                    vector[i] += self.root[a * p + b] * white_x[b * rows + subject * m + i]
            subtract_square(vector, m, misfit)
            leverage += dot(vector, vector, m)
    return worth_of(pattern, leverage)


cdef inline void add_slopes(
    Short self, const Pattern* pattern, Py_ssize_t m, const double* white_x, double* gradient,
    double* information,
) noexcept nogil:
    """With each derivative whitened, the gradient and the information are its inner products."""
    cdef Py_ssize_t k = self.n_random, i, j, c, a, b
    cdef const double* kernels = self.kernels + pattern.square * k
    cdef const double* whitener = self.whiteners + pattern.square
    cdef double* own
    cdef double misfit[SQUARE]
    cdef double half[SQUARE]
    cdef double worth = find_misfit(self, pattern, m, white_x, misfit)
    for a in range(k + 1):
        own = self.white_slopes + a * m * m
        for i in range(m):
            for j in range(m):
                half[i * m + j] = 0.0 if a else whitener[i * m + j]
                for c in range(i + 1 if a else 0):
                    half[i * m + j] += whitener[i * m + c] * kernels[(c * m + j) * k + a - 1]
            for j in range(i + 1):
                own[i * m + j] = own[j * m + i] = dot(half + i * m, whitener + j * m, j + 1)
        gradient[a] += dot(own, misfit, m * m)
        for b in range(a + 1 if information else 0):
            information[a * self.size + b] += worth * dot(own, self.white_slopes + b * m * m, m * m)


cdef class Short(Likelihood):
    """For a layout without chains, and a mean of few columns."""

    cdef double* white_slopes

    def __init__(self, layout, part, structure, Py_ssize_t p, bint restricted):
        Likelihood.__init__(self, layout, part, structure, p, restricted)
        self.white_slopes = self.memory.take(self.per_group * SQUARE)

    cdef double deviance(self, const double* theta) except? -1 nogil:
        cdef Py_ssize_t p = self.p, index, a, b
        cdef const Pattern* pattern
        cdef const double* own
        cdef double* white_x = self.white_x
        cdef double total = 0.0
        memset(self.gram, 0, p * p * sizeof(double))
        memset(self.beta, 0, p * sizeof(double))
        self.least_pivot = 1.0
        for index in range(self.n_patterns):
            pattern, own = self.patterns + index, theta + self.groups[index] * self.per_group
            if pattern.m == 1:
                total += add_deviance(self, own, pattern, 1, white_x)
            elif pattern.m == 2:
                total += add_deviance(self, own, pattern, 2, white_x)
            else:
                total += add_deviance(self, own, pattern, 3, white_x)
            if total == INFINITY:
                return INFINITY
            white_x += p * pattern.with_x * pattern.m
            spend(&self.work_done, 1000.0)
        for a in range(p):
            for b in range(a):
                self.gram[b * p + a] = self.gram[a * p + b]
        return total + self.profile()

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        cdef Py_ssize_t q = self.size, index, first, a, b
        cdef const Pattern* pattern
        cdef const double* white_x = self.white_x
        cdef double* corner
        memset(gradient, 0, q * sizeof(double))
        if information:
            memset(information, 0, q * q * sizeof(double))
        for index in range(self.n_patterns):
            pattern, first = self.patterns + index, self.groups[index] * self.per_group
            corner = information + first * (q + 1) if information else NULL
            if pattern.m == 1:
                add_slopes(self, pattern, 1, white_x, gradient + first, corner)
            elif pattern.m == 2:
                add_slopes(self, pattern, 2, white_x, gradient + first, corner)
            else:
                add_slopes(self, pattern, 3, white_x, gradient + first, corner)
            white_x += self.p * pattern.with_x * pattern.m
            spend(&self.work_done, 2000.0)
        for a in range(q if information else 0):
            for b in range(a):
                information[b * q + a] = information[a * q + b]
        return 0
