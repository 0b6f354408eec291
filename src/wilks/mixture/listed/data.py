"""Reading data for listed components: labels become codes, and trials a further column."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from wilks._arrays import padded_zeros
from wilks._text import counted, listed
from wilks.mixture.components import (
    MOST_LEVELS,
    Bernoulli,
    Binomial,
    Categorical,
    Component,
    Poisson,
)
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._input import Columns, read_columns

_LARGEST_COUNT = 1e15


def encode(
    x: Any, components: Sequence[Component], missing: bool, names: Sequence[Hashable] | None = None
) -> tuple[Columns, tuple[Component, ...]]:
    """The data as the kernels read them, and the components with any levels filled in."""
    kinds = {type(component) for component in components}
    if len({component.discrete for component in components}) > 1 or (
        Categorical in kinds and len(kinds) > 1
    ):
        raise ValueError(
            f"The components {listed(sorted(kind.__name__ for kind in kinds))} do not share a "
            "support, so their densities cannot be mixed. A point mass at zero is Poisson(0)."
        )
    if Categorical in kinds:
        return _encode_labels(x, components, missing, names)
    data = read_columns(x, names, missing=missing and kinds == {Bernoulli})
    d = len(data.values)
    if d > 1 and not kinds <= {Bernoulli, Poisson}:
        raise ValueError(
            f"These components are for one column, and the data have {d}. With several, components "
            "must be Bernoulli, Categorical, Poisson, or Normal with nothing fixed."
        )
    for component in components:
        if component._columns not in (1, d):
            raise ValueError(
                f"{component!r} is for {component._columns} columns, and the data have {d}."
            )
    trials = [component.trials for component in components if isinstance(component, Binomial)]
    return _with_trials(data, trials) if trials else data, tuple(components)


def require_support(data: Columns, components: Sequence[Component], d: int) -> None:
    """Raise at the first value that no kind of component in the list could produce."""
    values = data.values[:d, : data.n]
    allowed = np.logical_or.reduce(
        [c._allows(values) for c in {type(c): c for c in components}.values()]
    )
    if components[0].discrete:
        allowed &= (values == np.floor(values)) & (values >= 0) & (values <= _LARGEST_COUNT)
    if (bad := np.argwhere(~allowed & (values != MISSING))).size:
        column, row = bad[0]
        raise ValueError(
            f"The value {values[column, row]:g} in {data.label(column)}, row {row}, is outside the "
            f"support of {type(components[0]).__name__}, which takes {components[0]._support}. "
            "Correct it, or choose another family."
        )


def _with_trials(data: Columns, trials: list[Any]) -> Columns:
    if np.size(trials[0]) not in (1, data.n) or not all(
        np.array_equal(t, trials[0]) for t in trials
    ):
        raise ValueError(
            f"trials must be one number, or one for each of the {counted(data.n, 'row')}, and the "
            "same in every component."
        )
    values = padded_zeros(2, data.n)
    values[0], values[1, : data.n] = data.values[0], trials[0]
    if (over := np.flatnonzero(values[0] > values[1])).size:
        successes, most = values[:, over[0]]
        raise ValueError(
            f"Row {over[0]} has {successes:g} successes in {most:g} trials. Successes cannot "
            "exceed trials: check that the two are not swapped."
        )
    return Columns(values, data.n, data.names)


def _encode_labels(
    x: Any, components: Sequence[Component], missing: bool, names: Sequence[Hashable] | None
) -> tuple[Columns, tuple[Component, ...]]:
    import pandas as pd

    from wilks._design.labels import as_factor

    given = {component.levels for component in components} - {None}
    if len(given) > 1:
        raise ValueError("The Categorical components have different levels. Give all the same.")
    levels: list[tuple[Any, ...]] = list(*given)

    def recode(c: int, column: Any) -> Any:
        factor = as_factor(pd.Series(column), f"item {c}")
        if not given:
            levels.append(
                tuple(
                    int(v) if isinstance(v, float) and v.is_integer() else v
                    for v in factor.categories
                )
            )
        if c >= len(levels) or len(levels[c]) > MOST_LEVELS:
            raise ValueError(
                f"Item {c} has no levels in the model, or more than the limit of {MOST_LEVELS}. "
                "Pass only the categorical items."
            )
        if strays := [level for level in factor.categories if level not in levels[c]]:
            raise ValueError(
                f"Item {c} has the value {listed(strays)}, outside its levels {listed(levels[c])}."
            )
        return np.array([*map(levels[c].index, factor.categories), np.nan])[factor.codes]

    data = read_columns(x, names, missing=missing, recode=recode)
    if len(data.values) != len(levels):
        raise ValueError(
            f"The model has {counted(len(levels), 'item')}, and the data {len(data.values)}."
        )
    return data, tuple(Categorical(component.probabilities, levels) for component in components)
