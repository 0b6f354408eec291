"""Tests of the mean's coefficients, with Satterthwaite's degrees of freedom."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from wilks._arguments import real_number
from wilks._arrays import Floats
from wilks._design import Contrast
from wilks._design.spaces import orthonormalise
from wilks._text import Displayed, shown, summary
from wilks.covariance._satterthwaite import covariance_slopes, joint_df
from wilks.covariance._solve import Solution


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class WaldTest(Displayed):
    """A t test of one contrast, or an F test of several. `df` is the denominator's."""

    statistic: float
    pvalue: float
    df: float
    numerator_df: int
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Each contrast's estimate, standard error, t test and interval."""
        return self._table.copy()

    def __repr__(self) -> str:
        law = (
            f"t({self.df:.1f})"
            if len(self._table) == 1
            else f"F({self.numerator_df}, {self.df:.1f})"
        )
        title = f"Wald test: {law} = {self.statistic:.4g}, p = {self.pvalue:.4g}"
        return summary(title, [shown(self._table, float_format="%.4g")])


class Satterthwaite:
    """Tests from `_degrees_of_freedom`, the one place that gives a contrast's variance and df."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._to_basis = solution.model.study.design.inverse_triangle
        self._slopes = covariance_slopes(solution)

    def _degrees_of_freedom(self, rows: Floats) -> tuple[Floats, Floats]:
        variances = ((rows @ self._solution.beta_covariance) * rows).sum(axis=1)
        changes = ((rows @ self._slopes) * rows).sum(axis=2)
        # A row of zeros is a difference that the model fixes at zero, which has no test.
        variances = np.where(variances > 0, variances, np.nan)
        relative = changes / variances
        return variances, 2 / np.maximum((relative**2).sum(axis=0), 1e-12)

    def table(self, rows: Floats, index: Any, level: float) -> pd.DataFrame:
        """A t test and confidence interval for each row of weights on the coefficients."""
        level = real_number("level", level, 1e-6, 1 - 1e-12)
        rows = rows @ self._to_basis
        variances, df = self._degrees_of_freedom(rows)
        estimate, se = rows @ self._solution.beta, np.sqrt(variances)
        unknown_estimate, unknown_error = self._solution.identification.contrasts(rows)
        estimate[unknown_estimate] = se[unknown_error] = df[unknown_error] = np.nan
        margin = special.stdtrit(df, 0.5 + 0.5 * level) * se
        columns = {"estimate": estimate, "se": se, "df": df, "statistic": estimate / se}
        columns["pvalue"] = 2 * special.stdtr(df, -np.abs(estimate / se))
        return pd.DataFrame(
            columns | {"lower": estimate - margin, "upper": estimate + margin}, index
        )

    def test(self, contrast: Contrast, level: float) -> WaldTest:
        """That all the contrasts are zero."""
        table = self.table(contrast.rows, list(contrast.labels), level)
        if len(table) == 1:
            statistic, pvalue, df = table[["statistic", "pvalue", "df"]].to_numpy()[0].tolist()
            return WaldTest(statistic=statistic, pvalue=pvalue, df=df, numerator_df=1, _table=table)
        rows = contrast.rows @ self._to_basis
        rows = rows[orthonormalise(rows.T)[1]]
        rows = np.linalg.eigh(rows @ self._solution.beta_covariance @ rows.T)[1].T @ rows
        _, dfs = self._degrees_of_freedom(rows)
        estimates, q = rows @ self._solution.beta, len(rows)
        statistic = (
            estimates
            @ np.linalg.solve(rows @ self._solution.beta_covariance @ rows.T, estimates)
            / q
        )
        df = joint_df(dfs)
        if table["se"].isna().any():
            statistic = df = np.nan
        pvalue = special.fdtrc(q, df, statistic)
        return WaldTest(
            statistic=float(statistic),
            pvalue=float(pvalue),
            df=float(df),
            numerator_df=q,
            _table=table,
        )
