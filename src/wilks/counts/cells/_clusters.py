"""Noticing rows that cluster by a column which is nested in what is tested.

The statistic is the share of a gene's residual variance that the column explains, averaged over
genes. Genes move together, so it is judged by rearranging whole rows (Freedman and Lane, 1983).
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks._design import Design
from wilks._design.labels import gaps_in, is_factor
from wilks._design.spaces import orthonormalise
from wilks.counts.cells._groups import crossed, first_rows, indicator, spans_groups
from wilks.counts.data._experiment import Experiment
from wilks.counts.kernels._groups import label_rows

_FEWEST_GENES, _MOST_GENES, _MOST_ROWS = 10, 200, 10_000
_WELL_EXPRESSED = 5
# Only weighs a gene's rows against each other, so a rough value serves.
_DISPERSION = 0.2
# Ratios of the variance between a column's levels to that within them. The first must also beat
# every rearrangement. The second stands alone, for studies with too few rearrangements: see
# `alarms` in benchmarks/calibration/cells.py.
_MATERIAL, _OVERWHELMING = 1.25, 5.0
_REARRANGEMENTS = 999
# After the first number of them, a lead of the second, in standard deviations, ends the search.
_FIRST_LOOK, _BEYOND_DOUBT = 50, 20.0
_ROUNDING = 1e-8
_MOST_CROSSING_LEVELS = 50


class Clustering(NamedTuple):
    column: Hashable
    n_levels: int
    ratio: float


def find_clustering(experiment: Experiment, design: Design, null: Floats) -> list[Clustering]:
    """The columns by which the residuals cluster, likeliest subject first.

    `null` is an orthonormal basis of the reduced design.
    """
    if len(experiment.active) < _FEWEST_GENES:
        return []
    sheet, nested, crossing = experiment.arrangement.sheet, {}, []
    for name, levels in _groupings(sheet, design):
        if _between(design.basis, levels).shape[1] > _between(null, levels).shape[1]:
            nested[name] = levels
        elif levels.max() < _MOST_CROSSING_LEVELS:
            crossing.append(levels)
    if not nested:
        return []
    rng = np.random.default_rng(0)
    # By label, so that the order of the rows changes nothing.
    rows = np.argsort(pd.util.hash_pandas_object(sheet.index).to_numpy(), kind="stable")
    rows = rows[:_MOST_ROWS]
    basis = design.basis[rows]
    basis = basis if len(rows) == len(sheet) else orthonormalise(basis)[0]
    residuals, found = _residuals(experiment, rows, basis), []
    for name, levels in nested.items():
        own = crossed([levels[rows]])
        shares = _Shares(_with_factors(basis, own, [each[rows] for each in crossing]), own)
        if ratio := shares.proven_ratio(residuals, rng):
            found.append(Clustering(name, int(levels.max()) + 1, ratio))
    return sorted(found, key=lambda c: (not is_factor(sheet[c.column]), -c.n_levels))


def _groupings(sheet: pd.DataFrame, design: Design) -> Iterator[tuple[Hashable, Integers]]:
    """The columns that put rows in groups, of which the design knows nothing."""
    variables = {} if design.formula is None else design.formula.prepared
    for name in sheet.columns:
        if name in variables:
            continue
        column = sheet[name]
        if column.dtype.kind == "f" and (column.to_numpy(np.float64, na_value=0.0) % 1).any():
            continue
        try:
            levels, labels = pd.factorize(column)
        except TypeError:  # Lists and the like.
            continue
        if not 1 < len(labels) < len(sheet):
            continue
        levels = crossed([np.where(gaps_in(column), -1 - np.arange(len(sheet)), levels)])
        if levels.max() + 1 == len(sheet) or spans_groups(design.basis, levels):
            continue
        # A name for each combination of the design's factors shows interactions, not subjects.
        factors = [variables[factor] for factor in design.levels]
        if not factors or crossed([*factors, levels]).max() > crossed(factors).max():
            yield name, levels


def _level_sums(basis: Floats, levels: Integers) -> Floats:
    """The basis in terms of the levels' indicators, each scaled to unit length."""
    sizes = np.bincount(levels)
    return np.asarray(indicator(levels, len(sizes)) @ basis / np.sqrt(sizes)[:, None])


def _between(basis: Floats, levels: Integers) -> Floats:
    """For each level, the directions of the basis that never vary within one."""
    vectors, cosines, _ = np.linalg.svd(_level_sums(basis, levels), full_matrices=False)
    return np.asarray(vectors[:, cosines > 1 - _ROUNDING] / np.sqrt(np.bincount(levels))[:, None])


