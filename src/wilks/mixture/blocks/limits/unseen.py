"""Components that lie wholly beyond a limit, where only their weight can be seen."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from wilks._arrays import Floats
from wilks.mixture.blocks.gaussian.models import has_equal_covariances
from wilks.mixture.blocks.limits.limits import Limits
from wilks.mixture.core._rows import MISSING
from wilks.mixture.data._sample import Sample
from wilks.mixture.identification.masks import Undetermined, name_components

# With fewer of its rows than this inside the limits, and most of them at one, a component could
# be moved further out at no cost.
_FEWEST_ROWS_INSIDE = 0.5
_MOST_SHARE_INSIDE = 0.1


def with_unseen(
    found: Undetermined | None,
    sample: Sample,
    limits: Limits,
    covariance: str | None,
    stretches: Iterable[tuple[Floats, Floats, Floats]],
) -> Undetermined | None:
    """`found`, and the columns in which a component is beyond a limit.

    Each stretch of rows has its values (d, m), shares (k, m) and frequencies. The parameters stay
    in the count, or running off would earn a component a better criterion.
    """
    lows, highs = (limits.ends - sample.centre[:, None]).T[:, :, None]
    inside = present = np.zeros(1)
    for values, shares, frequency in stretches:
        rows, is_present = shares * frequency, values < MISSING
        inside = inside + rows @ (is_present & (lows < values) & (values < highs)).T
        present = present + rows @ is_present.T
    columns = inside < np.minimum(_FEWEST_ROWS_INSIDE, _MOST_SHARE_INSIDE * present)
    if not columns.any():
        return found
    notes = tuple(
        f"All rows of {name_components(own)} are at a limit of {sample.label(c)}, so the data do "
        "not say how far beyond it they lie."
        for c, own in enumerate(columns.T)
        if own.any()
    )
    found = found or Undetermined(
        n_lost=0, weights=np.zeros(len(columns), bool), columns=columns, notes=()
    )
    is_shared = covariance is not None and has_equal_covariances(covariance)
    pairs = (columns[:, :, None] | columns[:, None]) & (not is_shared)
    return replace(
        found,
        columns=found.columns | columns,
        covariances=pairs if found.covariances is None else found.covariances | pairs,
        notes=(*found.notes, *notes),
    )
