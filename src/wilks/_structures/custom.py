"""A user's own structure, as the engine needs it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from wilks._arrays import Floats
from wilks._structures import entries
from wilks._structures.forms import Form, require_modest
from wilks._structures.occasions import Axis


class Definition(Protocol):
    """What a subclass of `Structure` defines."""

    @property
    def name(self) -> str: ...

    def matrix(self, theta: Floats, times: Floats) -> ArrayLike: ...

    def start(self, times: Floats, variance: float) -> ArrayLike: ...

    def bounds(self, times: Floats) -> Sequence[tuple[float | None, float | None]] | None: ...


class CustomForm(Form):
    """A user's structure, differentiated numerically."""

    def __init__(self, structure: Definition, axis: Axis, variance: float) -> None:
        self.structure, self.values, self.n_starts = structure, axis.times, 2
        theta = np.array(structure.start(axis.times.copy(), variance), dtype=np.float64, ndmin=1)
        if theta.ndim != 1 or not theta.size:
            raise ValueError(f"The start of {structure.name} must list one or more parameters.")
        bounds = structure.bounds(self.values.copy())
        bounds = [(None, None)] * len(theta) if bounds is None else bounds
        if len(bounds) != len(theta):
            raise ValueError(
                f"{structure.name} has {len(theta)} parameters but {len(bounds)} bounds."
            )
        self.lower = np.array([-np.inf if low is None else low for low, _ in bounds], dtype=float)
        self.upper = np.array([np.inf if high is None else high for _, high in bounds], dtype=float)
        require_modest(len(theta), len(self.values))
        matrix = self._matrix(theta)
        inside = ((self.lower <= theta) & (theta <= self.upper)).all()
        if not (inside and np.allclose(matrix, matrix.T, atol=1e-10 * np.abs(matrix).max())):
            raise ValueError(
                f"At its start, which must be within its bounds, {structure.name} must give a "
                "symmetric matrix."
            )
        # A parameter that starts at zero is a covariance, if a unit change scales with one.
        self.units = np.where(theta != 0, np.abs(theta), 1.0)
        for _ in range(4):
            change = (
                np.abs(self._slopes(theta, 1e-4) * self.units).max(axis=(0, 1))
                / np.abs(matrix).max()
            )
            self.units *= np.where(theta != 0, 1.0, np.clip(1 / (change + 1e-300), 1e-12, 1e12))
            self.units = np.minimum(self.units, self.upper - self.lower)

    def _matrix(self, theta: Floats) -> Floats:
        matrix = np.asarray(self.structure.matrix(theta.copy(), self.values.copy()), np.float64)
        # Compiled code reads it unchecked.
        if matrix.shape != (len(self.values),) * 2:
            raise ValueError(
                f"{self.structure.name} must give a symmetric matrix over the {len(self.values)} "
                f"occasions. It gave the shape {matrix.shape}."
            )
        return matrix

    def _slopes(self, theta: Floats, relative: float) -> Floats:
        slopes = []
        for index, step in enumerate(relative * np.diag(self.units)):
            high, low = np.minimum(theta + step, self.upper), np.maximum(theta - step, self.lower)
            # Equal bounds fix a parameter, which then has no slope.
            slopes.append((self._matrix(high) - self._matrix(low)) / ((high - low)[index] or 1.0))
        return np.stack(slopes, axis=2)

    def _tabulate(self, theta: Floats, slopes: bool) -> Floats:
        with np.errstate(all="ignore"):
            parts = [
                self._matrix(theta)[..., None],
                *([self._slopes(theta, 1e-5)] if slopes else []),
            ]
        return np.ascontiguousarray(np.concatenate(parts, axis=2))

    def entries(self) -> entries.Entries:
        return entries.Tabulated(len(self.values), len(self.lower), self._tabulate)

    def start(self, variances: Floats, rho: float) -> Floats:
        start = self.structure.start(self.values.copy(), float(variances.mean()))
        return np.array(start, dtype=np.float64).reshape(len(self.lower))
