"""Running the compiled search from Python."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wilks._compiled.threads import Workers
from wilks.mixture._exchange import Exchange, suits_exchange
from wilks.mixture._model import Settings
from wilks.mixture._regrowth import Regrowth, most_moves
from wilks.mixture.blocks.base import Parameters
from wilks.mixture.blocks.univariate._interface import IMPOSSIBLE
from wilks.mixture.data._sample import Sample

# A search needs no more once this many starts, and this share of its finalists, agree.
_ENOUGH_STARTS, _ENOUGH_SHARE = 4, 0.75
# Smaller models have few maxima. Discrete columns have more of them for their parameters.
_MANY_PARAMETERS, _MANY_DISCRETE_PARAMETERS = 50, 30
_SAME = 0.01  # in log-likelihood


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Solution:
    """The best maximum that a search found, and how the search went."""

    parameters: Parameters
    loglik: float
    objective: float  # `loglik` less the prices of going under the size floor
    converged: bool
    n_iter: int
    n_starts: int
    n_finished: int
    n_at_optimum: int
    singular: bool
    is_quick: bool = False  # whether it skipped the smaller fits, though its groups are not clear

    @property
    def merit(self) -> tuple[bool, float]:
        """Orders solutions. A singular one's likelihood is an artefact of rounding."""
        return not self.singular, self.objective

    @property
    def is_lone(self) -> bool:
        """Whether several starts finished, and only one came here."""
        return self.n_at_optimum == 1 < self.n_finished


class Solver:
    """Fits of up to `largest` components of one model to one sample, for one thread."""

    def __init__(
        self, sample: Sample, settings: Settings, largest: int, workers: Workers | None = None
    ) -> None:
        self._sample, self._settings, self._rows = sample, settings, sample.rows()
        self._workers = workers
        self._family, self._search = settings.search(
            sample, largest, settings.starts_for(largest), workers=workers
        )

    def chain(self, k: int, given: Sequence[Parameters] = ()) -> Iterator[Solution]:
        """Fits of 1 to k components, each grown from the one before; the last also from `given`."""
        solution = self.solve(None)
        yield solution
        for size in range(2, k + 1):
            n_starts = self._settings.starts_for(size)
            solution = self.solve(solution, n_starts, given if size == k else ())
            yield solution

    def exchanged(self, k: int, tick: Callable[[], object]) -> Solution | None:
        """The fit of k components without the smaller ones, where that search suits."""
        if not suits_exchange(self._sample, self._settings, k):
            return None
        exchange = Exchange(self._sample, self._settings, k, self._workers, tick)
        if (start := exchange.run()) is None:
            return None
        found = self._continued(start)
        found = replace(found, n_starts=exchange.n_starts, is_quick=not exchange.is_clear)
        if found.is_quick:
            found = replace(found, n_finished=exchange.n_rounds, n_at_optimum=exchange.n_at_top)
        return None if found.singular else found

    def _continued(self, start: Parameters) -> Solution:
        """The end of an earlier run, taken to the full tolerance."""
        found = self.solve(None, given=[start])
        if np.allclose(found.parameters.values, start.values, rtol=1e-7, atol=0.0):
            # A run that stays at its start has met no constraint, and so lost their flags.
            return replace(found, parameters=found.parameters._replace(flags=start.flags))
        return found

    def regrown(
        self, solution: Solution, smaller: Solution, tick: Callable[[], object] = lambda: None
    ) -> Solution:
        """A fit from `chain`, searched further if it is in doubt."""
        sample, settings, k = self._sample, self._settings, len(solution.parameters.weights)
        is_maximum = solution.converged and not solution.singular
        if not is_maximum or not most_moves(sample, settings, k):
            return solution
        if not self._may_gain(solution, smaller):
            return solution
        theta = self._family.pack(*solution.parameters)
        regrowth = Regrowth(sample, settings, self._family, theta, solution.objective, tick)
        regrowth.run()
        # The first climb stands for one of the starts that agreed.
        best, n_others = solution, solution.n_at_optimum - 1
        if regrowth.top > solution.objective:
            found = self._continued(Parameters(*self._family.unpack(regrowth.best)))
            if found.converged and found.merit > solution.merit:
                best, n_others = found, 0
        return replace(
            best,
            n_starts=solution.n_starts + regrowth.n_starts,
            n_finished=solution.n_finished + regrowth.n_climbs,
            n_at_optimum=n_others + regrowth.n_climbs_to(min(regrowth.top, best.objective)),
        )

    def alternative_to(self, null: Solution) -> Solution:
        """One more component, searched just as in a replicate. Regrowth only settles any doubt."""
        solution = self.solve(null, self._settings.starts_for(len(null.parameters.weights) + 1))
        further = self.regrown(solution, null) if solution.is_lone else solution
        return solution if further.merit > solution.merit else further

    def _may_gain(self, solution: Solution, smaller: Solution) -> bool:
        """Whether more search is worth its time."""
        k, count = len(solution.parameters.weights), self._settings.count_parameters
        has_items = bool(self._sample.is_discrete.any())
        if solution.is_lone or self._settings.block.has_many_maxima(k):
            return True
        if count(k) < (_MANY_DISCRETE_PARAMETERS if has_items else _MANY_PARAMETERS):
            return False
        price = 0.5 * (count(k) - count(k - 1)) * math.log(self._sample.total)
        if solution.objective - smaller.objective > price:
            return solution.n_at_optimum < max(_ENOUGH_STARTS, _ENOUGH_SHARE * solution.n_finished)
        # A class too many could go to many places, so starts that agree prove little. But among
        # measurements alone, the higher maxima are only a few rows that happen to lie close.
        return has_items

    def solve(
        self, smaller: Solution | None, n_starts: int = 0, given: Sequence[Parameters] = ()
    ) -> Solution:
        """Search from `n_starts` starts with one more component than `smaller`, and from `given`.

        With neither, fit one component.
        """
        pack = self._family.pack
        base = None if smaller is None else pack(*smaller.parameters)
        others = np.array([pack(*parameters) for parameters in given]) if given else None
        theta, record = self._search.fit(self._rows, base, others, n_starts)
        solution = Solution(parameters=Parameters(*self._family.unpack(theta)), **record)
        if solution.singular and self._sample.incomplete:
            return solution  # There is no maximum, which a twin of the smaller fit would hide.
        if (
            smaller is not None
            and self._settings.block.exchangeable
            and solution.merit < smaller.merit
        ):
            doubled = self.solve(None, given=[_with_twin(smaller.parameters)])
            doubled = replace(doubled, converged=solution.converged, n_starts=solution.n_starts)
            return better(solution, doubled)
        return solution


