"""The members of a fit that describe its random effects, its rows and new ones."""

import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wilks._arguments import choice, real_number
from wilks._arrays import Floats
from wilks._design.matrix import weighted
from wilks.covariance import _rows
from wilks.covariance.effects._members import MeanMembers
from wilks.covariance.report._new_rows import read_rows
from wilks.covariance.report._predict import Prediction
from wilks.covariance.report._series import conditional_of


class RowMembers(MeanMembers):
    """Predicted effects, fitted values, residuals and predictions."""

    @cached_property
    def _weighted_residuals(self) -> Floats:
        return self._study.target - self._study.design.basis @ self._solution.beta

    @cached_property
    def _fitted(self) -> Floats:
        study = self._study
        mean = _rows.unweighted(study, study.design.basis @ self._solution.beta)
        return mean if study.offset is None else mean + study.offset

    @cached_property
    def _effects(self) -> list[Floats]:
        """Of each term, by level, as coefficients of its `z`."""
        if not self._solution.model.term_parameters:
            return []
        conditional = conditional_of(self._solution)
        found = conditional.predict(conditional.theta, self._weighted_residuals[:, None])
        return [effects[..., 0] for effects in found]

    @property
    def random_effects(self) -> dict[Hashable, pd.DataFrame]:
        """The predicted random effects, by grouping."""
        model = self._solution.model
        pairs = zip(model.term_parameters, self._effects, strict=True)
        return _rows.by_level(model, [effects @ term.to_natural.T for (term, _), effects in pairs])

    @property
    def random_effects_sd(self) -> dict[Hashable, pd.DataFrame]:
        """Like `random_effects`: their standard deviations given the data and the estimates."""
        model = self._solution.model
        if not model.term_parameters:
            return {}
        pairs = zip(
            model.term_parameters, conditional_of(self._solution).covariances(), strict=True
        )
        variances = (((t.to_natural @ own) * t.to_natural).sum(axis=2) for (t, _), own in pairs)
        return _rows.by_level(model, [np.sqrt(np.maximum(own, 0)) for own in variances])

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        unknown, _ = self._solution.identification.contrasts(self._study.design.basis)
        return self._study.for_every_row(np.where(unknown, np.nan, values), name)

    @cached_property
    def _random_part(self) -> Floats:
        model, total = self._solution.model, np.zeros(len(self._study.y))
        for (term, _), effects in zip(model.term_parameters, self._effects, strict=True):
            total += (term.z * effects[_rows.term_units(model, term)[0]]).sum(axis=1)
        return _rows.unweighted(self._study, total)

    @property
    def fitted(self) -> pd.Series:
        """The mean of each row, in the caller's order; NaN where the row was dropped."""
        return self._by_row(self._fitted, "fitted")

    @property
    def conditional_fitted(self) -> pd.Series:
        """`fitted` plus the predicted random effects."""
        return self._by_row(self._fitted + self._random_part, "fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response less `fitted`."""
        return self._by_row(self._study.y - self._fitted, "residual")

    @property
    def conditional_residuals(self) -> pd.Series:
        """The response less `conditional_fitted`."""
        return self._by_row(self._study.y - self._fitted - self._random_part, "residual")

    @property
    def normalized_residuals(self) -> pd.Series:
        """`conditional_residuals`, whitened by the weights and the structure to about N(0, 1)."""
        model, theta = self._solution.model, self._solution.theta
        left = self._weighted_residuals - weighted(self._random_part, self._study.root_weights)
        white = _rows.times_residual_root(model, theta, left[:, None], -0.5)
        return self._by_row(white[:, 0], "residual")

    def predict(
        self, new: Any, *, random: Any = True, interval: str | None = None, level: float = 0.95
    ) -> Any:
        """A Series of values for the rows of `new`, or with an `interval` a table.

        Parameters
        ----------
        random
            Whether to add the predicted random effects; or the groupings whose effects to add. A
            level that the fit never saw gets the population's value, with a warning, and is marked
            in the table's column `unseen`.
        interval
            "confidence" is for the row's mean, with the chosen effects. "prediction" is for a new
            response, with a residual of its own and new effects for the groupings not chosen.
        """
        level = real_number("level", level, 1e-6, 1 - 1e-12)
        if interval is not None:
            interval = choice("interval", interval, ("confidence", "prediction"))
        new = read_rows(new)
        prediction = Prediction(self._solution, new, random)
        values = prediction.values(self._effects if prediction.uses_effects else [])
        for text in prediction.warnings:
            warnings.warn(text, stacklevel=2)
        if interval is None:
            return pd.Series(values, new.index, name=self._study.response)
        return prediction.table(values, self._inference, interval, level)
