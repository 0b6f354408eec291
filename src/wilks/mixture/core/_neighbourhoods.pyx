"""The part of a mixture that a start can affect.

Most starts divide one component of a smaller fit, the base. That moves only the components that
overlap it, so the start is screened on those alone: its neighbourhood. Each row counts by its
responsibility to them, which is the partial EM of Ueda, Nakano, Ghahramani and Hinton (2000).
"""

from libc.string cimport memcmp, memcpy, memset

from wilks._compiled.linalg cimport add_scaled, copy, dot
from wilks.mixture.core._family cimport COST, TILE, WEIGHT, sum_shares
from wilks.mixture.core._rows cimport padded

cdef enum:
    # Each row is stored at most this many times, and fewer where that takes over 32 MB.
    MOST_COPIES = 8
    MOST_STORED = 4_000_000

# Two components overlap if they share more than this part of the smaller one's rows.
cdef double OVERLAP = 0.004
cdef double NEGLIGIBLE = 1e-3
cdef double ABSENT = 1e-6  # rows
# A neighbourhood that leaves more of the work than this is not worth having.
cdef double MOST_WORK = 0.7


cdef class Neighbourhoods:
    def __init__(self, Family family):
        cdef Py_ssize_t k = family.capacity, j
        self.family, self.memory, self.negligible = family, Arena(), NEGLIGIBLE
        self.sizes = self.memory.take(k)
        self.base = self.memory.take(k * family.record)
        self.spare = self.memory.take(k * family.record)
        self.overlaps = self.memory.take(k * k)
        self.neighbourhoods = <Neighbourhood*>self.memory.take(k * sizeof(Neighbourhood) // sizeof(double))
        self.neighbourhood_of = <const Neighbourhood**>self.memory.take(k)
        for j in range(k):
            self.neighbourhoods[j].members = <char*>self.memory.take(k // 8 + 1)

    cdef int survey(self, const double* base, Py_ssize_t k, double objective) except -1 nogil:
        """Find the neighbourhood of each component of a maximum, on the family's rows."""
        cdef Py_ssize_t record = self.family.record, j, m, n_neighbourhoods = 0
        cdef Neighbourhood* neighbourhood
        cdef double weight, least
        self.whole, self.whole_label, self.k, self.used = self.family.rows, self.family.label, k, 0
        copy(base, k * record, self.base)
        self.measure_overlaps()
        for j in range(k):
            neighbourhood, weight = self.neighbourhoods + n_neighbourhoods, 0.0
            neighbourhood.k, self.neighbourhood_of[j] = 0, NULL
            for m in range(k):
                least = min(base[j * record + WEIGHT], base[m * record + WEIGHT]) * self.whole.total
                neighbourhood.members[m] = m == j or self.overlaps[max(j, m) * k + min(j, m)] > OVERLAP * least
                neighbourhood.k += neighbourhood.members[m]
                weight += neighbourhood.members[m] * base[m * record + WEIGHT]
            for m in range(n_neighbourhoods):
                if memcmp(self.neighbourhoods[m].members, neighbourhood.members, k) == 0:
                    self.neighbourhood_of[j] = self.neighbourhoods + m
            if self.neighbourhood_of[j] or weight * (neighbourhood.k + 1) > MOST_WORK * (k + 1) or not self.gather(neighbourhood):
                continue
            self.neighbourhood_of[j], n_neighbourhoods = neighbourhood, n_neighbourhoods + 1
            copy(base, k * record, self.spare)
            self.narrow(neighbourhood, self.spare)
            self.visit(neighbourhood)
            neighbourhood.offset = objective - self.family.expect(self.spare, neighbourhood.k)
            for m in range(neighbourhood.k):
                neighbourhood.offset += self.spare[m * record + COST]
        return self.visit(NULL)

    cdef int measure_overlaps(self) except -1 nogil:
        """Fill `shares`, the responsibilities (k, n), and the sums of their products."""
        cdef Py_ssize_t n = self.whole.n, d = self.whole.d, k = self.k, first = 0, count, i, j, m
        cdef double* tile = self.family.scratch
        if n > self.n_rows:
            with gil:
                self.storage, self.n_rows = Arena(), n
                self.room = max(2 * n * (d + 1), min(MOST_COPIES * n * (d + 1), MOST_STORED))
                self.room += padded(1) * (d + 1) * self.family.capacity
                self.shares = self.storage.take(n * self.family.capacity)
                self.weights, self.free = self.storage.take(n), self.storage.take(self.room)
                self.chosen = <Py_ssize_t*>self.storage.take(2 * n + 2)
        memset(self.overlaps, 0, k * k * sizeof(double))
        while first < n:
            self.family.log_densities(self.base, k, first)
            count = min(<Py_ssize_t>TILE, n - first)
            for j in range(k):
                copy(tile + j * TILE, count, self.shares + j * n + first)
                for i in range(count if self.whole.frequency else 0):
                    self.shares[j * n + first + i] /= max(self.whole.frequency[first + i], 1e-300)
                self.sizes[j] = sum_shares(tile + j * TILE, count)
                # The rows come sorted, so most components are absent from most tiles.
                for m in range(j if self.sizes[j] > ABSENT else 0):
                    if self.sizes[m] > ABSENT:
                        self.overlaps[j * k + m] += dot(self.shares + j * n + first, tile + m * TILE, count)
            first += TILE
        return 0

    cdef bint gather(self, Neighbourhood* neighbourhood) noexcept nogil:
        """Copy a neighbourhood's rows, if there is room. Those wholly its own come first, for speed."""
        cdef Py_ssize_t n = self.whole.n, d = self.whole.d, count = 0, own = 0, stride, i, j, c
        cdef double* x = self.free + self.used
        cdef double* weights = self.weights
        cdef Py_ssize_t* chosen = self.chosen
        cdef Py_ssize_t* shared = self.chosen + n + 1
        cdef double low = self.negligible, high = 1.0 - low
        memset(weights, 0, n * sizeof(double))
        for j in range(self.k):
            if neighbourhood.members[j]:
                add_scaled(self.shares + j * n, 1.0, n, weights)
        # Neither loop branches, since the CPU could not guess which way.
        for i in range(n):
            chosen[count] = i
            count += weights[i] > low
        for i in range(count):
            chosen[own] = shared[i - own] = chosen[i]
            own += weights[chosen[own]] > high
        memcpy(chosen + own, shared, (count - own) * sizeof(Py_ssize_t))
        stride = padded(count)
        if not count or self.used + stride * (d + 1) > self.room:
            return False
        self.used += stride * (d + 1)
        memset(x, 0, stride * (d + 1) * sizeof(double))
        # With the whole total, weights and sizes keep their meaning.
        neighbourhood.rows = RowSpan(x, x + d * stride, count, d, stride, self.whole.total, self.whole.responses)
        neighbourhood.label = self.family.new_label(1 + (neighbourhood - self.neighbourhoods))
        for c in range(d):
            for i in range(count):
                x[c * stride + i] = self.whole.x[c * self.whole.stride + chosen[i]]
        for i in range(count):
            x[d * stride + i] = (1.0 if i < own else weights[chosen[i]]) * (
                self.whole.frequency[chosen[i]] if self.whole.frequency else 1.0
            )
        return True

    cdef const Neighbourhood* locate(self, Py_ssize_t parent, double* start) noexcept nogil:
        """The neighbourhood of a start that divides `parent`, if it has one. The start is narrowed to it."""
        cdef Py_ssize_t record = self.family.record
        cdef const Neighbourhood* neighbourhood = self.neighbourhood_of[parent] if parent >= 0 else NULL
        if neighbourhood:
            self.narrow(neighbourhood, start)
            copy(start + self.k * record, record, start + neighbourhood.k * record)
        return neighbourhood

    cdef void narrow(self, const Neighbourhood* neighbourhood, double* theta) noexcept nogil:
        """Move the neighbourhood's components to the front."""
        cdef Py_ssize_t record = self.family.record, j, kept = 0
        for j in range(self.k):
            if neighbourhood.members[j]:
                copy(theta + j * record, record, theta + kept * record)
                kept += 1

    cdef void widen(self, const Neighbourhood* neighbourhood, const double* theta, double* out) noexcept nogil:
        """The whole mixture: a run's components at a neighbourhood, and the base's others."""
        cdef Py_ssize_t record = self.family.record, j, count = neighbourhood.k + 1
        copy(theta, count * record, out)
        for j in range(self.k):
            if not neighbourhood.members[j]:
                copy(self.base + j * record, record, out + count * record)
                count += 1

    cdef int visit(self, const Neighbourhood* neighbourhood) except -1 nogil:
        """Put the family to work on a neighbourhood, or with NULL on the whole."""
        if neighbourhood == self.visited:
            return 0
        self.visited = neighbourhood
        self.family.hold(self.base, self.k if neighbourhood else 0, neighbourhood.members if neighbourhood else NULL)
        self.family.load(neighbourhood.rows if neighbourhood else self.whole)
        self.family.label = neighbourhood.label if neighbourhood else self.whole_label
        return 0

    cdef int reset(self) except -1 nogil:
        """Leave any neighbourhood where an interrupt stranded the family, but keep the rows that it has now."""
        self.whole, self.whole_label = self.family.rows, self.family.label
        return self.visit(NULL)
