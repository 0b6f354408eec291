"""Per-gene tests of random labels on real counts, and of changes planted by binomial thinning."""

import functools
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.calibration.real.sources import REFERENCE, ask_peer
from benchmarks.peers.harness import print_header, print_row
from wilks import DataWarning, counts

N_SPLITS, N_TEXTBOOK_SPLITS, N_PEER_SPLITS, N_PLANTED = 200, 50, 30, 40
CHANGED = 0.1
# The share of reads that thinning keeps. Microbes vary so much that a halving is never found.
KEPT = {"Kostic": 1 / 32, "Kostic's pairs": 1 / 32, "pig cells": 1 / 4}
PEERS = {"edgeR": "genes.R", "DESeq2": "genes.R", "edgepython": "genes_edgepython.py"}


class Cell(NamedTuple):
    source: str
    first: int
    second: int
    blocks: str = ""  # "batch", "pairs" or nothing

    def __str__(self):
        return ", ".join(filter(None, [self.source, f"{self.first} v {self.second}", self.blocks]))


SIZES = [(10, 10), (30, 30), (3, 30), (5, 60)]
CELLS = [
    Cell("Pickrell", 3, 3),
    Cell("Pickrell", 5, 5),
    *(Cell("Pickrell", *size, blocks) for blocks in ("", "batch") for size in SIZES),
    *(Cell("Pickrell", n, n, "pairs") for n in (10, 20)),
    *(Cell("Kostic", *size, blocks) for blocks in ("", "batch") for size in [*SIZES, (10, 70)]),
    *(Cell("Kostic's pairs", n, n, "pairs") for n in (10, 30)),
    *(Cell("yeast", *size) for size in [(3, 3), (10, 10), (3, 30)]),
    *(Cell("pig cells", *size) for size in [(30, 30), (10, 70)]),
]
BESIDE_PEERS = [Cell("Pickrell", 3, 3), Cell("Pickrell", 5, 60), Cell("Kostic", 10, 70)]


@functools.cache
def load(source):
    """Genes by samples that have no reason to differ. Kostic's pairs are side by side."""
    name = source.lower().split()[0].removesuffix("'s")
    y, sheet = (
        pd.read_csv(REFERENCE / "counts" / f"{name}_{part}", index_col=0)
        for part in ("counts.csv.gz", "samples.csv")
    )
    if source == "Kostic":
        sheet = sheet.query("diagnosis == 'Healthy'")
    elif source == "Kostic's pairs":
        sheet = sheet.dropna().drop_duplicates().sort_values("subject")
        sheet = sheet[sheet.duplicated("subject", keep=False)]
    elif source == "yeast":
        sheet = sheet.query("quality == 'clean' and condition == 'wt'")
    elif source == "pig cells":
        sheet = max((cells for _, cells in sheet.groupby(["pig", "celltype"])), key=len)
    return y[sheet.index].to_numpy()


def sheet_of(cell):
    places = np.append(np.arange(cell.first), np.arange(cell.second))
    blocks = {"": 0 * places, "batch": places % 2, "pairs": places}[cell.blocks]
    groups = ["a"] * cell.first + ["b"] * cell.second
    return pd.DataFrame({"group": groups, "block": [f"k{block}" for block in blocks]})


def split(cell, index, planted=False):
    """Counts for `sheet_of(cell)`, and which genes truly differ between its groups."""
    rng = np.random.default_rng([index, planted, *str(cell).encode()])
    y, sheet = load(cell.source), sheet_of(cell)
    if cell.source == "Kostic's pairs":
        pairs = rng.permutation(np.arange(y.shape[1]).reshape(-1, 2))[: cell.first]
        y = y[:, rng.permuted(pairs, axis=1).T.ravel()]
    else:
        y = y[:, rng.permutation(y.shape[1])[: len(sheet)]]

    def thin(share, side, kept):
        genes = rng.random(len(y)) < share
        lowered = (rng.random((genes.sum(), 1)) < 0.5) == side.to_numpy()
        y[genes] = rng.binomial(y[genes], np.where(lowered, kept, 1.0))
        return genes

    if cell.blocks == "batch":
        thin(0.3, sheet["block"] == "k0", 0.5)
    return y, thin(CHANGED * planted, sheet["group"] == "a", KEPT.get(cell.source, 0.5))


