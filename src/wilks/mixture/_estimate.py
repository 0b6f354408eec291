"""What a fitted mixture reports. Nothing here searches or tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks import _text
from wilks._arguments import Seed
from wilks._arrays import Floats, Integers, frozen
from wilks.inference.criteria import HasCriteria
from wilks.mixture import _diagnostics
from wilks.mixture._engine import count_parameters, estimates
from wilks.mixture._settings import Settings
from wilks.mixture._solution import Solution
from wilks.mixture.components import Component, Normal, describe
from wilks.mixture.constraints import Constraint, SizeFloor
from wilks.mixture.core._family import Flag
from wilks.mixture.data._sample import Sample
from wilks.mixture.distribution import Mixture
from wilks.mixture.identification.undetermined import Undetermined, find_undetermined
from wilks.mixture.listed.engine import pooled_answers

if TYPE_CHECKING:
    import pandas as pd

_BINDING = Flag.ON_SIZE_FLOOR | Flag.ON_SCALE_FLOOR | Flag.ON_RATIO
_MOST_COLUMNS_PRINTED = 4


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(HasCriteria, _text.Displayed):
    """A solution for a sample. A number that the data do not determine is NaN."""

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

    @cached_property
    def _undetermined(self) -> Undetermined | None:
        return find_undetermined(self._sample, self._settings, self._solution.parameters)

    def _blanked(self, values: Any, mask: str) -> Floats:
        """A copy, with NaN where that mask of `Undetermined` is set."""
        blank = getattr(self._undetermined, mask, None)
        return frozen(np.array(values) if blank is None else np.where(blank, np.nan, values))

    @property
    def weights(self) -> Floats:
        """Shape (k,)."""
        return self._blanked(self._solution.parameters.weights, "weights")

    @property
    def means(self) -> Floats:
        """Shape (k, d)."""
        if self._settings.listing:
            return self._blanked(self.distribution.means, "columns")
        return self._blanked(self._solution.parameters.means + self._sample.centre, "columns")

    @property
    def covariances(self) -> Floats:
        """Shape (k, d, d)."""
        if not self._settings.listing:
            return self._blanked(self._solution.parameters.covariances, "covariances")
        covariances = self.distribution.covariances
        if self._undetermined:
            components, columns = np.nonzero(self._undetermined.columns)
            covariances[components, columns, columns] = np.nan
        return covariances

    @property
    def loglik(self) -> float:
        """The log-likelihood, with no penalty or price in it."""
        return self._solution.loglik

    @property
    def n_params(self) -> int:
        """The number of parameters that the data determine."""
        lost = self._undetermined.n_lost if self._undetermined else 0
        return count_parameters(self._sample, self._settings, self.k) - lost

    @property
    def n_obs(self) -> float:
        """The number of rows, or the sum of `sample_weight`."""
        total = self._sample.total
        return int(total) if total.is_integer() else total

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def unusable(self) -> str | None:
        """Why the fit is no maximum, and so cannot be tested, compared or bootstrapped."""
        return _diagnostics.why_no_maximum(self._sample, self._settings, self._solution)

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
        """The fitted components."""
        components = self.distribution.components
        if self._undetermined is None:
            return components
        if self._settings.listing:
            pairs = zip(components, self._undetermined.columns, strict=True)
            return tuple(c._filled(own, None) if own.any() else c for c, own in pairs)
        sds = np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2))
        return tuple(
            c._with(mean=mean, sd=sd, log_sd=np.log(sd), _matrix=matrix)
            for c, mean, sd, matrix in zip(
                components, self.means, sds, self.covariances, strict=True
            )
        )

    @cached_property
    def distribution(self) -> Mixture:
        """The fit as a law. Where many are equally good, it is the one that the search found."""
        return Mixture(
            estimates(self._sample, self._settings, self._solution.parameters),
            self._solution.parameters.weights,
            names=self._sample.names,
            missing="ignore" if self._settings.ignores_missing else "raise",
        )

    @cached_property
    def _classifier(self) -> Mixture:
        """The law, in which a class that was never asked an item answers it as everyone did.

        The search leaves such a probability at 0 or 1, which would overrule all other items.
        """
        law = self.distribution
        if self._undetermined is None or self._undetermined.unasked is None:
            return law
        pooled = pooled_answers(self._sample, law.components)
        pairs = zip(law.components, self._undetermined.unasked, strict=True)
        components = [c._filled(own, pooled) if own.any() else c for c, own in pairs]
        return Mixture(components, law.weights, names=law.names, missing=law.missing)

    @property
    def _if_classified(self) -> float:
        """One, or NaN if equally good solutions would classify the rows differently."""
        return np.nan if self._undetermined and self._undetermined.weights.any() else 1.0

    @cached_property
    def _classes(self) -> _diagnostics.Classification:
        return _diagnostics.classify(self._sample, self._settings, self._solution.parameters)

    @property
    def icl(self) -> float:
        """BIC less twice the rows' log-probabilities of their own classes. Lower is better."""
        return float(self.bic - 2.0 * self._classes.log_certainty) * self._if_classified

    @property
    def entropy(self) -> float:
        """How cleanly rows fall into classes: 1 if with certainty, 0 if not at all."""
        most = self.n_obs * np.log(self.k)
        entropy = float(np.clip(1.0 - self._classes.entropy / most, 0, 1)) if most else 1.0
        return entropy * self._if_classified

    @property
    def class_sizes(self) -> Floats:
        """The number of rows that most probably belong to each component."""
        return self._classes.sizes * self._if_classified

    @property
    def class_probabilities(self) -> Floats:
        """For each class, its rows' mean probability of belonging to it; zero if it has none."""
        return self._classes.certainty / np.maximum(self.class_sizes, 1e-300)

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
        weights, means = self._solution.parameters.weights, self.means[:, 0]
        return _diagnostics.count_modes(weights, means - means[0], self.covariances[:, 0, 0])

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
            *(self._undetermined.notes if self._undetermined else ()),
            *_diagnostics.describe_constraints(solution.parameters, sample, self._settings),
            *_diagnostics.describe_classes(self._classes, sample),
            *_diagnostics.describe_coincidence(solution.parameters, self._settings),
            *sample.notes,
        ]
        if (modes := self.n_modes or self.k) < self.k:
            notes.append(
                f"The density has {_text.counted(modes, 'mode')}, fewer than its {self.k} "
                "components: they may describe skewness or heavy tails, not separate groups."
            )
        return (*notes, *_diagnostics.describe_search(solution, self._settings))

    def predict(self, x: Any, *, missing: str | None = None) -> Integers:
        """Each row's most probable component. `missing` is as in `predict_proba`."""
        return self._classifier.predict(x, missing=missing or self._missing_in_new_rows)

    def predict_proba(self, x: Any, *, missing: str | None = None) -> Floats:
        """Each row's probability of coming from each component, shape (n, k).

        With several columns, a row with gaps is judged by the values that it has, unless
        `missing="raise"`. With one, `missing` is by default that of the fit.
        """
        return self._classifier.predict_proba(x, missing=missing or self._missing_in_new_rows)

    def logpdf(self, x: Any, *, missing: str | None = None) -> Any:
        """The fitted log-density of each row. `missing` is as in `predict_proba`."""
        return self.distribution.logpdf(x, missing=missing or self._missing_in_new_rows)

    @property
    def _missing_in_new_rows(self) -> str:
        return "ignore" if self._sample.d > 1 or self._settings.ignores_missing else "raise"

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
