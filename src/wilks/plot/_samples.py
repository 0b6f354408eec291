"""Pictures of a count experiment's samples, marked by columns of their sheet."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    SymmetricalLogLocator,
)

from wilks._arguments import whole_number
from wilks._arrays import Floats
from wilks._design.labels import as_factor, find_label
from wilks._text import shortened
from wilks.plot._axes import GREY, Axes, axes, legend, literal
from wilks.plot._counts import fit_of
from wilks.plot._labels import MOST_LABELS, PointLabels

if TYPE_CHECKING:
    from wilks.counts import CountFit, CountTest

_MARKERS = "os^DvPX<>*"
_MOST_COLOURS = 20
# A column of numbers with more values than this is coloured along a scale.
_MOST_NUMBERED_GROUPS = 6
_LONGEST_LABEL = 24
_CHARACTERS_ALONG_AXIS = 50


def samples(
    result: "CountFit | CountTest[CountFit]",
    color: Hashable | None = None,
    shape: Hashable | None = None,
    *,
    n_genes: int = 500,
    components: tuple[int, int] = (1, 2),
    labels: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The samples' principal components, over the most variable genes of `fit.stabilized`.

    `color` and `shape` name columns of the sample sheet, and `labels` names the samples. Returns
    the axes.
    """
    fit = fit_of(result)
    sheet, n_genes = fit.sample_sheet, whole_number("n_genes", n_genes, 2, 10**9)
    if labels and len(sheet) > MOST_LABELS:
        raise ValueError(f"At most {MOST_LABELS} samples can be labelled. Leave labels out.")
    if np.shape(components) != (2,):
        raise ValueError(f"components must be a pair, such as (1, 2), not {components!r}.")
    most = min(n_genes, len(fit.genes), len(sheet))
    picked = [whole_number("Each of components", each, 1, most) - 1 for each in components]
    column = None if color is None else _column(sheet, color)
    is_scale = column is not None and _is_scale(column)
    colours = _groups(sheet, None if is_scale else color, _MOST_COLOURS, "colours")
    shapes = _groups(sheet, shape, len(_MARKERS), "shapes")

    scores, shares = _principal_components(fit.stabilized.to_numpy(), n_genes)
    points = scores[:, picked]
    across, up = (f"PC{i + 1} ({shares[i]:.0%} of the variance)" for i in picked)
    ax = axes(ax, across, up)
    is_one = shape is not None and not is_scale and colours.name == shapes.name
    palette, paint = _palette(colours), {}
    for code, marker in enumerate(_MARKERS[: len(shapes.cat.categories)]):
        rows = shapes.cat.codes.to_numpy() == code
        if column is not None and is_scale:
            values = column.to_numpy(np.float64, na_value=np.nan)
            paint = {"c": values[rows], "vmin": np.nanmin(values), "vmax": np.nanmax(values)}
            paint |= {"cmap": colormaps["viridis"].with_extremes(bad=GREY), "plotnonfinite": True}
        else:
            paint = {"c": [palette[each] for each in colours.cat.codes[rows]]}
        x, y = points[rows].T
        dots = ax.scatter(x, y, s=_dot_size(len(sheet)), marker=marker, **paint)
    if column is not None and is_scale:
        ax.figure.colorbar(dots, ax=ax, location="top", aspect=40, label=literal(column.name))
    elif color is not None:
        for code, key in enumerate(_keys(colours)):
            ax.scatter([], [], color=palette[code], marker=_MARKERS[code * is_one], label=key)
    if shape is not None and not is_one:
        for key, marker in zip(_keys(shapes), _MARKERS, strict=False):
            ax.scatter([], [], color="0.3", marker=marker, label=key)
    if ax.get_legend_handles_labels()[1]:
        legend(ax)
    ax.margins(0.1)
    if labels:
        PointLabels(ax, [shortened(name, _LONGEST_LABEL) for name in sheet.index], points, points)
    return ax


