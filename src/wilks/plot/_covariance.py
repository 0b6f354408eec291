"""Pictures of covariance fits."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks._arguments import real_number
from wilks._arrays import Floats
from wilks._design.labels import as_factor, find_label, is_factor, native
from wilks._text import shortened
from wilks.plot._axes import GREY, Axes, axes, legend, literal, require

if TYPE_CHECKING:
    from wilks.covariance import CovarianceFit

_MOST_LABELS = 30
_MOST_DOTS = 5_000  # More would make a vector file slow to open.


def correlation(fit: "CovarianceFit", *, ax: Axes | None = None) -> Axes:
    """Fitted correlations against those of the residuals, for each pair of visits.

    Returns the axes.
    """
    require(fit, "random_covariance", "a covariance fit")
    empirical, fitted = fit.residual_correlation, fit.correlation
    m = len(fitted.columns)
    first, second = np.triu_indices(m, 1)
    grouped = fitted.index.nlevels > fitted.columns.nlevels
    ax = axes(ax, "correlation of the residuals", "fitted correlation")
    for top in range(0, len(fitted), m):
        x, y = (table.to_numpy()[top + first, second] for table in (empirical, fitted))
        ax.scatter(x, y, label=literal(fitted.index[top][0]) if grouped else None)
    # The diagonal should not pull the view toward the origin.
    low = float(ax.dataLim.xmin) if np.isfinite(ax.dataLim.xmin) else 0.0
    ax.axline((low, low), slope=1, color=GREY, zorder=0)
    if grouped:
        legend(ax, title=literal(fitted.index.names[0]))
    return ax


def residuals(
    fit: "CovarianceFit", against: Hashable = "fitted", *, ax: Axes | None = None
) -> Axes:
    """The normalized residuals against "fitted" values, "normal" quantiles, or a fit's column.

    Returns the axes.
    """
    require(fit, "random_covariance", "a covariance fit")
    study = fit._study
    y = fit.normalized_residuals.to_numpy()[study.kept]
    known = ~np.isnan(y)
    y, options = y[known], _dots(known.sum())
    if against == "normal":
        ax = axes(ax, "normal quantile", "normalized residual")
        ax.scatter(_normal_quantiles(len(y)), np.sort(y), **options)
        # Predicted effects take up part of the residuals, which leaves them a spread below one.
        ax.axline((0, 0), slope=float(y.std()), color=GREY, zorder=0)
        return ax
    if against == "fitted":
        column = fit.conditional_fitted[study.kept].rename("fitted value")
    else:
        column = native(study.column(against))
    ax, column = axes(ax, column.name, "normalized residual"), column[known]
    ax.axhline(0, color=GREY, zorder=0)
    if is_factor(column):
        factor = as_factor(column, column.name)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(y))
        ax.scatter(factor.codes + jitter, y, **options)
        if len(factor.categories) <= _MOST_LABELS:
            labels = [literal(shortened(label, 20)) for label in factor.categories]
            ax.set_xticks(range(len(labels)), labels, rotation=90 * (len("".join(labels)) > 40))
        else:
            ax.set_xticks([])
    else:
        ax.scatter(column, y, **options)
    return ax


def random_effects(
    fit: "CovarianceFit",
    grouping: Hashable | None = None,
    effect: str | None = None,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A grouping's predicted effects in order, with intervals. Both default to the first.

    Returns the axes.
    """
    require(fit, "random_covariance", "a covariance fit")
    if not (tables := fit.random_effects):
        raise ValueError(f"The fit of {fit.name} has no random effects. See plot.residuals.")
    grouping = next(iter(tables)) if grouping is None else find_label(grouping, tables, "grouping")
    names = tables[grouping].columns
    effect = names[0] if effect is None else find_label(effect, names, "random effect")
    values = tables[grouping][effect]
    order = np.argsort(values.to_numpy(), kind="stable")
    x, labelled = values.to_numpy()[order], len(values) <= _MOST_LABELS
    y = np.arange(len(x)) if labelled else _normal_quantiles(len(x))
    if level is not None:
        z = special.ndtri(0.5 + 0.5 * real_number("level", level, 1e-6, 1 - 1e-9))
        margin = z * fit.random_effects_sd[grouping][effect].to_numpy()[order]
    ax = axes(ax, f"{effect} | {grouping}", grouping if labelled else "normal quantile")
    ax.axvline(0, color="0.4", linewidth=0.8, zorder=1.5)
    if level is not None:
        ax.hlines(y, x - margin, x + margin, color=GREY, zorder=1, rasterized=len(x) > _MOST_DOTS)
    ax.scatter(x, y, zorder=2, **_dots(len(x))).set_alpha(1.0)
    if labelled:
        parts = (own if isinstance(own, tuple) else [own] for own in values.index[order])
        labels = [literal(shortened(":".join(map(str, own)), 24)) for own in parts]
        ax.set_yticks(y, labels, fontsize="small" if len(x) <= 20 else "x-small")
    return ax


def _normal_quantiles(n: int) -> Floats:
    return np.asarray(special.ndtri((np.arange(n) + 0.5) / n))


def _dots(n: int) -> dict[str, Any]:
    """Smaller and fainter as they grow many."""
    size = float(np.clip(600 / np.sqrt(n), 3, 20))
    return {"s": size, "alpha": 0.7 if n < 500 else 0.35, "lw": 0, "rasterized": n > _MOST_DOTS}
