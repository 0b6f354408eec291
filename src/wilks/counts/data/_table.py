"""A count matrix, dense or sparse, that is only ever read in dense pieces of bounded size."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wilks._arrays import Floats, Integers

_VALUES_PER_TILE = 500_000
_VALUES_PER_SPARSE_TILE = 4_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Genes by samples. A sparse table keeps the caller's matrix and picks from it."""

    values: Any  # a private float64 array, or a CSR or CSC matrix
    gene_rows: Integers | None = None
    sample_columns: Integers | None = None

    @property
    def is_sparse(self) -> bool:
        return self.gene_rows is not None

    @property
    def shape(self) -> tuple[int, int]:
        if self.gene_rows is None or self.sample_columns is None:
            return len(self.values), self.values.shape[1]
        return len(self.gene_rows), len(self.sample_columns)

    def take(self, genes: Any = slice(None), samples: Any = slice(None)) -> Floats:
        """A dense piece, not to be written to."""
        if self.gene_rows is None or self.sample_columns is None:
            piece = self.values[:, samples]
            # For short rows, `take` is several times as fast as indexing.
            is_listed = isinstance(genes, np.ndarray) and genes.dtype.kind == "i"
            is_quick = is_listed and piece.flags.c_contiguous
            return np.asarray(piece.take(genes, axis=0) if is_quick else piece[genes])
        rows, columns = self.gene_rows[genes], self.sample_columns[samples]
        # The smaller cut goes first, since each makes a copy.
        if len(rows) / self.shape[0] < len(columns) / self.shape[1]:
            sparse = self.values[rows][:, columns]
        else:
            sparse = self.values[:, columns][rows]
        return np.asarray(sparse.astype(np.float64, copy=False).toarray(order="C"))

    def subset(self, genes: Integers, samples: Integers) -> "Table":
        """Some genes and samples, stored in the same way."""
        if self.gene_rows is None or self.sample_columns is None:
            return Table(np.ascontiguousarray(self.take(genes, samples)))
        return Table(self.values, self.gene_rows[genes], self.sample_columns[samples])

    def spans(self, length: int, across: int) -> list[slice]:
        """Cuts of an axis of `length` that leave pieces of modest size."""
        most = _VALUES_PER_SPARSE_TILE if self.is_sparse else _VALUES_PER_TILE
        step = max(most // max(across, 1), 1)
        return [slice(first, min(first + step, length)) for first in range(0, length, step)]

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """(genes, samples) pieces that cover the table along its stored direction."""
        m, n = self.shape
        if self.is_sparse and self.values.format == "csc":
            return ((slice(0, m), samples) for samples in self.spans(n, m))
        return ((genes, slice(0, n)) for genes in self.spans(m, n))

    @cached_property
    def digest(self) -> str:
        """Equal for equal counts, however they are stored."""
        m, n = self.shape
        digest = hashlib.sha256(repr(self.shape).encode())
        for genes in self.spans(m, n):
            digest.update((self.take(genes) + 0.0).data)
        return digest.hexdigest()
