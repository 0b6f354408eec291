"""Fitting many covariance models at once, with starts shared among them.

At each k a few pilot models search for themselves. The rest start from the pilots' fits and
from their own smaller one. The leading fits then get the full search of `mixture.fit`.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping

from wilks._compiled.threads import Workers
from wilks.mixture._model import Settings
from wilks.mixture._solve import Solution, Solver, better
from wilks.mixture.blocks.gaussian.models import is_nested
from wilks.mixture.data._sample import Sample
from wilks.mixture.selection._small_groups import why_unsupported

# Cheap to fit, and unlike one another.
_PILOTS = ("EEE", "VVI", "VVV")
_N_LEADERS = 3
_PILOT_STARTS = 8
_FOLLOWER_STARTS = 2


class Survey:
    """`solutions[model][k - 1]` for each model, up to its `largest` k."""

    def __init__(
        self,
        sample: Sample,
        models: Mapping[str, Settings],
        largest: Mapping[str, int],
        workers: Workers,
    ) -> None:
        self._sample, self._models, self._largest, self._workers = sample, models, largest, workers
        # With one model there is nothing else for the threads to share but its rows.
        within = workers if len(largest) == 1 else None
        self._solvers = {
            model: Solver(sample, models[model], k, within) for model, k in largest.items()
        }
        self.solutions: dict[str, list[Solution]] = {model: [] for model in largest}

    def search_fully(self, advance: Callable[[int], object]) -> None:
        """Fit every model just as `mixture.fit` would."""

        def fit_all(model: str) -> None:
            chain, solver = self.solutions[model], self._solvers[model]
            for solution in self._search(model, range(self._largest[model] + 1), advance):
                if chain and solution.merit < chain[-1].merit and not solution.singular:
                    chain.append(better(solution, solver.solve(chain[-1], _PILOT_STARTS)))
                else:
                    chain.append(solution)
                advance(1)

        self._workers.map(fit_all, list(self._largest))

    def search_together(
        self, score: Callable[[str, Solution], float], advance: Callable[[int], object]
    ) -> None:
        """Fit every model from shared starts, then fully search those with the lowest `score`."""
        for k in range(1, max(self._largest.values()) + 1):
            models = [model for model, largest in self._largest.items() if k <= largest]
            pilots = [model for model in models if self._code(model) in _PILOTS] or models
            self._extend(pilots, k + _PILOT_STARTS, [])
            found = [self.solutions[model][-1] for model in pilots]
            self._extend(
                [model for model in models if model not in pilots], _FOLLOWER_STARTS, found
            )
            self._respect_nesting(k)
            advance(len(models))
        searched: set[tuple[str, int]] = set()
        # A longer search may take a leader to a maximum that cannot win, and so make new leaders.
        while (leaders := self._leaders(score)) and leaders[0] not in searched:
            self._deepen([key for key in leaders if key not in searched], advance)
            searched.update(leaders)
            for k in range(2, max(self._largest.values()) + 1):
                self._respect_nesting(k)

    def _leaders(self, score: Callable[[str, Solution], float]) -> list[tuple[str, int]]:
        """The models and sizes that could win, best first."""
        ranked = sorted(
            (score(model, solution), model, k)
            for model, chain in self.solutions.items()
            for k, solution in enumerate(chain, 1)
        )
        supported = (
            (value, model, k)
            for value, model, k in ranked
            if not why_unsupported(self._sample, self._models[model], self.solutions[model][k - 1])
        )
        leaders = list(itertools.islice(supported, _N_LEADERS))
        # What a longer search can gain grows with the number of parameters.
        return [
            (model, k)
            for value, model, k in leaders
            if value - leaders[0][0] < 0.5 * self._models[model].count_parameters(k)
        ]

    def _search(
        self, model: str, sizes: Collection[int], advance: Callable[[int], object]
    ) -> Iterator[Solution]:
        """Fits from one component up. Those of these `sizes` are just what `mixture.fit` finds."""
        solver, smaller = self._solvers[model], None
        for k, solution in enumerate(solver.chain(max(sizes)), 1):
            if smaller is not None and k in sizes:
                yield solver.regrown(solution, smaller, lambda: advance(0))
            else:
                yield solution
            smaller = solution

    def _code(self, model: str) -> str:
        return self._models[model].block.covariance or ""

    def _extend(self, models: list[str], n_starts: int, found: list[Solution]) -> None:
        given = [solution.parameters for solution in found]

        def extend(model: str) -> None:
            chain, solver = self.solutions[model], self._solvers[model]
            chain.append(solver.solve(chain[-1], n_starts, given) if chain else solver.solve(None))

        self._workers.map(extend, models)

    def _deepen(self, leaders: list[tuple[str, int]], advance: Callable[[int], object]) -> None:
        def deepen(model: str) -> None:
            chain, sizes = self.solutions[model], [k for own, k in leaders if own == model]
            for index, solution in enumerate(self._search(model, sizes, advance)):
                chain[index] = better(solution, chain[index])
                advance(0)  # These fits are counted already, but the bar's clock should run.

        self._workers.map(deepen, list(dict.fromkeys(model for model, _ in leaders)))

    def _respect_nesting(self, k: int) -> None:
        """Restart any fit that is below a fit that it contains."""
        fitted = {model: chain for model, chain in self.solutions.items() if len(chain) >= k > 1}
        for model, chain in fitted.items():
            solver = self._solvers[model]
            if chain[k - 1].merit < chain[k - 2].merit:
                chain[k - 1] = better(chain[k - 1], solver.solve(chain[k - 2], k))
            inner = [
                fitted[other][k - 1]
                for other in fitted
                if is_nested(self._code(other), k, self._code(model))
            ]
            best = max(inner, key=lambda solution: solution.merit)
            if best.objective > chain[k - 1].objective + 1e-6:
                chain[k - 1] = better(chain[k - 1], solver.solve(None, given=[best.parameters]))
