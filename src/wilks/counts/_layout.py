"""Matching a count matrix, in any container and orientation, to its sample sheet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wilks._arrays import Integers
from wilks._design.frames import from_polars
from wilks._design.labels import plain
from wilks._text import counted, listed
from wilks.counts._table import Table

MOST_GENES = 5_000_000
MOST_SAMPLES = 1_000_000
MOST_DENSE_VALUES = 1_000_000_000

# The tallies of unassigned reads that htseq-count and STAR write among the genes.
_HTSEQ = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
_STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
_NOT_GENES = [*_HTSEQ, *(f"__{name}" for name in _HTSEQ), *_STAR]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Arrangement:
    """Where the genes and the sheet's samples are in the caller's matrix."""

    genes: pd.Index
    sheet: pd.DataFrame
    listed_genes: pd.Index  # every label along the gene axis, genes or not
    gene_positions: Integers
    sample_positions: Integers
    samples_first: bool

    @property
    def not_genes(self) -> list[Any]:
        return [name for name in self.listed_genes.delete(self.gene_positions) if pd.notna(name)]

    def pick(self, matrix: Any) -> Any:
        """A private, genes-by-samples copy of a dense matrix laid out like the counts."""
        matrix = matrix.T if self.samples_first else matrix
        if len(self.gene_positions) < len(matrix):
            matrix = matrix[self.gene_positions]
        if (np.diff(self.sample_positions) != 1).any():
            matrix = matrix[:, self.sample_positions]
        return np.array(matrix, dtype=np.float64, order="C")


def arrange(y: Any, samples: Any) -> tuple[Table, Arrangement]:
    """The counts as genes by samples, in the sheet's order."""
    y, samples = from_polars(y, labelled=True), from_polars(samples, labelled=True)
    sheet = None if samples is None else _read_sheet(samples)
    labels = None
    if hasattr(y, "obs") and hasattr(y, "var_names"):  # AnnData
        sheet, labels, y = y.obs if sheet is None else sheet, (y.obs.index, y.var_names), y.X
    elif isinstance(y, pd.DataFrame | pd.Series):
        y = _without_blank_rows(y.to_frame() if isinstance(y, pd.Series) else y)
        labels = y.index, y.columns
    elif not sparse.issparse(y):
        y = _as_array(y)
    if 0 in y.shape:
        raise ValueError(
            f"The counts are empty: their shape is {y.shape}. If they came from a file, check its "
            "separator and header."
        )
    if sheet is None:
        sheet = pd.DataFrame(index=_guess_samples(labels, y.shape))
    axis, positions = _locate_samples(sheet.index, labels, y.shape)
    is_sparse = bool(sparse.issparse(y))
    _require_size(y.shape[1 - axis], y.shape[axis], is_sparse)
    names = pd.RangeIndex(y.shape[1 - axis]) if labels is None else labels[1 - axis]
    is_gene = np.ones(len(names), bool) if names.dtype.kind in "iu" else ~names.isin(_NOT_GENES)
    arrangement = Arrangement(
        genes=names if is_gene.all() else names[is_gene],
        sheet=sheet,
        listed_genes=names,
        gene_positions=np.flatnonzero(is_gene),
        sample_positions=positions,
        samples_first=axis == 0,
    )
    if not is_sparse:
        return Table(arrangement.pick(_numbers(y))), arrangement
    if y.dtype.kind not in "biuf":
        raise ValueError(f"The counts have type {y.dtype}. They must be real numbers.")
    y = y if y.format in ("csr", "csc") else y.tocsr()
    return Table(y.T if axis == 0 else y, arrangement.gene_positions, positions), arrangement


