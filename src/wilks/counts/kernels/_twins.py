"""Genes with the very same counts, which need only one fit between them.

In a small study that has not been filtered, a quarter of the genes may repeat a few hundred
patterns of a read or two.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wilks._arrays import Floats, Integers
from wilks.counts.data._table import Table

# Beyond these, twins are too rare to look for.
_MOST_READS, _MOST_SAMPLES = 10, 100
# With fewer, finding them and spreading their results costs more than it saves.
_FEWEST, _LEAST_SHARE = 200, 0.03


class Twins(NamedTuple):
    """Indices. Where there are no twins, both take every gene."""

    examples: Any  # a gene of each kind, in the genes' order
    kinds: Any  # each gene's place among the examples

    @property
    def exist(self) -> bool:
        return not isinstance(self.kinds, slice)

    def spread(self, values: Floats) -> Floats:
        """The examples' values, for every gene."""
        return np.asarray(values[self.kinds])

    def share(self, values: Floats) -> bool:
        """Whether twins have equal values."""
        return not self.exist or np.array_equal(self.spread(values[self.examples]), values)


NO_TWINS = Twins(slice(None), slice(None))


def find_twins(table: Table, rows: Integers, totals: Floats, omitted: Integers | None) -> Twins:
    """Among these rows, which have one exposure. Twins also leave out the same sample."""
    few, fewest = np.flatnonzero(totals <= _MOST_READS), max(_FEWEST, _LEAST_SHARE * len(rows))
    if table.shape[1] > _MOST_SAMPLES or len(few) < fewest:
        return NO_TWINS
    first = np.arange(len(rows))
    for span in table.spans(len(few), table.shape[1]):
        genes = few[span]
        counts = table.take(rows[genes])
        if omitted is not None:
            counts = np.column_stack([counts, omitted[genes]])
        keys = np.einsum("gi,i->g", counts, np.sin(np.arange(1.0, counts.shape[1] + 1) ** 2))
        codes, _ = pd.factorize(keys)
        leaders = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]
        # Different counts might have one key.
        first[genes] = np.where((counts[leaders] == counts).all(axis=1), genes[leaders], genes)
    is_example = first == np.arange(len(rows))
    if np.count_nonzero(~is_example) < fewest:
        return NO_TWINS
    return Twins(np.flatnonzero(is_example), (np.cumsum(is_example) - 1)[first])
