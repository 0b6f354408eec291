"""Taking the counts and the sample sheet out of whatever holds them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from wilks._arrays import Floats
from wilks._design.frames import from_polars
from wilks._design.labels import find_label, plain
from wilks._text import listed
from wilks.counts.data._stored import Stored, as_stored, backed_view

# What featureCounts writes beside the counts, and the names that other tools add.
_ANNOTATION = re.compile(
    r"chr|start|end|strand|length|symbol|gene[ ._]?(id|name|symbol|(bio)?type)"
)
_HEADS_NAMES = re.compile(r"(gene|feature|entrez|otu|taxon|sample)s?[ ._]?(id|name)?|id")
# Sums of fractional counts are rounded when they are saved.
_ROUNDING = 1e-4
# The attribute in which a sheet of sums keeps the name of its column of cell numbers.
CELLS_COLUMN = "wilks_cells_column"


class Pseudobulk(NamedTuple):
    """Summed counts (genes by sums), and their sample sheet."""

    counts: pd.DataFrame
    samples: pd.DataFrame


class Contents(NamedTuple):
    """A matrix with the labels of both sides, if it has any, and what was left out of it."""

    matrix: Any
    labels: tuple[pd.Index, pd.Index] | None
    sheet: pd.DataFrame | None
    notes: tuple[str, ...] = ()


def unpack(y: Any, samples: Any, layer: str | None) -> Contents:
    """The matrix is a data frame, an array, sparse or `Stored`, in the caller's orientation."""
    if isinstance(y, Pseudobulk):
        y, samples = y.counts, y.samples if samples is None else samples
    y = from_polars(y, labelled=True)
    sheet = None if samples is None else _read_sheet(from_polars(samples, labelled=True))
    if hasattr(y, "obs") and hasattr(y, "var_names"):  # AnnData
        labels = y.obs.index, y.var_names
        sheet = _read_sheet(y.obs) if sheet is None else _name_samples(sheet, labels)
        return Contents(_as_matrix(_read_layer(y, layer)), labels, sheet)
    if layer is not None:
        raise ValueError(
            f"layer picks a matrix of an AnnData, but the counts are a {type(y).__name__}. "
            "Leave it out."
        )
    if not isinstance(y, pd.DataFrame | pd.Series):
        return Contents(_as_matrix(y), None, sheet)
    frame = _without_blank_rows(pd.DataFrame(y))
    if sheet is not None:
        if _share_first_column(frame, sheet):
            frame = _index_by_first_column(frame)
        sheet = _name_samples(sheet, (frame.index, frame.columns))
    frame, notes = _only_counts(frame, None if sheet is None else label_keys(sheet.index))
    return Contents(frame, (frame.index, frame.columns), sheet, notes)


def cells_of(sheet: pd.DataFrame) -> Floats | None:
    """How many cells each row sums, if the sheet is one of sums."""
    if (name := sheet.attrs.get(CELLS_COLUMN)) is None or name not in sheet.columns:
        return None
    cells = pd.to_numeric(sheet[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    # The caller may have rescaled the column, to use it in a design.
    return cells if ((cells >= 1) & (cells % 1 == 0)).all() else None


def describe_source(y: Any, layer: str | None) -> str:
    """Where the counts were taken from, for messages."""
    if layer is not None:
        return f"layer {layer!r}"
    if not hasattr(y, "obs"):
        return "the table"
    names = [name for name in getattr(y, "layers", ()) if name is not None]
    return f"X (the layers are {listed(names)})" if names else "X"


def label_keys(labels: pd.Index) -> pd.Index:
    """Labels as they are compared."""
    return pd.Index([plain(label) for label in labels.tolist()], dtype=object)


def equals_sum(total: Any, sums: Any) -> bool:
    """Whether a row or column holds these sums."""
    exact = not (np.any(sums % 1) or np.any(total % 1))
    return bool(np.allclose(total, sums, rtol=1e-14 if exact else _ROUNDING, atol=0))


def _read_layer(data: Any, layer: str | None) -> Any:
    names = [name for name in getattr(data, "layers", ()) if name is not None]
    if layer is not None:
        if not names:
            raise ValueError(f"The AnnData has no layers, so none is {layer!r}. Leave layer out.")
        return data.layers[find_label(layer, names, "layer")]
    if (matrix := backed_view(data) or data.X) is not None:
        return matrix
    if len(names) != 1:
        remedy = f"Pick one of {listed(names)} with layer=." if names else "Put the counts there."
        raise ValueError(f"The AnnData has no X. {remedy}")
    return data.layers[names[0]]


def _as_matrix(y: Any) -> Any:
    if stored := y if isinstance(y, Stored) else as_stored(y):
        return stored
    if sparse.issparse(y):
        matrix: Any = y
        return matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if np.ma.is_masked(y):
        y = np.ma.filled(y.astype(np.float64), np.nan)
    array = np.asarray(y)
    if array.ndim not in (1, 2):
        raise ValueError(f"The counts must be a matrix of samples by genes, not {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _read_sheet(samples: Any) -> pd.DataFrame:
    if not isinstance(samples, pd.DataFrame | pd.Series | dict):
        raise TypeError(
            f"samples must be a DataFrame with a row for each sample, not {type(samples).__name__}."
        )
    sheet = _without_blank_rows(pd.DataFrame(samples))
    sheet.attrs = getattr(samples, "attrs", {})
    if not sheet.columns.is_unique:
        repeated = sheet.columns[sheet.columns.duplicated()]
        raise ValueError(f"The sample sheet repeats the column {listed(repeated)}. Rename one.")
    return sheet.copy()


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows with neither a label nor a value, as spreadsheets leave them, hold nothing."""
    if isinstance(frame.index, pd.MultiIndex) or not frame.index.hasnans:
        return frame
    return frame[frame.notna().any(axis=1) | np.asarray(frame.index.notna())]


def _name_samples(sheet: pd.DataFrame, labels: tuple[pd.Index, pd.Index]) -> pd.DataFrame:
    """A sheet without an index takes its first column, if that holds the counts' labels."""
    sides = [side for side in labels if not isinstance(side, pd.RangeIndex)]
    if not isinstance(sheet.index, pd.RangeIndex) or sheet.empty or not sides:
        return sheet
    filled = sheet.dropna(how="all")
    names = pd.Index(filled.iloc[:, 0])
    found = label_keys(names).isin(label_keys(min(sides, key=len)))
    # One shared word shows the intent, and lets an error name the others. One number does not.
    if found.any() and (names.dtype.kind not in "iuf" or (found.all() and names.is_unique)):
        return filled.set_axis(names)
    return sheet


def _share_first_column(frame: pd.DataFrame, sheet: pd.DataFrame) -> bool:
    """Whether neither has an index, and both start with the same column of sample names."""
    tables = frame, sheet
    if any(table.empty or not isinstance(table.index, pd.RangeIndex) for table in tables):
        return False
    named = isinstance(frame.columns[0], str) and plain(frame.columns[0]) == plain(sheet.columns[0])
    return named and len(frame) == len(sheet) and sheet.iloc[:, 0].is_unique


def _index_by_first_column(frame: pd.DataFrame) -> pd.DataFrame:
    return _without_blank_rows(frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0])))


