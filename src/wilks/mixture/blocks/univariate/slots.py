"""A list of components as the arrays that the compiled family reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wilks._arrays import Floats
from wilks.mixture.blocks.univariate._interface import IMPOSSIBLE, normaliser
from wilks.mixture.components import Component, Hints, Uniform


class Slots(NamedTuple):
    """Arrays by slot are (k, columns * width)."""

    columns: int
    width: int
    kernels: list[int]
    normaliser: int
    initial: Floats
    free: Floats
    units: Floats
    lower: Floats
    upper: Floats
    weights: Floats | None
    order: Floats
    scaled: NDArray[np.uint8]
    intervals: NDArray[np.uint8]
    spread: float


def make_slots(
    components: Sequence[Component],
    hints: Sequence[Hints],
    *,
    weights: Sequence[float] | None = None,
    exchangeable: bool = False,
    width: int = 0,
) -> Slots:
    """With `hints` for each column. Only exchangeable components are put in order."""
    entries = [[c._entries(column, hint) for column, hint in enumerate(hints)] for c in components]
    width = max(width, *(len(column) for slot in entries for column in slot))
    table = np.tile(
        [IMPOSSIBLE, 0, 1, IMPOSSIBLE, IMPOSSIBLE], (len(components), len(hints), width, 1)
    )
    for j, slot in enumerate(entries):
        for column, own in enumerate(slot):
            table[j, column, : len(own)] = own
    fields: Any = np.ascontiguousarray(table.reshape(len(components), -1, 5).transpose(2, 0, 1))
    initial, free, units, lower, upper = fields
    order = np.zeros(1 + initial.shape[1])
    if exchangeable:
        order[: len(components[0]._order)] = components[0]._order
    return Slots(
        len(hints),
        width,
        [component._kernel().address for component in components],
        normaliser().address,
        initial,
        free,
        units,
        np.where(free, lower, initial),
        np.where(free, upper, initial),
        None if weights is None else np.array(weights, dtype=np.float64),
        order,
        np.array([component._has_free_scale for component in components], np.uint8),
        np.array([isinstance(c, Uniform) and not c._is_fixed for c in components], np.uint8),
        hints[0].sd,
    )
