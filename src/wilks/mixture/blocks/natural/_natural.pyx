"""The Gaussian E-step in natural parameters.

A normal's log-density is linear in the rows' features. Only the differences from one component
matter, and its sums are what the others leave of the totals, so k components cost k - 1 dot products
each way. Equal covariances need no products of columns at all. The price is cancellation, since
nothing is taken about a component's own mean: the step declines where that would show.
"""

from libc.math cimport M_LOG2E, M_PI, NAN, isnan, log, sqrt
from libc.string cimport memset

from wilks._compiled.arena cimport Arena
from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy, dot, scale
from wilks.mixture.blocks.gaussian._record cimport (
    covariance_of, log_constant_of, mean_of, whitener_of,
)
from wilks.mixture.blocks.gaussian._steps cimport Gaussian
from wilks.mixture.blocks.limits._limited cimport ABSENT, LOW
from wilks.mixture.blocks.natural._features cimport Features, Table
from wilks.mixture.blocks.natural._nodes cimport Condensed, Nodes, resolves
from wilks.mixture.core._family cimport EXACT, ROUGH, WEIGHT, Family, Shortcut
from wilks.mixture.core._rows cimport RowSpan

ctypedef void (*Tails)(double* logs, double* shifts, double* variances, Py_ssize_t n) noexcept nogil

cdef struct Precision:
    bint single
    double most_terms  # the largest that a log-density's terms may be, before they cancel
    double least_rows, least_share  # of any component, and of the reference
    double thinnest  # a new variance, over the mean square that it is found from

# Errors in a row's log-density stay under the tolerance that the precision serves.
cdef Precision SINGLE = Precision(True, 1e4, 1e-2, 1e-2, 2e-4)
cdef Precision DOUBLE = Precision(False, 3e4, 1e-8, 1e-3, 1e-5)
# Singles hold features, and their products with the smallest shares, between these mean squares.
cdef double LEAST_SQUARE = 1e-16, MOST_SQUARE = 1e24
# For each component: products of columns beyond these bytes are quicker to make than to read.
cdef Py_ssize_t MOST_BYTES = 400_000
cdef Py_ssize_t TAIL_PADDING = 16


cdef class Natural(Shortcut):
    """For families whose M-step is that of `normal`. `tails` and `cuts` (d, 2) go with limits."""

    cdef Gaussian normal
    cdef Features features
    cdef Nodes nodes
    cdef Arena memory
    cdef Tails tails
    cdef const double[:, ::1] cuts
    cdef Py_ssize_t pitch
    cdef double* slopes  # (k, pitch): each component's, in the order of the features
    cdef double* contrasts  # (k - 1, pitch): what the kernel reads
    cdef double* moments  # (k, pitch): the features' sums
    cdef double* within
    cdef double* spare
    # (k, n_hidden): a hidden value's log-density, and its mean and variance about the component's.
    cdef double* logs
    cdef double* shifts
    cdef double* variances

    def __init__(self, Gaussian normal, Features features, Nodes nodes, cuts, size_t tails):
        cdef Py_ssize_t k = normal.capacity, room = 3 * k * normal.d + TAIL_PADDING
        self.normal, self.features, self.cuts, self.tails = normal, features, cuts, <Tails>tails
        self.nodes, self.memory, self.pitch = nodes, Arena(), features.record
        self.slopes = self.memory.take(k * self.pitch)
        self.contrasts = self.memory.take(k * self.pitch)
        self.moments = self.memory.take(k * self.pitch)
        self.within, self.spare = self.memory.take(self.pitch), self.memory.take(normal.d)
        self.logs, self.shifts = self.memory.take(room), self.memory.take(room)
        self.variances = self.memory.take(room)

    cdef const RowSpan* nodes_for(self, Family family, const double* theta, Py_ssize_t k) noexcept nogil:
        """The nodes of the family's rows, if they will serve for these components."""
        cdef Condensed* condensed
        cdef Py_ssize_t j
        if self.nodes is None or self.care == EXACT:
            return NULL
        condensed = self.nodes.slots + family.label.slot
        if condensed.edition != family.label.edition:
            self.nodes.condense(&family.rows, condensed)
            condensed.edition = family.label.edition
        if not condensed.usable:
            return NULL
        for j in range(k):
            if not resolves(condensed, mean_of(theta, 1)[0], 1.0 / whitener_of(theta, 1)[0]):
                return NULL
            theta += self.normal.record
        self.has_condensed = True
        return &condensed.rows

    cdef double expect(self, Family family, const double* theta, Py_ssize_t k) except? -1 nogil:
        cdef const RowSpan* nodes = self.nodes_for(family, theta, k)
        cdef Table* table = self.features.turn_to(nodes if nodes else &family.rows, family.label, nodes != NULL)
        cdef Py_ssize_t d = self.normal.d
        if not table.usable:
            return NAN
        spend(&family.work_done, <double>k * table.p * (256 + 16 * d))
        # With d a constant the C compiler unrolls the loops.
        if d == 1:
            return step(self, family, table, theta, k, 1, True)
        if self.normal.shapes.diagonal:
            if d == 2:
                return step(self, family, table, theta, k, 2, True)
            if d == 3:
                return step(self, family, table, theta, k, 3, True)
            return step(self, family, table, theta, k, d, True)
        if d == 2:
            return step(self, family, table, theta, k, 2, False)
        if d == 3:
            return step(self, family, table, theta, k, 3, False)
        if d == 4:
            return step(self, family, table, theta, k, 4, False)
        return step(self, family, table, theta, k, d, False)


