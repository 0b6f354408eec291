"""The counts, their sample sheet and their normalisation, checked and ready to fit."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks.counts.data._arrangement import Arrangement
from wilks.counts.data._exposure import read_exposure
from wilks.counts.data._margins import measure, warn_of_oddities
from wilks.counts.data._table import Table
from wilks.counts.data._totals import without_totals
from wilks.counts.kernels._batch import Batch


class Scaling(NamedTuple):
    """The options that may have a value for each row, as the caller gave them."""

    size_factors: Any
    offset: Any = None
    lengths: Any = None
    dispersion_factors: Any = "auto"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Summing:
    """What `subject` made of the caller's rows."""

    columns: tuple[Hashable, ...]
    subjects: Integers  # of each row that is left
    n_rows: int  # before summing


@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """Only `active` genes, which have a count, are fitted. They are in order of their totals."""

    table: Table
    arrangement: Arrangement
    totals: Floats
    active: Integers
    size_factors: Floats
    exposure: Floats  # (1 or genes, samples): size factors times exp(offset)
    dispersion_factors: Floats
    notes: tuple[str, ...]
    summing: Summing | None = None
    subjects: Integers | None = None  # each row's, if they need a random intercept
    independent: bool = False  # the caller says that the rows are

    @cached_property
    def batch(self) -> Batch:
        genes = self.active, self.active, self.totals[self.active]
        return Batch(self.table, self.exposure, *genes, self.dispersion_factors)

    def for_every_gene(self, values: NDArray[Any], otherwise: float = np.nan) -> NDArray[Any]:
        """Values (..., active genes) in the table's order, with `otherwise` for the rest."""
        spread = np.full((*values.shape[:-1], len(self.totals)), otherwise, dtype=values.dtype)
        spread[..., self.active] = values
        return spread

    def with_counts(self, counts: Floats) -> "Experiment":
        """Other counts, as genes by samples."""
        table = Table(np.array(counts, order="C"))
        totals = measure(table, self.arrangement, Workers(1)).gene_totals
        return replace(self, table=table, totals=totals, active=_by_total(totals))

    def read_counts(self, data: Any) -> "Experiment":
        """The caller's other counts: by label, or else with the genes and samples in our order."""
        ours = replace(
            self.arrangement,
            listed_genes=self.arrangement.genes,
            gene_positions=np.arange(len(self.totals)),
            sample_positions=np.arange(len(self.size_factors)),
            samples_first=False,
        )
        return self.with_counts(ours.by_count(data, "data"))

    def with_samples(self, picks: Integers) -> "Experiment":
        """Some of the samples, each repeat a new one."""
        sheet = self.arrangement.sheet.iloc[picks].reset_index(drop=True)
        return replace(
            self,
            arrangement=replace(self.arrangement, sheet=sheet),
            summing=None,
            independent=True,
            size_factors=self.size_factors[picks],
            dispersion_factors=self.dispersion_factors[picks],
            exposure=np.ascontiguousarray(self.exposure[:, picks]),
        ).with_counts(self.table.take(samples=picks))

    def normalized(self, genes: Any = slice(None)) -> Floats:
        """These genes' counts over their exposures."""
        return self.table.take(genes) / self._exposure_of(genes)

    def _exposure_of(self, genes: Any) -> Floats:
        return self.exposure[genes] if len(self.exposure) > 1 else self.exposure

    @cached_property
    def means(self) -> Floats:
        """Each gene's mean normalised count."""
        sums = np.zeros(len(self.totals))
        for genes, samples in self.table.tiles():
            exposure = self._exposure_of(genes)[:, samples]
            counts = self.table.take(genes, samples)
            sums[genes] += np.einsum("...j,...j", counts, 1 / exposure)
        return sums / self.table.shape[1]

    @cached_property
    def exposure_digest(self) -> str:
        # The last bits of estimated size factors depend on the CPU.
        mantissas, exponents = np.frexp(self.exposure)
        return hashlib.sha256(
            mantissas.astype(np.float32).tobytes() + exponents.tobytes()
        ).hexdigest()


def _by_total(totals: Floats) -> Integers:
    active = np.flatnonzero(totals)
    if not len(active):
        raise ValueError("Every count is zero, so there is nothing to fit. Check the table.")
    # Distinct keys allow the fast sort, whose order among ties depends on the CPU.
    keys = totals[active].astype(np.float32).view(np.int32).astype(np.int64) << 32 | active
    return np.sort(keys) & 0xFFFFFFFF


def prepare_experiment(
    table: Table, arrangement: Arrangement, scaling: Scaling, workers: Workers
) -> Experiment:
    """Check and normalise the caller's data."""
    margins = measure(table, arrangement, workers)
    while (smaller := without_totals(table, arrangement, margins)) is not None:
        table, arrangement = smaller
        margins = measure(table, arrangement, workers)
    active = _by_total(margins.gene_totals)
    warn_of_oddities(table, arrangement, margins)
    exposure = read_exposure(
        scaling.size_factors, scaling.offset, table, margins, arrangement, workers, scaling.lengths
    )
    return Experiment(
        table=table,
        arrangement=arrangement,
        totals=margins.gene_totals,
        active=active,
        size_factors=exposure.size_factors,
        exposure=exposure.values,
        dispersion_factors=np.ones(table.shape[1]),
        notes=(*exposure.notes, *arrangement.notes),
    )
