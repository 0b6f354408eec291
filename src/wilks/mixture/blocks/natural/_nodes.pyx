"""A hundred or so weighted values that stand for a long column.

Each bin's rows become the two nodes of their Gauss rule, which keep their count and their first
three moments. A function that is smooth on the scale of a bin has nearly the same sum over both.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from wilks._compiled.linalg cimport add_scaled
from wilks.mixture.blocks.limits._limited cimport INSIDE, place_of
from wilks.mixture.core._rows cimport padded

cdef enum:
    ROWS = 4  # a cell holds its sums of the powers 0 to 3, and then the number of its rows
    MOST_NODES = 2 * N_CELLS + 3
    FEWEST_ROWS = 250

# A bin closes once it has this share of the rows, or spans this many cells.
cdef double FULL = 1.0 / 36.0
cdef Py_ssize_t WIDEST = 8


cdef class Nodes:
    """Room for those of all rows and of each neighbourhood. Values beyond `ends` are hidden."""

    def __init__(self, Py_ssize_t n_slots, ends):
        self.memory, self.ends = Arena(), ends
        self.slots = <Condensed*>self.memory.take(n_slots * sizeof(Condensed) // sizeof(double) + 1)
        for slot in range(n_slots):
            self.slots[slot].edition = -1
            self.slots[slot].rows.x = self.memory.take(padded(MOST_NODES))
            self.slots[slot].rows.frequency = self.memory.take(padded(MOST_NODES))

    cdef void condense(self, const RowSpan* rows, Condensed* out) noexcept nogil:
        cdef Py_ssize_t i, cell, first = 0
        cdef double low = INFINITY, high = -INFINITY, total = 0.0, middle, x, weight
        cdef double[3] hidden_counts = [0, 0, 0]
        cdef double[3] hidden_values
        cdef double[5] sums = [0, 0, 0, 0, 0]
        cdef double* own
        cdef int place
        out.usable = False
        for i in range(rows.n if rows.n >= FEWEST_ROWS else 0):
            if place_of(rows.x[i], self.ends) == INSIDE:
                low, high = min(rows.x[i], low), max(rows.x[i], high)
        if not 1e-50 < high - low < 1e50:
            return
        out.low, out.cells_per_unit, middle = low, (N_CELLS - 1e-6) / (high - low), 0.5 * (low + high)
        memset(self.cells, 0, sizeof(self.cells))
        for i in range(rows.n):
            weight, place = rows.frequency[i] if rows.frequency else 1.0, place_of(rows.x[i], self.ends)
            if place != INSIDE:
                hidden_counts[place] += weight
                hidden_values[place] = rows.x[i]
                continue
            own, x = self.cells[<Py_ssize_t>((rows.x[i] - low) * out.cells_per_unit)], rows.x[i] - middle
            own[0] += weight
            own[1] += weight * x
            own[2] += weight * x * x
            own[3] += weight * x * x * x
            own[<int>ROWS] += 1.0
            total += weight
        out.rows = RowSpan(out.rows.x, out.rows.frequency, 0, 1, padded(MOST_NODES), rows.total, NULL)
        for cell in range(N_CELLS):
            add_scaled(self.cells[cell], 1.0, 5, sums)
            if sums[0] > 0.0 and sums[0] < FULL * total and cell + 1 < min(first + WIDEST, <Py_ssize_t>N_CELLS):
                continue
            for i in range(first, cell + 1):
                out.widths[i] = (cell + 1 - first) / out.cells_per_unit if sums[<int>ROWS] > 2.0 else 0.0
            if sums[0] > 0.0:
                add_rule(sums, middle, 1.0 / out.cells_per_unit, &out.rows)
            first = cell + 1
            memset(sums, 0, sizeof(sums))
        for place in range(<int>INSIDE):
            if hidden_counts[place]:
                add_node(hidden_values[place], hidden_counts[place], &out.rows)
        out.usable = 2 * out.rows.n < rows.n


cdef inline void add_node(double x, double weight, RowSpan* out) noexcept nogil:
    out.x[out.n], out.frequency[out.n] = x, weight
    out.n += 1


cdef inline void add_rule(const double* sums, double origin, double cell, RowSpan* out) noexcept nogil:
    """Add the nodes for these sums of powers about `origin`."""
    cdef double mean = sums[1] / sums[0], variance = sums[2] / sums[0] - mean * mean, lean, reach
    # Under this, the third moment is mostly rounding error.
    if variance < 1e-4 * cell * cell:
        add_node(origin + mean, sums[0], out)
        return
    lean = 0.5 * (sums[3] / sums[0] - mean * (3.0 * variance + mean * mean)) / variance
    reach = sqrt(lean * lean + variance)
    add_node(origin + mean + lean - reach, 0.5 * sums[0] * (1.0 + lean / reach), out)
    add_node(origin + mean + lean + reach, 0.5 * sums[0] * (1.0 - lean / reach), out)
