"""Polars frames as pandas frames, without needing Polars or Arrow installed."""

import sys
from typing import Any

import pandas as pd


def from_polars(table: Any, *, labelled: bool = False) -> Any:
    """A Polars frame as a pandas one; anything else as it is.

    Polars has no index, so with `labelled` a first column of distinct names becomes it.
    """
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(table, polars.DataFrame | polars.LazyFrame):
        return table
    table = table.lazy().collect()

    def convert(column: Any) -> Any:
        if column.dtype == polars.Enum:
            return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
        return column.to_numpy()

    frame = pd.DataFrame({column.name: convert(column) for column in table})
    first_is_text = table.width and table.dtypes[0] in (
        polars.String,
        polars.Categorical,
        polars.Enum,
    )
    if labelled and first_is_text and frame.iloc[:, 0].dropna().is_unique:
        return frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0].astype(object)))
    return frame
