"""Names and factor levels as people type them."""

import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from wilks._arrays import Booleans, Floats, Integers
from wilks._text import listed

# A byte-order mark and a zero-width space, which files and web pages leave in labels.
_INVISIBLE = dict.fromkeys([0xFEFF, 0x200B])
_USUAL_LEVELS = 4096
_FEW_ROWS = 500


class MissingValueError(ValueError):
    """A column has gaps, which the caller may have a way to drop."""


def tidy(label: object) -> str:
    """A label without stray spaces, and with one encoding of each accent."""
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def plain(label: object) -> str:
    """A tidy label without its letter case."""
    return tidy(label).casefold()


def find_label(wanted: object, labels: Iterable[Any], what: str) -> Any:
    """The label that `wanted` means: itself, or the only one that matches loosely."""
    labels = list(labels)
    matches = [label for label in labels if label == wanted] or [
        label for label in labels if plain(label) == plain(wanted)
    ]
    if len(matches) != 1:
        problem = "more than one" if matches else "no"
        raise ValueError(f"There is {problem} {what} {wanted!r} among {listed(labels, 20)}.")
    return matches[0]


def _natural_order(label: object) -> list[Any]:
    """Alphabetical, except that V2 comes before V10."""
    parts = re.split(r"([0-9]+)", plain(label))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def native(column: pd.Series) -> pd.Series:
    """Decimals, dates and durations held as Python objects, in NumPy's types for them."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return column
    values = column if column.dtype == object else column.astype(object)
    kind = pd.api.types.infer_dtype(values.values)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values, utc=True).dt.tz_localize(None)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values)
    if kind in ("decimal", "mixed", "mixed-integer") and all(
        isinstance(value, numbers.Real | Decimal) for value in values.dropna()
    ):
        return values.where(values.notna(), np.nan).astype(np.float64)
    return column


def as_floats(column: pd.Series) -> Floats:
    """A copy of a column of numbers, with NaN for what is missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.array(column.values, np.float64)
    return np.array(column.to_numpy(np.float64, na_value=np.nan), np.float64)


def is_factor(column: pd.Series) -> bool:
    """Whether a column holds labels rather than quantities."""
    column = native(column)
    if column.dtype == object:
        return pd.api.types.infer_dtype(column.values) not in (
            "integer",
            "floating",
            "mixed-integer-float",
        )
    return column.dtype.kind not in "iufmM"


def as_factor(column: pd.Series, name: Hashable) -> pd.Categorical:
    """The levels in use, in a categorical's own order, or else sorted. Blank text is missing."""
    codes, used = pd.factorize(_as_objects(column), sort=column.dtype != object)
    levels = [level.strip() if isinstance(level, str) else level for level in used.tolist()]
    order = [code for code, level in enumerate(levels) if level != ""]
    if is_factor(column):
        _require_one_spelling([used[code] for code in order], name)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            order.sort(key=lambda code: _natural_order(levels[code]))
    elif column.dtype == object:
        order.sort(key=lambda code: levels[code])
    recoded = np.full(len(levels) + 1, -1)
    recoded[order] = np.arange(len(order))
    categories = pd.Index([levels[code] for code in order], dtype=object)
    return pd.Categorical.from_codes(recoded[codes], categories, validate=False)


def identify(column: pd.Series, name: Hashable) -> tuple[Integers, pd.Index]:
    """Codes and labels of identifiers, such as subjects, which may be too many to sort."""
    codes, labels = number_levels(values_of(column), column.index, name)
    return codes, pd.Index(labels, name=name)


