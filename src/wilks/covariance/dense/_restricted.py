"""Which parameters REML loses to the mean."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wilks._arrays import Floats, Integers

if TYPE_CHECKING:
    from wilks.covariance.dense._layout import Layout

# A share of a parameter's information that is only rounding error.
_NO_INFORMATION = 1e-14
_SPARE_DRAWS = 10


def mean_can_single_out_a_subject(basis: Floats, subjects: Integers) -> bool:
    """Only then can REML, which sees what the mean leaves, lose a parameter that ML has."""
    whole = 1 - 1e-9
    leverages = np.bincount(subjects, np.einsum("ij,ij->i", basis, basis))
    for subject in (leverages > whole).nonzero()[0]:
        own = basis[subjects == subject]
        if np.linalg.eigvalsh(own.T @ own if len(own) > own.shape[1] else own @ own.T)[-1] > whole:
            return True
    return False


def restricted_information(layout: "Layout", point: Floats, full: Floats) -> Floats:
    """The scatter of REML's score over random responses, which has the information's null space.

    The optimiser's own information allows for the mean only on average, so it has no exact zeros.
    """
    generator, scale = np.random.default_rng(0), np.sqrt(layout.models[0].study.variance)
    scores = np.empty((len(point) + _SPARE_DRAWS, len(point)))
    for score in scores:
        drawn = replace(layout, y=generator.normal(0, scale, len(layout.y)))
        score[:] = drawn.likelihood(0, layout.width, True).evaluate(point, gradient=True)[3]
    scores -= scores.mean(axis=0)
    scores[:, (scores**2).mean(axis=0) <= _NO_INFORMATION * np.diag(full)] = 0.0
    return scores.T @ scores
