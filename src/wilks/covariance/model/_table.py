"""A copy of the columns that a study uses. Most fits never need it as a DataFrame."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from wilks._arrays import Integers
from wilks._design.labels import values_of


@dataclass(frozen=True, eq=False)
class Table:
    arrays: Mapping[Hashable, Any]
    index: pd.Index

    @classmethod
    def of(cls, columns: Mapping[Hashable, pd.Series], index: pd.Index) -> "Table":
        return cls({name: values_of(column).copy() for name, column in columns.items()}, index)

    def column(self, name: Hashable) -> pd.Series:
        values = self.arrays[name]
        # Otherwise pandas would look for another type for Python's objects.
        dtype = object if values.dtype == object else None
        column: pd.Series = pd.Series(values, self.index, dtype, name, copy=False)
        return column

    def take(self, rows: Integers) -> "Table":
        """These rows, numbered afresh."""
        arrays = {name: values[rows] for name, values in self.arrays.items()}
        return Table(arrays, pd.RangeIndex(len(rows)))

    @cached_property
    def frame(self) -> pd.DataFrame:
        columns = {place: self.column(name) for place, name in enumerate(self.arrays)}
        names = pd.Index(list(self.arrays), tupleize_cols=False)
        return pd.DataFrame(columns, self.index).set_axis(names, axis=1)
