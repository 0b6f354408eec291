"""Where a Gaussian mixture's search begins: splits and extensions of a smaller fit, and fresh draws.

A start is a smooth function of the smaller fit and of a fixed random stream, in the units of
the component that it comes from. So it ignores the order of the rows, and the order and scales of
the columns.
"""

from libc.math cimport floor, pow, sqrt
from libc.stdint cimport uint64_t

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport (
    add_scaled, copy, dot, eigen, eigen_work, scale, set_diagonal, unwhiten, whiten_with_ridge,
)
from wilks._compiled.streams cimport Stream, fill_normal, open_stream, uniform
from wilks.mixture.core._family cimport COLLAPSED, ON_SIZE_FLOOR, UNSEEN, WEIGHT, Starts, flagged
from wilks.mixture.core._rows cimport is_missing
from wilks.mixture.blocks.gaussian._clumps cimport Clumps
from wilks.mixture.blocks.gaussian._record cimport covariance_of, mean_of
from wilks.mixture.blocks.gaussian._shapes cimport spend_on_matrix
from wilks.mixture.blocks.gaussian._steps cimport Gaussian

cdef enum Kind:
    SPLIT  # halves along the long axis, or a random direction
    LOPSIDED  # a fifth split off in a random direction
    CORE  # a narrower or a wider twin at the same mean
    SPOT  # a small, narrow child inside the parent
    TAIL  # a small child in the parent's tail
    FRESH  # all new means
    N_KINDS

# After one split of each component, starts follow this cycle. Lopsided splits win most often.
cdef Kind[9] CYCLE = [LOPSIDED, LOPSIDED, CORE, SPOT, LOPSIDED, LOPSIDED, TAIL, FRESH, SPLIT]
# How far a split moves the two means, as a share of the most that keeps the joint covariance.
cdef double REACH = 0.9
# Decides between columns that are equally wide, in a way that rounding cannot.
cdef double TIE_BREAK = 1e-5
cdef double GOLDEN = 0.618034


