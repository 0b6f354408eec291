"""Likelihoods of series that are quicker than a factorisation for each pattern."""

import numpy as np

from wilks._arrays import Floats
from wilks.covariance._markov_powers import MARKOV
from wilks.covariance.dense._divergence import Divergence
from wilks.covariance.dense._grid import grid_of
from wilks.covariance.dense._layout import LINKS, Layout, M, has_columns
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._markov import Markov
from wilks.covariance.dense._sampler import PatternSampler
from wilks.covariance.dense._scores import Scores
from wilks.covariance.dense._serial import Serial
from wilks.covariance.dense._series_scores import GappedScores, MarkovScores
from wilks.covariance.fitting._engine import Engine
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.fitting._replicates import Sampler
from wilks.covariance.model._model import Model

_SERIAL = "independent", *MARKOV
# Below this many operations for an evaluation by pattern, there is nothing to save.
_LEAST_WORK = 3e6


def quickest(engine: Engine, which: int, likelihood: Objective) -> Objective:
    """One of the engine's likelihoods, or a quicker one that follows its responses."""
    if not isinstance(engine, Layout):
        return likelihood
    assert isinstance(likelihood, Likelihood)
    if (markov := markov_of(engine, which, likelihood)) is not None:
        return markov
    grid = grid_of(engine)
    return likelihood if grid is None else grid.likelihood(which, likelihood)


def own_likelihood(engine: Engine, restricted: bool) -> Objective:
    """The quickest for an engine's one model and its own responses."""
    p = engine.models[0].study.design.rank
    return quickest(engine, 0, engine.likelihood(0, p, restricted))


def quickest_scores(layout: Layout, null: Likelihood, alternative: Likelihood) -> Scores:
    """Of a test's two likelihoods, whose responses it follows."""
    if (small := markov_of(layout, 0, null)) and (large := markov_of(layout, 1, alternative)):
        return MarkovScores(layout, small, large)
    if (grid := grid_of(layout)) is not None:
        return GappedScores(layout, null, alternative, grid)
    return Scores(layout, null, alternative)


def quickest_sampler(
    engine: Engine,
    truth: Floats,
    likelihood: Objective,
    alternative: Objective | None = None,
    scores: Scores | None = None,
) -> Sampler:
    """The engine's sampler, or a quicker one with the same draws. Only a layout has `scores`."""
    if not isinstance(engine, Layout):
        return engine.sampler(truth, likelihood, alternative)
    assert isinstance(likelihood, Likelihood)
    return PatternSampler(likelihood, truth, alternative, scores, _serial_of(engine, 0, likelihood))


def divergence_of(layout: Layout, theta: Floats) -> Divergence | None:
    """Of a test's alternative from its null at `theta`, if recursions serve both."""
    truth = _serial_of(layout, 0, layout.likelihood(0, 0, False))
    serial = truth and _serial_of(layout, 1, layout.likelihood(1, 0, False))
    return Divergence(truth, theta, serial) if truth and serial else None


def markov_of(layout: Layout, which: int, source: Likelihood) -> Markov | None:
    serial = _serial_of(layout, which, source)
    return None if serial is None else Markov(serial)


def _serial_of(layout: Layout, which: int, source: Likelihood) -> Serial | None:
    """None unless the model is one of those that it serves, and it saves work."""
    model = layout.models[which]
    rotated = all(own.form.exchangeable for own in layout.models)
    if rotated or model.structure not in _SERIAL or not has_columns(model):
        return None
    if not _markov_saves(layout, model, source.p, layout.parts[which].n_columns):
        return None
    serial = Serial(source, model.form.ranks)
    return serial if serial.valid else None


def _markov_saves(layout: Layout, model: Model, p: int, k: int) -> bool:
    chains = layout.patterns[layout.patterns[:, LINKS] > 0, M].astype(np.float64)
    work = len(layout.y) * (100 + 4 * p * p) + 500 * k * layout.patterns[:, M].sum()
    if chains**2 @ (chains + 100) <= max(_LEAST_WORK, work):
        return False
    # Where the mean and the effects could fit nearly all of a group's steps, patterns must tell.
    steps = np.bincount(model.groups) - (1 + k) * np.bincount(model.subject_groups)
    return bool(steps.min() > 2 * p + 10)
