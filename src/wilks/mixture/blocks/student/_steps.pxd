from wilks.mixture.blocks.gaussian._steps cimport Gaussian
from wilks.mixture.blocks.student._newton cimport Newton
from wilks.mixture.core._family cimport TILE, Family

# What the kernels read of a component, beyond its record.
cpdef enum Law:
    CONSTANT  # log(weight * density) at the location, less any log T(0)
    DF
    TOTAL_DF  # m: df plus the number of columns that the rows have
    SLOPE  # of CONSTANT in df
    CURVATURE
    PEAK  # the density of Student's t on m degrees of freedom, at zero
    POWERS  # the polynomials of `_tail`

# What they keep of a tile's rows for each component. With l a row's log-density:
cpdef enum Term:
    INVERSE = 0  # 1 / (df + Q)
    LOG = TILE  # log(1 + Q / df), less twice the slope of log T in df
    PULL = 2 * TILE  # -2 dl/dQ, the row's expected precision
    PUSH = 3 * TILE  # dl/da
    BEND = 4 * TILE  # -d2l/da2, raised where T's heavy tail would make it small or negative
    N_TERMS = 5 * TILE

cpdef enum Option:
    SKEWED = 8

ctypedef void (*Columns)(
    const double* x, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t d, const double* location,
    const double* weights, Py_ssize_t options, double* out, double* scratch,
) noexcept nogil
ctypedef void (*Densities)(const double* law, Py_ssize_t size, double* terms, double* out) noexcept nogil
ctypedef double (*Normalise)(
    double* logs, Py_ssize_t pitch, Py_ssize_t k, Py_ssize_t n, const double* frequency, Py_ssize_t options
) noexcept nogil
ctypedef void (*Weigh)(
    const double* law, Py_ssize_t size, double* terms, const double* shares, double* sums
) noexcept nogil


cdef struct Kernels:
    Columns distances
    Densities densities
    Normalise normalise
    Weigh weigh
    Columns moments


cdef class Student(Family):
    cdef readonly Gaussian normal
    cdef Newton newton
    cdef Kernels kernels
    cdef const double[:, ::1] table
    cdef bint skewed, only_squares
    cdef Py_ssize_t shift  # from a Gaussian's record to the same entries in ours
    cdef Py_ssize_t law_size, run_size
    cdef double least_tail, most_tail
    cdef double* inner  # k Gaussian records
    cdef double* image
    cdef double* shapes  # the next tails and slants
    cdef double* vector
    cdef double* scatter

    cdef Py_ssize_t extra_scratch(self)
    cdef double sweep_run(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t seen,
        Py_ssize_t options, double* sums, double* scratch,
    ) noexcept nogil
    cdef void describe(self, const double* component, Py_ssize_t seen, double* law) noexcept nogil
    cdef void take_apart(self, const double* theta, Py_ssize_t k, double* out) noexcept nogil
    cdef void put_together(self, const double* normals, Py_ssize_t k, double* out) noexcept nogil
    cdef void limit(self, double* theta, Py_ssize_t k) noexcept nogil
    cdef double lean(self, const double* component, double* out) noexcept nogil
    cdef double first_mean(self, const double* component) noexcept nogil
    cdef int step(self, const double* component, Py_ssize_t j, double* shape) except -1 nogil
    cdef double step_tail(self, const double* normal, const double* sums, double* tail) noexcept nogil
