"""Mixtures beside mclust, daal4py and scikit-learn.

    python -m benchmarks.peers.mixture

The real data come from R's mclust and datasets packages. Set DAAL4PY_PYTHON to the interpreter
of an environment that has daal4py.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.peers.harness import cold_and_warm, print_header, print_row, run_peer, seconds
from benchmarks.suite.memory import added_by
from wilks import mixture

R_DATA = {
    "galaxies": "MASS::galaxies / 1000",
    "acidity": "mclust::acidity",
    "faithful": "faithful",
    "iris": "iris[1:4]",
    "diabetes": "mclust::diabetes[-1]",
}
BOOTSTRAPS = [
    ("galaxies", "V", 1),
    ("acidity", "V", 2),
    ("faithful", "VVV", 2),
    ("iris", "VVV", 2),
    ("iris", "EEE", 2),
    ("simulated", "VVV", 3),
]


def simulated(n, d, k):
    rng = np.random.default_rng(0)
    return 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def write_data(folder):
    for name, source in R_DATA.items():
        code = f"write.csv({source}, '{name}.csv', row.names = FALSE)"
        subprocess.run(["Rscript", "-e", code], cwd=folder, check=True)
    pd.DataFrame(simulated(2_000, 5, 3)).to_csv(folder / "simulated.csv", index=False)


def bootstraps(folder):
    print_header("Test", "wilks, replicates/s", "mclust", "Ratio")
    ratios = []
    for name, model, k in BOOTSTRAPS:
        path, theirs_n = folder / f"{name}.csv", 60 if name == "simulated" else 999
        job = partial(mixture.lrt, pd.read_csv(path), k, covariance=model, rng=0, n_jobs=1)
        ours = 999 / seconds(job)
        if peer := run_peer("mclust.R", path, "bootstrap", model, k, theirs_n):
            theirs = theirs_n / peer["seconds"]
            ratios.append(ours / theirs)
            print_row(f"{name}, {model}, {k} v {k + 1}", round(ours), round(theirs), ratios[-1])
    if ratios:
        print_row("Geometric mean", "", "", geometric_mean(ratios))


def selections(folder):
    print_header("select", "wilks, ms", "mclustBIC", "Ratio", "Our BIC less theirs")
    for path in sorted(folder.glob("*.csv")):
        job = partial(mixture.select, pd.read_csv(path), n_jobs=1)
        ours = seconds(job)
        if peer := run_peer("mclust.R", path, "select", 9):
            times = [round(1e3 * ours), round(1e3 * peer["seconds"]), peer["seconds"] / ours]
            print_row(path.stem, *times, f"{job().best.bic - peer['bic']:.2f}")


def iterations():
    print_header("EM iteration (n, d, k)", "wilks, ns", "daal4py, ratio", "scikit-learn, ratio")
    for n, d, k in (500_000, 2, 3), (200_000, 5, 4), (200_000, 10, 8), (20_000, 50, 5):
        ours = run_peer("em.py", "wilks", n, d, k)["seconds"]
        peers = [
            run_peer("em.py", "daal4py", n, d, k, variable="DAAL4PY_PYTHON"),
            run_peer("em.py", "sklearn", n, d, k, repeats=1),
        ]
        ratios = [peer["seconds"] / ours if peer else "" for peer in peers]
        print_row(f"{n:,}, {d}, {k}", 1e9 * ours / (n * k), *ratios)


def scaling():
    print_header("Two threads", "Speed-up")
    small, large = simulated(300, 2, 2), simulated(10_000_000, 5, 4)
    for name, job in [
        ("bootstrap, 9,999 replicates", partial(mixture.lrt, small, 2, n_boot=9_999)),
        ("fit, 10 million rows, d = 5, k = 4", partial(mixture.fit, large, 4)),
        ("fit, 1 million rows, d = 5, k = 4", partial(mixture.fit, large[:1_000_000], 4)),
        ("fit, 1 million rows, d = 10, k = 8", partial(mixture.fit, simulated(10**6, 10, 8), 8)),
    ]:
        print_row(name, seconds(partial(job, n_jobs=1)) / seconds(partial(job, n_jobs=2)))


def footprint():
    cold_and_warm(
        "testing the galaxies",
        "from wilks import datasets, mixture; print(mixture.lrt(datasets.galaxies(), 1))",
    )
    print_header("10 million rows, k = 3", "Peak memory over the data's, the data included")
    for d in 1, 2:
        x = simulated(10_000_000, d, 3)
        print_row(f"d = {d}", 1 + 2**20 * added_by(mixture.fit, x, 3) / x.nbytes)


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        bootstraps(Path(folder))
        selections(Path(folder))
    iterations()
    scaling()
    footprint()


if __name__ == "__main__":
    main()
