"""A parametric bootstrap for every gene, stopped early where the p-value is clearly large."""

from dataclasses import dataclass, replace

import numpy as np

from wilks._arrays import Floats, Integers
from wilks.counts._estimates import Rates, estimate, fitted_rates
from wilks.counts.data._table import Table
from wilks.counts.dispersion._by_gene import Dispersions
from wilks.counts.kernels._batch import Batch
from wilks.counts.kernels._draws import draw_counts
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.testing._hypothesis import Hypothesis
from wilks.inference.batches.own_nulls import OwnNulls

_VALUES_PER_ROUND = 500_000


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _GeneDraws:
    """The statistics of genes simulated from their reduced fits."""

    hypothesis: Hypothesis
    batch: Batch  # without its counts, which workers do not need
    dispersions: Dispersions
    null_dispersions: Floats
    null_rates: Rates

    def __call__(self, seed: int, genes: Integers, start: int, stop: int) -> Floats:
        hypothesis, batch, alone = self.hypothesis, self.batch, GeneWorkers(1)
        means = batch.subset(genes).exposures() * self.null_rates.of(genes)
        source = np.repeat(np.arange(len(genes)), stop - start)
        keys = ((batch.rows[genes, None] << 32) + np.arange(start, stop)).ravel().astype(np.uint64)
        counts = draw_counts(means, self.null_dispersions[genes], batch.factors, source, seed, keys)
        rows, totals = np.arange(len(counts)), counts.sum(axis=1)
        exposure_rows = batch.exposure_rows[genes[source]]
        replicates = Batch(
            Table(counts), batch.exposure, rows, exposure_rows, totals, batch.factors
        )
        refitted = self.dispersions.again(replicates, genes[source], hypothesis.groups, alone)
        found = hypothesis.statistics(replicates, refitted, alone)
        return np.where(found.failed, np.nan, found.values).reshape(len(genes), -1)


def plan_bootstrap(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Dispersions,
    statistics: Floats,
    n_boot: int,
    enough_hits: int,
    workers: GeneWorkers,
) -> OwnNulls:
    """Replicates come from the reduced fit, with a dispersion estimated under it.

    Where the test uses maximum likelihood, which is biased low, that is Cox and Reid's.
    """
    unbiased = (
        replace(dispersions, method="cox-reid") if dispersions.method == "ml" else dispersions
    )
    groups = hypothesis.reduced_groups
    null = unbiased.again(batch, slice(None), groups, workers)
    draw = _GeneDraws(
        hypothesis=hypothesis,
        batch=replace(batch, table=Table(np.zeros((0, len(hypothesis.basis))))),
        dispersions=dispersions,
        null_dispersions=null.values,
        null_rates=fitted_rates(batch, groups, estimate(batch, groups, null, workers), workers),
    )
    return OwnNulls(
        statistics=statistics,
        draw=draw,
        most_at_once=max(_VALUES_PER_ROUND // len(hypothesis.basis), 128),
        n_boot=n_boot,
        enough_hits=enough_hits,
    )
