"""A skew-t's location and slant, by one damped Newton step with its scale matrix held.

The two must move together: near symmetry one all but undoes the other, and near a sharp edge the
location is pinned by the slant.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memset

from wilks._compiled.linalg cimport add_scaled, dot, multiply, whiten_any
from wilks.mixture.blocks.gaussian._record cimport covariance_of, whitener_of
from wilks.mixture.blocks.student._record cimport moments_size, stretch, unfold

cdef enum:
    MOST_DAMPINGS = 16

cdef double LEAST_DAMPING = 0.003
# The curvature comes from the rows near the edge, and says nothing of those that a long step would
# put beyond it. So a step shifts and tilts the edge by at most this many of its own widths,
cdef double LONGEST_MOVE = 1.5
# and changes the skew by at most this share.
cdef double MOST_GROWTH = 0.5


cdef class Newton:
    def __init__(self, Py_ssize_t d):
        self.d, self.memory = d, Arena()
        self.precision, self.bends = self.memory.take(d * d), self.memory.take(d * d)
        self.curvature, self.whitener = self.memory.take(4 * d * d), self.memory.take(4 * d * d)
        self.gradient, self.change = self.memory.take(2 * d), self.memory.take(2 * d)
        self.outward, self.response = self.memory.take(2 * d), self.memory.take(2 * d)
        self.work, self.steps = self.memory.take(2 * d), self.memory.take(d)
        self.sharper = self.memory.take(2 * d)

    cdef double sharpness(self, const double* slant) noexcept nogil:
        """The squared ratio of `steps` to the edge's width, with its half gradient in `sharper`.

        Above one, an edge on a point of the grid would earn likelihood from the ties there.
        """
        cdef Py_ssize_t d = self.d, a
        for a in range(d):
            self.sharper[a], self.sharper[d + a] = 0.0, self.steps[a] * self.steps[a] * slant[a]
        return dot(self.sharper + d, slant, d)

    cdef double keep_within(self, const double* outward, double room) noexcept nogil:
        """Shorten `change` to at most `room` along `outward`; return the Lagrange multiplier."""
        cdef double excess = dot(outward, self.change, 2 * self.d) - room, price
        if not excess > 0.0:
            return 0.0
        self.solve(outward, self.response)
        price = excess / dot(outward, self.response, 2 * self.d)
        add_scaled(self.response, -price, 2 * self.d, self.change)
        return price

    cdef double step(self, const double* normal, const double* pulls, double* slant, double* move) noexcept nogil:
        """Update `slant` and write the location's `move`. Returns the bound's Lagrange multiplier."""
        cdef Py_ssize_t d = self.d, a
        cdef const double* pushes = pulls + moments_size(d)
        cdef const double* whitener = whitener_of(normal, d)
        cdef double square = stretch(covariance_of(normal), slant, d, self.outward + d)
        cdef double damping = LEAST_DAMPING, price, shift, growth, sharpness = self.sharpness(slant)
        multiply(whitener, True, whitener, False, d, d, d, 1.0, False, self.precision)
        unfold(pushes + moments_size(d) + 1 + d, d, False, self.bends)
        for a in range(d):
            self.gradient[a] = dot(self.precision + a * d, pulls + 1, d) - pushes[0] * slant[a]
            self.gradient[d + a] = pushes[1 + a]
        for _ in range(MOST_DAMPINGS):
            if self.factor(normal, pulls, slant, damping, square):
                self.solve(self.gradient, self.change)
                self.keep_within(self.sharper, 0.5 * (1.0 - sharpness))
                price = self.keep_within(self.outward, 0.5 * (most_skew() ** 2 - square))
                shift = stretch(self.precision, self.change, d, self.work) + dot(slant, self.change, d) ** 2
                growth = dot(self.outward, self.change, 2 * d)
                shift += stretch(covariance_of(normal), self.change + d, d, self.work) - growth * growth / (1.0 + square)
                if shift <= LONGEST_MOVE**2 and fabs(growth) <= MOST_GROWTH * (1.0 + square):
                    add_scaled(self.change + d, 1.0, d, slant)
                    for a in range(d):
                        move[a] = self.change[a]
                    return price
                # Where the damping rules, the step shrinks in proportion to it.
                damping *= min(max(0.5 * sqrt(shift) / LONGEST_MOVE, 1.0), 100.0)
            damping *= 4.0
        memset(move, 0, d * sizeof(double))
        return 0.0

    cdef bint factor(
        self, const double* normal, const double* pulls, const double* slant, double damping, double square
    ) noexcept nogil:
        """Whiten the curvature in (location, slant). False unless it is safely positive."""
        cdef Py_ssize_t d = self.d, a, b
        cdef const double* pushes = pulls + moments_size(d)
        cdef const double* bends = pushes + moments_size(d)
        # What one expects of the edge's curvature, for where no row lies near it.
        cdef double ridge = damping * pulls[0] / sqrt(1.0 + square)
        cdef double* upper
        cdef double* lower
        for a in range(d):
            upper, lower = self.curvature + 2 * d * a, self.curvature + 2 * d * (d + a)
            for b in range(d):
                upper[b] = pulls[0] * (1.0 + damping) * self.precision[a * d + b] + (bends[0] + ridge) * slant[a] * slant[b]
                lower[b] = self.curvature[2 * d * b + d + a] = pushes[0] * (a == b) - bends[1 + a] * slant[b]
                lower[d + b] = self.bends[a * d + b] + ridge * (
                    covariance_of(normal)[a * d + b] - self.outward[d + a] * self.outward[d + b] / (1.0 + square)
                )
        return whiten_any(self.curvature, 2 * d, 1e-13, self.whitener)

    cdef void solve(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t size = 2 * self.d, a
        memset(out, 0, size * sizeof(double))
        for a in range(size):
            add_scaled(self.whitener + a * size, dot(self.whitener + a * size, vector, a + 1), a + 1, out)
