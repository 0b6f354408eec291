"""Data for univariate blocks: labels become codes, and trials a further column."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks._arrays import Floats, padded_zeros
from wilks._text import counted, listed
from wilks.mixture.components import (
    MOST_LEVELS,
    Bernoulli,
    Binomial,
    Categorical,
    Component,
    Poisson,
    aligned,
)
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._input import Columns, Table, label_columns, read_columns

_LARGEST_COUNT = 1e15


def encode(
    table: Table, components: Sequence[Component], missing: bool, frequency: Floats | None = None
) -> tuple[Columns, tuple[Component, ...]]:
    """The data as the kernels read them, and the components matched to their labels and levels."""
    kinds, d = {type(component) for component in components}, len(table.columns)
    _require_one_support(components)
    components = aligned(components, table.names)
    if isinstance(components[0], Categorical):
        return _encode_labels(table, components, missing)
    if d > 1 and not kinds <= {Bernoulli, Poisson}:
        raise ValueError(f"These components are for one column, and the data have {d}.")
    if d > 1 and Poisson in kinds:
        remedy = "Drop or fill such rows, or fit family='poisson' with missing='ignore'."
        data = read_columns(table, remedy_for_gaps=remedy)
    else:
        data = read_columns(table, missing=missing)
    for component in components:
        if component._columns not in (1, d):
            raise ValueError(
                f"{component!r} is for {component._columns} columns, and the data have {d}."
            )
    if not any(isinstance(component, Binomial) for component in components):
        return data, components
    return _with_trials(data, table, components, frequency)


def _require_one_support(components: Sequence[Component]) -> None:
    kinds = {type(component) for component in components}
    if len({isinstance(component, Categorical) for component in components}) > 1:
        remedy = "Make every component Categorical, or none."
    elif len({component.discrete for component in components}) > 1:
        remedy = "Use components that are all discrete, or all continuous."
    else:
        return
    raise ValueError(
        f"The components {listed(sorted(kind.__name__ for kind in kinds))} do not share a "
        f"support, so their densities cannot be mixed. {remedy}"
    )


def require_support(data: Columns, table: Table, components: Sequence[Component]) -> None:
    """Raise at the first value that no kind of component in the list could produce."""
    d = len(table.columns)
    values = data.values[:d, : data.n]
    allowed = np.logical_or.reduce(
        [c._allows(values) for c in {type(c): c for c in components}.values()]
    )
    if components[0].discrete:
        allowed &= (values == np.floor(values)) & (values >= 0) & (values <= _LARGEST_COUNT)
    if (bad := np.argwhere(~allowed & (values != MISSING))).size:
        column, row = bad[0]
        raise ValueError(
            f"The value {values[column, row]:g} in {label_columns(data.names, d, [column])}, "
            f"{table.place(row)}, is outside the support of {type(components[0]).__name__}, which "
            f"takes {components[0]._support}. Correct it, or choose another family."
        )


def _with_trials(
    data: Columns, table: Table, components: Sequence[Component], frequency: Floats | None
) -> tuple[Columns, tuple[Component, ...]]:
    components = [c._for_rows(table.index) if isinstance(c, Binomial) else c for c in components]
    trials, *others = (c.trials for c in components if isinstance(c, Binomial))
    if np.size(trials) not in (1, table.n_given) or not all(
        np.array_equal(other, trials) for other in others
    ):
        raise ValueError(
            f"trials must be one number, or one for each of the {counted(table.n_given, 'row')}, "
            "and the same in every component."
        )
    if np.ndim(trials) and table.rows is not None:
        trials = trials[table.rows]
    values = padded_zeros(2, data.n)
    values[0], values[1, : data.n] = data.values[0], trials
    if (over := np.flatnonzero((values[0] > values[1]) & (values[0] != MISSING))).size:
        successes, most = values[:, over[0]]
        raise ValueError(
            f"{table.place(over[0], 'Row')} has {successes:g} successes in {most:g} trials. "
            "Successes cannot exceed trials: check that the two are not swapped."
        )
    mean = float(np.average(values[1, : data.n], weights=frequency))
    return Columns(values, data.n, data.names), tuple(
        c._with(_mean_trials=mean) if isinstance(c, Binomial) else c for c in components
    )


def _encode_labels(
    table: Table, components: Sequence[Component], missing: bool
) -> tuple[Columns, tuple[Component, ...]]:
    import pandas as pd

    from wilks._design.labels import as_factor, plain

    given, d = components[0].levels, len(table.columns)
    if given is not None and len(given) != d:
        raise ValueError(
            f"The model has {counted(len(given), 'item')}, and the data {d}. Pass one column for "
            "each item."
        )
    levels: list[tuple[Any, ...]] = []
    ordered = np.resize(components[0]._ordered, d)

    def recode(c: int, column: Any) -> Any:
        name = table.names[c] if table.names else c
        factor = as_factor(pd.Series(column), name)
        found = [
            int(v) if isinstance(v, float) and v.is_integer() else v for v in factor.categories
        ]
        if given is None and ordered[c] and any(isinstance(level, str) for level in found):
            _require_declared_order(column, name)
        levels.append(tuple(found) if given is None else given[c])
        if len(levels[c]) > MOST_LEVELS:
            raise ValueError(
                f"Item {name!r} has {len(levels[c]):,} levels, more than the limit of "
                f"{MOST_LEVELS}. Drop it, or merge its levels."
            )
        loose = [plain(level) for level in levels[c]]
        if strays := [v for v in found if v not in levels[c] and loose.count(plain(v)) != 1]:
            raise ValueError(
                f"Item {name!r} has the value {listed(strays)}, outside its levels "
                f"{listed(levels[c])}. Recode it, or drop its rows."
            )
        codes = [levels[c].index(v) if v in levels[c] else loose.index(plain(v)) for v in found]
        return np.array([*codes, np.nan])[factor.codes]

    data = read_columns(table, missing=missing, recode=recode)
    return data, tuple(component._for_levels(levels) for component in components)


def _require_declared_order(column: Any, name: Any) -> None:
    if not hasattr(column, "categories"):
        raise ValueError(
            f"Item {name!r} is ordinal, but text has no order. Make it a pandas categorical with "
            "its levels in order, or use 'categorical'."
        )


def decode(columns: Floats, kind: Component) -> list[Any]:
    """Simulated columns (d, n) with labels for codes, and whole numbers as integers."""
    x: Any = columns
    if isinstance(kind, Categorical):
        tables = [np.array([*levels, np.nan], dtype=object) for levels in kind.levels]
        x = np.array(
            [t[np.nan_to_num(c, nan=-1).astype(int)] for t, c in zip(tables, columns, strict=True)]
        )
        if all(isinstance(level, numbers.Real) for table in tables for level in table):
            x = x.astype(np.float64)
    if kind.discrete and x.dtype != object and (x == np.floor(x)).all():
        x = x.astype(np.int64)
    return list(x)
