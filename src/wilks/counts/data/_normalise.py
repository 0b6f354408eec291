"""Size factors: how deeply each sample was sequenced."""

from collections.abc import Callable

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks.counts.data._margins import Margins
from wilks.counts.data._table import Table

METHODS = ("median-ratio", "tmm", "total")
ENOUGH_GENES = 50
# Ratios of counts below about this hide gaps in depth, since a zero has no ratio.
_SMALL_COUNT = 20
_TINY_COUNT = 3
# With at most this share of genes lost to zeros, a table is dense however small its counts.
_FEW_ZEROS = 0.2
# The most that ratios may understate the log of the gap between the deepest and shallowest samples.
_HIDDEN_DEPTH = 0.15
# A well-expressed gene is seen in this share of samples, and is due this count in the shallowest.
_USUALLY_SEEN, _WELL_EXPRESSED = 0.75, 10


def estimate_size_factors(
    table: Table, margins: Margins, method: str, workers: Workers
) -> tuple[Floats, list[str]]:
    """The factors, and a note if the method had to adapt to the data."""
    if method == "total":
        return _centred(margins.sample_totals), []
    positives = margins.gene_positives
    whole = np.flatnonzero(positives == table.shape[1])
    dense = len(whole) >= (1 - _FEW_ZEROS) * np.count_nonzero(positives)
    if method == "tmm":
        factors = _centred(margins.sample_totals * _trimmed_means(table, margins, workers))
        if not dense and _typical_count(table, margins, np.flatnonzero(positives)) < _SMALL_COUNT:
            sound = _from_well_expressed(table, margins, workers)
            if _hides_depth(factors, sound[0]):
                return sound
        return factors, []
    if len(whole) < _enough_genes(margins):
        return _from_well_expressed(table, margins, workers)
    factors = _median_ratios(table, margins, whole, workers)
    if dense or (typical := _typical_count(table, margins, whole)) >= _SMALL_COUNT:
        return factors, []
    sound = _from_well_expressed(table, margins, workers)
    return sound if typical < _TINY_COUNT or _hides_depth(factors, sound[0]) else (factors, [])


def _enough_genes(margins: Margins) -> float:
    return max(min(ENOUGH_GENES, 0.1 * int(np.count_nonzero(margins.gene_positives))), 1)


def _typical_count(table: Table, margins: Margins, genes: Integers) -> float:
    """The median of these genes' positive counts in the shallowest sample."""
    sample = int(margins.sample_totals.argmin())
    counts = table.take(genes, slice(sample, sample + 1))
    return float(np.median(counts[counts > 0]))


def _hides_depth(factors: Floats, sound: Floats) -> bool:
    """Whether the sound factors spread further, along the line that the others take."""
    ours, theirs = np.log(_centred(factors)), np.log(sound)
    return bool((ours @ (theirs - ours)) * np.ptp(ours) > _HIDDEN_DEPTH * (ours @ ours))


def _from_well_expressed(
    table: Table, margins: Margins, workers: Workers
) -> tuple[Floats, list[str]]:
    """Medians of ratios over genes whose zeros owe nothing to depth, or failing that, totals."""
    positives, depths = margins.gene_positives, _centred(margins.sample_totals)
    levels = np.exp(margins.gene_log_totals / np.maximum(positives, 1))
    genes = np.flatnonzero(
        (positives >= _USUALLY_SEEN * len(depths)) & (levels * depths.min() >= _WELL_EXPRESSED)
    )
    if len(genes) >= _enough_genes(margins):
        factors = _median_ratios(table, margins, genes, workers)
        if factors.all():
            note = (
                f"Zeros are common, so size factors come from {len(genes):,} well-expressed genes."
            )
            return _centred(factors), [note]
    return depths, ["The counts are too sparse for ratios, so size factors come from totals."]


def _centred(factors: Floats) -> Floats:
    centred: Floats = factors / np.exp(np.log(factors).mean())
    return centred


def _by_sample(
    table: Table, genes: Integers, measure: Callable[[Floats, slice], Floats], workers: Workers
) -> Floats:
    """`measure` of some genes' counts (samples, genes), a few samples at a time."""

    def task(samples: slice) -> Floats:
        return measure(table.take(genes, samples).T, samples)

    spans = table.spans(table.shape[1], len(genes))
    return np.concatenate(list(map(task, spans)) if table.is_sparse else workers.map(task, spans))


def _median_ratios(table: Table, margins: Margins, genes: Integers, workers: Workers) -> Floats:
    """Anders and Huber (2010): the median ratio to each gene's geometric mean.

    Zeros stay out of the geometric mean, but count in the median.
    """
    scales = np.exp(-margins.gene_log_totals[genes] / margins.gene_positives[genes])

    def median(counts: Floats, _: slice) -> Floats:
        ratios, half = np.multiply(counts, scales, order="C"), len(genes) // 2
        ratios.partition(half, axis=1)
        lower = ratios[:, half] if len(genes) % 2 else ratios[:, :half].max(axis=1)
        return np.asarray(np.sqrt(lower * ratios[:, half]))

    return _by_sample(table, genes, median, workers)


def _trimmed_means(table: Table, margins: Margins, workers: Workers) -> Floats:
    """Robinson and Oshlack (2010): a trimmed, weighted mean of log ratios to one typical sample."""
    genes, totals = np.flatnonzero(margins.gene_positives), margins.sample_totals
    quartiles = (
        _by_sample(table, genes, lambda y, _: np.quantile(y, 0.75, axis=1), workers) / totals
    )
    if np.median(quartiles) > 0:
        typical = int(np.abs(quartiles - quartiles.mean()).argmin())
    else:
        typical = int(
            _by_sample(table, genes, lambda y, _: np.sqrt(y).sum(axis=1), workers).argmax()
        )
    base = table.take(genes, slice(typical, typical + 1))[:, 0]

    def trimmed_mean(counts: Floats, total: float) -> float:
        both = (counts > 0) & (base > 0)
        ours, theirs = counts[both] / total, base[both] / totals[typical]
        ratio, level = np.log2(ours / theirs), np.log2(ours) + np.log2(theirs)
        kept = _central(ratio, 0.3) & _central(level, 0.05)
        variance = ((1 - ours) / counts[both] + (1 - theirs) / base[both])[kept]
        if not (kept.any() and variance.all()):
            return 1.0
        return float(2.0 ** np.average(ratio[kept], weights=1 / variance))

    def measure(counts: Floats, samples: slice) -> Floats:
        return np.array(list(map(trimmed_mean, np.ascontiguousarray(counts), totals[samples])))

    return _by_sample(table, genes, measure, workers)


def _central(values: Floats, trim: float) -> np.ndarray:
    """Which values have a rank, averaged over ties, outside both tails."""
    _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, cut = (np.cumsum(ties) - 0.5 * (ties - 1))[which], np.floor(len(values) * trim)
    central: np.ndarray = (ranks >= cut + 1) & (ranks <= len(values) - cut)
    return central
