"""When each row was measured, and what a structure may assume about that."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Booleans, Floats, Integers
from wilks._design.labels import as_factor, is_factor, native, require_complete
from wilks._text import listed

# A trial may have a few late visits that one subject reached. More mean that times are personal.
_MOST_LONE_VISITS = 10
_LONGEST_EVEN_GAP = 1.15


@dataclass(frozen=True, slots=True, eq=False)
class Axis:
    """One time column: its distinct values in order, and each row's position among them."""

    name: Hashable
    labels: pd.Index
    times: Floats
    codes: Integers
    ordered: bool
    metric: bool

    @property
    def uneven(self) -> bool:
        """Whether the gaps between visits differ by more than months and years do."""
        gaps = np.diff(self.times)
        return len(gaps) > 0 and bool(gaps.max() > _LONGEST_EVEN_GAP * gaps.min())

    def require_order(self, structure: str) -> None:
        if not self.ordered:
            raise ValueError(
                f"{structure!r} depends on the order of the visits, but column {self.name!r} is "
                f"plain text ({listed(self.labels)}), whose order is unclear: V10 sorts before V2. "
                "Use numbers, dates, or pandas.Categorical(..., categories=[...], ordered=True)."
            )


def read_axis(column: pd.Series, kept: Booleans) -> Axis:
    """The visits of the `kept` rows.

    One that nobody attended keeps its gap, if another row or an ordered categorical names it.
    """
    name = column.name
    require_complete(column.isna().to_numpy() & kept, column, name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = column.cat.categories
        values = native(pd.Series(labels))
        if column.cat.ordered:
            metric = not is_factor(values) and values.is_monotonic_increasing
            times = _as_times(values) if metric else np.arange(len(labels), dtype=float)
            return Axis(
                name, labels, times, np.asarray(column.cat.codes, np.int64)[kept], True, metric
            )
        if not is_factor(values):
            kept, column = kept[column.notna()], column.dropna().astype(labels.dtype)
    column = native(column)
    if is_factor(column):
        factor = as_factor(column[kept], name)
        require_complete(factor.isna(), column[kept], name)
        times = np.arange(len(factor.categories), dtype=float)
        return Axis(name, factor.categories, times, factor.codes.astype(np.intp), False, False)
    numbers = _as_times(column)
    if not (timed := np.isfinite(numbers)).all():
        require_complete(kept & ~timed, column, name)
        column, numbers, kept = column[timed], numbers[timed], kept[timed]
    distinct, first, codes = np.unique(numbers, return_index=True, return_inverse=True)
    # Times that differ by rounding error, as 0.3 and 3 * 0.1 do, are one visit.
    new = np.append(True, np.diff(distinct) > 1e-14 * np.abs(distinct[1:]))
    labels = pd.Index(column.iloc[first[new]], name=name)
    return Axis(name, labels, distinct[new], (np.cumsum(new) - 1)[codes[kept]], True, True)


def _as_times(column: pd.Series) -> Floats:
    """Numbers as they are; dates and durations in days since the first."""
    dated = column.dtype.kind in "mM"
    numbers: Any = (column - column.min()) / pd.Timedelta(days=1) if dated else column
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


@dataclass(frozen=True, eq=False)
class Occasions:
    """No, one or two time columns. With two, the first varies slowest."""

    axes: Sequence[Axis]
    subjects: Integers
    longest: int  # the most rows of any subject

    @cached_property
    def codes(self) -> Integers:
        return np.ravel_multi_index(
            [a.codes for a in self.axes], [len(a.labels) for a in self.axes]
        )

    @property
    def labels(self) -> pd.Index:
        if len(self.axes) == 1:
            return self.axes[0].labels.rename(self.axes[0].name)
        return pd.MultiIndex.from_product(
            [a.labels for a in self.axes], names=[a.name for a in self.axes]
        )

    def label(self, occasion: int) -> str:
        """An occasion in words."""
        places = np.unravel_index(occasion, [len(axis.labels) for axis in self.axes])
        return ", ".join(
            f"{a.name} {a.labels[int(i)]}" for a, i in zip(self.axes, places, strict=True)
        )

    def require_shared(self, structure: str, *, variance_for_each: bool) -> None:
        """Refuse a parameter for each visit, or for each lag, where subjects share few visits."""
        rows = np.bincount(self.codes)
        lone, attended = np.count_nonzero(rows == 1), np.count_nonzero(rows)
        if 2 * lone > attended or (variance_for_each and lone > _MOST_LONE_VISITS):
            raise ValueError(
                f"{structure!r} has a parameter for each {'visit' if variance_for_each else 'lag'}"
                f", but {lone:,} of the {attended:,} visits have a single row. If subjects have "
                "their own times, use 'exponential' or random effects, or round the times to "
                "scheduled visits."
            )

    def count(self, structure: str) -> int:
        """The number of occasions, for a structure that needs to tell them apart."""
        if not self.axes:
            raise ValueError(
                f"{structure!r} needs to know each row's visit. Pass time, the column that says so."
            )
        return int(np.prod([len(axis.labels) for axis in self.axes]))

    def single(self, structure: str) -> Axis:
        """The one time column."""
        self.count(structure)
        if len(self.axes) > 1:
            raise ValueError(
                f"{structure!r} works along one time column, and there are two. Put it inside "
                "Kronecker or BlockDiagonal, or pass one column."
            )
        return self.axes[0]

    def factors(self, structure: str) -> tuple["Occasions", "Occasions"]:
        """Each of the two time columns by itself."""
        if len(self.axes) != 2:
            raise ValueError(
                f"{structure!r} needs two time columns, such as time=['site', 'visit']."
            )
        outer, inner = (Occasions([axis], self.subjects, len(axis.labels)) for axis in self.axes)
        return outer, inner

    def gaps(self, structure: str) -> tuple[float, float]:
        """The smallest and the median time between a subject's neighbouring rows."""
        axis = self.single(structure)
        axis.require_order(structure)
        if not axis.metric:
            raise ValueError(
                f"{structure!r} needs the actual times, but column {axis.name!r} holds labels. "
                "Use numbers or dates."
            )
        order = np.lexsort([axis.codes, self.subjects])
        gaps = np.diff(axis.times[axis.codes[order]])[np.diff(self.subjects[order]) == 0]
        gaps = gaps[gaps > 0] if gaps.any() else np.ones(1)
        return float(gaps.min()), float(np.median(gaps))
