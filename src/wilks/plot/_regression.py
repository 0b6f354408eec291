"""Pictures of mixtures of regressions, and of growth mixtures."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from scipy.special import expit, logit, ndtri

from wilks._arrays import Floats, spread_picks
from wilks._design.labels import as_factor, find_label
from wilks._text import listed
from wilks.plot._axes import (
    Axes,
    Level,
    axes,
    class_label,
    legend,
    literal,
    read_level,
    require,
)

if TYPE_CHECKING:
    from wilks.mixture import RegressionFit

_MOST_POINTS, _MOST_SUBJECTS, _MOST_GRID_POINTS = 20_000, 300, 200


def regressions(
    fit: "RegressionFit",
    x: Hashable | None = None,
    *,
    at: Mapping[Hashable, Any] | None = None,
    level: Level = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Each class's mean response against one covariate, over the rows in their classes' colours.

    Returns the axes.

    Parameters
    ----------
    x
        The covariate; by default the first that is a number.
    at
        Values for the other covariates. By default a number is at its median, and anything else
        at its commonest level.
    level
        That of the bands around the means, as in `profiles`.
    """
    require(fit, "class_means", "a mixture of regressions")
    x = _read_covariate(fit, x, fit.covariates)
    ax, places = _draw_means(fit, x, at or {}, read_level(fit, level), ax)
    shown = spread_picks(len(places), min(len(places), _MOST_POINTS))
    for j in range(fit.k):
        own = shown[fit.row_classes[shown] == j]
        ax.scatter(places[own], fit.observed[own], s=8, color=f"C{j}", alpha=0.5, linewidths=0)
    return ax


def trajectories(
    fit: "RegressionFit",
    x: Hashable | None = None,
    *,
    at: Mapping[Hashable, Any] | None = None,
    level: Level = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Each class's mean course, over up to 300 subjects' own in their classes' colours.

    `x` is by default the first covariate that varies within subjects. See `regressions`.
    Returns the axes.
    """
    require(fit, "class_means", "a mixture of regressions with subject=")
    if fit.subject is None:
        raise ValueError("This fit has no subjects. Use plot.regressions, or fit with subject=.")
    subjects = pd.factorize(fit.data[fit.subject])[0]
    count = subjects.max() + 1
    shown = np.flatnonzero(np.isin(subjects, spread_picks(count, min(count, _MOST_SUBJECTS))))
    within: Any = fit.data.iloc[shown].groupby(subjects[shown])
    varying = [name for name in fit.covariates if within[name].nunique().max() > 1]
    x = _read_covariate(fit, x, varying or fit.covariates)
    ax, places = _draw_means(fit, x, at or {}, read_level(fit, level), ax)
    shown = shown[np.lexsort([places[shown], subjects[shown]])]
    each = np.split(shown, np.flatnonzero(np.diff(subjects[shown])) + 1)
    courses = [np.column_stack([places[rows], fit.observed[rows]]) for rows in each]
    colours = [f"C{fit.row_classes[rows[0]]}" for rows in each]
    alpha = float(np.clip(3 / len(each) ** 0.5, 0.15, 0.5))
    ax.add_collection(LineCollection(courses, colors=colours, linewidths=0.6, alpha=alpha))
    ax.autoscale_view()
    return ax


def _is_number(column: "pd.Series[Any]") -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _read_covariate(fit: "RegressionFit", x: Hashable | None, preferred: Any) -> Any:
    if not fit.covariates:
        raise ValueError("The formula has no covariate to draw against. See to_frame().")
    if x is not None:
        return find_label(x, fit.covariates, "covariate")
    return next((name for name in preferred if _is_number(fit.data[name])), preferred[0])


def _draw_means(
    fit: "RegressionFit", x: Any, at: Mapping[Hashable, Any], level: float | None, ax: Axes | None
) -> tuple[Axes, Floats]:
    """The axes, and where each row lies along them."""
    column, labels = fit.data[x], None
    if _is_number(column):
        places = column.to_numpy(np.float64)
    else:
        factor = as_factor(column, x)
        places, labels = factor.codes.astype(np.float64), factor.categories
    # Only values that were seen, since the formula may read numbers as levels.
    grid, rows = np.unique(places, return_index=True)
    picks = np.unique(np.linspace(0, len(grid) - 1, _MOST_GRID_POINTS).round().astype(np.intp))
    held = _held_values(fit, x, at)
    frame = fit.data.iloc[rows[picks]].reset_index(drop=True)
    for name, value in held.items():
        frame[name] = value
    means, grid = fit.class_means(frame), grid[picks]
    ax = axes(ax, x, fit.response)
    for j, own in enumerate(means.T):
        style = "-" if labels is None else "o-"
        ax.plot(grid, own, style, color=f"C{j}", linewidth=2.2, zorder=4, label=class_label(fit, j))
        if level is not None:
            lower, upper = _band(fit, frame, own, j, level)
            ax.fill_between(grid, lower, upper, color=f"C{j}", alpha=0.25, linewidth=0, zorder=3)
    if labels is not None:
        ax.set_xticks(range(len(labels)), [literal(label) for label in labels])
    title = "\n".join(f"{name} = {_shown(value)}" for name, value in held.items())
    legend(ax, title=literal(title), title_fontsize="small", alignment="left")
    return ax, places


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _held_values(fit: "RegressionFit", x: Any, at: Mapping[Hashable, Any]) -> dict[Any, Any]:
    others = [name for name in fit.covariates if name != x]
    given = {find_label(name, fit.covariates, "covariate"): value for name, value in at.items()}
    if x in given or any(np.ndim(value) for value in given.values()):
        raise ValueError(
            f"at takes one value for each covariate other than {x!r}, which is along the axis. "
            f"Those are: {listed(others) or 'none'}."
        )
    return {name: given[name] if name in given else _typical(fit.data[name]) for name in others}


def _typical(column: "pd.Series[Any]") -> Any:
    if _is_number(column):
        return column.quantile(0.5, interpolation="lower")
    return column.mode().iloc[0]


def _band(
    fit: "RegressionFit", frame: pd.DataFrame, means: Floats, j: int, level: float
) -> tuple[Floats, Floats]:
    """Pointwise limits of class j's mean, which are symmetric on the scale of its link."""
    design, covariance = fit.design_matrix(frame), fit.covariance_of_estimates
    labels = [f"coef {term}" for term in design.columns]
    labels = [label if label in covariance else f"{label}[{j}]" for label in labels]
    matrix, own = design.to_numpy(np.float64), covariance.reindex(index=labels, columns=labels)
    variances = ((matrix @ own.to_numpy()) * matrix).sum(axis=1)
    reach = ndtri(0.5 + 0.5 * level) * np.sqrt(np.maximum(variances, 0.0))
    if fit.family == "binomial":
        return expit(logit(means) - reach), expit(logit(means) + reach)
    if fit.family in ("poisson", "negative-binomial"):
        with np.errstate(over="ignore"):
            return means * np.exp(-reach), means * np.exp(reach)
    return means - reach, means + reach
