# Gaussian mixtures for other packages' Cython code. `fitter` is a GaussianFitter's address.
# Arrays are row-major: x (n, d), weights (k), means (k, d) and covariances (k, d, d).

# Fit, fill in the parameters, and return the log-likelihood; NaN if the rows cannot be fitted.
cdef double fit(
    void* fitter, const double* x, Py_ssize_t n, double* weights, double* means, double* covariances
) noexcept nogil

# Write each row's log-density to `out` and return their sum; NaN if the arguments are invalid.
cdef double logpdf(
    void* fitter, const double* x, Py_ssize_t n, const double* weights, const double* means,
    const double* covariances, double* out,
) noexcept nogil

# The fitter's d if `which` is zero, else its k.
cdef Py_ssize_t size_of(void* fitter, Py_ssize_t which) noexcept nogil
