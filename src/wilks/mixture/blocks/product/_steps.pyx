"""EM for components that are products of other families, each over its own columns.

A record is the header, then each factor's whole record, and then the membership's logits. The
factors add their log-densities, the sum is normalised once, and each takes its own M-step from the
same responsibilities.
"""

from libc.string cimport memset

import numpy as np

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy
from wilks._compiled.streams cimport Stream
from wilks.mixture.blocks.univariate._steps cimport normalise_rows
from wilks.mixture.core._family cimport COST, FLAGS, TILE, WEIGHT, WEIGHTED
from wilks.mixture.core._rows cimport is_missing, padded

cdef enum:
    HEADER = WEIGHT + 1


cdef class Product(Family):
    """columns[f] are those of families[f], then any that it is given."""

    def __init__(
        self, families, columns, masked, Py_ssize_t capacity, size_t normaliser,
        Membership membership=None,
    ):
        cdef Family family
        cdef Factor* factor
        self.families, self.n_factors, self.capacity = list(families), len(families), capacity
        self.d = sum(family.d for family in families)
        self.membership = membership or Membership()
        self.record = HEADER + sum(family.record for family in families) + self.membership.width
        self.n_free, self.n_sums = self.record - WEIGHT, 1
        self.allocate(0, 0, None)
        self.normalise = <Normaliser>normaliser
        self.factors = <Factor*>self.memory.take(self.n_factors * sizeof(Factor) // 8 + 1)
        self.tile = self.memory.take(max(map(len, columns)) * padded(TILE))
        offset = HEADER
        for f, family in enumerate(families):
            factor = self.factors + <Py_ssize_t>f
            factor.family, factor.offset, factor.record = <void*>family, offset, family.record
            factor.masked, factor.rows.d = masked[f], len(columns[f])
            factor.columns = <Py_ssize_t*>self.memory.take(factor.rows.d)
            for c, column in enumerate(columns[f]):
                factor.columns[c] = column
            factor.theta = self.memory.take(capacity * family.record)
            factor.image = self.memory.take(capacity * family.record)
            self.incomplete |= family.incomplete
            offset += family.record

    def pack(self, weights, values, flags=0, logits=None):
        edges = np.cumsum([family.n_free - 1 for family in self.families])[:len(self.families) - 1]
        parts = zip(self.families, np.split(values, edges, axis=1))
        # Logits that are not given are zero, which leaves every row the same weights.
        tail = np.zeros((len(weights), self.membership.width))
        if logits is not None:
            tail[:, :logits.shape[1]] = logits
        return Family.pack(self, weights, np.hstack([*(f.pack(weights, own) for f, own in parts), tail]), flags)

    def unpack(self, theta):
        weights, records, flags, _ = Family.unpack(self, theta)
        *parts, logits = np.split(records, np.cumsum([f.record for f in self.families]), axis=1)
        values = [own[:, HEADER:WEIGHT + f.n_free] for f, own in zip(self.families, parts)]
        return weights, np.hstack(values), flags, logits

    cdef int load(self, RowSpan rows) except -1 nogil:
        """Each factor gets a copy of its columns."""
        cdef Py_ssize_t f, c, n_columns = self.n_factors + rows.d
        cdef Factor* factor
        cdef double* free
        self.rows, self.pitch = rows, padded(rows.n)
        self.membership.load(&rows)
        if self.pitch > self.room:
            with gil:
                self.storage, self.room = Arena(), self.pitch
                self.shares = (<Arena>self.storage).take((self.capacity + 1) * self.room)
                self.spare = (<Arena>self.storage).take(self.capacity * self.room)
                self.columns = (<Arena>self.storage).take(n_columns * self.room)
        free = self.columns
        memset(free, 0, n_columns * self.pitch * sizeof(double))
        for f in range(self.n_factors):
            factor = self.factors + f
            factor.rows = RowSpan(
                free, rows.frequency, rows.n, factor.rows.d, self.pitch, rows.total, rows.responses
            )
            for c in range(factor.rows.d):
                copy(rows.x + factor.columns[c] * rows.stride, rows.n, free + c * self.pitch)
            free += factor.rows.d * self.pitch
            factor.present = free if factor.masked and hide_gaps(&factor.rows, free) else NULL
            free += self.pitch
            (<Family>factor.family).load(factor.rows)
        return 0

    cdef int look_at(self, RowSpan rows) except -1 nogil:
        return self.load(rows)

    cdef void take_apart(self, const double* theta, Py_ssize_t k, bint reweigh) noexcept nogil:
        """Give each factor its records. Only one that will derive its constants anew may `reweigh`."""
        cdef Py_ssize_t f, j
        cdef Factor* factor
        cdef double* own
        for f in range(self.n_factors):
            factor = self.factors + f
            for j in range(k):
                own = factor.theta + j * factor.record
                copy(theta + j * self.record + factor.offset, factor.record, own)
                own[<int>FLAGS] = theta[j * self.record + FLAGS]
                if reweigh:
                    own[<int>WEIGHT] = theta[j * self.record + WEIGHT]

    cdef void put_together(self, Py_ssize_t k, bint from_images, double* out) noexcept nogil:
        """Write all but the weights."""
        cdef Py_ssize_t f, j
        cdef Factor* factor
        cdef const double* own
        cdef double cost
        cdef int flags
        for j in range(k):
            cost, flags = 0.0, 0
            for f in range(self.n_factors):
                factor = self.factors + f
                own = (factor.image if from_images else factor.theta) + j * factor.record
                copy(own, factor.record, out + j * self.record + factor.offset)
                cost, flags = cost + own[<int>COST], flags | <int>own[<int>FLAGS]
            out[j * self.record + COST], out[j * self.record + FLAGS] = cost, flags

    cdef int joint_logs(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, Py_ssize_t pitch,
        double* out,
    ) except -1 nogil:
        """log(weight * density), with component j at out[j * pitch]."""
        cdef Py_ssize_t f, i, j
        cdef Factor* factor
        self.take_apart(theta, k, False)
        self.membership.write_logs(theta, self.record, k, &self.rows, first, n, pitch, out)
        for f in range(self.n_factors):
            factor = self.factors + f
            if not factor.present:
                (<Family>factor.family).add_logs(factor.theta, k, first, n, pitch, out)
                continue
            memset(self.spare, 0, k * padded(n) * sizeof(double))
            (<Family>factor.family).add_logs(factor.theta, k, first, n, padded(n), self.spare)
            for j in range(k):
                for i in range(n):
                    if factor.present[first + i]:
                        out[j * pitch + i] += self.spare[j * padded(n) + i]

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        """One tile, row by row."""
        cdef const double* frequency = self.rows.frequency
        count = min(count, self.rows.n - first)
        self.joint_logs(theta, k, first, count, TILE, scratch)
        if frequency:
            return self.normalise(scratch, TILE, k, count, frequency + first, options | WEIGHTED)
        return self.normalise(scratch, TILE, k, count, NULL, options)

    cdef double expect(self, const double* theta, Py_ssize_t k) except? -1 nogil:
        self.joint_logs(theta, k, 0, self.rows.n, self.pitch, self.shares)
        return normalise_rows(self, self.normalise, self.shares, self.pitch, k, 0.0)

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        cdef Py_ssize_t f, i, j, n = self.rows.n
        cdef Factor* factor
        cdef bint voided = False
        self.take_apart(theta, k, False)
        for f in range(self.n_factors):
            factor = self.factors + f
            if factor.present:
                memset(self.spare, 0, k * self.pitch * sizeof(double))
                for j in range(k):
                    for i in range(n):
                        self.spare[j * self.pitch + i] = self.shares[j * self.pitch + i] * factor.present[i]
            (<Family>factor.family).absorb(
                factor.theta, k, self.spare if factor.present else self.shares, self.pitch
            )
            voided |= (<Family>factor.family).maximize(factor.theta, k, factor.image)
        self.put_together(k, True, out)
        self.membership.estimate(theta, self.shares, self.pitch, &self.rows, self.record, k, out)
        return voided

    cdef void start(self, double* out) noexcept nogil:
        cdef Py_ssize_t f
        for f in range(self.n_factors):
            (<Family>self.factors[f].family).start(self.factors[f].theta)
        self.put_together(1, False, out)
        out[<int>WEIGHT] = 1.0
        memset(out + self.record - self.membership.width, 0, self.membership.width * sizeof(double))

    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t f
        self.take_apart(theta, k, True)
        for f in range(self.n_factors):
            (<Family>self.factors[f].family).conform(self.factors[f].theta, k)
        self.put_together(k, False, theta)

    cdef bint prepare(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t f
        self.take_apart(theta, k, True)
        for f in range(self.n_factors):
            if not (<Family>self.factors[f].family).prepare(self.factors[f].theta, k):
                return False
        self.put_together(k, False, theta)
        return True

    cdef int admit(self, double* theta, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t f, j
        cdef double total = 0.0
        for j in range(k):
            total += theta[j * self.record + WEIGHT]
        for j in range(k):
            theta[j * self.record + WEIGHT] /= total
        self.take_apart(theta, k, True)
        for f in range(self.n_factors):
            for j in range(k):
                self.factors[f].theta[j * self.factors[f].record + COST] = 0.0
            (<Family>self.factors[f].family).admit(self.factors[f].theta, k)
        self.put_together(k, False, theta)

    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        """Zero on what the factors derive, and on their copies of the weights."""
        cdef Py_ssize_t f, i, j
        cdef Factor* factor
        memset(out, 0, k * self.record * sizeof(double))
        self.take_apart(theta, k, True)
        for f in range(self.n_factors):
            factor = self.factors + f
            (<Family>factor.family).metric(factor.theta, k, factor.image)
            for j in range(k):
                copy(
                    factor.image + j * factor.record + HEADER, (<Family>factor.family).n_free - 1,
                    out + j * self.record + factor.offset + HEADER,
                )
        for j in range(k):
            out[j * self.record + WEIGHT] = 1.0 / theta[j * self.record + WEIGHT]
            for i in range(self.record - self.membership.width, self.record):
                out[j * self.record + i] = theta[j * self.record + WEIGHT]

    cdef bint precedes(self, const double* a, const double* b) noexcept nogil:
        return (<Family>self.factors[0].family).precedes(a + HEADER, b + HEADER)

    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t f
        cdef bint penalised = False
        self.take_apart(theta, k, False)
        for f in range(self.n_factors):
            penalised |= (<Family>self.factors[f].family).anchor(self.factors[f].theta, k)
        return penalised

    cdef int draw(
        self, const double* component, Stream* stream, RowSpan* out, Py_ssize_t first,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef Py_ssize_t stride = padded(TILE), stop = first + count, f, c, n, own
        cdef Factor* factor
        cdef RowSpan tile
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            for f in range(self.n_factors):
                factor = self.factors + f
                own = (<Family>factor.family).d
                tile = RowSpan(self.tile, NULL, n, factor.rows.d, stride, n, out.responses)
                for c in range(own, tile.d):
                    copy(out.x + factor.columns[c] * out.stride + first, n, tile.x + c * stride)
                (<Family>factor.family).draw(component + factor.offset, stream, &tile, 0, n)
                for c in range(own):
                    copy(tile.x + c * stride, n, out.x + factor.columns[c] * out.stride + first)
            first += n


cdef bint hide_gaps(RowSpan* rows, double* present) noexcept nogil:
    """Fill the first column's gaps with one of its values; say whether it had any."""
    cdef Py_ssize_t i
    cdef double filler = 1.0
    cdef bint any_gap = False, any_value = False
    for i in range(rows.n):
        present[i] = not is_missing(rows.x[i])
        any_gap |= not present[i]
        if present[i]:
            filler, any_value = min(filler, rows.x[i]) if any_value else rows.x[i], True
    for i in range(rows.n if any_gap else 0):
        if not present[i]:
            rows.x[i] = filler
    return any_gap
