"""The features that a normal's log-density is linear in, stored for every row.

Under a diagonal model a hidden value, one that is missing or at a limit, is a zero and an indicator.
Under the others its row has no features, and is set aside for the family's own kernel.
"""

from libc.math cimport log
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from wilks._compiled.linalg cimport copy, dot
from wilks.mixture.blocks.gaussian._steps cimport Gaussian
from wilks.mixture.blocks.limits._limited cimport INSIDE, place_of
from wilks.mixture.core._rows cimport copy_row, padded

# Beyond this, reading the features from memory costs more than making them again.
cdef Py_ssize_t MOST_VALUES = 1_000_000


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t step) noexcept nogil:
    return (n + step - 1) // step * step


cdef inline Py_ssize_t count_products(Py_ssize_t d, bint diagonal) noexcept nogil:
    return d if diagonal else d * (d + 1) // 2


cdef class Features(Family):
    """A table for the rows and for each neighbourhood. It is a family only to share the sweeps.

    `kernels` are the addresses for doubles and for singles, which may be zero. `ends` (d, 2) are
    the limits, and None if no value is hidden.
    """

    def __init__(self, Gaussian normal, kernels, ends, workers):
        cdef size_t single_kernel = kernels[1]
        cdef Py_ssize_t d = normal.d, capacity = normal.capacity
        self.n_columns, self.capacity = d, capacity
        self.diagonal, self.equal = normal.shapes.diagonal, normal.shapes.equal
        self.ends, self.hides, self.single_kernel = ends, ends is not None, <Sweep>single_kernel
        most = 1 + d + 3 * d * (self.hides and self.diagonal) + count_products(d, self.diagonal)
        self.n_sums = self.record = round_up(most, GROUP)
        self.allocate(kernels[0], 0, workers)
        # Not from the arena, which may be gone before the blocks are freed.
        self.tables = <Table*>calloc(2 * (capacity + 1), sizeof(Table))
        if not self.tables:
            raise MemoryError
        self.logs = self.memory.take(capacity + 1)
        for slot in range(capacity + 1):
            self.logs[slot] = log(slot + 1.0)
        for slot in range(2 * (capacity + 1)):
            self.tables[slot].edition = -1
            if self.hides:
                self.tables[slot].hidden = <Hidden*>self.memory.take(3 * d * sizeof(Hidden) // sizeof(double))

    def __dealloc__(self):
        for slot in range(2 * (self.capacity + 1) if self.tables else 0):
            free(self.tables[slot].block)
        free(self.tables)

    cdef Table* turn_to(self, const RowSpan* rows, Label label, bint condensed) except NULL nogil:
        """The table of these rows, which may be the nodes of those with the label."""
        self.table = self.tables + 2 * label.slot + condensed
        if self.table.edition != label.edition:
            self.build(rows, self.table)
            self.table.edition = label.edition
        return self.table

    cdef int build(self, const RowSpan* rows, Table* table) except -1 nogil:
        cdef Py_ssize_t d = self.n_columns, n_products = count_products(d, self.diagonal)
        cdef Py_ssize_t n_stored, n_values, n_rest = 0, i, f, first
        cdef size_t size
        table.usable, table.n_singles = False, 0
        table.has_products = rows.n * (1 + d + n_products) <= MOST_VALUES
        if not (table.has_products or self.equal and rows.n * (1 + d) <= MOST_VALUES):
            return 0
        table.n_hidden = self.survey(rows, table.hidden) if self.hides and self.diagonal else 0
        for i in range(rows.n if self.hides and not self.diagonal else 0):
            n_rest += not self.shows_all(rows, i)
        table.n, table.weighted = rows.n - n_rest, rows.frequency != NULL
        if not table.n:
            return 0
        table.n_linear = 1 + d + table.n_hidden
        table.p, table.n_padded = table.n_linear + n_products, round_up(table.n, STEP)
        # An odd number of cache lines spreads the features over the cache's sets.
        table.stride = table.n_padded + 16
        # Products that are not kept need one place, in which to be added up.
        n_stored = table.p if table.has_products else table.n_linear + 1
        n_values = (1 + round_up(n_stored, GROUP)) * table.stride
        size = sizeof(double) * (3 * n_values // 2 + (d + 1) * padded(n_rest) + table.p + d + 8)
        if size > table.room:
            free(table.block)
            table.block, table.room = malloc(size + size // 8), size + size // 8
            if not table.block:
                table.room = 0
                with gil:
                    raise MemoryError(f"Could not allocate {size:,} bytes.")
        table.doubles = <double*>round_up(<uintptr_t>table.block, 64)
        table.singles = <float*>(table.doubles + n_values)
        table.rest = RowSpan(
            table.doubles + 3 * n_values // 2, NULL, n_rest, d, padded(n_rest), rows.total, NULL
        )
        table.totals = table.rest.x + (d + 1) * table.rest.stride
        table.mean_squares = table.totals + table.p
        for f in range(n_values // table.stride):
            # Indicators and the features that fill a group start as zeros, and so does all padding.
            first = 0 if 1 + d < f <= table.n_linear or f > n_stored else table.n
            memset(table.doubles + f * table.stride + first, 0, (table.stride - first) * sizeof(double))
        for i in range(table.n):
            table.doubles[table.stride + i] = 1.0
        if n_rest:
            self.divide_rows(rows, table)
        else:
            self.write_columns(rows, table)
        self.write_products(table)
        table.usable = table.totals[0] > 0.0
        return 0

    cdef Py_ssize_t survey(self, const RowSpan* rows, Hidden* hidden) noexcept nogil:
        """List the ways in which values are hidden, and count them."""
        cdef Py_ssize_t a, i, count = 0
        cdef int place, seen
        for a in range(self.n_columns):
            seen = 0
            for i in range(rows.n):
                seen |= 1 << place_of(rows.x[a * rows.stride + i], &self.ends[a, 0])
            for place in range(<int>INSIDE):
                if seen >> place & 1:
                    hidden[count] = Hidden(a, place)
                    count += 1
        return count

    cdef bint shows_all(self, const RowSpan* rows, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.n_columns):
            if place_of(rows.x[a * rows.stride + i], &self.ends[a, 0]) != INSIDE:
                return False
        return True

    cdef void write_columns(self, const RowSpan* rows, Table* table) noexcept nogil:
        cdef Py_ssize_t d = self.n_columns, a, h, i
        cdef double* columns = table.doubles + 2 * table.stride
        if table.weighted:
            copy(rows.frequency, rows.n, table.doubles)
        for a in range(d):
            copy(rows.x + a * rows.stride, rows.n, columns + a * table.stride)
        for h in range(table.n_hidden):
            a = table.hidden[h].column
            for i in range(rows.n):
                if place_of(rows.x[a * rows.stride + i], &self.ends[a, 0]) == table.hidden[h].place:
                    columns[a * table.stride + i], columns[(d + h) * table.stride + i] = 0.0, 1.0

    cdef void divide_rows(self, const RowSpan* rows, Table* table) noexcept nogil:
        cdef RowSpan* rest = &table.rest
        cdef RowSpan shown = rows[0]
        cdef RowSpan* side
        cdef Py_ssize_t i
        memset(rest.x, 0, (rest.d + 1) * rest.stride * sizeof(double))
        shown.x, shown.stride, shown.frequency = table.doubles + 2 * table.stride, table.stride, table.doubles
        rest.frequency = rest.x + rest.d * rest.stride if table.weighted else NULL
        shown.n = rest.n = 0
        for i in range(rows.n):
            side = &shown if self.shows_all(rows, i) else rest
            copy_row(rows, i, side, side.n)
            if table.weighted:
                side.frequency[side.n] = rows.frequency[i]
            side.n += 1

    cdef void write_products(self, Table* table) noexcept nogil:
        """The squares, or the lower triangle by rows; and then every feature's total."""
        cdef Py_ssize_t d = self.n_columns, stride = table.stride, f = table.n_linear, a, b, i
        cdef double* features = table.doubles + stride
        cdef double* out
        cdef const double* counts = table.doubles if table.weighted else features
        for a in range(table.n_linear):
            table.totals[a] = dot(counts, features + a * stride, table.n)
        for a in range(1, d + 1):
            for b in range(a if self.diagonal else 1, a + 1):
                out = features + (f if table.has_products else table.n_linear) * stride
                for i in range(table.n):
                    out[i] = features[a * stride + i] * features[b * stride + i]
                table.totals[f] = dot(counts, out, table.n)
                f += 1
            table.mean_squares[a - 1] = table.totals[f - 1] / table.totals[0]

    cdef double sum_features(
        self, const double* slopes, Py_ssize_t m, Py_ssize_t n_used, bint single
    ) except? -1 nogil:
        """Run the kernel on the first `n_used` features. With `single`, `slopes` holds floats."""
        cdef Table* table = self.table
        cdef Py_ssize_t needed = (1 + round_up(n_used, GROUP)) * table.stride, i
        cdef double loglik
        if single and table.n_singles < needed:
            for i in range(table.n_singles if table.weighted else max(table.n_singles, table.stride), needed):
                table.singles[i] = <float>table.doubles[i]
            table.n_singles = needed
        self.rows.n, self.n_used, self.single = table.n_padded, n_used, single
        loglik = self.sum_rows(slopes, m)
        # The padding has no features, so all its odds are one.
        if not table.weighted:
            loglik -= (table.n_padded - table.n) * self.logs[m]
        return loglik

    cdef double sweep(
        self, const double* slopes, Py_ssize_t m, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        cdef Table* table = self.table
        cdef Sweep kernel = self.kernel
        cdef const double* frequency = table.doubles + first
        cdef const double* features = frequency + table.stride
        if self.single:
            kernel, frequency = self.single_kernel, <double*>(table.singles + first)
            features = <double*>(table.singles + table.stride + first)
        return kernel(
            features, table.stride, frequency, min(count, self.rows.n - first), self.n_used, m,
            slopes, self.record, sums, scratch, table.weighted,
        )
