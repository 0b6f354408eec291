"""A design's distinct rows, as the kernels take them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks._arrays import Booleans, Floats, Integers
from wilks._design import Design
from wilks._design.blocks import Blocks, absorbing, blocks_of
from wilks._design.matrix import design_columns
from wilks._design.spaces import TOLERANCE, complete

MOST_COEFFICIENTS = 500
_ROUNDING = 1e-8


class Groups(NamedTuple):
    """See `Block`. Coefficients and contrasts have the absorbed levels first."""

    order: Integers
    bounds: Integers
    design: Floats  # the dense columns
    levels: Integers | None = None  # of each group, if any are absorbed

    @property
    def absorbed(self) -> int:
        return 0 if self.levels is None else int(self.levels.max()) + 1

    @property
    def width(self) -> int:
        return self.absorbed + len(self.design.T)

    @property
    def blocks(self) -> Blocks | None:
        """The levels, with each group standing for its samples."""
        return None if self.levels is None else Blocks(self.levels, np.diff(self.bounds))

    @property
    def rows(self) -> Floats:
        """`Block.design`."""
        if (blocks := self.blocks) is None:
            return self.design
        level = np.ones(len(self.design)), blocks.codes, blocks.heights
        return np.ascontiguousarray(np.column_stack([self.design, *level]))

    def as_rows(self, contrasts: Floats) -> Floats:
        """Contrasts in the form of `rows`."""
        if not (absorbed := self.absorbed):
            return np.array(contrasts, order="C")
        row, level = np.nonzero(self._weighs_levels(contrasts))
        counts, dense = np.bincount(row, minlength=len(contrasts)), len(self.design.T)
        rows = np.zeros((len(contrasts), dense + 1 + 2 * counts.max(initial=0)))
        rows[:, : contrasts.shape[1] - absorbed], rows[:, dense] = contrasts[:, absorbed:], counts
        at = dense + 1 + 2 * (np.arange(len(row)) - np.searchsorted(row, row))
        rows[row, at], rows[row, at + 1] = level, contrasts[row, level]
        return rows

    def _weighs_levels(self, contrasts: Floats) -> Booleans:
        """Which of the weights on absorbed levels are more than rounding."""
        sizes = np.abs(contrasts)
        least = TOLERANCE * sizes.max(axis=1, keepdims=True, initial=0.0)
        return np.asarray(sizes[:, : self.absorbed] > least)

    def leading(self, p: int) -> "Groups":
        """With only the first `p` columns, which include all the absorbed."""
        return self._replace(design=self.design[:, : p - self.absorbed].copy())

    def in_runs(self, factors: Floats) -> "Groups":
        """With equal factors together in each group, since each run costs a logarithm."""
        groups = np.repeat(np.arange(len(self.design)), np.diff(self.bounds))
        return self._replace(order=self.order[np.lexsort([factors[self.order], groups])])

    def cells(self, p: int) -> Integers | None:
        """Each group's cell, if the first `p` columns have a coefficient for each."""
        if self.levels is not None:
            return self.levels if p == self.absorbed else None
        labels = label_rows(self.design[:, :p])
        return labels if labels.max() + 1 == p else None

    def without(self, contrast: Floats) -> "Groups":
        """The design in which a contrast of the dense columns is zero."""
        return self._replace(design=self.design @ complete(contrast[self.absorbed :, None]))


def label_rows(rows: Floats) -> Integers:
    """A number for each row, shared by those that are equal but for rounding."""
    scales = np.abs(rows).max(axis=0, initial=0.0) + _ROUNDING
    keys = rows @ (np.sin(np.arange(1.0, rows.shape[1] + 1) ** 2) / scales)
    order = np.argsort(keys)
    labels = np.zeros(len(rows), np.int64)
    labels[order[1:]] = np.cumsum(np.diff(keys[order]) > _ROUNDING)
    return labels


def group_samples(matrix: Floats, basis: Floats, blocks: Blocks | None = None) -> Groups:
    """Group equal rows of `matrix`, and keep one row of `basis` for each.

    With `blocks`, the first columns of `basis` are those of its levels.
    """
    keys = matrix
    if blocks is not None:  # Level by level, which keeps each one's sums in the cache.
        keys = np.column_stack([matrix[:, blocks.varying(matrix)], blocks.codes])
    order = np.lexsort(keys.T) if keys.size else np.arange(len(keys))
    ordered = keys[order]
    firsts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1)))
    bounds, samples = np.append(firsts, len(order)), order[firsts]
    if blocks is None:
        return Groups(order, bounds, np.ascontiguousarray(basis[samples]))
    dense = np.ascontiguousarray(basis[samples, len(blocks) :])
    return Groups(order, bounds, dense, blocks.codes[samples])


def require_few_coefficients(count: int, cause: str | None = None) -> None:
    """`cause` says why the levels of a blocking factor are among them."""
    if count > MOST_COEFFICIENTS:
        lead = "The design has" if cause is None else f"{cause}, so the design counts as"
        raise ValueError(
            f"{lead} {count:,} coefficients, over the limit of {MOST_COEFFICIENTS}. Only the "
            "levels of one blocking factor that is not tested are exempt. Use fewer terms."
        )


def read_blocked(design: Any, sheet: pd.DataFrame, name: str) -> Design:
    """`read_design`, with a blocking factor absorbed."""
    return absorbing(*design_columns(design, sheet, name))


def groups_of(design: Design) -> Groups:
    return group_samples(design.matrix, design.basis, blocks_of(design))
