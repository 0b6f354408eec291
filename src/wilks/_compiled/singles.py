"""The exponential and the logarithm on `Singles`, accurate to about 2e-7."""

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import add_bits, maximum, shift_bits, subtract_bits
from wilks._compiled.special import LOG_2

_TWO_23 = 2.0**23
# Adding this rounds to an integer and leaves that integer in the lowest bits.
_ROUNDER = 1.5 * _TWO_23
_ROOT_HALF = 0.5**0.5


@jit(inline=True)
def exp2_single(x: Any) -> Any:
    """2^x for x <= 120. No less than 2^-40, so that products never turn subnormal and slow."""
    x = maximum(x, -40.0)
    rounded = x + _ROUNDER
    r = x - (rounded - _ROUNDER)
    # A Chebyshev fit of (2^r - 1) / r on [-1/2, 1/2].
    p = ((0.00133813025 * r + 0.00966636852) * r + 0.0555038101) * r + 0.24022349
    return add_bits((p * r + 0.693147181) * r + 1.0, shift_bits(rounded, 23))


@jit(inline=True)
def log_single(x: Any) -> Any:
    """The natural logarithm, for x from 1 to 1e37."""
    exponent = shift_bits(subtract_bits(x, _ROOT_HALF), -23)
    mantissa = subtract_bits(x, shift_bits(exponent, 23))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    # log m = 2 atanh(s), and this is a Chebyshev fit of (2 atanh(s) / s - 2) / z.
    z = s * s
    p = (0.295800461 * z + 0.399887784) * z + 0.66666685
    return (add_bits(exponent, _TWO_23) - _TWO_23) * LOG_2 + (p * z + 2.0) * s
