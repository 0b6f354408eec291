"""Likelihoods of series that are quicker than a factorisation for each pattern."""

import numpy as np

from wilks.covariance.dense._grid import grid_of
from wilks.covariance.dense._layout import LINKS, Layout, M
from wilks.covariance.dense._likelihood import Likelihood
from wilks.covariance.dense._markov import Markov
from wilks.covariance.fitting._engine import Engine
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.model._model import Model

_SERIAL = "ar1", "exponential"
# Below this many operations for an evaluation by pattern, there is nothing to save.
_LEAST_WORK = 3e6


def quickest(engine: Engine, which: int, likelihood: Objective) -> Objective:
    """One of the engine's likelihoods, or a quicker one that follows its responses."""
    if not isinstance(engine, Layout):
        return likelihood
    assert isinstance(likelihood, Likelihood)
    model = engine.models[which]
    if _markov_saves(engine, model, likelihood.p):
        markov = Markov(likelihood, model.form.ranks)
        if markov.valid:
            return markov
    grid = grid_of(engine)
    return likelihood if grid is None else grid.likelihood(which, likelihood)


def own_likelihood(engine: Engine, restricted: bool) -> Objective:
    """The quickest for an engine's one model and its own responses."""
    p = engine.models[0].study.design.rank
    return quickest(engine, 0, engine.likelihood(0, p, restricted))


def _markov_saves(layout: Layout, model: Model, p: int) -> bool:
    if model.structure not in _SERIAL or model.terms:
        return False
    chains = layout.patterns[layout.patterns[:, LINKS] > 0, M].astype(np.float64)
    if chains**2 @ (chains + 100) <= max(_LEAST_WORK, len(layout.y) * (100 + 4 * p * p)):
        return False
    # Where the mean could fit nearly all of a group's steps, only the patterns can tell.
    steps = np.bincount(model.groups) - np.bincount(model.subject_groups)
    return bool(steps.min() > 2 * p + 10)
