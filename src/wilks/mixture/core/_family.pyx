"""What EM, the search and the bootstrap need from a kind of component.

`Family` runs the E-step, which is the same for all. A subclass supplies a Numba kernel and
the methods from `start` on. An instance holds workspace, so each thread needs its own.
"""

from libc.math cimport INFINITY, NAN, isnan, log
from libc.string cimport memset

import numpy as np

from wilks._compiled.interrupts cimport spend
from wilks._compiled.linalg cimport add_scaled, copy
from wilks.mixture.core._rows cimport Rows

cdef enum:
    FEWEST_ROWS_IN_CHUNK = 2560
    MOST_CHUNKS = 128
    # Work is counted in products of one row, component and sum: roughly 0.1 ns each.
    WORK_WORTH_THREADS = 4_000_000
    MOST_WORK_UNINTERRUPTED = 1_000_000_000


cdef inline double work_of(Family family, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    # The constants stand for the exponential and the M-step.
    return <double>(n + 256 + 16 * family.d) * k * (family.n_sums + 4)


cdef inline Py_ssize_t chunk_size(Py_ssize_t n) noexcept nogil:
    return max(<Py_ssize_t>FEWEST_ROWS_IN_CHUNK, (n // (MOST_CHUNKS * TILE) + 1) * TILE)


cdef inline Py_ssize_t piece_size(Family family, Py_ssize_t k) noexcept nogil:
    """The most rows to sweep without looking for an interrupt."""
    return (MOST_WORK_UNINTERRUPTED // (k * (family.n_sums + 4) * TILE) + 1) * TILE


cdef class Shortcut:
    """A faster E-step that keeps something of the rows between passes."""

    cdef double expect(self, Family family, const double* theta, Py_ssize_t k) except? -1 nogil:
        """As the family's own; or NaN, which leaves this pass to that."""
        return NAN


cdef class Family:
    cdef int allocate(self, size_t kernel, Py_ssize_t extra_scratch, workers) except -1:
        """For a subclass to call once it has set the sizes."""
        self.memory = Arena()
        self.kernel = <Sweep>kernel
        self.workers = workers
        self.threaded = workers is not None and workers.count > 1
        self.scratch_size = (self.capacity + 1) * TILE + extra_scratch
        self.scratch = self.memory.take(self.scratch_size + self.capacity * self.n_sums)
        self.sums = self.memory.take(self.capacity * self.n_sums)
        return 0

    cdef int load(self, RowSpan rows) except -1 nogil:
        """Work on these rows from now on."""
        self.rows, self.label = rows, self.new_label(0)
        return 0

    cdef Label new_label(self, Py_ssize_t slot) noexcept nogil:
        self.n_editions += 1
        return Label(self.n_editions, slot)

    cdef int look_at(self, RowSpan rows) except -1 nogil:
        """As much of `load` as it takes to evaluate these rows."""
        return Family.load(self, rows)

    def pack(self, weights, values, flags=0, logits=None):
        """Prepared parameters (k, record), from each component's weight and other free numbers.

        Only a product has `logits`.
        """
        theta = np.zeros((len(weights), self.record))
        theta[:, <int>FLAGS], theta[:, <int>WEIGHT] = flags, weights
        theta[:, WEIGHT + 1:WEIGHT + self.n_free] = values
        return theta

    def unpack(self, theta):
        """The reverse of `pack`."""
        values = theta[:, WEIGHT + 1:WEIGHT + self.n_free].copy()
        return theta[:, <int>WEIGHT].copy(), values, theta[:, <int>FLAGS].astype(np.int64), values[:, :0]

    def places(self, bint free):
        """The places in a record that are ever written; or only those of the free parameters."""
        return np.arange(WEIGHT, WEIGHT + self.n_free) if free else np.arange(self.record)

    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil:
        cdef const double* frequency = self.rows.frequency
        if frequency:
            frequency += first
            options |= WEIGHTED
        return self.kernel(
            self.rows.x + first, self.rows.stride, frequency, min(count, self.rows.n - first),
            self.d, k, theta + self.kernel_offset, self.record, sums, scratch,
            self.options | options,
        )

    cdef double expect(self, const double* theta, Py_ssize_t k) except? -1 nogil:
        """The E-step: fill `sums` and return the log-likelihood."""
        cdef double loglik = NAN if self.shortcut is None else self.shortcut.expect(self, theta, k)
        return self.sum_rows(theta, k) if isnan(loglik) else loglik

    cdef double sum_rows(self, const double* theta, Py_ssize_t k) except? -1 nogil:
        cdef Py_ssize_t count = k * self.n_sums, chunks, chunk
        if self.rows.n <= FEWEST_ROWS_IN_CHUNK and self.rows.n * count < MOST_WORK_UNINTERRUPTED:
            spend(&self.work_done, work_of(self, self.rows.n, k))
            return self.sweep(theta, k, 0, self.rows.n, 0, self.sums, self.scratch)
        chunks = self.run_chunks(SUM_ROWS, theta, k)
        for chunk in range(1, chunks):
            add_scaled(self.partial_sums + chunk * (count + 1), 1.0, count + 1, self.partial_sums)
        copy(self.partial_sums + 1, count, self.sums)
        return self.partial_sums[0]

    cdef Py_ssize_t worst_row(self, const double* theta, Py_ssize_t k) except -1 nogil:
        """The row of lowest density."""
        cdef Py_ssize_t chunks = self.run_chunks(FIND_WORST_ROW, theta, k), chunk
        cdef const double* worst = self.partial_sums
        for chunk in range(1, chunks):
            if self.partial_sums[2 * chunk] < worst[0]:
                worst = self.partial_sums + 2 * chunk
        return <Py_ssize_t>worst[1]

    cdef Py_ssize_t run_chunks(self, Scan scan, const double* theta, Py_ssize_t k) except -1 nogil:
        """Leave each chunk's result in `partial_sums`; return the number of chunks.

        The chunks depend on the number of rows alone, so threads change no bit.
        """
        cdef Py_ssize_t n = self.rows.n, chunks = (n - 1) // chunk_size(n) + 1
        if self.partial_room < chunks:
            with gil:
                self.partial_sums = self.memory.take(chunks * (self.capacity * self.n_sums + 1))
                self.partial_room = chunks
        if self.threaded and chunks > 1 and work_of(self, n, k) > <double>WORK_WORTH_THREADS:
            with gil:
                self._run_shares(scan, <size_t>theta, k, min(self.workers.count, chunks))
        else:
            self.run_share(scan, theta, k, 0, 1, self.scratch)
        spend(&self.work_done, work_of(self, n, k))
        return chunks

    def _run_shares(self, int scan, size_t theta, Py_ssize_t k, Py_ssize_t shares):
        def run(Py_ssize_t share):
            cdef Arena memory = Arena()
            cdef double* scratch = memory.take(self.scratch_size + k * self.n_sums)
            with nogil:
                self.run_share(<Scan>scan, <double*>theta, k, share, shares, scratch)

        self.workers.map(run, range(shares))

    cdef int run_share(
        self, Scan scan, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t step,
        double* scratch,
    ) except -1 nogil:
        """Do every `step`th chunk from `first`."""
        cdef Py_ssize_t n = self.rows.n, size = chunk_size(n), count = k * self.n_sums
        cdef Py_ssize_t chunk = first, piece = piece_size(self, k), row, stop, i, worst
        # Sums build up in private memory, since neighbouring chunks' results share cache lines.
        cdef double* sums = scratch + self.scratch_size
        cdef double* out
        cdef double work_done = 0.0, least
        while chunk * size < n:
            row = worst = chunk * size
            stop = min(row + size, n)
            if scan == SUM_ROWS:
                out = self.partial_sums + chunk * (count + 1)
                memset(out, 0, (count + 1) * sizeof(double))
                while row < stop:
                    out[0] += self.sweep(theta, k, row, min(piece, stop - row), 0, sums, scratch)
                    add_scaled(sums, 1.0, count, out + 1)
                    spend(&work_done, work_of(self, min(piece, size), k))
                    row += piece
            else:
                least = INFINITY
                while row < stop:
                    self.sweep(theta, k, row, TILE, PER_ROW, sums, scratch)
                    for i in range(min(<Py_ssize_t>TILE, n - row)):
                        if scratch[k * TILE + i] < least:
                            least, worst = scratch[k * TILE + i], row + i
                    spend(&work_done, work_of(self, TILE, k))
                    row += TILE
                self.partial_sums[2 * chunk], self.partial_sums[2 * chunk + 1] = least, worst
            chunk += step
        return 0

    cdef const double* log_densities(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first
    ) except NULL nogil:
        """The log-densities of the tile from row `first`. Its responsibilities are in `scratch`."""
        spend(&self.work_done, work_of(self, TILE, k))
        self.sweep(theta, k, first, TILE, PER_ROW, self.sums, self.scratch)
        return self.scratch + k * TILE

    def classify(self, Rows rows, const double[:, ::1] theta):
        """Each row's responsibilities (k, n), times its frequency, and its log-density (n)."""
        cdef Py_ssize_t k = theta.shape[0], first = 0, count, j
        result = np.empty((k + 1, rows.table.n))
        cdef double[:, ::1] out = result
        with nogil:
            self.look_at(rows.table)
            while first < self.rows.n:
                self.log_densities(&theta[0, 0], k, first)
                count = min(<Py_ssize_t>TILE, self.rows.n - first)
                for j in range(k + 1):
                    copy(self.scratch + j * TILE, count, &out[j, first])
                first += TILE
        return result[:k], result[k]

    cdef int add_logs(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, Py_ssize_t pitch,
        double* out,
    ) except -1 nogil:
        """As one block of a product: add component j's log-densities to out[j * pitch]."""
        cdef Py_ssize_t j, row, i
        cdef const double* logs
        cdef double log_weight
        for j in range(k):
            row, log_weight = 0, log(theta[j * self.record + WEIGHT])
            while row < count:
                logs = self.log_densities(theta + j * self.record, 1, first + row)
                for i in range(min(<Py_ssize_t>TILE, count - row)):
                    out[j * pitch + row + i] += logs[i] - log_weight
                row += TILE

    cdef int absorb(
        self, const double* theta, Py_ssize_t k, const double* shares, Py_ssize_t pitch
    ) except -1 nogil:
        """As one block of a product: get ready to `maximize`, from the rows' responsibilities."""
        cdef double* frequency = self.rows.frequency
        cdef Py_ssize_t j
        # Each component is alone among rows that count by their share in it.
        for j in range(k - 1, -1, -1):
            self.rows.frequency = <double*>shares + j * pitch
            self.expect(theta + j * self.record, 1)
            copy(self.sums, self.n_sums, self.sums + j * self.n_sums)
        self.rows.frequency = frequency

    cdef bint constrained(self, const double* theta, Py_ssize_t k) noexcept nogil:
        """Whether any component carries a flag."""
        cdef Py_ssize_t j
        for j in range(k):
            if theta[j * self.record + FLAGS]:
                return True
        return False

    cdef void start(self, double* out) noexcept nogil:
        """Write one component under which every row is possible."""

    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil:
        """The M-step from `sums`, within the constraints. True if it voids earlier iterates."""

    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil:
        """Move prepared parameters into the model and its constraints, and set their costs."""

    cdef bint prepare(self, double* theta, Py_ssize_t k) except -1 nogil:
        """Derive what the kernel reads from the free parameters. False if they are invalid."""

    cdef int admit(self, double* theta, Py_ssize_t k) except -1 nogil:
        """Prepare the start of a new run, mending it if need be, and forget earlier runs."""

    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil:
        """Write, at each free parameter's place, a rough Fisher information."""

    cdef bint precedes(self, const double* a, const double* b) noexcept nogil:
        """Whether component `a` comes before `b` in the canonical order."""

    cdef void hold(self, const double* theta, Py_ssize_t k, const char* moving) noexcept nogil:
        """From now on the constraints also count these components, except the `moving` ones."""

    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil:
        """Penalise departures from these components; k = 0 stops. False if there is no penalty."""

    cdef int draw(
        self, const double* component, Stream* stream, RowSpan* out, Py_ssize_t first,
        Py_ssize_t count,
    ) except -1 nogil:
        """Simulate `count` rows of one component into `out`, from row `first`."""


cdef class Starts:
    """Starting points with k + 1 components, made from a `base` fit with k.

    They may depend on the rows as a set, but not on their order: the data arrive sorted and
    the replicates do not, and both must be searched alike.
    """

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil:
        """Called once before `propose`."""

    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        """Write start number `index`, unprepared. False if there is none."""

    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil:
        """Like `propose`, for groups too small for it to hit. These see every row of long data."""

    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil:
        """Alter component j of a finished fit, if another run from there might do better."""