cdef inline double step(
    Natural self, Family family, Table* table, const double* theta, Py_ssize_t k, Py_ssize_t d,
    bint diagonal,
) except? -1 nogil:
    cdef Py_ssize_t record = self.normal.record, j, reference = 0
    cdef bint equal = self.normal.shapes.equal and are_equal(theta, record, k, d, diagonal)
    cdef bint single = self.care == ROUGH and self.features.single_kernel and fits_singles(table, d)
    cdef double terms = 0.0, loglik
    cdef const Precision* precision
    cdef const double* own
    cdef double* slopes
    if not (equal or table.has_products):
        return NAN
    if not (diagonal or equal) and k > 1 and table.p * table.n * (4 if single else 8) > MOST_BYTES * k:
        return NAN
    for j in range(k):
        own, slopes = theta + j * record, self.slopes + j * self.pitch
        if own[<int>WEIGHT] > theta[reference * record + WEIGHT]:
            reference = j
        if diagonal:
            terms = max(write_diagonal_slopes(own, d, table, slopes), terms)
        else:
            terms = max(write_slopes(own, d, table, self.slopes if equal and j else NULL, slopes), terms)
    if not terms < DOUBLE.most_terms:
        return NAN
    if diagonal and table.n_hidden:
        write_hidden_slopes(self, table, theta, k)
    precision = &SINGLE if single and terms < SINGLE.most_terms else &DOUBLE
    while True:
        loglik = attempt(self, family, table, theta, k, d, diagonal, equal, reference, precision)
        if not (isnan(loglik) and precision.single):
            return loglik
        precision = &DOUBLE


cdef inline Py_ssize_t count_features(const Table* table, Py_ssize_t d, bint diagonal) noexcept nogil:
    """`table.p`, in a form that the C compiler may know."""
    return table.p if diagonal else (d + 1) * (d + 2) // 2


cdef inline bint are_equal(
    const double* theta, Py_ssize_t record, Py_ssize_t k, Py_ssize_t d, bint diagonal
) noexcept nogil:
    """Whether the covariances are, which those of a start need not be."""
    cdef Py_ssize_t i, j, stride = d + 1 if diagonal else 1
    for j in range(1, k):
        for i in range(d if diagonal else d * d):
            if covariance_of(theta + j * record)[i * stride] != covariance_of(theta)[i * stride]:
                return False
    return True


