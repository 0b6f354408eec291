"""The one route from two fits to a p-value."""

import math
from concurrent.futures import Executor
from typing import Any

from wilks._arguments import Seed, choice, seed_from, whole_number
from wilks.inference._replication import MOST_REPLICATES, SimulateAndRefit, replicate
from wilks.inference._result import LikelihoodRatioTest
from wilks.inference.laws import chi_bar_tail, count_hits
from wilks.inference.protocol import Model, Relation, loglik_beside, require_comparable

REFERENCES = ("auto", "chi2", "chi-bar", "exact", "bootstrap")


def lrt(
    null: Model,
    alternative: Model,
    *,
    reference: str = "auto",
    n_boot: int = 999,
    rng: Seed | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Test whether `alternative` fits better than the `null` model nested in it.

    Parameters
    ----------
    null, alternative
        Fits to the same data.
    reference
        The null law: "chi2", "chi-bar", "exact" or "bootstrap". "auto" picks the one that holds.
        Asking for a law that does not apply raises `ValueError`.
    n_boot
        The number of replicates, if the law is simulated.
    rng
        A seed or generator for the replicates.
    n_jobs
        The number of threads; by default, the cores available. It never changes the result.
    executor
        Runs the replicates in place of our threads. `n_jobs` is then its number of workers.
    progress
        Whether to show a bar; by default, on long work in a terminal or notebook.
    **options
        Options of the model's family, such as a mixture test's `penalty`.

    Returns
    -------
    A `LikelihoodRatioTest`; for a batch of models, such as a count fit, the family's own table.
    """
    n_boot = whole_number("n_boot", n_boot, 1, MOST_REPLICATES)
    require_comparable({"the null": null, "the alternative": alternative})
    if hasattr(null, "test_each"):
        return null.test_each(
            alternative,
            reference=reference,
            n_boot=n_boot,
            rng=rng,
            n_jobs=n_jobs,
            executor=executor,
            progress=progress,
            **options,
        )
    reference = choice("reference", reference, REFERENCES)
    relation = null.relation(alternative, **options)
    reference = _choose_law(relation, reference)
    statistic = relation.statistic
    if statistic is None:
        statistic = _twice_the_gain(null, alternative)
    replicates = seed = None
    if reference in ("chi2", "chi-bar"):
        pvalue = chi_bar_tail(statistic, relation.chi_bar or {relation.df: 1.0})
    elif reference == "exact" and isinstance(relation.exact, float):
        pvalue = relation.exact
    else:
        task: Any = relation.exact if reference == "exact" else None
        if task is None and hasattr(null, "replicator"):
            task = null.replicator(alternative, **options)
        seed = seed_from(rng)
        replicates = replicate(
            task or SimulateAndRefit(null, alternative),
            n_boot,
            seed,
            n_jobs=n_jobs,
            executor=executor,
            progress=progress,
        )
        pvalue = (1 + count_hits(statistic, replicates)) / (1 + n_boot)
    return LikelihoodRatioTest(
        statistic=statistic,
        pvalue=pvalue,
        reference=reference,
        df=relation.df,
        reason=relation.reason
        if reference == _choose_law(relation, "auto")
        else f"{reference!r} was asked for. {relation.reason}",
        null=null,
        alternative=alternative,
        null_distribution=replicates,
        seed=seed,
        kind=relation.kind,
        caveats=relation.notes,
    )


def _choose_law(relation: Relation, requested: str) -> str:
    if relation.kind == "not-nested":
        raise ValueError(
            f"The null model is not nested in the alternative. {relation.reason} "
            "Use wilks.compare to rank models that are not nested."
        )
    valid = ["bootstrap"]
    if relation.kind == "interior":
        valid.insert(0, "chi2")
    elif relation.kind == "boundary" and relation.chi_bar:
        valid.insert(0, "chi-bar")
    if relation.exact is not None:
        valid.insert(0, "exact")
    if requested == "auto":
        return "bootstrap" if relation.small_sample and relation.exact is None else valid[0]
    if requested not in valid:
        raise ValueError(
            f"reference={requested!r} does not apply here. {relation.reason} "
            f"Use {' or '.join(map(repr, valid))}, or leave it at 'auto'."
        )
    return requested


def _twice_the_gain(null: Model, alternative: Model) -> float:
    gain = loglik_beside(alternative, null) - null.loglik
    if not (math.isfinite(gain) and gain > -1e-3):
        raise ValueError(
            f"The alternative's log-likelihood ({alternative.loglik:.4f}) is not above the null's "
            f"({null.loglik:.4f}), though it contains the null, so one fit missed its maximum. "
            "Refit with more starts or iterations."
        )
    return max(2.0 * float(gain), 0.0)
