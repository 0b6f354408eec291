"""The data of a fit: centred, reduced to distinct rows, and with their rounding known."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wilks._arguments import real_number
from wilks._arrays import Floats, Integers, frozen, padded_zeros, spread_picks
from wilks._text import counted
from wilks.mixture.core._rows import MISSING, Rows
from wilks.mixture.data._input import (
    LARGEST_VALUE,
    MOST_VALUES,
    Columns,
    label_columns,
    read_frequencies,
)
from wilks.mixture.data._rounding import Rounding, describe_coarseness, detect, tally

# Up to this many distinct rows are sorted and counted, so that neither their order nor the
# choice between repeats and frequencies changes one bit of a fit.
MOST_DISTINCT = 40_000
# Rounding is judged from this many rows. A grid that leaves no tie among them is harmless.
_MOST_SURVEYED = 100_000
# Sorting by more keys than this at once would keep an interrupt waiting.
_KEYS_PER_SORT = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """`n_rows` stored rows, which stand for `total` observations."""

    columns: Floats  # (d and any given columns such as trials, stride), less `centre`
    frequency: Floats | None
    n_rows: int
    total: float
    names: tuple[Hashable, ...] | None
    origin: Floats  # an observed value of each column, and so a point of its grid
    centre: Floats  # `origin`, or zeros
    spreads: Floats
    column_order: Integers  # by the shapes of their values, whatever their units and places
    rounding: tuple[Rounding, ...]
    incomplete: bool
    discrete: bool
    floored: bool
    notes: tuple[str, ...]

    @property
    def d(self) -> int:
        return len(self.centre)

    @property
    def steps(self) -> Floats:
        return np.array([rounding.step for rounding in self.rounding])

    @property
    def column_names(self) -> Sequence[Hashable]:
        return self.names or (["x"] if self.d == 1 else [f"x{c}" for c in range(self.d)])

    def uncentred(self, columns: Floats) -> Floats:
        """Columns (d, n), held as ours are, in the caller's units and with NaN for gaps."""
        return np.where(columns == MISSING, np.nan, columns + self.centre[:, None])

    def observed(self) -> tuple[Floats, Floats | None]:
        """The stored rows (n, d) in the caller's units, with NaN for gaps, and their counts."""
        counts = None if self.frequency is None else self.frequency[: self.n_rows]
        return self.uncentred(self.columns[: self.d, : self.n_rows]).T, counts

    def rough_mean(self, column: int) -> float:
        """For starting values. It is the same for frequencies as for repeated rows."""
        values, counts = self.columns[column, : self.n_rows], self.frequency
        if counts is None or self.n_rows <= MOST_DISTINCT:  # Then repeats were merged.
            return float(values.mean())
        return float(np.average(values, weights=counts[: self.n_rows]))

    def each_row(self) -> Integers:
        """The stored rows' numbers, each as often as it was observed, and at least once."""
        if self.frequency is None:
            return np.arange(self.n_rows)
        repeats = np.maximum(np.rint(self.frequency[: self.n_rows]), 1).astype(np.intp)
        return np.repeat(np.arange(self.n_rows), repeats)

    def resized(self, n: int) -> "Sample":
        """`n` rows like ours, with their share of gaps."""
        rows = self.each_row()
        data, _ = _select(
            Columns(self.columns, self.n_rows, None), None, rows[spread_picks(len(rows), n)]
        )
        return replace(self, columns=data.values, frequency=None, n_rows=n, total=float(n))

    def label(self, column: int) -> str:
        """How a message refers to a column."""
        return label_columns(self.names, self.d, [column])

    def rows(self, first: int = 0, count: int | None = None) -> Rows:
        """The kernels' view of all rows, or of `count` from `first`, a multiple of 16."""
        count = self.n_rows - first if count is None else min(count, self.n_rows - first)
        return Rows.view(self.columns, self.frequency, first, count, self.total)

    @cached_property
    def digest(self) -> str:
        """The same whether or not the columns are centred."""
        digest = hashlib.sha256(self.origin.tobytes() + self.total.hex().encode())
        for values, shift in zip(self.columns, self.origin - self.centre, strict=False):
            digest.update((values[: self.n_rows] - shift).data)
        if self.frequency is not None:
            digest.update(self.frequency[: self.n_rows].data)
        return digest.hexdigest()

    @cached_property
    def collinear(self) -> str | None:
        """The columns that are linear functions of one another, if any are."""
        if self.d == 1:
            return None
        if self.incomplete:
            complete = np.flatnonzero(self.columns[:, : self.n_rows].max(axis=0) < MISSING)
            involved = self._dependent(complete) if len(complete) > 2 * self.d else []
        else:
            involved = self._dependent(_survey(self.n_rows, 20 * self.d + 1_000))
            if involved and self.n_rows > 20 * self.d + 1_000:
                involved = self._dependent(np.arange(self.n_rows))
        return label_columns(self.names, self.d, involved) if involved else None

    def _dependent(self, rows: Any) -> list[int]:
        gram = np.zeros((self.d + 1, self.d + 1))
        for block in np.array_split(rows, len(rows) // 10_000 + 1):
            z = np.vstack([self.columns[:, block] / self.spreads[:, None], np.ones(len(block))])
            # Scaling a row keeps the rank, and stops one far outlier from passing for a line.
            z /= np.abs(z).max(axis=0)
            gram += z @ z.T
        lengths = np.sqrt(np.diag(gram)) + 1e-300
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        loadings = np.abs(vectors[:-1, values < 1e-12])
        return [int(c) for c in np.flatnonzero((loadings > 1e-4).any(axis=1))]


def read_sample(
    data: Columns,
    sample_weight: Any = None,
    resolution: Any = "auto",
    *,
    listed: bool = False,
    discrete: bool = False,
    n_given: int = 0,
    least_step: float = 0.0,
) -> Sample:
    """Reduce and survey the data. Only those of Gaussian fits, not `listed` ones, are centred.

    A `least_step` floors every variance, so that constant and collinear columns can be fitted.
    """
    frequency = None if sample_weight is None else read_frequencies(sample_weight, data.n)
    d, notes = len(data.values) - n_given, []
    incomplete = bool(data.values.max() == MISSING)
    kept = None if frequency is None or frequency[: data.n].all() else frequency[: data.n] > 0
    if incomplete and (blank := (data.values[:d, : data.n] == MISSING).all(axis=0)).any():
        notes.append(f"Left out, as they hold no value at all: {counted(int(blank.sum()), 'row')}.")
        kept = ~blank if kept is None else kept & ~blank
    if kept is not None:
        data, frequency = _select(data, frequency, np.flatnonzero(kept))
    total = float(data.n if frequency is None else frequency.sum())
    if total <= 1:
        raise ValueError(
            f"The data amount to {total:g} observations, too few to fit anything. Pass one row for "
            "each observation; sample_weight, if given, holds frequencies, not shares."
        )
    if distinct := Rows.view(data.values, frequency, 0, data.n, total).distinct(MOST_DISTINCT):
        values, counts = distinct
        order = _lexsort([*values[::-1], *(_gap_keys(values) if incomplete else ())])
        data, frequency = _select(Columns(values, len(counts), data.names), counts, order)
        total = float(counts[order].sum())
    elif incomplete:  # The kernels want rows with the same gaps side by side.
        data, frequency = _select(data, frequency, _lexsort(_gap_keys(data.values[:, : data.n])))

    stored = surveyed = _survey(data.n, _MOST_SURVEYED)
    own_counts = frequency
    if not distinct and frequency is not None and _can_be_repeats(frequency):
        # The very observations that repeated rows would give, since they steer the search.
        picks = _survey(round(total), _MOST_SURVEYED)
        surveyed, own_counts = np.searchsorted(np.cumsum(frequency[: data.n]), picks, "right"), None
    origin, spreads, shapes, rounding = np.zeros(d), np.ones(d), np.zeros(d), []
    for c, given in enumerate(_read_resolution(resolution, d)):
        column, label = data.values[c, : data.n], label_columns(data.names, d, [c])
        levels, counts = _levels(column, surveyed, own_counts)
        if len(levels) <= 1:
            levels, counts = _levels(column, slice(data.n), frequency)
        if not len(levels):
            raise ValueError(f"Every value of {label} is missing. Drop the column.")
        if discrete or ((listed or least_step) and len(levels) == 1):
            rounding.append(Rounding(least_step, levels[:0]))
            continue
        origin[c] = middle = levels[len(levels) // 2]
        if surveyed is not stored and len(kept_levels := _levels(column, stored, None)[0]) > 1:
            origin[c] = kept_levels[len(kept_levels) // 2]  # It identifies the rows as stored.
        offsets = levels - middle
        spreads[c] = _spread(offsets, middle, label)
        shapes[c] = (np.abs(offsets) / spreads[c] * counts).sum() / counts.sum()
        found = detect(levels - origin[c], counts)
        found = Rounding(found.step, levels[: len(found.levels)]) if listed else found
        found = found if found.step >= least_step else Rounding(least_step, levels[:0])
        rounding.append(found if given is None else Rounding(given, levels[:0]))
        if coarseness := describe_coarseness(levels, counts, found.step):
            notes.append(
                f"The data are not {'continuous' if listed else 'normal'} at all: {label} "
                f"{coarseness}. Extra components may describe that, not separate groups."
            )
        if not listed:
            column -= np.where(column == MISSING, 0.0, origin[c]) if incomplete else origin[c]
    if discrete and d > 1:  # Items often tie in shape, but seldom in how they go with the rest.
        values = np.where(data.values[:d, surveyed] == MISSING, 0.0, data.values[:d, surveyed])
        shapes = values @ np.log1p(np.abs(values).sum(axis=0))
    return Sample(
        columns=frozen(data.values),
        frequency=frequency,
        n_rows=data.n,
        total=total,
        names=data.names,
        origin=frozen(origin),
        centre=frozen(np.zeros(d)) if listed else origin,
        spreads=frozen(spreads),
        column_order=np.argsort(shapes.astype(np.float32), kind="stable"),
        rounding=tuple(rounding),
        incomplete=incomplete,
        discrete=discrete,
        floored=least_step > 0,
        notes=tuple(notes),
    )


def _levels(column: Floats, rows: Any, frequency: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values that these rows have, and their counts."""
    levels, counts = tally(column[rows], None if frequency is None else frequency[rows])
    return levels[levels < MISSING], counts[levels < MISSING]


def _can_be_repeats(frequency: Floats) -> bool:
    return bool(frequency.sum() <= MOST_VALUES and (frequency == np.floor(frequency)).all())


def _gap_keys(values: Floats) -> list[Any]:
    """Keys that sort rows by their gaps, with eight columns in each."""
    return list(np.packbits(values == MISSING, axis=0, bitorder="little"))


def _lexsort(keys: Sequence[Any]) -> Any:
    """`numpy.lexsort`, in steps."""
    order = np.lexsort(keys[:_KEYS_PER_SORT])
    for first in range(_KEYS_PER_SORT, len(keys), _KEYS_PER_SORT):
        order = order[np.lexsort([key[order] for key in keys[first : first + _KEYS_PER_SORT]])]
    return order


def _select(data: Columns, frequency: Floats | None, rows: Any) -> tuple[Columns, Floats | None]:
    d, n = len(data.values), len(rows)
    packed = padded_zeros(d + 1, n)
    packed[:d, :n], packed[d, :n] = (
        data.values[:, rows] + 0.0,
        1 if frequency is None else frequency[rows],
    )
    return Columns(packed[:d], n, data.names), None if (packed[d, :n] == 1).all() else packed[d]


def _survey(n: int, most: int) -> Any:
    """Up to `most` row numbers, spread without a period that the data could share."""
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // most
    return edges[:-1] + (np.arange(most) * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)


def _spread(offsets: Floats, centre: float, label: str) -> float:
    if len(offsets) == 1:
        raise ValueError(
            f"There is no variation in {label}: it is constant at {centre:g}, so it has no "
            "variance to estimate. Drop the column."
        )
    spread = float(np.partition(np.abs(offsets), len(offsets) // 2)[len(offsets) // 2])
    if spread < 1 / LARGEST_VALUE:
        raise ValueError(
            f"The values in {label} differ by about {spread:.1g}, under the limit of "
            f"{1 / LARGEST_VALUE:g}. Rescale the column."
        )
    return spread


def _read_resolution(resolution: Any, d: int) -> Sequence[float | None]:
    """Each column's step, or None where it is to be detected."""
    steps = list(resolution) if np.ndim(resolution) else [resolution] * d
    if len(steps) != d:
        raise ValueError(
            f"resolution has {len(steps)} entries for {d} columns. Give one step for all, one "
            "for each, 'auto', or None for data that are not rounded."
        )
    return [
        None
        if isinstance(step, str) and step.strip().lower() == "auto"
        else real_number("resolution", 0 if step is None else step, 0, LARGEST_VALUE)
        for step in steps
    ]
