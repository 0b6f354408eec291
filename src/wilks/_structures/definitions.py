"""Covariance structures over a subject's occasions, and the way to add one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wilks._arguments import choice
from wilks._arrays import Floats
from wilks._design.labels import by_label
from wilks._structures.custom import CustomForm
from wilks._structures.forms import CrossedForm, Form, FreeForm, ScaledForm, SumForm
from wilks._structures.occasions import Occasions


class Structure:
    """A map from parameters to a covariance matrix over the occasions.

    To add one, define `matrix` and `start`, and `bounds` if it has any. `times` holds each
    occasion's time, or 0, 1, 2 and so on where they are labels. Use natural parameters, such as
    variances rather than their logs, so that tests can see a boundary.
    """

    def matrix(self, theta: Floats, times: Floats) -> ArrayLike:
        """The covariance matrix."""
        raise NotImplementedError("A Structure must define matrix(theta, times).")

    def start(self, times: Floats, variance: float) -> ArrayLike:
        """Parameters that give a positive definite matrix with about this variance."""
        raise NotImplementedError("A Structure must define start(times, variance).")

    def bounds(self, times: Floats) -> Sequence[tuple[float | None, float | None]] | None:
        """(lower, upper) for each parameter; None is no bound."""
        return None

    @property
    def name(self) -> str:
        return type(self).__name__

    def _over(self, occasions: Occasions, variance: float) -> Form:
        return CustomForm(self, occasions.single(self.name), variance)


@dataclass(frozen=True)
class _Named(Structure):
    label: str

    @property
    def name(self) -> str:
        return self.label

    def _over(self, occasions: Occasions, variance: float) -> Form:
        if self.label in ("diagonal", "unstructured"):
            return FreeForm(self.label, occasions)
        return ScaledForm(self.label, occasions)


class VarianceComponents(Structure):
    """A sum of given positive semidefinite matrices over the occasions, with weights of 0 or more.

    Include the identity if there is to be a residual variance. A DataFrame is matched to the
    occasions by its labels.
    """

    def __init__(self, matrices: Sequence[ArrayLike]) -> None:
        self._given = [
            by_label(matrix, matrix.index, "A matrix", axis=1).copy()
            if isinstance(matrix, pd.DataFrame)
            else np.array(matrix, dtype=np.float64)
            for matrix in matrices
        ]
        alike = len({matrix.shape for matrix in self._given}) == 1
        stack = np.array(self._given if alike else [], dtype=np.float64)
        if stack.ndim != 3 or not stack.size or stack.shape[1] != stack.shape[2]:
            raise ValueError("VarianceComponents takes a list of square matrices of one size.")
        for index, matrix in enumerate(stack):
            size = np.abs(matrix).max()
            valid = 0 < size < np.inf and np.allclose(matrix, matrix.T, rtol=0, atol=1e-10 * size)
            if not valid or np.linalg.eigvalsh(matrix)[0] < -1e-8 * size:
                raise ValueError(
                    f"Matrix {index} is not symmetric, positive semidefinite and non-zero."
                )
        if np.linalg.matrix_rank([matrix.ravel() / np.abs(matrix).max() for matrix in stack]) < len(
            stack
        ):
            raise ValueError(
                "The model is not identified: one of the matrices is a combination of the others. "
                "Drop it."
            )
        self.matrices = stack

    def _over(self, occasions: Occasions, variance: float) -> Form:
        if (m := occasions.count(self.name)) != self.matrices.shape[1]:
            raise ValueError(
                f"The matrices have {self.matrices.shape[1]} rows, but there are {m} occasions, "
                "counting any whose responses are all missing."
            )
        labels = occasions.labels
        ordered = [
            by_label(by_label(matrix, labels, f"Matrix {index}"), labels, f"Matrix {index}", axis=1)
            for index, matrix in enumerate(self._given)
        ]
        return SumForm(np.array(ordered, dtype=np.float64))


class Kronecker(Structure):
    """The product of a structure over the first `time` column and one over the second."""

    def __init__(
        self, a: "str | Structure" = "unstructured", b: "str | Structure" = "unstructured"
    ) -> None:
        self.a, self.b = read_structure(a), read_structure(b)

    @property
    def name(self) -> str:
        return f"kronecker({self.a.name}, {self.b.name})"

    def _over(self, occasions: Occasions, variance: float) -> Form:
        outer, inner = occasions.factors(self.name)
        return CrossedForm(
            self.a._over(outer, variance), len(outer.axes[0].labels), self.b._over(inner, 1.0)
        )


class BlockDiagonal(Structure):
    """Independent blocks, one for each level of the first `time` column, each with its own `a`."""

    def __init__(self, a: "str | Structure" = "unstructured") -> None:
        self.a = read_structure(a)

    @property
    def name(self) -> str:
        return f"block_diagonal({self.a.name})"

    def _over(self, occasions: Occasions, variance: float) -> Form:
        outer, inner = occasions.factors(self.name)
        return CrossedForm(None, len(outer.axes[0].labels), self.a._over(inner, variance))


NAMES = (
    "independent", "diagonal", "cs", "csh", "ar1", "arh1", "toeplitz", "toeplitzh",
    "antedependence", "exponential", "unstructured",
)  # fmt: skip
CROSSED = {"kronecker": Kronecker, "block_diagonal": BlockDiagonal}


def read_structure(structure: object) -> Structure:
    """The structure that a name or an object stands for."""
    if isinstance(structure, Structure):
        return structure
    name = choice("structure", structure, [*NAMES, *CROSSED])
    return CROSSED[name]() if name in CROSSED else _Named(name)
