"""Size of the F test of arm by visit, and of t tests beside a random slope.

Real subjects get arms at random, which makes the null true and keeps their covariance and tails.
Shares are of the runs whose likelihood has a maximum and whose test the data determine.
"""

import functools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from benchmarks.calibration.real.sources import REPEATED, ask_peer, repeated
from benchmarks.peers.harness import print_header, print_row
from wilks import covariance

N_RUNS, N_PEER_RUNS = 1_000, 200
METHODS = "kenward-roger", "satterthwaite"
SIZES = (12, 4), (16, 6), (24, 4), (40, 6), (100, 4)
MODELS = "unstructured", "cs", "ar1", "toeplitzh", "random slope"
DROPOUT = 0.3
# (subjects, visits, the slope's share of the intercept, the slope's own standard deviation)
SLOPES = (12, 5, 0.0, 0.0), (12, 5, 0.15, 0.0), (12, 5, 0.0, 0.3), (30, 4, 0.15, 0.0)


def draw(rng, source, n, m):
    if source in REPEATED:
        return rng.permutation(repeated(source))[:n, :m]
    noise, visits = rng.normal(size=(n, m)), np.arange(m)
    if source == "cs":
        return noise + rng.normal(size=(n, 1))
    if source == "random slope":
        return noise + rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 1)) * visits
    serial = noise @ np.linalg.cholesky(0.6 ** np.abs(visits - visits[:, None])).T
    return serial if source == "ar1" else serial * np.linspace(1, 2, m)


def long_table(y):
    subject, visit = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"id": subject, "t": visit, "arm": subject % 2, "y": y.ravel()})


def table(index, source, n, m, dropout):
    rng = np.random.default_rng([index, n, m, *source.encode()])
    y = draw(rng, source, n, m)
    y[np.arange(m) >= np.where(rng.random(n) < dropout, rng.integers(1, m, n), m)[:, None]] = np.nan
    return long_table(y)


def fit(data, source, errors):
    structure = "unstructured" if source in REPEATED else source
    options = {"random": "~ t"} if source == "random slope" else {"structure": structure}
    return covariance.fit("y ~ arm * C(t)", data, subject="id", time="t", errors=errors, **options)


def run(cell, methods, index):
    data = table(index, *cell)
    try:
        return [fit(data, cell[0], errors).wald("arm:C(t)").pvalue for errors in methods]
    except ValueError:  # No maximum, or an arm without the last visit.
        return [np.nan] * len(methods)


def pvalues(pool, cell, methods=METHODS, runs=N_RUNS):
    runner = functools.partial(run, cell, methods)
    return np.array(list(pool.map(runner, range(runs), chunksize=50))).T


def percent(p):
    return f"{100 * np.mean(p[~np.isnan(p)] <= 0.05):.1f}"


def both_methods(pool, cell):
    ours, theirs = pvalues(pool, cell)
    return f"{percent(ours)} ({percent(theirs)})"


def simulated(pool):
    print_header("Kenward-Roger (Satterthwaite)", *MODELS)
    for dropout in 0.0, DROPOUT:
        for n, m in SIZES:
            name = f"{n} x {m}" + (", dropout" if dropout else "")
            print_row(name, *(both_methods(pool, (model, n, m, dropout)) for model in MODELS))


def real(pool):
    designs = [(n, m, dropout) for n, m in SIZES[:2] for dropout in (0.0, DROPOUT)]
    print_header("Random arms", *(f"{n} x {m}" + ", dropout" * bool(d) for n, m, d in designs))
    for name in REPEATED:
        most = repeated(name).shape[1]
        cells = [both_methods(pool, (name, n, m, d)) if m <= most else "" for n, m, d in designs]
        print_row(name, *cells)


def beside_mmrm(pool):
    print_header("Random arms, dropout", "wilks", "mmrm's default", "mmrm, linear Kenward-Roger")
    for cell in ("Orthodont", 12, 4, DROPOUT), ("Milk", 16, 6, DROPOUT):
        runs = pd.concat([table(i, *cell).assign(run=i) for i in range(N_PEER_RUNS)])
        cells = [percent(pvalues(pool, cell, METHODS[:1], N_PEER_RUNS)[0])]
        for method in "Satterthwaite", "Kenward-Roger":
            found = ask_peer("arm_by_visit.R", runs, method, variable="MMRM_RSCRIPT")
            cells.append("" if found is None else percent(found["pvalue"].to_numpy()))
        print_row("{}, {} x {}".format(*cell), *cells)


def slope_run(null, index):
    n, m, shared, own = null
    rng = np.random.default_rng([index, n, m])
    intercept, slope = rng.normal(size=(2, n, 1))
    y = intercept + (shared * intercept + own * slope) * np.arange(m) + rng.normal(size=(n, m))
    found = covariance.fit("y ~ arm * t", long_table(y), subject="id", random="~ t")
    return found.on_boundary, *found.coef_table()["pvalue"][["arm", "arm:t"]]


def random_slopes(pool):
    print_header("t tests", "Singular", "arm", "arm:t")
    for null in SLOPES:
        rows = pool.map(functools.partial(slope_run, null), range(2 * N_RUNS), chunksize=50)
        singular, *tests = np.array(list(rows)).T
        name = "{} x {}, slope = {} intercept + {} noise".format(*null)
        print_row(name, f"{singular.mean():.0%}", *map(percent, tests))


def with_ample_subjects():
    """At the fewest subjects for which the default may be Satterthwaite."""
    print_header("Largest difference", "Subjects", "Standard error", "F", "p")
    for model, n in zip(MODELS, (1_600, 220, 220, 1_150, 420), strict=True):
        gaps = []
        for index in range(20):
            fits = [fit(table(index, model, n, 4, DROPOUT), model, errors) for errors in METHODS]
            ours, theirs = (found.wald("arm:C(t)") for found in fits)
            errors = np.sqrt(np.diag(fits[0].coef_cov) / np.diag(fits[1].coef_cov))
            statistics = ours.statistic / theirs.statistic
            gaps.append([errors.max() - 1, statistics - 1, ours.pvalue - theirs.pvalue])
        se, f, p = np.abs(gaps).max(axis=0)
        print_row(model, f"{n:,}", f"{se:.2%}", f"{f:.2%}", f"{p:.4f}")


def main():
    with ProcessPoolExecutor() as pool:
        simulated(pool)
        real(pool)
        beside_mmrm(pool)
        random_slopes(pool)
    with_ample_subjects()
