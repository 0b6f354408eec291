"""Pictures of per-gene fits and tests."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wilks._arguments import real_number, whole_number
from wilks._arrays import Booleans, Floats, Integers
from wilks._design.labels import find_label
from wilks._text import listed, shortened
from wilks.plot._axes import GREY, Axes, axes, legend, require
from wilks.plot._labels import MOST_LABELS, PointLabels

if TYPE_CHECKING:
    from wilks.counts import CountFit, CountTest

_MEAN = "mean normalised count"
_LONGEST_LABEL = 24


def _require_one_type(result: Any) -> None:
    if hasattr(result, "types") and hasattr(result, "skipped"):
        first = next(iter(result.tests))
        raise TypeError(f"This plot shows one level of by. Pick it, as in result[{first!r}].")


def fit_of(result: Any) -> "CountFit":
    """A count fit, or the full one of a test."""
    _require_one_type(result)
    fit: CountFit = getattr(result, "alternative", result)
    require(fit, "size_factors", "a count fit or test")
    return fit


def dispersion(result: "CountFit | CountTest[CountFit]", *, ax: Axes | None = None) -> Axes:
    """Each gene's dispersion against its mean, with the trend that genes share, if they do.

    Returns the axes.
    """
    fit = fit_of(result)
    means, values = fit.mean_counts.to_numpy(), fit.dispersion.to_numpy()
    ax = axes(ax, _MEAN, "dispersion")
    ax.scatter(means[means > 0], values[means > 0], s=3, color=GREY, rasterized=True)
    if (trend := fit.dispersion_trend) is not None:
        centres = trend.to_numpy()[means > 0]
        ax.scatter(means[means > 0], centres, s=1, color="C3", label="trend", rasterized=True)
        legend(ax, markerscale=4)
    ax.set(xscale="log", yscale="log" if np.nanmax(values) > 0 else "linear")
    return ax


def fold_changes(
    test: "CountTest[CountFit]",
    comparison: int = 0,
    *,
    alpha: float = 0.05,
    shrunken: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """An MA plot of one of `test.comparisons`, with discoveries in colour.

    Returns the axes.
    """
    changes, found = _changes(test, comparison, shrunken), _discoveries(test, alpha)
    means = fit_of(test).mean_counts.to_numpy()
    ax = axes(ax, _MEAN, _change_label(test, comparison))
    others = (means > 0) & ~found
    ax.scatter(means[others], changes[others], s=3, color=GREY, rasterized=True)
    ax.scatter(means[found], changes[found], s=4, color="C3", label=f"padj ≤ {alpha:g}")
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_xscale("log")
    legend(ax)
    return ax


def volcano(
    test: "CountTest[CountFit]",
    comparison: int = 0,
    *,
    labels: int | Iterable[Hashable] = 10,
    names: "Mapping[Any, Any] | pd.Series | None" = None,
    alpha: float = 0.05,
    shrunken: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """P-values against the fold changes of one of `test.comparisons`, with discoveries in colour.

    `labels` is how many of the strongest discoveries to name, or lists the genes. `names` maps
    genes to what is written, such as their symbols. Returns the axes.
    """
    changes, found = _changes(test, comparison, shrunken), _discoveries(test, alpha)
    # A p-value that underflows is drawn level with the smallest that does not.
    heights = -np.log10(np.maximum(test.pvalue, test.pvalue[test.pvalue > 0].min(initial=0.01)))
    points = np.column_stack([changes, heights])
    order = np.lexsort([-test.statistic, test.pvalue])
    order = order[np.isfinite(points[order]).all(axis=1)]
    rows = _labelled_rows(test, labels, order, found)
    texts = _texts(test.genes[rows], names)
    ax = axes(ax, _change_label(test, comparison), "-log10 p-value")
    ax.scatter(changes[~found], heights[~found], s=3, color=GREY, rasterized=True)
    for side, colour, word in (changes >= 0, "C3", "up"), (changes < 0, "C0", "down"):
        x, y = points[found & side].T
        ax.scatter(x, y, s=4, color=colour, label=f"{len(x):,} {word}", rasterized=True)
    for edge in {-test.threshold, test.threshold}:
        ax.axvline(edge, color="0.4", linewidth=0.6, linestyle="--", zorder=0.5)
    ax.margins(0.08)
    legend(ax, title=f"padj ≤ {alpha:g}", title_fontsize="small", markerscale=2.5)
    if len(rows):
        x, y = points[rows].T
        ax.scatter(x, y, s=10, facecolor="none", edgecolor="black", linewidth=0.5)
        PointLabels(ax, texts, points[rows], points[order])
    return ax


def _labelled_rows(
    test: "CountTest[CountFit]", labels: Any, drawn: Integers, found: Booleans
) -> Integers:
    if not isinstance(labels, Iterable):
        return drawn[found[drawn]][: whole_number("labels", labels, 0, MOST_LABELS)]
    wanted, genes = [labels] if isinstance(labels, str) else list(labels), test.genes
    whole_number("The number of labels", len(wanted), 0, MOST_LABELS)
    wanted = [name if name in genes else find_label(name, genes, "gene") for name in wanted]
    rows = np.flatnonzero(genes.isin(wanted))
    if len(absent := np.setdiff1d(rows, drawn)):
        raise ValueError(
            f"There is no point to label for {listed(genes[absent])}, for want of a p-value or "
            "fold change. Leave that out of labels."
        )
    return drawn[np.isin(drawn, rows)]


def _texts(genes: pd.Index, names: Any) -> list[str]:
    """A gene that `names` lacks keeps its own."""
    if not isinstance(names, Mapping | pd.Series | None):
        raise TypeError("names must be a dict or Series from genes to what is written for them.")
    known = {} if names is None else {key: name for key, name in names.items() if pd.notna(name)}
    return [shortened(known.get(gene, gene), _LONGEST_LABEL) for gene in genes]


def _changes(test: "CountTest[CountFit]", comparison: int, shrunken: bool) -> Floats:
    _require_one_type(test)
    require(test, "log2_fold_change", "the result of counts.lrt")
    count = len(test.comparisons)
    changes = test.shrunken_log2_fold_change if shrunken else test.log2_fold_change
    return changes.reshape(-1, count)[:, whole_number("comparison", comparison, -count, count - 1)]


def _discoveries(test: "CountTest[CountFit]", alpha: float) -> Booleans:
    return test.padj <= real_number("alpha", alpha, 0, 1)


def _change_label(test: "CountTest[CountFit]", comparison: int) -> str:
    return f"log2 fold change\n{shortened(test.comparisons[comparison], 70)}"


def pvalues(tests: Any, *, ax: Axes | None = None) -> Axes:
    """The histogram of the p-values that were adjusted, from `counts.lrt` or `lrt_many`.

    Returns the axes.
    """
    _require_one_type(tests)
    if not hasattr(tests, "padj"):
        raise TypeError("This plot takes the result of counts.lrt or mixture.lrt_many.")
    values = tests.pvalue[~np.isnan(tests.padj)]
    ax = axes(ax, "p-value", "tests")
    ax.hist(values, np.linspace(0, 1, 21).tolist(), color=GREY, edgecolor="white")
    ax.axhline(len(values) / 20, color="C0", label="if every null\nwere true")
    legend(ax)
    return ax
