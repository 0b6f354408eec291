"""A design matrix, with its redundant columns set aside."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wilks._arrays import Booleans, Floats
from wilks._design.formula import MOST_COLUMNS, Evaluated, Taken, evaluate
from wilks._design.labels import by_label
from wilks._design.prediction import Predictor
from wilks._design.spaces import orthonormalise
from wilks._text import listed


@dataclass(frozen=True, eq=False)
class Design:
    """Coefficients belong to the `kept` columns, which span the same space as all of them."""

    label: str
    every_column: Floats
    every_name: tuple[str, ...]
    kept: tuple[int, ...]
    basis: Floats  # orthonormal, with matrix = basis @ triangle
    formula: Evaluated | None
    root_weights: Floats | None = None  # If any, `basis` is that of the rows times these.

    @property
    def rank(self) -> int:
        return len(self.kept)

    @cached_property
    def matrix(self) -> Floats:
        if self.rank == self.every_column.shape[1] == 1:
            return self.every_column
        return self.every_column[:, list(self.kept)]

    @property
    def names(self) -> list[str]:
        return [self.every_name[column] for column in self.kept]

    @property
    def levels(self) -> Mapping[Hashable, tuple[Any, ...]]:
        """Each factor's levels."""
        return {} if self.formula is None else self.formula.levels

    @cached_property
    def predictor(self) -> Predictor:
        """The formula, for other rows."""
        assert self.formula is not None
        return Predictor(self.formula)

    @cached_property
    def inverse_triangle(self) -> Floats:
        """Takes coefficients of `basis` to coefficients of `matrix`."""
        return np.asarray(np.linalg.inv(np.triu(self._project(self.matrix))), np.float64)

    @cached_property
    def aliases(self) -> Floats:
        """Every column as a combination of the kept ones, shape (rank, all)."""
        return self._as_kept(slice(None))

    def _as_kept(self, columns: Any) -> Floats:
        weights: Floats = self.inverse_triangle @ self._project(self.every_column[:, columns])
        lengths = np.linalg.norm(self.every_column, axis=0)
        return np.where(
            np.abs(weights) * lengths[list(self.kept), None] > 1e-8 * lengths[columns], weights, 0
        )

    def _project(self, columns: Floats) -> Floats:
        return self.basis.T @ weighted(columns, self.root_weights)

    def narrowed(self, label: str, columns: Sequence[int]) -> "Design":
        """With coefficients for only some of the `kept` columns."""
        basis, _ = orthonormalise(weighted(self.every_column[:, list(columns)], self.root_weights))
        return replace(self, label=label, kept=tuple(columns), basis=basis)

    def can_estimate(self, rows: Floats) -> Booleans:
        """Which rows of weights on every column the data determine."""
        error = np.abs(rows[:, list(self.kept)] @ self.aliases - rows).max(axis=1)
        return np.asarray(error <= 1e-7 * np.abs(rows).max(axis=1))

    def describe_aliases(self) -> list[str]:
        """For each redundant column, what it is confounded with."""
        phrases, kept = [], set(self.kept)
        for column, name in enumerate(self.every_name):
            if column not in kept:
                partners = [
                    n for n, w in zip(self.names, self.aliases[:, column], strict=True) if w
                ]
                fault = f"is confounded with {listed(partners)}" if partners else "is all zeros"
                phrases.append(f"{name!r} {fault}")
        return phrases

    def describe_baselines(self) -> list[str]:
        """For each factor with treatment coding, the level that the others are compared with."""
        phrases = []
        for factor, levels in self.levels.items():
            names = [name for name in self.every_name if str(factor).strip() in name]
            endings = {name[name.rfind("[T.") :] for name in names}
            coded = {
                level
                for level in levels
                if (mark := f"[T.{level}]") in endings or any(mark in name for name in names)
            }
            if len(coded) == len(levels) - 1:
                phrases += [f"{factor} = {level}" for level in levels if level not in coded]
        return phrases


def weighted(values: Floats, root_weights: Floats | None) -> Floats:
    """A vector or matrix, with each row times the root of its weight."""
    return values if root_weights is None else (values.T * root_weights).T


def read_design(
    design: Any,
    data: pd.DataFrame,
    name: str = "design",
    *,
    root_weights: Floats | None = None,
    taken: Taken | None = None,
) -> Design:
    """A design for the rows of `data`, from a formula or a matrix."""
    return from_columns(*design_columns(design, data, name, taken), root_weights)


def design_columns(
    design: Any, data: pd.DataFrame, name: str, taken: Taken | None = None
) -> tuple[str, Floats, tuple[str, ...], Evaluated | None]:
    """What `from_columns` takes."""
    if isinstance(design, str):
        formula = evaluate(design, data, taken=taken)
        return design.strip(), formula.matrix, formula.names, formula
    if isinstance(design, pd.Series):
        design = design.to_frame()
    names = None
    if isinstance(design, pd.DataFrame):
        names = tuple(map(str, design.columns))
        design = by_label(design, data.index, name)
    try:
        matrix = np.array(design, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a formula such as '~ batch + condition', or a matrix of numbers."
        ) from error
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(data) or not np.isfinite(matrix).all():
        raise ValueError(
            f"{name} must be a formula, or a matrix of finite numbers with a row for each of the "
            f"{len(data)} samples and no missing value. Its shape is {matrix.shape}."
        )
    names = names or tuple(f"x{column}" for column in range(matrix.shape[1]))
    return f"[{', '.join(names)}]", matrix, names, None


def from_columns(
    label: str,
    matrix: Floats,
    names: tuple[str, ...],
    formula: Evaluated | None = None,
    root_weights: Floats | None = None,
) -> Design:
    """A design from checked columns."""
    if len(names) > MOST_COLUMNS:
        raise ValueError(
            f"The design has {len(names):,} columns, over the limit of {MOST_COLUMNS:,}. "
            "Use fewer terms or levels."
        )
    basis, kept = orthonormalise(weighted(matrix, root_weights))
    return Design(label, matrix, names, tuple(kept), basis, formula, root_weights)
