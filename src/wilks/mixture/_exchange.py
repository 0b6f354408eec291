"""A search for many normal components that does not fit every smaller number of them.

The mixture grows by half at each step, through its best splits. Rounds then split some components
and merge as many pairs (Ueda, Nakano, Ghahramani and Hinton, 2000), fewer after each failure
(Fritzke, 2020). The number of passes hardly depends on k.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks.mixture._model import Settings
from wilks.mixture.blocks.base import Parameters
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.gaussian.models import has_equal_covariances, shares_no_parameter
from wilks.mixture.core._family import Constant, Starts
from wilks.mixture.core._moves import Moves
from wilks.mixture.data._sample import Sample

# benchmarks/peers/many_components.py measures what these constants achieve.
_FEWEST_COMPONENTS = 7
# For each component. With fewer, chance makes higher maxima even among clear groups.
_FEWEST_ROWS = 25
# Longer data are searched on a sample: so many rows for each component, and so many in all.
_ROWS_TO_SEARCH, _FEWEST_TO_SEARCH = 400, 6_000
# In more columns, a few random directions seldom find the best split of groups that overlap.
_MOST_COLUMNS_IF_UNCLEAR = 40
# Starts for each component's split, while growing and afterwards.
_FIRST_STARTS, _LATER_STARTS = 2, 3
_SHORT_RUN, _LONG_RUN = 4, 40
# Differences in log-likelihood. A round may step a little downhill, to cross close maxima.
_TOLERANCE, _SAME, _DOWNHILL = 0.05, 0.5, 3.0
_ROUGH_TOL = 1e-6  # for each row: as far as single precision can climb
# A run is abandoned if this many more cycles at its pace would not take it far enough.
_REACH = 6.0
_NEIGHBOURS = 2
_PATIENCE, _MOST_ROUNDS = 8, 30
# After a round of one split has failed, the next has this many.
_FRESH_BREADTH = 3
# Splits are chosen by their gain, times a lognormal of this sd, times a factor for each failure.
_JITTER, _DISCOUNT = 0.5, 0.1
# Gains are understated and losses overstated, since neighbours are held. Groups are clear if not
# even this many times a split's gain would pay for a merge.
_MARGIN = 7.0
_MOST_OVERLAP = 0.1  # the share of rows that two draws of their components would disagree on
_N_RESCUES = 2


def suits_exchange(sample: Sample, settings: Settings, k: int) -> bool:
    """Whether these are many normals on complete rows."""
    is_plain = not (sample.incomplete or settings.membership.formula)
    block = settings.block
    # Covariances that share only a part have several maxima for the same groups.
    is_normal = type(block) is GaussianBlock and (
        shares_no_parameter(block.model) or has_equal_covariances(block.model)
    )
    is_large = k >= _FEWEST_COMPONENTS and sample.n_rows >= _FEWEST_ROWS * k
    return is_large and is_plain and is_normal and settings.max_iter >= _LONG_RUN


class Exchange:
    """One search for k components. `n_starts` counts the splits that it has tried.

    `is_clear` says that no group is left to find. `n_at_top` of the `n_rounds` ended at the best.
    """

    def __init__(
        self,
        sample: Sample,
        settings: Settings,
        k: int,
        workers: Workers | None,
        tick: Callable[[], object],
    ) -> None:
        self._sample, self._settings, self._k, self._tick = sample, settings, k, tick
        room = k + math.ceil(k / 3)
        self._family, search = settings.search(sample, room, 1, workers=workers, rough=True)
        self._theta, self._height = search.fit(sample.rows(), None, None, 0)[0], -math.inf
        self._moves = Moves(search, sample.rows(), max(_ROWS_TO_SEARCH * k, _FEWEST_TO_SEARCH))
        self._rng = np.random.default_rng(settings.seed)
        added = settings.count_parameters(k) - settings.count_parameters(k - 1)
        self._price = 0.5 * added * math.log(sample.total)  # what BIC asks of a component
        self._best, self._top = self._theta, -math.inf
        self._is_wide, self._ends = sample.d > _MOST_COLUMNS_IF_UNCLEAR, list[float]()
        self.n_starts, self.n_rounds, self.n_at_top, self.is_clear = 0, 0, 0, False

    def run(self) -> Parameters | None:
        """A point near the maximum, in the order of means; or None if this search is unfit."""
        if not self._grow():
            return None
        loss = self._climb()
        self.n_rounds = len(self._ends)
        self.n_at_top = sum(end > self._top - _SAME for end in self._ends)
        if self.is_clear or not self._is_wide:
            # Losses grow with the rows, and a small group may lie outside the sample.
            self._rescue(loss * self._sample.total / self._moves.total)
        if self._is_wide and not self.is_clear:
            return None
        tolerance = max(_ROUGH_TOL, self._settings.tol) * self._sample.total
        self._theta = self._moves.climb(self._best, self._settings.max_iter, tolerance)[0]
        values = self._family.unpack(self._theta)[1]
        means = self._settings.block.moments(values, np.zeros(1))[0]
        return Parameters(*self._family.unpack(self._theta[np.lexsort(means.T[::-1])]))

    def _climb(self) -> float:
        """Make rounds while they help. If groups are clear, returns the least loss by a merge."""
        breadth, n_failed, tries = math.ceil(self._k / 3), 0, np.zeros(0)
        patience = 1 if self._is_wide else _PATIENCE
        while n_failed < patience and len(self._ends) <= _MOST_ROUNDS:
            if tries.all():
                overlaps = self._moves.survey(self._theta)
                (halves, gains), tries = self._splits(_LATER_STARTS), np.zeros(self._k)
                if loss := self._loss_if_clear(overlaps, gains.max()):
                    self.is_clear = True
                    return loss
            chances = np.where(np.isfinite(gains), np.maximum(gains, _TOLERANCE), -np.inf)
            chances *= self._rng.lognormal(0.0, _JITTER, self._k) * _DISCOUNT**tries
            tries[np.argsort(-chances, kind="stable")[:breadth]] += 1
            top, divided = self._top, _divided(self._theta, halves, chances, breadth)
            if self._exchange(divided, may_undo=not n_failed):
                tries[:] = 1  # The splits are now those of another fit.
            n_failed = 0 if self._top > top + _SAME else n_failed + 1
            if n_failed:
                breadth = breadth - 1 or _FRESH_BREADTH
        return 0.0

    def _loss_if_clear(self, overlaps: Floats, gain: float) -> float:
        """The least loss by a merge, if it is far above any split's `gain`; or else zero."""
        is_apart = overlaps.sum() < _MOST_OVERLAP * self._moves.total
        if not (is_apart and self._height == self._top and gain < self._price):
            return 0.0
        loss = float(self._merges(self._theta, overlaps)[2].min())
        return loss if loss > max(0.5 * self._price, _MARGIN * gain) else 0.0

    def _grow(self) -> bool:
        """Reach k components. False if no component can be split, or the fit is singular."""
        while (size := len(self._theta)) < self._k:
            self._moves.survey(self._theta)
            halves, gains = self._splits(_FIRST_STARTS)
            start = _divided(self._theta, halves, gains, min(self._k - size, math.ceil(size / 2)))
            if len(start) == size:
                return False
            passes = _SHORT_RUN if len(start) < self._k else 2 * _SHORT_RUN
            self._theta, self._height = self._moves.climb(start, passes, _TOLERANCE)
        self._best, self._top, self._ends = self._theta, self._height, [self._height]
        return math.isfinite(self._height)

    def _exchange(self, theta: Floats, *, may_undo: bool) -> bool:
        """Merge down to k components, and move there if that is high enough.

        The last components of `theta` are the halves of splits, which only `may_undo` rejoins.
        """
        n_splits = len(theta) - self._k
        twins = -np.arange(1, len(theta) + 1)
        if not may_undo:
            twins[len(theta) - 2 * n_splits :] = np.arange(n_splits).repeat(2)
        theta = self._moves.climb(theta, _SHORT_RUN, _TOLERANCE)[0]
        while len(theta) > self._k:
            theta, twins = self._merged(theta, twins)
        target = self._height - _DOWNHILL
        theta, height = self._moves.climb(theta, _LONG_RUN, _TOLERANCE, target, _REACH)
        self._ends.append(height)
        if height > self._top:
            self._best, self._top = theta, height
        if height > target:
            self._theta, self._height = theta, height
        return height > target

    def _starts(self) -> Starts:
        reseeded = replace(self._settings, seed=int(self._rng.integers(2**62)))
        return reseeded.starts(self._family, self._sample)

    def _splits(self, n_starts: int) -> tuple[Floats, Floats]:
        """The two halves of each surveyed component, and what they gain."""
        self._tick()
        count = n_starts * len(self._theta)
        self.n_starts += count
        return self._moves.splits(self._starts(), count)

    def _merges(self, theta: Floats, overlaps: Floats) -> tuple[Integers, Floats, Floats]:
        """Pairs of neighbours in the surveyed `theta`, each as one component, and the losses."""
        roots = np.sqrt(theta[:, int(Constant.WEIGHT)])
        closeness = overlaps / np.outer(roots, roots)
        np.fill_diagonal(closeness, -1.0)
        nearest = np.argsort(-closeness, axis=1, kind="stable")[:, :_NEIGHBOURS].tolist()
        pairs = np.array(
            sorted({(min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row}), np.intp
        )
        return pairs, *self._moves.merges(pairs)

    def _merged(self, theta: Floats, twins: Integers) -> tuple[Floats, Integers]:
        """After the cheapest merges that share no component and join no `twins`, down to k."""
        pairs, merged, losses = self._merges(theta, self._moves.survey(theta))
        losses[twins[pairs[:, 0]] == twins[pairs[:, 1]]] = np.inf
        is_kept, added = np.ones(len(theta), bool), list[int]()
        for index in np.argsort(losses, kind="stable"):
            if len(added) < len(theta) - self._k and is_kept[pairs[index]].all():
                is_kept[pairs[index]] = False
                added.append(index)
        alone = twins.min(initial=0) - np.arange(1, len(added) + 1)
        return np.concatenate([theta[is_kept], merged[added]]), np.append(twins[is_kept], alone)

    def _rescue(self, loss: float) -> None:
        """On all rows, try a component at the worst-fitted one and at the densest clump."""
        self._moves.use_all_rows()
        self._best, self._top = self._moves.climb(self._best, _SHORT_RUN, _TOLERANCE)
        starts = self._starts()
        for index in range(_N_RESCUES):
            self._theta, self._height = self._best, self._top
            if (start := self._moves.rescue(starts, self._theta, index)) is not None:
                theta, height = self._moves.climb(start, _SHORT_RUN, _TOLERANCE)
                if height - self._top > (loss / _MARGIN if self.is_clear else 0.5 * self._price):
                    self.is_clear = False
                    self._exchange(theta, may_undo=True)


def _divided(theta: Floats, halves: Floats, gains: Floats, count: int) -> Floats:
    """After the `count` best splits, or all that there are."""
    chosen = np.argsort(-gains, kind="stable")[: min(count, np.isfinite(gains).sum())]
    return np.concatenate([np.delete(theta, chosen, axis=0), *halves[chosen]])
