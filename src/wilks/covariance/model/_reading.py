"""Checking the caller's table, and making a study of it."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from wilks._arguments import choice
from wilks._arrays import Booleans, Floats
from wilks._design import Design, read_design
from wilks._design.formula import Taken, evaluate, substitute
from wilks._design.frames import from_polars
from wilks._design.labels import MissingValueError, as_floats, find_label, gaps_in, values_of
from wilks._design.quantities import without_offsets
from wilks._structures.occasions import Occasions, read_axis
from wilks._text import listed
from wilks.covariance.model._groupings import Groupings
from wilks.covariance.model._known import Known, roots_of
from wilks.covariance.model._notation import Bar, joined, read_groupings, read_random, split_bars
from wilks.covariance.model._study import Study, as_numbers, checked_residuals
from wilks.covariance.model._table import Table

MOST_ROWS = 100_000_000
_LEADING_ONE = re.compile(r"^\s*1\s*\+")
_P = ParamSpec("_P")
_T = TypeVar("_T")


def require_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(
            f"The data have {rows:,} measurements, over the limit of {MOST_ROWS:,}. "
            "Fit a sample of the subjects."
        )


def read_table(data: Any) -> pd.DataFrame:
    """The caller's table, as pandas holds it."""
    data = from_polars(data)
    if not isinstance(data, pd.DataFrame | Mapping):
        raise TypeError(
            f"data must be a DataFrame with a row for each measurement, not {type(data).__name__}. "
            "For a matrix of subjects by occasions, use fit_wide."
        )
    table = data if type(data) is pd.DataFrame else pd.DataFrame(data)
    require_size(len(table))
    return table


def offering_to_drop(read: Callable[_P, _T]) -> Callable[_P, _T]:
    """Names the option in any error about a missing value."""

    # A decorator from contextlib would put its frame between the formula and the caller's names.
    @wraps(read)
    def reader(*args: _P.args, **options: _P.kwargs) -> _T:
        try:
            return read(*args, **options)
        except MissingValueError as error:
            raise ValueError(f"{str(error).removesuffix('.')} with missing='drop'.") from None

    return reader


@offering_to_drop
def read_study(
    formula: str,
    data: pd.DataFrame,
    subject: Hashable | None,
    time: Any,
    models: Sequence[Mapping[str, Any]] = (),
    *,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
) -> Study:
    """Check the caller's table. `models` has the `random` and `group` of each model to come."""
    drops = choice("missing", missing, ["raise", "drop"]) == "drop"
    columns: list[Hashable] = list(data.columns.tolist())
    left, right, bars = _read_formula(formula, columns)
    mean, offset_texts = without_offsets(right, columns) if "offset" in right else (right, [])
    subject, times = _read_roles(subject, time, columns)
    responses = substitute(left, columns)[1]
    if not responses:
        raise ValueError(f"The response {left!r} is not among the columns: {listed(columns, 20)}.")
    given = offset_texts if offset is None else [*offset_texts, offset]
    offsets = [Known.of(own, "offset", data) for own in given]
    weighting = None if weights is None else Known.of(weights, "weights", data)
    known = offsets if weighting is None else [*offsets, weighting]
    every_bar = [*bars, *_bars_of(models, subject, columns)]
    needed = [
        *([] if subject is None else [subject]),
        *times,
        *substitute(" ".join([mean, *(bar.effects for bar in every_bar)]), columns)[1],
        *(name for bar in every_bar for name in bar.grouping),
        *(find_label(m["group"], columns, "column") for m in models if m.get("group") is not None),
        *(name for own in known for name in own.columns),
    ]
    names = list(dict.fromkeys([*responses, *needed]))
    _require_distinct(names, data.columns)
    every_row = {name: data[name] for name in names}
    kept = ~reduce(np.logical_or, [pd.isna(values_of(every_row[name])) for name in responses])
    if not np.count_nonzero(kept):
        raise ValueError(f"No row has a value of {left!r}, so there is nothing to fit.")
    incomplete = _incomplete_rows(data, kept, needed, known) if drops else None
    if incomplete is not None:
        kept &= ~incomplete
    complete = data if kept.all() else data[kept]
    taken = every_row if complete is data else {name: complete[name] for name in names}
    used = Table.of(taken, complete.index)
    y = _read_response(left, taken, responses)
    root_weights, weight_source = None, None
    if weighting is not None:
        values, weight_source = weighting.read(used.frame, kept)
        root_weights = roots_of(values, used.index)
    shifts = [own.read(used.frame, kept) for own in offsets]
    shift = np.sum([values for values, _ in shifts], axis=0) if shifts else None
    designs = _read_designs([mean, *(bar.effects for bar in bars)], complete, root_weights, taken)
    residuals = checked_residuals(left, y, shift, designs[mean], used.index)
    groupings = Groupings(used)
    top = groupings.outermost(bar.grouping for bar in every_bar) if subject is None else (subject,)
    subjects = groupings.codes(top) if top else np.arange(len(y))
    for name in times:
        if taken[name].dtype.kind == "f" and (wild := np.isinf(as_floats(taken[name]))).any():
            raise ValueError(
                f"The time {name!r} is infinite in row {listed(used.index[wild])}. Correct it, or "
                "drop those rows."
            )
    axes = [read_axis(every_row[name], kept) for name in times]
    return Study(
        formula=f"{left} ~ {right}" if bars else formula.strip(),
        response=left,
        index=data.index,
        kept=kept,
        table=used,
        y=y,
        design=designs[mean],
        residuals=residuals,
        subject=joined(top) if top else None,
        subjects=subjects,
        subject_names=groupings.labels(top) if top else range(len(y)),
        occasions=Occasions(axes, subjects, int(np.bincount(subjects).max()) if top else 1),
        subject_named=subject is not None,
        subject_columns=top,
        groupings=groupings,
        bars=bars,
        designs=designs,
        incomplete=incomplete,
        offset=shift,
        offset_sources=tuple(source for _, source in shifts),
        weight_source=weight_source,
    )


