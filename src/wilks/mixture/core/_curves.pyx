"""Piecewise linear functions, for loops that cannot call `numpy.interp`."""

import numpy as np


cdef class Curves:
    """Each curve is an array (2, m) of ascending knots and values. One with no knots is zero."""

    def __init__(self, curves):
        self.knots, self.values = np.ascontiguousarray(np.hstack([*curves, np.zeros((2, 1))]))
        self.starts = np.cumsum([0, *[curve.shape[1] for curve in curves]], dtype=np.intp)

    cdef bint covers(self, Py_ssize_t curve, double x) noexcept nogil:
        """Whether x is strictly between the curve's first knot and its last."""
        cdef Py_ssize_t first = self.starts[curve], stop = self.starts[curve + 1]
        return stop > first and self.knots[first] < x < self.knots[stop - 1]

    cdef double at(self, Py_ssize_t curve, double x) noexcept nogil:
        """The curve's value, which is constant beyond its ends."""
        cdef Py_ssize_t first = self.starts[curve], stop = self.starts[curve + 1], i
        if stop == first:
            return 0.0
        if not self.covers(curve, x):
            return self.values[first if x <= self.knots[first] else stop - 1]
        i = first + interval_of(&self.knots[first], stop - first, x)
        return self.values[i] + (self.values[i + 1] - self.values[i]) * (
            (x - self.knots[i]) / (self.knots[i + 1] - self.knots[i])
        )