def better(first: Solution, second: Solution) -> Solution:
    """The higher maximum; the first if they tie."""
    return second if second.merit > first.merit else first


def _with_twin(parameters: Parameters) -> Parameters:
    """The same density, with the heaviest component halved into two."""
    heaviest = int(parameters.weights.argmax())
    twinned = Parameters._make(np.concatenate([part, part[[heaviest]]]) for part in parameters)
    twinned.weights[[heaviest, -1]] *= 0.5
    return twinned


def solve_checked(
    sample: Sample,
    settings: Settings,
    k: int,
    *,
    start: Parameters | None = None,
    workers: Workers | None = None,
    advance: Callable[[int], object] = lambda _: None,
    for_test: bool = False,
    thorough: bool = False,
) -> list[Solution]:
    """The maximum for k components, after any smaller ones that its search needed.

    `start` is the only start, unless the settings ask for a number of them. `for_test` gives
    the full search to the null, of k - 1, and grows k from it. `thorough` does not settle for a
    quick fit.
    """
    if reason := settings.obstacle(sample, k):
        raise ValueError(reason)
    solver, solutions = Solver(sample, settings, k, workers), []
    size, direct = k - for_test, None
    if start is None and (settings.n_starts or math.inf) > settings.block.n_starts(size, False):
        direct = solver.exchanged(size, lambda: advance(0))
    if direct and settings.n_starts is None and not (for_test or (thorough and direct.is_quick)):
        advance(k)
        return [direct]
    if start is not None and (settings.n_starts is None or k == 1):
        solutions.append(solver.solve(None, given=[start]))
        advance(k)
    else:
        for solution in solver.chain(size, [] if start is None else [start]):
            solutions.append(solution)
            advance(1)
        if len(solutions) > 1:
            solutions[-1] = solver.regrown(solutions[-1], solutions[-2], lambda: advance(0))
        if direct and direct.objective > solutions[-1].objective + _SAME:
            solutions[-1] = replace(direct, is_quick=False)
        if for_test:
            solutions.append(solver.alternative_to(solutions[-1]))
            advance(1)
    if reason := refusal(sample, settings, solutions[-1]):
        raise ValueError(reason)
    return solutions


def refusal(sample: Sample, settings: Settings, solution: Solution) -> str | None:
    """Why a solution is no fit at all: its likelihood is unbounded, or zero."""
    if solution.singular and sample.incomplete and (reason := settings.block.no_maximum(sample)):
        return reason
    if not solution.loglik <= 0.5 * IMPOSSIBLE * min(1.0, _least_frequency(sample)):
        return None
    parameters = solution.parameters
    family = settings.evaluator(sample, len(parameters.weights))
    worst = family.classify(sample.rows(), family.pack(*parameters))[1].argmin()
    value = ", ".join(f"{v:g}" for v in sample.observed()[0][worst])
    return (
        f"No component can have produced the row with the value {value}. Correct it, widen the "
        "fixed components, or add one that covers it."
    )


def _least_frequency(sample: Sample) -> float:
    return 1.0 if sample.frequency is None else float(sample.frequency[: sample.n_rows].min())
