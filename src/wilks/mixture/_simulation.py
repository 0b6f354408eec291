"""Data sets like a sample, drawn from a fit."""

import numpy as np

from wilks.mixture._model import Settings
from wilks.mixture.blocks.base import Parameters
from wilks.mixture.core._replicates import Simulator
from wilks.mixture.data._input import require_size
from wilks.mixture.data._sample import MOST_DISTINCT, Sample

# Counting a replicate's distinct rows pays where the data's are fewer than this share of all.
_REPETITIVE = 0.6


def require_simulable(sample: Sample) -> None:
    """Raise unless the rows that the sample stands for are within the limits."""
    require_size(sample.n_drawn, sample.d)


def build_simulator(sample: Sample, settings: Settings, parameters: Parameters) -> Simulator:
    """It draws centred data sets that are rounded, and have its gaps, trials and weights."""
    require_simulable(sample)
    family = settings.evaluator(sample, len(parameters.weights))
    given, template = len(sample.columns) - sample.d, None
    weights = None if sample.sampling_weights is None else sample.frequency
    if given or sample.incomplete or weights is not None:
        template = sample.columns.take(sample.each_row(), axis=1)
    return Simulator(
        family,
        family.pack(*parameters),
        sample.n_drawn,
        np.append(sample.steps, np.zeros(given)),
        np.append(sample.origin - sample.centre, np.zeros(given)),
        [*(rounding.levels for rounding in sample.rounding), *[np.zeros(0)] * given],
        settings.block.support,
        template,
        weights,
    )


def most_distinct(sample: Sample) -> int:
    """How many distinct rows of a replicate are worth counting: none, unless they repeat much."""
    coarse = (sample.is_discrete | (sample.steps > 0)).all()
    repeats = coarse and (
        sample.n_rows < _REPETITIVE * sample.total or sample.sampling_weights is not None
    )
    return MOST_DISTINCT if repeats else 0
