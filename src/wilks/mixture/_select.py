"""Choosing the number of components and the covariance model."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from wilks import inference
from wilks._arguments import Seed, choice, real_number, seed_from, whole_number
from wilks._compiled.threads import Workers
from wilks._progress import progress_bar
from wilks.mixture._engine import obstacle, read_data
from wilks.mixture._fit import warn_if_unconverged
from wilks.mixture._result import MixtureFit
from wilks.mixture._selection import MIXTURE_CRITERIA, Fits, Key, Selection
from wilks.mixture._settings import MAX_ITER, MOST_COMPONENTS, TOL, read_settings
from wilks.mixture._singular_bic import singular_bic
from wilks.mixture._solution import Solution
from wilks.mixture._survey import Survey
from wilks.mixture.components import Component
from wilks.mixture.constraints import Constraint
from wilks.mixture.gaussian.models import MODELS, model_code, shares_no_parameter

_SINGULAR = (
    "A covariance is singular to working precision. Look for extreme outliers, repeated values "
    "or columns that are collinear within a group."
)


def select(
    x: Any,
    k: int | Iterable[int] = range(1, 10),
    covariance: str | Iterable[str] = "all",
    *,
    by: str = "bic",
    test: bool = False,
    alpha: float = 0.05,
    penalty: float | None = None,
    n_boot: int = 999,
    family: str | Component = "normal",
    constraint: Constraint | None = None,
    sample_weight: Any = None,
    resolution: Any = "auto",
    missing: str = "raise",
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Selection:
    """Fit each number of components under each covariance model, and pick one.

    Other options are those of `fit` and `lrt`. Models share their starts, and the leaders get
    the full search of `fit`. With one model, with tests, or with `n_starts`, every fit does.

    Parameters
    ----------
    k
        The numbers of components.
    covariance
        "all", one model, or a list of them.
    by
        "aic", "aicc", "bic", "sabic" (BIC adjusted for sample size), "icl", "sbic" (singular BIC),
        or "lrt". The last takes the covariance model that BIC prefers, and adds components while
        the test rejects.
    test
        Whether to test k - 1 against k in every row.
    alpha
        The level of each test, for `by="lrt"`.
    """
    by = choice("by", by, [*MIXTURE_CRITERIA, "sbic", "lrt"])
    sizes = _read_sizes(k)
    if by == "lrt":
        _require_testable(sizes, real_number("alpha", alpha, 0.0, 1.0), n_boot)
    settings, _ = read_settings(
        1,
        family=family,
        constraint=constraint,
        missing=missing,
        n_starts=n_starts,
        max_iter=max_iter,
        tol=tol,
    )
    sample, settings = read_data(x, settings, "VVV", sample_weight, resolution)
    models = [settings.model] if settings.listing else _read_models(covariance, sample.d)
    if by == "sbic" and not settings.listing:
        models = _without_shared_parameters(models)
    keys = list(itertools.product(models, sizes))
    failures = {
        key: reason
        for key in keys
        if (reason := obstacle(sample, replace(settings, model=key[0]), key[1]))
    }
    largest = dict(key for key in keys if key not in failures)
    criterion = "bic" if by == "lrt" else by

    def as_fit(model: str, solution: Solution) -> MixtureFit:
        return MixtureFit(sample, replace(settings, model=model), solution)

    def score(model: str, solution: Solution) -> float:
        wanted = len(solution.parameters.weights) in sizes and not solution.singular
        return getattr(as_fit(model, solution), criterion) if wanted else math.inf

    with Workers(n_jobs) as workers, progress_bar(sum(largest.values()), "fit", progress) as tick:
        survey = Survey(sample, settings, largest, workers)
        if len(largest) <= 1 or n_starts is not None or test or by in ("sbic", "lrt"):
            survey.search_fully(tick)
        else:
            survey.search_together(score, tick)
    every = {
        (model, size): as_fit(model, solution)
        for model, chain in survey.solutions.items()
        for size, solution in enumerate(chain, 1)
    }
    failures |= {key: _SINGULAR for key in keys if key in every and every[key]._solution.singular}
    fits = {key: every[key] for key in keys if key not in failures}
    sbic = _singular_bics(every) if by == "sbic" else {}
    scores = {key: sbic[key] if sbic else getattr(fit, criterion) for key, fit in fits.items()}
    best = fits[_lowest(scores, failures, by)]

    tests: dict[Key, inference.LikelihoodRatioTest] = {}
    options: dict[str, Any] = {"n_boot": n_boot, "rng": seed_from(rng), "penalty": penalty}
    options |= {"executor": executor, "stop_early": by == "lrt"}

    def pvalue(key: Key) -> float:
        if key not in tests:
            null = every[key[0], key[1] - 1]
            tests[key] = inference.lrt(null, fits[key], n_jobs=n_jobs, progress=False, **options)
        return tests[key].pvalue

    testable = [key for key in fits if key[1] > 1]
    if test or by == "lrt":
        with progress_bar(len(testable), "test", progress) as tick:
            for key in testable if test else ():
                pvalue(key)
                tick(1)
            if by == "lrt":
                best = _first_accepted(fits, best.covariance, pvalue, alpha, tick)
    warn_if_unconverged(best)
    at_limit = best.k == sizes[-1] and len(sizes) > 1
    return Selection(
        best=best,
        by=by,
        fits=Fits(fits, failures, sample.d),
        failures=failures,
        tests=tests,
        sbic=sbic,
        notes=("The largest k that was tried won, so a larger one may be better.",) * at_limit,
    )


def _lowest(scores: Mapping[Key, float], failures: Mapping[Key, str], by: str) -> Key:
    if not scores:
        raise ValueError(f"No model could be fitted. {next(iter(failures.values()))}")
    least = min(scores.values())
    if math.isinf(least):
        raise ValueError(f"There are too few rows for {by.upper()} to be finite. Use by='bic'.")
    # Models that coincide, as many do at k = 1, differ only by rounding: take the simplest.
    return next(key for key, score in scores.items() if score <= least + 1e-6)


def _first_accepted(
    fits: Mapping[Key, MixtureFit],
    model: str,
    pvalue: Callable[[Key], float],
    alpha: float,
    advance: Callable[[int], object],
) -> MixtureFit:
    k = min(size for other, size in fits if other == model)
    while (model, k + 1) in fits and pvalue((model, k + 1)) <= alpha:
        advance(1)
        k += 1
    return fits[model, k]


def _read_sizes(k: int | Iterable[int]) -> list[int]:
    given = itertools.islice(k, 10 * MOST_COMPONENTS) if isinstance(k, Iterable) else [k]
    sizes = sorted({whole_number("k", size, 1, MOST_COMPONENTS) for size in given})
    if not sizes:
        raise ValueError("k is empty. Give the numbers of components to try, such as range(1, 10).")
    return sizes


def _read_models(covariance: str | Iterable[str], d: int) -> list[str]:
    """Distinct codes, each after the models that it contains."""
    if isinstance(covariance, str):
        covariance = MODELS if covariance.strip().lower() == "all" else [covariance]
    codes = {model_code(name, d) for name in covariance}
    if not codes:
        raise ValueError("covariance is empty. Give 'all', one model, or a list of them.")
    return [code for code in ("E", "V", *MODELS) if code in codes]


def _require_testable(sizes: list[int], alpha: float, n_boot: int) -> None:
    if sizes[-1] - sizes[0] >= len(sizes):
        raise ValueError(f"by='lrt' adds one component at a time, so k cannot skip: {sizes}.")
    if alpha * (1 + real_number("n_boot", n_boot, 1)) < 1:
        raise ValueError(
            f"With n_boot={n_boot} no p-value can be as small as alpha={alpha}. Raise n_boot."
        )


def _without_shared_parameters(models: list[str]) -> list[str]:
    if suitable := [model for model in models if shares_no_parameter(model)]:
        return suitable
    raise ValueError(
        "No learning coefficients are published for models whose components share a covariance "
        "parameter. With by='sbic', use 'V', 'VII', 'VVI' or 'VVV'."
    )


def _singular_bics(every: Mapping[Key, MixtureFit]) -> dict[Key, float]:
    values: dict[Key, float] = {}
    for model in {model for model, _ in every}:
        chain = [fit for (other, _), fit in every.items() if other == model]
        criteria = singular_bic([fit.loglik for fit in chain], chain[0].n_params, chain[0].n_obs)
        values |= {(model, k): value for k, value in enumerate(criteria, 1)}
    return values
