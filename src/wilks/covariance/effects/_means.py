"""Marginal means: the model's predictions, averaged evenly over the other factors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Floats
from wilks._design import Design
from wilks._design.grid import At, Grid
from wilks._design.labels import find_label
from wilks._text import listed
from wilks.covariance.effects._wald import MeanInference


def marginal_rows(
    design: Design, factor: Hashable, by: Any, at: At = None, *, differences: bool = False
) -> tuple[pd.MultiIndex, Floats]:
    """Each cell, with `factor` varying fastest, and its weights on every column of the design."""
    grid = Grid(design, at)
    by = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    names = [grid.variable(name) for name in (*by, factor)]
    if len(set(names)) < len(names):
        raise ValueError(f"The factor and by must name each variable once, not {listed(names)}.")
    if differences and not set(grid.picked) & set(names):
        grid.require_effect(names[-1:])
    shown = {name: grid.picked.get(name) or grid.observed(name) for name in names}
    rows = grid.means(shown)
    cells = pd.MultiIndex.from_product(list(shown.values()), names=names)
    return cells, rows.reshape(len(cells), -1)


def difference_rows(
    cells: pd.MultiIndex, rows: Floats, baseline: Any
) -> tuple[pd.MultiIndex, Floats]:
    """Each level less the baseline, within every cell of the other variables."""
    levels = cells.get_level_values(-1).unique().tolist()
    if len(levels) < 2:
        raise ValueError(f"A difference needs two values of {cells.names[-1]!r}. Give more in at.")
    base = 0 if baseline is None else levels.index(find_label(baseline, levels, "level"))
    others = np.arange(len(cells)) % len(levels) != base
    differences = rows - np.repeat(rows[base :: len(levels)], len(levels), axis=0)
    labels = [(*cell[:-1], f"{cell[-1]} - {levels[base]}") for cell in cells[others]]
    return pd.MultiIndex.from_tuples(labels, names=cells.names), differences[others]


def tabulate(
    design: Design, inference: MeanInference, cells: pd.MultiIndex, rows: Floats, level: float
) -> pd.DataFrame:
    """A row for each cell. One that the data cannot estimate is marked, and left blank."""
    possible = design.can_estimate(rows)
    kept = rows[possible][:, list(design.kept)]
    table = inference.table(kept, cells[possible], level).reindex(cells)
    if not possible.all():
        table["estimable"] = possible
    return table.reset_index(allow_duplicates=True)
