"""Dispersion factors for the groups and samples that are noisier than the rest.

Sample i has dispersion alpha * factor[i] in every gene. Like quality weights (Liu et al., 2015),
the factors come from many genes' residuals on the log scale. Those are the residuals of the whole
design, so genes that differ between its groups add nothing to them.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wilks._arguments import choice
from wilks._arrays import Booleans, Floats, Integers
from wilks._design import Design
from wilks._design.blocks import BlockedDesign, Blocks
from wilks._text import listed
from wilks.counts.data._arrangement import Arrangement
from wilks.counts.data._containers import cells_of
from wilks.counts.data._experiment import Experiment
from wilks.counts.dispersion._few_cells import factors_from_cells
from wilks.counts.kernels._groups import label_rows

MOST_FACTOR = 50.0
# Genes serve if a sample's mean count reaches this, so that a log's variance is near 1 / mean.
_WELL_EXPRESSED = 15
_MOST_SMALL, _SMALL_COUNT = 0.1, 3  # and if at most this share of their counts are below this
_FEWEST_GENES = 40
# One gene in ten serves, within these limits, spread evenly over the well-expressed ones.
_GENES_USED = 200, 1_000
_MOST_VALUES = 2_000_000
# Groups get factors once their variances differ by this ratio, and a sample its own factor at the
# second ratio to its group's. Either must also exceed its standard error by _CERTAIN times.
_NOISY_GROUP, _NOISY_SAMPLE, _CERTAIN = 1.1, 2.0, 4.0
# A few samples may agree in all genes by chance, which must not make their mean look precise. So a
# group counts as quiet only beyond this, over the root of its degrees of freedom, in log variance.
_CHANCE_AGREEMENT = 1.5
# With d residual degrees of freedom, chance alone sets real groups apart by up to this over d^2.
_CHANCE_GAP = 12.0
# Below the first number of them, a group needs the second of its own to be judged.
_SMALL_STUDY, _OWN_DEGREES = 8, 1.75
# With fewer, no sample gets its own factor: at 3 v 3 that leaves two to speak for a group, and
# raised the null splits of yeast with a discovery from 4.5% to 7%.
_FEWEST_FOR_SAMPLES = 5
_MOST_STEPS, _CLOSE_ENOUGH = 8, 0.1
_LEAST_EXCESS = 0.01  # of a gene's variance over the Poisson's
_LEAST_OVERDISPERSED = 0.25  # share of genes; with fewer, there is next to no dispersion to scale
_WORTH_A_NOTE = 1.5


class _Residuals(NamedTuple):
    """What the genes' residuals say, at some factors."""

    ratios: Floats  # (genes, samples): their squares over their variances
    scores: Floats  # of each sample's log factor
    information: Floats
    free: Floats  # one less each sample's leverage
    overdispersed: float  # the share of genes with over twice the Poisson's variance


def read_factors(factors: Any, arrangement: Arrangement) -> Floats | None:
    """The given factors, or None if they are to be estimated."""
    if isinstance(factors, str):
        choice("dispersion_factors", factors, ["auto"])
        return None
    if factors is True:
        return None
    given = 1.0 if factors is None or factors is False else factors
    values = arrangement.by_sample(given, "dispersion_factors")
    if (bad := ~((values >= 1 / MOST_FACTOR) & (values <= MOST_FACTOR))).any():
        raise ValueError(
            f"dispersion_factors must be from {1 / MOST_FACTOR:g} to {MOST_FACTOR:g}, and are not "
            f"for {listed(arrangement.sheet.index[bad])}. Give 1 to treat samples alike."
        )
    return values


def describe_factors(experiment: Experiment) -> list[str]:
    """A note, if some samples count for much less than others."""
    factors = experiment.dispersion_factors
    noisy = np.argsort(-factors, kind="stable")[: np.count_nonzero(factors >= _WORTH_A_NOTE)]
    if not len(noisy):
        return []
    return [
        f"Some samples are noisier than the rest, with up to {factors.max():.1f} times the "
        f"dispersion, and count for less: {listed(experiment.arrangement.sheet.index[noisy], 4)}. "
        "See the fit's dispersion_factors."
    ]