def tally(pvalue, padj, changed):
    """False and true discoveries, and the share of adjusted genes below 0.001, over 0.001."""
    found = np.asarray(padj <= 0.05)
    tail = 1000 * np.mean(pvalue[~np.isnan(padj)] < 0.001)
    return np.sum(found & ~changed), np.sum(found & changed), tail


def run(cell, reference, planted, index):
    y, changed = split(cell, index, planted)
    reduced = "~ block" if cell.blocks else "~ 1"
    designs = {"full": f"{reduced} + group", "reduced": reduced}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        test = counts.lrt(y.T, sheet_of(cell), **designs, reference=reference, n_jobs=1)
    return tally(test.pvalue, test.padj, changed)


def ours(pool, cell, reference, planted, splits):
    return np.array(list(pool.map(functools.partial(run, cell, reference, planted), range(splits))))


def theirs(peer, cell, planted, splits):
    tables, changed = zip(*(split(cell, index, planted) for index in range(splits)), strict=True)
    stack = pd.concat(pd.DataFrame(y).assign(run=index) for index, y in enumerate(tables))
    labels = [",".join(column) for _, column in sheet_of(cell).items()]
    variable = "EDGEPYTHON_PYTHON" if peer == "edgepython" else None
    if (found := ask_peer(PEERS[peer], stack, peer, *labels, variable=variable)) is None:
        return None
    runs = found[["pvalue", "padj"]].to_numpy().reshape(splits, -1, 2)
    return np.array([tally(*each.T, real) for each, real in zip(runs, changed, strict=True)])


def size_of(tallies):
    if tallies is None:
        return ""
    return f"{np.mean(tallies[:, 0] > 0):.1%} ({tallies[:, 2].mean():.2f})"


def power_of(tallies):
    if tallies is None:
        return ""
    false, true = tallies[:, :2].T
    return f"{true.mean():,.1f} ({np.mean(false / np.maximum(false + true, 1)):.1%})"


def beside_peers(pool):
    for title, planted, splits, show in [
        ("Splits with a discovery (tail)", False, N_PEER_SPLITS, size_of),
        ("True discoveries (FDR)", True, 3, power_of),
    ]:
        print_header(title, "wilks", *PEERS)
        for cell in BESIDE_PEERS:
            found = [theirs(peer, cell, planted, splits) for peer in PEERS]
            print_row(str(cell), *map(show, [ours(pool, cell, "auto", planted, splits), *found]))


def size_and_power(pool, cells=CELLS):
    columns = "Splits with a discovery (tail)", "Textbook", "True discoveries (FDR)", "Textbook"
    print_header("Random labels", *columns, "Kept")
    for cell in cells:
        splits = {"auto": N_SPLITS, "integrated": N_TEXTBOOK_SPLITS}
        null = [ours(pool, cell, reference, False, n) for reference, n in splits.items()]
        planted = [ours(pool, cell, reference, True, N_PLANTED) for reference in splits]
        kept = planted[0][:, 1].sum() / max(planted[1][:, 1].sum(), 1)
        print_row(str(cell), *map(size_of, null), *map(power_of, planted), f"{kept:.0%}")


def noisier_group():
    print_header("Dispersion 0.3 v 0.05, equal means", "Tail", "Textbook")
    for sizes in (10, 50), (3, 30), (50, 10), (3, 3):
        rng, tails = np.random.default_rng(sizes), []
        sheet = sheet_of(Cell("", *sizes))
        for _ in range(20):
            alpha = np.repeat([0.3, 0.05], sizes)[:, None] * rng.lognormal(0, 0.5, 5_000)
            y = rng.poisson(rng.gamma(1 / alpha, alpha * rng.lognormal(4.5, 1.3, 5_000)))
            options = [{"full": "~ group", "reference": name} for name in ("auto", "integrated")]
            tests = [counts.lrt(y, sheet, reduced="~ 1", **each) for each in options]
            tails.append([1000 * np.mean(test.pvalue < 0.001) for test in tests])
        print_row(f"{sizes[0]} v {sizes[1]}", *(f"{tail:.2f}" for tail in np.mean(tails, axis=0)))


def main():
    with ProcessPoolExecutor() as pool:
        beside_peers(pool)
        size_and_power(pool)
    noisier_group()
