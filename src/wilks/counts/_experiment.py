"""The counts, their sample sheet and their normalisation, checked and ready to fit."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wilks._arguments import choice
from wilks._arrays import Floats, Integers
from wilks._compiled.threads import Workers
from wilks._text import counted, listed
from wilks._warnings import DataWarning, warn
from wilks.counts._batch import Batch
from wilks.counts._layout import Arrangement, arrange
from wilks.counts._margins import Margins, measure, suspicion
from wilks.counts._normalise import METHODS, estimate_size_factors
from wilks.counts._table import Table

_FEWEST_TO_NORMALISE = 10
_LARGEST_OFFSET = 100.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """Only `active` genes, which have a count, are fitted. They are in order of their totals."""

    table: Table
    arrangement: Arrangement
    totals: Floats
    active: Integers
    size_factors: Floats
    exposure: Floats  # (1 or genes, samples): size factors times exp(offset)
    notes: tuple[str, ...]

    @property
    def batch(self) -> Batch:
        return Batch(self.table, self.exposure, self.active, self.active, self.totals[self.active])

    def for_every_gene(self, values: NDArray[Any], otherwise: float = np.nan) -> NDArray[Any]:
        """Values (..., active genes) in the table's order, with `otherwise` for the rest."""
        spread = np.full((*values.shape[:-1], len(self.totals)), otherwise, dtype=values.dtype)
        spread[..., self.active] = values
        return spread

    def with_counts(self, counts: Floats) -> "Experiment":
        """Other counts, as genes by samples."""
        if counts.shape != (len(self.totals), len(self.size_factors)) or not (
            counts.min() >= 0 and counts.any()
        ):
            raise ValueError("The counts must be non-negative, with the fit's genes and samples.")
        totals = counts.sum(axis=1)
        return replace(
            self, table=Table(np.array(counts, order="C")), totals=totals, active=_by_total(totals)
        )

    def with_samples(self, picks: Integers) -> "Experiment":
        """Some of the samples, each repeat a new one."""
        sheet = self.arrangement.sheet.iloc[picks].reset_index(drop=True)
        return replace(
            self,
            arrangement=replace(self.arrangement, sheet=sheet),
            size_factors=self.size_factors[picks],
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
    # Distinct keys allow the fast sort, whose order among ties depends on the CPU.
    keys = totals[active].astype(np.float32).view(np.int32).astype(np.int64) << 32 | active
    return np.sort(keys) & 0xFFFFFFFF


def read_experiment(
    y: Any, samples: Any, size_factors: Any, offset: Any, workers: Workers
) -> Experiment:
    """Check and normalise the caller's data."""
    table, arrangement = arrange(y, samples)
    margins = measure(table, arrangement, workers)
    active = _by_total(margins.gene_totals)
    if not len(active):
        raise ValueError("Every count is zero, so there is nothing to fit. Check the table.")
    if reason := suspicion(margins):
        warn(
            f"The values do not look like counts: {reason}. The test needs raw counts, whose size "
            "tells their precision.",
            DataWarning,
        )
    factors, note = _read_size_factors(size_factors, offset, table, margins, arrangement, workers)
    exposure = (
        factors[None] if offset is None else factors * np.exp(_read_offset(offset, arrangement))
    )
    notes = [note] if note else []
    if skipped := arrangement.not_genes:
        notes.append(f"Left out of normalisation and testing, as not genes: {listed(skipped)}.")
    return Experiment(
        table=table,
        arrangement=arrangement,
        totals=margins.gene_totals,
        active=active,
        size_factors=factors,
        exposure=np.array(exposure, order="C"),
        notes=tuple(notes),
    )


def _read_size_factors(
    given: Any,
    offset: Any,
    table: Table,
    margins: Margins,
    arrangement: Arrangement,
    workers: Workers,
) -> tuple[Floats, str | None]:
    index = arrangement.sheet.index
    if not isinstance(given, str):
        factors = _by_sample(1.0 if given is None else given, arrangement, "size_factors")
        if not ((factors > 1e-30) & (factors < 1e30)).all():
            raise ValueError(f"size_factors must be positive and finite, not {listed(factors)}.")
        return factors, None
    method = choice("size_factors", given, METHODS)
    if offset is not None:
        if method != METHODS[0]:
            raise ValueError(
                f"An offset takes the place of estimated size factors, so {method!r} would go "
                "unused. Drop one, or pass the factors as values to add them to the offset."
            )
        return np.ones(len(index)), None
    if not margins.sample_totals.all():
        raise ValueError(
            f"There are no counts at all in sample {listed(index[margins.sample_totals == 0])}, "
            "so it has no size factor. Drop it, or pass size_factors."
        )
    if (genes := int(np.count_nonzero(margins.gene_totals))) < _FEWEST_TO_NORMALISE:
        warn(
            f"Size factors from only {counted(genes, 'gene')} absorb real changes. Pass "
            "size_factors from the whole experiment, or size_factors=1 for none.",
            DataWarning,
        )
    return estimate_size_factors(table, margins, method, workers)


def _by_sample(values: Any, arrangement: Arrangement, name: str) -> Floats:
    """A value for each of the sheet's samples: by label, or else in the counts' own order."""
    index = arrangement.sheet.index
    if isinstance(values, dict) or (
        isinstance(values, pd.Series)
        and (isinstance(values.index, pd.RangeIndex) <= index.isin(values.index).all())
    ):
        values = pd.Series(values)
        if not (values.index.is_unique and index.isin(values.index).all()):
            raise ValueError(f"{name} must name each sample once: {listed(index)}.")
        return values.loc[index].to_numpy(np.float64, copy=True)  # type: ignore[no-any-return]
    array = np.array(values, dtype=np.float64)
    if array.shape not in ((), (len(index),)):
        raise ValueError(
            f"{name} has shape {array.shape}, but there are {counted(len(index), 'sample')}."
        )
    if array.ndim and (np.diff(arrangement.sample_positions) != 1).any():
        raise ValueError(
            f"The counts and the sheet list the samples in different orders, so the order of "
            f"{name} is unclear. Pass a Series indexed by sample."
        )
    return array * np.ones(len(index))


def _read_offset(offset: Any, arrangement: Arrangement) -> Floats:
    shape = len(arrangement.listed_genes), len(arrangement.sheet)
    if np.ndim(offset) < 2:
        values = _by_sample(offset, arrangement, "offset")[None]
    elif isinstance(offset, pd.DataFrame):
        table, own = arrange(offset, arrangement.sheet)
        values = table.take()
        if not own.genes.equals(arrangement.genes):
            if not (own.genes.is_unique and arrangement.genes.isin(own.genes).all()):
                raise ValueError("offset must have the same genes as the counts.")
            values = values[own.genes.get_indexer(arrangement.genes)]
    elif np.shape(offset) == (expected := shape[::-1] if arrangement.samples_first else shape):
        values = arrangement.pick(np.asarray(offset))
    else:
        raise ValueError(
            f"offset has shape {np.shape(offset)}. Give a value for each sample, or a matrix "
            f"shaped like the counts, {expected}."
        )
    if not (np.abs(values) <= _LARGEST_OFFSET).all():
        raise ValueError(
            f"offset must be finite natural logs, at most {_LARGEST_OFFSET:g} in size. Take the "
            "log of depths or lengths."
        )
    return values