def with_estimated_factors(experiment: Experiment, design: Design) -> Experiment:
    """The experiment, with the factors that its residuals under this design call for."""
    return replace(experiment, dispersion_factors=_estimate_factors(experiment, design))


def _estimate_factors(experiment: Experiment, design: Design) -> Floats:
    """Factors of one or more; all exactly one unless the genes show otherwise."""
    n = len(design.basis)
    factors, (logs, depths) = np.ones(n), _log_counts(experiment)
    if len(logs) < _FEWEST_GENES or n - design.rank < 2:
        return factors
    found = _weigh(logs, depths, design, factors)
    if found.overdispersed < _LEAST_OVERDISPERSED:
        return factors
    if (cells := cells_of(experiment.arrangement.sheet)) is not None and np.ptp(cells):
        factors = (
            factors_from_cells(cells, logs, depths, design.basis).round(2).clip(1, MOST_FACTOR)
        )
        found = _weigh(logs, depths, design, factors)
    base = factors
    classes = _find_groups(design.matrix)
    alone = _noisy_samples(found.ratios, classes, found.free)
    pooled = classes.max() + 1
    classes[alone] = pooled + np.arange(np.count_nonzero(alone))
    if not _groups_differ(found.ratios, classes, found.free * ~alone):
        if not alone.any():
            return factors
        classes[~alone] = 0
    for _ in range(_MOST_STEPS):
        scores = np.bincount(classes, found.free * found.scores)
        step = 1.0 + scores / (np.bincount(classes, found.free * found.information) + 1.0)
        factors = factors * np.clip(step, 0.25, 8.0)[classes]
        factors = np.clip(factors / np.median(factors), 1 / MOST_FACTOR, MOST_FACTOR)
        if np.abs(step - 1.0).max() < _CLOSE_ENOUGH:
            break
        found = _weigh(logs, depths, design, factors)
    logged = np.log(factors / base)
    doubt = _CHANCE_AGREEMENT / np.sqrt(np.bincount(classes, found.free)[classes] + 1e-9)
    typical = np.quantile(logged[~alone], 0.5, method="lower")
    logged = np.maximum(logged, np.minimum(logged + doubt, typical))
    logged += np.log(base)
    logged -= logged.min()
    # Rounded, so that the last bits of this arithmetic reach no fit.
    return np.where(
        logged < np.log(_NOISY_GROUP), 1.0, np.exp(logged).round(2).clip(1, MOST_FACTOR)
    )


