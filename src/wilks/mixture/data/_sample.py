"""The data of a fit: centred, reduced to distinct rows, and with their rounding known."""

import enum
import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wilks._arrays import Booleans, Floats, Integers, frozen, padded_zeros, spans, spread_picks
from wilks.mixture.core._curves import Curves
from wilks.mixture.core._rows import MISSING, Rows
from wilks.mixture.data._cells import NO_CURVE
from wilks.mixture.data._input import (
    as_effective_rows,
    label_columns,
)
from wilks.mixture.data._ragged import Pointer, as_responses, give_own_room
from wilks.mixture.data._rounding import (
    Rounding,
)
from wilks.mixture.data._source import Source

# Up to this many distinct rows are sorted and counted, so that neither their order nor the
# choice between repeats and frequencies changes one bit of a fit.
MOST_DISTINCT = 40_000
# A factorisation for a pattern of gaps costs about as much as imputing this many rows one by one.
_ROWS_PER_PATTERN = 24
_FEW_PATTERNS = 16


def are_gaps_scattered(columns: Floats) -> bool:
    """Whether the pattern of gaps changes so often down the rows that each is best taken alone."""
    gaps = columns == MISSING
    n_changes = np.count_nonzero((gaps[:, 1:] != gaps[:, :-1]).any(axis=0))
    return bool(n_changes > max(_FEW_PATTERNS, gaps.any(axis=0).sum() / _ROWS_PER_PATTERN))


