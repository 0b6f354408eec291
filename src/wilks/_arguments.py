"""Checks of the plain options that many functions take."""

import math
import numbers
from collections.abc import Iterable

import numpy as np

Seed = int | np.integer | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """`value` as an int within the limits. Floats such as 1e4 pass."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= float(value) <= most or not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, not {value}.")
    return int(float(value))


def real_number(name: str, value: object, least: float, most: float = math.inf) -> float:
    """`value` as a finite float within the limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (least <= float(value) <= most and math.isfinite(value)):
        limits = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a finite number {limits}, not {value}.")
    return float(value)


def choice(name: str, value: object, options: Iterable[str]) -> str:
    """The option that `value` spells, in any letter case."""
    options = list(options)
    for option in options:
        if isinstance(value, str) and value.strip().lower() == option.lower():
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def switch(name: str, value: object) -> bool | None:
    """True, False, or None for the default. Text such as "no" would pass for True."""
    if value is not None and not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise TypeError(f"{name} must be True, False or None, not {value!r}.")
    return None if value is None else bool(value)


def seed_from(rng: Seed | None) -> int:
    """The 64-bit key of a family of random streams.

    An integer is its own key, so that passing a result's `seed` as `rng` repeats the result.
    """
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**64:
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**64, dtype=np.uint64))
