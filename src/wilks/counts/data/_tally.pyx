"""The sums of a dense piece of the counts, in one pass."""

from libc.math cimport NAN, log

import numpy as np

# A product of counts is kept in this range, so that one logarithm serves many.
cdef double SMALLEST = 1e-100, LARGEST = 1e100
cdef double WHOLE = 2.0**53  # Every double from here on is whole.


def tally(const double[:, ::1] y):
    """Sums by gene, totals by sample, the largest count, and whether any count is fractional.

    A gene has its total, its number of positive counts, and the sum of their logs. The largest
    count is NaN if any is negative or NaN.
    """
    gene_sums, sample_sums = np.empty((3, y.shape[0])), np.zeros(y.shape[1])
    cdef double[:, ::1] by_gene = gene_sums
    cdef double[::1] by_sample = sample_sums
    cdef Py_ssize_t gene, i, zeros
    cdef double count, total, logs, product, largest = 0.0
    cdef bint fractional = False, valid = True
    with nogil:
        for gene in range(y.shape[0]):
            total, logs, product, zeros = 0.0, 0.0, 1.0, 0
            for i in range(y.shape[1]):
                count = y[gene, i]
                if not count >= 0.0:
                    valid = False
                total += count
                by_sample[i] += count
                largest = max(largest, count)
                if 0.0 <= count < WHOLE and <double><long long>count != count:
                    fractional = True
                    if count < SMALLEST:
                        logs += log(count)
                        continue
                zeros += count == 0.0
                product *= count + (count == 0.0)
                if not SMALLEST < product < LARGEST:
                    logs, product = logs + log(product), 1.0
            by_gene[0, gene], by_gene[1, gene] = total, y.shape[1] - zeros
            by_gene[2, gene] = logs + log(product)
    return gene_sums, sample_sums, largest if valid else NAN, fractional
