"""Running the kernels over many genes, block by block, on threads."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from wilks._arrays import Floats, Integers, padded_zeros
from wilks._compiled.threads import Workers, check_interrupt
from wilks.counts.data._table import Table
from wilks.counts.kernels._block import GENES, OVERRUN, Block, work_slots
from wilks.counts.kernels._groups import Groups as Groups
from wilks.counts.kernels._groups import group_samples as group_samples
from wilks.counts.kernels._twins import NO_TWINS, Twins, find_twins
from wilks.counts.kernels._workers import GeneWorkers, run_stoppably

_MOST_DENSE_VALUES = 12_000_000
_CACHE_LINE = 8  # doubles
_MOST_PRODUCTS = 60_000  # so that they stay in the cache
# Operations on one gene in one pass. This many over a task's genes take about 20 ms.
_WORK_PER_TASK = 20_000_000
_WORK_WORTH_A_THREAD = 500_000


def new_blocks(genes: int, slots: int) -> Floats:
    """Zeros (blocks, slots, GENES) for this many genes."""
    blocks = -(-genes // GENES)
    return padded_zeros(1, blocks * slots * GENES)[0, : blocks * slots * GENES].reshape(
        blocks, slots, GENES
    )


def new_table(genes: int, rows: int) -> Floats:
    """Zeros (rows, whole blocks of genes), for results that NumPy goes on with."""
    return np.zeros((rows, genes + -genes % GENES))


def empty_blocks(genes: int, slots: int) -> Floats:
    """`new_blocks` for a kernel that fills every slot."""
    size = -(-genes // GENES) * slots * GENES
    room = np.empty(size + _CACHE_LINE)
    start = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[start : start + size].reshape(-1, slots, GENES)


def _fill_blocks(values: Any) -> Any:
    """Repeat the last gene up to a whole block, and for one block more."""
    return np.concatenate([values, values[-1:].repeat(-len(values) % GENES + GENES)])


def to_blocks(*slots: Floats) -> Floats:
    """Arrays over genes, as the slots of blocks."""
    return rows_to_blocks(slots)


def rows_to_blocks(parts: Sequence[Floats]) -> Floats:
    """`to_blocks` for the rows of arrays (genes) or (slots, genes). The last gene fills up."""
    parts = [part[None] if part.ndim == 1 else part for part in parts]
    whole, left = divmod(parts[0].shape[1], GENES)
    blocks, first = np.empty((whole + (left > 0), sum(map(len, parts)), GENES)), 0
    for part in parts:
        own, first = blocks[:, first : first + len(part)], first + len(part)
        own[:whole] = part[:, : whole * GENES].reshape(len(part), whole, GENES).swapaxes(0, 1)
        own[whole:, :, :left], own[whole:, :, left:] = part[:, whole * GENES :], part[:, -1:]
    return blocks


def pick_genes(blocks: Floats, genes: Integers) -> Floats:
    """Some genes' lanes, as blocks."""
    block, lane = np.divmod(_fill_blocks(genes)[:-GENES].reshape(-1, GENES), GENES)
    if (block == block[:, :1]).all() and (lane == np.arange(GENES)).all():
        return np.asarray(blocks[block[:, 0]])
    return np.ascontiguousarray(blocks[block, :, lane].swapaxes(1, 2))


def from_blocks(blocks: Floats, genes: int) -> Floats:
    """Shape (slots, genes)."""
    return blocks.transpose(1, 0, 2).reshape(blocks.shape[1], len(blocks) * GENES)[:, :genes]


def _describe(groups: Groups, factors: Floats, leading: int) -> dict[str, Any]:
    """The fields of a `Block` that tell of the design."""
    (n_groups, dense), rows = groups.design.shape, groups.rows
    cells = groups.cells(leading) if 0 < leading < groups.width else None
    products, own = np.zeros((n_groups, 0)), np.arange(n_groups)
    if n_groups * dense * dense < 2 * _MOST_PRODUCTS:
        first, second = np.nonzero(np.arange(dense)[:, None] >= np.arange(dense))
        products = groups.design[:, first] * groups.design[:, second]
    spare = np.zeros(OVERRUN)
    return {
        "n": len(groups.order),
        "groups": n_groups,
        "width": groups.width,
        "absorbed": groups.absorbed,
        "levels": groups.absorbed or None,
        "dense": dense,
        "order": groups.order,
        "bounds": groups.bounds,
        "factors": np.concatenate([factors[groups.order], spare]),
        "design": np.concatenate([rows.ravel(), spare]),
        "stride": rows.shape[1],
        "products": np.concatenate([products.ravel(), spare]),
        "n_products": products.shape[1],
        "one_way": -1 if cells is None else leading,
        "cells": np.concatenate([own if cells is None else cells, own]),
    }


