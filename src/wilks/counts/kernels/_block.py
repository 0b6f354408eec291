"""How the kernels see a block of neighbouring genes, one in each vector lane.

Samples that share a row of the design form a group, and are stored together. The mean of sample
i in group g is exposure[i] * rate[g], so exponentials and matrix products are needed only once
for each group. Every array of a block is a sequence of slots, each with a double for every gene.

The design's first columns may be `absorbed`: the indicators of a blocking factor's levels. A row
of the design, or a contrast, then holds its weights on the other, `dense` columns, the number of
levels that it weighs, and each of those levels with its weight.
"""

from __future__ import annotations

from typing import Any

from wilks._compiled.jit import jit
from wilks._compiled.lanes import advance
from wilks._compiled.special import log
from wilks.counts.kernels._records import Doubles, Indices, Record, Size
from wilks.counts.kernels._slots import GENES as GENES
from wilks.counts.kernels._slots import every as every
from wilks.counts.kernels._slots import get as get
from wilks.counts.kernels._slots import prefetch
from wilks.counts.kernels._slots import put as put

# Sums over the groups take two columns at once, in half of AVX2's registers. They run past the
# last column, so the design and every array of coefficients have this much room to spare.
OVERRUN = 1
_SCRATCH_SLOTS = 208
_CENSUS_SLOTS = 4
# What follows the dense weights in a row.
N_LEVELS, LEVEL, LEVEL_WEIGHT = range(3)
# The exposure of a sample that is left out. With no count, it adds nothing to the likelihood.
NO_EXPOSURE = 1e-100


class Block(Record):
    """A kernel's input, and one thread's workspace."""

    counts: Doubles  # (rows, samples)
    rows: Indices  # the rows of `counts` to work on, filling whole blocks, and one block more
    exposures: Doubles  # (1 or more, samples)
    exposure_rows: Indices
    omitted: Indices  # for each of `rows`, a sample to leave out, or -1
    first: Indices  # one number: the block of `rows` that the kernel's arrays begin with
    stop: Doubles  # one number, which another thread raises to abandon the work

    n: Size
    groups: Size
    width: Size  # absorbed and dense columns together
    absorbed: Size
    levels: Size  # the same, or None, which compiles the kernels without the code for levels
    dense: Size
    order: Indices  # the samples, group by group
    bounds: Indices  # group g is order[bounds[g] : bounds[g + 1]]
    factors: Doubles  # of the dispersion, by sample as in `order`, and then a zero
    design: Doubles  # a row for each group, with columns that are orthonormal over the samples
    stride: Size  # of `design`
    products: Doubles  # for each group, those of all pairs of its dense columns
    n_products: Size  # in a group; zero if they would take too much room
    one_way: Size  # the leading columns that have a coefficient for each cell, or -1; see `_cells`
    cells: Indices  # each group's cell under those columns, and then the groups' own numbers

    # The rest are slots.
    y: Doubles  # by sample
    exposure: Doubles
    pending: Doubles  # what one loop leaves for the next
    rate: Doubles  # by group
    score: Doubles
    weight: Doubles
    damped: Doubles
    spare: Doubles
    live: Doubles  # zero for an empty group; see `_empty`
    beta: Doubles  # by coefficient
    step: Doubles
    vector: Doubles
    cell_rate: Doubles
    factor: Doubles  # a Cholesky factor; see `_solve`
    arrow: Doubles  # its part for the absorbed levels
    scratch: Doubles
    census: Doubles
    extra: Doubles  # what one kernel has asked for


def work_slots(n: int, groups: int, dense: int, absorbed: int, extra: int) -> dict[str, int]:
    """How many slots each of a block's arrays has."""
    return {
        **dict.fromkeys(["y", "exposure", "pending"], n),
        **dict.fromkeys(["rate", "score", "weight", "damped", "spare", "live"], groups),
        **dict.fromkeys(["beta", "step", "vector", "cell_rate"], absorbed + dense + OVERRUN),
        "factor": dense * (dense + 1) // 2 + OVERRUN,
        "arrow": absorbed * (1 + dense),
        "scratch": _SCRATCH_SLOTS,
        "census": _CENSUS_SLOTS,
        "extra": extra,
    }


@jit(inline=True)
def stopped(b: Any) -> Any:
    """Whether to hurry out, since nobody will read the results."""
    return b.stop[0] != 0.0


@jit(inline=True)
def slots_of(array: Any, block: int) -> Any:
    """One block of an array (blocks, slots, GENES)."""
    return advance(array, block * array.shape[1] * GENES)


@jit(inline=True)
def columns_of(b: Any, table: Any, index: int) -> tuple[Any, int]:
    """Where block `index` begins in a table (rows, all genes), and the slots from row to row."""
    return advance(table, (b.first[0] + index) * GENES), table.shape[1] // GENES


@jit(inline=True)
def row_of(b: Any, g: int) -> Any:
    """Group g's row of the design."""
    return advance(b.design, g * b.stride)


@jit(shared=True)
def clear(slots: Any, count: int) -> None:
    for index in range(count):
        put(slots, index, every(0.0))


@jit(shared=True)
def sum_logs(slots: Any, count: int, stride: int) -> Any:
    """The sum of the logs of every `stride`th slot, each from 1e-50 to 1e50."""
    total, product = every(0.0), every(1.0)
    for index in range(count):
        product *= get(slots, index * stride)
        if index % 6 == 5 or index == count - 1:
            total += log(product)
            product = every(1.0)
    return total


@jit(shared=True)
def open_block(b: Any, index: int) -> None:
    """Copy the counts and exposures of block `index` into the workspace."""
    first = (b.first[0] + index) * GENES
    shared = b.exposure_rows[first] < 0
    for i in range(b.n if shared else 0):
        put(b.exposure, i, every(b.exposures[b.order[i]]))
    for lane in range(GENES):
        counts = advance(b.counts, b.rows[first + lane] * b.n)
        # Genes are in order of their totals, so their rows are scattered.
        prefetch(b.counts, b.rows[first + GENES + lane] * b.n)
        prefetch(b.counts, b.rows[first + GENES + lane] * b.n + b.n - 1)
        for i in range(b.n):
            b.y[i * GENES + lane] = counts[b.order[i]]
        own, omitted = b.exposure_rows[first + lane] * b.n, b.omitted[first + lane]
        for i in range(0 if shared and omitted < 0 else b.n):
            if b.order[i] == omitted:
                b.y[i * GENES + lane], b.exposure[i * GENES + lane] = 0.0, NO_EXPOSURE
            elif not shared:
                b.exposure[i * GENES + lane] = b.exposures[own + b.order[i]]
