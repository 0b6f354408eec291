"""The wild bootstrap (Wu, 1986), of a null fit's residuals and predicted effects.

Each keeps its size and its place, and takes a random sign. So replicates have the data's tails, and
the data's noisy subjects and items, but no covariance that the null lacks. A difference in variance
would survive new signs. Where the alternative adds one, the values also change places.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
from scipy import special

from wilks._arrays import Floats, Integers
from wilks.covariance._rows import times_residual_root
from wilks.covariance.fitting._objective import Objective
from wilks.covariance.fitting._workspaces import Workspaces
from wilks.covariance.model._model import Model
from wilks.covariance.sparse._system import System, Systems
from wilks.covariance.testing._pair import Bootstrap
from wilks.covariance.testing._wild_sampler import WildSampler

# The normal data sets that show how far each prediction shrinks, as (batches, sets in each).
_PROBES = 4, 16
# Subjects trade residuals with at least this many others, those nearest in their number of rows.
_BAND = 12


class Pool(NamedTuple):
    """Values of unit variance. A unit is a level of a term, or a subject."""

    values: Floats
    places: Integers  # of each value, among the rows or the columns of Z
    starts: Integers  # of each unit's values
    bands: Integers  # edges of the runs of units that may change places
    whole: bool  # whether a unit's values keep their order and share a sign
    shuffled: bool


class _Block(NamedTuple):
    """The levels of a term that share a covariance, and its principal axes."""

    columns: Integers  # (levels, k), of Z
    axes: Floats
    root: Floats


@dataclass(frozen=True, eq=False)
class WildBootstrap:
    """A replicator: the `bootstrap` of a sparse pair, without its normal draws."""

    bootstrap: Bootstrap
    reason: str
    workspaces: Workspaces = field(default_factory=Workspaces, init=False)

    @cached_property
    def pools(self) -> tuple[Pool, Pool]:
        run = self.bootstrap
        return _pools(cast("Systems", run.layout), run.truth, run.widths[0])

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        build, rows = (
            partial(self.bootstrap.loop, self._sampler),
            np.full((stop - start, 1), np.nan),
        )
        return self.workspaces.fill(build, seed, start, rows)[:, 0]

    def _sampler(self, truth: Floats, null: Objective, alternative: Objective) -> WildSampler:
        source = self.bootstrap.layout.likelihood(0, 0, False)
        return WildSampler(source, truth, self.pools, null, alternative)


def residuals_differ(null: Model, alternative: Model) -> bool:
    """Whether the two model the residuals differently."""
    ours, theirs = (
        (model.structure, model.group, model.form.lower.tolist(), model.form.upper.tolist())
        for model in (null, alternative)
    )
    return ours != theirs


def _pools(layout: Systems, theta: Floats, p: int) -> tuple[Pool, Pool]:
    """The residuals and the effects of the first model, at its estimate `theta`."""
    null, alternative = layout.models
    row_order, column_order = layout.systems[0].draw_orders(layout.systems[1:])
    blocks = _blocks(layout.systems[0], theta, np.argsort(column_order))
    predict = _Predictor(layout, theta, p, blocks)
    residuals, *effects = (values[..., 0] for values in predict(layout.y[:, None]))
    kept, *reliabilities = predict.reliabilities(row_order)
    residuals = _whitened((residuals / np.sqrt(kept))[:, None])[:, 0]
    shuffled = residuals_differ(null, alternative)
    view = layout.systems[int(null.structure == "independent")].view
    subjects = view.model.study.subjects[view.rows]
    values = [
        _whitened(_unshrunk(own, reliability)) @ block.axes.T
        for own, reliability, block in zip(effects, reliabilities, blocks, strict=True)
    ]
    return (
        _by_subject(residuals, subjects, row_order, shuffled),
        _by_level(values, blocks, null.group != alternative.group),
    )


def _blocks(system: System, theta: Floats, ranks: Integers) -> list[_Block]:
    model, found = system.view.model, []
    firsts = (first for first, _ in model.blocks)
    matrices = dict(zip(firsts, model.random_matrices(theta), strict=True))
    for (_, own), (grouping, offset) in zip(model.term_parameters, system.term_places, strict=True):
        for group, first in enumerate(own):
            nodes = system.nodes[grouping]
            nodes = np.unique(nodes[model.groups == group] if len(own) > 1 else nodes)
            columns = system.elimination.columns[nodes] + offset
            sizes, axes = np.linalg.eigh(matrices[first])
            columns = np.add.outer(columns[np.argsort(ranks[columns])], np.arange(len(sizes)))
            found.append(_Block(columns, axes, axes * np.sqrt(np.maximum(sizes, 0))))
    return found


class _Predictor:
    """Takes responses to the white residuals and effects that best explain them."""

    def __init__(self, layout: Systems, theta: Floats, p: int, blocks: list[_Block]) -> None:
        self._model, self._theta, self._blocks = layout.models[0], theta, blocks
        self._z, self._x = layout.systems[0].design, layout.x[:, :p]
        self._likelihood = layout.likelihood(0, 0, False)
        self._duals = self._likelihood.solve(theta, self._x) if p else self._x

    def __call__(self, responses: Floats) -> list[Floats]:
        beta = np.linalg.solve(self._x.T @ self._duals, self._duals.T @ responses)
        duals = self._likelihood.solve(self._theta, responses - self._x @ beta)
        loads = self._z.T @ duals
        effects = (block.root.T @ loads[block.columns] for block in self._blocks)
        return [self._coloured(duals), *effects]

    def _coloured(self, values: Floats) -> Floats:
        if self._model.structure == "independent":
            return self._deviations * values
        return times_residual_root(self._model, self._theta, values, 0.5)

    @cached_property
    def _deviations(self) -> Floats:
        return times_residual_root(self._model, self._theta, np.ones((len(self._x), 1)), 0.5)

    def reliabilities(self, row_order: Integers) -> list[Floats]:
        """The share of each one's variance that its prediction has."""
        generator, (n_batches, size) = np.random.default_rng(0), _PROBES
        sums = [np.zeros((2, len(row_order)))]
        sums += [np.zeros((2, *block.columns.shape)) for block in self._blocks]
        for _ in range(n_batches):
            truths = [generator.standard_normal((*own.shape[1:], size)) for own in sums]
            truths[0][row_order], effects = truths[0].copy(), np.zeros((self._z.shape[1], size))
            for block, truth in zip(self._blocks, truths[1:], strict=True):
                effects[block.columns] = block.root @ truth
            noise = self._coloured(truths[0])
            for own, truth, guess in zip(
                sums, truths, self(noise + self._z @ effects), strict=True
            ):
                own += [(guess**2).sum(axis=-1), ((truth - guess) ** 2).sum(axis=-1)]
        return [np.maximum(found / (found + missed), 1e-12) for found, missed in sums]


