"""Making a sample: merging equal rows, and surveying each column's centre and rounding."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wilks._arguments import real_number
from wilks._arrays import Floats, frozen, padded_zeros
from wilks._text import counted
from wilks.mixture.core._rows import MISSING, Rows
from wilks.mixture.data._input import (
    LARGEST_VALUE,
    MOST_VALUES,
    Columns,
    are_counts,
    as_effective_rows,
    label_columns,
    read_frequencies,
)
from wilks.mixture.data._rounding import (
    Rounding,
    describe_coarse_columns,
    describe_coarseness,
    detect,
    has_few_levels,
    tally,
    with_floors,
)
from wilks.mixture.data._sample import MOST_DISTINCT, Role, Sample, survey
from wilks.mixture.data._source import Source

# Rounding is judged from this many rows. A grid that leaves no tie among them is harmless.
_MOST_SURVEYED = 100_000
# Sorting by more keys than this at once would keep an interrupt waiting.
_KEYS_PER_SORT = 8


def read_sample(
    data: Columns,
    sample_weight: Any = None,
    resolution: Any = "auto",
    *,
    roles: Sequence[Role] | None = None,
    least_step: float = 0.0,
    ends: Floats | None = None,
) -> Sample:
    """Reduce and survey the data. Without `roles`, every column is a centred indicator.

    A `least_step` floors every variance, so that constant and collinear columns can be fitted.
    Values at a column's limits, `ends` (d, 2), say nothing about its rounding.
    """
    frequency = None if sample_weight is None else read_frequencies(sample_weight, data.n)
    roles = tuple(roles or [Role.CENTRED] * len(data.values))
    d, notes = len(roles), []
    incomplete = bool(data.values.max() == MISSING)
    kept = None if frequency is None or frequency[: data.n].all() else frequency[: data.n] > 0
    if incomplete and (blank := (data.values[:d, : data.n] == MISSING).all(axis=0)).any():
        notes.append(f"Left out, as they hold no value at all: {counted(int(blank.sum()), 'row')}.")
        kept = ~blank if kept is None else kept & ~blank
    source = Source(n=data.n, kept=None if kept is None else np.flatnonzero(kept))
    if kept is not None:
        data, frequency = _select(data, frequency, np.flatnonzero(kept))
    sampling_weights = None
    if frequency is not None and not are_counts(frequency):
        sampling_weights = frequency[: data.n] = as_effective_rows(frequency[: data.n])
        sampling_weights = None if (sampling_weights == 1).all() else sampling_weights
    total = float(data.n if frequency is None else frequency.sum())
    if total <= 1:
        raise ValueError(
            f"The data amount to {total:g} observations, too few to fit anything. Pass one row for "
            "each observation."
        )
    distinct, order, places = None, None, None
    source = replace(source, frequency=None if frequency is None else frequency[: data.n])
    if sampling_weights is not None:
        values = data.values[:, : data.n]
        order = _lexsort(
            [sampling_weights, *values[::-1], *(_gap_keys(values) if incomplete else ())]
        )
        data, frequency = _select(data, frequency, order)
        total = math.fsum(sampling_weights)
        notes.append(
            f"sample_weight has fractions, so it holds sampling weights: the {data.n:,} rows count "
            f"as {total:,.0f}, their effective number."
        )
    elif distinct := Rows.view(data.values, frequency, 0, data.n, total).distinct(MOST_DISTINCT):
        values, counts, places = distinct
        order = _lexsort([*values[::-1], *(_gap_keys(values) if incomplete else ())])
        data, frequency = _select(Columns(values, len(counts), data.names), counts, order)
        total = float(counts[order].sum())
    elif incomplete:  # The kernels want rows with the same gaps side by side.
        order = _lexsort(_gap_keys(data.values[:, : data.n]))
        data, frequency = _select(data, frequency, order)
    if order is not None:
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        source = replace(source, stored=ranks if places is None else ranks[places])

    stored = surveyed = survey(data.n, _MOST_SURVEYED)
    own_counts = repeats = frequency if sampling_weights is None else None
    if not distinct and repeats is not None and total <= MOST_VALUES:
        # The very observations that repeated rows would give, since they steer the search.
        picks = survey(round(total), _MOST_SURVEYED)
        surveyed, own_counts = np.searchsorted(np.cumsum(repeats[: data.n]), picks, "right"), None
    origin, spreads, shapes, rounding = np.zeros(d), np.ones(d), np.zeros(d), []
    coarse: dict[str, dict[int, str]] = {"normal": {}, "continuous": {}}
    for c, given in enumerate(_read_resolution(resolution, d)):
        column, label = data.values[c, : data.n], label_columns(data.names, d, [c])
        levels, counts = _levels(column, surveyed, own_counts)
        if len(levels) <= 1:
            levels, counts = _levels(column, slice(data.n), repeats)
        if not len(levels):
            raise ValueError(f"Every value of {label} is missing. Drop the column.")
        centred = roles[c] is Role.CENTRED
        if roles[c] is Role.DISCRETE or ((least_step or not centred) and len(levels) == 1):
            rounding.append(Rounding(least_step, levels[:0]))
            continue
        origin[c] = middle = levels[len(levels) // 2]
        if surveyed is not stored and len(kept_levels := _levels(column, stored, None)[0]) > 1:
            origin[c] = kept_levels[len(kept_levels) // 2]  # It identifies the rows as stored.
        offsets = levels - middle
        spreads[c] = _spread(offsets, middle, label)
        shapes[c] = (np.abs(offsets) / spreads[c] * counts).sum() / counts.sum()
        is_item = has_few_levels(counts)
        if ends is not None and (inside := (ends[c, 0] < levels) & (levels < ends[c, 1])).sum() > 1:
            levels, counts = levels[inside], counts[inside]
        found = detect(levels - origin[c], counts)
        found = found if centred else Rounding(found.step, levels[: len(found.levels)])
        found = found if found.step >= least_step else Rounding(least_step, levels[:0])
        used = found if given is None else Rounding(given, levels[:0])
        held = levels - origin[c] if centred else levels
        if is_item:  # No floor makes it continuous: `margins` sees to its tests.
            rounding.append(replace(used, is_item=True))
        else:
            detected = given is None and not least_step
            rounding.append(with_floors(used, held, counts, total, detected=detected))
        if coarseness := describe_coarseness(levels, counts, found.step):
            coarse["normal" if centred else "continuous"][c] = coarseness
        if centred:
            column -= np.where(column == MISSING, 0.0, origin[c]) if incomplete else origin[c]
    for law, own in coarse.items():
        notes += describe_coarse_columns(own, partial(label_columns, data.names, d), law)
    # Items often tie in shape, but seldom in how they go with the rest.
    if len(items := [c for c in range(d) if roles[c] is Role.DISCRETE]) > 1:
        values = data.values[np.ix_(items, surveyed)]
        values[values == MISSING] = 0.0
        shapes[items] = values @ np.log1p(np.abs(values).sum(axis=0))
    return Sample(
        columns=frozen(data.values),
        frequency=frequency,
        n_rows=data.n,
        total=total,
        sampling_weights=sampling_weights,
        names=data.names,
        origin=frozen(origin),
        centre=frozen(np.where([role is Role.CENTRED for role in roles], origin, 0.0)),
        spreads=frozen(spreads),
        column_order=np.argsort(shapes.astype(np.float32), kind="stable"),
        rounding=tuple(rounding),
        incomplete=incomplete,
        roles=roles,
        floored=least_step > 0,
        notes=tuple(notes),
        source=source,
    )


def _levels(column: Floats, rows: Any, frequency: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values that these rows have, and their counts."""
    levels, counts = tally(column[rows], None if frequency is None else frequency[rows])
    return levels[levels < MISSING], counts[levels < MISSING]


