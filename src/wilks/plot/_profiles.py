"""Each class's profile across the columns, with an item's levels side by side."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from scipy.special import ndtri

from wilks._arrays import Floats
from wilks._text import shortened
from wilks.mixture import MixtureFit
from wilks.mixture.components import level_scores
from wilks.plot._axes import Axes, Level, axes, class_label, legend, literal, read_level, require

_LONGEST_LABEL, _LONGEST_UPRIGHT_LEVEL = 22, 2
_INCHES_PER_POINT, _INCHES_AROUND, _MOST_INCHES = 0.17, 2.2, 20.0
# About what a character of a tick's label takes, and the share of a figure that its axes get.
_INCHES_PER_CHARACTER, _AXES_SHARE = 0.085, 0.8
# The parameters that are a column's mean.
_MEANS = {
    "normal": "mean",
    "negative-binomial": "mean",
    "t": "loc",
    "poisson": "rate",
    "bernoulli": "p",
}


class _Profile(NamedTuple):
    """One column's points: its mean, or the chances of its `levels`. Arrays are (k, points)."""

    name: Hashable
    levels: tuple[Hashable, ...]
    values: Floats
    variances: Floats  # within a class
    lower: Floats
    upper: Floats

    def second_answer(self) -> "_Profile":
        """As one point, like a mean."""
        points = (part[:, 1:] for part in (self.values, self.variances, self.lower, self.upper))
        return _Profile(f"{self.name}={self.levels[1]}", (), *points)


