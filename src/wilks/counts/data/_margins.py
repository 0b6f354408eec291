"""One pass over the counts: checking every value, and summing by gene and by sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks._text import listed
from wilks._warnings import DataWarning, warn
from wilks.counts.data._arrangement import Arrangement
from wilks.counts.data._table import Table
from wilks.counts.data._tally import tally

LARGEST_COUNT = 1e18
# With fewer genes, counts can look like something else by chance.
FEWEST_TO_JUDGE = 20
_FEWEST_READS_OF_A_COPY = 200


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Margins:
    gene_totals: Floats
    gene_positives: Floats
    gene_log_totals: Floats  # over the positive counts
    sample_totals: Floats
    largest: float
    fractional: bool


def measure(table: Table, arrangement: Arrangement | None, workers: Workers) -> Margins:
    """The table's margins. With an `arrangement`, raise at the first value that is not a count."""
    m, n = table.shape

    def measure_tile(tile: tuple[slice, slice]) -> tuple[Floats, Floats, float, bool]:
        sums = tally(y := np.ascontiguousarray(table.take(*tile)))
        if arrangement is not None and not sums[2] <= LARGEST_COUNT:
            _refuse(y, tile, arrangement)
        return sums

    by_gene, by_sample, largest, fractional = np.zeros((3, m)), np.zeros(n), 0.0, False
    tiles = list(table.tiles())
    # Sparse tiles are large, so they are not all in memory at once.
    parts = map(measure_tile, tiles) if table.is_sparse else workers.map(measure_tile, tiles)
    for (genes, samples), part in zip(tiles, parts, strict=True):
        by_gene[:, genes] += part[0]
        by_sample[samples] += part[1]
        largest, fractional = max(largest, part[2]), fractional or part[3]
    return Margins(
        gene_totals=by_gene[0],
        gene_positives=by_gene[1],
        gene_log_totals=by_gene[2],
        sample_totals=by_sample,
        largest=largest,
        fractional=fractional,
    )


def _refuse(y: Floats, tile: tuple[slice, slice], arrangement: Arrangement) -> None:
    row, column = np.argwhere(~((y >= 0) & (y <= LARGEST_COUNT)))[0]
    gene = arrangement.genes[tile[0]].tolist()[row]
    sample = arrangement.sheet.index[tile[1]].tolist()[column]
    refuse_count(y[row, column], f"gene {gene!r} in sample {sample!r}")


def refuse_count(value: float, place: str) -> None:
    """Raise for a value that is missing, negative or huge."""
    if np.isnan(value):
        raise ValueError(
            f"The count of {place} is missing. Use 0 if it had no reads, or else drop the gene."
        )
    problem = "negative" if value < 0 else f"above the limit of {LARGEST_COUNT:g}"
    raise ValueError(
        f"The count of {place} is {value:g}, which is {problem}. Pass raw read counts, not "
        "logged, scaled or batch-corrected values."
    )


def warn_of_oddities(table: Table, arrangement: Arrangement, margins: Margins) -> None:
    """Warn of values that are not counts, and of genes or samples that come twice."""
    genes = arrangement.genes
    if not genes.is_unique:
        warn(
            f"The counts list the gene {listed(genes[genes.duplicated()].unique())} more than "
            "once. Each row is tested on its own: sum them, or give them their own names.",
            DataWarning,
        )
    if np.count_nonzero(margins.gene_totals) < FEWEST_TO_JUDGE:
        return
    if reason := suspicion(margins.sample_totals, margins.largest, margins.fractional):
        warn(
            f"The values do not look like counts: {reason}. The test needs raw counts, whose size "
            "tells their precision.",
            DataWarning,
        )
    if len(copies := _find_copies(table, margins)):
        warn(
            f"The samples {listed(arrangement.sheet.index[copies])} each have exactly the counts "
            "of another. Copies are not replicates, and make p-values too small: keep one of each.",
            DataWarning,
        )


def suspicion(totals: Floats, largest: float, fractional: bool) -> str | None:
    """What the values look like, if not counts."""
    totals = totals[totals > 0]
    if not fractional:
        return None
    if np.abs(totals / 1e6 - 1).max() < 0.02:
        return "every sample sums to a million, as TPM or CPM do"
    if len(totals) > 1 and np.ptp(totals) < 1e-3 * totals[0]:
        return f"they are fractional and every sample sums to {totals[0]:.4g}, as scaled values do"
    if largest < 30:
        return f"they are fractional and at most {largest:.3g}, as logs are"
    return None


def _find_copies(table: Table, margins: Margins) -> Integers:
    """Samples with the same total, and the same sum under irregular weights."""
    totals = margins.sample_totals
    tied = pd.Index(totals).duplicated(keep=False) & (totals >= _FEWEST_READS_OF_A_COPY)
    if not tied.any():
        return np.flatnonzero(tied)
    weights, sums = np.random.default_rng(0).random(table.shape[0]), np.zeros(len(totals))
    for genes, samples in table.tiles():
        sums[samples] += (weights[genes, None] * table.take(genes, samples)).sum(axis=0)
    return np.flatnonzero(tied & pd.Index(sums).duplicated(keep=False))
