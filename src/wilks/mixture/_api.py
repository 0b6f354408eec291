"""Fitting a mixture."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from wilks._arguments import Seed
from wilks._compiled.threads import Workers
from wilks._progress import progress_bar
from wilks._warnings import ConvergenceWarning, warn
from wilks.mixture._diagnostics import describe_unconverged
from wilks.mixture._fit import MixtureFit
from wilks.mixture._model import Settings, read_data
from wilks.mixture._settings import MAX_ITER, TOL, Families, Options, read_options
from wilks.mixture._solve import Solution, solve_checked
from wilks.mixture._solved import Solved
from wilks.mixture.blocks.base import Parameters
from wilks.mixture.components import Component, Normal
from wilks.mixture.constraints import Constraint
from wilks.mixture.data._sample import Sample
from wilks.mixture.distribution import Mixture
from wilks.mixture.regression.request import Request, read_request

if TYPE_CHECKING:
    from wilks.mixture.regression.fit import RegressionFit


@overload
def fit(
    x: str,
    components: int,
    *,
    family: Families = ...,
    membership: str | None = ...,
    data: Any,
    subject: Hashable | None = ...,
    common: str | None = ...,
    random: str | None = ...,
    structure: Any = ...,
    time: Any = ...,
    offset: Any = ...,
    trials: Any = ...,
    covariance: str | None = ...,
    constraint: Constraint | None = ...,
    sample_weight: Any = ...,
    resolution: Any = ...,
    missing: str = ...,
    init: "RegressionFit | None" = ...,
    n_starts: int | None = ...,
    max_iter: int = ...,
    tol: float = ...,
    rng: Seed | None = ...,
    n_jobs: int | None = ...,
    progress: bool | None = ...,
) -> "RegressionFit": ...
@overload
def fit(
    x: Any,
    components: int | Sequence[Component],
    *,
    family: Families = ...,
    membership: str | None = ...,
    data: Any = ...,
    covariance: str | None = ...,
    constraint: Constraint | None = ...,
    weights: Sequence[float] | None = ...,
    sample_weight: Any = ...,
    resolution: Any = ...,
    bounds: Any = ...,
    margins: str = ...,
    missing: str = ...,
    init: Mixture | MixtureFit | None = ...,
    n_starts: int | None = ...,
    max_iter: int = ...,
    tol: float = ...,
    rng: Seed | None = ...,
    n_jobs: int | None = ...,
    progress: bool | None = ...,
) -> MixtureFit: ...
def fit(
    x: Any,
    components: int | Sequence[Component],
    *,
    family: Families = "auto",
    membership: str | None = None,
    data: Any = None,
    subject: Hashable | None = None,
    common: str | None = None,
    random: str | None = None,
    structure: Any = None,
    time: Any = None,
    offset: Any = None,
    trials: Any = None,
    covariance: str | None = None,
    constraint: Constraint | None = None,
    weights: Sequence[float] | None = None,
    sample_weight: Any = None,
    resolution: Any = "auto",
    bounds: Any = "auto",
    margins: str = "auto",
    missing: str = "raise",
    init: "Mixture | MixtureFit | RegressionFit | None" = None,
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> "MixtureFit | RegressionFit":
    """Fit a mixture by constrained maximum likelihood, from many starts.

    Parameters
    ----------
    x
        Values (n,) or rows (n, d): an array, list, Series or data frame. Or a formula such as
        "y ~ dose" over `data`, for a mixture of regressions in which every term differs by class.
    components
        The number of components, or a list in which given parameters are fixed and omitted ones
        are estimated, such as `[Normal(mean=0, sd=1), Normal(sd=1)]`.
    family
        With a number, the kind: "normal", "t", "skew-t", "uniform", "exponential", "gamma",
        "lognormal", "poisson", "negative-binomial", "bernoulli", "categorical", "ordinal", a
        component like `Binomial(trials=n)`, or a dict of these by column. "auto", also for the
        columns that a dict leaves out, takes labels as categorical, up to seven levels as ordinal,
        and the rest as normal. A regression takes "normal", "t", "skew-t", "poisson",
        "negative-binomial" or "binomial", which "auto" picks for two values or with `trials`.
    membership
        A formula such as "~ age + sex", on which the classes' weights depend by a multinomial
        logit. Its columns are not indicators.
    data
        A table with the formula's columns, if `x` lacks them. Its rows are matched by label.
    subject
        In a regression, the column that says which rows share a class.
    common
        Terms such as "~ sex", whose coefficients are the same in all classes.
    random
        Terms such as "~ age", whose coefficients vary among the subjects of a class.
    structure, time
        The residuals' covariance within a subject, as in `wilks.covariance.fit`.
    offset, trials
        A column's name, an expression, or values: what is added to the linear predictor, and a
        binomial's number of trials.
    covariance
        For normal, t and skew-t columns: one of mclust's 14 codes ("E" or "V" for one column), or
        scikit-learn's "full", "tied", "diag" or "spherical". The default is "VVV". Naming one makes
        "auto" take all numbers as normal. A regression takes "E" or "V", and has "V" unless it is
        a growth mixture.
    constraint
        `SizeFloor()` (the default), `Floor(scale)`, `Ratio(c)` or `ShrinkingFloor(exponent)`.
    weights
        Fixes the mixing weights.
    sample_weight
        Whole numbers say how many times each row was observed. With any fraction they are sampling
        weights, whose scale changes nothing. A Series is matched to the data's index.
    resolution
        The step to which the data were rounded: one number, one for each column (a dict or Series
        goes by name), None if they were not, or "auto" to detect it from ties.
    bounds
        Limits such as a detection limit: (low, high) with None for an open end, or a dict of such
        pairs by column. A value at a limit stands for anything beyond it. "auto" takes an end with
        far more ties than rounding explains as a limit, and None takes none.
    margins
        Which columns of the fit's replicates are mapped by rank onto the observed values: all
        ("observed"), none ("model"), or ("auto") those with few levels that are fitted as normal.
    missing
        "ignore" fits the values that each row has.
    init
        A mixture to start from. It is the only start unless `n_starts` is given.
    n_starts
        The starts to screen. The default grows with the number of components. For seven or more,
        a number above 20 + 10k also asks for a slower and more thorough search.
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

    Returns
    -------
    A `MixtureFit`, or for a formula a `RegressionFit`.

    Examples
    --------
    >>> from wilks import datasets, mixture
    >>> mixture.fit(datasets.faithful(), 2).weights.round(2)
    array([0.36, 0.64])
    """
    request = read_request(
        x,
        family,
        covariance,
        subject=subject,
        common=common,
        random=random,
        structure=structure,
        time=time,
        offset=offset,
        trials=trials,
    )
    if request and hasattr(components, "columns"):
        raise TypeError("The number of classes comes second: fit('y ~ x', 2, data=table).")
    options, k = read_options(
        components,
        family="auto" if request else family,
        membership=membership,
        weights=weights,
        constraint=constraint,
        resolution=resolution,
        bounds=bounds,
        margins=margins,
        missing=missing,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
        rng=rng,
    )
    if options.by_column == {} and _has_normals(init):
        options = replace(options, by_column=None)
    sample, settings = read_problem(request or x, options, covariance, sample_weight, data)
    start = None if init is None else _read_init(init, sample, settings, k)
    result: MixtureFit | RegressionFit = fit_up_to(
        sample, settings, k, start=start, n_jobs=n_jobs, progress=progress
    )[-1]
    require_finite_membership(result)
    warn_if_unconverged(result)
    return result


def read_problem(
    x: Any, options: Options, covariance: str | None, sample_weight: Any, data: Any
) -> tuple[Sample, Settings]:
    """The sample and settings of some columns, or of a regression's `Request`."""
    if not isinstance(x, Request):
        return read_data(x, options, covariance, sample_weight, data)
    from wilks.mixture.regression.reading import read_regression  # It imports pandas.

    return read_regression(x, options, sample_weight, data)