class Role(enum.Enum):
    """How an indicator is read. Columns beyond the indicators, such as trials, are only carried."""

    CENTRED = enum.auto()  # continuous, and stored less a central value
    CONTINUOUS = enum.auto()
    DISCRETE = enum.auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """`n_rows` stored rows, which stand for `total` observations."""

    columns: Floats  # (d and any given columns such as trials, stride), less `centre`
    frequency: Floats | None
    n_rows: int
    total: float
    # If `frequency` holds sampling weights, with no rows merged: those, in the caller's order.
    sampling_weights: Floats | None
    names: tuple[Hashable, ...] | None
    origin: Floats  # an observed value of each column, and so a point of its grid
    centre: Floats  # `origin`, or zeros
    spreads: Floats
    column_order: Integers  # by the shapes of their values, whatever their units and places
    rounding: tuple[Rounding, ...]
    incomplete: bool
    roles: tuple[Role, ...]
    floored: bool
    notes: tuple[str, ...]
    source: Source | None = None  # None for a replicate
    # With `membership`: `columns` and the covariates in one array, and the digest without them.
    with_covariates: Floats | None = None
    plain_digest: str | None = None
    responses: Floats | None = None  # of a regression, whose stored rows point into them

    @property
    def stored(self) -> Floats:
        """Every column that the kernels read."""
        return self.columns if self.with_covariates is None else self.with_covariates

    @property
    def covariates(self) -> Floats:
        """Those of `membership` (width, n_rows); with no rows if there are none."""
        return self.stored[len(self.columns) :, : self.n_rows]

    def _storing(self, stored: Floats, **changes: Any) -> "Sample":
        own = len(self.columns)
        whole = stored if len(stored) > own else None
        return replace(self, columns=stored[:own], with_covariates=whole, **changes)

    def beside(self, patterns: Floats, pattern_of: Integers) -> "Sample":
        """With covariates patterns[pattern_of[i]] for kept row i, which may part merged rows."""
        assert self.source is not None
        source, own = self.source, len(self.columns)
        rows = np.arange(self.n_rows) if source.stored is None else source.stored
        pairs, stored = np.unique(rows * len(patterns) + pattern_of, return_inverse=True)
        (rows, kinds), n = np.divmod(pairs, len(patterns)), len(pairs)
        packed = padded_zeros(own + patterns.shape[1] + 1, n)
        packed[:own, :n], packed[own:-1, :n] = self.columns[:, rows], patterns[kinds].T
        packed[-1, :n] = np.bincount(stored, source.frequency)
        return self._storing(
            frozen(packed[:-1]),
            frequency=None if (packed[-1, :n] == 1).all() else packed[-1],
            n_rows=n,
            source=replace(source, stored=stored),
            plain_digest=self.digest,
        )

    def with_turned_covariates(self, turn: Floats) -> "Sample":
        """The covariates, times an orthogonal matrix."""
        stored, own = padded_zeros(len(self.stored), self.n_rows), len(self.columns)
        stored[:own], stored[own:] = self.columns, turn.T @ self.stored[own:]
        return self._storing(frozen(stored))

    @property
    def d(self) -> int:
        return len(self.centre)

    @cached_property
    def is_discrete(self) -> Booleans:
        """For each column."""
        return np.array([role is Role.DISCRETE for role in self.roles])

    @cached_property
    def has_scattered_gaps(self) -> bool:
        return self.incomplete and are_gaps_scattered(self.columns[: self.d, : self.n_rows])

    @property
    def steps(self) -> Floats:
        """The width of a typical row's cell in each column; zero where it is continuous."""
        return np.array([rounding.width for rounding in self.rounding])

    @property
    def least_scales(self) -> Floats:
        """The sd under which a component would earn likelihood from those cells."""
        return np.array([rounding.sd_in_steps * rounding.width for rounding in self.rounding])

    @property
    def is_rounded(self) -> bool:
        """Whether replicates are given ties in any column."""
        return any(rounding.step or rounding.cells for rounding in self.rounding)

    def uneven_floors(self, least: float = 0.0, widen: float = 1.0) -> Curves | None:
        """If cells vary in width, two curves for each column: `Cells.floors`, raised to `least`,
        and `Cells.lone_floors`."""
        if not any(rounding.cells for rounding in self.rounding):
            return None
        curves = []
        for rounding, scale in zip(self.rounding, self.least_scales, strict=True):
            cells = rounding.cells
            knots, floors = np.array([[0.0], [scale]]) if cells is None else cells.floors
            lone = NO_CURVE if cells is None else cells.lone_floors
            curves += [np.array([knots, np.maximum(widen * floors, least)]), lone]
        return Curves(curves)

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

    def _seen(self, column: int) -> Any:
        """The stored rows that have a value in a column."""
        values = self.columns[column, : self.n_rows]
        return np.flatnonzero(values != MISSING) if self.incomplete else slice(self.n_rows)

    def rough_mean(self, column: int) -> float:
        """For starting values. It is the same for frequencies as for repeated rows."""
        rows = self._seen(column)
        if self.frequency is None or self.n_rows <= MOST_DISTINCT:  # Then repeats were merged.
            return float(self.columns[column, rows].mean())
        return float(np.average(self.columns[column, rows], weights=self.frequency[rows]))

    def range_of(self, column: int) -> tuple[float, float]:
        """A column's least and greatest stored value."""
        values = self.columns[column, self._seen(column)]
        return float(values.min()), float(values.max())

    @property
    def n_drawn(self) -> int:
        """The rows of a data set like this one."""
        return round(self.total) if self.sampling_weights is None else self.n_rows

    def each_row(self) -> Integers:
        """The stored rows' numbers, each as often as it was observed."""
        if self.frequency is None or self.sampling_weights is not None:
            return np.arange(self.n_rows)
        repeats = np.rint(self.frequency[: self.n_rows]).astype(np.intp)
        return np.repeat(np.arange(self.n_rows), repeats)

    def resized(self, n: int) -> "Sample":
        """`n` rows like ours, with their share of gaps."""
        rows = self.each_row()
        return self.of_rows(rows[spread_picks(len(rows), n)])

    def of_rows(
        self, rows: Integers, columns: Floats | None = None, responses: Floats | None = None
    ) -> "Sample":
        """These stored rows, with any sampling weights; or a replicate in their place."""
        n, weights = len(rows), None
        packed = padded_zeros(len(self.stored) + 1, n)
        packed[:-1, :n] = self.stored[:, rows] if columns is None else columns
        if self.responses is not None and responses is None:
            responses = as_responses(
                self.responses[spans(*packed[[Pointer.FIRST, Pointer.COUNT], :n])]
            )
            give_own_room(packed[:, :n])
        if self.frequency is not None and self.sampling_weights is not None:
            weights = packed[-1, :n] = as_effective_rows(self.frequency[rows])
        return self._storing(
            packed[:-1],
            responses=responses,
            source=None,
            plain_digest=None,
            frequency=None if weights is None else packed[-1],
            n_rows=n,
            total=float(n if weights is None else weights.sum()),
            sampling_weights=weights,
        )

    def of_columns(self, indicators: Sequence[int], given: Sequence[int] = ()) -> "Sample":
        """The same rows, with only some of the columns."""
        own, stored = list(indicators), [*indicators, *given]
        columns = padded_zeros(len(stored), self.n_rows)
        columns[:, : self.n_rows] = self.columns[stored, : self.n_rows]
        return replace(
            self,
            columns=frozen(columns),
            with_covariates=None,
            names=tuple(self.names[c] if self.names else c for c in own),
            origin=self.origin[own],
            centre=self.centre[own],
            spreads=self.spreads[own],
            column_order=np.argsort(np.argsort(self.column_order)[own]),
            rounding=tuple(self.rounding[c] for c in own),
            incomplete=self.incomplete and bool(columns.max() == MISSING),
            roles=tuple(self.roles[c] for c in own),
        )

    def label(self, column: int) -> str:
        """How a message refers to a column."""
        return label_columns(self.names, self.d, [column])

    def rows(self, first: int = 0, count: int | None = None) -> Rows:
        """The kernels' view of all rows, or of `count` from `first`, a multiple of 16."""
        count = self.n_rows - first if count is None else min(count, self.n_rows - first)
        return Rows.view(self.stored, self.frequency, first, count, self.total, self.responses)

    @cached_property
    def digest(self) -> str:
        """The same whether or not the columns are centred, and whatever the covariates."""
        if self.plain_digest:
            return self.plain_digest
        digest = hashlib.sha256(self.origin.tobytes() + self.total.hex().encode())
        for values, shift in zip(self.columns, self.origin - self.centre, strict=False):
            digest.update((values[: self.n_rows] - shift).data)
        if self.responses is not None:
            digest.update(self.responses.data)
        if self.frequency is not None:
            # Single precision drops what the scale of sampling weights leaves in the last bits.
            precision = np.float64 if self.sampling_weights is None else np.float32
            digest.update(self.frequency[: self.n_rows].astype(precision).data)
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
            involved = self._dependent(survey(self.n_rows, 20 * self.d + 1_000))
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


def survey(n: int, most: int) -> Any:
    """Up to `most` row numbers, spread without a period that the data could share."""
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // most
    return edges[:-1] + (np.arange(most) * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)