def _read_designs(
    texts: list[str], data: pd.DataFrame, root_weights: Floats | None, taken: Taken
) -> dict[str, Design]:
    """By text. A random term often repeats the mean, with or without its implied intercept."""
    designs: dict[str, Design] = {}
    read: dict[str, Design] = {}
    for text in dict.fromkeys(texts):
        terms = _LEADING_ONE.sub("", text).strip()
        if terms in read:
            designs[text] = replace(read[terms], label=text.strip())
        else:
            designs[text] = read[terms] = read_design(
                text, data, root_weights=root_weights, taken=taken
            )
    return designs


def _read_formula(formula: Any, columns: list[Hashable]) -> tuple[str, str, tuple[Bar, ...]]:
    """The response, the mean with its offsets, and the random terms."""
    if not isinstance(formula, str) or not formula.partition("~")[0].strip() or "~" not in formula:
        raise ValueError(f"formula must be text such as 'y ~ arm * visit', not {formula!r}.")
    left, _, right = (part.strip() for part in formula.partition("~"))
    return left, *split_bars(right, columns)


def _read_roles(
    subject: Hashable | None, time: Any, columns: list[Hashable]
) -> tuple[Hashable | None, list[Hashable]]:
    times = [] if time is None else list(time) if isinstance(time, list | tuple) else [time]
    if len(times) > 2:
        raise ValueError(f"time takes one or two columns, not {listed(times)}.")
    if subject is None:
        if times:
            raise ValueError(
                "time names a subject's visits, so it needs subject, the column that says whose "
                "they are. Pass that, or for random terms alone, leave time out."
            )
        return None, []
    subject, *times = (find_label(name, columns, "column") for name in (subject, *times))
    if len({subject, *times}) <= len(times):
        raise ValueError(
            f"subject and time must be different columns, not {listed([subject, *times])}."
        )
    return subject, times


def _bars_of(
    models: Sequence[Mapping[str, Any]], subject: Hashable | None, columns: list[Hashable]
) -> list[Bar]:
    bars = []
    for model in models:
        random = model.get("random")
        for key in random if isinstance(random, Mapping) else ():
            read_groupings(key, columns)  # A key that names no column stops them all.
        with suppress(ValueError):  # That model fails alone, when it is read.
            bars += read_random(random, subject, columns)
    return bars


def _require_distinct(names: list[Hashable], columns: pd.Index) -> None:
    if not columns.is_unique:
        for name in columns[columns.duplicated()].intersection(names):
            raise ValueError(
                f"More than one column is called {name!r}. Rename or drop all but one."
            )


def _incomplete_rows(
    data: pd.DataFrame, kept: Booleans, names: list[Hashable], known: list[Known]
) -> Booleans:
    """Those of the `kept` rows that lack anything else."""
    gaps = {name: gaps_in(data[name]) & kept for name in names}
    gaps |= {own.option: own.gaps() & kept | gaps.get(own.option, False) for own in known}
    incomplete: Booleans = np.any([np.zeros_like(kept), *gaps.values()], axis=0)
    if incomplete.sum() == kept.sum():
        raise ValueError(
            "Every row with a response has a missing value in "
            f"{listed([name for name, own in gaps.items() if own.any()])}, so there is nothing to "
            "fit. Leave out the columns with most gaps."
        )
    return incomplete


def _read_response(text: str, taken: Taken, columns: list[Hashable]) -> Floats:
    numbers = {name: as_numbers(taken[name]) for name in columns}
    if substitute(text, taken)[0] == "_column0_":
        return numbers[columns[0]]
    table = pd.DataFrame(numbers, taken[columns[0]].index)
    matrix = evaluate(f"I({text})", table, intercept=False).matrix
    if matrix.shape[1] != 1:
        raise ValueError(f"The response {text!r} must be one column, not {matrix.shape[1]}.")
    return matrix[:, 0]