def as_fit(sample: Sample, settings: Settings, solution: Solution, from_init: bool = False) -> Any:
    """A `MixtureFit`, or for a formula's sample a `RegressionFit`."""
    if sample.responses is None:
        return MixtureFit(sample, settings, solution, from_init)
    from wilks.mixture.regression.fit import RegressionFit

    return RegressionFit(sample, settings, solution, from_init)


def fit_up_to(
    sample: Sample,
    settings: Settings,
    k: int,
    *,
    start: Parameters | None = None,
    n_jobs: int | None,
    progress: bool | None,
    for_test: bool = False,
) -> list[Any]:
    """The fit of k components, after the smaller fits that its search needed."""
    with Workers(n_jobs) as workers, progress_bar(k, "component", progress) as advance:
        solutions = solve_checked(
            sample, settings, k, start=start, workers=workers, advance=advance, for_test=for_test
        )
    from_init = start is not None and len(solutions) == 1
    return [as_fit(sample, settings, solution, from_init) for solution in solutions]


def require_finite_membership(result: Solved) -> None:
    """Refuse a covariate that separates a class, unless the class is merely too small to show."""
    if result._separation and result._separation.is_plain:
        raise ValueError(result._separation.note)


def warn_if_unconverged(result: Solved) -> None:
    # With tol=0 the caller asked for a fixed number of iterations.
    if not result.converged and result._settings.tol:
        note = describe_unconverged(result._solution, result._settings)
        warn(f"With {result.name}: {note}", ConvergenceWarning)


def _read_init(init: object, sample: Sample, settings: Settings, k: int) -> Parameters:
    if sample.responses is not None:
        from wilks.mixture.regression.calls import read_start

        return read_start(init, settings, k)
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
    wanted, components = settings.block.templates(k), start.components
    if sample.d > 1:
        named = (component._with(_names=start.names) for component in components)
        components = tuple(c._for_columns(sample.names, "init")._with(_names=None) for c in named)
    if not all(a._contains(b) for a, b in zip(wanted, components, strict=True)):
        raise ValueError(
            f"init must have the kinds and fixed values of {list(wanted)}, in that order."
        )
    return settings.start_at(sample, components, start.weights)


def _has_normals(init: object) -> bool:
    return isinstance(init, Mixture | MixtureFit) and all(
        type(c) is Normal for c in init.components
    )
