"""The limits of a fit's columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.mixture.core._rows import MISSING

Pair = tuple[float | None, float | None]

OPEN = (-np.inf, np.inf)
# A value this near a limit, in proportion, is at it: single precision may have moved it so far.
_ROUNDING_ERROR = 2e-7
# But never one that is further from it than this many of the column's spreads.
_MOST_ERROR_IN_SPREADS = 1e-4


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Limits:
    """For each column, in the caller's units. An open end is infinite."""

    ends: Floats  # (d, 2): the values that are recorded
    cuts: Floats  # (d, 2): they stand for anything beyond these, which differ if data are rounded
    spreads: Floats  # (d)
    order: Integers  # in which several limits in one row are taken: the least often reached first

    @classmethod
    def open(cls, d: int) -> "Limits":
        """Ends that no value reaches."""
        ends = np.tile(OPEN, (d, 1))
        return cls(ends=ends, cuts=ends, spreads=np.ones(d), order=np.arange(d))

    @property
    def pairs(self) -> list[Pair]:
        """Each column's, as `bounds` takes them."""
        return [
            (None if low == -np.inf else low, None if high == np.inf else high)
            for low, high in self.ends.tolist()
        ]

    def of_columns(self, columns: Sequence[int]) -> "Limits | None":
        """Those of some columns, if they have any."""
        own = list(columns)
        if np.isinf(self.ends[own]).all():
            return None
        return Limits(
            ends=self.ends[own],
            cuts=self.cuts[own],
            spreads=self.spreads[own],
            order=np.argsort(np.argsort(self.order)[own]),
        )

    def describe(self, names: Sequence[Hashable]) -> str:
        """A line of a summary."""
        each = (
            " and ".join(
                f"{name} {side} {end:.6g}"
                for side, end in zip(("<=", ">="), pair, strict=True)
                if end is not None
            )
            for name, pair in zip(names, self.pairs, strict=True)
        )
        return "censored at limits: " + "; ".join(filter(None, each))


def clip(columns: Floats, ends: Floats, spreads: Floats) -> int:
    """Move values (d, n) that are at or beyond the ends onto them; count those clearly beyond."""
    n_beyond = 0
    for c, side in np.argwhere(np.isfinite(ends)):
        column, end = columns[c], ends[c, side]
        error = min(_ROUNDING_ERROR * abs(end), _MOST_ERROR_IN_SPREADS * spreads[c])
        beyond = np.where(column == MISSING, -np.inf, column - end) if side else end - column
        n_beyond += int(np.count_nonzero(beyond > error))
        column[beyond >= -error] = end
    return n_beyond