cdef class GaussianStarts(Starts):
    """They take the columns in the given `order`, and components by their mean in its first."""

    cdef Gaussian family
    cdef Clumps clumps
    cdef Arena memory
    cdef uint64_t seed
    cdef Stream stream
    cdef Py_ssize_t used[<int>N_KINDS]
    cdef const Py_ssize_t[::1] order
    cdef Py_ssize_t* parents
    cdef double* whiteners  # of the base's components, with the columns in `order`
    cdef double* direction
    cdef double* variances
    cdef double* matrix
    cdef double* basis
    cdef double* work

    def __init__(self, Gaussian family, uint64_t seed, order):
        cdef Py_ssize_t d = family.d
        self.family, self.seed, self.memory = family, seed, Arena()
        self.clumps, self.n_rounds = Clumps(family, order[0]), 1
        self.order, self.parents = order, <Py_ssize_t*>self.memory.take(family.capacity)
        self.whiteners = self.memory.take(family.capacity * d * d)
        self.direction = self.memory.take(d)
        self.variances = self.memory.take(d)
        self.matrix = self.memory.take(d * d)
        self.basis = self.memory.take(d * d)
        self.work = self.memory.take(eigen_work(d) + d)

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t a, b, j, d = self.family.d
        cdef const double* own
        cdef double centre, offset
        for a in range(<int>N_KINDS):
            self.used[a] = 0
        for a in range(d):
            centre = self.variances[a] = 0.0
            for j in range(k):
                own = base + j * self.family.record
                centre += own[<int>WEIGHT] * mean_of(own, d)[a]
            for j in range(k):
                own = base + j * self.family.record
                offset = mean_of(own, d)[a] - centre
                self.variances[a] += own[<int>WEIGHT] * (
                    covariance_of(own)[a * d + a] + offset * offset
                )
        for j in range(k):
            own = base + j * self.family.record
            for a in range(d):
                for b in range(d):
                    self.matrix[a * d + b] = covariance_of(own)[self.order[a] * d + self.order[b]]
            spend_on_matrix(self.family.shapes, d)
            whiten_with_ridge(self.matrix, d, self.family.shapes.diagonal, self.whiteners + j * d * d)
            a = j
            while a and self.place(base, self.parents[a - 1]) > self.place(base, j):
                self.parents[a] = self.parents[a - 1]
                a -= 1
            self.parents[a] = j
        return 0

    cdef double place(self, const double* base, Py_ssize_t j) noexcept nogil:
        return mean_of(base + j * self.family.record, self.family.d)[self.order[0]]

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        cdef Py_ssize_t d = self.family.d, record = self.family.record, turn, j
        cdef int kind = SPLIT if index < k else CYCLE[(index - k) % 9]
        cdef double* parent
        cdef double* child = out + k * record
        cdef double radius
        if self.family.shapes.equal and kind in (CORE, SPOT):
            kind = FRESH if kind == CORE else LOPSIDED
        turn, j = self.used[kind] // k, self.used[kind] % k
        self.used[kind] += 1
        # A wider twin reaches beyond its parent.
        self.parent = -1 if kind == FRESH or (kind == CORE and turn % 2) else self.parents[j]
        if kind == FRESH:
            open_stream(&self.stream, self.seed, index)
            self.scatter_afresh(base, k, out)
            return True
        parent = out + self.parents[j] * record
        copy(base, k * record, out)
        copy(parent, record, child)
        # Consecutive turns go in opposite directions.
        open_stream(&self.stream, self.seed + 1 + kind, (turn // 2) * k + j)
        self.draw_direction(self.parents[j], -1.0 if turn % 2 else 1.0)
        radius = 0.5 + GOLDEN * (turn // 2)
        radius = max(radius - floor(radius), 0.05)
        if kind == SPLIT:
            if turn == 0:
                self.find_long_axis(parent)
            elif turn % 2 == 0:
                open_stream(&self.stream, self.seed + 1 + N_KINDS, turn * k + j)
                self.draw_direction(self.parents[j], 1.0)
            self.split(parent, child, 0.5 if d > 1 or turn == 0 else 0.7 * radius)
        elif kind == LOPSIDED:
            # One column has only two directions, so later turns vary the share instead.
            self.split(parent, child, 0.4 * radius if d == 1 else 0.2)
        elif kind == TAIL:
            self.bud(parent, child, 1.0 + 2.0 * radius, 0.4, 0.05)
        elif kind == SPOT:
            self.bud(parent, child, 1.6 * radius, pow(0.15, 2.0 / (1 + d)), 0.1)
        elif turn % 2:
            self.bud(parent, child, 0.0, 3.3, 0.1)
        else:
            self.bud(parent, child, 0.0, pow(0.3, 2.0 / (1 + d)), 0.3)
        return True

    cdef double draw_offset(self, Py_ssize_t j, double* out) noexcept nogil:
        """A normal draw with base component j's covariance. Returns its length in those units."""
        cdef Py_ssize_t a, d = self.family.d
        cdef double length
        fill_normal(&self.stream, d, self.work)
        length = sqrt(dot(self.work, self.work, d))
        unwhiten(self.whiteners + j * d * d, d, self.work)
        for a in range(d):
            out[self.order[a]] = self.work[a]
        return length

    cdef void draw_direction(self, Py_ssize_t j, double sign) noexcept nogil:
        """A random `direction`, one standard deviation of base component j long."""
        cdef double length = self.draw_offset(j, self.direction)
        scale(self.direction, sign / length, self.family.d, self.direction)

    cdef void find_long_axis(self, const double* parent) noexcept nogil:
        """The `direction` in which the parent is widest, once the columns are standardised."""
        cdef Py_ssize_t a, b, d = self.family.d
        if self.family.shapes.diagonal:
            self.find_long_column(parent)
            return
        for a in range(d):
            for b in range(d):
                self.matrix[a * d + b] = covariance_of(parent)[a * d + b] / (
                    sqrt(self.variances[a]) * sqrt(self.variances[b])
                )
        for a in range(d):
            self.matrix[self.order[a] * (d + 1)] *= 1.0 - TIE_BREAK * a
        eigen(self.matrix, d, False, self.basis, self.direction, self.work)
        scale(self.basis + (d - 1) * d, sqrt(self.direction[d - 1]), d, self.direction)
        for a in range(d):
            self.direction[a] *= sqrt(self.variances[a])

    cdef void find_long_column(self, const double* parent) noexcept nogil:
        cdef Py_ssize_t a, column, longest = 0, d = self.family.d
        cdef double width, most = 0.0
        for a in range(d):
            column, self.direction[a] = self.order[a], 0.0
            width = covariance_of(parent)[column * (d + 1)] / self.variances[column] * (1.0 - TIE_BREAK * a)
            if width > most:
                most, longest = width, column
        self.direction[longest] = sqrt(most * self.variances[longest])

    cdef void split(self, double* parent, double* child, double share) noexcept nogil:
        """Move the two apart along `direction`, keeping their joint mean and covariance."""
        cdef Py_ssize_t a, b, d = self.family.d
        cdef bint diagonal = self.family.shapes.diagonal
        cdef double odds = sqrt(share / (1.0 - share))
        child[<int>WEIGHT] *= share
        parent[<int>WEIGHT] *= 1.0 - share
        add_scaled(self.direction, REACH / odds, d, mean_of(child, d))
        add_scaled(self.direction, -REACH * odds, d, mean_of(parent, d))
        for a in range(d):
            for b in range(a if diagonal else 0, a + 1 if diagonal else d):
                covariance_of(parent)[a * d + b] -= REACH * REACH * (self.direction[a] * self.direction[b])
        copy(covariance_of(parent), d * d, covariance_of(child))

    cdef void bud(
        self, double* parent, double* child, double distance, double narrowing, double share
    ) noexcept nogil:
        """Leave the parent in place, and put a child `distance` along `direction`."""
        cdef Py_ssize_t d = self.family.d
        child[<int>WEIGHT] *= share
        parent[<int>WEIGHT] *= 1.0 - share
        add_scaled(self.direction, distance, d, mean_of(child, d))
        scale(covariance_of(child), narrowing, d * d, covariance_of(child))

    cdef void scatter_afresh(self, const double* base, Py_ssize_t k, double* out) noexcept nogil:
        """Means drawn from the smaller fit, with uncorrelated columns, much as k-means starts."""
        cdef Py_ssize_t a, j, d = self.family.d, record = self.family.record, source
        cdef double left
        cdef double* own
        for j in range(k + 1):
            own, source, left = out + j * record, 0, (j + uniform(&self.stream)) / (k + 1)
            while source < k - 1 and left > base[self.parents[source] * record + WEIGHT]:
                left -= base[self.parents[source] * record + WEIGHT]
                source += 1
            source = self.parents[source]
            self.draw_offset(source, mean_of(own, d))
            add_scaled(mean_of(base + source * record, d), 1.0, d, mean_of(own, d))
            own[<int>WEIGHT] = 1.0 / (k + 1)
            set_diagonal(0.0, d, covariance_of(own))
            for a in range(d):
                covariance_of(own)[a * d + a] = self.variances[a] * pow(k + 1.0, -2.0 / d) * 0.5

    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        cdef Py_ssize_t d = self.family.d, record = self.family.record, j
        cdef double* child = out + k * record
        cdef double rows = 1.0, narrowing = 0.5, value
        cdef Py_ssize_t row
        if index == 0:
            row = self.family.worst_row(base, k)
        elif index == 1 and self.family.shapes.volume_varies and not self.family.n_anchors:
            row = self.clumps.find(base, k, &rows, &narrowing)
        else:
            return False
        if row < 0:
            return False
        self.family.bounds.pool(base, k)
        copy(base, k * record, out)
        scale(self.family.bounds.pooled, narrowing, d * d, covariance_of(child))
        child[<int>WEIGHT] = min(rows / self.family.rows.total, 0.5)
        for j in range(d):
            value = self.family.rows.x[j * self.family.rows.stride + row]
            mean_of(child, d)[j] = mean_of(base, d)[j] if is_missing(value) else value
        for j in range(k):
            out[j * record + WEIGHT] *= 1.0 - child[<int>WEIGHT]
        return True

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        """Tighten a component that ended on the size floor: it may be a real, tight cluster."""
        cdef Py_ssize_t d = self.family.d
        cdef double* own = theta + j * self.family.record
        if not flagged(own, ON_SIZE_FLOOR) or flagged(own, COLLAPSED | UNSEEN):
            return False
        if own[<int>WEIGHT] * self.family.rows.total <= d + 1.5:
            return False
        scale(covariance_of(own), 0.05, d * d, covariance_of(own))
        return True
