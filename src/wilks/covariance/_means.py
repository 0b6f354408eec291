"""Marginal means: the model's predictions, averaged evenly over the other factors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Floats
from wilks._design import Design
from wilks._design.labels import find_label
from wilks.covariance._wald import Satterthwaite

_MOST_CELLS = 20_000_000


def marginal_rows(design: Design, factor: Hashable, by: Any) -> tuple[pd.MultiIndex, Floats]:
    """Each cell, with `factor` varying fastest, and its weights on every column of the design.

    Covariates are held at their mean, unless they are among those asked for.
    """
    assert design.formula is not None
    variables = design.formula.variables
    by = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    shown = [find_label(name, variables.columns, "variable of the mean") for name in (*by, factor)]
    if len(set(shown)) < len(shown):
        raise ValueError(f"{factor!r} cannot also be in by.")
    values: dict[Hashable, Any] = {}
    for name in [*shown, *(name for name in variables.columns if name not in shown)]:
        column = variables[name]
        discrete = name in shown or name in design.levels or column.dtype == "category"
        values[name] = column.drop_duplicates().sort_values() if discrete else [column.mean()]
    if np.prod([float(len(v)) for v in values.values()]) * len(design.every_name) > _MOST_CELLS:
        raise ValueError(
            "The factors have too many combinations to average over. Use wald with your own "
            "weights."
        )
    grid = pd.MultiIndex.from_product(list(values.values()), names=list(values)).to_frame(
        index=False
    )
    cells = pd.MultiIndex.from_product([list(values[name]) for name in shown], names=shown)
    rows = design.formula.at(grid[list(variables.columns)])
    return cells, rows.reshape(len(cells), -1, rows.shape[1]).mean(axis=1)


def difference_rows(
    cells: pd.MultiIndex, rows: Floats, baseline: Any
) -> tuple[pd.MultiIndex, Floats]:
    """Each level less the baseline, within every cell of the other variables."""
    levels = cells.get_level_values(-1).unique().tolist()
    base = 0 if baseline is None else levels.index(find_label(baseline, levels, "level"))
    others = np.arange(len(cells)) % len(levels) != base
    differences = rows - np.repeat(rows[base :: len(levels)], len(levels), axis=0)
    labels = [(*cell[:-1], f"{cell[-1]} - {levels[base]}") for cell in cells[others]]
    return pd.MultiIndex.from_tuples(labels, names=cells.names), differences[others]


def tabulate(
    design: Design, inference: Satterthwaite, cells: pd.MultiIndex, rows: Floats, level: float
) -> pd.DataFrame:
    """A row for each cell. One that the data cannot estimate is marked, and left blank."""
    possible = design.can_estimate(rows)
    kept = rows[possible][:, list(design.kept)]
    table = inference.table(kept, cells[possible], level).reindex(cells)
    if not possible.all():
        table["estimable"] = possible
    return table.reset_index(allow_duplicates=True)
