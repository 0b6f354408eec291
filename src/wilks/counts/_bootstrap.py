"""A parametric bootstrap for every gene, stopped early where the p-value is clearly large."""

from dataclasses import replace

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks._progress import progress_bar
from wilks.counts._batch import Batch
from wilks.counts._dispersion import Dispersions
from wilks.counts._draws import draw_counts
from wilks.counts._estimates import estimate, fitted_means
from wilks.counts._glm import NOT_CONVERGED
from wilks.counts._hypothesis import Hypothesis
from wilks.counts._table import Table
from wilks.inference.sequential import sequential_pvalues

_VALUES_PER_ROUND = 500_000


def bootstrap(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Dispersions,
    statistics: Floats,
    *,
    n_boot: int,
    seed: int,
    workers: Workers,
    progress: bool | None,
) -> tuple[Floats, Integers]:
    """P-values, and the replicates that each gene used.

    Replicates come from the reduced fit with a dispersion estimated under it, by Cox and Reid
    where the test uses maximum likelihood, which is biased low.
    """
    unbiased = (
        replace(dispersions, method="cox-reid") if dispersions.method == "ml" else dispersions
    )
    groups, basis = hypothesis.reduced_groups, hypothesis.basis[:, : hypothesis.reduced]
    null = unbiased.again(batch, slice(None), groups, workers)
    coefficients = estimate(batch, groups, null, workers).coefficients

    def draw(genes: Integers, start: int, stop: int) -> Floats:
        means = fitted_means(batch.subset(genes), basis, coefficients[:, genes])
        source = np.repeat(np.arange(len(genes)), stop - start)
        keys = (batch.rows[genes, None] << 32) + np.arange(start, stop)
        counts = draw_counts(
            means, null.values[genes], source, seed, keys.ravel().astype(np.uint64)
        )
        exposure_rows = batch.exposure_rows[genes[source]]
        rows, totals = np.arange(len(counts)), counts.sum(axis=1)
        replicates = Batch(Table(counts), batch.exposure, rows, exposure_rows, totals)
        refitted = dispersions.again(replicates, genes[source], hypothesis.groups, workers)
        found = hypothesis.statistics(replicates, refitted, workers)
        failed = np.maximum(found.full.status, found.reduced.status) == NOT_CONVERGED
        return np.where(failed, np.nan, found.values).reshape(len(genes), -1)

    with progress_bar(len(batch), "gene", progress) as advance:
        most = max(_VALUES_PER_ROUND // len(basis), 128)
        return sequential_pvalues(statistics, draw, n_boot, most_at_once=most, advance=advance)
