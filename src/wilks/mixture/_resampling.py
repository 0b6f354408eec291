"""Refitting a mixture to its own replicates, with the components' labels kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wilks._arrays import Floats, padded_zeros
from wilks.mixture._bootstrap import build_simulator, require_simulable
from wilks.mixture._engine import Parameters, build_search, estimates, unpack
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.components import Component, describe
from wilks.mixture.core._replicates import refit_replicates
from wilks.mixture.data._sample import Sample


def normal_values(weights: Floats, means: Floats, covariances: Floats) -> Floats:
    """Each component's weight, means, sds and correlations in a row; for one fit or a stack."""
    scales = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    i, j = np.nonzero(np.tri(means.shape[-1], k=-1))
    correlations = covariances[..., i, j] / (scales[..., i] * scales[..., j])
    parts = [weights[..., None], means, scales, correlations]
    return np.concatenate(parts, axis=-1).reshape(*weights.shape[:-1], -1)


def stacked(parameters: Parameters, count: int) -> Parameters:
    """The components of `count` fits, given one after another, with a first axis for the fits."""
    return type(parameters)._make(part.reshape(count, -1, *part.shape[1:]) for part in parameters)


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

    def values(self, fits: Parameters) -> Floats:
        """A row for each fit. Their parameters are stacked along a first axis."""
        if self.settings.listing is None:
            return normal_values(fits.weights, fits.means + self.sample.centre, fits.covariances)
        each = (type(fits)._make(fit) for fit in zip(*fits, strict=True))
        return np.array(
            [self.listed_values(f.weights, estimates(self.sample, self.settings, f)) for f in each]
        )

    def listed_values(self, weights: Floats, components: Sequence[Component]) -> list[float]:
        """One fit's row, for other than plain normals."""
        pairs = zip(weights, components, strict=True)
        names = self.sample.column_names
        return [float(value) for w, part in pairs for value in (w, *describe(part, names).values())]

    def matched(self, fits: Parameters) -> Parameters:
        """Stacked fits whose exchangeable components are each put nearest its original."""
        if not self.settings.exchangeable:
            return fits
        costs = np.stack([self._distances(fits, j) for j in range(fits.weights.shape[1])], axis=1)
        orders = costs.argmin(axis=2)
        # Where no two originals have the same nearest, nothing is left to solve.
        for index in np.flatnonzero((np.diff(np.sort(orders)) == 0).any(axis=1)):
            from scipy.optimize import linear_sum_assignment

            orders[index] = linear_sum_assignment(np.minimum(costs[index], 1e300))[1]
        return type(fits)._make(part[np.arange(len(orders))[:, None], orders] for part in fits)

    def _distances(self, fits: Parameters, j: int) -> Any:
        """From original component j to every component of every fit."""
        ours = self.parameters
        if self.settings.listing is None:
            scales = np.diag(ours.covariances[j])
            ratios = np.diagonal(fits.covariances, axis1=2, axis2=3) / scales
            terms = (fits.means - ours.means[j]) ** 2 / scales + 0.5 * np.log(ratios) ** 2
        elif self.sample.discrete:
            # Rates and probabilities are held as logs, which are far apart near zero.
            terms = (np.exp(0.5 * fits.values) - np.exp(0.5 * ours.values[j])) ** 2
        else:
            terms = ((fits.values - ours.values[j]) / (np.ptp(ours.values, axis=0) + 1e-9)) ** 2
        return terms.sum(axis=2)

    def __call__(self, seed: int, start: int, stop: int, /) -> Floats:
        k, count = len(self.parameters.weights), stop - start
        family, search = build_search(self.sample, self.settings, k, 1)
        simulator = build_simulator(self.sample, self.settings, self.parameters)
        rows = self.sample.rows() if self.by_cases else None
        thetas = refit_replicates(search, simulator, rows, seed, start, count)
        return self.values(
            self.matched(stacked(unpack(family, thetas.reshape(count * k, -1)), count))
        )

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
        fits = self.matched(stacked(solution.parameters, 1))
        return sample, replace(solution, parameters=type(fits)._make(part[0] for part in fits))
