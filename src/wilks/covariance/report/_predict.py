"""Predictions for new rows, and their intervals.

The error of x'beta + z'b has three independent parts (Henderson, 1975): that of b given beta, that
of beta, and whatever is new, such as a residual or an unseen level's effect. Estimating the
covariance adds a fourth (Prasad and Rao, 1990), and gives the t law its degrees of freedom.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from wilks._arrays import Booleans, Floats
from wilks._design.new_rows import matrix_for
from wilks._text import counted, listed
from wilks.covariance._rows import term_matrices
from wilks.covariance._solve import Solution
from wilks.covariance._triangles import triangle_places
from wilks.covariance.effects._satterthwaite import whitened_steps
from wilks.covariance.effects._wald import MeanInference
from wilks.covariance.report import _new_rows
from wilks.covariance.report._conditional import Conditional
from wilks.covariance.report._parameters import natural_maps
from wilks.covariance.report._series import conditional_of

_STEP = 1e-4  # in standard errors
_ROWS_AT_ONCE = 20_000


class Prediction:
    """For the rows of `new`, with the effects of the groupings that `random` chooses."""

    def __init__(self, solution: Solution, new: pd.DataFrame, random: Any) -> None:
        model, design = solution.model, solution.model.study.design
        self._solution, self._new = solution, new
        self._terms = [term for term, _ in model.term_parameters]
        self._chosen = _new_rows.chosen_factors(model, random)
        every_column = matrix_for(design, new)
        self._x = every_column[:, list(design.kept)]
        unknown, _ = solution.identification.contrasts(self._x @ design.inverse_triangle)
        if len(design.every_name) > design.rank:
            unknown |= ~design.can_estimate(every_column)
        self._unknown = unknown
        self._levels = [
            _new_rows.levels_at(model, term, new)
            if term.factor in self._chosen
            else np.full(len(new), -1)
            for term in self._terms
        ]
        self._loadings = [
            self._loading(which)
            if term.factor in self._chosen
            else np.zeros((len(new), term.z.shape[1]))
            for which, term in enumerate(self._terms)
        ]
        self.uses_effects = any((levels >= 0).any() for levels in self._levels)

    def _loading(self, which: int) -> Floats:
        return self._terms[which].columns_at(self._new) @ self._terms[which].to_natural

    @cached_property
    def _unseen(self) -> dict[Hashable, Booleans]:
        pairs = zip(self._terms, self._levels, strict=True)
        return {t.factor: levels < 0 for t, levels in pairs if t.factor in self._chosen}

    @property
    def warnings(self) -> list[str]:
        found = []
        for term in {term.factor: term for term in self._terms}.values():
            if term.factor in self._chosen and (rows := self._unseen[term.factor]).any():
                found.append(
                    f"The fit never saw the {term.factor!r} of {counted(rows.sum(), 'row')} "
                    f"({listed(self._new.index[rows], 4)}), so its effect there is the "
                    "population's, zero."
                )
        if self._unknown.any():
            found.append(
                f"The data do not determine the mean of row "
                f"{listed(self._new.index[self._unknown], 4)}, which is NaN."
            )
        return found

    def _random_part(self, effects: list[Floats]) -> Floats:
        """Of each row, from effects as (levels, effects, any)."""
        total = np.zeros((len(self._new), effects[0].shape[2]))
        for own, levels, z in zip(effects, self._levels, self._loadings, strict=True):
            for column, loading in enumerate(z.T):
                total += (loading * (levels >= 0))[:, None] * own[levels, column]
        return total

    def values(self, effects: list[Floats]) -> Floats:
        study = self._solution.model.study
        values = self._x @ study.design.inverse_triangle @ self._solution.beta
        if self.uses_effects:
            values += self._random_part([own[..., None] for own in effects])[:, 0]
        return np.where(self._unknown, np.nan, values + study.offset_at(self._new))

    def table(
        self, values: Floats, inference: MeanInference, interval: str, level: float
    ) -> pd.DataFrame:
        solution, design = self._solution, self._solution.model.study.design
        conditional = conditional_of(solution) if self.uses_effects else None
        theta = solution.theta if conditional is None else conditional.theta
        thetas = [theta, *_nearby(solution, theta)]
        x, variances = self._x, self._new_variances(thetas, interval == "prediction")
        if conditional is not None:
            variances += conditional.variances(thetas, self._levels, self._loadings)
        if conditional is not None and design.rank:
            taken = self._random_part(conditional.predict(theta, design.basis))
            x = x - taken @ np.linalg.inv(design.inverse_triangle)
        spread = np.linalg.norm(variances[2:] - variances[1], axis=0) / _STEP
        mean_variance, mean_spread = _of_mean(inference, x)
        variance = variances[0] + mean_variance
        if conditional is not None:
            variance += self._from_estimating(conditional, thetas[1:])
        variance[self._unknown] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            # The two spreads are added as if the parts rose together, as they do in balanced data.
            df = 2 * (variance / (spread + mean_spread)) ** 2
            least = np.minimum(2 * (mean_variance / mean_spread) ** 2, self._fewest_levels - 1)
        df, se = np.where(df < least, least, df), np.sqrt(variance)
        margin = np.where(se == 0, 0.0, special.stdtrit(df, 0.5 + 0.5 * level) * se)
        columns: dict[str, Any] = {"estimate": values, "se": se, "df": df}
        columns |= {"lower": values - margin, "upper": values + margin}
        if self._chosen:
            columns["unseen"] = np.any(list(self._unseen.values()), axis=0)
        return pd.DataFrame(columns, self._new.index)

    @property
    def _fewest_levels(self) -> int:
        """Near a variance of zero, the formula's degrees of freedom fall below what these give."""
        model = self._solution.model
        return int(min((model.levels(term).max() + 1 for term in self._terms), default=0))

    def _new_variances(self, thetas: list[Floats], of_response: bool) -> Floats:
        """What no data say anything of, for each theta and row."""
        model, new = self._solution.model, self._new
        total = np.zeros((len(thetas), len(new)))
        if of_response:
            total += _new_rows.residual_variances(model, thetas, new)
            total[:, self._undetermined_residuals()] = np.nan
        for which, (term, levels) in enumerate(zip(self._terms, self._levels, strict=True)):
            if (of_response or term.factor in self._chosen) and (levels < 0).any():
                z = self._loadings[which] if term.factor in self._chosen else self._loading(which)
                z = z * (levels < 0)[:, None]
                groups = _new_rows.groups_at(model, new) if which < len(model.terms) else 0
                for theta, out in zip(thetas, total, strict=True):
                    matrices = term_matrices(model, theta)[which][groups]
                    out += np.einsum("...a,...ab,...b->...", z, matrices, z)
        return total

    def _undetermined_residuals(self) -> Booleans:
        model = self._solution.model
        found = self._solution.identification.varies(
            lambda theta: _new_rows.residual_variances(model, [theta], self._new)[0]
        )
        return np.broadcast_to(found, len(self._new))

    def _from_estimating(self, conditional: Conditional, thetas: list[Floats]) -> Floats:
        """Twice the variance that the covariance's error gives the predictions.

        Once is for the error itself, and once for the bias that it gives the other variances.
        """
        study = self._solution.model.study
        residuals = (study.target - study.design.basis @ self._solution.beta)[:, None]
        parts = np.hstack([self._random_part(conditional.predict(t, residuals)) for t in thetas])
        return np.asarray(2 * (((parts[:, 1:] - parts[:, :1]) / _STEP) ** 2).sum(axis=1))


