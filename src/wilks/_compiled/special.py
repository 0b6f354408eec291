"""Special functions on `Lanes`, accurate to a few units in the last place."""

import math
from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import (
    add_bits,
    anywhere,
    minimum,
    shift_bits,
    sqrt,
    subtract_bits,
    where,
)

LOG_2 = math.log(2.0)
LOG2_E = 1.0 / LOG_2

# Adding this rounds to an integer and leaves that integer in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_TWO_52 = 2.0**52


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
def exp(x: Any) -> Any:
    """e^x for x <= 690, and zero below e^-346."""
    return exp2(x * LOG2_E)


@jit(inline=True)
def log_ratio(a: Any, b: Any, difference: Any) -> Any:
    """log(a / b) for positive a and b, in one division.

    It keeps its relative accuracy as a / b nears one, given an accurate `difference` a - b.
    """
    exponent, s = split_ratio(a, b, difference)
    return exponent * LOG_2 + twice_atanh(s)


@jit(inline=True)
def split_ratio(a: Any, b: Any, difference: Any) -> tuple[Any, Any]:
    """The exponent and s for which a / b = 2^exponent (1 + s) / (1 - s), with |s| <= 0.2."""
    # A double's bits are nearly its logarithm. So a / b = 2^exponent m with |log2 m| < 0.59.
    biased = shift_bits(add_bits(subtract_bits(a, b), 1.5), -52)
    exponent, power = add_bits(biased, _TWO_52) - (_TWO_52 + 1023.0), shift_bits(biased, 52)
    return exponent, where(exponent == 0.0, difference, a - b * power) / (a + b * power)


@jit(inline=True)
def twice_atanh(s: Any) -> Any:
    """log((1 + s) / (1 - s)), for |s| <= 0.2."""
    # p is a Chebyshev fit of (2 atanh(s) / s - 2) / z on [0, 0.0405].
    z = s * s
    p = (0.13629110721861268 * z + 0.13207080082069364) * z + 0.1538900212516573
    p = (p * z + 0.18181734246400322) * z + 0.2222222309164114
    p = ((p * z + 0.2857142856701462) * z + 0.40000000000008523) * z + 0.6666666666666666
    return (p * z + 2.0) * s


@jit(inline=True)
def log(x: Any) -> Any:
    """The natural logarithm, for x from 1e-307 to 1e307."""
    # As `log_ratio`, but the power of two is itself the scaled denominator.
    biased = shift_bits(add_bits(subtract_bits(x, 1.0), 1.5), -52)
    power = shift_bits(biased, 52)
    exponent = add_bits(biased, _TWO_52) - (_TWO_52 + 1023.0)
    return exponent * LOG_2 + twice_atanh((x - power) / (x + power))


@jit(inline=True)
def log1p(x: Any) -> Any:
    """log(1 + x)."""
    return log_ratio(1.0 + x, 1.0, x)


@jit(inline=True)
def stirling_error(x: Any) -> Any:
    """log x! - log(sqrt(2 pi x) (x / e)^x), for x from 1e-30 to 1e50, to about 1e-13."""
    small = x < 1.0
    shifted = where(small, x + 1.0, x)
    error = stirling_error_from_one(shifted)
    if anywhere(small):
        # From x! = (x + 1)! / (x + 1).
        error += where(small, (x + 0.5) * log_ratio(shifted, x, 1.0) - 1.0, 0.0)
    return error


@jit(inline=True)
def stirling_error_from_one(x: Any) -> Any:
    """`stirling_error` for x >= 1, by a near-minimax rational fit."""
    above = (x * (1 / 12) + 0.21325788173012813) * x + 0.3162408261781666
    above = (above * x + 0.2123704914156655) * x + 0.06676208343583784
    below = ((x + 2.559094583641791) * x + 3.828223091174132) * x
    below = ((below + 2.6337523976983563) * x + 0.9191897568935185) * x
    return (above * x + 0.0011884286921556384) / ((below + 0.07795980188412781) * x)


@jit(inline=True)
def _scaled_erfc(t: Any) -> Any:
    """A Chebyshev fit of exp(z^2) erfc(z) / t in t = 3 / (3 + z), on [0.1, 1]."""
    s = t * t
    even = (-0.0094473036971088 * s - 0.035968544936109265) * s + 0.13850928552334338
    even = ((even * s + 0.12642330978099595) * s + 0.1334988241066055) * s + 0.17772333534073936
    odd = (0.04061071843732895 * s - 0.07224418438554613) * s - 0.0974846891055
    odd = ((odd * s + 0.0665865454978962) * s + 0.15567247472611837) * s + 0.1880568757723658
    return odd * t + (even * s + 0.18806335283766587)


@jit(inline=True)
def chi_square_tail(x: Any, df: int) -> Any:
    """P(X > x) on `df` degrees of freedom, for x >= 0, to about 1e-9 relative, down to 1e-300.

    The finite sums of Abramowitz and Stegun, 26.4.4 and 26.4.5, with erfc for odd `df`.
    """
    # exp(-x / 2) goes in as two factors, so that neither it nor the sum leaves the range.
    root = exp(-0.25 * x)
    x = minimum(x, 1400.0)
    term, tail = root, 0.0 * root
    if df % 2:
        z = sqrt(0.5 * x)
        t = 3.0 / (3.0 + z)
        term, tail = root * z * (2.0 / math.sqrt(math.pi)), root * t * _scaled_erfc(t)
    for degrees in range(2 + df % 2, df + 1, 2):
        tail += term
        term *= x * (1.0 / degrees)
    return tail * root
