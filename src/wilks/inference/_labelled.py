"""A statistic's value as a flat row of numbers, matched by label from one fit to the next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks._arrays import Floats
from wilks._text import listed


class Labelled(NamedTuple):
    """`labels` is None where only position tells the values apart."""

    labels: Any
    values: Floats

    @property
    def names(self) -> Any:
        return range(len(self.values)) if self.labels is None else self.labels

    def in_order_of(self, labels: Any, width: int) -> Floats | None:
        """The values under `labels`, with NaN for any we lack. None if they cannot be matched."""
        if labels is None or self.labels is None:
            return self.values if len(self.values) == width else None
        if isinstance(labels, list) and isinstance(self.labels, list) and labels == self.labels:
            return self.values
        ours, wanted = _index(self.labels), _index(labels)
        if ours.equals(wanted):
            return self.values
        for index in ours, wanted:
            if not index.is_unique:
                raise ValueError(
                    f"The statistic repeats the label {listed(index[index.duplicated()], 3)}, and "
                    "its labels vary between replicates. Give each value a label of its own."
                )
        places = ours.to_flat_index().get_indexer(wanted.to_flat_index())
        return np.asarray(np.append(self.values, np.nan)[places])


def _index(labels: Any) -> Any:
    import pandas as pd

    return labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)


def flatten(value: Any) -> Labelled:
    """A table's cells are labelled (row, column), and a dict's inner values (key, label)."""
    if isinstance(value, Mapping):
        return _flatten_mapping(value)
    try:
        if value is None:
            raise TypeError
        is_pandas = hasattr(value, "iloc")
        numbers = value.to_numpy(np.float64, na_value=np.nan) if is_pandas else value
        values = np.array(numbers, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "statistic must give numbers: one, an array, a dict, a Series or a DataFrame. It gave "
            f"a {type(value).__name__} that holds something else."
        ) from error
    if not is_pandas:
        return Labelled(None, values.ravel())
    if values.ndim == 1:
        return Labelled(value.index, values)
    import pandas as pd

    axes = [axis.to_flat_index() for axis in value.axes]
    return Labelled(pd.MultiIndex.from_product(axes), values.ravel())


def _flatten_mapping(mapping: Mapping[Any, Any]) -> Labelled:
    labels, values = list[Any](), list[Any]()
    for key, entry in mapping.items():
        if entry is None or isinstance(entry, float | int | np.number):
            labels.append(key)
            values.append(entry)
            continue
        inner = flatten(entry)
        alone = inner.labels is None and np.ndim(entry) == 0
        labels += [key] if alone else [(key, name) for name in inner.names]
        values += inner.values.tolist()
    return Labelled(labels, np.array(values, dtype=np.float64))
