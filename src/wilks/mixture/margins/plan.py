"""How to draw from a mixture so that the replicates have the observed margins.

Each class has its own shares of a column's levels: those of its rows. A draw goes to the level at
its quantile within its class, and normal columns are drawn with the correlations that this leaves
at the fit's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._model import Settings
from wilks.mixture.blocks.base import Block, Parameters
from wilks.mixture.blocks.gaussian import models
from wilks.mixture.blocks.gaussian.block import GaussianBlock, join
from wilks.mixture.core._curves import Curves
from wilks.mixture.core._margins import Margins
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._sample import Sample
from wilks.mixture.margins import _moments
from wilks.mixture.margins._classes import TRACE, fit_each_class, latent_classes

# A column with more levels is described by this many bins, which are finest in the tails.
_MOST_BINS = 256
_FARTHEST = 8.0  # standard deviations


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MarginPlan:
    """The mixture to draw from, and the arguments of `Margins`."""

    parameters: Parameters
    columns: list[int]
    levels: list[Floats]
    shares: list[Floats]
    places: list[Floats]
    is_observed: bool = True  # or else the levels are a law's, which no replicate matches exactly

    def compiled(self, n: int, *, by_rank: bool) -> Margins:
        by_rank &= self.is_observed
        return Margins(self.columns, self.levels, self.shares, Curves(self.places), n, by_rank)


class _Column(NamedTuple):
    """A column's levels and their shares; its bins' edges as shares, means and rows by class."""

    levels: Floats
    shares: Floats
    edges: Floats
    means: Floats
    table: Floats

    def quantiles(self, j: int) -> Floats:
        """The share of class j below each edge."""
        below = np.append(0.0, np.cumsum(self.table[j]))
        return np.asarray(below / below[-1])


def plan_margins(
    sample: Sample,
    settings: Settings,
    parameters: Parameters,
    columns: list[int],
    draws_of: Callable[[int], Floats],
    *,
    as_null: bool,
) -> MarginPlan:
    """The plan for these `columns`. `draws_of` gives many unrounded draws of a component.

    Normals fitted to such columns seldom find the real classes: they prefer an item's ceiling. So a
    test's null, whose replicates need the data's k classes, takes those of a latent class model.
    """
    k, block = len(parameters.weights), settings.block
    classes = latent_classes(sample, settings, k, columns) if as_null and k > 1 else None
    if classes is None:
        family = settings.evaluator(sample, k)
        rows = family.classify(sample.rows(), family.pack(*parameters))[0]
    else:
        rows, parameters = classes, fit_each_class(sample, settings, classes)
    observed = {c: _tabulate(sample.columns[c, : sample.n_rows], rows) for c in columns}
    values, knots = parameters.values.copy(), dict[int, Floats]()
    has_limit = np.isfinite(settings.support(sample))
    for part, places, own in _normal_parts(block, values):
        mapped = {
            a: observed[c] for a, c in enumerate(places) if c in observed and not has_limit[c].any()
        }
        tilts = k > 1 and not as_null and not models.shares_no_parameter(part.model)
        knots |= {places[a]: cuts for a, cuts in _adjust(part, own, mapped, tilts=tilts).items()}
    if others := [c for c in columns if c not in knots]:
        draws = [draws_of(j) for j in range(k)]
        for c in others:
            knots[c] = np.array(
                [np.quantile(own[c], observed[c].quantiles(j)) for j, own in enumerate(draws)]
            )
    return MarginPlan(
        parameters=parameters._replace(values=values),
        columns=columns,
        levels=[observed[c].levels for c in columns],
        shares=[observed[c].shares for c in columns],
        places=[np.array([knots[c][j], observed[c].edges]) for j in range(k) for c in columns],
    )


def _normal_parts(
    block: Block, values: Floats
) -> Iterator[tuple[GaussianBlock, list[int], Floats]]:
    """Each with its columns and a view of its values."""
    for part, columns, own in block.split(values):
        if isinstance(part, GaussianBlock):
            yield part, columns, own


def _tabulate(values: Floats, rows: Floats) -> _Column:
    """`rows` (k, n) says how much each row counts in each class."""
    from scipy.special import ndtr

    seen = values != MISSING
    levels, codes = np.unique(values[seen], return_inverse=True)
    table = np.array([np.bincount(codes, own) for own in rows[:, seen]])
    counts, firsts = table.sum(axis=0), np.arange(len(levels))
    if len(levels) > _MOST_BINS:
        spread = ndtr(np.linspace(-5.0, 5.0, _MOST_BINS))
        firsts = np.unique((len(levels) * spread).astype(np.intp))
    shares = counts / counts.sum()
    binned = np.add.reduceat(shares, firsts)
    return _Column(
        levels=levels,
        shares=shares,
        edges=np.append(0.0, np.cumsum(binned)),
        means=np.add.reduceat(shares * levels, firsts) / binned,
        table=np.add.reduceat(table + TRACE * counts, firsts, axis=1),
    )


def _adjust(
    block: GaussianBlock, values: Floats, mapped: dict[int, _Column], *, tilts: bool
) -> dict[int, Floats]:
    """Change the correlations in `values`; return each column's edges (k, any) among its draws.

    With `tilts`, the classes get the fit's variances, where the model keeps those from the rows'.
    """
    from scipy.special import ndtri

    means, covariances = block.moments(values, 0.0)
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    series, knots = np.tile(_moments.UNMAPPED, (*means.shape, 1)), {}
    is_full = block.d > 1 and not models.is_diagonal(block.model)
    for a, column in mapped.items():
        if tilts:
            table = _moments.with_variances(column.table, column.means, scales[:, a] ** 2)
            column = column._replace(table=table)
        quantiles = np.array([column.quantiles(j) for j in range(len(means))])
        cuts = np.clip(ndtri(quantiles), -_FARTHEST, _FARTHEST)
        knots[a] = means[:, [a]] + scales[:, [a]] * cuts
        for j in range(len(means) if is_full else 0):
            series[j, a] = _moments.hermite_series(
                column.means, np.diff(quantiles[j]), cuts[j, 1:-1]
            )
    if is_full and mapped:
        units = scales[:, :, None] * scales[:, None]
        latent = np.array(list(map(_moments.latent_correlations, covariances / units, series)))
        values[:] = join(means, units * latent)
    return knots