def _gap_keys(values: Floats) -> list[Any]:
    """Keys that sort rows by their gaps, with eight columns in each."""
    return list(np.packbits(values == MISSING, axis=0, bitorder="little"))


def _lexsort(keys: Sequence[Any]) -> Any:
    """`numpy.lexsort`, in steps from the leading key, which stop when no rows tie."""
    order, count = np.arange(len(keys[0])), 1
    differs = np.zeros(len(order), dtype=bool)  # from the row before
    while keys and not differs[1:].all():
        keys, leading = keys[:-count], keys[-count:]
        order = order[np.lexsort([*(key[order] for key in leading), differs.cumsum()])]
        for ordered in (key[order] for key in leading):
            differs[1:] |= ordered[1:] != ordered[:-1]
        count = min(2 * count, _KEYS_PER_SORT)
    return order


def _select(data: Columns, frequency: Floats | None, rows: Any) -> tuple[Columns, Floats | None]:
    d, n = len(data.values), len(rows)
    packed = padded_zeros(d + 1, n)
    packed[:d, :n], packed[d, :n] = (
        data.values[:, rows] + 0.0,
        1 if frequency is None else frequency[rows],
    )
    return Columns(packed[:d], n, data.names), None if (packed[d, :n] == 1).all() else packed[d]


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
