"""Size of the test of covariance models for normal errors, beside the naive chi-square.

    python -m benchmarks.calibration.covariance

Every null data set gets its own fits and, where the test simulates, its own 99 replicates.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import wilks
from benchmarks.peers.harness import print_header, print_row
from wilks import covariance

N_NULLS = 2_000
INDEPENDENT, CS, FREE = ({"structure": name} for name in ("independent", "cs", "unstructured"))
INTERCEPT, CROSSED, ML = {"random": "~ 1"}, {"time": ["side", "visit"]}, {"method": "ml"}
# name: (subjects, visits, data options, null, alternative)
NULLS = {
    "cs v unstructured, 27 x 4": (27, 4, {}, CS, FREE),
    "the same, a quarter drop out": (27, 4, {"leavers": 7}, CS, FREE),
    "cs v unstructured, 18 x 10": (18, 10, {}, CS, FREE),
    "the same, a fifth drop out": (18, 10, {"leavers": 4}, CS, FREE),
    "random intercept, 6 groups of 5": (6, 5, {"shared": 0}, INDEPENDENT, INTERCEPT),
    "the same, unbalanced": (6, 5, {"shared": 0, "leavers": 4}, INDEPENDENT, INTERCEPT),
    "intercept v slope, 18 x 10": (18, 10, {}, INTERCEPT, {"random": "~ t"}),
    "intercept v slope, 300 x 4": (300, 4, {}, INTERCEPT, {"random": "~ t"}),
    "two variance components, 10 x 6": (
        10,
        6,
        {"shared": 0},
        INDEPENDENT,
        {"random": {"id": "~ 1", "id:side": "~ 1"}},
    ),
    "two variance components, 300 x 6": (
        300,
        6,
        {"shared": 0},
        INDEPENDENT,
        {"random": {"id": "~ 1", "id:side": "~ 1"}},
    ),
    "Kronecker v unstructured, 20 x (2 x 3)": (
        20,
        6,
        {"shared": 0, "paired": 0.6},
        CROSSED | {"structure": "kronecker"},
        CROSSED | FREE,
    ),
    "a mean term under ML, slopes, 18 x 10": (
        18,
        10,
        {"slope": 0.2},
        ML | {"random": "~ t", "formula": "y ~ t + arm"},
        ML | {"random": "~ t"},
    ),
    "a mean term under ML, unstructured, 18 x 10": (
        18,
        10,
        {},
        ML | FREE | {"formula": "y ~ t + arm"},
        ML | FREE,
    ),
}


def draw(rng, n, m, shared=1.0, slope=0.0, paired=0.0, leavers=0):
    t = np.arange(m)
    y = rng.normal(size=(n, m)) + rng.normal(size=(n, 2)) @ [np.full(m, shared), slope * t]
    y[:, m // 2 :] += paired * y[:, : m - m // 2]
    y[:leavers][t >= rng.integers(1, m, (leavers, 1))] = np.nan
    data = pd.DataFrame({"y": y.ravel(), "id": np.repeat(np.arange(n), m), "t": np.tile(t, n)})
    return data.assign(arm=data["id"] % 2, side=data["t"] // 3, visit=data["t"] % 3)


def one_null(name, index):
    n, m, options, *models = NULLS[name]
    rng = np.random.default_rng([list(NULLS).index(name), index])
    common = {
        "formula": "y ~ t * arm",
        "data": draw(rng, n, m, **options),
        "subject": "id",
        "time": "t",
    }
    test = wilks.lrt(
        *(covariance.fit(**common | model) for model in models),
        reference="normal",
        n_boot=99,
        rng=rng,
        n_jobs=1,
    )
    return (
        test.reference,
        test.pvalue <= 0.05,
        stats.chi2.sf(test.statistic, test.df) <= 0.05,
        test.n_failed,
    )


if __name__ == "__main__":
    print_header("Null", "Law", "Rejected at 5%", "Naive chi-square", "Failed refits")
    with ProcessPoolExecutor() as pool:
        for name in NULLS:
            results = pool.map(partial(one_null, name), range(N_NULLS), chunksize=50)
            laws, ours, naive, failed = zip(*results, strict=True)
            law = max(set(laws), key=laws.count)
            print_row(name, law, f"{np.mean(ours):.1%}", f"{np.mean(naive):.1%}", sum(failed))
