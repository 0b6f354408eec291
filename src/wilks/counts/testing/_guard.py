"""The guard against heavy tails: a small p-value must also hold when samples are rearranged.

The thresholds come from random labels and planted changes on real counts; see
benchmarks/calibration/real/counts.py.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, erfc, erfcx, ndtri

from wilks._arrays import Floats, Integers
from wilks.counts._estimates import live_groups
from wilks.counts.data._strata import Strata, find_strata
from wilks.counts.dispersion._by_gene import Dispersions
from wilks.counts.kernels import _rearrange
from wilks.counts.kernels._batch import Batch, from_blocks, new_blocks, rows_to_blocks
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects._flips import count_flips, flip_subjects
from wilks.counts.subjects._variances import Variances
from wilks.counts.testing._hypothesis import Hypothesis, Statistics

# Rearranging gains its strength between these numbers of rearrangements. With fewer, a permutation
# p-value cannot be small enough for a discovery. 5 v 5 has 252, and 3 v 30 has 5,456.
_TOO_FEW, _PLENTY = 260, 5_000
# And between these p-values, since heavy tails hardly disturb the model at 5%.
UNREMARKABLE, _REMARKABLE = 0.05, 0.01
# A permutation p-value below this bears out any smaller one, so the strongest genes keep theirs.
_CONVINCING = 1e-10
# The larger of two sound p-values is too large. This gives back about half of the power so lost.
_ALLOWANCE = 1.25
# A scattered gene fits the design with this chance, over the number of rearrangements. At 3 v 3
# it costs clean data nothing, and takes null splits of people with a discovery from 14% to 6%.
_LUCK = 0.2
# The most that a statistic is divided by where no arrangement is more extreme than the observed.
_MOST_IF_EXTREME = 2.0


class Rearranged(NamedTuple):
    """Arrays over some genes."""

    along: Floats  # the two-sided permutation p-value in the gene's best direction
    levels: Floats  # how many dimensions that direction's levels span
    worst: Floats  # the largest squared residual under the full fit


def guard(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Dispersions,
    statistics: Statistics,
    pvalues: Floats,
    workers: GeneWorkers,
) -> Floats:
    """P-values no smaller than the model's."""
    guarded = pvalues
    if isinstance(dispersions, Variances):
        log_count = count_flips(hypothesis.groups, hypothesis.reduced, dispersions)
        if strength := strength_of(log_count):
            tests = statistics, pvalues, log_count
            guarded = _by_flipping(hypothesis, batch, dispersions, *tests, workers)
    else:
        strata = find_strata(hypothesis.groups, hypothesis.reduced, hypothesis.matrix)
        log_count = strata.log_rearrangements
        if strength := strength_of(log_count):
            genes = hypothesis, strata, batch, dispersions.values, statistics
            guarded = _by_rearranging(*genes, pvalues, workers)
    if strength < 1 and (trend := dispersions.trend) is not None:
        means = np.exp(batch.log_means)
        excess = (1 + dispersions.values * means) / (1 + trend * means)
        scatter = 2 * statistics.full.deviance * excess - statistics.full.residual_df
        evidence = statistics.values * excess
        guarded = by_other_genes(guarded, evidence, scatter, log_count)
    return guarded


def _by_flipping(
    hypothesis: Hypothesis,
    batch: Batch,
    variances: Variances,
    statistics: Statistics,
    pvalues: Floats,
    log_flips: float,
    workers: GeneWorkers,
) -> Floats:
    """As `_by_rearranging`, where whole subjects are rearranged."""
    design = hypothesis.groups, hypothesis.reduced
    guarded = pvalues.copy()
    if (genes := np.flatnonzero(pvalues < UNREMARKABLE)).size:
        along, worst = flip_subjects(
            batch.subset(genes), *design, variances.fixed_at(genes), workers
        )
        tests = pvalues[genes], statistics.values[genes], statistics.df[genes]
        found = Rearranged(along, statistics.df[genes], worst)
        guarded[genes] = temper(*tests, found, log_flips, hypothesis.df > 1)
    return guarded


def by_other_genes(
    pvalues: Floats, statistics: Floats, scatter: Floats, log_rearrangements: float
) -> Floats:
    """In a small study, a gene that is on in some samples and off in others may fit by luck.

    Most such genes do not fit, and show as scatter within the groups. So the share of genes whose
    scatter exceeds a gene's statistic says how often luck would give it. Both are in units of the
    trend's variance, which puts all genes on one scale.
    """
    genes, scatter = np.flatnonzero(pvalues < _REMARKABLE), np.sort(scatter[~np.isnan(pvalues)])
    rivals = len(scatter) - np.searchsorted(scatter, statistics[genes])
    luck = min(_LUCK * math.exp(-log_rearrangements), _REMARKABLE)
    guarded = pvalues.copy()
    guarded[genes] = np.maximum(pvalues[genes], luck * rivals / max(len(scatter), 1))
    return guarded


