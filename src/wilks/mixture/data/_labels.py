"""Matching by label, without importing pandas for inputs that have none."""

from collections.abc import Mapping
from typing import Any, Literal


def labels_of(values: Any) -> Any:
    """The index of a pandas Series or frame, the keys of a dict, or None."""
    if isinstance(values, Mapping):
        return tuple(values)
    return values.index if hasattr(values, "iloc") else None


def in_order_of(labels: Any, values: Any, name: str, *, axis: Literal[0, 1] = 0) -> Any:
    """A Series, frame or dict as a pandas object that follows `labels`; anything else as it is."""
    if labels_of(values) is None:
        return values
    import pandas as pd

    from wilks._design.labels import by_label

    if isinstance(values, Mapping):
        values = pd.Series(list(values.values()), _as_index(values), dtype=object)
    return by_label(values, None if labels is None else _as_index(labels), name, axis=axis)


def _as_index(labels: Any) -> Any:
    import pandas as pd

    return labels if isinstance(labels, pd.Index) else pd.Index(list(labels), tupleize_cols=False)