def _read_sheet(samples: Any) -> pd.DataFrame:
    if not isinstance(samples, pd.DataFrame | pd.Series | dict):
        raise TypeError(
            f"samples must be a DataFrame with a row for each sample, not {type(samples).__name__}."
        )
    sheet = _without_blank_rows(pd.DataFrame(samples))
    if not sheet.columns.is_unique:
        repeated = sheet.columns[sheet.columns.duplicated()]
        raise ValueError(f"The sample sheet repeats the column {listed(repeated)}. Rename one.")
    return sheet.copy()


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows with neither a label nor a value, as spreadsheets leave them, hold nothing."""
    if isinstance(frame.index, pd.MultiIndex) or not frame.index.hasnans:
        return frame
    return frame[frame.notna().any(axis=1) | np.asarray(frame.index.notna())]


def _as_array(y: Any) -> Any:
    if np.ma.is_masked(y):
        y = np.ma.filled(y.astype(np.float64), np.nan)
    array = np.asarray(y)
    if array.ndim not in (1, 2):
        raise ValueError(f"The counts must be a matrix of samples by genes, not {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _guess_samples(labels: Any, shape: tuple[int, int]) -> pd.Index:
    """Without a sheet, an array has samples in its rows, and a data frame on its shorter side."""
    return pd.RangeIndex(shape[0]) if labels is None else min(labels[::-1], key=len)


def _locate_samples(wanted: pd.Index, labels: Any, shape: tuple[int, int]) -> tuple[int, Integers]:
    """The axis that holds the samples, and each one's position along it."""
    n = len(wanted)
    axes = [axis for axis in (0, 1) if shape[axis] == n]
    if labels is None or (axes and all(isinstance(labels[axis], pd.RangeIndex) for axis in axes)):
        # An unlabelled side is matched by position, unless the sheet's labels are its numbers.
        if not axes:
            raise ValueError(
                f"The counts have shape {shape}, but the sheet has {counted(n, 'sample')}. "
                "Give both the same samples."
            )
        if labels is None or set(wanted) != set(range(n)):
            return axes[0], np.arange(n)
    keys = _keys(wanted)
    if not keys.is_unique:
        raise ValueError(
            f"The sheet lists {listed(wanted[keys.duplicated()])} more than once. Give each "
            "sample its own name."
        )
    found = {axis: keys.get_indexer(_keys(labels[axis])) for axis in axes}
    matches = [axis for axis in axes if np.array_equal(np.sort(found[axis]), np.arange(n))]
    if len(matches) == 2 and not isinstance(labels[0], pd.RangeIndex):
        raise ValueError("Both sides of the counts carry the samples' names. Rename the genes.")
    if matches:
        return matches[0], np.argsort(found[matches[0]])
    raise ValueError(
        _describe_mismatch(wanted, max(labels, key=lambda s: keys.isin(_keys(s)).sum()))
    )


def _keys(labels: pd.Index) -> pd.Index:
    return pd.Index([plain(label) for label in labels.tolist()], dtype=object)


def _describe_mismatch(wanted: pd.Index, side: pd.Index) -> str:
    ours, theirs = _keys(wanted), _keys(side)
    if (
        isinstance(wanted, pd.RangeIndex) != isinstance(side, pd.RangeIndex)
        or not ours.isin(theirs).any()
    ):
        return (
            f"The sheet's index ({listed(wanted, 4)}) names neither the rows nor the columns of "
            "the counts. Make the sample names its index, with set_index or index_col=0; "
            "in Polars, make them its first column."
        )
    problems = []
    if len(absent := wanted[~ours.isin(theirs)]):
        problems.append(f"The counts lack the sheet's {listed(absent)}.")
    if len(extra := side[~theirs.isin(ours)]):
        problems.append(f"The sheet lacks {listed(extra)}, which the counts have.")
    if len(repeated := side[theirs.duplicated()]):
        problems.append(f"The counts repeat {listed(repeated)}.")
    return (
        f"{' '.join(problems)} Give both tables the same samples; gene names belong in the index, "
        "and other annotation elsewhere."
    )


def _require_size(genes: int, samples: int, is_sparse: bool) -> None:
    too_dense = genes * samples > MOST_DENSE_VALUES and not is_sparse
    if genes > MOST_GENES or samples > MOST_SAMPLES or too_dense:
        raise ValueError(
            f"The counts have {genes:,} genes and {samples:,} samples. The limits are "
            f"{MOST_GENES:,} genes, {MOST_SAMPLES:,} samples and, unless the matrix is sparse, "
            f"{MOST_DENSE_VALUES:,} values. Pass a sparse matrix, or fewer genes."
        )


def _numbers(y: Any) -> Any:
    values = np.asarray(y)
    if values.dtype.kind in "biuf":
        return values
    frame = pd.DataFrame(y)
    for position, name in enumerate(frame.columns):
        column = frame.iloc[:, position].dropna()
        kind = pd.api.types.infer_dtype(column.astype(object))
        if kind not in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            words = column[pd.to_numeric(column.astype(str), errors="coerce").isna()]
            label, value = next(iter((words if len(words) else column).items()))
            raise ValueError(
                f"The counts hold text, such as {value!r} in row {label!r}, column {name!r}. "
                "Correct it, and convert the table with pandas.to_numeric."
            )
    return np.where(pd.isna(values), np.nan, values)
