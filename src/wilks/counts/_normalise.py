"""Size factors: how deeply each sample was sequenced."""

from collections.abc import Callable

import numpy as np

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks.counts._margins import Margins
from wilks.counts._table import Table

METHODS = ("median-ratio", "tmm", "total")
_ENOUGH_GENES = 50


def estimate_size_factors(
    table: Table, margins: Margins, method: str, workers: Workers
) -> tuple[Floats, str | None]:
    """The factors, and a note if the method had to adapt to the data."""
    if method == "median-ratio":
        return _median_ratio(table, margins, workers)
    depths = margins.sample_totals
    if method == "tmm":
        depths = depths * _trimmed_means(table, margins, workers)
    return _centred(depths), None


def _centred(factors: Floats) -> Floats:
    centred: Floats = factors / np.exp(np.log(factors).mean())
    return centred


def _by_sample(
    table: Table, genes: Integers, measure: Callable[[Floats, slice], Floats], workers: Workers
) -> Floats:
    """`measure` of some genes' counts (samples, genes), a few samples at a time."""

    def task(samples: slice) -> Floats:
        return measure(np.ascontiguousarray(table.take(genes, samples).T), samples)

    spans = table.spans(table.shape[1], len(genes))
    return np.concatenate(list(map(task, spans)) if table.is_sparse else workers.map(task, spans))


def _median_ratio(table: Table, margins: Margins, workers: Workers) -> tuple[Floats, str | None]:
    """Anders and Huber (2010): the median ratio to each gene's geometric mean."""
    n, positives = table.shape[1], margins.gene_positives
    enough = min(_ENOUGH_GENES, 0.1 * np.count_nonzero(positives))
    genes, note = np.flatnonzero(positives == n), None
    if len(genes) < max(enough, 1):
        # Ratios of small counts say little about depth, so sparse genes stay out.
        genes = np.flatnonzero((positives >= n / 2) & (margins.gene_totals >= 10 * positives))
        note = (
            "Too few genes are free of zeros, so size factors come from the positive counts of "
            f"{len(genes):,} well-expressed genes."
        )
    if len(genes) >= max(enough, 1):
        scales = np.exp(-margins.gene_log_totals[genes] / positives[genes])

        def median(counts: Floats, _: slice) -> Floats:
            ratios = counts * scales
            ratios.sort(axis=1)
            zeros, rows = np.count_nonzero(counts == 0, axis=1), np.arange(len(counts))
            middle = zeros + len(genes) - 1
            upper = np.minimum((middle + 1) // 2, len(genes) - 1)
            factors: Floats = np.sqrt(ratios[rows, middle // 2] * ratios[rows, upper])
            return factors

        factors = _by_sample(table, genes, median, workers)
        if factors.all():
            return factors if note is None else _centred(factors), note
    note = "The counts are too sparse for medians of ratios, so size factors come from totals."
    return _centred(margins.sample_totals), note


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
        return np.array(list(map(trimmed_mean, counts, totals[samples])))

    return _by_sample(table, genes, measure, workers)


def _central(values: Floats, trim: float) -> np.ndarray:
    """Which values have a rank, averaged over ties, outside both tails."""
    _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, cut = (np.cumsum(ties) - 0.5 * (ties - 1))[which], np.floor(len(values) * trim)
    central: np.ndarray = (ranks >= cut + 1) & (ranks <= len(values) - cut)
    return central
