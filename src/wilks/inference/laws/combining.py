"""Several statistics, tested together over one set of replicates (Westfall and Young, 1993)."""

import numpy as np

from wilks._arrays import Floats
from wilks.inference.laws.tails import count_hits_of_each


def best_rank(rows: Floats, reference: Floats) -> Floats:
    """One statistic for each row of several: its best rank in the columns of `reference`.

    Larger is more extreme, the worst rank breaks ties, and a failed row stays NaN.
    """
    pairs = zip(rows.T, reference.T, strict=True)
    ranks = np.array([count_hits_of_each(values, column) for values, column in pairs])
    combined = -(ranks.min(axis=0) * (len(reference) + 1.0) + ranks.max(axis=0))
    return np.where(np.isnan(rows).any(axis=1), np.nan, combined)


def combine(observed: Floats, replicates: Floats) -> tuple[float, Floats]:
    """The combined statistic of the data and of each replicate.

    The data are ranked as one more replicate, so under the null all are exchangeable.
    """
    rows = np.vstack([observed, replicates])
    combined = best_rank(rows, rows)
    return float(combined[0]), combined[1:]
