from wilks.mixture.blocks.univariate._steps cimport Normaliser
from wilks.mixture.core._family cimport Family
from wilks.mixture.core._membership cimport Membership
from wilks.mixture.core._rows cimport RowSpan


cdef struct Factor:
    void* family
    Py_ssize_t offset, record  # of its own record, within the product's
    Py_ssize_t* columns
    RowSpan rows
    bint masked  # whether its one column's gaps must be hidden from it
    double* present  # then one for each row that has a value; NULL if all have
    double* theta
    double* image


cdef class Product(Family):
    cdef readonly list families
    cdef Membership membership
    cdef Factor* factors
    cdef Py_ssize_t n_factors, pitch, room
    cdef Normaliser normalise
    cdef object storage
    cdef double* shares
    cdef double* spare
    cdef double* columns
    cdef double* tile

    cdef int joint_logs(
        self, const double* theta, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, Py_ssize_t pitch,
        double* out,
    ) except -1 nogil
    cdef void take_apart(self, const double* theta, Py_ssize_t k, bint reweigh) noexcept nogil
    cdef void put_together(self, Py_ssize_t k, bint from_images, double* out) noexcept nogil
