"""A fitted model of repeated measures."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wilks._arguments import Seed
from wilks._arrays import Floats, spread_picks
from wilks._text import Displayed, summary, wrapped
from wilks.covariance import _matrices, _notes, _rows
from wilks.covariance._cases import CaseResampler
from wilks.covariance._resampling import Resampler, draw_units, independent_units
from wilks.covariance._solve import needs_sparse, solve
from wilks.covariance.model._model import Model
from wilks.covariance.model._subsets import with_subjects, with_units
from wilks.covariance.report import _summary
from wilks.covariance.report._members import RowMembers
from wilks.covariance.report._parameters import describe
from wilks.covariance.report._table import covariance_table
from wilks.covariance.testing._members import TestingMembers
from wilks.inference import Replicator
from wilks.inference.criteria import HasCriteria


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceFit(RowMembers, TestingMembers, HasCriteria, Displayed):
    """A linear model whose errors are correlated within subjects, or share random effects."""

    @property
    def loglik(self) -> float:
        return self.loglik_constant + self._study.log_weights - 0.5 * self._solution.deviance

    @property
    def loglik_constant(self) -> float:
        """The part of REML's `loglik` that depends on how the mean is coded: -log det(X'X) / 2."""
        diagonal = np.diag(self._study.design.inverse_triangle)
        return float(np.log(np.abs(diagonal)).sum()) if self._solution.restricted else 0.0

    @property
    def n_mean_params(self) -> int:
        return self._study.design.rank

    @property
    def n_cov_params(self) -> int:
        """The covariance parameters that the data identify."""
        return self._solution.rank

    @property
    def n_params(self) -> int:
        return self.n_mean_params + self.n_cov_params

    @property
    def n_obs(self) -> int:
        """The number of subjects; with crossed groupings and no subject, of rows."""
        return self._study.n_subjects

    @property
    def n_rows(self) -> int:
        """The rows that were fitted."""
        return len(self._study.y)

    @property
    def aicc_sizes(self) -> tuple[int, int]:
        """The parameters and observations of AICc's correction. REML sees what the mean leaves."""
        k, n = self.n_params, self.n_rows
        if self._solution.restricted:
            k, n = self.n_cov_params, n - self.n_mean_params
        return k, max(n, k + 2)

    @property
    def n_dropped(self) -> int:
        """The rows without a response, and those that `missing="drop"` left out."""
        return len(self._study.kept) - self.n_rows

    @property
    def on_boundary(self) -> bool:
        """Whether a variance is zero, a random-effects matrix singular, or a bound reached."""
        return bool(self._solution.face.constrained)

    @property
    def parameters(self) -> Floats:
        """The residual structure's own parameters, with a row for each group if there are any.

        Those that the data do not determine are NaN. The exponential's rho is here for the smallest
        gap within a subject; `estimates` and `covariance_table` have names and the data's units.
        """
        model = self._solution.model
        theta = np.where(self._solution.undetermined, np.nan, self._solution.theta)
        rows = _rows.structure_parameters(model, theta)
        return rows[0] if model.group is None else rows

    @property
    def covariance(self) -> pd.DataFrame:
        """Of a subject's responses, by occasion, random effects included, for weights of one.

        Entries that the data say nothing about are NaN. With `group`, that is the outer index.
        """
        return _matrices.by_group(
            self._solution.model, lambda g: _matrices.total_covariance(self._solution, g)
        )

    @property
    def correlation(self) -> pd.DataFrame:
        """Like `covariance`."""

        def correlation(group: int) -> pd.DataFrame:
            matrix = _matrices.total_covariance(self._solution, group)
            scales = np.sqrt(np.diag(matrix))
            return matrix / np.outer(scales, scales)  # type: ignore[no-any-return]

        return _matrices.by_group(self._solution.model, correlation)

    @property
    def residual_correlation(self) -> pd.DataFrame:
        """Like `correlation`, of the residuals themselves. It needs visits that subjects share."""
        return _matrices.residual_correlation(
            self._solution.model, self.residuals, self.correlation
        )

    @property
    def random_covariance(self) -> dict[Hashable, pd.DataFrame]:
        """The covariance of the random effects, by grouping."""
        return _matrices.random_covariance(self._solution)

    def covariance_table(
        self, level: float = 0.95, *, scale: str = "sd", method: str = "profile"
    ) -> pd.DataFrame:
        """Each covariance parameter's estimate, standard error and confidence interval.

        Parameters
        ----------
        scale
            "sd" gives standard deviations and correlations, and "variance" variances and
            covariances. A structure's own correlations are the same in both.
        method
            "profile" inverts the likelihood-ratio test, and holds near a variance of zero. "wald"
            needs no refits, and is symmetric in the logarithm or in Fisher's z.
        """
        self._require_maximum()
        return covariance_table(self._solution, level, scale, method)

    def simulate(self, rng: Seed | None = None) -> pd.Series:
        """New responses for the caller's rows, missing where hers were."""
        errors = _rows.draw_errors(
            self._solution.model, self._solution.theta, np.random.default_rng(rng)
        )
        return self._study.for_every_row(self._fitted + errors, self._study.response)

    def refit(self, data: Any) -> "CovarianceFit":
        """The same model for other responses, given as `simulate` returns them.

        A Series is matched to the rows by its index.
        """
        return self._refitted(replace(self._solution.model, study=self._study.with_responses(data)))

    def _refitted(self, model: Model) -> "CovarianceFit":
        solution = solve(model, self._solution.restricted, self._solution.max_iter)
        result = replace(self, _solution=solution)
        result._require_maximum()
        return result

    @property
    def estimates(self) -> pd.Series:
        """The coefficients, the structure's parameters and the random effects' covariances."""
        parameters, suffixes = describe(self._solution.model)
        names = [own.name + suffix for own, suffix in zip(parameters, suffixes, strict=True)]
        values = self.from_working(self.working_estimates)
        return pd.Series(values, [*self._study.design.names, *names])

    @property
    def working_estimates(self) -> Floats:
        """`estimates` as replicates hold them, with a rho that cannot underflow."""
        return Resampler(self._solution).values(self._solution.beta, self._solution.theta)

    def from_working(self, rows: Floats) -> Floats:
        """Rows like `working_estimates`, in the units of `estimates`."""
        powers = [parameter.power for parameter in describe(self._solution.model)[0]]
        return np.asarray(rows ** np.append(np.ones(self.n_mean_params), powers))

    def require_cases(self) -> None:
        """Raise unless there are independent units for `wilks.bootstrap` to resample."""
        independent_units(self._solution.model)

    def resampler(self, kind: str) -> Replicator | None:
        """The quick loop of `wilks.bootstrap`. On the sparse engine, cases each need a layout."""
        if kind == "parametric":
            return Resampler(self._solution.dense or self._solution)
        if needs_sparse(self._solution.model) or self._solution.dense is None:
            return None
        return CaseResampler(self._solution)

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> "CovarianceFit":
        """A refit to simulated responses, or to resampled subjects or the units that hold them."""
        if kind == "parametric":
            return self.refit(self.simulate(rng))
        units = independent_units(self._solution.model)
        picks = draw_units(units, rng)
        return self._refitted(with_units(self._solution.model, units, picks)[0])

    def resized(self, n: int) -> "CovarianceFit":
        """A fit that only simulates and refits, for `n` subjects like ours; for `wilks.power`.

        They share our levels of the groupings that cross or enclose them, such as items or sites.
        """
        if self._study.subject is None:
            raise ValueError(
                "With crossed groupings, n could count the levels of any. Fit both models with "
                "subject= the grouping that n counts."
            )
        by_label = np.argsort(self._study.subject_labels.astype(str), kind="stable")
        model, rows = with_subjects(self._solution.model, by_label[spread_picks(self.n_obs, n)])
        beta = model.study.design.basis.T @ (self._study.design.basis @ self._solution.beta)[rows]
        return replace(self, _solution=replace(self._solution, model=model, beta=beta))

    @property
    def signature(self) -> str:
        return f"{self._study.formula}; {self._solution.model.signature}"

    @property
    def notes(self) -> tuple[str, ...]:
        return (*([self.unusable] if self.unusable else []), *_notes.notes(self._solution))

    def __repr__(self) -> str:
        blocks = [
            wrapped(
                f"{_summary.describe_size(self._solution.model)}; {self.n_mean_params} mean and "
                f"{self.n_cov_params} covariance parameters"
            ),
            f"log-likelihood {self.loglik:.3f} ({self.method.upper()}), AIC {self.aic:.2f}, BIC "
            f"{self.bic:.2f}",
        ]
        if self._solution.model.form.ranks:
            blocks.append(wrapped(_notes.describe_lags(self._solution.model)))
        blocks += _summary.covariance_blocks(self._solution)
        if baselines := self._study.design.describe_baselines():
            blocks.append(wrapped(f"baselines: {', '.join(baselines)}"))
        table, errors = self.coef.to_frame("estimate"), f"errors: {self.errors.title()}"
        if self._errors_are_slow:
            errors += ", which take a while for a model of this size; see coef_table()"
        elif self.converged:
            table = self.coef_table()
        if len(table):
            blocks += [errors, _summary.coefficients_block(table)]
        title = wrapped(f"{self._study.formula}, with covariance {self.name}")
        return summary(title, blocks, self.notes)
