"""Pictures of covariance fits."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wilks.plot._axes import GREY, Axes, axes, literal, require

if TYPE_CHECKING:
    from wilks.covariance import CovarianceFit

_FEWEST_PAIRS = 3


def correlation(fit: "CovarianceFit", *, ax: Axes | None = None) -> Axes:
    """Fitted correlations against those of the residuals, for each pair of visits."""
    require(fit, "random_covariance", "a covariance fit")
    study, model, fitted = fit._study, fit._solution.model, fit.correlation
    visits = fitted.columns
    if not study.occasions.axes or not visits.equals(study.occasions.labels):
        raise ValueError(
            "This plot needs visits that subjects share. Fit with time= such a column."
        )
    wide = np.full((study.n_subjects, len(visits)), np.nan)
    wide[study.subjects, study.occasions.codes] = fit.residuals.to_numpy()[study.kept]
    first, second = np.triu_indices(len(visits), 1)
    ax = axes(ax, "correlation of the residuals", "fitted correlation")
    groups = np.zeros(study.n_subjects, np.intp)
    groups[study.subjects] = model.groups
    for index, label in enumerate(model.group_labels):
        empirical = pd.DataFrame(wide[groups == index]).corr(min_periods=_FEWEST_PAIRS).to_numpy()
        matrix = fitted.to_numpy()[index * len(visits) : (index + 1) * len(visits)]
        ax.scatter(empirical[first, second], matrix[first, second], label=literal(label))
    # The diagonal should not pull the view toward the origin.
    low = float(ax.dataLim.xmin) if np.isfinite(ax.dataLim.xmin) else 0.0
    ax.axline((low, low), slope=1, color=GREY, zorder=0)
    if model.group is not None:
        ax.legend(title=literal(model.group))
    return ax
