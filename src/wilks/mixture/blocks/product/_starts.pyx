"""Where a product's search begins: the factors take turns to propose.

In the other factors the new component copies its parent, so the first E-step divides the rows by
the proposal alone, and the M-step carries that division to every column.
"""

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport copy
from wilks.mixture.blocks.product._steps cimport Factor, Product
from wilks.mixture.core._family cimport WEIGHT, Family, Starts

cdef enum:
    PASSES_ALONE = 8


cdef class ProductStarts(Starts):
    cdef Product family
    cdef list owned
    cdef Arena memory
    cdef void** starts  # the same objects, where no GIL is needed

    def __init__(self, Product family, list starts):
        cdef Starts own
        self.family, self.owned, self.memory, self.parent = family, starts, Arena(), -1
        self.starts = <void**>self.memory.take(len(starts))
        for f, own in enumerate(starts):
            self.starts[f] = <void*>own
            self.n_rounds = max(self.n_rounds, own.n_rounds)
            self.extra_passes = max(self.extra_passes, own.extra_passes)

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t f
        self.family.take_apart(base, k, False)
        for f in range(self.family.n_factors):
            (<Starts>self.starts[f]).survey(self.family.factors[f].theta, k)

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        cdef Py_ssize_t f = index % self.family.n_factors, turn = index // self.family.n_factors
        cdef Factor* factor = self.family.factors + f
        self.family.take_apart(base, k, False)
        if not (<Starts>self.starts[f]).propose(factor.theta, k, turn, factor.image):
            return False
        if turn % 2:
            self.fit_alone(factor, k + 1)
        self.adopt(base, k, f, (<Starts>self.starts[f]).parent if f == 0 else -1, turn, out)
        return True

    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        self.family.take_apart(base, k, False)
        if not (<Starts>self.starts[0]).rescue(self.family.factors.theta, k, index, self.family.factors.image):
            return False
        self.fit_alone(self.family.factors, k + 1)
        self.adopt(base, k, 0, -1, index, out)
        return True

    cdef int fit_alone(self, Factor* factor, Py_ssize_t k) except -1 nogil:
        """EM on one factor's proposal. A group that only it shows is else pulled away by the rest."""
        (<Family>factor.family).admit(factor.image, k)
        for _ in range(PASSES_ALONE):
            (<Family>factor.family).expect(factor.image, k)
            (<Family>factor.family).maximize(factor.image, k, factor.theta)
            copy(factor.theta, k * factor.record, factor.image)

    cdef void adopt(
        self, const double* base, Py_ssize_t k, Py_ssize_t f, Py_ssize_t parent, Py_ssize_t turn,
        double* out,
    ) noexcept nogil:
        """The base, with one factor's proposal in it. Without a parent, the components take turns."""
        cdef Py_ssize_t record = self.family.record, j
        cdef Factor* factor = self.family.factors + f
        copy(base, k * record, out)
        copy(base + (parent if parent >= 0 else turn % k) * record, record, out + k * record)
        for j in range(k + 1):
            copy(factor.image + j * factor.record, factor.record, out + j * record + factor.offset)
            out[j * record + WEIGHT] = factor.image[j * factor.record + WEIGHT]

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        self.family.take_apart(theta, k, False)
        if not (<Starts>self.starts[0]).retry(self.family.factors.theta, k, j):
            return False
        self.family.put_together(k, False, theta)
        return True
