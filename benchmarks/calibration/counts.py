"""Size, false discovery rate and power of the per-gene test, beside edgeR and DESeq2.

    python -m benchmarks.calibration.counts [size] [few] [yeast] [discoveries] [--alone]

--alone leaves out the peers. `yeast` needs the reference data beside the checkout.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.counts import peer_pvalues
from benchmarks.peers.harness import print_header, print_row
from wilks import DataWarning, counts
from wilks.inference.batches.multiplicity import adjust

LEVELS = np.array([0.05, 0.01, 0.001])
N_TESTS = 400_000
YEAST = Path(__file__).parents[3] / "shared" / "reference" / "counts"
# name: options of counts.simulate
NULLS = {
    "3 v 3": {},
    "6 v 6": {"groups": (6, 6)},
    "paired, 4 v 4": {"groups": (4, 4)},
    "three groups of 3": {"groups": (3, 3, 3)},
    "2 v 10": {"groups": (2, 10)},
    "100 v 100": {"groups": (100, 100)},
    "Poisson, 3 v 3": {"dispersion": 0},
    "200 genes, 3 v 3": {"n_genes": 200},
    "60 genes, 3 v 3": {"n_genes": 60},
    "2 v 2": {"groups": (2, 2)},
    "paired, 20 v 20, most pairs empty": {"groups": (20, 20)},
}


def experiment(name, options, rng):
    """Counts, sheet, truth, and the two formulas."""
    y, sheet, truth = counts.simulate(**{"n_genes": 20_000, "changed": 0} | options, rng=rng)
    if not name.startswith("paired"):
        return y, sheet, truth, {"full": "~ condition", "reduced": "~ 1"}
    pairs = len(sheet) // 2
    sheet["pair"] = [f"p{pair}" for pair in range(pairs)] * 2
    levels = rng.lognormal(0, 0.5, (len(y), pairs))
    if name.endswith("empty"):
        levels *= rng.random(levels.shape) < 0.3
    means = truth[["mean"]].to_numpy() * np.tile(levels, 2)
    means *= sheet["size_factor"].to_numpy()
    size = 1 / truth[["dispersion"]].to_numpy()
    y[:] = rng.negative_binomial(size, size / (size + means))
    return y, sheet, truth, {"full": "~ pair + condition", "reduced": "~ pair"}


def inflation(pvalues):
    pvalues = pvalues[~np.isnan(pvalues)]
    return ", ".join(f"{ratio:.2f}" for ratio in (pvalues[:, None] < LEVELS).mean(axis=0) / LEVELS)


def size(peers):
    print_header("Null", "wilks", "Mean under 10", "Wald", *peers)
    for name, options in NULLS.items():
        rng, columns = np.random.default_rng(list(NULLS).index(name)), []
        while sum(len(part) for part in columns) < N_TESTS:
            y, sheet, _, formulas = experiment(name, options, rng)
            test = counts.lrt(y, sheet, **formulas)
            part = test.to_frame()[["mean", "pvalue"]]
            part = part.assign(wald=test.alternative.wald("condition").pvalue)
            # The peers are slow, and err by far more than the noise of a few experiments.
            for peer in peers if len(columns) < 3 and len(y) > 200 else ():
                part[peer] = peer_pvalues(peer, y, sheet, **formulas)
            columns.append(part)
        pooled = pd.concat(columns)
        high, low = pooled[pooled["mean"] >= 10], pooled[pooled["mean"] < 10]
        cells = [high["pvalue"], low["pvalue"], high["wald"], *(high.get(peer) for peer in peers)]
        print_row(name, *("" if cell is None else inflation(cell.to_numpy()) for cell in cells))


def few(_):
    """Genes that are too few to share are tested one by one, so one large table stands for many."""
    print_header("Each gene alone", "wilks", "Mean under 10", "Chi-square")
    for groups, dispersion in [((3, 3), None), ((3, 3), 0), ((2, 2), None), ((2, 10), None)]:
        y, sheet, _ = counts.simulate(200_000, groups, changed=0, dispersion=dispersion, rng=1)
        options = {"full": "~ condition", "reduced": "~ 1", "dispersion": "cox-reid"}
        options["size_factors"] = sheet["size_factor"]
        frame = counts.lrt(y, sheet, n_boot=1_999, rng=0, **options).to_frame()
        naive = counts.lrt(y, sheet, reference="chi2", **options).pvalue
        high, pvalues = frame["mean"] >= 10, frame["pvalue"].to_numpy() - 1e-9
        cells = map(inflation, [pvalues[high], pvalues[~high], naive[high]])
        print_row(f"{groups[0]} v {groups[1]}{', Poisson' * (dispersion == 0)}", *cells)


def yeast(peers):
    y = pd.read_csv(YEAST / "yeast_counts.csv.gz", index_col=0)
    sheet = pd.read_csv(YEAST / "yeast_samples.csv", index_col=0)
    clean = sheet.query("quality == 'clean' and condition == 'wt'").index
    rng, formulas = np.random.default_rng(0), {"full": "~ half", "reduced": "~ 1"}
    found = {name: [] for name in ["wilks", *peers]}
    for index in range(500):
        split = pd.DataFrame({"half": list("aaabbb")}, rng.choice(clean, 6, replace=False))
        found["wilks"].append((counts.lrt(y[split.index], split, **formulas).padj <= 0.05).any())
        for peer in peers if index < 30 else ():
            pvalues = peer_pvalues(peer, y[split.index], split, **formulas)
            found[peer].append((adjust(pvalues) <= 0.05).any())
    print_header("Splits of wild-type yeast", "With any discovery", "Splits")
    for name, results in found.items():
        print_row(name, f"{np.mean(results):.1%}", len(results))


def discoveries(peers):
    peers = [peer for peer in peers if peer == "edger_robust"]
    print_header(
        "A tenth changed", "Realised FDR", "True discoveries", "edgeR's FDR", "Ours over edgeR's"
    )
    for n, change in (3, 1.5), (3, 1.0), (6, 1.0), (12, 0.6):
        rng, tallies = np.random.default_rng(n), {name: [] for name in ["wilks", *peers]}
        for _ in range(10):
            options = {"groups": (n, n), "changed": 0.1, "log2_fold_change": change}
            y, sheet, truth, formulas = experiment("", options, rng)
            real = truth["log2_fold_change"].to_numpy() != 0
            adjusted = {"wilks": counts.lrt(y, sheet, **formulas).padj}
            adjusted |= {peer: adjust(peer_pvalues(peer, y, sheet, **formulas)) for peer in peers}
            for name, padj in adjusted.items():
                tallies[name].append([(padj[~real] <= 0.05).sum(), (padj[real] <= 0.05).sum()])
        (false, true), *others = (np.mean(rows, axis=0) for rows in tallies.values())
        cells = [cell for f, t in others for cell in (f"{f / (f + t):.1%}", f"{true / t:.2f}")]
        print_row(
            f"{n} v {n}, log2 change {change}", f"{false / (false + true):.1%}", round(true), *cells
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    wanted = set(sys.argv[1:]) - {"--alone"}
    for study in size, few, yeast, discoveries:
        if study.__name__ in wanted or not wanted:
            study([] if "--alone" in sys.argv else ["edger", "edger_robust", "deseq2"])
