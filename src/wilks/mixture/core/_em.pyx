"""Accelerated EM, in runs that can pause and resume.

The acceleration is SQUAREM with step length S3 (Varadhan and Roland, 2008). Constraints that
move with the parameters make EM itself non-monotone, so a run remembers its best iterate.
"""

from libc.math cimport INFINITY, fabs, sqrt

from wilks._compiled.linalg cimport copy
from wilks.mixture.core._family cimport COST, FLAGS

cdef enum:
    MOST_IDLE_CYCLES = 4


cdef inline void swap(double** a, double** b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef class EM:
    def __init__(self, Family family):
        cdef Py_ssize_t size = family.capacity * family.record
        self.family, self.memory = family, Arena()
        self.spare = self.memory.take(4 * size)
        self.leap, self.landing = self.spare + size, self.spare + 2 * size
        self.information = self.spare + 3 * size
        self.free, self.written = family.places(True), family.places(False)

    cdef int equip(self, Run* run) except -1:
        cdef Py_ssize_t size = self.family.capacity * self.family.record
        run.best = self.memory.take(3 * size)
        run.current, run.following = run.best + size, run.best + 2 * size
        return 0

    cdef int begin(self, Run* run, Py_ssize_t k, bint feasible) except -1 nogil:
        """Start from the prepared parameters in `run.following`.

        A feasible start counts as an iterate, so the run cannot end below it.
        """
        run.k, run.n_iter, run.n_merged = k, -1, 1
        run.objective = run.loglik = -INFINITY
        run.gain, run.step_limit, run.idle_cycles, run.converged = INFINITY, 4.0, 0, False
        if not feasible:
            self.family.expect(run.following, k)
            self.family.maximize(run.following, k, run.current)
            swap(&run.following, &run.current)
            run.n_iter += 1
        return self.step(run)

    cdef void keep(self, const double* theta, Run* run) noexcept nogil:
        cdef Py_ssize_t record = self.family.record, i, j
        if 4 * self.written.shape[0] > record:
            copy(theta, run.k * record, run.best)
            return
        for j in range(run.k):
            for i in range(self.written.shape[0]):
                run.best[j * record + self.written[i]] = theta[j * record + self.written[i]]

    cdef double evaluate(self, Run* run, double* theta, double* image) except? -1 nogil:
        """The objective at a feasible `theta`. Its EM step goes to `image`."""
        cdef Py_ssize_t j, size = run.k * self.family.record
        cdef double loglik, objective
        while True:
            loglik = objective = self.family.expect(theta, run.k)
            objective += run.neighbourhood.offset if run.neighbourhood else 0.0
            run.n_iter += 1
            for j in range(run.k):
                objective -= theta[j * self.family.record + COST]
            if objective > run.objective or run.objective == -INFINITY:
                run.loglik, run.objective = loglik, objective
                self.keep(theta, run)
            if not self.family.maximize(theta, run.k, image):
                return objective
            # The run was climbing an unbounded spike, so it begins again from `image`.
            run.objective = run.value = -INFINITY
            copy(image, size, theta)

    cdef int reassess(self, Run* run) except -1 nogil:
        """Evaluate a run again, after the E-step has become more exact."""
        cdef Py_ssize_t n_iter = run.n_iter
        cdef bint is_at_best = run.objective == run.value
        run.objective, run.gain = -INFINITY, INFINITY
        if not is_at_best:
            copy(run.best, run.k * self.family.record, self.landing)
            self.evaluate(run, self.landing, self.leap)
        run.value = self.evaluate(run, run.current, run.following)
        run.n_iter = n_iter
        return 0

    cdef int step(self, Run* run) except -1 nogil:
        """One plain EM step."""
        swap(&run.current, &run.following)
        run.value = self.evaluate(run, run.current, run.following)
        return 0

    cdef bint coincide(self, const Run* a, const Run* b, double limit) noexcept nogil:
        """Whether two runs are within `limit` squared standard errors, in any component order."""
        cdef Py_ssize_t i, j, m, place, record = self.family.record
        cdef double nearest, distance
        cdef const double* ours
        cdef const double* theirs
        if a.neighbourhood != b.neighbourhood or not fabs(a.objective - b.objective) < limit:
            return False
        limit /= self.family.rows.total
        self.family.metric(a.following, a.k, self.information)
        for j in range(a.k):
            ours, nearest = a.following + j * record, INFINITY
            for m in range(a.k):
                theirs, distance = b.following + m * record, 0.0
                for place in range(self.free.shape[0]):
                    i = self.free[place]
                    distance += self.information[j * record + i] * (ours[i] - theirs[i]) ** 2
                nearest = min(nearest, distance)
            limit -= nearest
            if not limit > 0.0:
                return False
        return True

    cdef double extrapolate(self, Run* run) except? -1 nogil:
        """Leap from the iterates `spare`, `current` and `following`; return the step length."""
        cdef Py_ssize_t j, i, place, record = self.family.record, n_free = self.free.shape[0]
        cdef const Py_ssize_t* free = &self.free[0]
        cdef double first, second, speed = 0.0, curvature = 0.0, length
        self.family.metric(run.current, run.k, self.information)
        for j in range(run.k):
            for place in range(n_free):
                i = j * record + free[place]
                first = run.current[i] - self.spare[i]
                second = run.following[i] - run.current[i] - first
                speed += self.information[i] * first * first
                curvature += self.information[i] * second * second
        length = min(sqrt(speed / curvature), run.step_limit) if curvature > 0.0 else 1.0
        while length > 1.01:
            for j in range(run.k):
                self.leap[j * record + FLAGS] = run.following[j * record + FLAGS]
                for place in range(n_free):
                    i = j * record + free[place]
                    first = run.current[i] - self.spare[i]
                    second = run.following[i] - run.current[i] - first
                    self.leap[i] = self.spare[i] + length * (2.0 * first + length * second)
            if self.family.prepare(self.leap, run.k):
                return length
            length = 0.5 * (length + 1.0) if length > 2.0 else 1.0
        return 1.0

    cdef int climb(self, Run* run, Py_ssize_t max_iter, double tolerance) except -1 nogil:
        """Continue until a cycle gains less than `tolerance`, or `run.n_iter` is `max_iter`."""
        cdef double before, best_before, length, value
        run.converged = run.gain < tolerance
        while not run.converged and run.n_iter < max_iter:
            before, best_before = run.value, run.objective
            swap(&self.spare, &run.current)
            self.step(run)
            if run.n_iter + 2 > max_iter:
                length = 1.0
            else:
                length = self.extrapolate(run)
            if length > 1.0:
                # A leap may leave the model, so it counts only after one more M-step.
                self.family.expect(self.leap, run.k)
                run.n_iter += 1
                if self.family.maximize(self.leap, run.k, self.landing):
                    run.objective = run.value = -INFINITY
                value = self.evaluate(run, self.landing, self.leap)
                if value >= run.value:
                    run.value = value
                    swap(&run.current, &self.landing)
                    swap(&run.following, &self.leap)
                    if length == run.step_limit:
                        run.step_limit *= 4.0
                else:
                    run.step_limit = max(0.25 * length, 2.0)
                    if run.value - before < tolerance and run.idle_cycles == 0:
                        # One plain step gains little even far from the top: try another leap.
                        run.idle_cycles = 1
                        continue
            run.gain = fabs(run.value - before)
            if fabs(run.objective - best_before) < tolerance:
                run.idle_cycles += 1
            else:
                run.idle_cycles = 0
            run.converged = not run.gain >= tolerance or run.idle_cycles >= MOST_IDLE_CYCLES
            # With no maximum ahead, it would climb until rounding stopped it.
            run.converged |= has_no_maximum(self.family, run)
        return 0
