"""Which rows of a table are observations: not those of zero weight, empty ones, or totals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._text import counted
from wilks._warnings import DataWarning, warn
from wilks.mixture.data._input import (
    Table,
    as_numbers,
    check_frequencies,
    frequencies_for,
    is_blank,
    read_wide_table,
)
from wilks.mixture.data._labels import in_order_of

# Among few or sparse values, one equals the sum of the rest by chance.
_FEWEST_SUMMED = 5
_LEAST_TOTAL_OVER_LARGEST = 3.0
# Single precision for one column. Several agree by chance so seldom that their values may have
# been rounded after they were summed.
_TOTAL_TOLERANCE, _JOINT_TOTAL_TOLERANCE = 1e-6, 2e-3
_COLUMNS_SCREENED = 4


@dataclass(frozen=True, slots=True, eq=False)
class Kept:
    """The rows to fit, their frequencies if any, and a note on each kind that was left out."""

    table: Table
    frequency: Floats | None
    notes: tuple[str, ...]


def keep_observations(table: Table, sample_weight: Any, ignores_missing: bool) -> Kept:
    """Leave out rows before anything else looks at them, so that they can change nothing."""
    frequency, notes = None, []
    if sample_weight is not None:
        frequency = frequencies_for(
            in_order_of(table.index, sample_weight, "sample_weight"), table.n
        )

    def leave_out(rows: Any) -> None:
        nonlocal table, frequency
        kept = np.delete(np.arange(table.n), rows)
        table, frequency = table.take(kept), None if frequency is None else frequency[kept]

    if frequency is not None and frequency.any() and not frequency.all():
        leave_out(frequency == 0)
    # In one column, an empty row cannot be told from a missing value.
    if (ignores_missing or len(table.columns) > 1) and (empty := _empty_rows(table)).size:
        if len(empty) == table.n:
            raise ValueError("Every value is missing. Pass one row for each observation.")
        count = len(empty) if frequency is None else np.nan_to_num(frequency[empty], nan=1).sum()
        notes.append(f"Left out, as they hold no value at all: {counted(count, 'row')}.")
        leave_out(empty)
    if frequency is not None:
        check_frequencies(frequency, table.place)
    if (total := _row_of_totals(table, frequency)) is not None:
        notes.append(f"Left out, as it holds the totals of the other rows: {table.place(total)}.")
        warn(notes[-1], DataWarning)
        leave_out(total)
    return Kept(table, frequency, tuple(notes))


def split_columns(x: Any) -> list[tuple[Any, Table]]:
    """Each column as a data set of its own, by name or place, less the table's empty rows."""
    table = read_wide_table(x)
    if not table.n_given:
        raise ValueError("The data are empty. Pass one column for each data set.")
    if len(table.columns) > 1 and 0 < len(empty := _empty_rows(table)) < table.n:
        table = table.take(np.delete(np.arange(table.n), empty))
    return [
        (name, replace(table, columns=[column], names=table.names and (name,)))
        for name, column in zip(
            table.names or range(len(table.columns)), table.columns, strict=True
        )
    ]


def _empty_rows(table: Table) -> Integers:
    """The rows that hold no value."""
    rows = np.flatnonzero(is_blank(table.columns[0]))
    for column in table.columns[1:]:
        if not rows.size:
            break
        rows = rows[is_blank(column[rows])]
    return rows


def _row_of_totals(table: Table, frequency: Floats | None) -> int | None:
    if table.n <= _FEWEST_SUMMED:
        return None
    with np.errstate(all="ignore"):
        if frequency is not None and (row := _total_of_frequencies(table, frequency)) is not None:
            return row
        d = len(table.columns)
        tolerance = _JOINT_TOTAL_TOLERANCE if d > 1 else _TOTAL_TOLERANCE
        # Identifiers, which nobody sums, come first.
        screened = (as_numbers(column) for column in table.columns[-_COLUMNS_SCREENED:])
        suspects = {_halfway_row(values, tolerance) for values in screened if values is not None}
        for row in sorted(suspects - {None}):  # type: ignore[type-var]
            assert row is not None
            if (frequency is None or frequency[row] == 1) and _sums_the_rest(table, row):
                return row
    return None


def _halfway_row(values: Any, tolerance: float) -> int | None:
    """The row whose value is half of the column's sum, as a total is."""
    half = 0.5 * values.sum(dtype=np.float64)
    if np.isnan(half):
        values = np.nan_to_num(values)
        half = 0.5 * values.sum(dtype=np.float64)
    gaps = np.abs(values - half)
    row = int(gaps.argmin())
    return row if gaps[row] < tolerance * abs(half) else None


def _sums_the_rest(table: Table, row: int) -> bool:
    """Whether the row is the sum of the others in most columns, beyond any coincidence."""
    n_filled = n_close = n_exact = n_towering = 0
    towers_exactly = has_many_digits = False
    for column in table.columns:
        if (values := as_numbers(column)) is None or np.isnan(total := float(values[row])):
            continue
        rest = np.nan_to_num(np.delete(values, row).astype(np.float64))
        n_filled += 1
        error = abs(rest.sum() - total)
        n_close += error <= _JOINT_TOTAL_TOLERANCE * abs(total)
        if np.count_nonzero(rest) < _FEWEST_SUMMED or abs(total) < 1e-6 * np.abs(rest).max():
            continue
        exact = error <= _TOTAL_TOLERANCE * abs(total)
        towers = abs(total) > _LEAST_TOTAL_OVER_LARGEST * np.abs(rest).max()
        n_exact += exact and len(np.unique(rest)) > 0.5 * len(rest)
        n_towering += towers and error <= _JOINT_TOTAL_TOLERANCE * abs(total)
        towers_exactly |= towers and exact
        # Values of both signs have a total that does not stand out, but its digits betray it.
        has_many_digits |= error <= 1e-12 * abs(total) and float(f"{total:.8g}") != total
    unmistakable = towers_exactly or has_many_digits or n_towering >= 2 or n_exact >= 3
    return bool(unmistakable and 2 * n_close >= n_filled)


def _total_of_frequencies(table: Table, frequency: Floats) -> int | None:
    """In a table of frequencies, a row labelled unlike any other that counts all the rest."""
    row = _halfway_row(frequency, _TOTAL_TOLERANCE)
    if row is None:
        return None
    labels = [np.asarray(column, dtype=object) for column in table.columns]
    own = [column for column in labels if not is_blank(column[[row]])[0]]
    is_heading = all(
        isinstance(column[row], str) and (column[~is_blank(column)] == column[row]).sum() == 1
        for column in own
    )
    # With one item, every row has a label of its own, and one may well have half of the answers.
    if len(labels) == 1:
        is_heading = is_heading and as_numbers(np.delete(labels[0], row)) is not None
    return row if is_heading else None
