"""Student's distribution function as a polynomial, for any degrees of freedom m of 1 or more.

With x = 1 / (1 + w^2 / m) and z = |w| sqrt(x), the tail beyond w is x^(m / 2) K, where

    K is proportional to the integral over y > 0 of exp(-y) / sqrt(m (1 - x exp(-2 y / m)))

and is 1/2 at w = 0. With t = PIVOT / (PIVOT + z), K / t is smooth both in 1 / sqrt(m) and in
(1 - t) (1 + PIVOT / sqrt(m)), which run from 0 to 1. So one small table serves every component.
"""

import functools

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from wilks._arrays import Floats

PIVOT = 3.0
N_POWERS = 20
_N_DEGREES = 24
_LOG_STEP = 1e-4  # of the difference in log m


@functools.cache
def tail_table() -> Floats:
    """Shape (degrees, 2 * powers): K / t, and then the slope of log K in log m at fixed x.

    Rows are Chebyshev coefficients in 2 / sqrt(m) - 1. Columns are powers of the other variable,
    likewise stretched to run from -1 to 1.
    """
    across, along = chebyshev.chebpts1(_N_DEGREES), chebyshev.chebpts1(N_POWERS)
    root = 2.0 / (across[:, None] + 1.0)
    t = 1.0 - 0.5 * (along + 1.0) / (1.0 + PIVOT / root)
    m, sine = root**2, PIVOT * (1.0 / t - 1.0) / root
    above, below = (_factor(m * np.exp(step), sine) for step in (_LOG_STEP, -_LOG_STEP))
    values = np.hstack([_factor(m, sine) / t, np.log(above / below) / (2.0 * _LOG_STEP)])
    by_degree = chebyshev.chebfit(across, values, _N_DEGREES - 1).reshape(-1, N_POWERS)
    powers = np.linalg.solve(polynomial.polyvander(along, N_POWERS - 1), by_degree.T)
    return np.ascontiguousarray(powers.T.reshape(_N_DEGREES, -1))


def _factor(m: Floats, sine: Floats) -> Floats:
    """K where 1 - x = sine^2. The trapezoid rule in log y is exact to rounding."""
    y = np.exp(np.arange(-70.0, 4.0, 0.25))
    weights, rise = y * np.exp(-y), -np.expm1(-2.0 * y / m[..., None])
    square = sine[..., None] ** 2
    return np.asarray(
        0.5 * ((square + (1.0 - square) * rise) ** -0.5 @ weights) / (rise**-0.5 @ weights)
    )
