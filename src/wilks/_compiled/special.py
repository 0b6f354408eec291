"""Special functions on `Lanes`, accurate to a few units in the last place."""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import add_bits, shift_bits, where

LOG_2 = math.log(2.0)
LOG2_E = 1.0 / LOG_2

# Adding this rounds to an integer and leaves that integer in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_TWO_52 = 2.0**52
_SQRT_2 = math.sqrt(2.0)


@jit(inline=True)
def exp2(x: Any) -> Any:
    """2^x for x <= 1000. Zero below 2^-500, so that products never turn subnormal and slow."""
    rounded = x + _ROUNDER
    r = x - (rounded - _ROUNDER)
    # A Chebyshev fit of (2^r - 1) / r on [-1/2, 1/2].
    # Odd and even powers go separately, which halves the chain of dependent steps.
    s = r * r
    odd = (7.070977866508138e-09 * s + 1.3215451633221434e-06) * s + 0.00015403530424776529
    odd = (odd * s + 0.009618129107618665) * s + 0.24022650695910075
    even = (1.0205905413765595e-07 * s + 1.5252672924850737e-05) * s + 0.0013333558200794592
    even = (even * s + 0.05550410866465167) * s + 0.6931471805599462
    p = odd * r + even
    return where(x < -500.0, 0.0, add_bits(p * r + 1.0, shift_bits(rounded, 52)))


@jit(inline=True)
def log(x: Any) -> Any:
    """The natural logarithm of positive, normal numbers below 1e308."""
    # x = 2^exponent * m with m in [1/sqrt(2), sqrt(2)), and log m = 2 atanh(s).
    exponent = add_bits(shift_bits(x * _SQRT_2, -52), _TWO_52) - (_TWO_52 + 1023.0)
    m = add_bits(x, shift_bits(_ROUNDER - exponent, 52))
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    # A Chebyshev fit of (2 atanh(s) / s - 2) / z for z in [0, 0.0295].
    p = (0.14616576421644387 * z + 0.15331711346672997) * z + 0.18182889433757515
    p = (p * z + 0.22222211130560726) * z + 0.28571428626001427
    p = (p * z + 0.3999999999989945) * z + 0.666666666666667
    return exponent * LOG_2 + (p * z + 2.0) * s
