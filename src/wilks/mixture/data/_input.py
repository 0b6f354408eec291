"""Reading the caller's data into columns of finite numbers, or saying why not."""

import decimal
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wilks._arrays import Floats, padded_zeros
from wilks._text import counted, listed
from wilks.mixture.core._rows import MISSING

MOST_COLUMNS = 1_000
MOST_VALUES = 1_000_000_000
# Products of two variances must not overflow.
LARGEST_VALUE = 1e60
_ROWS_PER_COPY = 16_384


@dataclass(frozen=True, slots=True, eq=False)
class Columns:
    """A private copy of `n` rows, as padded columns (d, stride), and the columns' names if any."""

    values: Floats
    n: int
    names: tuple[Hashable, ...] | None

    def label(self, column: int) -> str:
        """How a message refers to a column."""
        return label_columns(self.names, len(self.values), [column])


def label_columns(names: Sequence[Hashable] | None, d: int, columns: Sequence[int]) -> str:
    """How a message refers to some of `d` columns."""
    if names is None and d == 1:
        return "x"
    plural = "s" if len(columns) > 1 else ""
    return f"column{plural} {listed(names[c] if names else int(c) for c in columns)}"


def read_columns(
    x: Any,
    wanted: Sequence[Hashable] | None = None,
    *,
    missing: bool = False,
    recode: Callable[[int, NDArray[Any]], NDArray[Any]] | None = None,
) -> Columns:
    """Copy an array, list, Series, data frame or dict of columns.

    If both `x` and `wanted` have names, columns are picked by name. With `missing`, NaN is
    allowed and becomes `MISSING`. `recode` turns a column's labels into numbers.
    """
    raw, names = _split(x)
    if (
        names is not None
        and wanted is not None
        and names != tuple(wanted)
        and (len(names) > 1 or len(wanted) > 1)
    ):
        if absent := [name for name in wanted if names.count(name) != 1]:
            raise ValueError(
                f"The model was fitted to columns {listed(wanted)}, but {listed(absent)} must "
                f"appear once among these: {listed(names)}. Rename them, or pass an array."
            )
        raw, names = [raw[names.index(name)] for name in wanted], tuple(wanted)
    if not raw or not len(raw[0]):
        raise ValueError("The data are empty. Pass one row for each observation.")
    n, d = len(raw[0]), len(raw)
    require_size(n, d)
    columns = Columns(padded_zeros(d, n), n, names)
    raw = [
        _numeric(recode(c, column) if recode else column, columns.label(c))
        for c, column in enumerate(raw)
    ]
    # In blocks, so that a row-major source is read from memory once.
    for first in range(0, n, _ROWS_PER_COPY):
        rows = slice(first, min(first + _ROWS_PER_COPY, n))
        for c, column in enumerate(raw):
            columns.values[c, rows] = column[rows]
        block = columns.values[:, rows]
        if not (block.min() >= -LARGEST_VALUE and block.max() <= LARGEST_VALUE):
            if not missing or (np.abs(block) > LARGEST_VALUE).any():
                _refuse_values(raw, columns, getattr(x, "index", None), missing)
            block[np.isnan(block)] = MISSING
    return columns


def require_size(n: float, d: int) -> None:
    """Refuse a table beyond the stated limits."""
    if d > MOST_COLUMNS or n * d > MOST_VALUES:
        raise ValueError(
            f"The data have {counted(n, 'row')} and {counted(d, 'column')}; the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_VALUES:,} values. Rows must be observations: "
            "transpose the data if they are not, or reduce them first."
        )


def read_frequencies(sample_weight: Any, n: int) -> Floats:
    """One finite, non-negative frequency for each of `n` rows, padded like a column."""
    raw, _ = _split(sample_weight)
    if len(raw) != 1 or len(raw[0]) != n:
        raise ValueError(
            f"sample_weight has shape {np.shape(sample_weight)}, but the data have "
            f"{counted(n, 'row')}. Give one frequency for each row."
        )
    frequency: Floats = padded_zeros(1, n)[0]
    frequency[:n] = _numeric(raw[0], "sample_weight")
    bad = np.flatnonzero(~((frequency >= 0) & (frequency <= 1e15)))
    if bad.size:
        raise ValueError(
            f"sample_weight is {frequency[bad[0]]:g} at row {bad[0]}. Weights are frequencies: "
            "each must be a finite number, not negative and at most 1e15."
        )
    if not frequency.any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    return frequency


def _split(x: Any) -> tuple[list[NDArray[Any]], tuple[Hashable, ...] | None]:
    """Views of the columns, and their names."""
    if hasattr(x, "columns") or isinstance(x, Mapping):
        require_size(0, len(getattr(x, "columns", x)))
        pairs = list(x.items()) if hasattr(x, "items") else [(name, x[name]) for name in x.columns]
        raw = [np.asarray(column) for _, column in pairs]
        if any(column.ndim != 1 or column.shape != raw[0].shape for column in raw):
            raise ValueError("Each column must be a flat list of values, all of the same length.")
        return raw, tuple(name for name, _ in pairs)
    if hasattr(x, "toarray"):
        raise TypeError("Sparse matrices are not supported here. Pass x.toarray().")
    if np.ma.is_masked(x):
        x = np.ma.filled(x.astype(np.float64), np.nan)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError("The rows differ in length. Give every row the same columns.") from error
    if array.ndim not in (1, 2):
        raise ValueError(
            f"The data must be a list of values or a table of rows by columns, not "
            f"{type(x).__name__} of shape {array.shape}."
        )
    if array.ndim == 1:
        name = getattr(x, "name", None)
        return [array], None if name in (None, "") else (name,)
    require_size(*array.shape)
    return list(array.T), None


def _numeric(column: NDArray[Any], label: str) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(column)
        strays = [v for v in column[~missing] if not isinstance(v, numbers.Real | decimal.Decimal)]
        if not strays:
            return np.where(missing, np.nan, column).astype(np.float64)
        example = strays[0]
    else:
        example = column[0].item()
    kind = "text" if isinstance(example, str | bytes) else f"{type(example).__name__} values"
    raise ValueError(
        f"There {'is' if kind == 'text' else 'are'} {kind} in {label}, such as {example!r}. "
        "Drop the column, or convert it to real numbers (pandas.to_numeric does that)."
    )


def _refuse_values(
    raw: Sequence[NDArray[Any]], columns: Columns, index: Any, missing: bool
) -> None:
    bad = [~(np.abs(column.astype(np.float64, copy=False)) <= LARGEST_VALUE) for column in raw]
    bad = [mask & ~(np.isnan(column) & missing) for mask, column in zip(bad, raw, strict=True)]
    row, column = min((int(mask.argmax()), c) for c, mask in enumerate(bad) if mask.any())
    value = float(raw[column][row])
    place = f"row {row}"
    if hasattr(index, "tolist") and (row_label := index[row : row + 1].tolist()[0]) != row:
        place += f" (index {row_label!r})"
    if np.isfinite(value):
        raise ValueError(
            f"The value {value:g} in {columns.label(column)}, {place}, is beyond the limit of "
            f"{LARGEST_VALUE:g}. Rescale the column, or drop the row if it codes a missing value."
        )
    kind = "a missing value (NaN)" if np.isnan(value) else "an infinite value"
    raise ValueError(
        f"There is {kind} in {columns.label(column)}, {place}; in all, "
        f"{counted(sum(map(np.count_nonzero, bad)), 'value')} missing or infinite. "
        "Drop or fill such rows first, empty ones included; normal and categorical mixtures can "
        "also take missing='ignore'."
    )