cdef inline bint fits_singles(const Table* table, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(d):
        if not LEAST_SQUARE < table.mean_squares[a] < MOST_SQUARE:
            return False
    return True


cdef inline double write_diagonal_slopes(
    const double* own, Py_ssize_t d, const Table* table, double* out
) noexcept nogil:
    """Returns how large the terms are."""
    cdef Py_ssize_t a
    cdef double precision, mean, distance = 0.0, terms = 0.0
    for a in range(d):
        precision, mean = whitener_of(own, d)[a * d + a] ** 2, mean_of(own, d)[a]
        out[1 + a], out[table.n_linear + a] = precision * mean, -0.5 * precision
        distance += precision * mean * mean
        terms += precision * table.mean_squares[a]
    out[0] = log_constant_of(own, d)[0] - 0.5 * distance
    return terms + distance


cdef inline double write_slopes(
    const double* own, Py_ssize_t d, const Table* table, const double* like, double* out
) noexcept nogil:
    """As `write_diagonal_slopes`. `like` may be those of a component with the same covariance."""
    cdef const double* whitener = whitener_of(own, d)
    cdef const double* mean = mean_of(own, d)
    cdef double* products = out + 1 + d
    cdef Py_ssize_t a, b, i
    cdef double z, distance = 0.0, terms = 0.0
    for a in range(d):
        out[1 + a] = 0.0
    for i in range(d):
        z = 0.0
        for a in range(i + 1):
            z += whitener[i * d + a] * mean[a]
        distance += z * z
        add_scaled(whitener + i * d, z, i + 1, out + 1)
    out[0] = log_constant_of(own, d)[0] - 0.5 * distance
    if like:
        copy(like + 1 + d, d * (d + 1) // 2, products)
    for a in range(d):
        if not like:
            for b in range(a + 1):
                products[b] = -whitener[a * d + a] * whitener[a * d + b]
            for i in range(a + 1, d):
                add_scaled(whitener + i * d, -whitener[i * d + a], a + 1, products)
            products[a] *= 0.5
        terms -= 2.0 * products[a] * (table.mean_squares[a] + mean[a] * mean[a])
        products += a + 1
    return terms


cdef void write_hidden_slopes(
    Natural self, const Table* table, const double* theta, Py_ssize_t k
) noexcept nogil:
    """A hidden value's tail takes the place of the density at zero, which the constant holds."""
    cdef Py_ssize_t d = self.normal.d, count = k * table.n_hidden, j, h, a, at
    cdef const double* own
    cdef double* slopes
    cdef double precision, mean, sign
    cdef int place
    for j in range(k):
        own = theta + j * self.normal.record
        for h in range(table.n_hidden):
            a, place, at = table.hidden[h].column, table.hidden[h].place, j * table.n_hidden + h
            precision, mean = whitener_of(own, d)[a * d + a], mean_of(own, d)[a]
            if not self.tails:
                self.logs[at], self.shifts[at] = log(sqrt(2.0 * M_PI) / precision), 0.0
                self.variances[at] = covariance_of(own)[a * d + a]
                continue
            sign = 1.0 if place == LOW else -1.0
            self.logs[at] = 1e300 if place == ABSENT else sign * (self.cuts[a, place] - mean) * precision
            self.shifts[at] = -sign / precision
    if self.tails:
        self.tails(self.logs, self.shifts, self.variances, count)
    for j in range(k):
        own, slopes = theta + j * self.normal.record, self.slopes + j * self.pitch
        for h in range(table.n_hidden):
            a = table.hidden[h].column
            slopes[1 + d + h] = self.logs[j * table.n_hidden + h] + 0.5 * slopes[1 + a] * mean_of(own, d)[a]


cdef inline double attempt(
    Natural self, Family family, Table* table, const double* theta, Py_ssize_t k, Py_ssize_t d,
    bint diagonal, bint equal, Py_ssize_t reference, const Precision* precision,
) except? -1 nogil:
    """Fill the family's sums and return the log-likelihood; or NaN if they would be inexact."""
    cdef Py_ssize_t pitch = self.pitch, n_sums = family.n_sums, j
    cdef double loglik = sum_moments(self, table, k, count_features(table, d, diagonal), equal, reference, precision.single)
    cdef const double* own
    cdef double* sums
    cdef RowSpan whole
    if not self.moments[reference * pitch] > precision.least_share * table.totals[0]:
        return NAN
    for j in range(k):
        if not self.moments[j * pitch] > precision.least_rows:
            return NAN
    if equal:
        share_products(self, table, k, d, diagonal)
    if table.rest.n:
        whole, family.rows = family.rows, table.rest
        loglik += family.sum_rows(theta, k)
        family.rows = whole
    for j in range(k):
        own, sums = theta + j * self.normal.record, family.sums + j * n_sums
        if diagonal:
            write_diagonal_sums(self, table, j, mean_of(own, d), d, sums)
        else:
            if not table.rest.n:
                memset(sums, 0, n_sums * sizeof(double))
            add_sums(self.moments + j * pitch, mean_of(own, d), d, sums)
        # A penalty keeps a variance far above its error.
        if not self.normal.n_anchors and is_thin(self, sums, mean_of(own, d), d, diagonal, precision):
            return NAN
    return loglik


cdef inline double sum_moments(
    Natural self, const Table* table, Py_ssize_t k, Py_ssize_t p, bint equal, Py_ssize_t reference,
    bint single,
) except? -1 nogil:
    """Fill `moments`, without the products if covariances are `equal`; return the log-likelihood."""
    cdef Py_ssize_t pitch = self.pitch, n_used = table.n_linear if equal else p, j, f, other
    cdef const double* base = self.slopes + reference * pitch
    cdef const double* slopes
    cdef const double* sums
    cdef float* singles = <float*>self.contrasts
    cdef double* rest = self.moments + reference * pitch
    cdef double loglik = dot(base, table.totals, p), error
    for other in range(k - 1):
        slopes = self.slopes + (other + (other >= reference)) * pitch
        if single:
            for f in range(n_used):
                singles[other * pitch + f] = <float>(M_LOG2E * (slopes[f] - base[f]))
        else:
            for f in range(n_used):
                self.contrasts[other * pitch + f] = M_LOG2E * (slopes[f] - base[f])
    if k > 1:
        loglik += self.features.sum_features(self.contrasts, k - 1, n_used, single)
    copy(table.totals, n_used, rest)
    for other in range(k - 1):
        j, sums = other + (other >= reference), self.features.sums + other * pitch
        copy(sums, n_used, self.moments + j * pitch)
        add_scaled(sums, -1.0, n_used, rest)
        # Rounded slopes would move every row the same way, and the sums are the gradient.
        if single:
            slopes, error = self.slopes + j * pitch, 0.0
            for f in range(n_used):
                error += (slopes[f] - base[f] - singles[other * pitch + f] * (1.0 / M_LOG2E)) * sums[f]
            loglik += error
    return loglik


cdef inline void count_shown(
    const Table* table, const double* moments, Py_ssize_t d, double* out
) noexcept nogil:
    """How many of a component's rows show each column."""
    cdef Py_ssize_t a, h
    for a in range(d):
        out[a] = moments[0]
    for h in range(table.n_hidden):
        out[table.hidden[h].column] -= moments[1 + d + h]


cdef inline void share_products(
    Natural self, const Table* table, Py_ssize_t k, Py_ssize_t d, bint diagonal
) noexcept nogil:
    """Give each component its share of the pooled scatter, which is all that the M-step keeps."""
    cdef Py_ssize_t n_products = table.p - table.n_linear, j, a
    cdef double* moments
    cdef double* products
    cdef double inverse
    copy(table.totals + table.n_linear, n_products, self.within)
    for j in range(k):
        moments = self.moments + j * self.pitch
        products, inverse = moments + table.n_linear, 1.0 / moments[0]
        if diagonal and table.n_hidden:
            count_shown(table, moments, d, self.spare)
            for a in range(d):
                products[a] = moments[1 + a] ** 2 / max(self.spare[a], 1e-4 * moments[0])
        elif diagonal:
            for a in range(d):
                products[a] = moments[1 + a] ** 2 * inverse
        else:
            for a in range(d):
                scale(moments + 1, moments[1 + a] * inverse, a + 1, products + a * (a + 1) // 2)
        add_scaled(products, -1.0, n_products, self.within)
    for j in range(k):
        moments = self.moments + j * self.pitch
        add_scaled(self.within, moments[0] / table.totals[0], n_products, moments + table.n_linear)


cdef inline void write_diagonal_sums(
    Natural self, const Table* table, Py_ssize_t j, const double* mean, Py_ssize_t d, double* sums
) noexcept nogil:
    """Take a component's moments about its mean, and add those that hidden values are expected to have."""
    cdef const double* moments = self.moments + j * self.pitch
    cdef double* imputed = sums + self.normal.n_sums - self.normal.n_extra_sums
    cdef Py_ssize_t a, h, at
    cdef double rows
    sums[0] = moments[0]
    for a in range(d):
        sums[1 + a] = moments[1 + a] - moments[0] * mean[a]
        sums[1 + d + a] = moments[table.n_linear + a] - mean[a] * (moments[1 + a] + sums[1 + a])
    for a in range(self.normal.n_extra_sums):
        imputed[a] = 0.0
    for h in range(table.n_hidden):
        a, rows, at = table.hidden[h].column, moments[1 + d + h], j * table.n_hidden + h
        imputed[a] += rows * self.variances[at]
        # They were counted above as values of zero.
        sums[1 + a] += rows * (self.shifts[at] + mean[a])
        sums[1 + d + a] += rows * (self.shifts[at] ** 2 + self.variances[at] - mean[a] ** 2)


cdef inline void add_sums(
    const double* moments, const double* mean, Py_ssize_t d, double* sums
) noexcept nogil:
    """Add a component's moments, taken about its mean."""
    cdef Py_ssize_t a, b, at = 1 + d
    cdef double linear
    sums[0] += moments[0]
    for a in range(d):
        linear = moments[1 + a] - moments[0] * mean[a]
        sums[1 + a] += linear
        for b in range(a + 1):
            sums[at + b] += moments[at + b] - mean[a] * moments[1 + b] - linear * mean[b]
        at += a + 1


cdef inline bint is_thin(
    Natural self, const double* sums, const double* mean, Py_ssize_t d, bint diagonal,
    const Precision* precision,
) noexcept nogil:
    """Whether a component has shrunk so far in this step that its variance is in doubt."""
    cdef Py_ssize_t a
    cdef double inverse = 1.0 / sums[0], shift, variance
    for a in range(d):
        shift = sums[1 + a] * inverse
        variance = sums[1 + d + (a if diagonal else a * (a + 3) // 2)] * inverse - shift * shift
        variance += self.normal.bounds.scale_floor[a * d + a]
        if not variance > precision.thinnest * (shift * shift + mean[a] * mean[a]):
            return True
    return False
