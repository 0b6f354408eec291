"""Finding the genes that one wild count drives, by testing them again without it."""

import numpy as np
from scipy.special import chdtrc, erfc, fdtrc

from wilks._arrays import Booleans, Floats, Integers
from wilks.counts._estimates import Estimates, estimate
from wilks.counts.dispersion._by_gene import Dispersions
from wilks.counts.kernels._batch import Batch
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.testing._hypothesis import Hypothesis

# Influence is p times Cook's distance. Genes above the first level are examined if they might be
# discoveries, and those above the second in any case.
_SUSPECT, _GLARING = 2.0, 12.0
# A count is wild if the gene's other samples give it less than this chance, over all samples.
_WILD = 0.01
# A gene is driven by its wild count unless the p-value without it is below this.
STANDS_ALONE = 1e-3
# One count hardly moves a log dispersion whose standard error is below this.
_PRECISE = 0.15


def retest_without_wild_counts(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Dispersions,
    fitted: Estimates,
    pvalues: Floats,
    workers: GeneWorkers,
) -> tuple[Integers, Floats]:
    """The genes that have a wild count, and their p-values without it."""
    influential = fitted.influence > np.where(pvalues < 0.05, _SUSPECT, _GLARING)
    judged = ~np.isnan(pvalues) & (fitted.residual_df >= (2 if dispersions.is_own else 0))
    suspects = np.flatnonzero(influential & judged)
    if hypothesis.groups.absorbed and dispersions.posterior is not None:
        errors = dispersions.posterior.sd[suspects]
        precise = suspects[errors < _PRECISE]
        tame = precise[_are_tame(hypothesis, batch, dispersions, fitted, precise, workers)]
        suspects = np.setdiff1d(suspects, tame, assume_unique=True)
    if not len(suspects):
        return suspects, pvalues[:0]
    whole = batch.subset(suspects)
    rest = whole.without(fitted.influential[suspects])
    others = dispersions.again(rest, suspects, hypothesis.groups, workers)
    with_it, without_it = (estimate(b, hypothesis.groups, others, workers) for b in (whole, rest))
    surprise = 2.0 * np.maximum(with_it.deviance - without_it.deviance, 0.0)
    certainty = _degrees_of_freedom(
        others, np.exp(rest.log_means), fitted.residual_df[suspects] - 1
    )
    level = _WILD / fitted.live_samples[suspects]
    # The F law is slow to compute, and its tail is never below the chi-square's.
    wild = np.flatnonzero(erfc(np.sqrt(surprise / 2)) < level)
    wild = wild[fdtrc(1, certainty[wild], surprise[wild]) < level[wild]]
    if not len(wild):
        return wild, pvalues[:0]
    rest = rest.subset(wild)
    others = others.again(rest, wild, hypothesis.groups, workers)
    if others.posterior is not None:
        return suspects[wild], hypothesis.integrated(rest, others, workers)
    return suspects[wild], hypothesis.statistics(rest, others, workers).pvalues(certainty[wild])


def _are_tame(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Dispersions,
    fitted: Estimates,
    genes: Integers,
    workers: GeneWorkers,
) -> Booleans:
    """The genes whose suspect count is clearly not wild, seen without a new dispersion.

    Among many pairs nearly every gene has a suspect. Dropping it lowers the log dispersion by at
    most about its variance times half the surprise, and the surprise grows by no more than that.
    The margin is three times as much, and a tenth.
    """
    assert dispersions.posterior is not None
    if not len(genes):
        return np.zeros(0, bool)
    rest = batch.subset(genes).without(fitted.influential[genes])
    without_it = estimate(rest, hypothesis.groups, dispersions.fixed_at(genes), workers)
    surprise = 2.0 * np.maximum(fitted.deviance[genes] - without_it.deviance, 0.0)
    margin = np.minimum(0.1 + 1.5 * dispersions.posterior.sd[genes] ** 2 * surprise, 100.0)
    return np.asarray(chdtrc(1, surprise * np.exp(margin)) > _WILD / fitted.live_samples[genes])


def _degrees_of_freedom(dispersions: Dispersions, means: Floats, residual: Floats) -> Floats:
    """How well each gene's variance is known, as the degrees of freedom of an F test."""
    if dispersions.posterior is None:
        return residual if dispersions.is_own else np.full(len(means), 1e9)
    excess = dispersions.values * means
    error = dispersions.posterior.sd * np.maximum(excess / (1 + excess), 0.3)
    return np.maximum(2.0 / (error**2 + 1e-9), residual + 2.0)