def allocate(slots: dict[str, int]) -> dict[str, Any]:
    """The address of each array of slots, and the `work` that holds them all."""
    *starts, size = itertools.accumulate(slots.values(), initial=0)
    work = padded_zeros(1, size * GENES)[0]
    base, stride = work.ctypes.data, GENES * work.itemsize
    return {"work": work} | {
        name: base + stride * at for name, at in zip(slots, starts, strict=True)
    }


def share_blocks(
    task: Callable[[slice], object], blocks: range, work: int, workers: Workers
) -> None:
    """Run `task` over spans of blocks, each gene of which takes `work`."""
    fair = max(len(blocks) // (4 * workers.count), _WORK_WORTH_A_THREAD // (GENES * work))
    step = max(min(_WORK_PER_TASK // (GENES * work), fair if workers.count > 1 else len(blocks)), 1)

    def run(span: slice) -> None:
        check_interrupt()
        task(span)

    workers.map(run, [slice(i, min(i + step, blocks.stop)) for i in blocks[::step]])


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a table, each with its row of `exposure` and perhaps a sample left out."""

    table: Table
    exposure: Floats
    rows: Integers
    exposure_rows: Integers
    totals: Floats
    factors: Floats  # of the dispersion, by sample
    omitted: Integers | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def twins(self) -> Twins:
        if len(self.exposure) > 1:
            return NO_TWINS
        return find_twins(self.table, self.rows, self.totals, self.omitted)

    @property
    def log_means(self) -> Floats:
        return np.log(np.maximum(self.totals, 0.5) / self.table.shape[1])

    def subset(self, which: Any) -> "Batch":
        return replace(
            self,
            rows=self.rows[which],
            exposure_rows=self.exposure_rows[which],
            totals=self.totals[which],
            omitted=None if self.omitted is None else self.omitted[which],
        )

    def exposures(self) -> Floats:
        """Shape (1 or genes, samples)."""
        return self.exposure if len(self.exposure) == 1 else self.exposure[self.exposure_rows]

    def without(self, samples: Integers) -> "Batch":
        """The same genes, each without one sample."""
        spans = self.table.spans(len(self), self.table.shape[1])
        dropped = [
            np.take_along_axis(self.table.take(self.rows[span]), samples[span, None], 1)[:, 0]
            for span in spans
        ]
        return replace(self, omitted=samples, totals=self.totals - np.concatenate(dropped))

    def run(
        self,
        kernel: Any,
        groups: Groups,
        options: Sequence[Any],
        arrays: Sequence[Floats],
        workers: GeneWorkers,
        *,
        leading: int = 0,
        extra: int = 0,
    ) -> None:
        """Call kernel(block, *options, *arrays), with the same blocks of each of `arrays`.

        The kernel may also fit the `leading` columns alone, and gets `extra` slots. An option that
        is a function is called with each thread's `Block`.
        """
        n, (n_groups, p) = len(groups.order), groups.design.shape
        rows = _fill_blocks(self.rows)
        unused, n_blocks = np.full(len(rows), -1), len(rows) // GENES - 1
        fields = _describe(groups, self.factors, leading) | {
            "counts": self.table.values,
            "rows": rows,
            "exposures": self.exposure,
            "exposure_rows": _fill_blocks(self.exposure_rows) if len(self.exposure) > 1 else unused,
            "omitted": unused if self.omitted is None else _fill_blocks(self.omitted),
        }
        slots = work_slots(n, n_groups, p, groups.absorbed, extra)
        effort = 30 * n + (n_groups + p) * p * p + 300
        by_thread: dict[int, tuple[Callable[..., object], Integers, Floats]] = {}

        def prepare() -> tuple[Callable[..., object], Integers, Floats]:
            first, stop = np.zeros(1, np.int64), np.zeros(1)
            block = Block(**fields, **allocate(slots), first=first, stop=stop)
            given = [option(block) if callable(option) else option for option in options]
            return partial(kernel, block, *given), first, stop

        def task(blocks: slice) -> None:
            if (thread := threading.get_ident()) not in by_thread:
                by_thread[thread] = prepare()
            call, first, stop = by_thread[thread]
            first[0], stop[0] = blocks.start, 0.0
            own = [array[blocks] for array in arrays]
            if GENES * effort > _WORK_PER_TASK:
                call(*(array[:0] for array in own))  # Compile where Ctrl-C can reach.
                run_stoppably(partial(call, *own), stop)
            else:
                call(*own)
            advance(min(blocks.stop * GENES, len(self)) - blocks.start * GENES)

        step = max(_MOST_DENSE_VALUES // (GENES * n), 1) if self.table.is_sparse else n_blocks
        with workers.bar(len(self), brief=len(rows) * effort < 2 * _WORK_PER_TASK) as advance:
            for first in range(0, n_blocks, step):
                blocks = range(first, min(first + step, n_blocks))
                if self.table.is_sparse:
                    genes, fields["counts"] = slice(blocks.start * GENES, blocks.stop * GENES), None
                    by_thread.clear()
                    fields["counts"] = self.table.take(rows[genes])
                    rows[genes] = np.arange(len(fields["counts"]))
                share_blocks(task, blocks, effort, workers)
