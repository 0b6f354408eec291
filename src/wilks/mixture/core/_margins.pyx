"""Moving a replicate's columns onto the observed values."""

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks.mixture.core._curves cimport interval_of
from wilks.mixture.core._rows cimport is_missing, sort_entries


cdef class Margins:
    """Column columns[m] gets the ascending levels[m], each for its share in shares[m] of `n` rows.

    Curve j * len(columns) + m of `places` takes a draw of component j to a place between 0 and 1 in
    the column's order. `by_rank` replaces the places by their ranks, which gives every replicate
    the very same margins. Otherwise those vary, as a new sample's would.
    """

    def __init__(self, columns, levels, shares, Curves places, Py_ssize_t n, bint by_rank):
        self.columns, self.places, self.by_rank = np.array(columns, dtype=np.intp), places, by_rank
        # Each column has one more edge than levels.
        self.levels = np.concatenate([np.append(own, 0.0) for own in levels])
        self.shares = np.concatenate([np.append(0.0, np.cumsum(own)) for own in shares])
        self.starts = np.cumsum([0, *[len(own) + 1 for own in levels]], dtype=np.intp)
        self.memory = Arena()
        self.entries = <Entry*>self.memory.take(2 * n)

    cdef int impose(self, RowSpan* table, const Py_ssize_t* labels) except -1 nogil:
        """Row i was drawn from component labels[i]. Gaps stay."""
        cdef Py_ssize_t width = self.columns.shape[0], m, i, seen, first, count
        cdef double* x
        for m in range(width):
            spend(&self.work_done, 2000.0 * table.n)
            x, seen = table.x + self.columns[m] * table.stride, 0
            for i in range(table.n):
                if not is_missing(x[i]):
                    self.entries[seen] = Entry(self.places.at(labels[i] * width + m, x[i]), i)
                    seen += 1
            if self.by_rank:
                rank(self.entries, seen, table.frequency)
            first, count = self.starts[m], self.starts[m + 1] - self.starts[m]
            for i in range(seen):
                x[self.entries[i].row] = self.levels[
                    first + interval_of(&self.shares[first], count, self.entries[i].key)
                ]
        return 0


cdef int rank(Entry* entries, Py_ssize_t n, const double* weights) except -1 nogil:
    """Replace each key by the share of the weight that lies below the middle of its row."""
    cdef Py_ssize_t i
    cdef double total = 0.0, weight
    sort_entries(entries, n)
    for i in range(n):
        weight = weights[entries[i].row] if weights else 1.0
        entries[i].key = total + 0.5 * weight
        total += weight
    for i in range(n):
        entries[i].key /= total
    return 0
