"""Bounds on the components' scales, without which a mixture's likelihood has no maximum."""

from dataclasses import dataclass

from wilks._arguments import real_number


@dataclass(frozen=True, slots=True)
class SizeFloor:
    """The default: a component of m rows has covariance at least exp(-m^(2/3)) times the pooled.

    The floor does not depend on the data's units, and gives way to evidence: a component of more
    than d + 1.5 rows may go under it if that gains (d + 1) log(n) / 2 in log-likelihood.
    """


@dataclass(frozen=True, slots=True)
class Floor:
    """Every standard deviation, in every direction, is at least `scale`."""

    scale: float

    def __post_init__(self) -> None:
        real_number("Floor's scale", self.scale, 1e-60, 1e60)


@dataclass(frozen=True, slots=True)
class Ratio:
    """The smallest standard deviation is at least `c` times the largest (Hathaway, 1985).

    With several columns this spans all components and all directions, so the columns should
    share their units.
    """

    c: float

    def __post_init__(self) -> None:
        real_number("Ratio's c (the smallest scale over the largest)", self.c, 1e-30, 1.0)


@dataclass(frozen=True, slots=True)
class ShrinkingFloor:
    """Every scale is at least exp(-n^exponent), for n rows (Tanaka and Takemura, 2005, 2006).

    The estimate is then consistent, though in small samples it is a spike on one row.
    """

    exponent: float

    def __post_init__(self) -> None:
        real_number("ShrinkingFloor's exponent", self.exponent, 1e-9, 1 - 1e-9)


Constraint = SizeFloor | Floor | Ratio | ShrinkingFloor