def _only_counts(
    frame: pd.DataFrame, samples: pd.Index | None
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Move a first column of names to the index, and drop annotation and a sample of totals."""
    if frame.empty or isinstance(frame.columns, pd.RangeIndex):
        return frame, ()
    if isinstance(frame.index, pd.RangeIndex) and _starts_with_names(frame, samples):
        frame = _index_by_first_column(frame)
    notes, columns = [], label_keys(frame.columns)
    by_gene = len(frame) > len(columns) if samples is None else bool(samples.isin(columns).any())
    if by_gene:
        annotation = np.array([bool(_ANNOTATION.fullmatch(name)) for name in columns], bool)
        if samples is not None:
            extra = ~columns.isin(samples)
            annotation &= extra
            if extra.any() and np.count_nonzero(~extra) == len(samples):
                annotation[extra] |= np.array(
                    [_holds_no_counts(column) for _, column in frame.loc[:, extra].items()], bool
                )
        if annotation.any():
            notes.append(
                f"Left out as annotation, not samples: {listed(frame.columns[annotation])}."
            )
            frame = frame.loc[:, ~annotation]
    if samples is not None and frame.shape[by_gene] == len(samples) + 1:
        table = frame if by_gene else frame.T
        wanted = label_keys(table.columns).isin(samples)
        numeric = all(pd.api.types.is_numeric_dtype(kind) for kind in set(table.dtypes))
        if numeric and np.count_nonzero(~wanted) == 1:
            values = table.to_numpy(np.float64, na_value=np.nan)
            total, sums = values[:, ~wanted][:, 0], values[:, wanted].sum(axis=1)
            filled = ~np.isnan(total)  # The corner under a row of totals is often blank.
            if np.count_nonzero(~filled) <= 1 and equals_sum(total[filled], sums[filled]):
                notes.append(f"Left out as the samples' total: {listed(table.columns[~wanted])}.")
                frame = frame.loc[:, wanted] if by_gene else frame.loc[wanted]
    return frame, tuple(notes)


def _starts_with_names(frame: pd.DataFrame, samples: pd.Index | None) -> bool:
    name, column = plain(frame.columns[0]), frame.iloc[:, 0]
    if frame.shape[1] == 1 or (samples is not None and name in samples):
        return False
    if samples is not None and len(samples) == len(frame):
        # Counts can pass for samples that are merely numbered from zero.
        unnamed = samples.equals(label_keys(frame.index))
        if not unnamed and samples.isin(label_keys(pd.Index(column))).all():
            return True
    return _holds_no_counts(column) or bool(_HEADS_NAMES.fullmatch(name))


def _holds_no_counts(column: pd.Series) -> bool:
    """Whether a column is empty or mostly words."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.isna().all())
    return bool(pd.to_numeric(column.astype(object), errors="coerce").isna().mean() > 0.5)
