"""Matching a count matrix, in any container and orientation, to its sample sheet."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wilks._arrays import Booleans, Floats, Integers
from wilks._design.frames import from_polars
from wilks._design.labels import by_label
from wilks._text import counted, listed
from wilks.counts.data._containers import label_keys, unpack
from wilks.counts.data._stored import Stored
from wilks.counts.data._table import Table

MOST_GENES = 5_000_000
MOST_SAMPLES = 1_000_000
MOST_CELLS = 100_000_000  # before they are summed
MOST_DENSE_VALUES = 1_000_000_000

# The tallies of unassigned reads that htseq-count, STAR and featureCounts write. R puts an X first.
_UNASSIGNED = re.compile(
    r"^[ \t]*(?:(?:X?_+)?(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+)[ \t]*$",
    re.IGNORECASE,
)
_PARTS_OF_UNASSIGNED = (
    "feature",
    "ambiguous",
    "aqual",
    "align",
    "n_unmapped",
    "n_multi",
    "unassigned_",
)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Arrangement:
    """Where the genes and the sheet's samples are in the caller's matrix."""

    genes: pd.Index
    sheet: pd.DataFrame
    listed_genes: pd.Index  # every label along the gene axis, genes or not
    gene_positions: Integers
    sample_positions: Integers
    samples_first: bool
    unassigned: Floats  # each sample's reads in the tallies that were left out
    notes: tuple[str, ...]

    def pick(self, matrix: Any) -> Any:
        """A private, genes-by-samples copy of a dense matrix laid out like the counts."""
        matrix = matrix.T if self.samples_first else matrix
        if len(self.gene_positions) < len(matrix):
            matrix = matrix[self.gene_positions]
        if self._reordered:
            matrix = matrix[:, self.sample_positions]
        return np.array(matrix, dtype=np.float64, order="C")

    @property
    def _reordered(self) -> bool:
        return bool((np.diff(self.sample_positions) != 1).any())

    def _is_unlabelled(self, side: pd.Index) -> bool:
        """Whether a side only counts its samples, and these numbers are not their names."""
        return side.equals(pd.RangeIndex(len(side))) and not self.sheet.index.isin(side).all()

    def needs_matching(self, labels: pd.Index) -> bool:
        """Whether values under these labels are found by gene name, and not by position."""
        if labels.equals(self.listed_genes) or labels.equals(self.genes):
            return False
        sides = labels, self.listed_genes
        if any(side.equals(pd.RangeIndex(len(side))) for side in sides):
            return labels.dtype.kind in "iu" and bool(self.genes.isin(labels).all())
        return True

    def by_sample(self, values: Any, name: str) -> Floats:
        """A value for each of the sheet's samples: by label, or else in the counts' own order."""
        index, values = self.sheet.index, as_series(values)
        if isinstance(values, pd.Series) and not self._is_unlabelled(values.index):
            return as_floats(by_label(values, index, name), name)
        array = as_floats(values, name)
        array = array[:, 0] if array.shape == (len(index), 1) else array
        if array.shape not in ((), (len(index),)):
            raise ValueError(
                f"{name} has shape {array.shape}, but there are {counted(len(index), 'sample')}."
            )
        if array.ndim and self._reordered:
            raise ValueError(
                f"The counts and the sheet list the samples in different orders, so the order of "
                f"{name} is unclear. Pass a Series indexed by sample."
            )
        return array * np.ones(len(index))

    def by_count(self, values: Any, name: str) -> Floats:
        """A matrix as genes by samples: by label, or else laid out like the counts."""
        values = from_polars(values, labelled=True)
        n_listed, n = len(self.listed_genes), len(self.sheet)
        if isinstance(values, pd.DataFrame):
            axis = self._sample_axis(values)
            frame = values.T if axis == 0 else values
            if frame.shape[1] == n and self._is_unlabelled(frame.columns):
                frame = frame.iloc[:, self.sample_positions]
            frame = by_label(frame, self.sheet.index, name, axis=1)
            if self.needs_matching(frame.index):
                frame = by_label(frame, self.genes, name)
            elif len(frame) == n_listed:
                frame = frame.iloc[self.gene_positions]
            elif len(frame) != len(self.genes):
                raise ValueError(
                    f"{name} has {len(frame):,} genes, but the counts have {n_listed:,}."
                )
            return as_floats(frame, name)
        array = as_floats(values.toarray() if hasattr(values, "toarray") else values, name)
        if array.shape != (expected := (n, n_listed) if self.samples_first else (n_listed, n)):
            raise ValueError(f"{name} has shape {array.shape}, but the counts have {expected}.")
        return as_floats(self.pick(array), name)

    def _sample_axis(self, frame: pd.DataFrame) -> int:
        """The side that names the samples, or else has their number."""
        keys = label_keys(self.sheet.index)
        axes = sorted((1, 0), key=lambda axis: frame.shape[axis] != len(keys))
        for axis in axes:
            side = frame.axes[axis]
            if not isinstance(side, pd.RangeIndex) and keys.isin(label_keys(side)).all():
                return axis
        return int(not self.samples_first) if len(frame) == frame.shape[1] else axes[0]


def as_series(values: Any) -> Any:
    """A dict, or a table of one column, as a Series; anything else as it is."""
    values = from_polars(values, labelled=True)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    return pd.Series(values) if isinstance(values, dict) else values


def as_floats(values: Any, name: str) -> Floats:
    """A private copy, in which what is missing is NaN."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(np.float64, na_value=np.nan)
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers: {error}.") from error