def _by_rearranging(
    hypothesis: Hypothesis,
    strata: Strata,
    batch: Batch,
    dispersions: Floats,
    statistics: Statistics,
    pvalues: Floats,
    workers: GeneWorkers,
) -> Floats:
    guarded = pvalues.copy()
    for span in batch.table.spans(len(batch), len(strata.groups.design) // 4):
        if not (genes := span.start + np.flatnonzero(pvalues[span] < UNREMARKABLE)).size:
            continue
        enough = np.maximum(pvalues[genes], _CONVINCING)
        found = rearrange(
            hypothesis, strata, batch, genes, dispersions, statistics, enough, workers
        )
        tests = pvalues[genes], statistics.values[genes], statistics.df[genes]
        guarded[genes] = temper(*tests, found, strata.log_rearrangements, hypothesis.df > 1)
    return guarded


def temper(
    pvalues: Floats,
    statistics: Floats,
    df: Floats,
    found: Rearranged,
    log_rearrangements: float,
    several: bool,
) -> Floats:
    """Raise the p-values that rearranging does not bear out."""
    guarded, model, permuted = pvalues.copy(), np.maximum(pvalues, 1e-300), found.along
    if several:  # The direction was the best of several.
        permuted = chdtrc(np.clip(found.levels, 1, df), ndtri(permuted / 2) ** 2)
    raised = np.flatnonzero(permuted > np.maximum(model, _CONVINCING))
    model = model[raised]
    # Rearranging cannot show how huge an effect is. So no p-value is raised beyond what it
    # would be if every sample were as noisy as the gene's worst.
    noise = np.maximum(found.worst[raised], 1.0)
    is_extreme = found.along[raised] < math.exp(-log_rearrangements)
    noise[is_extreme] = np.minimum(noise[is_extreme], _MOST_IF_EXTREME)
    tempered = statistics[raised] / noise
    # For one degree of freedom, erfc is the same and many times faster.
    most = chdtrc(df[raised], tempered) if several else erfc(np.sqrt(tempered / 2))
    ratio = np.maximum(np.minimum(permuted[raised] / _ALLOWANCE, most) / model, 1.0)
    weight = strength_of(log_rearrangements) * _ramp(np.log(model), UNREMARKABLE, _REMARKABLE)
    guarded[raised] = np.minimum(model * ratio**weight, 1.0)
    return guarded


def strength_of(log_rearrangements: float) -> float:
    """How far so many rearrangements can be trusted, from zero to one."""
    return float(_ramp(log_rearrangements, _TOO_FEW, _PLENTY))


def _ramp(logs: Floats | float, start: float, end: float) -> Floats:
    """From zero at log(start) to one at log(end)."""
    return np.asarray(np.clip((logs - math.log(start)) / math.log(end / start), 0.0, 1.0))


def rearrange(
    hypothesis: Hypothesis,
    strata: Strata,
    batch: Batch,
    genes: Integers,
    dispersions: Floats,
    statistics: Statistics,
    enough: Floats,
    workers: GeneWorkers,
) -> Rearranged:
    """Rearrange these genes' samples. A p-value under `enough` is only an upper bound."""
    groups, some, fits = strata.groups, batch.subset(genes), (statistics.reduced, statistics.full)
    log_enough = np.log(enough / 2)
    if hypothesis.df > 1:  # By Chernoff's bound on the chi-square.
        log_enough = 2 * log_enough - hypothesis.df * math.log(2)
    given = [dispersions[genes], log_enough, *(fit.coefficients[:, genes] for fit in fits)]
    for fit in fits:
        p = len(fit.coefficients)
        given.append(live_groups(some, groups, p, fit.live_samples[genes], workers))
    out = new_blocks(len(genes), _rearrange.FOUND_SLOTS)
    options, arrays = (hypothesis.reduced, strata.bounds), [rows_to_blocks(given), out]
    extra = _rearrange.LEVEL_SLOTS * len(groups.design)
    some.run(_rearrange.rearrange, groups, options, arrays, workers, extra=extra)
    found = from_blocks(out, len(genes))
    # Robinson's (1982) tail, doubled. It stays finite at the most extreme arrangement.
    along = np.exp(found[_rearrange.LOG_BOUND]) * erfcx(found[_rearrange.TILT] / math.sqrt(2))
    return Rearranged(np.minimum(along, 1.0), found[_rearrange.LEVELS], found[_rearrange.WORST])
