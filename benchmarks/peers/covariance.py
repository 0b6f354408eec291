"""Covariance models beside mmrm, lme4, lme-python, glmm and RLRsim.

    python -m benchmarks.peers.covariance

The real data come from the reference folder beside the checkout. Set MMRM_RSCRIPT if mmrm is
installed under another R, and LME_PYTHON or GLMM_PYTHON if those are under another Python.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import wilks
from benchmarks.peers.harness import print_header, print_row, seconds, time_peer
from wilks import covariance

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "covariance"


def trial(n, m, dropout=0.0, missing=0.0, own_times=False):
    """Two arms, with a random intercept and serially correlated errors."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=(n, m))
    for visit in range(1, m):
        y[:, visit] += 0.5 * y[:, visit - 1]
    y += 0.7 * rng.normal(size=(n, 1))
    y[:, 1:][(rng.random((n, m - 1)) < dropout).cumsum(axis=1) > 0] = np.nan
    y[rng.random(y.shape) < missing] = np.nan
    subject, visit = np.repeat(np.arange(n), m), np.tile(np.arange(m), n)
    columns = {"y": y.ravel(), "id": subject, "t": visit + own_times * 0.8 * rng.random(n * m)}
    return pd.DataFrame(columns).assign(
        arm=pd.Categorical.from_codes(subject % 2, ["a", "b"]),
        visit=pd.Categorical.from_codes(visit, [f"v{i:04}" for i in range(m)]),
        base=np.repeat(rng.normal(size=n), m),
    )


def real(name, **columns):
    return pd.read_csv(REFERENCE / f"{name}.csv").rename(columns={v: k for k, v in columns.items()})


def peer_seconds(peer, data, *arguments):
    if peer == "glmm":
        return time_peer("glmm_slopes.py", data, *arguments, variable="GLMM_PYTHON")
    if peer == "lme-python":
        return time_peer("lme_slopes.py", data, *arguments, variable="LME_PYTHON")
    variable = "MMRM_RSCRIPT" if peer == "mmrm" else None
    return time_peer("covariance.R", data, peer, *arguments, variable=variable)


def beside(name, ours, peer, data, *arguments, per=(1, 1)):
    theirs, time = peer_seconds(peer, data, *arguments), seconds(ours) / per[0]
    print_row(name, 1e3 * time, peer, theirs / per[1] / time if theirs else "")


def peers():
    print_header("Job", "wilks, ms", "Peer", "Ratio")
    fev = real("fev_data", y="FEV1", id="USUBJID", visit="AVISIT")
    mean = "y ~ RACE + SEX + ARMCD * visit"
    unstructured = partial(covariance.fit, subject="id", time="visit", structure="unstructured")
    beside("fev_data, unstructured", partial(unstructured, mean, fev), "mmrm", fev, mean, "us")
    large, formula = trial(1_000, 10, dropout=0.05), "y ~ base + arm * visit"
    beside(
        "1,000 x 10 with dropout",
        partial(unstructured, formula, large),
        "mmrm",
        large,
        formula,
        "us",
    )

    sleep = real("sleepstudy", y="Reaction", t="Days", id="Subject")
    fits = [
        covariance.fit("y ~ t", sleep, subject="id", random=r, method="ml") for r in ("~ 1", "~ t")
    ]
    test = partial(wilks.lrt, *fits, n_jobs=1)
    for peer, n_boot in ("lme4", 100), ("lme-python", 999), ("glmm", 999):
        name = "sleepstudy, intercept v slope, per replicate of 999"
        beside(name, test, peer, sleep, n_boot, per=(999, n_boot))
    for name, data, formula in (
        ("fev_data", fev, mean),
        ("dyestuff", real("dyestuff", y="Yield", id="Batch"), "y ~ 1"),
    ):
        fits = [
            covariance.fit(formula, data, subject="id", structure="independent", random=r)
            for r in (None, "~ 1")
        ]
        test = partial(wilks.lrt, *fits, n_boot=10_000, n_jobs=1)
        beside(f"{name}, exact test, 10,000 draws", test, "rlrsim", data, formula, 10_000)

    print_header("orthodont, 999 replicates, with the nesting check", "ms")
    fit = partial(
        covariance.fit, "distance ~ Sex * age", real("orthodont"), subject="Subject", time="age"
    )
    for pair in (
        ("cs", "unstructured"),
        ("ar1", "toeplitz"),
        ("arh1", "antedependence"),
        ("toeplitz", "toeplitzh"),
    ):
        fits = [fit(structure=structure) for structure in pair]
        print_row(" v ".join(pair), 1e3 * seconds(partial(wilks.lrt, *fits, n_jobs=1)))


def scaling():
    print_header("Model", "Subjects x visits", "Seconds")
    for name, sizes, design, options in [
        (
            "unstructured, dropout",
            [(10**4, 5), (10**5, 5), (10**6, 5)],
            {"dropout": 0.1},
            {"structure": "unstructured"},
        ),
        (
            "slopes, own times",
            [(10**4, 5), (10**5, 5), (10**6, 5)],
            {"own_times": True},
            {"random": "~ t"},
        ),
        (
            "exponential, own times",
            [(10**4, 5), (10**5, 5)],
            {"own_times": True},
            {"structure": "exponential"},
        ),
        ("unstructured, dropout", [(500, 50)], {"dropout": 0.01}, {"structure": "unstructured"}),
        ("unstructured, 2% missing", [(500, 50)], {"missing": 0.02}, {"structure": "unstructured"}),
        ("ar1", [(50, 1_000)], {}, {"structure": "ar1"}),
        ("ar1, 2% missing", [(20, 1_000)], {"missing": 0.02}, {"structure": "ar1"}),
    ]:
        for n, m in sizes:
            job = partial(
                covariance.fit,
                "y ~ arm * t",
                trial(n, m, **design),
                subject="id",
                time="t",
                **options,
            )
            print_row(name, f"{n:,} x {m:,}", seconds(job, repeats=1))


def main():
    if REFERENCE.is_dir():
        peers()
    scaling()


if __name__ == "__main__":
    main()