def values_of(column: pd.Series) -> Any:
    """The array that a column holds."""
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def number_levels(values: Any, index: pd.Index, name: Hashable) -> tuple[Integers, Any]:
    """`identify` for a column's array, with the labels as an array too."""
    codes, labels = _factorize(values)
    if values.dtype.kind not in "iufmM":
        listing = labels.tolist()
        if any(isinstance(label, str) for label in listing[:1]) or is_factor(
            pd.Series(values, dtype=values.dtype)
        ):
            _require_one_spelling(listing, name)
            if blank := [code for code, label in enumerate(listing) if not str(label).strip()]:
                codes = np.where(np.isin(codes, blank), -1, codes)
    if np.count_nonzero(missing := codes < 0):
        require_complete(missing, index.to_series(), name)
    return codes, labels


def _as_objects(values: Any) -> Any:
    """Python's strings in their bare array, which pandas numbers three times as fast."""
    plain_text = isinstance(values.dtype, pd.StringDtype) and values.dtype.storage == "python"
    return np.asarray(values) if plain_text else values


def _factorize(values: Any) -> tuple[Integers, Any]:
    """As pandas does, whose fixed cost is that of a dict for hundreds of rows."""
    if (objects := _as_objects(values)) is not values:
        found, labels = _factorize(objects)
        return found, pd.array(labels, values.dtype)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuO" and len(values) < _FEW_ROWS:
        rows = values.tolist()
        # Neither of these types has a missing value.
        if set(map(type, rows)) in ({int}, {str}):
            codes = {label: code for code, label in enumerate(dict.fromkeys(rows))}
            found = np.fromiter(map(codes.__getitem__, rows), np.int64, len(rows))
            return found, np.array(list(codes), values.dtype)
    # By default the hash table has room for a level in every row, which is slow to clear.
    return pd.factorize(values, size_hint=min(len(values), _USUAL_LEVELS))


def gaps_in(column: pd.Series) -> Booleans:
    """The rows that are missing, or hold blank text."""
    if not is_factor(column):
        return column.isna().to_numpy()
    codes, labels = pd.factorize(_as_objects(column))
    blank = np.array([*(not str(label).strip() for label in labels.tolist()), True])
    return np.asarray(blank[codes])


def require_complete(missing: Any, column: pd.Series, name: Hashable) -> None:
    """Raise if any row of the column is `missing`."""
    if np.count_nonzero(missing):
        raise MissingValueError(
            f"Column {name!r} has a missing value for {listed(column.index[missing])}. "
            "Fill it in, or drop those rows."
        )


def _require_one_spelling(labels: list[Any], name: Hashable) -> None:
    spellings: dict[str, object] = {}
    for label in labels:
        if (first := spellings.setdefault(plain(label), label)) != label:
            raise ValueError(
                f"Column {name!r} has the levels {first!r} and {label!r}, which differ only in "
                "letter case or spaces, or in how an accent is encoded. Spell each level in one "
                "way."
            )


def by_label(values: Any, labels: pd.Index | None, name: str, *, axis: Literal[0, 1] = 0) -> Any:
    """A Series or frame in the order of `labels` along `axis`; anything else as it is.

    Position decides only where one side has no labels of its own: `labels` is None, or the two
    disagree and one of them merely counts from zero.
    """
    if labels is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    own = values.axes[axis]
    if own.equals(labels):
        return values
    if own.is_unique and (places := own.get_indexer(labels)).min(initial=0) >= 0:
        return values.take(places, axis)
    ours, theirs = (pd.Index([plain(label) for label in index]) for index in (labels, own))
    if theirs.is_unique and (places := theirs.get_indexer(ours)).min(initial=0) >= 0:
        return values.take(places, axis)
    if len(own) == len(labels) and any(_counts_from_zero(index) for index in (own, labels)):
        return values
    if not theirs.is_unique:
        raise ValueError(
            f"{name} has the label {listed(own[theirs.duplicated()].unique(), 3)} more than once, "
            "so it cannot be matched by label. Make its labels unique, or pass an array."
        )
    raise ValueError(
        f"{name} has no entry for {listed(labels[~ours.isin(theirs)])}; its labels are "
        f"{listed(own)}. Give it the same labels, or pass an array to match by position."
    )


def _counts_from_zero(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