def profiles(
    fit: MixtureFit,
    *,
    standardize: bool = False,
    by_level: bool = False,
    level: Level = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Each class's means, and its chance of each unordered answer, grouped by item.

    Returns the axes.

    Parameters
    ----------
    standardize
        Shows z-scores.
    by_level
        Shows every level's chance. Otherwise an ordinal item shows its mean, and if all items
        have two unordered answers, only the second is shown.
    level
        That of the intervals, or None for none. "auto" is 0.95, for a maximum with up to 500
        parameters. An estimate on a bound has no interval.
    """
    require(fit, "item_table", "a mixture fit to columns")
    split = {"categorical", "ordinal"} if by_level else {"categorical"}
    if by_level and split.isdisjoint(fit.families.values()):
        raise ValueError("by_level is for items with levels, and the fit has none. Leave it out.")
    answers = set(fit.families.values()) <= split
    if answers and standardize:
        raise ValueError("standardize is for means, and these are probabilities. Leave it out.")
    columns = _read_profiles(fit, split, read_level(fit, level))
    if not by_level and all(len(column.levels) == 2 for column in columns):
        columns = [column.second_answer() for column in columns]
    values, variances, lower, upper = map(np.hstack, list(zip(*columns, strict=True))[2:])
    ylabel = "mean or probability" if any(column.levels for column in columns) else "mean"
    if standardize:
        centre = _average(fit, values)
        scale = np.sqrt(_average(fit, variances + (values - centre) ** 2))
        values, lower, upper = ((part - centre) / scale for part in (values, lower, upper))
        ylabel = "mean, as a z-score"
    places = _places(columns)
    inches = min(_INCHES_AROUND + _INCHES_PER_POINT * places[-1][-1], _MOST_INCHES)
    ax = axes(ax, "", "probability" if answers else ylabel, inches)
    _draw(fit, np.concatenate(places), (values, lower, upper), ax)
    _name_columns(columns, places, ax)
    if answers:
        ax.set_ylim(-0.03, 1.03)
    legend(ax)
    return ax


def _read_profiles(fit: MixtureFit, split: set[str], level: float | None) -> list[_Profile]:
    estimates = fit.item_table()
    lower = upper = estimates * np.nan
    if level is not None:
        table = fit.item_table(level=level)
        lower, upper = (pd.DataFrame(table.xs(end, axis=1, level=1)) for end in ("lower", "upper"))
    rows: dict[Hashable, dict[Hashable, int]] = {}
    for place, (name, own) in enumerate(estimates.index[1:], 1):
        rows.setdefault(name, {})[own] = place
    columns = []
    for c, (name, kind) in enumerate(fit.families.items()):
        if kind in split:
            places = list(rows[name].values())
            p, low, high = (t.to_numpy()[places].T for t in (estimates, lower, upper))
            columns.append(_Profile(name, tuple(rows[name]), p, p * (1 - p), low, high))
            continue
        means = fit.means[:, [c]]
        low = high = means * np.nan
        if (row := rows[name].get(_MEANS.get(kind))) is not None:
            low, high = (t.to_numpy()[[row]].T for t in (lower, upper))
        elif kind == "ordinal" and level is not None:
            reach = ndtri(0.5 + 0.5 * level) * _errors_of_mean_score(fit, name, list(rows[name]))
            low, high = means - reach, means + reach
        columns.append(_Profile(name, (), means, fit.covariances[:, c, [c]], low, high))
    return columns


def _errors_of_mean_score(fit: MixtureFit, name: Hashable, levels: Sequence[Any]) -> Floats:
    """Shape (k, 1). A level's chance that is on a bound counts as known."""
    scores, errors = level_scores(levels), np.full((fit.k, 1), np.nan)
    for j in range(fit.k):
        labels = [f"{name}={level}[{j}]" for level in levels]
        covariance = fit.covariance_of_estimates.reindex(index=labels, columns=labels).to_numpy()
        if not np.isnan(covariance).all():
            errors[j] = np.sqrt(max(scores @ np.nan_to_num(covariance) @ scores, 0.0))
    return errors


def _average(fit: MixtureFit, values: Floats) -> Any:
    """Each column's mean over the components for which the data determine it."""
    weights = np.where(np.isnan(values), 0.0, fit.distribution.weights[:, None])
    return np.nansum(weights * values, axis=0) / (weights.sum(axis=0) + 1e-300)


def _places(columns: Sequence[_Profile]) -> list[Floats]:
    """Each column's points along the axis. Beside items with levels, all columns stand apart."""
    gap, first, places = any(column.levels for column in columns), 0.0, []
    for column in columns:
        places.append(first + np.arange(column.values.shape[1], dtype=np.float64))
        first = places[-1][-1] + 1 + gap
    return places


def _draw(fit: MixtureFit, x: Floats, y: Sequence[Floats], ax: Axes) -> None:
    """Lines join an item's levels, or else the means."""
    joined = np.flatnonzero(np.diff(x) == 1)
    # The classes stand a little apart, so that their intervals do not hide one another.
    spread = min(0.1, 0.5 / fit.k, 0.008 * len(x))
    for j, (values, lower, upper) in enumerate(zip(*y, strict=True)):
        own = x + spread * (j - 0.5 * (fit.k - 1))
        style = "os^Dv"[j % 5]
        ax.plot(own, values, style, color=f"C{j}", markersize=4, label=class_label(fit, j))
        links = [[(own[i], values[i]), (own[i + 1], values[i + 1])] for i in joined]
        ax.add_collection(LineCollection(links, color=f"C{j}", linewidth=1.2))
        known = np.isfinite(lower + upper)
        ax.vlines(own[known], lower[known], upper[known], color=f"C{j}", linewidth=1, alpha=0.7)


def _name_columns(columns: Sequence[_Profile], places: Sequence[Floats], ax: Axes) -> None:
    """Levels go below the axes and their items above, or without levels the columns below."""
    names = [literal(shortened(column.name, _LONGEST_LABEL)) for column in columns]
    has_levels = any(column.levels for column in columns)
    centres, span = [own.mean() for own in places], places[-1][-1] + (2 if has_levels else 0.5)
    room = _AXES_SHARE * ax.get_window_extent().width / ax.figure.dpi / span
    narrowest = min(np.diff(centres), default=span) * room
    rotation = 90 if max(map(len, names)) * _INCHES_PER_CHARACTER > narrowest else 0
    if not has_levels:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(centres, names, **slant if rotation else {})
        return
    above = ax.secondary_xaxis("top")
    above.set_xticks(centres, names, rotation=rotation, fontsize="small")
    above.tick_params(length=0)
    for own in itertools.islice(places, 1, None, 2):
        ax.axvspan(own[0] - 1, own[-1] + 1, color="0.94", linewidth=0, zorder=0)
    levels = [
        literal(shortened(level, _LONGEST_LABEL))
        for column in columns
        for level in column.levels or ["mean"]
    ]
    rotation = 90 if max(map(len, levels)) > _LONGEST_UPRIGHT_LEVEL else 0
    ax.set_xticks(np.concatenate(places), levels, rotation=rotation, fontsize="small")
    ax.set_xlim(-1, span - 1)
