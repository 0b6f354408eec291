"""Rows of data as the kernels read them, and ways to make them fewer."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

import numpy as np

from wilks._compiled.interrupts cimport spend, stop_if_asked
from wilks._compiled.streams cimport Stream, open_stream, uniform

cdef enum:
    MOST_SORTED_AT_ONCE = 500_000

# Stands for a missing value. Unlike NaN it equals itself, and zero times it is zero.
MISSING = 1e70


cdef class Rows:
    """A view of `n` rows in padded columns (d, stride), with optional frequencies (stride)."""

    @staticmethod
    def view(
        const double[:, ::1] columns, const double[::1] frequency, Py_ssize_t first, Py_ssize_t n,
        double total, const double[::1] responses=None,
    ):
        cdef Rows rows = Rows()
        rows.borrowed = columns, frequency, responses
        rows.table = RowSpan(
            <double*>&columns[0, first], NULL, n, columns.shape[0], columns.shape[1], total, NULL
        )
        if responses is not None:
            rows.table.responses = <double*>&responses[0]
        if frequency is not None:
            rows.table.frequency = <double*>&frequency[first]
        return rows

    def distinct(self, Py_ssize_t most):
        """The distinct rows (d, m), their frequencies, and which each row is; None if over `most`."""
        cdef Rows rows = empty_rows(min(most, self.table.n), self.table.d, True)
        cdef bint fits
        cdef int64_t[::1] places = np.empty(self.table.n, np.int64)
        with nogil:
            fits = rows.collapse(&self.table, &places[0])
        if not fits:
            return None
        columns = np.asarray(<double[:rows.table.d, :rows.table.stride]>rows.table.x)
        frequency = np.asarray(<double[:rows.table.n]>rows.table.frequency)
        return columns[:, :rows.table.n].copy(), frequency.copy(), np.asarray(places)

    cdef bint collapse(self, const RowSpan* source, int64_t* places=NULL) except -1 nogil:
        """Become the distinct rows of `source`, with frequencies. Fails if they do not fit."""
        cdef RowSpan* out = &self.table
        cdef Py_ssize_t i, c, slot, row
        cdef uint64_t key, bits
        cdef double value, work_done = 0.0
        memset(self.slots, 0, self.n_slots * sizeof(Py_ssize_t))
        out.n, out.total, out.responses = 0, source.total, source.responses
        for i in range(source.n):
            spend(&work_done, 50.0 * source.d)
            key = 0
            for c in range(source.d):
                value = source.x[c * source.stride + i] + 0.0  # Adding zero turns -0.0 into 0.0.
                memcpy(&bits, &value, sizeof(double))
                key = (key ^ bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
                key ^= key >> 32
            slot = key & (self.n_slots - 1)
            while self.slots[slot] and not same_row(source, i, out, self.slots[slot] - 1):
                slot = (slot + 1) & (self.n_slots - 1)
            if not self.slots[slot]:
                if out.n == self.capacity:
                    return False
                copy_row(source, i, out, out.n)
                out.frequency[out.n] = 0.0
                out.n += 1
                self.slots[slot] = out.n
            row = self.slots[slot] - 1
            out.frequency[row] += source.frequency[i] if source.frequency else 1.0
            if places:
                places[i] = row
        return True

    cdef RowSpan unweighted(self) noexcept nogil:
        """The result of `thin`, without its frequencies if they are all one."""
        cdef RowSpan rows = self.table
        if rows.total == rows.n:
            rows.frequency = NULL
        return rows

    cdef void thin(self, const RowSpan* source) noexcept nogil:
        """Fill up with one observation from each equal stretch of those in `source`.

        So a row with a frequency is drawn just as its repeats would be.
        """
        cdef RowSpan* out = &self.table
        cdef Stream stream
        cdef Py_ssize_t i, row = -1
        cdef double stretch = source.total / self.capacity, place, passed = 0.0
        open_stream(&stream, 0, 0)
        out.n, out.total, out.responses = self.capacity, 0.0, source.responses
        for i in range(self.capacity):
            place = (i + uniform(&stream)) * stretch
            while passed <= place and row < source.n - 1:
                row += 1
                passed += source.frequency[row] if source.frequency else 1.0
            copy_row(source, row, out, i)
            out.frequency[i] = min(stretch, 1.0)
            out.total += out.frequency[i]


cdef inline bint same_row(
    const RowSpan* a, Py_ssize_t i, const RowSpan* b, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(a.d):
        if a.x[c * a.stride + i] != b.x[c * b.stride + j]:
            return False
    return True


cdef Rows empty_rows(Py_ssize_t capacity, Py_ssize_t d, bint weighted):
    """Room for `capacity` rows. Only weighted rows can `collapse` or `thin`."""
    cdef Rows rows = Rows()
    cdef Py_ssize_t stride = padded(capacity)
    rows.memory, rows.capacity = Arena(), capacity
    rows.table = RowSpan(rows.memory.take(d * stride), NULL, capacity, d, stride, capacity, NULL)
    if weighted:
        rows.table.frequency = rows.memory.take(stride)
        rows.n_slots = 1 << int(2 * capacity).bit_length()
        rows.slots = <Py_ssize_t*>rows.memory.take(rows.n_slots)
    return rows


cdef int by_key(const void* a, const void* b) noexcept nogil:
    return ((<Entry*>a).key > (<Entry*>b).key) - ((<Entry*>a).key < (<Entry*>b).key)


cdef int sort_entries(Entry* entries, Py_ssize_t n) except -1 nogil:
    """Sort by key. Long arrays are first partitioned, so that an interrupt need not wait."""
    cdef Py_ssize_t low, high
    cdef double pivot
    cdef Stream stream
    while n > MOST_SORTED_AT_ONCE:
        open_stream(&stream, 0, n)
        low, high, pivot = 0, n - 1, entries[<Py_ssize_t>(uniform(&stream) * n)].key
        while low <= high:
            while entries[low].key < pivot:
                low += 1
            while entries[high].key > pivot:
                high -= 1
            if low <= high:
                entries[low], entries[high] = entries[high], entries[low]
                low, high = low + 1, high - 1
        stop_if_asked()
        sort_entries(entries, high + 1)
        entries, n = entries + low, n - low
    qsort(entries, n, sizeof(Entry), by_key)
    return 0
