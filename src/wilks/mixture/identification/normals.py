"""The parameters of normal components that gaps leave undetermined."""

import numpy as np

from wilks._arrays import Booleans
from wilks.mixture.data._sample import Sample
from wilks.mixture.identification._covariances import open_covariances
from wilks.mixture.identification.masks import Undetermined, describe_unasked, name_components

_MOST_NAMED = 6


def of_normals(sample: Sample, model: str, unseen: Booleans) -> Undetermined | None:
    """What is open where each component has no rows in the `unseen` pairs of columns."""
    means = np.diagonal(unseen, axis1=1, axis2=2)
    unseen = unseen | means[:, :, None] | means[:, None, :]
    if not unseen.any():
        return None
    lost, entries = open_covariances(model, unseen)
    if not (lost or means.any()):
        return None
    notes = describe_unasked(sample, means)
    apart = np.triu(entries & ~means[:, :, None] & ~means[:, None, :], 1)
    if apart.any():
        names = sample.column_names
        pairs = [f"({names[a]}, {names[b]})" for a, b in np.argwhere(apart.any(axis=0))]
        if len(pairs) > _MOST_NAMED:
            pairs[_MOST_NAMED:] = [f"and {len(pairs) - _MOST_NAMED:,} more"]
        notes.append(
            f"In {name_components(apart.sum(axis=(1, 2)) > 0)}, no row has both columns of "
            f"{', '.join(pairs)}, so the data do not determine their covariance. It is NaN, and is "
            "not counted in n_params."
        )
    return Undetermined(
        n_lost=lost + int(means.sum()),
        weights=np.zeros(len(means), bool),
        columns=means,
        covariances=entries,
        notes=tuple(notes),
    )
