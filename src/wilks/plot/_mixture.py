"""Pictures of mixtures."""

from typing import Any

import numpy as np
import pandas as pd

from wilks._design.labels import find_label
from wilks.mixture import Binomial, Categorical, Mixture, MixtureFit
from wilks.plot._axes import GREY, Axes, axes, literal, require

_MOST_POINTS = 20_000
_MOST_BARS = 200


def mixture(fit: MixtureFit, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """The fit over a histogram of one column, or 95% ellipses over a scatter of two `columns`."""
    require(fit, "distribution", "a mixture fit")
    sample, first = fit._sample, fit.components[0]
    if isinstance(first, Categorical) or (sample.d > 1 and first.discrete):
        raise ValueError("Latent classes have no scatter to draw. Use plot.profiles.")
    rows, counts = sample.observed()
    if sample.d == 1:
        if columns is not None:
            raise ValueError("columns picks two of several, and the fit has one. Leave it out.")
        ax = axes(ax, sample.column_names[0], "probability" if first.discrete else "density")
        _over_histogram(fit, rows[:, 0], counts, ax)
    else:
        names = list(sample.column_names)
        wanted = names[:2] if columns is None else list(columns)
        if len(wanted) != 2:
            raise ValueError("columns must be two of the data's column names or positions.")
        pair = [
            c
            if isinstance(c, int) and c not in names
            else names.index(find_label(c, names, "column"))
            for c in wanted
        ]
        ax = axes(ax, names[pair[0]], names[pair[1]])
        _over_scatter(fit, rows[:: 1 + len(rows) // _MOST_POINTS], pair, ax)
    ax.legend()
    return ax


def _label(fit: MixtureFit, j: int) -> str:
    return f"{j}: weight {fit.weights[j]:.2f}"


def _over_histogram(fit: MixtureFit, x: Any, counts: Any, ax: Axes) -> None:
    if any(isinstance(c, Binomial) and np.ndim(c.trials) for c in fit.components):
        raise ValueError(
            "The trials differ by row, so there is no one law to draw. See to_frame()."
        )
    discrete, step = fit.components[0].discrete, fit.resolution[0]
    bars = _MOST_BARS if discrete else min(60, 5 + 2 * int(fit.n_obs**0.5))
    step, width = 1 if discrete else step, (np.ptp(x) or 1) / bars
    if step:  # Bars that hold unequal numbers of grid points would look like modes.
        width = step * np.ceil(width / step)
    edges = x.min() - 0.5 * step + width * np.arange(2 + (np.ptp(x) + 0.5 * step) // width)
    heights = np.histogram(x, edges, weights=counts, density=True)[0]
    ax.stairs(heights, edges, fill=True, color=GREY)
    grid = np.linspace(edges[0], edges[-1], 600)
    if discrete:
        grid = np.unique(np.round(np.linspace(x.min(), x.max(), 600)))
    parts = [
        weight * np.exp(Mixture([component]).logpdf(grid))
        for weight, component in zip(fit.distribution.weights, fit.components, strict=True)
    ]
    style = ".-" if discrete else "-"
    ax.plot(grid, np.sum(parts, axis=0), style, color="black", label="mixture")
    for j, part in enumerate(parts):
        ax.plot(grid, part, style, color=f"C{j}", dashes=(3, 2), label=_label(fit, j))


def _over_scatter(fit: MixtureFit, rows: Any, pair: list[int], ax: Axes) -> None:
    classes, angles = fit.predict(rows), np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])
    for j in range(fit.k):
        x, y = rows[classes == j][:, pair].T
        ax.scatter(x, y, s=8, color=f"C{j}", label=_label(fit, j))
        covariance = fit.covariances[j][np.ix_(pair, pair)]
        if not np.isnan(covariance).any():
            ellipse = fit.means[j, pair, None] + np.linalg.cholesky(covariance) @ circle
            ax.plot(*ellipse, color=f"C{j}")


def profiles(fit: MixtureFit, *, standardize: bool = False, ax: Axes | None = None) -> Axes:
    """Each class's means, or its chance of each answer. `standardize` shows means as z-scores."""
    require(fit, "distribution", "a mixture fit")
    if answers := isinstance(fit.components[0], Categorical):
        if standardize:
            raise ValueError("standardize is for means, and these are probabilities. Leave it out.")
        table, ylabel = fit.to_frame().iloc[:, 1:], "probability"
    else:
        table, ylabel = pd.DataFrame(fit.means, columns=list(fit._sample.column_names)), "mean"
        if standardize:
            table -= _average(fit, fit.means)
            within = np.diagonal(fit.covariances, axis1=1, axis2=2)
            table /= np.sqrt(_average(fit, within + table.to_numpy() ** 2))
            ylabel = "mean, as a z-score"
    ax = axes(ax, "", ylabel)
    for j, values in enumerate(table.to_numpy()):
        ax.plot(values, "o" if answers else "o-", label=_label(fit, j))
    names = [literal(name) for name in table.columns]
    ax.set_xticks(range(len(names)), names, rotation=90 if len(names) > 5 else 0)
    ax.legend()
    return ax


def _average(fit: MixtureFit, values: Any) -> Any:
    """Each column's mean over the components for which the data determine it."""
    weights = np.where(np.isnan(values), 0.0, fit.distribution.weights[:, None])
    return np.nansum(weights * values, axis=0) / (weights.sum(axis=0) + 1e-300)
