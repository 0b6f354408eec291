"""Replicates in which each of several skew-t columns is skewed on its own.

A skew-t leans in one direction, so an extra component gains by covering another, and replicates
need the same misfit. They are drawn as normal scores, with each class's means and covariances.
Each column then goes to the same quantiles of a fit to it alone, by as many skew-t's as the null
has. The observed margins would not do: they hold the very groups that the test looks for.
"""

from dataclasses import replace

import numpy as np

from wilks._arrays import Floats
from wilks.mixture._model import Settings
from wilks.mixture._simulation import build_simulator
from wilks.mixture._solve import Solver
from wilks.mixture.blocks.base import Parameters
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.student.block import StudentBlock
from wilks.mixture.components import Normal
from wilks.mixture.data._sample import Sample
from wilks.mixture.margins.plan import MarginPlan

_DRAWS = 50_000
# The map is linear between these normal scores.
_KNOTS = np.linspace(-7.0, 7.0, 561)
# Keeps a small class's covariance of scores positive definite.
_RIDGE = 1e-6


def own_skews(sample: Sample, settings: Settings, null: Parameters) -> MarginPlan | None:
    """The plan, if `margins` is "auto" and some columns are jointly skew-t."""
    values, k = null.values.copy(), len(null.weights)
    parts = [
        (part, columns, own)
        for part, columns, own in settings.block.split(values)
        if isinstance(part, StudentBlock) and part.skewed and part.d > 1
    ]
    if settings.margins != "auto" or not parts:
        return None
    family = settings.evaluator(sample, k)
    classes = family.classify(sample.rows(), family.pack(*null))[0] + 1e-12
    places: dict[int, Floats] = {}
    for part, columns, own in parts:
        scores = np.array([_normal_scores(sample, c) for c in columns])
        normals = [_normal_of(scores, rows) for rows in classes]
        own[:] = part.values_of(normals, np.zeros(part.d))
        places |= {c: _places(normals, null.weights, a) for a, c in enumerate(columns)}
    tallies = [np.unique(_draw_alone(sample, settings, c, k), return_counts=True) for c in places]
    return MarginPlan(
        parameters=null._replace(values=values),
        columns=list(places),
        levels=[levels for levels, _ in tallies],
        shares=[counts / _DRAWS for _, counts in tallies],
        places=list(places.values()) * k,
        is_observed=False,
    )


def _normal_scores(sample: Sample, column: int) -> Floats:
    """By mid-rank; NaN for a gap."""
    from scipy.special import ndtri

    rows, counts = sample.of_columns([column]).observed()
    seen, scores = ~np.isnan(rows[:, 0]), np.full(len(rows), np.nan)
    codes = np.unique(rows[seen, 0], return_inverse=True)[1]
    totals = np.bincount(codes, None if counts is None else counts[seen])
    scores[seen] = ndtri((np.cumsum(totals) - 0.5 * totals) / totals.sum())[codes]
    return scores


def _normal_of(scores: Floats, rows: Floats) -> Normal:
    """Of scores (d, n), with these weights. Gaps shrink a correlation a little."""
    weights = np.where(np.isnan(scores), 0.0, rows)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.nansum(weights * scores, axis=1)
    errors = np.sqrt(weights) * np.nan_to_num(scores - mean[:, None])
    return Normal(mean, covariance=errors @ errors.T + _RIDGE * np.eye(len(mean)))


def _places(normals: list[Normal], weights: Floats, column: int) -> Floats:
    """The distribution function of one column of their mixture, as a curve."""
    from scipy.special import ndtr

    below = [ndtr((_KNOTS - own.mean[column]) / own.sd[column]) for own in normals]
    return np.array([_KNOTS, weights @ below])


def _draw_alone(sample: Sample, settings: Settings, column: int, k: int) -> Floats:
    """From the column's own fit, rounded as it is."""
    sample = sample.of_columns([column])
    if sample.incomplete:
        rows = sample.each_row()
        seen = ~np.isnan(sample.observed()[0][rows, 0])
        sample = replace(sample.of_rows(rows[seen]), incomplete=False)
    block = StudentBlock(d=1, normal=GaussianBlock(d=1, model="V"), skewed=True)
    settings = replace(settings, block=block, limits=None, margins="model")
    *_, fit = Solver(sample, settings, k).chain(k)
    many = replace(sample, frequency=None, sampling_weights=None).resized(_DRAWS)
    return np.asarray(build_simulator(many, settings, fit.parameters).simulate(0, 0)[0])
