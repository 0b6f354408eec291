"""The Gaussian likelihood, full or restricted, as the optimiser sees either engine's."""

from libc.math cimport INFINITY, M_PI, log

import numpy as np

from wilks._compiled.linalg cimport copy, dot, log_determinant, multiply, whiten_any


cdef class Objective:
    """Of `size` covariance parameters, with `p` coefficients of the mean profiled out."""

    def __init__(self, Py_ssize_t size, Py_ssize_t p, bint restricted):
        self.size, self.p, self.restricted, self.memory = size, p, restricted, Arena()
        self.gram, self.root = self.memory.take(p * p), self.memory.take(p * p)
        self.beta, self.vector = self.memory.take(p), self.memory.take(p)

    cdef double deviance(self, const double* theta) except? -1 nogil:
        """-2 log-likelihood, or infinity where a covariance is not positive definite."""
        raise NotImplementedError

    cdef int differentiate(
        self, const double* theta, double* gradient, double* information
    ) except -1 nogil:
        """After `deviance`: its gradient and, unless NULL, an approximation to its Hessian."""
        raise NotImplementedError

    cdef bint interpolates(self) except -1 nogil:
        """After `deviance`: whether a covariance is near singular only to fit a few rows exactly."""
        return False

    cdef double profile(self) noexcept nogil:
        """Turn X' V^-1 y in `beta` into the estimate. Returns what the mean adds to the deviance."""
        cdef Py_ssize_t p = self.p
        if not whiten_any(self.gram, p, 1e-15, self.root):
            return INFINITY
        multiply(self.root, False, self.beta, False, p, p, 1, 1.0, False, self.vector)
        multiply(self.root, True, self.vector, False, p, p, 1, 1.0, False, self.beta)
        return (
            (self.n_rows - self.restricted * p) * log(2.0 * M_PI)
            - dot(self.vector, self.vector, p)
            + (log_determinant(self.root, p) if self.restricted else 0.0)
        )

    def evaluate(self, const double[::1] theta, bint gradient=False, bint information=False):
        """The deviance, beta, its covariance, and if asked the gradient and information.

        Only the deviance is valid if that is infinite.
        """
        cdef Py_ssize_t p = self.p
        slope, curvature = np.zeros(self.size), np.zeros((self.size, self.size if information else 1))
        beta, root = np.zeros(p + 1), np.zeros(p * p + 1)
        cdef double[::1] slope_view = slope, beta_view = beta, root_view = root
        cdef double[:, ::1] curvature_view = curvature
        cdef double deviance
        with nogil:
            deviance = self.deviance(&theta[0])
            if deviance < INFINITY and (gradient or information):
                self.differentiate(
                    &theta[0], &slope_view[0], &curvature_view[0, 0] if information else NULL
                )
        copy(self.beta, p, &beta_view[0])
        copy(self.root, p * p, &root_view[0])
        root = root[:p * p].reshape(p, p)
        return deviance, beta[:p], root.T @ root, slope, curvature
