from libc.math cimport exp, pow

from wilks._compiled.arena cimport Arena
from wilks._compiled.linalg cimport add_scaled
from wilks._compiled.streams cimport Stream
from wilks.mixture.core._rows cimport RowSpan

# A mixture's parameters, "theta", are one record of doubles for each component. A record starts
# with COST, FLAGS and WEIGHT. The family's other free parameters follow, then what it derives.
cpdef enum Constant:
    COST = 0  # penalty and price: the objective is the log-likelihood less every COST
    FLAGS = 1
    WEIGHT = 2
    TILE = 256
    # The bits of a kernel's `options`:
    WEIGHTED = 1
    PER_ROW = 2
    DIAGONAL = 4

cpdef enum Flag:
    ON_SIZE_FLOOR = 1
    ON_SCALE_FLOOR = 2
    ON_RATIO = 4
    WAIVED = 8  # under the size floor, at a price
    COLLAPSED = 16  # shrank onto repeated values, and may not go under the floor again
    SINGULAR = 32  # held up by nothing but rounding error
    UNSEEN = 64  # shrank in a direction that too few rows observe, and now has a higher floor

cdef enum Scan:
    SUM_ROWS
    FIND_WORST_ROW

ctypedef double (*Sweep)(
    const double* x, Py_ssize_t stride, const double* frequency, Py_ssize_t n, Py_ssize_t d,
    Py_ssize_t k, const double* theta, Py_ssize_t record, double* sums, double* scratch,
    Py_ssize_t options,
) noexcept nogil


cdef inline bint flagged(const double* component, int flag) noexcept nogil:
    return <int>component[<int>FLAGS] & flag


cdef inline void raise_flag(double* component, int flag) noexcept nogil:
    component[<int>FLAGS] = <int>component[<int>FLAGS] | flag


cdef inline double size_factor(double rows) noexcept nogil:
    """The size floor over the pooled variance. Any lower could not be told from rounding error."""
    return max(exp(-pow(rows, 2.0 / 3.0)), 1e-12)


cdef inline double sum_shares(const double* shares, Py_ssize_t n) noexcept nogil:
    """Eight sums at once. The E-step leaves zeros up to a multiple of eight rows."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t row
    for row in range(0, n, 8):
        add_scaled(shares + row, 1.0, 8, sums)
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]


cdef struct Label:
    # Rows with the same edition are the same. Slot 0 is for all rows, and the rest for neighbourhoods.
    Py_ssize_t edition, slot


cdef enum Care:
    EXACT
    CLOSE  # long data may be condensed
    ROUGH  # and single precision will do


cdef class Family


cdef class Shortcut:
    cdef Care care
    cdef bint has_condensed  # whether a pass has, since this was last cleared

    cdef double expect(self, Family family, const double* theta, Py_ssize_t k) except? -1 nogil


cdef class Family:
    cdef Arena memory
    cdef RowSpan rows
    cdef public Shortcut shortcut
    cdef Label label
    cdef Py_ssize_t n_editions
    cdef readonly Py_ssize_t d, capacity, record
    cdef readonly Py_ssize_t n_free
    cdef Py_ssize_t n_sums, kernel_offset, options, scratch_size
    cdef Sweep kernel
    cdef double* sums
    cdef double* scratch
    cdef double* partial_sums
    cdef Py_ssize_t partial_room
    cdef object workers
    cdef bint threaded
    cdef bint separable  # whether some components can be fitted while the others are held
    cdef bint incomplete  # whether its components are Gaussian and the rows have gaps
    cdef double work_done

    cdef int allocate(self, size_t kernel, Py_ssize_t extra_scratch, workers) except -1
    cdef int load(self, RowSpan rows) except -1 nogil
    cdef Label new_label(self, Py_ssize_t slot) noexcept nogil
    cdef int look_at(self, RowSpan rows) except -1 nogil
    cdef double sweep(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count,
        Py_ssize_t options, double* sums, double* scratch,
    ) except? -1 nogil
    cdef double expect(self, const double* theta, Py_ssize_t k) except? -1 nogil
    cdef double sum_rows(self, const double* theta, Py_ssize_t k) except? -1 nogil
    cdef Py_ssize_t worst_row(self, const double* theta, Py_ssize_t k) except -1 nogil
    cdef Py_ssize_t run_chunks(self, Scan scan, const double* theta, Py_ssize_t k) except -1 nogil
    cdef int run_share(
        self, Scan scan, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t step,
        double* scratch,
    ) except -1 nogil
    cdef const double* log_densities(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first
    ) except NULL nogil

    cdef int add_logs(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, Py_ssize_t pitch,
        double* out,
    ) except -1 nogil
    cdef int absorb(
        self, const double* theta, Py_ssize_t k, const double* shares, Py_ssize_t pitch
    ) except -1 nogil

    cdef bint constrained(self, const double* theta, Py_ssize_t k) noexcept nogil

    cdef void start(self, double* out) noexcept nogil
    cdef bint maximize(self, const double* theta, Py_ssize_t k, double* out) except -1 nogil
    cdef int conform(self, double* theta, Py_ssize_t k) except -1 nogil
    cdef bint prepare(self, double* theta, Py_ssize_t k) except -1 nogil
    cdef int admit(self, double* theta, Py_ssize_t k) except -1 nogil
    cdef void metric(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil
    cdef bint precedes(self, const double* a, const double* b) noexcept nogil
    cdef void hold(self, const double* theta, Py_ssize_t k, const char* moving) noexcept nogil
    cdef bint anchor(self, const double* theta, Py_ssize_t k) noexcept nogil
    cdef int draw(
        self, const double* component, Stream* stream, RowSpan* out, Py_ssize_t first,
        Py_ssize_t count,
    ) except -1 nogil


cdef class Starts:
    cdef Py_ssize_t n_rounds  # of retries, while they help
    cdef Py_ssize_t extra_passes  # before a start is first judged
    cdef Py_ssize_t parent  # the one component that the latest proposal stays within, or -1

    cdef int survey(self, const double* base, Py_ssize_t k) except -1 nogil
    cdef bint propose(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil
    cdef bint rescue(
        self, const double* base, Py_ssize_t k, Py_ssize_t index, double* out
    ) except -1 nogil
    cdef bint retry(self, double* theta, Py_ssize_t k, Py_ssize_t j) except -1 nogil
