"""Fitting one mixture."""

from typing import Any

import numpy as np

from wilks._arguments import Seed, whole_number
from wilks._compiled.threads import Workers
from wilks._progress import progress_bar
from wilks._warnings import ConvergenceWarning, warn
from wilks.mixture._diagnostics import describe_search
from wilks.mixture._result import MixtureFit
from wilks.mixture._sample import Sample, read_sample
from wilks.mixture._settings import MAX_ITER, MOST_COMPONENTS, TOL, Settings, read_settings
from wilks.mixture._solution import Solver
from wilks.mixture.constraints import Constraint
from wilks.mixture.distribution import Mixture
from wilks.mixture.gaussian.engine import Parameters, obstacle


def fit(
    x: Any,
    components: int,
    *,
    family: str = "normal",
    covariance: str = "VVV",
    constraint: Constraint | None = None,
    sample_weight: Any = None,
    resolution: Any = "auto",
    init: Mixture | MixtureFit | None = None,
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MixtureFit:
    """Fit a mixture by constrained maximum likelihood, from many starts.

    Parameters
    ----------
    x
        Values (n,) or rows (n, d): an array, list, Series or data frame.
    components
        The number of components.
    family
        The kind of component: "normal".
    covariance
        One of mclust's 14 codes ("E" or "V" for one column), or scikit-learn's "full", "tied",
        "diag" or "spherical".
    constraint
        `SizeFloor()` (the default), `Floor(scale)` or `Ratio(c)`.
    sample_weight
        How many times each row was observed.
    resolution
        The step to which the data were rounded: one number, one for each column, None if they
        were not, or "auto" to detect it from ties.
    init
        A mixture to start from. It is the only start unless `n_starts` is given.
    n_starts
        The starts to screen. The default grows with the number of components.
    max_iter
        The most EM iterations of any one run.
    tol
        A run stops once an accelerated cycle gains less than this per observation.
    rng
        Varies the starts. Without it they are always the same.
    n_jobs
        Threads for long data; by default, the cores available. It never changes the result.
    progress
        Whether to show a bar; by default, on long work in a terminal or notebook.
    """
    k = whole_number("components", components, 1, MOST_COMPONENTS)
    sample = read_sample(x, sample_weight, resolution)
    settings = read_settings(
        sample.d,
        family=family,
        covariance=covariance,
        constraint=constraint,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
        rng=rng,
    )
    start = None if init is None else _read_init(init, sample, k)
    result = fit_up_to(sample, settings, k, start=start, n_jobs=n_jobs, progress=progress)[-1]
    warn_if_unconverged(result)
    return result


def fit_up_to(
    sample: Sample,
    settings: Settings,
    k: int,
    *,
    start: Parameters | None = None,
    n_jobs: int | None,
    progress: bool | None,
) -> list[MixtureFit]:
    """The fit of k components, after the smaller fits that its search needed."""
    if reason := obstacle(sample, settings.model, k):
        raise ValueError(reason)
    solutions = []
    with Workers(n_jobs) as workers, progress_bar(k, "component", progress) as advance:
        solver = Solver(sample, settings, k, workers)
        if start is not None and (settings.n_starts is None or k == 1):
            return [MixtureFit(sample, settings, solver.solve(None, given=[start]), True)]
        for solution in solver.chain(k, [] if start is None else [start]):
            solutions.append(solution)
            advance(1)
    return [MixtureFit(sample, settings, solution) for solution in solutions]


def warn_if_unconverged(result: MixtureFit) -> None:
    # With tol=0 the caller asked for a fixed number of iterations.
    if not result.converged and result._settings.tol:
        note = describe_search(result._solution, result._settings)[0]
        warn(f"With {result.name}: {note}", ConvergenceWarning)


def _read_init(init: object, sample: Sample, k: int) -> Parameters:
    if not isinstance(init, Mixture | MixtureFit):
        raise TypeError(
            f"init must be a Mixture or an earlier fit, not {type(init).__name__}. For example: "
            "Mixture([Normal(0, 1), Normal(3, 1)], [0.5, 0.5])."
        )
    if init.means.shape != (k, sample.d):
        raise ValueError(
            f"init has {len(init.means)} components in {init.means.shape[1]} columns, but the fit "
            f"needs {k} in {sample.d}."
        )
    return Parameters(
        init.weights, init.means - sample.centre, init.covariances, np.zeros(k, dtype=np.int64)
    )
