"""Assembling the compiled pieces for Gaussian components."""

from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks._text import counted, listed
from wilks.mixture._settings import Settings
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._sample import Sample
from wilks.mixture.gaussian import models
from wilks.mixture.gaussian._incomplete import IncompleteGaussian
from wilks.mixture.gaussian._kernels import sweep_for
from wilks.mixture.gaussian._steps import Gaussian

# The search holds up to 200 copies of the covariances.
_MOST_COVARIANCE_ENTRIES = 5_000_000


class Parameters(NamedTuple):
    """A Gaussian mixture about the sample's centre, and each component's `Flag` bits."""

    weights: Floats
    means: Floats
    covariances: Floats
    flags: Integers


def build_family(
    sample: Sample,
    settings: Settings,
    k: int,
    *,
    penalty: float = 0.0,
    workers: Workers | None = None,
    kind: type[Gaussian] = Gaussian,
) -> Gaussian:
    """A family for up to k components."""
    least_scale = np.exp(settings.least_log_scale(sample.total))
    return (IncompleteGaussian if sample.incomplete else kind)(
        sweep_for(sample.d),
        settings.model,
        k,
        sample.spreads,
        np.maximum(0.5 * sample.steps, least_scale) ** 2,
        settings.has_size_floor,
        settings.ratio,
        penalty,
        workers,
    )


def build_evaluator(d: int, k: int, incomplete: bool = False) -> Gaussian:
    """A family that only evaluates and simulates given parameters."""
    kind = IncompleteGaussian if incomplete else Gaussian
    return kind(sweep_for(d), "VVV", k, np.zeros(d), np.zeros(d), False, 0.0, 0.0, None)


def obstacle(sample: Sample, model: str, k: int) -> str | None:
    """Why this model cannot be fitted to the sample, if it cannot."""
    d, rows = sample.d, sample.total
    if k * d * d > _MOST_COVARIANCE_ENTRIES:
        return (
            f"{k} covariance matrices of {d} columns exceed the limit of "
            f"{_MOST_COVARIANCE_ENTRIES:,} entries. Use fewer components or columns."
        )
    if sample.floored:
        return None
    if rows < (needed := models.rows_needed(model, d, k)):
        smaller = models.UNIVARIATE if d == 1 else ("VVI", "EEE", "EEI", "EII")
        possible = [other for other in smaller if rows >= models.rows_needed(other, d, k)]
        remedies = ["fewer components" if k > 1 else "more rows"]
        if possible:
            remedies.append(f"a smaller covariance model: {listed(possible)} would fit")
        return (
            f"Too few rows: {counted(k, 'component')} of model {model} in {counted(d, 'column')} "
            f"need at least {needed}, and the data have {rows:g}. Use {', or '.join(remedies)}."
        )
    if not models.is_diagonal(model) and sample.collinear:
        return (
            f"The data are collinear: {sample.collinear} are linear functions of one another, so "
            "every full covariance is singular. Drop one of them, or use a diagonal model such as "
            "'VVI'."
        )
    return None


def no_maximum(sample: Sample, model: str) -> str:
    """Why a fit to incomplete rows ended singular, and what to do about it."""
    rows = sample.columns[:, : sample.n_rows]
    if models.is_diagonal(model):
        cause = "some column has so few values that the components fit them exactly"
        remedy = "Drop the columns with the most gaps,"
    else:
        counts = np.ones(sample.n_rows) if sample.frequency is None else sample.frequency
        complete = counts[: sample.n_rows][rows.max(axis=0) < MISSING].sum()
        cause = (
            "the rows that have some set of columns together lie on a plane, and a covariance "
            f"collapses onto it ({complete:g} of {sample.total:g} rows have all {sample.d} columns)"
        )
        remedy = (
            "Use a diagonal model such as 'VVI', drop columns that are redundant or have many gaps,"
        )
    return (
        f"With these missing values the likelihood of model {model} has no maximum: {cause}. "
        f"{remedy} or bound the scales with constraint=Floor(scale)."
    )
