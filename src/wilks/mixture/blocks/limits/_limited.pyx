"""A family seen through limits. A subclass brings the E-step; the rest is the inner family's."""

from libc.math cimport INFINITY, nextafter

from wilks._compiled.streams cimport Stream
from wilks.mixture.core._rows cimport RowSpan


cdef class Limited(Family):
    """Column c records whatever is under cuts[c, 0] as ends[c, 0], and likewise at the top.

    The search's starts are to be made from `starter`, which sees the rows as they are recorded.
    """

    cdef int wrap(self, Family inner, Family starter, ends, cuts) except -1:
        self.inner, self.starter, self.ends, self.cuts = inner, starter, ends, cuts
        self.d, self.capacity, self.record = inner.d, inner.capacity, inner.record
        self.n_free, self.n_sums, self.incomplete = inner.n_free, inner.n_sums, inner.incomplete
        return 0

    def pack(self, weights, values, flags=0, logits=None):
        return self.inner.pack(weights, values, flags)

    def unpack(self, theta):
        return self.inner.unpack(theta)

    def places(self, bint free):
        return self.inner.places(free)

    cdef void start(self, double* out) noexcept nogil:
        self.inner.start(out)

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        return self.inner.maximize(theta, k, out)

    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil:
        return self.inner.conform(theta, k)

    cdef bint prepare(self, double* theta, Py_ssize_t k) except -1 nogil:
        return self.inner.prepare(theta, k)

    cdef int admit(self, double* theta, Py_ssize_t k) except -1 nogil:
        return self.inner.admit(theta, k)

    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        self.inner.metric(theta, k, out)

    cdef bint precedes(self, const double* a, const double* b) noexcept nogil:
        return self.inner.precedes(a, b)

    cdef void hold(self, const double* theta, Py_ssize_t k, const char* moving) noexcept nogil:
        self.inner.hold(theta, k, moving)

    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil:
        self.starter.anchor(theta, k)
        return self.inner.anchor(theta, k)

    cdef int draw(
        self, const double* component, Stream* stream, RowSpan* out, Py_ssize_t first,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef Py_ssize_t c, i
        cdef double low, high, least, most
        cdef double* x
        self.inner.draw(component, stream, out, first, count)
        for c in range(self.d):
            x, low, high = out.x + c * out.stride + first, self.ends[c, 0], self.ends[c, 1]
            # Where an end is off the grid, its cut may lie beyond it.
            least, most = nextafter(low, INFINITY), nextafter(high, -INFINITY)
            for i in range(count):
                if x[i] <= self.cuts[c, 0]:
                    x[i] = low
                elif x[i] >= self.cuts[c, 1]:
                    x[i] = high
                else:
                    x[i] = min(max(x[i], least), most)
