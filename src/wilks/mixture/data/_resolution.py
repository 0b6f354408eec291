"""The caller's `resolution`, for the columns of a table."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from wilks._arrays import Floats
from wilks.mixture.data._input import Table, as_numbers
from wilks.mixture.data._labels import in_order_of, labels_of
from wilks.mixture.data._sample import Role, Sample

_GRID_TOLERANCE = 1e-2
_FEWEST_ROWS_FOR_A_GRID = 30


def resolution_by_column(resolution: Any, names: Sequence[Hashable], roles: Sequence[Role]) -> Any:
    """One value for all, or a list in the columns' order. Discrete columns can have none."""
    measured = [name for name, role in zip(names, roles, strict=True) if role is not Role.DISCRETE]
    if labels_of(resolution) is not None:
        steps = dict(zip(measured, in_order_of(measured, resolution, "resolution"), strict=True))
        if len(steps) == len(measured) == len(resolution) or len(measured) == len(names):
            return [steps.get(name) for name in names]
        resolution = in_order_of(names, resolution, "resolution")
    resolution = list(resolution) if np.ndim(resolution) else resolution
    pairs = zip(resolution, roles, strict=False) if isinstance(resolution, list) else []
    idle = (
        [step for step, role in pairs if role is Role.DISCRETE]
        if measured or pairs
        else [resolution]
    )
    if any(step and str(step).strip().lower() != "auto" for step in idle):
        raise ValueError(
            f"resolution={resolution!r} describes rounded measurements, and these columns' "
            "components are discrete. Leave it out for them."
        )
    return resolution


def resolution_for_refit(sample: Sample, given: Any, table: Table) -> list[Any]:
    """The fit's steps where new data are rounded as its own were, or else the caller's choice.

    A replicate may have too few ties to show the rounding that it was given. Uneven cells are
    found anew, since no one step stands for them.
    """
    steps = list(given) if isinstance(given, list) else [given] * sample.d
    for c, rounding in enumerate(sample.rounding):
        if rounding.cells or not rounding.step or (values := as_numbers(table.columns[c])) is None:
            continue
        values = values[np.isfinite(values)].astype(np.float64)
        if rounding.levels.size:
            # Outside the range of the levels, replicates are not moved onto them.
            levels = rounding.levels + sample.centre[c]
            alike = np.isin(values, levels).sum() > 0.5 * len(values)
        else:
            alike = _has_step(values - sample.origin[c], rounding.step)
        if alike:
            steps[c] = rounding.step
    return steps


def _has_step(offsets: Floats, step: float) -> bool:
    """Whether the values lie on this grid, and on no coarser one unless by chance."""
    places = np.round(offsets / step)
    if not (np.abs(offsets / step - places) <= _GRID_TOLERANCE).all():
        return False
    gaps = np.diff(np.unique(np.clip(places, -(2**53), 2**53))).astype(np.int64)
    return bool(len(places) < _FEWEST_ROWS_FOR_A_GRID or np.gcd.reduce(gaps) <= 1)
