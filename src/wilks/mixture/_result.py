"""A fitted mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks import _text
from wilks._arguments import Seed, seed_from
from wilks._arrays import Floats, Integers, frozen
from wilks.inference import Relation, Replicator
from wilks.inference.criteria import HasCriteria
from wilks.mixture import _diagnostics, _nesting
from wilks.mixture._bootstrap import simulate_columns
from wilks.mixture._family import Flag
from wilks.mixture._sample import Sample, read_sample
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.components import Normal
from wilks.mixture.constraints import Constraint, SizeFloor
from wilks.mixture.distribution import Mixture
from wilks.mixture.gaussian.engine import obstacle
from wilks.mixture.gaussian.models import count_parameters

if TYPE_CHECKING:
    import pandas as pd

_BINDING = Flag.ON_SIZE_FLOOR | Flag.ON_SCALE_FLOOR | Flag.ON_RATIO
_MOST_COLUMNS_PRINTED = 4


class MixtureFingerprint(NamedTuple):
    data: str


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(HasCriteria):
    """A maximum-likelihood mixture. Components are ordered by their means, first column first."""

    _sample: Sample
    _settings: Settings
    _solution: Solution
    _from_init: bool = False

    @property
    def name(self) -> str:
        return f"{_text.counted(self.k, 'component')} ({self.covariance})"

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self._solution.parameters.weights)

    @property
    def covariance(self) -> str:
        """The covariance model's code."""
        return self._settings.model

    @property
    def weights(self) -> Floats:
        """Shape (k,)."""
        return frozen(self._solution.parameters.weights.view())

    @property
    def means(self) -> Floats:
        """Shape (k, d)."""
        return frozen(self._solution.parameters.means + self._sample.centre)

    @property
    def covariances(self) -> Floats:
        """Shape (k, d, d)."""
        return frozen(self._solution.parameters.covariances.view())

    @property
    def loglik(self) -> float:
        """The log-likelihood, with no penalty or price in it."""
        return self._solution.loglik

    @property
    def n_params(self) -> int:
        return count_parameters(self.covariance, self._sample.d, self.k)

    @property
    def n_obs(self) -> float:
        """The number of rows, or the sum of `sample_weight`."""
        total = self._sample.total
        return int(total) if total.is_integer() else total

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def n_iter(self) -> int:
        """The EM iterations of the winning run."""
        return self._solution.n_iter

    @property
    def n_starts(self) -> int:
        """The starts that were screened."""
        return self._solution.n_starts

    @property
    def n_starts_at_best(self) -> int:
        """The starts that passed screening and came within 0.01 of the best."""
        return self._solution.n_at_optimum

    @property
    def constraint(self) -> Constraint:
        return self._settings.constraint or SizeFloor()

    @property
    def constraint_binds(self) -> bool:
        """Whether the constraint, or the floor for rounded data, holds any component."""
        return bool((self._solution.parameters.flags & _BINDING).any())

    @property
    def resolution(self) -> Floats:
        """Each column's rounding step; zero where it is continuous."""
        return self._sample.steps

    @cached_property
    def distribution(self) -> Mixture:
        pairs = zip(self.means, self.covariances, strict=True)
        components = [Normal(mean, covariance=covariance) for mean, covariance in pairs]
        return Mixture(components, self.weights, names=self._sample.names)

    @cached_property
    def _classes(self) -> _diagnostics.Classification:
        return _diagnostics.classify(self._sample, self._solution.parameters)

    @property
    def icl(self) -> float:
        """BIC less twice the rows' log-probabilities of their own classes. Lower is better."""
        return float(self.bic - 2.0 * self._classes.log_certainty)

    @property
    def entropy(self) -> float:
        """How cleanly rows fall into classes: 1 if with certainty, 0 if not at all."""
        most = self.n_obs * np.log(self.k)
        return float(np.clip(1.0 - self._classes.entropy / most, 0, 1)) if most else 1.0

    @property
    def class_sizes(self) -> Floats:
        """The number of rows that most probably belong to each component."""
        return self._classes.sizes.copy()

    @property
    def class_probabilities(self) -> Floats:
        """For each class, its rows' mean probability of belonging to it; zero if it has none."""
        return self._classes.certainty / np.maximum(self._classes.sizes, 1e-300)

    @property
    def n_modes(self) -> int | None:
        """The peaks of the fitted density. None with several columns."""
        return _diagnostics.count_modes(self._solution.parameters) if self._sample.d == 1 else None

    @property
    def separation(self) -> Floats | None:
        """The k - 1 gaps between neighbouring means, over the pair's root-mean variance.

        This is Ashman's D; two like components make two modes above 2. None with several columns.
        """
        if self._sample.d > 1:
            return None
        variances = self.covariances[:, 0, 0]
        gaps: Floats = np.diff(self._solution.parameters.means[:, 0])
        return gaps / np.sqrt(0.5 * (variances[:-1] + variances[1:]))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Reasons for caution, in words."""
        sample, solution = self._sample, self._solution
        notes = [
            *_diagnostics.describe_constraints(solution.parameters, sample, self._settings),
            *_diagnostics.describe_classes(self._classes, sample),
            *sample.notes,
        ]
        if (modes := self.n_modes or self.k) < self.k:
            notes.append(
                f"The density has {_text.counted(modes, 'mode')}, fewer than its {self.k} "
                "components: they may describe skewness or heavy tails, not separate groups."
            )
        return (*notes, *_diagnostics.describe_search(solution, self._settings))

    def predict(self, x: Any) -> Integers:
        """Each row's most probable component."""
        return self.distribution.predict(x)

    def predict_proba(self, x: Any) -> Floats:
        """Each row's probability of coming from each component, shape (n, k)."""
        return self.distribution.predict_proba(x)

    def logpdf(self, x: Any) -> Any:
        """The fitted log-density of each row."""
        return self.distribution.logpdf(x)

    def sample(self, n: int, rng: Seed | None = None, *, return_labels: bool = False) -> Any:
        """Draw `n` rows from the fit; see `Mixture.sample`."""
        return self.distribution.sample(n, rng, return_labels=return_labels)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each component: weight, means under the columns' names, standard deviations."""
        import pandas as pd

        header, rows = self._parameter_table(self._sample.d)
        return pd.DataFrame(rows, columns=header).rename_axis("component")

    def _parameter_table(self, d: int) -> tuple[list[Any], Floats]:
        names = self._sample.names or (["x"] if d == 1 else [f"x{c}" for c in range(d)])
        scales = np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2))
        # A column of the data that is itself called "weight" keeps its name.
        weight = "mixing weight" if "weight" in names else "weight"
        header = [weight, *names[:d], *(f"sd({name})" for name in names[:d])]
        return header, np.column_stack([self.weights, self.means[:, :d], scales[:, :d]])

    def __repr__(self) -> str:
        header, rows = self._parameter_table(min(self._sample.d, _MOST_COLUMNS_PRINTED))
        blocks = [
            f"log-likelihood {self.loglik:.3f}, {self.n_params} parameters, BIC {self.bic:.2f}",
            _text.table(["", *header], [(j, *row) for j, row in enumerate(rows)]),
        ]
        if self._sample.d > _MOST_COLUMNS_PRINTED:
            blocks.append(f"to_frame() has all {self._sample.d} columns")
        if self.n_starts > 1:
            blocks.append(
                f"{self.n_starts_at_best} of the best {self._solution.n_finished} of "
                f"{self.n_starts} starts reached this optimum"
            )
        title = f"Gaussian mixture of {self.name}, {_text.counted(self.n_obs, 'observation')}"
        return _text.summary(title, blocks, self.notes)

    @property
    def fingerprint(self) -> MixtureFingerprint:
        return MixtureFingerprint(self._sample.digest)

    def relation(self, alternative: "MixtureFit", *, penalty: float | None = None) -> Relation:
        """How this fit sits inside `alternative`, for `wilks.lrt`."""
        return _nesting.relate(self, alternative, penalty)

    def replicator(
        self, alternative: "MixtureFit", *, penalty: float | None = None
    ) -> Replicator | None:
        """The compiled bootstrap of a test against more components."""
        return _nesting.plan(self, alternative, penalty) if alternative.k > self.k else None

    def simulate(self, rng: Seed | None = None) -> Floats:
        """A data set like the one fitted, rounded as it was: shape (n, d), or (n,)."""
        seed = seed_from(rng)
        columns = simulate_columns(self._sample, self._solution.parameters, seed, 0)
        x: Floats = np.random.default_rng(seed).permutation(columns.T + self._sample.centre)
        return x[:, 0] if self._sample.d == 1 else x

    def refit(self, data: Any) -> "MixtureFit":
        """The same model and settings, fitted to other data."""
        sample = read_sample(data, resolution=self.resolution)
        sample = replace(sample, names=sample.names or self._sample.names)
        if reason := obstacle(sample, self.covariance, self.k):
            raise ValueError(reason)
        *_, solution = Solver(sample, self._settings, self.k).chain(self.k)
        return MixtureFit(sample, self._settings, solution)
