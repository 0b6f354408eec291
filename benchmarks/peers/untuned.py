"""The bootstrap beside mclust's, on real data of many shapes and under every covariance model.

    python -m benchmarks.peers.untuned [fresh | tuning]

Profile on the tuning set, and publish the fresh one; replace a fresh set that has guided a change.
The data come from the R packages that `CASES` names. Set MCLUST_RSCRIPT if another Rscript than
the one with those packages has mclust.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import pandas as pd

from benchmarks.calibration.real.sources import name_of
from benchmarks.peers.harness import print_header, print_row, run_peer
from wilks import mixture

N_BOOT, FEW, ROUNDS = 999, 19, 3
# The data as R code, the covariance model, and the null's number of components.
CASES = {
    "tuning": [
        ("quakes['mag']", "V", 1),
        ("quakes['depth']", "V", 2),
        ("MASS::SP500", "V", 2),
        ("precip", "E", 1),
        ("MASS::synth.tr[1:2]", "EII", 2),
        ("volcano[, 1:30]", "VII", 2),
        ("MASS::gilgais", "EEI", 2),
        ("MASS::Pima.te[c(2:6)]", "VEI", 1),
        ("boot::urine[2:7]", "EVI", 1),
        ("quakes[1:3]", "VVI", 2),
        ("MASS::crabs[4:8]", "VVI", 1),
        ("MASS::Boston[c(1, 3, 5:8, 10:14)]", "EEE", 1),
        ("airquality[1:4]", "VEE", 1),
        ("MASS::geyser", "EVE", 2),
        ("Seatbelts[, 2:6]", "VVE", 1),
        ("MASS::fgl[1:7]", "EEV", 1),
        ("MASS::Melanoma[c(1, 4, 6)]", "VEV", 2),
        ("MASS::GAGurine", "EVV", 2),
        ("diff(log(EuStockMarkets))", "VVV", 2),
    ],
    "fresh": [
        ("mlmRev::Exam['standLRT']", "V", 1),
        ("log(robustbase::condroz['Ca'])", "V", 2),
        ("lattice::singer['height']", "E", 1),
        ("mlmRev::Hsb82['ses']", "E", 2),
        ("cluster::xclara", "EII", 3),
        ("get(data(Sonar, package = 'mlbench'))[11:40]", "VII", 1),
        ("carData::Baumann[2:6]", "EEI", 1),
        ("log(robustbase::ambientNOxCH[2:14])", "VEI", 2),
        ("carData::Wong[c('age', 'piq', 'viq')]", "EVI", 1),
        ("robustbase::radarImage[3:5]", "VVI", 2),
        ("robustbase::milk", "EEE", 1),
        ("carData::Ginzberg[4:6]", "VEE", 1),
        ("mlmRev::Gcsemv[4:5]", "EVE", 1),
        ("carData::Salaries[c(3, 6)]", "VVE", 2),
        ("carData::Prestige[1:4]", "EEV", 1),
        ("log(carData::UN[c(3:5, 7)])", "VEV", 2),
        ("log(carData::Wells[2:3])", "EVV", 1),
        ("log(survival::pbc[c('bili', 'chol', 'albumin', 'copper', 'ast')])", "VVV", 2),
    ],
}


def write_data(cases, folder):
    """One CSV file of complete rows for each case."""
    code = [
        f"write.csv(na.omit(data.frame(unclass({source}))), '{i}.csv', row.names = FALSE)"
        for i, (source, _, _) in enumerate(cases)
    ]
    subprocess.run(["Rscript", "-"], input="\n".join(code), text=True, cwd=folder, check=True)
    return [Path(folder, f"{i}.csv") for i in range(len(cases))]


def our_seconds(table, model, k):
    """The CPU time of a whole test, projected from about a second's replicates if it is longer."""

    def cpu(n_boot):
        began = time.process_time()
        mixture.lrt(table, k, covariance=model, n_boot=n_boot, rng=0, n_jobs=1)
        return time.process_time() - began

    cpu(FEW)  # This one compiles.
    short = cpu(FEW)
    many = min(max(int(1.5 * FEW / short), 5 * FEW), N_BOOT)
    return short + (cpu(many) - short) * (N_BOOT - FEW) / (many - FEW)


def their_seconds(path, model, k):
    arguments = path, "pace", model, k, N_BOOT
    peer = run_peer("mclust.R", *arguments, variable="MCLUST_RSCRIPT", repeats=1)
    return peer and peer["seconds"]


def main(which="fresh"):
    print_header("Data", "Rows", "Columns", "Test", "wilks, replicates/s", "mclust", "Ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        paths = write_data(CASES[which], folder)
        for path, (source, model, k) in zip(paths, CASES[which], strict=True):
            table = pd.read_csv(path)
            # In turns, so that a slow spell of the machine meets both.
            turns = [
                (our_seconds(table, model, k), their_seconds(path, model, k)) for _ in range(ROUNDS)
            ]
            if turns[0][1]:
                ours, theirs = map(median, zip(*turns, strict=True))
                ratios.append(theirs / ours)
                rates = round(N_BOOT / ours), round(N_BOOT / theirs)
                name = name_of(source)
                print_row(name, *table.shape, f"{model}, {k} v {k + 1}", *rates, ratios[-1])
    if ratios:
        print_row("Geometric mean", *[""] * 5, geometric_mean(ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
