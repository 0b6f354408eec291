"""Pictures of tests and comparisons."""

from typing import Any

import numpy as np
from scipy import stats

from wilks.inference import LikelihoodRatioTest
from wilks.plot._axes import GREY, Axes, axes, legend, literal, require


def null_distribution(test: LikelihoodRatioTest, *, ax: Axes | None = None) -> Axes:
    """The simulated statistics, the observed one, and the chi-square that a table would use.

    Returns the axes.
    """
    require(test, "pvalue_interval", "the result of an lrt")
    if test.null_distribution is None:
        raise ValueError("This test simulated nothing. Run it with reference='bootstrap'.")
    draws = test.null_distribution[~np.isnan(test.null_distribution)]
    ax = axes(ax, "statistic", "density")
    heights, edges = np.histogram(draws, min(50, 1 + len(draws) // 20), density=True)
    ax.stairs(heights, edges, fill=True, color=GREY, label="simulated null")
    grid = np.linspace(0, max(edges[-1], test.statistic), 400)[1:]
    naive = stats.chi2.pdf(grid, test.df)
    ax.plot(grid, naive, label=f"naive chi-square,\n{test.df} df")
    ax.axvline(test.statistic, color="C3", label=f"observed,\np = {test.pvalue:.3g}")
    # The chi-square on 1 df is infinite at zero.
    ax.set_ylim(0, 1.1 * max(heights.max(), naive.max() if test.df > 1 else 0))
    legend(ax)
    return ax


def criteria(table: Any, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A criterion by k and model, for `mixture.select`; by model, for any other comparison.

    Returns the axes.
    """
    require(table, "best", "the result of a select or compare")
    frame = table.to_frame()
    by = (by or ("bic" if table.by == "lrt" else table.by)).lower()
    if by not in frame or frame.index.nlevels > 1:
        raise ValueError(f"There is no single {by!r} for each model. Choose from to_frame().")
    label = f"{by.upper()}, lower is better"
    if "k" not in frame:
        values = frame[by].dropna().sort_values(ascending=False)
        ax = axes(ax, label, "")
        ax.plot(values.to_numpy(), range(len(values)), "o")
        ax.set_yticks(range(len(values)), [literal(name) for name in values.index])
        return ax
    ax = axes(ax, "components", label)
    for index, (model, rows) in enumerate(frame.groupby("model", sort=False)):
        ax.plot(rows["k"], rows[by], marker="os"[index // 10 % 2], ms=4, label=literal(model))
    ax.set_xticks(frame["k"].unique())
    legend(ax)
    return ax
