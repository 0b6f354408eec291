"""What the guard against heavy tails needs, with subjects as the units.

Under the null hypothesis each subject's part of the score has mean zero, whatever its variance. So
the parts' signs are flipped (Hemerik, Goeman and Finos, 2020), which serves terms within and
between subjects alike. For pairs it is the permutation test.
"""

import math

import numpy as np
from scipy.special import erfcx

from wilks._arrays import Floats
from wilks.counts.kernels._batch import Batch, Groups, from_blocks, new_blocks, to_blocks
from wilks.counts.kernels._workers import GeneWorkers
from wilks.counts.subjects._fitting import score_subjects
from wilks.counts.subjects._glm import lay_out
from wilks.counts.subjects._variances import Variances

_STEPS = 12


def count_flips(groups: Groups, reduced: int, variances: Variances) -> float:
    """The log of the number of ways to flip the subjects that the tested columns touch.

    Two are not counted, which makes 3 v 3 and 5 v 5 about as many as their permutations.
    """
    squares = np.repeat((groups.design[:, reduced:] ** 2).sum(axis=1), np.diff(groups.bounds))
    touched = np.bincount(variances.subjects[groups.order], squares)
    return float(max(int(np.count_nonzero(touched > 1e-12)) - 2, 0) * math.log(2))


def flip_subjects(
    batch: Batch, groups: Groups, reduced: int, variances: Variances, workers: GeneWorkers
) -> tuple[Floats, Floats]:
    """The two-sided p-value in each gene's best direction, and its worst subject's residual^2."""
    out = new_blocks(len(batch), variances.n_subjects + 1)
    arrays = [to_blocks(variances.values, variances.between.values), out]
    options = lay_out(variances.subjects, groups), reduced
    batch.run(score_subjects, groups, options, arrays, workers, extra=len(groups.design))
    found = from_blocks(out, len(batch))
    return flipped_tail(found[:-1]), found[-1]


def flipped_tail(parts: Floats) -> Floats:
    """The chance that each column's sum is as large in size with random signs, by a saddlepoint."""
    parts = parts / np.sqrt((parts * parts).sum(axis=0) + 1e-300)
    observed, sizes = np.abs(parts.sum(axis=0)), np.abs(parts)
    # The slope of the cumulant generating function is concave, so Newton's steps only rise.
    tilt = observed
    for _ in range(_STEPS):
        means = sizes * np.tanh(tilt * sizes)
        bend = np.maximum((sizes * sizes - means * means).sum(axis=0), 1e-12)
        tilt = tilt + np.clip((observed - means.sum(axis=0)) / bend, 0.0, tilt)
    scaled = tilt * sizes
    bound = (scaled + np.log(0.5 + 0.5 * np.exp(-2 * scaled))).sum(axis=0) - tilt * observed
    bend = (sizes * sizes * (1 - np.tanh(scaled) ** 2)).sum(axis=0)
    # Robinson's (1982) tail, doubled.
    return np.asarray(np.minimum(np.exp(bound) * erfcx(tilt * np.sqrt(bend / 2)), 1.0))
