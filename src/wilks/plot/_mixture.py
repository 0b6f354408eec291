"""Pictures of mixtures."""

from collections.abc import Hashable
from typing import Any, cast

import numpy as np
import pandas as pd

from wilks._design.labels import find_label
from wilks._text import listed
from wilks.mixture import Binomial, Categorical, Independent, Mixture, MixtureFit
from wilks.mixture.components import Component
from wilks.plot._axes import GREY, Axes, axes, class_label, legend, require

_MOST_POINTS = 20_000
_MOST_BARS = 200


def mixture(fit: MixtureFit, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """The fit over a histogram of one column, or the classes in a scatter of two `columns`.

    Two normal columns get each component's 95% ellipse. Returns the axes.
    """
    require(fit, "distribution", "a mixture fit")
    rows, counts = fit.distinct_rows()
    names, first = list(fit.families), fit.components[0]
    measured = [name for name, part in _part_by_column(fit).items() if not part.discrete]
    if isinstance(first, Categorical) or (len(names) > 1 and len(measured) < 2):
        raise ValueError(
            "A scatter needs two continuous columns, and these classes have fewer. "
            "Use plot.profiles."
        )
    if len(names) == 1:
        if columns is not None:
            raise ValueError("columns picks two of several, and the fit has one. Leave it out.")
        ax = axes(ax, names[0], "probability" if first.discrete else "density")
        _over_histogram(fit, rows.to_numpy(float)[:, 0], counts, ax)
    else:
        wanted = measured[:2] if columns is None else list(columns)
        if len(wanted) != 2:
            raise ValueError("columns must be two of the data's column names or positions.")
        pair = [
            c
            if isinstance(c, int) and c not in names
            else names.index(find_label(c, names, "column"))
            for c in wanted
        ]
        if any(names[c] not in measured for c in pair):
            raise ValueError(f"columns must be two of the continuous ones: {listed(measured)}.")
        ax = axes(ax, names[pair[0]], names[pair[1]])
        _over_scatter(fit, rows, pair, ax)
    legend(ax)
    return ax


def _part_by_column(fit: MixtureFit) -> dict[Hashable, Component]:
    """The part of a component that covers each column."""
    component = fit.components[0]
    if not isinstance(component, Independent):
        return dict.fromkeys(fit.families, component)
    keys = fit.families if fit.distribution.names else range(len(fit.families))
    found = {
        key: part
        for group, part in component.parts.items()
        for key in ([group] if group in keys else cast(tuple[Hashable, ...], group))
    }
    return {name: found[key] for name, key in zip(fit.families, keys, strict=True)}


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
        ax.plot(grid, part, style, color=f"C{j}", dashes=(3, 2), label=class_label(fit, j))


def _over_scatter(fit: MixtureFit, rows: pd.DataFrame, pair: list[int], ax: Axes) -> None:
    step = 1 + len(rows) // _MOST_POINTS
    # These rows lack any covariates of `membership`, which `predict` would need.
    rows, classes = rows.iloc[::step], fit._shares[:, ::step].argmax(axis=0)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])
    kinds = list(fit.families.values())
    for j in range(fit.k):
        x, y = rows.iloc[classes == j, pair].to_numpy(float).T
        ax.scatter(x, y, s=8, color=f"C{j}", label=class_label(fit, j))
        covariance = fit.covariances[j][np.ix_(pair, pair)]
        if {kinds[c] for c in pair} == {"normal"} and not np.isnan(covariance).any():
            ellipse = fit.means[j, pair, None] + np.linalg.cholesky(covariance) @ circle
            ax.plot(*ellipse, color=f"C{j}")
