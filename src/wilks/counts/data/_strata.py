"""Which samples the null hypothesis lets us exchange, and in how many ways."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from wilks._arrays import Booleans, Floats, Integers
from wilks._design.blocks import disjoint_sets
from wilks.counts.kernels._groups import Groups, label_rows

_ROUNDING = 1e-8


@dataclass(frozen=True, slots=True, eq=False)
class Strata:
    """Stratum i holds the groups from bounds[i] to bounds[i + 1]."""

    groups: Groups
    bounds: Integers
    log_rearrangements: float


def find_strata(groups: Groups, reduced: int, matrix: Floats) -> Strata:
    """The levels of the reduced design's finest factor, such as pairs or batches.

    `matrix` is the full design in the caller's columns. The tested direction is already free of
    the other factors and covariates.
    """
    sizes, rows = np.diff(groups.bounds), matrix[groups.order[groups.bounds[:-1]]]
    kept, blocks = groups.leading(reduced).design, groups.blocks

    def is_kept(columns: Any) -> Booleans:
        found = np.zeros(columns.shape[1], bool) if blocks is None else ~blocks.varying(columns)
        columns = 1.0 * columns[:, ~found]
        left = columns if blocks is None else blocks.centred(columns)
        left = left - kept @ ((kept.T * sizes) @ left)
        found[~found] = np.abs(left).max(axis=0) <= _ROUNDING * np.abs(columns).max(axis=0)
        return found

    labels, tested = label_rows(kept), np.arange(len(sizes))
    if blocks is not None:
        labels = np.unique(blocks.codes * len(sizes) + labels, return_inverse=True)[1]
    if labels.max() + 1 != reduced:
        highest = rows == rows.max(axis=0)
        marks = np.column_stack([highest, ~highest])
        labels = disjoint_sets(marks[:, is_kept(marks) & marks.any(axis=0)], sizes)
        tested = label_rows(rows[:, ~is_kept(rows)])
    cells = np.unique(labels * len(sizes) + tested, return_inverse=True)[1]
    whole, parts = (gammaln(np.bincount(each, sizes) + 1).sum() for each in (labels, cells))
    # Many orders of a few samples still say little about tails.
    most = (len(matrix) - groups.width + 2) * math.log(2.0)
    # Without an intercept, the hypothesis is also about what no rearrangement moves.
    count = min(whole - parts, most) if is_kept(np.ones((len(sizes), 1)))[0] else 0.0

    order = np.argsort(labels, kind="stable")
    samples = groups.order[np.argsort(np.repeat(labels, sizes), kind="stable")]
    levels = None if blocks is None else blocks.codes[order]
    regrouped = Groups(samples, np.append(0, np.cumsum(sizes[order])), groups.design[order], levels)
    firsts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return Strata(regrouped, np.append(firsts, len(order)), float(count))