def locate(
    y: Any, samples: Any, layer: str | None, *, to_sum: bool = False
) -> tuple[Any, Arrangement]:
    """The caller's matrix, neither copied nor read, and where everything is in it."""
    # An AnnData's cells need no matching, and their barcodes may repeat between donors.
    is_paired = to_sum and samples is None and hasattr(y, "obs")
    y, labels, sheet, notes = unpack(y, samples, layer)
    if 0 in y.shape:
        raise ValueError(
            f"The counts are empty: their shape is {y.shape}. If they came from a file, check its "
            "separator and header."
        )
    if sheet is None:
        sheet = pd.DataFrame(index=_guess_samples(labels, y.shape))
    if is_paired and len(sheet) == y.shape[0]:
        axis, positions = 0, np.arange(len(sheet))
    else:
        axis, positions = _locate_samples(sheet.index, labels, y.shape)
    if y.shape[1 - axis] > MOST_GENES or y.shape[axis] > MOST_CELLS:
        _require_size(y.shape[1 - axis], y.shape[axis], is_sparse=True)
    names = pd.RangeIndex(y.shape[1 - axis]) if labels is None else labels[1 - axis]
    is_gene = ~_is_unassigned(names)
    is_sparse = bool(sparse.issparse(y))
    if not (is_sparse or isinstance(y, Stored)):
        y = _numbers(y)
    elif y.dtype.kind not in "biuf":
        raise ValueError(f"The counts have type {y.dtype}. They must be real numbers.")
    elif is_sparse and y.format not in ("csr", "csc"):
        y = y.tocsr()
    if not is_gene.all():
        notes += (
            f"Left out of normalisation and testing, as not genes: {listed(names[~is_gene])}.",
        )
    return y, Arrangement(
        genes=names if is_gene.all() else names[is_gene],
        sheet=sheet,
        listed_genes=names,
        gene_positions=np.flatnonzero(is_gene),
        sample_positions=positions,
        samples_first=axis == 0,
        unassigned=np.zeros(len(positions)),
        notes=notes,
    )


def tabulate(y: Any, arrangement: Arrangement) -> tuple[Table, Arrangement]:
    """A located matrix as genes by samples, in the sheet's order."""
    positions, n_listed = arrangement.sample_positions, len(arrangement.listed_genes)
    is_sparse = bool(sparse.issparse(y)) or (isinstance(y, Stored) and y.is_sparse)
    _require_size(n_listed, len(positions), is_sparse)
    y = y.load() if isinstance(y, Stored) else y
    by_gene = y.T if arrangement.samples_first else y
    if len(arrangement.genes) < n_listed:
        others = np.delete(np.arange(n_listed), arrangement.gene_positions)
        tallies = by_gene[others].astype(np.float64).sum(axis=0)
        arrangement = replace(arrangement, unassigned=np.asarray(tallies).ravel()[positions])
    if sparse.issparse(y):
        return Table(by_gene, arrangement.gene_positions, positions), arrangement
    return Table(arrangement.pick(y)), arrangement


def _is_unassigned(names: pd.Index) -> Booleans:
    first = names.get_level_values(0)
    if first.dtype.kind not in "iuf":
        # One search of all the names together rules most tables out.
        texts = np.asarray(first, object).tolist()
        try:
            together = "".join(texts).lower()
        except TypeError:
            together = "".join(texts := list(map(str, texts))).lower()
        # Letters are far faster to look for than words.
        possible = (part for part in _PARTS_OF_UNASSIGNED if all(c in together for c in part))
        if any(part in together for part in possible):
            return np.array([bool(_UNASSIGNED.match(text)) for text in texts])
    return np.zeros(len(names), bool)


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
    keys = label_keys(wanted)
    if not keys.is_unique:
        raise ValueError(
            f"The sheet lists {listed(wanted[keys.duplicated()])} more than once. Give each "
            "sample its own name."
        )
    found = {axis: keys.get_indexer(label_keys(labels[axis])) for axis in axes}
    matches = [axis for axis in axes if np.array_equal(np.sort(found[axis]), np.arange(n))]
    if len(matches) == 2 and not isinstance(labels[0], pd.RangeIndex):
        raise ValueError("Both sides of the counts carry the samples' names. Rename the genes.")
    if matches:
        return matches[0], np.argsort(found[matches[0]])
    raise ValueError(
        _describe_mismatch(
            wanted, max(labels, key=lambda s: (keys.isin(label_keys(s)).sum(), -len(s)))
        )
    )


def _describe_mismatch(wanted: pd.Index, side: pd.Index) -> str:
    ours, theirs = label_keys(wanted), label_keys(side)
    if (
        isinstance(wanted, pd.RangeIndex) != isinstance(side, pd.RangeIndex)
        or not ours.isin(theirs).any()
    ):
        return (
            f"The sheet's index ({listed(wanted, 4)}) names neither the rows nor the columns of "
            f"the counts, whose likeliest side has {listed(side, 4)}. Give both the same sample "
            "names: as the sheet's index (set_index, or index_col=0) or its first column."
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
            f"{MOST_DENSE_VALUES:,} values. Pass a sparse matrix, or fewer genes; or sum up to "
            f"{MOST_CELLS:,} cells with subject=."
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
