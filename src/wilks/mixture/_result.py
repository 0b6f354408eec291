"""A fitted mixture, as the model that tests and bootstraps work on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wilks._arguments import Seed, seed_from
from wilks._arrays import Floats
from wilks._text import counted
from wilks.inference import Relation, Replicator
from wilks.mixture import _nesting
from wilks.mixture._bootstrap import build_simulator
from wilks.mixture._checked import solve_checked
from wilks.mixture._engine import read_data, resolution_for_refit
from wilks.mixture._estimate import Estimate
from wilks.mixture._resampling import Resampler, normal_values
from wilks.mixture._settings import Settings
from wilks.mixture.components import Binomial
from wilks.mixture.data._input import Table, read_table
from wilks.mixture.distribution import decode


class MixtureFingerprint(NamedTuple):
    data: str
    support: bool


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(Estimate):
    """A maximum-likelihood mixture. Listed components keep their order; others go by mean."""

    @property
    def fingerprint(self) -> MixtureFingerprint:
        return MixtureFingerprint(self._sample.digest, self._sample.discrete)

    def relation(self, alternative: "MixtureFit", *, penalty: float | None = None) -> Relation:
        """How this fit sits inside `alternative`, for `wilks.lrt`."""
        return _nesting.relate(self, alternative, penalty)

    def replicator(
        self, alternative: "MixtureFit", *, penalty: float | None = None
    ) -> Replicator | None:
        """The compiled bootstrap of a test against more components."""
        return _nesting.plan(self, alternative, penalty) if alternative.k > self.k else None

    def simulate(self, rng: Seed | None = None) -> Any:
        """A data set like the one fitted, with its rounding and gaps: shape (n, d), or (n,)."""
        sample, seed = self._sample, seed_from(rng)
        columns = build_simulator(sample, self._settings, self._solution.parameters).simulate(
            seed, 0
        )
        order = np.random.default_rng(seed).permutation(columns.shape[1])
        if (trials := self._trials_by_row) is not None:  # Each row gets a draw with its own trials.
            order[np.argsort(trials)] = order[np.argsort(columns[-1, order], kind="stable")]
        return decode(sample.uncentred(columns[: sample.d, order]), self.distribution.components)

    @property
    def _trials_by_row(self) -> Floats | None:
        """Where trials differ by row, those of a simulated data set: the caller's, if they fit."""
        given = [c.trials for c in self.distribution.components if np.ndim(getattr(c, "trials", 0))]
        if not given:
            return None
        observed = self._sample.columns[-1, self._sample.each_row()]
        return given[0] if np.array_equal(np.sort(given[0]), np.sort(observed)) else observed  # type: ignore[no-any-return]

    def refit(self, data: Any) -> "MixtureFit":
        """The same model and settings, fitted to other data. Columns are matched by name."""
        table, names = read_table(data), self._sample.names
        if names and table.names and not set(names).isdisjoint(table.names):
            table = read_table(data, names)
        if len(table.columns) != self._sample.d:
            raise ValueError(
                f"The model was fitted to {counted(self._sample.d, 'column')}, and the data have "
                f"{len(table.columns)}. Pass the same columns, or call fit."
            )
        table, settings = replace(table, names=table.names or names), self._settings_for(table)
        covariance = "VVV" if settings.listing else self.covariance
        resolution = resolution_for_refit(self._sample, settings, table)
        sample, own = read_data(table, settings, covariance, None, resolution)
        settings = replace(own, resolution=settings.resolution)
        return MixtureFit(sample, settings, solve_checked(sample, settings, self.k)[-1])

    def _settings_for(self, table: Table) -> Settings:
        """Ours, with the trials of `simulate` for data that are shaped like its result."""
        listing = self._settings.listing
        if listing is None or table.index is not None or table.n != self.n_obs:
            return self._settings
        if (trials := self._trials_by_row) is None:
            return self._settings
        components = tuple(
            c._with(trials=trials, _row_labels=None) if isinstance(c, Binomial) else c
            for c in listing.components
        )
        return replace(self._settings, listing=replace(listing, components=components))

    def resampler(self, kind: str = "parametric") -> Resampler:
        """The compiled loop of `wilks.bootstrap`."""
        return Resampler(self._sample, self._settings, self._solution.parameters, kind == "cases")

    @property
    def estimates(self) -> dict[str, float]:
        """Each component's weight and parameters, for `wilks.bootstrap`."""
        resampler = self.resampler()
        if self._settings.listing:
            values = resampler.listed_values(self.weights, self.components)
        else:
            values = normal_values(self.weights, self.means, self.covariances).tolist()
        return dict(zip(resampler.names(), values, strict=True))

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> "MixtureFit":
        """A refit to simulated or resampled rows, whose components keep our labels."""
        sample, solution = self.resampler(kind).refit(rng)
        return MixtureFit(sample, self._settings, solution, True)

    def resized(self, n: int) -> "MixtureFit":
        """A fit that only simulates and refits, for `n` rows like ours; for `wilks.power`."""
        if self._trials_by_row is not None:
            raise ValueError(
                "The trials differ by row, so n is fixed. Fit with one number of trials."
            )
        return replace(self, _sample=self._sample.resized(n))

    @property
    def signature(self) -> str:
        return self._settings.signature
