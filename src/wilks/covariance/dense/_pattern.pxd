cdef struct Pattern:
    # `n` subjects with the same `m` rows and covariance. Rotated among themselves, they become
    # `with_x` pseudo-subjects that have a mean, and up to `m` more that are pure noise.
    Py_ssize_t m, n, with_x, stored
    Py_ssize_t row, x, y, square  # offsets into the arrays by row, of X, of y, and of (m, m) blocks
    # Dropout makes chains: a leader, then ever shorter patterns that are its first rows. They
    # share its whitener. This is the number of patterns in a leader's chain, and zero elsewhere.
    Py_ssize_t links
