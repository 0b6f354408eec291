"""The distributions that a mixture is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wilks._arrays import Floats, frozen


@dataclass(frozen=True, slots=True, eq=False, repr=False, init=False)
class Normal:
    """A normal distribution: `Normal(mean=0, sd=1)`, or `Normal(mean=[0, 0], covariance=...)`.

    With several columns, `sd` is one number or one for each column, and they are uncorrelated.
    """

    mean: Any
    covariance: Floats

    def __init__(
        self, mean: ArrayLike, sd: ArrayLike | None = None, *, covariance: ArrayLike | None = None
    ) -> None:
        centre = np.array(mean, dtype=np.float64)
        if centre.ndim > 1 or not centre.size or not np.isfinite(centre).all():
            raise ValueError(f"mean must be a finite number or a list of them, not {mean!r}.")
        if (sd is None) == (covariance is None):
            raise ValueError("Give Normal either sd or covariance.")
        d = centre.size
        if sd is not None:
            scales = np.asarray(sd, dtype=np.float64)
            if scales.shape not in ((), (1,), (d,)) or not (scales > 0).all():
                raise ValueError(f"sd must be a positive number, or {d} of them, not {sd!r}.")
            covariance = np.eye(d) * scales**2
        matrix = np.array(covariance, dtype=np.float64, ndmin=2)
        if matrix.shape != (d, d) or not _is_covariance(matrix):
            raise ValueError(
                f"covariance must be a finite, symmetric, positive definite {d} by {d} matrix, "
                f"to match the mean. Got {matrix.tolist()}."
            )
        object.__setattr__(self, "mean", centre.item() if d == 1 else frozen(centre))
        object.__setattr__(self, "covariance", frozen(0.5 * (matrix + matrix.T)))

    @property
    def sd(self) -> Any:
        """The standard deviation, or that of each column."""
        scales = np.sqrt(np.diag(self.covariance))
        return scales.item() if len(scales) == 1 else scales

    def __repr__(self) -> str:
        if len(self.covariance) == 1:
            return f"Normal(mean={self.mean:g}, sd={self.sd:g})"
        return f"Normal(mean={self.mean.tolist()}, covariance={self.covariance.tolist()})"


def _is_covariance(matrix: Floats) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    scales = np.sqrt(np.diag(matrix))
    correlation = matrix / scales / scales[:, None]
    return bool(
        np.allclose(correlation, correlation.T, rtol=0, atol=1e-6)
        and np.linalg.eigvalsh(correlation)[0] > 0
    )
