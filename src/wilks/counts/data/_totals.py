"""Totals that a spreadsheet added to the counts, recognised by their values."""

from dataclasses import replace

import numpy as np

from wilks._text import listed
from wilks.counts.data._arrangement import Arrangement
from wilks.counts.data._containers import equals_sum
from wilks.counts.data._margins import Margins
from wilks.counts.data._table import Table

# In a smaller table one gene or sample could equal the sum of the others by chance.
_FEWEST_PARTS = 4
_FEWEST_READS = 50


def without_totals(
    table: Table, arrangement: Arrangement, margins: Margins
) -> tuple[Table, Arrangement] | None:
    """The table less a gene or a sample that is the sum of the others, if there is one."""
    genes, samples = np.arange(table.shape[0]), np.arange(table.shape[1])
    if margins.gene_totals.sum() < _FEWEST_READS or min(table.shape) < 2:
        return None
    top = int(margins.gene_totals.argmax())
    row = table.take(slice(top, top + 1))[0]
    others = margins.sample_totals - row
    if np.count_nonzero(margins.gene_totals) >= _FEWEST_PARTS and (
        equals_sum(row, others) or equals_sum(row, others + arrangement.unassigned)
    ):
        note = f"Left out as the genes' total: {listed(arrangement.genes[[top]])}."
        return table.subset(np.delete(genes, top), samples), replace(
            arrangement,
            genes=arrangement.genes.delete(top),
            gene_positions=np.delete(arrangement.gene_positions, top),
            notes=(*arrangement.notes, note),
        )
    top = int(margins.sample_totals.argmax())
    largest, whole = margins.sample_totals[top], margins.sample_totals.sum()
    if min(len(genes), len(samples) + 1) < _FEWEST_PARTS or not equals_sum(
        largest, whole - largest
    ):
        return None
    column = table.take(samples=slice(top, top + 1))[:, 0]
    if not equals_sum(column, margins.gene_totals - column):
        return None
    name = listed(arrangement.sheet.index[[top]])
    if arrangement.sheet.shape[1]:
        raise ValueError(
            f"The counts of {name} are the sum of the other samples', so it is a total. Drop it "
            "from the sample sheet."
        )
    kept = np.delete(samples, top)
    return table.subset(genes, kept), replace(
        arrangement,
        sheet=arrangement.sheet.iloc[kept],
        sample_positions=np.argsort(np.argsort(arrangement.sample_positions[kept])),
        unassigned=arrangement.unassigned[kept],
        notes=(*arrangement.notes, f"Left out as the samples' total: {name}."),
    )
