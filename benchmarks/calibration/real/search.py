"""The mixture search against far longer ones, selection on tiny tables, and mixed columns' size.

    python -m benchmarks.calibration.real search

The best known fit is the highest of the default and of three searches with 300 starts each.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.calibration.real.sources import from_r
from benchmarks.peers.harness import print_header, print_row
from wilks import mixture

N_SETS, N_TESTS = 20, 400
# Rows, items, levels, true classes, fitted classes.
CLASSES = [
    (500, 10, 3, 2, 3),
    (500, 8, 2, 2, 4),
    (1_000, 10, 3, 3, 4),
    (1_000, 10, 3, 3, 5),
    (300, 20, 2, 3, 5),
    (600, 12, 4, 3, 6),
]
# name: (an R expression, its measurements, its items)
MIXED = {
    "birthwt": ("MASS::birthwt", "age lwt bwt", "race smoke ht ui"),
    "survey": ("MASS::survey", "Wr.Hnd NW.Hnd Pulse Height", "Sex Fold Clap Exer Smoke"),
    "Cars93": ("MASS::Cars93", "Price Horsepower Weight Length", "Type AirBags DriveTrain Origin"),
    "pbc": ("survival::pbc", "age bili albumin protime", "sex ascites hepato spiders stage"),
}
CRITERIA = "bic", "icl", "aic", "aicc", "sabic"


def answers(n, d, levels, k, seed):
    rng = np.random.default_rng([n, d, levels, k, seed])
    chances = rng.dirichlet(np.ones(levels), (k, d)).cumsum(axis=2)
    classes = rng.choice(k, n, p=rng.dirichlet(np.full(k, 5)))
    return (rng.random((n, d, 1)) > chances[classes]).sum(axis=2)


def mixed(name):
    """The complete rows, and each column's family."""
    expression, measured, items = MIXED[name]
    family = dict.fromkeys(measured.split(), "normal") | dict.fromkeys(items.split(), "categorical")
    return from_r(expression)[list(family)].dropna(), family


def shortfall(x, k, **options):
    """How far the default is below the best known fit, and whether it voices doubt."""
    usual = mixture.fit(x, k, **options)
    others = (mixture.fit(x, k, n_starts=300, rng=seed, **options) for seed in (1, 2, 3))
    best = max(fit.loglik for fit in (usual, *others))
    return best - usual.loglik, any("Only one" in note for note in usual.notes)


def print_shortfalls(name, results):
    gaps, doubted = map(np.array, zip(*results, strict=True))
    shares = (f"{doubted[own].sum()} of {own.sum()}" for own in (gaps < 1, gaps >= 1))
    print_row(name, f"{np.mean(gaps < 1):.0%}", gaps.max(), *shares)


def searches():
    print_header("Model", "Within 1", "Worst", "Doubted when within 1", "Doubted otherwise")
    for *design, k in CLASSES:
        sets = (answers(*design, seed) for seed in range(N_SETS))
        name = "{} x {} items of {} levels, {} classes".format(*design) + f" as {k}"
        print_shortfalls(name, [shortfall(x, k, family="categorical") for x in sets])
    for name in MIXED:
        x, family = mixed(name)
        cells = [(k, model) for k in range(2, 6) for model in ("EEI", "VVI", "VVV")]
        print_shortfalls(name, [shortfall(x, k, family=family, covariance=m) for k, m in cells])
    income = from_r("get(data(income, package = 'kernlab'))")
    print_shortfalls("income", [shortfall(income, 6, family="categorical", missing="ignore")])
    digits = load_digits().data
    digits = digits[:, digits.std(axis=0) > 0]
    for model in "EII", "EEI", "VVI":
        print_shortfalls(f"digits, {model}", [shortfall(digits, 10, covariance=model)])
    print_shortfalls("digits, binary", [shortfall(digits > 7, 10, family="bernoulli")])


def selections():
    print_header("Noise: one group chosen", *CRITERIA)
    for shape in (20, 10), (15, 5), (30, 20), (50, 10), (12, 2):
        sets = [np.random.default_rng(seed).normal(size=shape) for seed in range(N_SETS)]
        chosen = ([mixture.select(x, by=by).best.k == 1 for x in sets] for by in CRITERIA)
        print_row("{} x {}".format(*shape), *(f"{np.mean(own):.0%}" for own in chosen))


def null_table(items, n_measured, k, rng):
    """Normal measurements beside real items, which are shuffled within each of k classes."""
    classes = np.arange(len(items)) * k // len(items)
    table = pd.DataFrame({f"x{c}": rng.normal(2.0 * classes) for c in range(n_measured)})
    for name, column in items.items():
        table[name] = column.to_numpy()[np.lexsort([rng.random(len(items)), classes])]
    return table, {name: "categorical" if name in items else "normal" for name in table}


def rejection_rate(items, k, model, n_tests):
    pvalues = []
    for seed in range(n_tests):
        x, family = null_table(items, 3, k, np.random.default_rng(seed))
        options = {"n_boot": 39, "stop_early": 2, "rng": seed, "n_jobs": 1}
        pvalues.append(mixture.lrt(x, k, family=family, covariance=model, **options).pvalue)
    return np.mean(np.array(pvalues) <= 0.05)


def sizes():
    print_header("Mixed columns, rejected at 5%", "1 v 2", "2 v 3")
    items = mixed("survey")[0].sort_values("Height")[["Sex", "Fold", "Clap", "Exer"]]
    for model in "EEI", "VVI", "VVV":
        print_row(model, *(f"{rejection_rate(items, k, model, N_TESTS):.1%}" for k in (1, 2)))


def main():
    searches()
    selections()
    sizes()
