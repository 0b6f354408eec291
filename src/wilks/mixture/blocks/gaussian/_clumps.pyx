"""A scan for a few rows packed far more tightly than a fit expects.

Random starts almost never land on such a group. The scan reports one only if it gains
1.5 log n beyond the size floor's price. Every sample has chance clumps that pay the price alone,
and they would mislead BIC.
"""

from libc.math cimport M_E, M_PI, exp, log, sqrt

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport copy, log_determinant, whiten_with_ridge, whitened_trace
from wilks.mixture.core._family cimport TILE
from wilks.mixture.core._rows cimport RowSpan, sort_entries

cdef enum:
    MOST_ROWS = 40_000
    MOST_PAIRS = 2_000_000
    SHELLS = 10

# In pooled standard deviations. Each further shell has half the radius.
cdef double REACH = 0.12


cdef class Clumps:
    """It looks for neighbours along one `column`."""

    def __init__(self, Gaussian family, Py_ssize_t column):
        self.family, self.column, self.memory = family, column, Arena()
        self.whitener = self.memory.take(family.d * family.d)

    cdef Py_ssize_t find(
        self, const double* base, Py_ssize_t k, double* rows, double* narrowing
    ) except -2 nogil:
        """A row in the best clump, or -1. Sets its size, and its variance over the pooled one."""
        cdef RowSpan* table = &self.family.rows
        cdef Py_ssize_t n = table.n, d = table.d, i, j, a, b, shell, low = 0, best = -1, stride
        cdef double counts[SHELLS]
        cdef double squares[SHELLS]
        cdef double distance, limit, count, variance, gain, expected, volume, rounding, frequency
        cdef double unit, reach = REACH * REACH * d
        cdef double most = (0.5 * (d + 1) + 1.5) * log(table.total)
        if n > MOST_ROWS or self.family.incomplete:
            return -1
        if n > self.room:
            with gil:
                self.room = max(n, 2 * self.room)
                self.entries = <Entry*>self.memory.take(2 * self.room)
                self.z = self.memory.take(self.room * d)
                self.log_density = self.memory.take(self.room + TILE)
        i = 0
        while i < n:
            copy(self.family.log_densities(base, k, i), TILE, self.log_density + i)
            i += TILE
        self.family.bounds.pool(base, k)
        whiten_with_ridge(self.family.bounds.pooled, d, False, self.whitener)
        volume = log_determinant(self.whitener, d) + d * log(2.0 * M_PI * M_E)
        rounding = whitened_trace(self.whitener, self.family.bounds.scale_floor, d, True) / d
        unit = sqrt(self.family.bounds.pooled[self.column * (d + 1)])
        for i in range(n):
            self.entries[i] = Entry(table.x[self.column * table.stride + i] / unit, i)
        sort_entries(self.entries, n)
        for i in range(n):
            spend(&self.family.work_done, 10.0 * d * d)
            for a in range(d):
                self.z[i * d + a] = 0.0
                for b in range(a + 1):
                    self.z[i * d + a] += (
                        self.whitener[a * d + b] * table.x[b * table.stride + self.entries[i].row]
                    )
        # About a tenth of the rows are within reach of each in that column.
        stride = 1 + n * (n // 10) // MOST_PAIRS
        i = 0
        while i < n:
            for shell in range(SHELLS):
                counts[shell] = squares[shell] = 0.0
            while self.entries[low].key < self.entries[i].key - REACH:
                low += 1
            j = low
            while j < n and self.entries[j].key <= self.entries[i].key + REACH:
                distance, a = 0.0, d - 1
                while a >= 0 and distance < reach:
                    distance += (self.z[j * d + a] - self.z[i * d + a]) ** 2
                    a -= 1
                frequency = table.frequency[self.entries[j].row] if table.frequency else 1.0
                shell, limit = 0, reach
                while shell < SHELLS and distance < limit:
                    counts[shell] += frequency
                    squares[shell] += frequency * distance
                    shell, limit = shell + 1, limit / 4.0
                j += 1
            spend(&self.family.work_done, 10.0 * (j - low) * (d + 5))
            for shell in range(SHELLS):
                count = counts[shell]
                if count <= d + 1.5 or not squares[shell] > 0.0:
                    break
                variance = squares[shell] / ((count + 1.0) * d) + rounding
                # How many rows the fit expects where the clump is; the rest are its own.
                expected = table.total * exp(
                    self.log_density[self.entries[i].row] + 0.5 * (volume + d * log(variance))
                )
                gain = count * log(count / expected) - count + expected if count > expected else 0.0
                if gain > most:
                    most, best, rows[0], narrowing[0] = gain, self.entries[i].row, count, variance
            i += stride
        return best
