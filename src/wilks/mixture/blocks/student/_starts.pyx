"""Where a search for t or skew-t components begins: at a Gaussian's starts.

Those are made from normals that stand in for the components, and are then given a tail and a skew.
"""

from libc.math cimport INFINITY, M_PI, sqrt

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport add_scaled, copy, dot, multiply, scale
from wilks.mixture.blocks.gaussian._record cimport covariance_of, mean_of, whitener_of
from wilks.mixture.blocks.student._record cimport HEADER, SLANT, TAIL, stretch
from wilks.mixture.blocks.student._steps cimport Student
from wilks.mixture.core._family cimport COST, Starts

cdef double HALF_NORMAL_MEAN = sqrt(2.0 / M_PI)
# The parts of a divided component have tails no heavier than this: its own may have hidden them.
cdef double HEAVIEST_TAIL = 0.2
# Their skews, as multiples of its direction, take turns. Its own may point at the second group.
cdef double[5] PARENT_SKEWS = [2.0, 2.0, -2.0, 4.0, 0.5]
cdef double[5] CHILD_SKEWS = [2.0, -2.0, -2.0, 4.0, 0.5]
# A skew has a local maximum toward each long side of the rows, so a finished one is turned.
cdef double TURNED_SKEW = 3.0
# Turns that end with this cosine to the old direction have only come back.
cdef double SAME_WAY = 0.9

cdef enum:
    MOST_COLUMNS_TURNED_TO = 6
    PASSES_PER_TURN = 4
    ROUNDS_OF_TURNS = 3


