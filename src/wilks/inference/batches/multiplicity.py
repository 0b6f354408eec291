"""Adjusting p-values for the number of tests."""

import numpy as np
from numpy.typing import ArrayLike

from wilks._arguments import choice
from wilks._arrays import Floats

METHODS = ("bh", "by", "holm", "none")


def adjust(pvalues: ArrayLike, method: str = "bh") -> Floats:
    """Adjusted p-values. A NaN is no test: it is not counted, and stays NaN.

    "bh" (Benjamini and Hochberg, 1995) and "by" (Benjamini and Yekutieli, 2001; valid under any
    dependence) control the false discovery rate, and "holm" (1979) the chance of any error.
    """
    method = choice("adjust", method, METHODS)
    adjusted = np.array(pvalues, dtype=np.float64)
    if adjusted.ndim != 1 or (adjusted < 0).any() or (adjusted > 1).any():
        raise ValueError("pvalues must be a list of numbers from 0 to 1, or NaN.")
    tested = np.flatnonzero(~np.isnan(adjusted))
    order = tested[np.argsort(adjusted[tested])]
    ranks = np.arange(1.0, len(order) + 1)
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(adjusted[order] * ranks[::-1])
    elif method != "none":
        factor = len(order) * ((1 / ranks).sum() if method == "by" else 1.0)
        adjusted[order] = np.minimum.accumulate((adjusted[order] * factor / ranks)[::-1])[::-1]
    return np.minimum(adjusted, 1.0)
