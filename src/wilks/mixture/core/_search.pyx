"""The search for the best of many local maxima, by successive halving.

Every start gets a short run. The better ones run longer, a few run until they nearly stop,
and the winner runs to the full tolerance. Long data are screened on a sample of their rows,
and a start that alters only part of the mixture is screened on that part.
"""

from libc.math cimport INFINITY

import numpy as np

from wilks._compiled.linalg cimport copy
from wilks.mixture.core._em cimport is_singular
from wilks.mixture.core._family cimport CLOSE, EXACT, ROUGH
from wilks.mixture.core._rows cimport RowSpan, empty_rows

cdef enum:
    MOST_ROWS_SCREENED = 20_000
    N_RESCUES = 2
    FIRST_PASSES = 4
    LATER_PASSES = 6
    STARTS_PER_FINALIST = 6
    FEW_FINALISTS = 3
    MOST_SURVIVORS = 64
    MOST_OTHER_STARTS = 6  # rescues, and starts that the caller gives

# Finalists are compared at this tolerance per row; only the winner needs the caller's.
cdef double LOOSE_TOL = 1e-5
cdef double SAME_OPTIMUM = 0.01
# Runs this many squared standard errors apart have met.
cdef double SAME_PLACE = 1.0


cdef inline double merit(const Run* run, Py_ssize_t record) noexcept nogil:
    """Where a run is likely to end: those that still climb get credit for two more cycles."""
    cdef double value = run.objective
    if not value > -INFINITY:
        return -INFINITY
    if not run.converged and run.gain < INFINITY:
        value += 2.0 * run.gain
    return value - 1e12 if is_singular(run, record) else value


cdef inline bint is_hopeless(const Run* run, const Run* leader, Py_ssize_t passes) noexcept nogil:
    """Whether a run past its first `passes` would still trail after ten more cycles at its pace."""
    return run.n_iter > passes + 1 and run.objective + 10.0 * run.gain + 0.05 < leader.objective


