"""The t and skew-t E-steps for rows with missing values.

The columns that a row has are again t or skew-t (Azzalini and Capitanio, 2003). With B the
regression on them, R the scale matrix that it leaves, and s^2 = 1 + slant' R slant, their slant is
B' slant / s. Each run of rows with the same gaps is swept under that law, and its sums completed.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from wilks._compiled.interrupts cimport spend, stop_if_asked
from wilks._compiled.linalg cimport add_scaled, copy, dot, scale
from wilks.mixture.blocks.gaussian._gaps cimport Gaps, find_run, marginalise, regress, regress_squares
from wilks.mixture.blocks.student._record cimport (
    MOMENTS, ROWS, SLANT, add_folded, add_outer, moments_size, stretch, unfold,
)
from wilks.mixture.blocks.student._steps cimport Student
from wilks.mixture.core._family cimport PER_ROW, TILE


cdef class IncompleteStudent(Student):
    """It is fastest when rows with the same gaps are neighbours. Its sums end with that of R."""

    cdef Py_ssize_t extra_scratch(self):
        cdef Py_ssize_t area = self.d * self.d
        return (self.capacity + 1) * TILE + self.capacity * (self.record + self.n_sums + 2 * area) + 2 * area + 4 * self.d

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        cdef Py_ssize_t stop = min(first + count, self.rows.n), start = first, end, j
        cdef Py_ssize_t d = self.d, pair = 2 * d * d, record = self.record
        cdef double* inner = scratch + (self.capacity + 1) * TILE
        cdef double* marginals = inner + (self.capacity + 1) * TILE + self.run_size
        cdef double* partial = marginals + self.capacity * record
        cdef double* regressions = partial + self.capacity * self.n_sums
        cdef double* work = regressions + self.capacity * pair
        cdef Gaps gaps = Gaps(0, <Py_ssize_t*>(work + pair + 3 * d))
        cdef double loglik = 0.0, work_done = 0.0
        memset(sums, 0, k * self.n_sums * sizeof(double))
        while start < stop:
            end = find_run(&self.rows, d, start, stop, &gaps)
            for j in range(k):
                spend(&work_done, 60.0 * d * d * (1 + gaps.count))
                self.marginalise(theta + j * record, &gaps, marginals + j * record, regressions + j * pair, work)
            loglik += self.sweep_run(marginals, k, start, end, d - gaps.count, options, partial, inner)
            if options & PER_ROW:
                for j in range(k + 1):
                    copy(inner + j * TILE, end - start, scratch + j * TILE + start - first)
            else:
                for j in range(k):
                    self.complete(
                        theta + j * record + SLANT, marginals + j * record + SLANT, &gaps,
                        regressions + j * pair, partial + j * self.n_sums, work, sums + j * self.n_sums,
                    )
            start = end
        if work_done > 1e7:
            stop_if_asked()
        return loglik

    cdef void marginalise(
        self, const double* component, const Gaps* gaps, double* out, double* regression, double* work
    ) noexcept nogil:
        """Write the record for the other columns; and B's rows at the gaps, followed by R."""
        cdef Py_ssize_t d = self.d, t
        cdef double* residual = regression + d * d
        cdef double spread
        copy(component, self.record, out)
        marginalise(out + self.shift, d, gaps, regression, residual, work)
        if not self.skewed:
            return
        for t in range(gaps.count):
            add_scaled(regression + t * d, component[SLANT + gaps.columns[t]], d, out + SLANT)
            out[SLANT + gaps.columns[t]] = 0.0
        spread = sqrt(1.0 + stretch(residual, component + SLANT, d, work))
        scale(out + SLANT, 1.0 / spread, d, out + SLANT)

    cdef void complete(
        self, const double* slant, const double* seen_slant, const Gaps* gaps, double* regression,
        const double* partial, double* work, double* sums,
    ) noexcept nogil:
        """Add the sums that the whole rows are expected to have. B and R are overwritten."""
        cdef Py_ssize_t d = self.d, block = moments_size(d), t
        cdef double* residual = regression + d * d
        cdef double* squares = work + d * d
        cdef double* drift = squares + d * d  # R slant / s: where the skew takes the gaps
        cdef double* pushed = drift + d
        cdef double* linear = pushed + d
        cdef double rows = partial[<int>ROWS], spread, along
        add_scaled(partial, 1.0, MOMENTS + 1, sums)
        add_scaled(residual, rows, d * d, sums + self.n_sums - d * d)
        partial, sums = partial + MOMENTS, sums + MOMENTS
        self.carry(gaps, regression, partial, linear, squares, work)
        add_scaled(residual, rows, d * d, squares)
        add_scaled(linear, 1.0, d, sums + 1)
        if not self.skewed:
            add_folded(squares, d, False, sums + 1 + d)
            return
        spread = sqrt(1.0 + stretch(residual, slant, d, drift))
        scale(drift, 1.0 / spread, d, drift)
        along = dot(seen_slant, partial + block + 1, d)
        copy(partial + block + 1, d, pushed)
        regress(gaps, regression, d, pushed)
        add_scaled(drift, partial[block], d, sums + 1)
        add_outer(pushed, drift, 2.0, d, squares)
        add_outer(drift, drift, -along, d, squares)
        add_folded(squares, d, False, sums + 1 + d)
        partial, sums = partial + block, sums + block
        sums[0] += partial[0] / spread
        add_scaled(drift, -along, d, pushed)
        add_scaled(pushed, 1.0 / spread, d, sums + 1)
        # The curvature only sizes the step. It is that of whole rows that lie on the edge.
        partial, sums = partial + block, sums + block
        for t in range(gaps.count):
            add_scaled(seen_slant, -drift[gaps.columns[t]], d, regression + t * d)
        add_outer(drift, drift, -1.0, d, residual)
        self.carry(gaps, regression, partial, linear, squares, work)
        add_scaled(residual, partial[0], d * d, squares)
        scale(squares, 1.0 / spread, d * d, squares)
        sums[0] += partial[0] / spread
        add_scaled(linear, 1.0 / spread, d, sums + 1)
        add_folded(squares, d, False, sums + 1 + d)

    cdef void carry(
        self, const Gaps* gaps, const double* regression, const double* moments, double* linear,
        double* squares, double* work,
    ) noexcept nogil:
        """From the moments of e, those of B e."""
        copy(moments + 1, self.d, linear)
        regress(gaps, regression, self.d, linear)
        unfold(moments + 1 + self.d, self.d, False, squares)
        regress_squares(gaps, regression, self.d, squares, work)
