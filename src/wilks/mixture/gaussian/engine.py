"""Assembling the compiled pieces for Gaussian components."""

from typing import NamedTuple

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks._text import counted, listed
from wilks.mixture._sample import Sample
from wilks.mixture._search import Search
from wilks.mixture._settings import Settings
from wilks.mixture.constraints import Ratio
from wilks.mixture.gaussian import models
from wilks.mixture.gaussian._kernels import sweep_for
from wilks.mixture.gaussian._starts import GaussianStarts
from wilks.mixture.gaussian._steps import Gaussian

# The search holds up to 200 copies of the covariances.
_MOST_COVARIANCE_ENTRIES = 5_000_000


class Parameters(NamedTuple):
    """A Gaussian mixture about the sample's centre, and each component's `Flag` bits."""

    weights: Floats
    means: Floats
    covariances: Floats
    flags: Integers


def build_search(
    sample: Sample,
    settings: Settings,
    k: int,
    n_starts: int,
    *,
    penalty: float = 0.0,
    workers: Workers | None = None,
) -> tuple[Gaussian, Search]:
    """A family for up to k components, and a search of up to `n_starts` starts over it."""
    family = Gaussian(
        sweep_for(sample.d),
        settings.model,
        k,
        sample.spreads,
        np.maximum(0.5 * sample.steps, settings.least_scale) ** 2,
        settings.has_size_floor,
        settings.constraint.c if isinstance(settings.constraint, Ratio) else 0.0,
        penalty,
        workers,
    )
    starts = GaussianStarts(family, settings.seed)
    return family, Search(family, starts, n_starts, settings.max_iter, settings.tol)


def build_evaluator(d: int, k: int) -> Gaussian:
    """A family that only evaluates and simulates given parameters."""
    return Gaussian(sweep_for(d), "VVV", k, np.zeros(d), np.zeros(d), False, 0.0, 0.0, None)


def obstacle(sample: Sample, model: str, k: int) -> str | None:
    """Why this model cannot be fitted to the sample, if it cannot."""
    d, rows = sample.d, sample.total
    if k > sample.n_rows:
        return (
            f"There are {k} components but only {counted(sample.n_rows, 'distinct row')}. "
            "Ask for fewer components."
        )
    if k * d * d > _MOST_COVARIANCE_ENTRIES:
        return (
            f"{k} covariance matrices of {d} columns exceed the limit of "
            f"{_MOST_COVARIANCE_ENTRIES:,} entries. Use fewer components or columns."
        )
    if rows < (needed := models.rows_needed(model, d, k)):
        smaller = models.UNIVARIATE if d == 1 else ("VVI", "EEE", "EEI", "EII")
        possible = [other for other in smaller if rows >= models.rows_needed(other, d, k)]
        remedy = (
            f", or a smaller covariance model: {listed(possible)} would fit" if possible else ""
        )
        return (
            f"Too few rows: {counted(k, 'component')} of model {model} in {counted(d, 'column')} "
            f"need at least {needed}, and the data have {rows:g}. Use fewer components{remedy}."
        )
    if not models.is_diagonal(model) and sample.collinear:
        return (
            f"The data are collinear: {sample.collinear} are linear functions of one another, so "
            "every full covariance is singular. Drop one of them, or use a diagonal model such as "
            "'VVI'."
        )
    return None