cdef class Search:
    """Fits of up to `family.capacity` components, from at most `n_starts` starts each.

    The result of `refine` and `grow` is `runs[0]`.
    """

    def __init__(
        self, Family family, Starts starts, Py_ssize_t n_starts, Py_ssize_t max_iter, double tol
    ):
        self.family, self.starts, self.em = family, starts, EM(family)
        self.neighbourhoods, self.first_passes = Neighbourhoods(family), FIRST_PASSES + starts.extra_passes
        self.max_iter, self.tol, self.loose_tol = max_iter, tol, max(tol, LOOSE_TOL)
        self.room = survivors(n_starts) + MOST_OTHER_STARTS
        self.runs = <Run*>self.em.memory.take((self.room + 1) * sizeof(Run) // sizeof(double) + 1)
        for i in range(self.room + 1):
            self.em.equip(&self.runs[i])

    cdef int expect_rows(self, Py_ssize_t n, Py_ssize_t columns) except -1:
        """Make room to search `n` rows. The `columns` include given ones, such as trials."""
        if n > 2 * MOST_ROWS_SCREENED and self.sample is None:
            self.sample = empty_rows(MOST_ROWS_SCREENED, columns, True)
        return 0

    cdef double* blank(self) noexcept nogil:
        """Where to write the next start."""
        return self.runs[self.n_runs].following

    cdef int enter(
        self, Py_ssize_t k, bint feasible, Py_ssize_t keep, const Neighbourhood* neighbourhood=NULL
    ) except -1 nogil:
        """Give the start in `blank` a short run, and keep the `keep` best runs."""
        cdef Run* run = &self.runs[self.n_runs]
        run.neighbourhood = neighbourhood
        self.neighbourhoods.visit(neighbourhood)
        self.family.admit(run.following, k)
        if feasible:
            self.family.conform(run.following, k)
        self.em.begin(run, k, feasible)
        self.climb(run, self.first_passes - run.n_iter, self.tol)
        self.n_started += 1
        self.n_runs += 1
        self.rank()
        self.n_runs = min(self.n_runs, keep, self.room)
        return 0

    cdef int resume(self, Run* run, Py_ssize_t k) except -1 nogil:
        """Begin again from a run's best iterate, with all k components and the family's rows."""
        cdef Py_ssize_t n_merged = run.n_merged
        if run.neighbourhood:
            self.neighbourhoods.widen(run.neighbourhood, run.best, run.following)
        else:
            copy(run.best, k * self.family.record, run.following)
        run.neighbourhood = NULL
        self.em.begin(run, k, False)
        run.n_merged = n_merged
        return 0

    cdef int climb(self, Run* run, Py_ssize_t passes, double tol) except -1 nogil:
        self.neighbourhoods.visit(run.neighbourhood)
        return self.em.climb(
            run, min(run.n_iter + passes, self.max_iter), tol * self.family.rows.total
        )

    cdef void rank(self) noexcept nogil:
        cdef Py_ssize_t i, j, record = self.family.record
        for i in range(1, self.n_runs):
            j = i
            # The margin keeps rounding error from choosing between equal optima.
            while j and merit(&self.runs[j], record) > merit(&self.runs[j - 1], record) + 1e-7:
                self.runs[j], self.runs[j - 1] = self.runs[j - 1], self.runs[j]
                j -= 1

    cdef void merge(self) noexcept nogil:
        """Drop each run that cannot win, or has met a better one and would end where it does."""
        cdef Py_ssize_t i, j, kept = 1
        for i in range(1, self.n_runs):
            if is_hopeless(&self.runs[i], &self.runs[0], self.first_passes):
                continue
            for j in range(kept):
                if self.em.coincide(&self.runs[j], &self.runs[i], SAME_PLACE):
                    self.runs[j].n_merged += self.runs[i].n_merged
                    break
            else:
                self.runs[kept], self.runs[i] = self.runs[i], self.runs[kept]
                kept += 1
        self.n_runs = kept

    cdef int race(self) except -1 nogil:
        """Continue the finalists until they nearly stop or only one is left."""
        cdef Py_ssize_t i, passes = LATER_PASSES
        cdef bint moving = True
        while moving and self.n_runs > 1:
            self.advance(self.n_runs, passes, self.loose_tol)
            passes += 3
            moving = False
            for i in range(self.n_runs):
                moving |= not self.runs[i].converged and self.runs[i].n_iter < self.max_iter
        return 0

    cdef int advance(self, Py_ssize_t keep, Py_ssize_t passes, double tol) except -1 nogil:
        """Keep the `keep` best runs, and continue each for up to `passes`."""
        cdef Py_ssize_t i
        self.merge()
        self.n_runs = min(self.n_runs, keep)
        for i in range(self.n_runs):
            self.climb(&self.runs[i], passes, tol)
        self.rank()
        return 0

    cdef bint find_neighbourhoods(self, const double* base, Py_ssize_t k) except -1 nogil:
        """Whether starts from `base` may have neighbourhoods."""
        cdef Run* run = &self.runs[0]
        if k == 1 or not self.family.separable:
            return False
        run.neighbourhood = NULL
        copy(base, k * self.family.record, run.following)
        self.family.admit(run.following, k)
        self.family.conform(run.following, k)
        self.em.begin(run, k, True)
        # Gains are measured from a maximum, which on a sample of the rows `base` is not.
        if self.sample is not None and self.family.rows.x == self.sample.table.x:
            self.climb(run, LATER_PASSES, self.loose_tol)
        self.neighbourhoods.survey(run.best, k, run.objective)
        return True

    cdef int screen(self, const double* base, Py_ssize_t k, Py_ssize_t n_starts) except -1 nogil:
        """Leave the finalists among `n_starts` starts."""
        cdef Py_ssize_t index, keep = survivors(n_starts), passes = LATER_PASSES
        cdef Py_ssize_t finalists = max(2, n_starts // STARTS_PER_FINALIST)
        cdef bint has_neighbourhoods = self.find_neighbourhoods(base, k)
        cdef const Neighbourhood* neighbourhood
        self.starts.survey(base, k)
        for index in range(n_starts):
            if self.starts.propose(base, k, index, self.blank()):
                neighbourhood = self.neighbourhoods.locate(self.starts.parent, self.blank()) if has_neighbourhoods else NULL
                self.enter((neighbourhood.k if neighbourhood else k) + 1, False, keep, neighbourhood)
        while keep > finalists:
            # Among many close runs, the little that a neighbourhood leaves out can decide.
            if keep // 2 <= finalists and finalists > FEW_FINALISTS:
                self.leave_neighbourhoods(keep, k + 1)
            self.advance(keep, passes, self.loose_tol)
            keep = max(keep // 2, finalists)
            passes *= 2
        return self.leave_neighbourhoods(keep, k + 1)

    cdef int leave_neighbourhoods(self, Py_ssize_t keep, Py_ssize_t k) except -1 nogil:
        """Keep the `keep` best runs, with all k components."""
        cdef Py_ssize_t i
        self.merge()
        self.n_runs = min(self.n_runs, keep)
        self.neighbourhoods.visit(NULL)
        for i in range(self.n_runs):
            if self.runs[i].neighbourhood:
                self.resume(&self.runs[i], k)
        self.rank()
        return 0

    cdef void take_care(self, Care care) noexcept nogil:
        if self.family.shortcut is not None:
            self.family.shortcut.care, self.family.shortcut.has_condensed = care, False

    cdef int polish(self) except -1 nogil:
        """Take the winner to the full tolerance, by ever more exact passes."""
        cdef bint is_close
        self.n_runs = 1
        while self.family.shortcut is not None and self.family.shortcut.care != EXACT:
            is_close = self.family.shortcut.care == ROUGH and self.family.shortcut.has_condensed
            self.take_care(CLOSE if is_close else EXACT)
            self.em.reassess(&self.runs[0])
            if is_close:
                self.climb(&self.runs[0], self.max_iter, self.tol)
        return self.climb(&self.runs[0], self.max_iter, self.tol)

    cdef int finish(self) except -1 nogil:
        """Run the winner to the full tolerance, retry it, and put its components in order."""
        cdef Py_ssize_t i, j, k = self.runs[0].k, record = self.family.record
        cdef Py_ssize_t n_started = self.n_started
        cdef double* theta
        cdef double before
        self.n_finished = self.n_at_optimum = 0
        for i in range(self.n_runs):
            self.n_finished += self.runs[i].n_merged
            if self.runs[0].objective - self.runs[i].objective < SAME_OPTIMUM:
                self.n_at_optimum += self.runs[i].n_merged
        self.polish()
        for _ in range(self.starts.n_rounds if self.runs[0].converged else 0):
            before = self.runs[0].objective
            for j in range(k):
                copy(self.runs[0].best, k * record, self.blank())
                if self.starts.retry(self.blank(), k, j):
                    self.enter(k, False, 2)
                    self.advance(2, self.max_iter, self.tol)
                    self.n_runs = 1
            if not self.runs[0].objective > before + 1e-6:
                break
        self.n_started = n_started
        theta = self.runs[0].best
        for i in range(1, k):
            j = i
            while j and self.family.precedes(theta + j * record, theta + (j - 1) * record):
                copy(theta + j * record, record, self.blank())
                copy(theta + (j - 1) * record, record, theta + j * record)
                copy(self.blank(), record, theta + (j - 1) * record)
                j -= 1
        return 0

    cdef int refine(self, const double* theta, Py_ssize_t k) except -1 nogil:
        """One run from `theta`, which for one component may be NULL."""
        self.n_runs = self.n_started = 0
        self.take_care(EXACT)
        self.neighbourhoods.reset()
        if theta:
            copy(theta, k * self.family.record, self.blank())
        else:
            self.family.start(self.blank())
        self.enter(k, theta != NULL, 1)
        return self.finish()

    cdef int grow(
        self, const double* base, Py_ssize_t k, Py_ssize_t n_starts, const double* given=NULL,
        Py_ssize_t n_given=0,
    ) except -1 nogil:
        """Search for k + 1 components, from a fit of k and from `n_given` other starts."""
        cdef Py_ssize_t i, size = (k + 1) * self.family.record
        cdef RowSpan every_row = self.family.rows
        self.n_runs = self.n_started = 0
        self.neighbourhoods.reset()
        self.take_care(ROUGH if self.screens_roughly else EXACT)
        if n_starts and every_row.n > 2 * MOST_ROWS_SCREENED:
            self.sample.thin(&every_row)
            self.family.load(self.sample.unweighted())
            self.screen(base, k, n_starts)
            self.race()
            self.advance(self.n_runs, self.max_iter, self.loose_tol)
            self.family.load(every_row)
            for i in range(self.n_runs):
                self.resume(&self.runs[i], k + 1)
        elif n_starts:
            self.screen(base, k, n_starts)
        for i in range(N_RESCUES if n_starts else 0):
            if self.starts.rescue(base, k, i, self.blank()):
                self.enter(k + 1, False, self.room)
        for i in range(n_given):
            copy(given + i * size, size, self.blank())
            self.enter(k + 1, True, self.room)
        self.race()
        return self.finish()

    def fit(
        self, Rows rows, const double[:, ::1] base, const double[:, :, ::1] given,
        Py_ssize_t n_starts,
    ):
        """Grow `base` by one component; or without a base refine `given[0]`; or fit one.

        Returns theta and the search's record.
        """
        cdef Py_ssize_t n_given = 0 if given is None else given.shape[0]
        cdef const double* first = &given[0, 0, 0] if n_given else NULL
        cdef bint grows = base is not None
        self.expect_rows(rows.table.n, rows.table.d)
        self.family.load(rows.table)
        with nogil:
            if grows:
                self.grow(&base[0, 0], base.shape[0], n_starts, first, n_given)
            else:
                self.refine(first, given.shape[1] if n_given else 1)
        cdef Run* run = &self.runs[0]
        theta = np.empty((run.k, self.family.record))
        cdef double[:, ::1] out = theta
        copy(run.best, run.k * self.family.record, &out[0, 0])
        return theta, {
            "loglik": run.loglik,
            "objective": run.objective,
            "converged": run.converged,
            "singular": is_singular(run, self.family.record),
            "n_iter": run.n_iter,
            "n_starts": self.n_started,
            "n_finished": self.n_finished,
            "n_at_optimum": self.n_at_optimum,
        }


cdef inline Py_ssize_t survivors(Py_ssize_t n_starts) noexcept nogil:
    return min(max(2, n_starts // 2), <Py_ssize_t>MOST_SURVIVORS)


cdef class LaterStarts(Starts):
    """The proposals of other `starts` from number `first` on, without their rescues."""

    cdef Starts starts
    cdef Py_ssize_t first

    def __init__(self, Starts starts, Py_ssize_t first):
        self.starts, self.first = starts, first
        self.n_rounds, self.extra_passes = starts.n_rounds, starts.extra_passes

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        return self.starts.survey(base, k)

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        cdef Py_ssize_t skipped
        cdef bint proposed
        # A proposal may depend on how many of its kind came before.
        for skipped in range(0 if index else self.first):
            self.starts.propose(base, k, skipped, out)
        proposed = self.starts.propose(base, k, self.first + index, out)
        self.parent = self.starts.parent
        return proposed

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        return self.starts.retry(theta, k, j)
