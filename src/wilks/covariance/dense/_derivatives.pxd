from wilks._compiled.arena cimport Arena
from wilks._structures.entries cimport Slopes
from wilks.covariance.dense._pattern cimport Pattern


cdef struct Cell:
    # One entry of a derivative's lower triangle, in a list of those of the same parameter.
    double value
    int i, j, following


cdef struct RankTwo:
    # A derivative of the form factor (u v' + v u'), with u and v named by their row of `vectors`.
    double factor
    int parameter, u, v


cdef class Derivatives:
    cdef Arena memory
    cdef Py_ssize_t count, stride, m, n_cells, n_rank_two, n_dense, n_vectors
    cdef double work_done
    cdef Cell* cells
    cdef int* heads
    cdef RankTwo* rank_two
    cdef int* dense
    cdef double* vectors
    cdef double* gram
    cdef double* squares
    cdef double* responses

    cdef void clear(self, Py_ssize_t m) noexcept nogil
    cdef double trace(self, Py_ssize_t parameter, const double* matrix) noexcept nogil
    cdef void expand(self, Py_ssize_t parameter, double* out) noexcept nogil
    cdef int add_expected(
        self, const Pattern* chain, const double* whitener, const double* precision,
        const double* worth, double* information,
    ) except -1 nogil
    cdef const double* sandwich(
        self, Py_ssize_t parameter, const Pattern* chain, const double* whitener,
        const double* precision, const double* worth,
    ) except NULL nogil
    cdef void find_rank_two(self, const double* whitener) noexcept nogil
    cdef int add_rank_two(
        self, const Pattern* chain, const double* worth, double* information
    ) except -1 nogil
    cdef int add_average(
        self, const Pattern* pattern, const double* whitener, const double* dual,
        double* information,
    ) except -1 nogil
    cdef int find_responses(
        self, const Pattern* pattern, const double* whitener, const double* dual
    ) except -1 nogil
    cdef int add_products(self, Py_ssize_t length, double* information) except -1 nogil


cdef inline void record(
    Derivatives derivatives, const Slopes* slopes, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Add the derivatives of entry (i, j), where j <= i."""
    cdef Py_ssize_t a
    for a in range(slopes.count):
        # Halving the diagonal lets every cell count as itself and its mirror image.
        derivatives.cells[derivatives.n_cells] = Cell(
            slopes.value[a] * (0.5 if i == j else 1.0), <int>i, <int>j,
            derivatives.heads[slopes.parameter[a]],
        )
        derivatives.heads[slopes.parameter[a]] = <int>derivatives.n_cells
        derivatives.n_cells += 1