def _log_counts(experiment: Experiment) -> tuple[Floats, Floats]:
    """Some genes' log normalised counts, and their exposures."""
    batch, n = experiment.batch, experiment.table.shape[1]
    first = int(np.searchsorted(batch.totals, _WELL_EXPRESSED * n))
    wanted = min(int(np.clip(len(batch) // 10, *_GENES_USED)), max(_MOST_VALUES // n, 50))
    count = min(wanted, len(batch) - first)
    batch = batch.subset(np.linspace(first, len(batch) - 1, count).astype(np.intp))
    counts, depths = batch.table.take(batch.rows), batch.exposures()
    filled = np.count_nonzero(counts < _SMALL_COUNT, axis=1) <= _MOST_SMALL * n
    depths = depths[filled] if len(depths) > 1 else depths
    return np.log((counts[filled] + 0.5) / depths), depths


def _least_squares(logs: Floats, design: Design, factors: Floats) -> tuple[Floats, Floats]:
    """The fitted logs, and each sample's leverage."""
    basis, blocks = design.basis, None
    if isinstance(design, BlockedDesign):
        blocks = Blocks(design.blocks.codes, 1 / factors)
        basis = blocks.centred(design.dense)
    weighted = basis / factors[:, None]
    solver = np.linalg.solve(basis.T @ weighted, weighted.T)
    fitted, leverages = (logs @ solver.T) @ basis.T, np.einsum("ia,ai->i", basis, solver)
    if blocks is not None:
        fitted += blocks.means(logs.T).T[:, blocks.codes]
        leverages += blocks.heights**2 / factors
    return fitted, leverages


def _weigh(logs: Floats, depths: Floats, design: Design, factors: Floats) -> _Residuals:
    """Fit the logs by least squares, with a variance of dispersion * factor + 1 / mean."""
    fitted, leverages = _least_squares(logs, design, factors)
    free = np.maximum(1.0 - leverages, 0.0)
    squares = (logs - fitted) ** 2 / np.maximum(free, 1e-6)
    poisson = np.exp(-fitted) / depths
    weights = free / (factors * free.sum())
    own = (
        np.maximum((squares - poisson) @ weights, _LEAST_EXCESS * poisson @ weights)[:, None]
        * factors
    )
    precision = 1.0 / (own + poisson)
    ratios, shares = squares * precision, own * precision
    ratios /= (ratios @ (free / free.sum()) + 1e-100)[:, None]
    scores = np.einsum("gi,gi->i", shares, ratios) - shares.sum(axis=0)
    overdispersed = float(np.mean(own @ weights > poisson @ weights))
    return _Residuals(ratios, scores, np.einsum("gi,gi->i", shares, shares), free, overdispersed)


def _find_groups(matrix: Floats) -> Integers:
    """The cells of the design's factors. Lone samples are pooled by its most even split."""
    high, low = matrix == matrix.max(axis=0), matrix == matrix.min(axis=0)
    discrete = (high | low | (matrix == 0)).all(axis=0)
    cells = label_rows(matrix[:, discrete])
    evenness = np.minimum(high.sum(axis=0), (~high).sum(axis=0)) * discrete
    halves = high[:, evenness.argmax()] & evenness.any()
    return np.where(np.bincount(cells)[cells] > 1, cells + 2, halves)


def _noisy_samples(ratios: Floats, classes: Integers, free: Floats) -> Booleans:
    means, judged = ratios.mean(axis=0), free > 1e-6
    alike = means[judged].max() <= _NOISY_SAMPLE * means[judged].min()
    if alike or round(free.sum()) < _FEWEST_FOR_SAMPLES:
        return np.zeros(len(means), bool)
    errors = np.sqrt(np.maximum(np.einsum("gi,gi->i", ratios, ratios) / len(ratios) - means**2, 0))
    typical = np.full(len(means), np.inf)
    for group in np.unique(classes[judged]):
        members = judged & (classes == group)
        typical[members] = np.median(means[members])
    certain = means - typical > _CERTAIN * errors / np.sqrt(len(ratios))
    return np.asarray(certain & (means > _NOISY_SAMPLE * typical))


def _groups_differ(ratios: Floats, classes: Integers, weights: Floats) -> bool:
    """Whether the variance of any group clearly differs from that of the others together."""
    degrees, total = np.bincount(classes, weights), weights.sum()
    groups = np.flatnonzero(degrees > (_OWN_DEGREES if total < _SMALL_STUDY - 0.5 else 1e-6))
    if not len(groups) or degrees.max() > total - 1e-6:
        return False
    order = np.argsort(classes, kind="stable")
    present, firsts = np.unique(classes[order], return_index=True)
    sums = np.add.reduceat((ratios * weights)[:, order], firsts, axis=1)
    inside, own = sums[:, np.searchsorted(present, groups)], degrees[groups]
    gaps = inside / own - (sums.sum(axis=1, keepdims=True) - inside) / (total - own)
    # Among very many groups, some stand out by chance.
    certain = _CERTAIN * np.sqrt(max(np.log10(len(groups)), 1.0) / len(gaps)) * gaps.std(axis=0)
    material = max(np.log(_NOISY_GROUP), _CHANCE_GAP / total**2)
    return bool((np.abs(gaps.mean(axis=0)) > np.maximum(certain, material)).any())