def _with_factors(basis: Floats, levels: Integers, others: list[Integers]) -> Floats:
    """With the factors that cut across the arms, such as sex: omitting one inflates no test."""
    leaders = first_rows(levels)[levels]
    for other in others:
        if (other == other[leaders]).all():
            wider = orthonormalise(np.column_stack([basis, np.eye(other.max() + 1)[other]]))[0]
            basis = basis if spans_groups(wider, levels) else wider
    return basis


def _residuals(experiment: Experiment, rows: Integers, basis: Floats) -> Floats:
    """Pearson residuals (rows, genes) of well-expressed genes, about a linear fit of the logs."""
    batch = experiment.batch
    plenty = int(np.searchsorted(batch.totals, _WELL_EXPRESSED * experiment.table.shape[1]))
    first = max(min(plenty, len(batch) - _MOST_GENES), 0)
    genes = batch.rows[np.unique(np.linspace(first, len(batch) - 1, _MOST_GENES).astype(np.intp))]
    if experiment.table.is_sparse:
        counts = experiment.table.take(genes, rows).T
    else:
        counts = experiment.table.take(genes)[:, rows].T
    exposure = experiment.exposure
    depths = (exposure[genes] if len(exposure) > 1 else exposure)[:, rows].T
    rates = counts / depths
    logs = np.log(rates + 0.5 / np.median(depths, axis=0))
    means = depths * np.exp(basis @ (basis.T @ (logs - logs.mean(axis=0))))
    means *= (counts.sum(axis=0) + _ROUNDING) / means.sum(axis=0)
    residuals = (counts - means) / np.sqrt(means + _DISPERSION * means**2)
    return np.asarray(residuals[:, counts.any(axis=0)])


class _Shares:
    """How much of the residuals' variance some levels explain, beyond a design."""

    def __init__(self, basis: Floats, levels: Integers) -> None:
        sizes = np.bincount(levels)
        self.basis, self.levels = basis, levels
        self.scaled = indicator(levels, len(sizes)).multiply(sizes[:, None] ** -0.5).tocsc()
        self.sums = _level_sums(basis, levels)
        _, cosines, directions = np.linalg.svd(self.sums, full_matrices=False)
        varies = cosines <= 1 - _ROUNDING
        # The levels and the design overlap along these, which must not count twice.
        self.overlap = (self.sums @ directions[varies].T / np.sqrt(1 - cosines[varies] ** 2)).T
        self.between_df = len(sizes) - np.count_nonzero(~varies)
        self.within_df = len(levels) - basis.shape[1] - self.between_df

    def share(self, residuals: Floats) -> float:
        """Of residuals that have unit length in each gene."""
        fitted = self.basis.T @ residuals
        sums = self.scaled @ residuals - self.sums @ fitted
        explained = (sums**2).sum(axis=0) + ((self.overlap @ sums) ** 2).sum(axis=0)
        return float(np.mean(explained / np.maximum(1 - (fitted**2).sum(axis=0), _ROUNDING)))

    def proven_ratio(self, residuals: Floats, rng: np.random.Generator) -> float | None:
        """The variance between levels over that within them, unless it is slight or chance."""
        residuals = residuals - self.basis @ (self.basis.T @ residuals)
        lengths = np.linalg.norm(residuals, axis=0)
        residuals = np.ascontiguousarray((residuals / (lengths + 1e-300))[:, lengths > 1e-6])
        if min(self.between_df, self.within_df) < 1 or residuals.shape[1] < _FEWEST_GENES:
            return None
        seen = self.share(residuals)
        ratio = float(seen / max(1 - seen, _ROUNDING) * self.within_df / self.between_df)
        if ratio < _MATERIAL:
            return None
        if ratio >= _OVERWHELMING and self.between_df > 1 and residuals.shape[1] >= _MOST_GENES / 2:
            return ratio
        # Arms may differ in their variance, so rows stay in theirs if that leaves any freedom.
        arms = label_rows(_between(self.basis, self.levels))
        arms = arms[self.levels] * (2 * (arms.max() + 1) <= len(arms))
        places, order, shares = np.argsort(arms, kind="stable"), np.empty_like(arms), []
        for done in range(1, _REARRANGEMENTS + 1):
            order[places] = np.argsort(arms + rng.random(len(arms)))
            shares.append(self.share(residuals[order]))
            if shares[-1] > seen - _ROUNDING:
                return None
            if done == _FIRST_LOOK and seen - np.mean(shares) > _BEYOND_DOUBT * np.std(shares):
                break
        return ratio
