from wilks.covariance.dense._likelihood cimport Likelihood
from wilks.covariance.dense._serial cimport Serial
from wilks.covariance.fitting._objective cimport Objective


cdef class Markov(Objective):
    cdef Serial serial
    cdef Likelihood source
    cdef double* theta
    # The mean's columns and then the response, whitened, each laid out as the source's y.
    cdef double* white
    cdef double* pulls
    cdef double* products
