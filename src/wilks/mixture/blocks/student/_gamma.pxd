from libc.math cimport log, log1p


cdef struct Ratio:
    double value, slope, curvature


cdef inline Ratio gamma_ratio(double df, double d) noexcept nogil:
    """log(Gamma((df + d) / 2) / Gamma(df / 2) / (df / 2)^(d / 2)), and its derivatives in df.

    By Stirling's series, in a form that stays accurate as df grows and all three vanish.
    """
    cdef double start = 0.5 * df, x = start, h = 0.5 * d, product = 1.0, low, high, growth
    cdef Ratio out = Ratio(0.0, 0.0, 0.0)
    while x < 8.0:
        low = 1.0 / (x * (x + h))
        product *= x * x * low
        out.slope += h * low
        out.curvature -= h * (2.0 * x + h) * low * low
        x += 1.0
    low, high, growth = 1.0 / x, 1.0 / (x + h), log1p(h / x)
    out.value = (x + h - 0.5) * growth - h + remainder(high) - remainder(low)
    if x > start:
        out.value += log(product) + h * log(x / start)
    out.slope += growth + 0.5 * h * low * high - h / start + remainder_slope(high) - remainder_slope(low)
    out.curvature += h / (start * start) - h * low * high * (1.0 + 0.5 * (low + high))
    out.curvature += remainder_curvature(high) - remainder_curvature(low)
    return Ratio(out.value, 0.5 * out.slope, 0.25 * out.curvature)


# What Stirling's formula leaves of log Gamma(1 / r).
cdef inline double remainder(double r) noexcept nogil:
    cdef double s = r * r
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s * (1.0 / 1188)))))


cdef inline double remainder_slope(double r) noexcept nogil:
    cdef double s = r * r
    return -s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s * (1.0 / 132)))))


cdef inline double remainder_curvature(double r) noexcept nogil:
    cdef double s = r * r
    return r * s * (1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30))))
