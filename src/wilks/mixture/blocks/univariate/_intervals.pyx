"""The best interval for one uniform component, given the weights and the other components.

EM cannot move an endpoint, so this searches the order statistics, by branch and bound on the
length L. An interval gains the sum over its rows of log(1 + odds / L), where a row's odds are the
component's weight over the others' density. For all lengths from L to L', the gain is at most the
best sum, taken at L, over a window of length L'. That costs one pass over the rows.
"""

from libc.math cimport INFINITY, exp, fabs, isnan, log, log1p, nextafter

from wilks._compiled.interrupts cimport spend
from wilks.mixture.core._family cimport (
    COST, FLAGS, ON_RATIO, ON_SCALE_FLOOR, ON_SIZE_FLOOR, WAIVED, WEIGHT,
)
from wilks.mixture.core._rows cimport sort_entries
from wilks.mixture.blocks.univariate._steps cimport ESTIMATE, values_of

cdef enum:
    MOST_RANGES = 20_000

cdef double LOG_2 = log(2.0)


cdef class Intervals:
    def __init__(self, Univariate family):
        self.family, self.memory = family, Arena()
        self.ranges = <Range*>self.memory.take(3 * MOST_RANGES)

    cdef int sort(self) except -1 nogil:
        """Order the family's rows. Call it whenever they have changed."""
        cdef Py_ssize_t n = self.family.rows.n, i
        if n > self.room:
            with gil:
                self.room = max(n, 2 * self.room)
                self.entries = <Entry*>self.memory.take(2 * self.room)
                self.odds, self.ratios = self.memory.take(self.room), self.memory.take(self.room)
                self.counts, self.sums = self.memory.take(self.room + 1), self.memory.take(self.room + 1)
        for i in range(n):
            self.entries[i] = Entry(self.family.rows.x[i], i)
        sort_entries(self.entries, n)
        for i in range(n):
            self.counts[i + 1] = self.counts[i] + (
                self.family.rows.frequency[self.entries[i].row] if self.family.rows.frequency else 1.0
            )
        return 0

    cdef int place(self, double* theta, Py_ssize_t k, Py_ssize_t j, double tolerance) except -1 nogil:
        """Give slot j of `theta` its best centre and half-width, to `tolerance` in log-likelihood."""
        cdef Py_ssize_t n = self.family.rows.n, pitch = self.family.pitch, record = self.family.record, i, m
        cdef double* own = theta + j * record
        cdef double* values = values_of(own)
        cdef double* logs = self.family.shares
        cdef double low = self.family.least_log_scale + LOG_2, high, floor, top, total, reach
        cdef double first = self.entries[0].key, last = self.entries[n - 1].key, log_weight = log(own[<int>WEIGHT])
        cdef int flag = ON_SCALE_FLOOR
        self.family.joint_logs(theta, k, 0, n, True, pitch, logs)
        for i in range(n):
            spend(&self.family.work_done, 200.0 * k)
            top, total = -1e300, 0.0
            for m in range(k):
                if m != j:
                    top = max(top, logs[m * pitch + self.entries[i].row])
            for m in range(k):
                if m != j and top > -1e200:
                    total += exp(logs[m * pitch + self.entries[i].row] - top)
            # A row that nothing else can produce must be covered, whatever a spike would gain.
            self.odds[i] = log_weight - top - log(total) if total else 1e4 + 2.0 * min(fabs(low), 1e6)
            self.ratios[i] = exp(min(self.odds[i], 600.0))
        high = max(log(2.0 * max(last - first, max(fabs(last - values[0]), fabs(first - values[0])))), low)
        for m in range(k):
            self.family.log_scales[m] = self.family.call(ESTIMATE, m, theta + m * record, 0, 0, logs)
            reach = self.family.log_scales[m] + LOG_2
            if m != j and not isnan(reach) and self.family.log_ratio > -INFINITY:
                high = min(max(high, reach + self.family.log_ratio), reach - self.family.log_ratio)
                if reach + self.family.log_ratio > low:
                    low, flag = reach + self.family.log_ratio, ON_RATIO
        self.family.log_scales[j] = -INFINITY
        floor = self.family.log_size_floor(theta, k, j) + LOG_2
        self.tolerance = tolerance
        self.centre = INFINITY if self.family.free[j, 0] else values[0]
        self.best = Interval(-INFINITY, high, 0, n - 1, 0.0)
        if not self.family.free[j, 1]:
            low = high = values[1] + LOG_2
        elif floor > low:
            self.least = max(low, self.family.log_noise)
            self.explore(floor, max(high, floor), 0.0)
            self.explore(self.least, floor, log(self.family.rows.total))
            low, flag = floor, ON_SIZE_FLOOR
        if self.best.gain == -INFINITY:
            self.explore(max(low, self.family.log_noise - 30.0) if low == -INFINITY else low, max(high, low), 0.0)
        first, last = self.entries[self.best.first].key, self.entries[self.best.last].key
        if self.family.free[j, 0]:
            values[0] = first + 0.5 * (last - first)
        if self.family.free[j, 1]:
            # The interval is half open, so it must reach just past its last row.
            reach = max(values[0] - first, nextafter(last - values[0], INFINITY) if last > values[0] else 0.0)
            values[1] = self.best.log_length - LOG_2
            values[2] = max(exp(values[1]), reach)
        own[<int>COST], own[<int>FLAGS] = self.best.price, <int>WAIVED if self.best.price else 0
        if self.family.free[j, 1] and self.best.log_length <= low and not self.best.price:
            own[<int>FLAGS] = flag
        return 0

    cdef void accumulate(self, double log_length, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Running sums of the gains of rows `first` to `last`, at this length."""
        cdef Py_ssize_t i
        cdef double inverse = exp(min(-log_length, 100.0)), gain = 0.0, odds = INFINITY, excess
        self.sums[first] = 0.0
        for i in range(first, last + 1):
            if self.odds[i] != odds:  # Over another uniform, the odds stay the same for many rows.
                odds, excess = self.odds[i], self.odds[i] - log_length
                if excess > 40.0:
                    gain = excess
                else:
                    gain = log(1.0 + self.ratios[i] * inverse) if log_length > -100.0 else log1p(exp(excess))
            self.sums[i + 1] = self.sums[i] + gain * (self.counts[i + 1] - self.counts[i])

    cdef int explore(self, double low, double high, double price) except -1 nogil:
        """Improve `best` with the intervals whose log lengths are from `low` to `high`.

        The range with the highest bound is halved, until none can beat `best`.
        """
        cdef Py_ssize_t count = 1, top, i
        cdef Range chosen
        cdef double middle
        self.ranges[0] = Range(low, high, self.bound(low, high, price))
        while count:
            top = 0
            for i in range(count):
                if self.ranges[i].bound > self.ranges[top].bound:
                    top = i
            chosen, count = self.ranges[top], count - 1
            self.ranges[top] = self.ranges[count]
            if not chosen.bound > self.best.gain + self.tolerance:
                break
            middle = 0.5 * (chosen.low + chosen.high)
            if chosen.high - chosen.low > 1e-13 * (1.0 + fabs(middle)) and count + 2 <= MOST_RANGES:
                self.ranges[count] = Range(chosen.low, middle, self.bound(chosen.low, middle, price))
                self.ranges[count + 1] = Range(middle, chosen.high, self.bound(middle, chosen.high, price))
                count += 2
        return 0

    cdef double bound(self, double low, double high, double price) except? -1 nogil:
        """The most that a range of lengths can gain. The window that gives it may improve `best`.

        At a price, an interval needs three rows and a width of their own.
        """
        cdef Py_ssize_t n = self.family.rows.n, i, last = -1
        cdef double length = exp(high), shortest = exp(self.least), bound = -INFINITY, gain, span
        cdef Interval found = Interval(0.0, 0.0, -1, -1, price)
        spend(&self.family.work_done, 50.0 * n)
        self.accumulate(low, 0, n - 1)
        for i in range(n):
            if self.centre < INFINITY:
                if self.centre - self.entries[i].key > 0.5 * length:
                    continue
                while last + 1 < n and self.entries[last + 1].key - self.centre <= 0.5 * length:
                    last += 1
            else:
                while last + 1 < n and self.entries[last + 1].key - self.entries[i].key <= length:
                    last += 1
            if last < i or price and (
                self.counts[last + 1] - self.counts[i] < 2.5
                or self.entries[last].key - self.entries[i].key < shortest
            ):
                continue
            gain = self.sums[last + 1] - self.sums[i] - price
            if gain > bound:
                bound, found.first, found.last = gain, i, last
        if not bound > self.best.gain:
            return bound
        span = self.entries[found.last].key - self.entries[found.first].key
        if self.centre < INFINITY:
            span = 2.0 * max(self.centre - self.entries[found.first].key, self.entries[found.last].key - self.centre)
        found.log_length = max(log(span), low) if span > 0.0 else low
        self.accumulate(found.log_length, found.first, found.last)
        found.gain = self.sums[found.last + 1] - price
        if found.gain > self.best.gain:
            self.best = found
        return bound