def gene(
    result: "CountFit | CountTest[CountFit]",
    name: Hashable,
    by: Hashable,
    color: Hashable | None = None,
    *,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One gene's normalised counts, by a column of the sample sheet and side by side by `color`.

    With `log`, the axis is logarithmic above the smallest positive count, so that zeros show.
    Returns the axes.
    """
    fit = fit_of(result)
    sheet, counts = fit.sample_sheet, fit.normalized_gene(name)
    groups, colours = _groups(sheet, by), _groups(sheet, color, _MOST_COLOURS, "colours")
    ax = axes(ax, groups.name, f"normalised count of {counts.name}")
    palette, values = _palette(colours), counts.to_numpy()
    width, codes = 0.7 / len(palette), colours.cat.codes.to_numpy()
    jitter = np.random.default_rng(0).uniform(-1, 1, len(groups)) * min(0.1, width / 4)
    places = groups.cat.codes.to_numpy() + (codes - (len(palette) - 1) / 2) * width + jitter
    for code, key in enumerate(_keys(colours)):
        rows, size = codes == code, _dot_size(len(sheet))
        ax.scatter(places[rows], values[rows], s=size, color=palette[code], label=key)
    ticks = [literal(_level_label(level)) for level in groups.cat.categories]
    crowded = len(ticks) * max(map(len, ticks)) > _CHARACTERS_ALONG_AXIS
    ax.set_xticks(range(len(ticks)), ticks, rotation=90 if crowded else 0)
    ax.set_xlim(-0.5, len(ticks) - 0.5)
    if log and values.any():
        _set_log_scale(ax, values)
    if color is not None:
        legend(ax)
    return ax


def _set_log_scale(ax: Axes, values: Floats) -> None:
    if values.all():
        ax.set_yscale("log")
        if values.max() < 100 * values.min():  # Powers of ten alone would be too few to read.
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter(FuncFormatter(_plain_number))
        ax.yaxis.set_minor_formatter(NullFormatter())
        if values.max() < 5 * values.min():
            ax.yaxis.set_major_locator(MaxNLocator(6))
        return
    least = 10.0 ** np.floor(np.log10(values[values > 0].min()))
    ax.set_yscale("symlog", linthresh=least, linscale=0.4)
    ax.yaxis.set_minor_locator(SymmetricalLogLocator(base=10, linthresh=least, subs=range(2, 10)))
    ax.yaxis.set_major_formatter(FuncFormatter(_plain_number))
    ax.set_ylim(-0.3 * least, 1.5 * values.max())


def _plain_number(value: float, _: object) -> str:
    return f"{value:,g}"


def _principal_components(values: Floats, n_genes: int) -> tuple[Floats, Floats]:
    """The samples' scores, and each component's share of the chosen genes' variance."""
    chosen = values[np.argsort(-values.var(axis=1), kind="stable")[:n_genes]]
    left, sizes, _ = np.linalg.svd((chosen - chosen.mean(axis=1)[:, None]).T, full_matrices=False)
    # A component's sign is arbitrary, so the first sample goes to the left on every machine.
    scores = left * sizes * np.where(left[0] > 0, -1, 1)
    return scores, sizes**2 / max(sizes @ sizes, 1e-300)


def _column(sheet: pd.DataFrame, name: Hashable) -> pd.Series:
    column: pd.Series = sheet[find_label(name, sheet.columns, "column")]
    return column


def _is_scale(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and column.nunique() > _MOST_NUMBERED_GROUPS


def _groups(
    sheet: pd.DataFrame, name: Hashable | None, most: float = np.inf, marks: str = ""
) -> pd.Series:
    """A column as categories, with one for missing values; without a name, a single group."""
    if name is None:
        return pd.Series(pd.Categorical([""] * len(sheet)))
    column = _column(sheet, name)
    groups = as_factor(column, column.name)
    if len(groups.categories) + groups.isna().any() > most:
        raise ValueError(
            f"Column {column.name!r} has {len(groups.categories):,} values, more than {most} "
            f"{marks} can tell apart. Use a coarser column."
        )
    if groups.isna().any():
        groups = groups.set_categories(groups.categories.union(["(missing)"], sort=False))
        groups = groups.fillna("(missing)")
    return pd.Series(groups, name=column.name)


def _keys(groups: pd.Series) -> list[str]:
    name = shortened(groups.name, _LONGEST_LABEL)
    return [literal(f"{name}: {_level_label(each)}") for each in groups.cat.categories]


def _level_label(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else shortened(level, _LONGEST_LABEL)


def _palette(groups: pd.Series) -> list[Any]:
    count = len(groups.cat.categories)
    return [f"C{i}" if count <= 10 else colormaps["tab20"](i) for i in range(count)]


def _dot_size(n: int) -> float:
    return float(np.clip(4_000 / n, 3, 36))
