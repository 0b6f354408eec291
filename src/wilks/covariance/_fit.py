"""A fitted model of repeated measures."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks._arguments import Seed
from wilks._arrays import Floats, spread_picks
from wilks._design import contains, read_contrast
from wilks._design.grid import At
from wilks._text import Displayed, counted, shown, summary
from wilks.covariance import _matrices, _notes, _rows
from wilks.covariance._resampling import Resampler, with_subjects
from wilks.covariance._solve import Solution, solve
from wilks.covariance.effects import _means
from wilks.covariance.effects._errors import KENWARD_ROGER, default_errors, is_slow
from wilks.covariance.effects._wald import MeanInference, WaldTest
from wilks.covariance.model._model import Model
from wilks.covariance.model._study import Study
from wilks.covariance.testing._nesting import relate
from wilks.covariance.testing._pair import Pair
from wilks.inference import Relation, Replicator
from wilks.inference.criteria import HasCriteria

_MOST_PRINTED = 12


@dataclass(frozen=True, slots=True, eq=False)
class MeanSpace:
    """Equal for designs that span the same space, however their columns are coded."""

    study: Study

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MeanSpace) or self.study.digest != other.study.digest:
            return False
        ours, theirs = self.study.design.basis, other.study.design.basis
        return ours.shape == theirs.shape and contains(
            ours, theirs[self.study.rows_of(other.study)]
        )

    def __hash__(self) -> int:
        return self.study.design.rank


class CovarianceFingerprint(NamedTuple):
    responses_or_subjects: str
    method: str
    mean_model: MeanSpace | None

    @property
    def remedies(self) -> dict[str, str]:
        return {
            "method": "An ML fit cannot be compared with a REML fit: refit with one method.",
            "mean_model": "REML likelihoods need the same mean: to compare means, use method='ml'.",
        }


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceFit(HasCriteria, Displayed):
    """A linear model whose errors are correlated within subjects."""

    _solution: Solution
    _chosen_errors: str | None = None

    @property
    def _study(self) -> Study:
        return self._solution.model.study

    @property
    def name(self) -> str:
        return self._solution.model.name

    @property
    def method(self) -> str:
        return "reml" if self._solution.restricted else "ml"

    @cached_property
    def errors(self) -> str:
        """The method behind standard errors and tests: "kenward-roger" or "satterthwaite"."""
        return self._chosen_errors or default_errors(self._solution)

    @property
    def loglik(self) -> float:
        return self.loglik_constant - 0.5 * self._solution.deviance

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
        """The number of subjects."""
        return self._study.n_subjects

    @property
    def n_rows(self) -> int:
        """The rows that have a response."""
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
        """The rows that have none."""
        return len(self._study.kept) - self.n_rows

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def on_boundary(self) -> bool:
        """Whether a variance is zero, a random-effects matrix singular, or a bound reached."""
        return bool(self._solution.face.constrained)

    @property
    def parameters(self) -> Floats:
        """The residual structure's own parameters, with a row for each group if there are any.

        Those that the data do not determine are NaN.
        """
        model = self._solution.model
        theta = np.where(self._solution.undetermined, np.nan, self._solution.theta)
        rows = theta.reshape(-1, model.per_group)[:, : len(model.form.lower)]
        return rows[0] if model.group is None else rows

    @property
    def coef(self) -> pd.Series:
        rows = self._study.design.inverse_triangle
        unknown, _ = self._solution.identification.contrasts(rows)
        values = np.where(unknown, np.nan, rows @ self._solution.beta)
        return pd.Series(values, self._study.design.names, name="coef")

    @property
    def coef_cov(self) -> pd.DataFrame:
        """With Kenward-Roger's adjustment, if that is `errors`. NaN unless the fit converged."""
        rows, names = self._study.design.inverse_triangle, self._study.design.names
        adjusted = self.converged and self.errors == KENWARD_ROGER
        matrix = self._inference.covariance if adjusted else self._solution.beta_covariance
        matrix = rows @ matrix @ rows.T
        unknown = self._solution.identification.contrasts(rows)[1] | (not self.converged)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, names, names)

    @cached_property
    def _inference(self) -> MeanInference:
        self._require_maximum()
        return MeanInference(self._solution, self.errors)

    def _require_maximum(self) -> None:
        if self.unusable:
            raise ValueError(
                f"The fit of {self.name} is no maximum, so it gives no tests or intervals. "
                f"{self.unusable}"
            )

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's t test and confidence interval, by the method in `errors`."""
        return self._inference.table(np.eye(self.n_mean_params), self._study.design.names, level)

    def wald(self, contrast: Any, level: float = 0.95, *, at: At = None) -> WaldTest:
        """A t or F test that a contrast is zero.

        It is (factor, level, baseline); the name of a coefficient, factor or term; an expression
        in coefficients; weights on them; or a list of several. A factor's contrast averages over
        the factors that interact with it, with equal weights, and holds covariates at their mean,
        unless `at` picks their values, as in at={"week": 8}.
        """
        return self._inference.test(read_contrast(contrast, self._study.design, at), level)

    def marginal_means(
        self, factor: Hashable, by: Any = None, level: float = 0.95, *, at: At = None
    ) -> pd.DataFrame:
        """The mean at each level of `factor`, within each level of `by`.

        Other factors are averaged over with equal weights, and covariates are at their mean,
        unless `at` picks their values, as in at={"age": 60}.
        """
        cells, rows = _means.marginal_rows(self._study.design, factor, by, at)
        table = _means.tabulate(self._study.design, self._inference, cells, rows, level)
        return table.drop(columns=["statistic", "pvalue"])

    def marginal_differences(
        self,
        factor: Hashable,
        by: Any = None,
        baseline: Any = None,
        level: float = 0.95,
        *,
        at: At = None,
    ) -> pd.DataFrame:
        """Each marginal mean less that of the baseline, by default the first level."""
        means = _means.marginal_rows(self._study.design, factor, by, at, differences=True)
        cells, rows = _means.difference_rows(*means, baseline)
        return _means.tabulate(self._study.design, self._inference, cells, rows, level)

    @property
    def covariance(self) -> pd.DataFrame:
        """Of a subject's responses, by occasion, random effects included.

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
        """The covariance of the random effects, by grouping column."""
        model = self._solution.model

        def table(which: int) -> pd.DataFrame:
            names = model.terms[which].design.names
            return _matrices.by_group(
                model,
                lambda g: pd.DataFrame(
                    _matrices.random_matrix(self._solution, g, which), names, names
                ),
            )

        return {term.factor: table(which) for which, term in enumerate(model.terms)}

    @cached_property
    def _fitted(self) -> Floats:
        return self._study.design.basis @ self._solution.beta

    @cached_property
    def _effects(self) -> list[Floats]:
        model, theta = self._solution.model, self._solution.theta
        return (
            _rows.predict_effects(model, theta, self._study.y - self._fitted) if model.terms else []
        )

    @property
    def random_effects(self) -> dict[Hashable, pd.DataFrame]:
        """The predicted random effects, by grouping column."""
        model = self._solution.model
        pairs = zip(model.terms, self._effects, strict=True)
        return {term.factor: _rows.effects_table(model, term, effects) for term, effects in pairs}

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        unknown, _ = self._solution.identification.contrasts(self._study.design.basis)
        return self._study.for_every_row(np.where(unknown, np.nan, values), name)

    @property
    def fitted(self) -> pd.Series:
        """The mean of each row, in the caller's order; NaN where the response was missing."""
        return self._by_row(self._fitted, "fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response less `fitted`."""
        return self._by_row(self._study.y - self._fitted, "residual")

    def _conditional(self) -> Floats:
        pairs = zip(self._solution.model.terms, self._effects, strict=True)
        return self._study.y - self._fitted - sum((term.z * b).sum(axis=1) for term, b in pairs)

    @property
    def conditional_residuals(self) -> pd.Series:
        """`residuals` less the predicted random effects."""
        return self._by_row(self._conditional(), "residual")

    @property
    def normalized_residuals(self) -> pd.Series:
        """`conditional_residuals`, whitened by the residual structure to about N(0, 1)."""
        model, theta = self._solution.model, self._solution.theta
        white = _rows.times_residual_root(model, theta, self._conditional()[:, None], -0.5)
        return self._by_row(white[:, 0], "residual")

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
        """The coefficients, the structure's `parameters` and the random effects' covariances."""
        resampler = Resampler(self._solution)
        return pd.Series(
            resampler.values(self._solution.beta, self._solution.theta), resampler.names()
        )

    def replicator(self, alternative: "CovarianceFit") -> Replicator:
        """The compiled bootstrap of the plain statistic, as a task to run yourself."""
        return Pair(self._solution, alternative._solution).bootstrap

    def resampler(self, kind: str) -> Replicator | None:
        """The compiled loop of `wilks.bootstrap`. Resampled subjects each need a layout."""
        return Resampler(self._solution) if kind == "parametric" else None

    def bootstrap_fit(self, kind: str, rng: np.random.Generator) -> "CovarianceFit":
        """A refit to simulated responses, or to resampled subjects."""
        if kind == "parametric":
            return self.refit(self.simulate(rng))
        model, _ = with_subjects(self._solution.model, rng.integers(self.n_obs, size=self.n_obs))
        return self._refitted(model)

    def resized(self, n: int) -> "CovarianceFit":
        """A fit that only simulates and refits, for `n` subjects like ours; for `wilks.power`."""
        by_label = np.argsort(self._study.subject_labels.astype(str), kind="stable")
        model, rows = with_subjects(self._solution.model, by_label[spread_picks(self.n_obs, n)])
        beta = model.study.design.basis.T @ self._fitted[rows]
        return replace(self, _solution=replace(self._solution, model=model, beta=beta))

    @property
    def signature(self) -> str:
        return f"{self._study.formula}; {self._solution.model.signature}"

    @property
    def unusable(self) -> str | None:
        """Why the fit must not be compared with another, if it must not."""
        if self.converged:
            return None
        return (
            f"It had not converged after {counted(self._solution.n_iter, 'iteration')}. Raise "
            "max_iter, or choose a smaller model."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return (*([self.unusable] if self.unusable else []), *_notes.notes(self._solution))

    def __repr__(self) -> str:
        blocks = [
            f"{counted(self.n_rows, 'row')} of {counted(self.n_obs, 'subject')}; "
            f"{self.n_mean_params} mean and {self.n_cov_params} covariance parameters",
            f"log-likelihood {self.loglik:.3f} ({self.method.upper()}), AIC {self.aic:.2f}, BIC "
            f"{self.bic:.2f}",
        ]
        if baselines := self._study.design.describe_baselines():
            blocks.append(f"baselines: {', '.join(baselines)}")
        if self._solution.model.form.ranks:
            blocks.append(_notes.describe_lags(self._solution.model))
        table, errors = self.coef.to_frame("estimate"), f"errors: {self.errors.title()}"
        if self.errors == KENWARD_ROGER and is_slow(self._solution):
            errors += ", which take a while for a model of this size; see coef_table()"
        else:
            table["se"] = np.sqrt(np.diag(self.coef_cov))
        blocks.append(errors)
        blocks.append(shown(table, float_format="%.5g", max_rows=2 * _MOST_PRINTED))
        return summary(f"{self._study.formula}, with covariance {self.name}", blocks, self.notes)

    @property
    def fingerprint(self) -> CovarianceFingerprint:
        mean = MeanSpace(self._study) if self._solution.restricted else None
        return CovarianceFingerprint(self._study.digest, self.method, mean)

    def relation(self, alternative: "CovarianceFit") -> Relation:
        """How this fit sits inside `alternative`, for `wilks.lrt`."""
        return relate(Pair(self._solution, alternative._solution))