def _unshrunk(predictions: Floats, reliability: Floats) -> Floats:
    """Effects that, with a replicate's own noise, give predictions of the sizes observed.

    The predictions themselves would meet that noise a second time, which thins their tails.
    """
    noise = 1 - reliability
    squares = np.maximum(predictions**2 / reliability - noise, 0)
    usual = special.chdtrc(3, noise) - noise * special.chdtrc(1, noise)
    return np.asarray(np.sign(predictions) * np.sqrt(squares / usual))


def _whitened(values: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(values.T @ values / len(values))
    return np.asarray(values @ (axes / np.sqrt(np.maximum(sizes, 1e-8))) @ axes.T)


def _by_subject(residuals: Floats, subjects: Integers, order: Integers, shuffled: bool) -> Pool:
    _, firsts, sizes = np.unique(subjects[order], return_index=True, return_counts=True)
    ranked = np.lexsort([firsts, sizes])
    places = order[np.argsort(np.argsort(ranked)[subjects[order]], kind="stable")]
    sizes, bands = sizes[ranked], [0]
    for edge in (np.flatnonzero(np.diff(sizes)) + 1).tolist():
        if min(edge - bands[-1], len(sizes) - edge) >= _BAND:
            bands.append(edge)
    starts = np.append(0, sizes.cumsum())
    return Pool(residuals[places], places, starts, np.array([*bands, len(sizes)]), False, shuffled)


def _by_level(values: list[Floats], blocks: list[_Block], shuffled: bool) -> Pool:
    counts, widths = np.array([own.shape for own in values], np.intp).reshape(-1, 2).T
    return Pool(
        np.concatenate([np.zeros(0), *(own.ravel() for own in values)]),
        np.concatenate([np.zeros(0, np.intp), *(block.columns.ravel() for block in blocks)]),
        np.append(0, np.repeat(widths, counts).cumsum()),
        np.append(0, counts.cumsum()),
        True,
        shuffled,
    )
