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
from wilks.mixture._bootstrap import build_simulator
from wilks.mixture._engine import build_evaluator, count_parameters, estimates, obstacle, read_data
from wilks.mixture._resampling import Resampler, describe, stacked
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution, Solver
from wilks.mixture.components import Component, Normal
from wilks.mixture.constraints import Constraint, SizeFloor
from wilks.mixture.core._family import Flag
from wilks.mixture.data._sample import Sample
from wilks.mixture.distribution import Mixture, decode
from wilks.mixture.listed._interface import IMPOSSIBLE

if TYPE_CHECKING:
    import pandas as pd

_BINDING = Flag.ON_SIZE_FLOOR | Flag.ON_SCALE_FLOOR | Flag.ON_RATIO
_MOST_COLUMNS_PRINTED = 4


class MixtureFingerprint(NamedTuple):
    data: str
    support: bool


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(HasCriteria, _text.Displayed):
    """A maximum-likelihood mixture. Listed components keep their order; others go by mean."""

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
        """The covariance model's code; for other than plain normals, the kinds of component."""
        return self._settings.model

    @property
    def weights(self) -> Floats:
        """Shape (k,)."""
        return frozen(np.array(self._solution.parameters.weights))

    @property
    def means(self) -> Floats:
        """Shape (k, d)."""
        if self._settings.listing:
            return self.distribution.means
        return frozen(np.asarray(self._solution.parameters.means + self._sample.centre))

    @property
    def covariances(self) -> Floats:
        """Shape (k, d, d)."""
        if self._settings.listing:
            return self.distribution.covariances
        return frozen(np.array(self._solution.parameters.covariances))

    @property
    def loglik(self) -> float:
        """The log-likelihood, with no penalty or price in it."""
        return self._solution.loglik

    @property
    def n_params(self) -> int:
        return count_parameters(self._sample, self._settings, self.k)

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

    @property
    def components(self) -> tuple[Component, ...]:
        """The fitted components, with every parameter filled in."""
        return self.distribution.components

    @cached_property
    def distribution(self) -> Mixture:
        return Mixture(
            estimates(self._sample, self._settings, self._solution.parameters),
            self.weights,
            names=self._sample.names,
            missing="ignore" if self._settings.ignores_missing else "raise",
        )

    @cached_property
    def _classes(self) -> _diagnostics.Classification:
        return _diagnostics.classify(self._sample, self._settings, self._solution.parameters)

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
    def _is_univariate_normal(self) -> bool:
        listing = self._settings.listing
        return self._sample.d == 1 and (
            not listing or all(isinstance(c, Normal) for c in listing.components)
        )

    @property
    def n_modes(self) -> int | None:
        """The peaks of the fitted density. None unless it is of univariate normals."""
        if not self._is_univariate_normal:
            return None
        means = self.means[:, 0]
        return _diagnostics.count_modes(self.weights, means - means[0], self.covariances[:, 0, 0])

    @property
    def separation(self) -> Floats | None:
        """The k - 1 gaps between neighbouring means, over the pair's root-mean variance.

        This is Ashman's D; two like components make two modes above 2. None unless the components
        are univariate normals.
        """
        if not self._is_univariate_normal:
            return None
        order = np.argsort(self.means[:, 0])
        variances = self.covariances[order, 0, 0] + 1e-300
        spreads = np.sqrt(0.5 * (variances[:-1] + variances[1:]))
        return np.asarray(np.diff(self.means[order, 0]) / spreads)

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
        """A row for each component: weight, and parameters under the columns' names."""
        import pandas as pd

        header, rows = self._parameter_table(self._sample.d)
        return pd.DataFrame(rows, columns=header).rename_axis("component")

    def _parameter_table(self, d: int) -> tuple[list[Any], Floats]:
        names = self._sample.column_names
        if self._settings.listing:
            cells = [describe(component, names[:d]) for component in self.components]
            header = list(dict.fromkeys(key for row in cells for key in row))
            rows = [[row.get(key, np.nan) for key in header] for row in cells]
            return ["weight", *header], np.column_stack([self.weights, rows])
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
        title = f"Mixture of {self.name}, {_text.counted(self.n_obs, 'observation')}"
        return _text.summary(title, blocks, self.notes)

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
        components = self.components
        trials = [c.trials for c in components if np.ndim(getattr(c, "trials", 0))]
        if trials and len(trials[0]) == len(order):  # Each row gets a draw with its own trials.
            order[np.argsort(trials[0])] = order[np.argsort(columns[-1, order], kind="stable")]
        return decode(sample.uncentred(columns[: sample.d, order]), components)

    def refit(self, data: Any) -> "MixtureFit":
        """The same model and settings, fitted to other data."""
        covariance = "VVV" if self._settings.listing else self.covariance
        sample, settings = read_data(data, self._settings, covariance, None, self.resolution)
        sample = replace(sample, names=sample.names or self._sample.names)
        if reason := obstacle(sample, settings, self.k):
            raise ValueError(reason)
        *_, solution = Solver(sample, settings, self.k).chain(self.k)
        refitted = MixtureFit(sample, settings, solution)
        refitted._require_possible()
        return refitted

    def resampler(self, kind: str = "parametric") -> Resampler:
        """The compiled loop of `wilks.bootstrap`."""
        return Resampler(self._sample, self._settings, self._solution.parameters, kind == "cases")

    @property
    def estimates(self) -> dict[str, float]:
        """Each component's weight and parameters, for `wilks.bootstrap`."""
        resampler = self.resampler()
        values = resampler.values(stacked(self._solution.parameters, 1))[0]
        return dict(zip(resampler.names(), values.tolist(), strict=True))

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> "MixtureFit":
        """A refit to simulated or resampled rows, whose components keep our labels."""
        sample, solution = self.resampler(kind).refit(rng)
        return MixtureFit(sample, self._settings, solution, True)

    def resized(self, n: int) -> "MixtureFit":
        """A fit that only simulates and refits, for `n` rows like ours; for `wilks.power`."""
        if any(np.ndim(getattr(component, "trials", 0)) for component in self.components):
            raise ValueError(
                "The trials differ by row, so n is fixed. Fit with one number of trials."
            )
        return replace(self, _sample=self._sample.resized(n))

    @property
    def signature(self) -> str:
        return self._settings.signature

    def _require_possible(self) -> None:
        if self.loglik > 0.5 * IMPOSSIBLE:
            return
        sample, parameters = self._sample, self._solution.parameters
        family = build_evaluator(sample, self._settings, self.k)
        worst = family.classify(sample.rows(), family.pack(*parameters))[1].argmin()
        value = ", ".join(f"{v:g}" for v in sample.columns[: sample.d, worst])
        raise ValueError(
            f"No component can have produced the row with the value {value}. Correct it, widen the "
            "fixed components, or add one that covers it."
        )
