from wilks._compiled.arena cimport Arena
from wilks.mixture.core._rows cimport RowSpan

cdef enum:
    N_CELLS = 256


cdef struct Condensed:
    Py_ssize_t edition  # of the rows that it was made from
    bint usable
    RowSpan rows
    double low, cells_per_unit
    double widths[N_CELLS]  # of the bin that holds each cell, or zero where its nodes are exact


cdef class Nodes:
    cdef Arena memory
    cdef Condensed* slots
    cdef double[2] ends
    cdef double[N_CELLS][5] cells

    cdef void condense(self, const RowSpan* rows, Condensed* out) noexcept nogil


cdef inline double width_at(const Condensed* nodes, double x) noexcept nogil:
    cdef double place = (x - nodes.low) * nodes.cells_per_unit
    return nodes.widths[<Py_ssize_t>place] if 0.0 <= place < <double>N_CELLS else 0.0


cdef inline bint resolves(const Condensed* nodes, double mean, double sd) noexcept nogil:
    """Whether the bins are narrow beside a component, at its centre and on its flanks."""
    cdef double flanks = max(width_at(nodes, mean - 2.0 * sd), width_at(nodes, mean + 2.0 * sd))
    return max(width_at(nodes, mean), 0.7 * flanks) < 0.7 * sd
