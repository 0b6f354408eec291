"""Tests between covariance structures, on shuffled real data and on errors that are not normal.

Shuffling each subject's measurements among its visits makes compound symmetry true, and leaves the
real tails. With random signs they are uncorrelated, and serve as an AR(1)'s innovations. Arms are
given at random. Every run has its own 99 replicates.
"""

import functools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import wilks
from benchmarks.calibration.real.sources import REPEATED, ask_peer, repeated
from benchmarks.peers.harness import print_header, print_row
from wilks import covariance

N_RUNS, N_PEER_RUNS = 1_000, 200
CS = {"structure": "cs"}
TESTS = {
    "cs v unstructured": (CS, {"structure": "unstructured"}),
    "cs v csh": (CS, {"structure": "csh"}),
    "cs v toeplitzh": (CS, {"structure": "toeplitzh"}),
    "ar1 v arh1": ({"structure": "ar1"}, {"structure": "arh1"}),
    "random slope": ({"random": "~ 1"}, {"random": "~ t"}),
    "cs by arm": (CS, CS | {"group": "arm"}),
}
LAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t, 5 df": lambda rng, size: rng.standard_t(5, size),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "lognormal": lambda rng, size: rng.lognormal(size=size) - np.exp(0.5),
    "contaminated": lambda rng, size: rng.normal(size=size) * (1 + 4 * (rng.random(size) < 0.05)),
}
# Subjects, visits, and the share that drop out.
SIZES = (18, 6, 0.0), (100, 4, 0.3), (1_000, 4, 0.3)
WITH_DROPOUT = "Milk", "ChickWeight", "Sitka"
# For each test, the size of the effect with 18 x 10 and with 100 x 4.
EFFECTS = {
    "cs v unstructured": (1.0, 0.7),
    "cs v csh": (0.33, 0.14),
    "ar1 v arh1": (0.4, 0.15),
    "random slope": (0.9, 0.55),
    "cs by arm": (0.35, 0.25),
}
PEERS = {"nlme": "cs v unstructured", "mmrm": "cs v unstructured", "lme4": "random slope"}


def draw(rng, source, test, n, m, effect):
    serial = test == "ar1 v arh1"
    if source in REPEATED:
        y = rng.permutation(rng.permuted(repeated(source), axis=1))
        y = y * rng.choice([-1, 1], y.shape) if serial else y
    else:
        y = LAWS[source](rng, (n, m)) + (0 if serial else LAWS[source](rng, (n, 1)))
    if serial:
        y = y @ np.linalg.cholesky(0.6 ** np.abs(np.subtract.outer(range(m), range(m)))).T
    if test in ("cs v unstructured", "random slope"):
        return y + effect * rng.normal(size=(n, 1)) * np.linspace(-1, 1, m)
    along = np.arange(n)[:, None] % 2 if test == "cs by arm" else np.linspace(-1, 1, m)
    return y * np.exp(effect * along)


def table(index, source, test, n, m, dropout, effect=0.0):
    y = draw(
        np.random.default_rng([index, n, m, *(source + test).encode()]), source, test, n, m, effect
    )
    # The rows are in random order, so the same ones can always drop out.
    last = np.where(np.arange(n) < dropout * n, 1 + np.arange(n) % (m - 1), m)
    y[np.arange(m) >= last[:, None]] = np.nan
    subject, visit = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"id": subject, "t": visit, "arm": subject % 2, "y": y.ravel()})


@functools.cache
def templates(test, *shape):
    data = table(0, "normal", test, *shape)
    return [covariance.fit("y ~ C(t)", data, subject="id", time="t", **o) for o in TESTS[test]]


def run(cell, references, index):
    y = table(index, *cell)["y"]
    try:
        fits = [template.refit(y) for template in templates(*cell[1:5])]
    except ValueError:  # The likelihood has no maximum, which rejects nothing.
        return [1.0] * len(references)
    # Five hits settle that p is above 0.05, so stopping there changes no rejection.
    options = {"n_boot": 99, "stop_early": 5, "rng": index, "n_jobs": 1}
    tests = [wilks.lrt(*fits, reference=reference, **options) for reference in references]
    return [1.0 if test.n_hits >= 5 else test.pvalue for test in tests]


def pvalues(pool, cell, references=("auto",), runs=N_RUNS):
    return np.array(
        list(pool.map(functools.partial(run, cell, references), range(runs), chunksize=50))
    ).T


def percent(p, level=0.05):
    return f"{100 * np.mean(p <= level):.1f}"


def real_cell(name, test):
    return name, test, *repeated(name).shape, 0.3 * (name in WITH_DROPOUT)


def beside_peers(pool):
    columns = [f"{peer}, {test}" for peer, test in PEERS.items()]
    print_header(
        "Shuffled", *columns, *(f"normal theory, {t}" for t in dict.fromkeys(PEERS.values()))
    )
    for name in "Orthodont", "ChickWeight", "Sitka", "epil":
        cells = []
        for peer, test in PEERS.items():
            runs = [table(i, *real_cell(name, test)).assign(run=i) for i in range(N_PEER_RUNS)]
            variable = "MMRM_RSCRIPT" if peer == "mmrm" else None
            found = ask_peer("structures.R", pd.concat(runs), peer, variable=variable)
            cells.append("" if found is None else percent(found["pvalue"]))
        for test in dict.fromkeys(PEERS.values()):
            cells.append(percent(pvalues(pool, real_cell(name, test), ["normal"], N_PEER_RUNS)[0]))
        print_row(name, *cells)


def size(pool):
    print_header("Rejected at 5% (at 1%)", "Subjects x visits", *TESTS)
    designs = [real_cell(name, None) for name in REPEATED]
    for source, _, n, m, dropout in designs + [(law, None, *s) for law in LAWS for s in SIZES]:
        found = [pvalues(pool, (source, test, n, m, dropout))[0] for test in TESTS]
        shape = f"{n:,} x {m}" + (", dropout" if dropout else "")
        print_row(source, shape, *(f"{percent(p)} ({percent(p, 0.01)})" for p in found))


def power(pool):
    print_header("Power, normal errors", "18 x 10", "normal theory", "100 x 4", "normal theory")
    for test, effects in EFFECTS.items():
        cells = [
            ("normal", test, *s, 0.0, e) for s, e in zip([(18, 10), (100, 4)], effects, strict=True)
        ]
        print_row(test, *(percent(p) for c in cells for p in pvalues(pool, c, ["auto", "normal"])))


def main():
    with ProcessPoolExecutor() as pool:
        beside_peers(pool)
        size(pool)
        power(pool)
