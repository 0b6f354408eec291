"""The test of k components against k + 1."""

import os
from concurrent.futures import Executor
from typing import Any

from wilks import inference
from wilks._arguments import Seed, whole_number
from wilks.mixture._engine import read_data
from wilks.mixture._fit import fit_up_to
from wilks.mixture._settings import MAX_ITER, MOST_COMPONENTS, TOL, read_settings
from wilks.mixture.components import Component
from wilks.mixture.constraints import Constraint


def lrt(
    x: Any,
    k: int,
    *,
    penalty: float | None = None,
    n_boot: int = 999,
    family: str | Component = "normal",
    covariance: str = "VVV",
    constraint: Constraint | None = None,
    sample_weight: Any = None,
    resolution: Any = "auto",
    missing: str = "raise",
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    reference: str = "auto",
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    stop_early: bool | int = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> inference.LikelihoodRatioTest:
    """Test whether `k` components are enough, against `k` + 1, by a parametric bootstrap.

    This is `wilks.lrt` on the two fits, and takes the options of both it and `fit`. `rng`
    drives only the replicates, so the statistic does not depend on it.

    Parameters
    ----------
    penalty
        How many rows' worth of weight pulls each covariance toward the null fit's. That stops
        chance clusters from dominating the statistic. The default is d + 1, or zero with equal
        covariances or a `constraint` of your own. Zero gives the textbook statistic.
    """
    k = whole_number("k", k, 1, MOST_COMPONENTS - 1)
    settings, _ = read_settings(
        k + 1,
        family=family,
        constraint=constraint,
        missing=missing,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
    )
    sample, settings = read_data(x, settings, covariance, sample_weight, resolution)
    *_, null, alternative = fit_up_to(sample, settings, k + 1, n_jobs=n_jobs, progress=progress)
    test: inference.LikelihoodRatioTest = inference.lrt(
        null,
        alternative,
        reference=reference,
        n_boot=n_boot,
        rng=rng,
        n_jobs=n_jobs,
        executor=executor,
        progress=progress,
        stop_early=stop_early,
        checkpoint=checkpoint,
        penalty=penalty,
    )
    return test
