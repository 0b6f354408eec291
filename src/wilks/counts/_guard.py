"""The guard against heavy tails: a small p-value must also hold when samples are rearranged.

The thresholds come from random labels and planted changes on real counts; see
benchmarks/calibration/real/counts.py.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, erfc, erfcx, ndtri

from wilks._arrays import Floats, Integers
from wilks.counts import _rearrange
from wilks.counts._batch import Batch, from_blocks, new_blocks, to_blocks
from wilks.counts._estimates import live_groups
from wilks.counts._hypothesis import Hypothesis, Statistics
from wilks.counts._strata import Strata, find_strata
from wilks.counts._workers import GeneWorkers

# The guard gains its strength between these numbers of rearrangements. With fewer, a permutation
# p-value cannot be small enough for a discovery. 5 v 5 has 252, and 3 v 30 has 5,456.
_TOO_FEW, _PLENTY = 260, 5_000
# And between these p-values, since heavy tails hardly disturb the model at 5%.
_UNREMARKABLE, _REMARKABLE = 0.05, 0.01
# A permutation p-value below this bears out any smaller one, so the strongest genes keep theirs.
_CONVINCING = 1e-10
# The statistic is divided by at most this share of the gene's worst squared residual. At 0.33,
# 14% of null splits of 3 v 30 people had a discovery; at 0.5, 3%.
_SHARE_OF_WORST = 0.7
# And by at most this where no arrangement is more extreme than the observed one.
_MOST_IF_EXTREME = 2.0


class Rearranged(NamedTuple):
    """Arrays over some genes."""

    along: Floats  # the two-sided permutation p-value in the gene's best direction
    levels: Floats  # how many dimensions that direction's levels span
    worst: Floats  # the largest squared residual under the full fit


def guard(
    hypothesis: Hypothesis,
    batch: Batch,
    dispersions: Floats,
    statistics: Statistics,
    pvalues: Floats,
    workers: GeneWorkers,
) -> Floats | None:
    """P-values no smaller than the model's, or None if the design has too few rearrangements."""
    if 2 ** min(len(hypothesis.basis), 64) <= _TOO_FEW:
        return None
    strata = find_strata(hypothesis.groups, hypothesis.reduced, hypothesis.matrix)
    strength = _ramp(strata.log_rearrangements, _TOO_FEW, _PLENTY)
    if not strength:
        return None
    guarded = pvalues.copy()
    for span in batch.table.spans(len(batch), len(strata.groups.design) // 4):
        if not (genes := span.start + np.flatnonzero(pvalues[span] < _UNREMARKABLE)).size:
            continue
        model, df = np.maximum(pvalues[genes], 1e-300), statistics.df[genes]
        enough = np.maximum(model, _CONVINCING)
        found = rearrange(
            hypothesis, strata, batch, genes, dispersions, statistics, enough, workers
        )
        permuted = found.along
        if hypothesis.df > 1:  # The direction was the best of several.
            permuted = chdtrc(np.clip(found.levels, 1, df), ndtri(permuted / 2) ** 2)
        raised = np.flatnonzero(permuted > enough)
        genes, model = genes[raised], model[raised]
        # Rearranging cannot show how huge an effect is. So no p-value is raised beyond what it
        # would be if every sample were about as noisy as the gene's worst.
        noise = np.maximum(_SHARE_OF_WORST * found.worst[raised], 1.0)
        is_extreme = found.along[raised] < math.exp(-strata.log_rearrangements)
        noise[is_extreme] = np.minimum(noise[is_extreme], _MOST_IF_EXTREME)
        tempered = statistics.values[genes] / noise
        # For one degree of freedom, erfc is the same and many times faster.
        most = erfc(np.sqrt(tempered / 2)) if hypothesis.df == 1 else chdtrc(df[raised], tempered)
        ratio = np.maximum(np.minimum(permuted[raised], most) / model, 1.0)
        weight = strength * _ramp(np.log(model), _UNREMARKABLE, _REMARKABLE)
        guarded[genes] = np.minimum(model * ratio**weight, 1.0)
    return guarded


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
    options, arrays = (hypothesis.reduced, strata.bounds), [to_blocks(*np.vstack(given)), out]
    some.run(_rearrange.rearrange, groups, options, arrays, workers)
    found = from_blocks(out, len(genes))
    # Robinson's (1982) tail, doubled. It stays finite at the most extreme arrangement.
    along = np.exp(found[_rearrange.LOG_BOUND]) * erfcx(found[_rearrange.TILT] / math.sqrt(2))
    return Rearranged(np.minimum(along, 1.0), found[_rearrange.LEVELS], found[_rearrange.WORST])
