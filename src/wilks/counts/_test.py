"""From a fit and a hypothesis to a table of p-values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wilks._arguments import Seed, choice, whole_number
from wilks._compiled.threads import Workers
from wilks._design import Design
from wilks._design.matrix import from_columns
from wilks.counts._bootstrap import plan_bootstrap
from wilks.counts._estimates import log2_contrasts
from wilks.counts._glm import NOT_CONVERGED, ON_BOUNDARY
from wilks.counts._hypothesis import Hypothesis
from wilks.counts._outliers import STANDS_ALONE, retest_without_wild_counts
from wilks.counts._result import STATUSES, CountTest
from wilks.inference import multiplicity
from wilks.inference._checkpoint import identify
from wilks.inference._replication import MOST_REPLICATES, Execution, replicate
from wilks.inference.sequential import read_stop_early

if TYPE_CHECKING:
    from wilks.counts._fit import CountFit

_REASONS = {
    "integrated": "Each gene's dispersion is uncertain, so its p-value is averaged over the "
    "dispersions that its own counts and the other genes make plausible.",
    "bootstrap": "The statistic is calibrated by simulating each gene from its reduced fit.",
    "chi2": "The statistic is read off the chi-square, which takes the dispersion as known.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class TestOptions:
    reference: str
    adjust: str
    n_boot: int
    rng: Seed | None
    enough_hits: int
    execution: Execution


def read_options(
    reference: str,
    adjust: str | None,
    n_boot: int,
    rng: Seed | None,
    stop_early: bool | int | None,
    execution: Execution,
) -> TestOptions:
    """Check the options that every count test takes."""
    return TestOptions(
        reference=choice("reference", reference, ["auto", *_REASONS]),
        adjust=choice("adjust", adjust or "none", multiplicity.METHODS),
        n_boot=whole_number("n_boot", n_boot, 1, MOST_REPLICATES),
        rng=rng,
        enough_hits=read_stop_early(True if stop_early is None else stop_early)
        or MOST_REPLICATES + 1,
        execution=execution,
    )


def run_test(
    fit: "CountFit",
    hypothesis: Hypothesis,
    reduced: Design | None,
    options: TestOptions,
    workers: Workers,
) -> CountTest:
    """Test the hypothesis for every gene of `fit`."""
    experiment, dispersions = fit._experiment, fit._dispersions
    batch = experiment.batch
    reference = _choose_reference(options.reference, dispersions.method, hypothesis)
    statistics = hypothesis.statistics(batch, dispersions, workers)
    seed, replicates = None, np.zeros(len(batch), np.int64)
    if reference == "integrated":
        pvalues = hypothesis.integrated(batch, dispersions, workers)
    elif reference == "chi2":
        pvalues = hypothesis.chi_square(statistics)
    else:
        limits = options.n_boot, options.enough_hits
        rows, seed = replicate(
            plan_bootstrap(hypothesis, batch, dispersions, statistics.values, *limits, workers),
            len(batch),
            options.rng,
            options.execution,
            identity=lambda: identify("counts", fit, limits, float(statistics.values.sum())),
            unit="gene",
        )
        pvalues, replicates = rows[:, 0].copy(), rows[:, 1].astype(np.int64)
    full = statistics.full
    wild, without = retest_without_wild_counts(
        hypothesis, batch, dispersions, full, pvalues, workers
    )
    if reference == "integrated":
        pvalues[wild] = np.maximum(pvalues[wild], without)

    # Were all its reads in one half of the samples, such a gene would still fail Bonferroni's test.
    sparse = batch.totals < np.log2(40 * len(batch))
    failed = np.maximum(full.status, statistics.reduced.status) == NOT_CONVERGED
    driven = wild[without > STANDS_ALONE]
    status, counted = np.zeros(len(batch), np.int8), pvalues.copy()
    for name, genes, is_counted in [
        ("too sparse", sparse, False),
        ("on the boundary", full.status == ON_BOUNDARY, True),
        ("driven by one sample", driven, False),
        ("not converged", failed, False),
    ]:
        status[genes] = STATUSES.index(name)
        if not is_counted:
            counted[genes] = np.nan

    changes, errors = log2_contrasts(
        batch, hypothesis.groups, dispersions, full, hypothesis.contrasts, workers
    )
    if reduced is None:
        names = tuple(f"x{column}" for column in range(hypothesis.reduced))
        label = f"{' and '.join(hypothesis.labels)} at zero"
        reduced = from_columns(label, hypothesis.basis[:, : hypothesis.reduced], names)
    spread = experiment.for_every_gene
    return CountTest(
        statistic=spread(statistics.values, 0.0),
        pvalue=spread(pvalues),
        padj=spread(multiplicity.adjust(counted, options.adjust)),
        df=hypothesis.df,
        reference=reference,
        reason=_REASONS[reference],
        comparisons=hypothesis.labels,
        null=fit._at(reduced, statistics.reduced_dispersions),
        alternative=fit,
        n_replicates=spread(replicates, 0),
        seed=seed,
        _by_wald=hypothesis.by_wald,
        _n_boot=options.n_boot,
        _adjust=options.adjust,
        _changes=spread(changes),
        _errors=spread(errors),
        _status=spread(status, STATUSES.index("all zero")),
    )


def _choose_reference(requested: str, method: str, hypothesis: Hypothesis) -> str:
    if requested == "integrated" and method != "shared":
        raise ValueError(
            f"reference='integrated' needs dispersions shared across enough genes, and these are "
            f"{method!r}. Use 'bootstrap' or 'chi2', or leave it at 'auto'."
        )
    if requested != "auto":
        return requested
    # Beyond this the error in a gene's own dispersion inflates the 0.1% tail by under a quarter.
    n, p = hypothesis.basis.shape
    large = n >= 150 + 30 * p
    return (
        "integrated"
        if method == "shared"
        else "chi2"
        if method == "fixed" or large
        else "bootstrap"
    )
