"""Fitting one mixture."""

from collections.abc import Sequence
from typing import Any

from wilks._arguments import Seed
from wilks._compiled.threads import Workers
from wilks._progress import progress_bar
from wilks._warnings import ConvergenceWarning, warn
from wilks.mixture._checked import solve_checked
from wilks.mixture._diagnostics import describe_unconverged
from wilks.mixture._engine import Parameters, from_distribution, read_data
from wilks.mixture._result import MixtureFit
from wilks.mixture._settings import MAX_ITER, TOL, Settings, read_settings
from wilks.mixture.components import Categorical, Component, Normal
from wilks.mixture.constraints import Constraint
from wilks.mixture.data._sample import Sample
from wilks.mixture.distribution import Mixture


def fit(
    x: Any,
    components: int | Sequence[Component],
    *,
    family: str | Component = "normal",
    covariance: str = "VVV",
    constraint: Constraint | None = None,
    weights: Sequence[float] | None = None,
    sample_weight: Any = None,
    resolution: Any = "auto",
    missing: str = "raise",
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
        The number of components, or a list in which given parameters are fixed and omitted ones
        are estimated, such as `[Normal(mean=0, sd=1), Normal(sd=1)]`.
    family
        With a number, the kind: "normal", "t", "uniform", "exponential", "gamma", "poisson",
        "negative-binomial", "bernoulli", "categorical", or a component like `Binomial(trials=n)`.
    covariance
        One of mclust's 14 codes ("E" or "V" for one column), or scikit-learn's "full", "tied",
        "diag" or "spherical".
    constraint
        `SizeFloor()` (the default), `Floor(scale)`, `Ratio(c)` or `ShrinkingFloor(exponent)`.
    weights
        Fixes the mixing weights.
    sample_weight
        How many times each row was observed. A Series is matched to the data's index.
    resolution
        The step to which the data were rounded: one number, one for each column (a dict or Series
        goes by name), None if they were not, or "auto" to detect it from ties.
    missing
        "ignore" fits normal, Bernoulli and categorical mixtures to the values that each row has.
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
    settings, k = read_settings(
        components,
        family=family,
        weights=weights,
        constraint=constraint,
        missing=missing,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
        rng=rng,
    )
    sample, settings = read_data(x, settings, covariance, sample_weight, resolution)
    start = None if init is None else _read_init(init, sample, settings, k)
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
    with Workers(n_jobs) as workers, progress_bar(k, "component", progress) as advance:
        solutions = solve_checked(
            sample, settings, k, start=start, workers=workers, advance=advance
        )
    from_init = start is not None and len(solutions) == 1
    return [MixtureFit(sample, settings, solution, from_init) for solution in solutions]


def warn_if_unconverged(result: MixtureFit) -> None:
    # With tol=0 the caller asked for a fixed number of iterations.
    if not result.converged and result._settings.tol:
        note = describe_unconverged(result._solution, result._settings)
        warn(f"With {result.name}: {note}", ConvergenceWarning)


def _read_init(init: object, sample: Sample, settings: Settings, k: int) -> Parameters:
    if not isinstance(init, Mixture | MixtureFit):
        raise TypeError(
            f"init must be a Mixture or an earlier fit, not {type(init).__name__}. For example: "
            "Mixture([Normal(0, 1), Normal(3, 1)], [0.5, 0.5])."
        )
    start = init if isinstance(init, Mixture) else init.distribution
    if (shape := (len(start.components), start.components[0]._columns)) != (k, sample.d):
        raise ValueError(
            f"init has {shape[0]} components in {shape[1]} columns, but the fit needs {k} in "
            f"{sample.d}."
        )
    wanted = [Normal()] * k if settings.listing is None else settings.listing.first(k)
    start = _by_label(start, sample, wanted[0])
    if not all(a._contains(b) for a, b in zip(wanted, start.components, strict=True)):
        raise ValueError(
            f"init must have the kinds and fixed values of {list(wanted)}, in that order."
        )
    return from_distribution(sample, settings, start)


def _by_label(start: Mixture, sample: Sample, wanted: Component) -> Mixture:
    """The mixture with its columns, and any levels, in the data's order."""
    components = start.components
    if sample.d > 1:
        named = [component._with(_names=start.names) for component in components]
        components = tuple(c._for_columns(sample.names, "init")._with(_names=None) for c in named)
    if isinstance(wanted, Categorical):
        components = tuple(
            c._for_levels(wanted.levels) if isinstance(c, Categorical) else c for c in components
        )
    return Mixture(components, start.weights)
