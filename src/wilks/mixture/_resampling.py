"""Refitting a mixture to its own replicates, with the components' labels kept."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks._arrays import Floats, padded_zeros
from wilks.mixture._bootstrap import build_simulator, require_simulable
from wilks.mixture._engine import Parameters, build_search, estimates, unpack
from wilks.mixture._replicates import refit_replicates
from wilks.mixture._sample import Sample
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.components import Categorical, Component


def describe(component: Component, names: Any) -> dict[Any, float]:
    """A listed component's parameters, by column where there are several."""
    if isinstance(component, Categorical):
        items = zip(names, component.levels, component.probabilities, strict=False)
        return {
            f"{name}={level}": p for name, *pairs in items for level, p in zip(*pairs, strict=True)
        }
    return {
        parameter if len(names) == 1 else f"{parameter}({name})": value
        for parameter in component.parameters
        for name, value in zip(
            names, np.resize(getattr(component, parameter), len(names)), strict=True
        )
    }


@dataclass(frozen=True, slots=True, eq=False)
class Resampler:
    """A replicator of a fit's estimates. Each refit is one run from the fit itself."""

    sample: Sample
    settings: Settings
    parameters: Parameters
    by_cases: bool

    def names(self) -> list[str]:
        columns, k = self.sample.column_names, len(self.parameters.weights)
        if self.settings.listing is not None:
            each = [
                list(describe(c, columns))
                for c in estimates(self.sample, self.settings, self.parameters)
            ]
        else:
            pairs = [
                (columns[int(i)], columns[int(j)])
                for i, j in zip(*np.tril_indices(len(columns), -1), strict=True)
            ]
            own = [*(f"{what}({name})" for what in ("mean", "sd") for name in columns)]
            each = [own + [f"correlation({b}, {a})" for a, b in pairs]] * k
        return [f"{name}[{j}]" for j, names in enumerate(each) for name in ["weight", *names]]

    def values(self, parameters: Parameters) -> Floats:
        if self.settings.listing is not None:
            components = estimates(self.sample, self.settings, parameters)
            rows = (
                describe(component, self.sample.column_names).values() for component in components
            )
            return np.concatenate(
                [[w, *row] for w, row in zip(parameters.weights, rows, strict=True)]
            )
        scales = np.sqrt(np.diagonal(parameters.covariances, axis1=1, axis2=2))
        i, j = np.nonzero(np.tri(self.sample.d, k=-1))
        correlations = parameters.covariances[:, i, j] / (scales[:, i] * scales[:, j])
        means = parameters.means + self.sample.centre
        return np.column_stack([parameters.weights, means, scales, correlations]).ravel()

    def matched(self, found: Parameters) -> Parameters:
        """Exchangeable components, in the order that puts each nearest its original."""
        from scipy.optimize import linear_sum_assignment

        if not self.settings.exchangeable:
            return found
        ours = self.parameters
        if self.settings.listing is None:
            scales = np.diagonal(ours.covariances, axis1=1, axis2=2)[:, None]
            ratios = np.diagonal(found.covariances, axis1=1, axis2=2) / scales
            costs = (ours.means[:, None] - found.means) ** 2 / scales + 0.5 * np.log(ratios) ** 2
        else:
            # Rates and probabilities are held as logs, which are far apart near zero.
            a, b = (
                np.exp(0.5 * p.values) if self.sample.discrete else p.values for p in (ours, found)
            )
            costs = (
                (a[:, None] - b) / (1.0 if self.sample.discrete else np.ptp(a, axis=0) + 1e-9)
            ) ** 2
        order = linear_sum_assignment(np.minimum(costs.sum(axis=2), 1e300))[1]
        return type(found)._make(part[order] for part in found)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        family, search = build_search(self.sample, self.settings, len(self.parameters.weights), 1)
        simulator = build_simulator(self.sample, self.settings, self.parameters)
        rows = self.sample.rows() if self.by_cases else None
        thetas = refit_replicates(search, simulator, rows, seed, start, stop - start)
        return np.array([self.values(self.matched(unpack(family, theta))) for theta in thetas])

    def refit(self, rng: np.random.Generator) -> tuple[Sample, Solution]:
        """One replicate, with all that a whole fit needs."""
        sample = self.sample
        n = round(sample.total)
        if self.by_cases:
            require_simulable(sample)
            shares = (
                None
                if sample.frequency is None
                else sample.frequency[: sample.n_rows] / sample.total
            )
            values = sample.columns[:, np.sort(rng.choice(sample.n_rows, n, p=shares))]
        else:
            simulator = build_simulator(sample, self.settings, self.parameters)
            values = simulator.simulate(int(rng.integers(2**63)), 0)
        columns = padded_zeros(*values.shape)
        columns[:, :n] = values
        sample = replace(sample, columns=columns, frequency=None, n_rows=n)
        solution = Solver(sample, self.settings, len(self.parameters.weights)).solve(
            None, given=[self.parameters]
        )
        return sample, replace(solution, parameters=self.matched(solution.parameters))
