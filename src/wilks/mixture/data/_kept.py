"""Which rows of a table are observations: not those of zero weight, empty ones, or totals."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._text import counted
from wilks._warnings import DataWarning, warn
from wilks.mixture.data._input import (
    Table,
    are_counts,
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
_MANY_VALUES = 20
# Each column that is screened costs a pass, which on long data rivals a small fit.
_MOST_COLUMNS_SCREENED, _MOST_VALUES_SCREENED = 6, 1_000_000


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
        count = (
            len(empty) if frequency is None or not are_counts(frequency) else frequency[empty].sum()
        )
        notes.append(f"Left out, as they hold no value at all: {counted(count, 'row')}.")
        leave_out(empty)
    if frequency is not None:
        check_frequencies(frequency, table.place)
    if (total := _row_of_totals(table, frequency)) is not None:
        notes.append(f"Left out, as it holds the totals of the other rows: {table.place(total)}.")
        remedy = "If it is an observation, fit with a sample_weight of ones."
        warn(f"{notes[-1]} {remedy}" if frequency is None else notes[-1], DataWarning)
        leave_out(total)
    return Kept(table, frequency, tuple(notes))


def split_columns(x: Any) -> tuple[list[tuple[Any, Table]], tuple[str, ...]]:
    """Each column as a data set, by name or place, and notes on the rows that all of them lose."""
    table = read_wide_table(x)
    if not table.n_given:
        raise ValueError("The data are empty. Pass one column for each data set.")
    kept = keep_observations(table, None, False)
    pairs = zip(table.names or range(len(table.columns)), kept.table.columns, strict=True)
    return [
        (name, replace(kept.table, columns=[column], names=table.names and (name,)))
        for name, column in pairs
    ], kept.notes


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
        if frequency is not None:  # Then its frequency is a total too.
            row = _halfway_row(frequency, _TOTAL_TOLERANCE)
            found = row is not None and (_is_heading(table, row) or _sums_the_rest(table, row))
            return row if found else None
        tolerance = _JOINT_TOTAL_TOLERANCE if len(table.columns) > 1 else _TOTAL_TOLERANCE
        # From the last column, since identifiers come first and nobody sums them.
        numeric = (v for v in map(as_numbers, table.columns[::-1]) if v is not None)
        count = min(max(_MOST_VALUES_SCREENED // table.n, 1), _MOST_COLUMNS_SCREENED)
        for values in itertools.islice(numeric, count):
            row = _halfway_row(values, tolerance)
            if row is not None and _sums_the_rest(table, row):
                return row
    return None


def _halfway_row(values: Any, tolerance: float) -> int | None:
    """The row whose value is half of the column's sum, as a total is."""
    half = 0.5 * values.sum(dtype=np.float64)
    if np.isnan(half):
        values = np.nan_to_num(values)
        half = 0.5 * values.sum(dtype=np.float64)
    gaps = values - half
    row = int(np.abs(gaps, out=gaps).argmin())  # In place, or this would be a long fit's peak.
    return row if gaps[row] < tolerance * abs(half) else None


def _sums_the_rest(table: Table, row: int) -> bool:
    """Whether the row is the sum of the others in most columns, beyond any coincidence."""
    columns = (values for values in map(as_numbers, table.columns) if values is not None)
    evidence = [
        _evidence(float(values[row]), np.nan_to_num(np.delete(values, row).astype(np.float64)))
        for values in columns
        if not np.isnan(values[row])
    ]
    agreeing = [weight for weight in evidence if weight is not None]
    return 2 * len(agreeing) >= len(evidence) and sum(agreeing) >= 1


def _evidence(total: float, rest: Floats) -> float | None:
    """How far one column goes toward proving a total; None if it disagrees."""
    error, largest = abs(rest.sum() - total), np.abs(rest).max()
    if not error <= _JOINT_TOTAL_TOLERANCE * abs(total):
        return None
    if np.count_nonzero(rest) < _FEWEST_SUMMED or abs(total) < _TOTAL_TOLERANCE * largest:
        return 0.0
    n_distinct, is_exact = len(np.unique(rest)), error <= _TOTAL_TOLERANCE * abs(total)
    if abs(total) > _LEAST_TOTAL_OVER_LARGEST * largest or (
        rest.min() >= 0 and n_distinct >= _MANY_VALUES and is_exact
    ):
        return 1.0 if is_exact else 0.5
    # Values of both signs have a total that does not stand out, but its digits may betray it.
    if error <= 1e-12 * abs(total) and abs(float(f"{total:.8g}") - total) > 1e-11 * abs(total):
        return 1.0
    return 0.34 if is_exact and n_distinct > 0.5 * len(rest) else 0.0


def _is_heading(table: Table, row: int) -> bool:
    """Whether all that the row holds is text, such as "Total", that no other row has."""
    labels = [np.asarray(column, dtype=object) for column in table.columns]
    # With one item, every row has a label of its own, and one may well have half of the answers.
    if len(labels) == 1 and as_numbers(np.delete(labels[0], row)) is None:
        return False
    return all(
        isinstance(column[row], str) and (column[~is_blank(column)] == column[row]).sum() == 1
        for column in labels
        if not is_blank(column[[row]])[0]
    )