cdef class StudentStarts(Starts):
    """`starts` are those of the family's Gaussian. Columns are taken in the given `order`."""

    cdef Student family
    cdef Starts starts
    cdef Arena memory
    cdef double* base
    cdef double* proposal
    cdef double* vector
    cdef double* trials  # three mixtures
    cdef const Py_ssize_t[::1] order

    def __init__(self, Student family, Starts starts, order):
        cdef Py_ssize_t size = family.capacity * family.normal.record
        self.family, self.starts, self.memory = family, starts, Arena()
        self.n_rounds, self.extra_passes = starts.n_rounds, starts.extra_passes
        self.base, self.proposal = self.memory.take(size), self.memory.take(size)
        self.vector, self.order = self.memory.take(family.d), order
        self.trials = self.memory.take(3 * family.capacity * family.record)
        if family.skewed and family.d > 1:
            self.n_rounds = max(self.n_rounds, <Py_ssize_t>ROUNDS_OF_TURNS)

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        self.stand_in(base, k)
        return self.starts.survey(self.base, k)

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        if not self.starts.propose(self.base, k, index, self.proposal):
            return False
        self.parent = self.starts.parent
        self.adopt(base, k, self.parent, index // k, out)
        return True

    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        self.stand_in(base, k)
        if not self.starts.rescue(self.base, k, index, self.proposal):
            return False
        self.adopt(base, k, k, 4, out)
        return True

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        self.family.take_apart(theta, k, self.proposal)
        if self.starts.retry(self.proposal, k, j):
            self.family.put_together(self.proposal, k, theta)
            return True
        # With more components, the starts have tried both sides of one column; and among many
        # columns a few turns would add little to them.
        if not self.family.skewed or (k > 1 and not 1 < self.family.d <= MOST_COLUMNS_TURNED_TO):
            return False
        self.stand_in(theta, k)
        if self.family.d > 1:
            return self.take_best_turn(theta, k, j)
        self.family.put_together(self.base, 1, theta)
        self.skew(theta, -TURNED_SKEW)
        return True

    cdef bint take_best_turn(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        """Replace `theta` by the most promising of some short runs with j's skew turned."""
        cdef Py_ssize_t d = self.family.d, record = self.family.record, size = k * record, turn, m
        cdef double* trial = self.trials
        cdef double* image = self.trials + size
        cdef double* best = self.trials + 2 * size
        cdef double value = 0.0, most = -INFINITY, length, overlap
        for turn in range(4 * min(d, <Py_ssize_t>MOST_COLUMNS_TURNED_TO)):
            copy(theta, size, trial)
            self.turn(trial + j * record, self.base + j * self.family.normal.record, turn)
            self.family.admit(trial, k)
            for _ in range(PASSES_PER_TURN):
                value = self.family.expect(trial, k)
                for m in range(k):
                    value -= trial[m * record + COST]
                self.family.maximize(trial, k, image)
                trial, image = image, trial
            length = sqrt(self.family.lean(trial + j * record, self.vector))
            overlap = dot(self.vector, theta + j * record + SLANT, d)
            length *= sqrt(stretch(covariance_of(trial + j * record + self.family.shift), theta + j * record + SLANT, d, self.vector))
            if value > most and overlap < SAME_WAY * length:
                most = value
                copy(trial, size, best)
        if most > -INFINITY:
            copy(best, size, theta)
        return most > -INFINITY

    cdef void turn(self, double* component, const double* normal, Py_ssize_t turn) noexcept nogil:
        """Skew `normal` to either side of a column, or of its residual on the others."""
        cdef Py_ssize_t d = self.family.d, a = self.order[turn // 4], b
        cdef const double* whitener = whitener_of(normal, d)
        self.family.put_together(normal, 1, component)
        for b in range(d):
            component[SLANT + b], self.vector[b] = a == b, whitener[b * d + a]
        if turn % 4 >= 2:
            multiply(whitener, True, self.vector, False, d, d, 1, 1.0, False, component + SLANT)
        self.skew(component, -TURNED_SKEW if turn % 2 else TURNED_SKEW)

    cdef int stand_in(self, const double* base, Py_ssize_t k) except -1 nogil:
        """Fill `base` with normals that have the moments of the components' skew-normal parts."""
        cdef Py_ssize_t j
        cdef double square
        self.family.take_apart(base, k, self.base)
        if not self.family.skewed:
            return 0
        for j in range(k):
            square = self.family.lean(base + j * self.family.record, self.vector)
            self.displace(self.base + j * self.family.normal.record, HALF_NORMAL_MEAN / sqrt(1.0 + square))
        return self.family.normal.force_factor(self.base, k)

    cdef void displace(self, double* normal, double distance) noexcept nogil:
        """Move the mean along `vector`, trading with the covariance: forward takes, back gives."""
        cdef Py_ssize_t d = self.family.d, a, b
        cdef double square = distance * distance * (1.0 if distance < 0.0 else -1.0)
        add_scaled(self.vector, distance, d, mean_of(normal, d))
        for a in range(d):
            for b in range(d):
                if a == b or not self.family.normal.shapes.diagonal:
                    covariance_of(normal)[a * d + b] += square * (self.vector[a] * self.vector[b])

    cdef void adopt(
        self, const double* base, Py_ssize_t k, Py_ssize_t parent, Py_ssize_t turn, double* out
    ) noexcept nogil:
        """The proposal as k + 1 components. Only `parent` and the last are new; with -1, all are."""
        cdef Py_ssize_t record = self.family.record, j, source
        cdef double* own
        self.family.put_together(self.proposal, k + 1, out)
        for j in range(k + 1):
            own = out + j * record
            if j < k and parent >= 0 and j != parent:
                copy(base + j * record + HEADER, record - HEADER, own + HEADER)
                continue
            source = parent if 0 <= parent < k else j % k
            copy(base + source * record + TAIL, self.family.shift, own + TAIL)
            own[<int>TAIL] = min(own[<int>TAIL], HEAVIEST_TAIL)
            if self.family.skewed:
                self.skew(own, CHILD_SKEWS[turn % 5] if j == k else PARENT_SKEWS[turn % 5])

    cdef void skew(self, double* component, double skew) noexcept nogil:
        """Turn a normal into a skew-normal with its moments, and this skew along its slant."""
        cdef Py_ssize_t d = self.family.d
        cdef double length = sqrt(self.family.lean(component, self.vector))
        cdef double share = HALF_NORMAL_MEAN * skew / sqrt(1.0 + skew * skew)
        if not length > 0.0:
            return
        scale(self.vector, (1.0 if skew > 0.0 else -1.0) / length, d, self.vector)
        self.displace(component + self.family.shift, -abs(share) / sqrt(1.0 - share * share))
        scale(component + SLANT, skew / sqrt(self.family.lean(component, self.vector)), d, component + SLANT)