def _nearby(solution: Solution, theta: Floats) -> list[Floats]:
    """A point at or near theta, and a short step from it along each of theta's changes.

    It is just far enough inside that no random term's matrix turns indefinite. The sparse system
    would clip that, and so hide the step.
    """
    model = solution.model
    thetas = np.vstack([theta, theta + _STEP * _changes(solution)])
    for (first, k), matrices in zip(model.blocks, model.random_matrices(thetas), strict=True):
        diagonal = first + triangle_places(k).diagonal()
        thetas[:, diagonal] -= min(np.linalg.eigvalsh(matrices).min(), 0.0)
    return list(thetas)


def _changes(solution: Solution) -> Floats:
    """Uncorrelated changes in theta of unit variance. A random term on its boundary still moves."""
    random = {place for places, _ in natural_maps(solution.model) for place in places.tolist()}
    held = [place for place in solution.face.constrained if place not in random]
    return np.asarray(np.sqrt(2) * whitened_steps(solution, held) @ solution.face.axes.T)


def _of_mean(inference: MeanInference, x: Floats) -> tuple[Floats, Floats]:
    """The variance of each row's estimate, and that variance's own standard error."""
    variance, spread, rows = np.zeros(len(x)), np.zeros(len(x)), np.flatnonzero(x.any(axis=1))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        own = rows[start : start + _ROWS_AT_ONCE]
        table = inference.table(x[own], own, 0.95)
        variance[own] = table["se"].to_numpy() ** 2
        spread[own] = variance[own] * np.sqrt(2 / table["df"].to_numpy())
    return variance, spread
