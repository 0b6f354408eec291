"""How often 95% bootstrap intervals hold the truth: python -m benchmarks.calibration.intervals"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import wilks
from benchmarks.peers.harness import print_header, print_row
from wilks import counts, covariance, mixture
from wilks.mixture import Mixture, Normal


def two_normals(rng):
    x = Mixture([Normal(0, 1), Normal(5, 1)], [0.4, 0.6]).sample(400, rng)
    return mixture.fit(x, 2), {"weight[0]": 0.4, "mean(x)[0]": 0, "mean(x)[1]": 5}


def random_intercepts(rng):
    data = pd.DataFrame({"id": np.repeat(range(150), 4), "t": np.tile(range(4), 150)})
    data["y"] = 1 + 0.5 * data["t"] + rng.normal(size=150)[data["id"]] + rng.normal(size=600)
    fit = covariance.fit("y ~ t", data, subject="id", structure="independent", random="~ 1")
    return fit, {"Intercept": 1, "t": 0.5, "var(Intercept | id)": 1}


def genes(rng):
    sheet = pd.DataFrame({"x": np.repeat([0.0, 1.0], 30)})
    means = 100 * 2 ** sheet[["x"] * 60].to_numpy()
    fit = counts.fit(rng.negative_binomial(10, 10 / (10 + means)), sheet, "~ x", size_factors=1)
    return fit, {(gene, "x"): 1 for gene in fit.genes}


# name: (study, kind, studies)
SETTINGS = {
    "two normals, 400 rows: a weight and the means": (two_normals, "parametric", 600),
    "the same, resampled": (two_normals, "cases", 600),
    "150 x 4: coefficients and a variance": (random_intercepts, "parametric", 600),
    "60 genes, 30 v 30: fold changes": (genes, "parametric", 20),
}


def coverage(study, kind, index):
    rng = np.random.default_rng(index)
    fit, truth = study(rng)
    frame = wilks.bootstrap(fit, kind=kind, n_boot=199, rng=rng, n_jobs=1).to_frame()
    rows, values = frame.loc[list(truth)], np.array(list(truth.values()))
    return ((rows["lower"] <= values) & (values <= rows["upper"])).to_numpy()


if __name__ == "__main__":
    print_header("Estimates", "Intervals", "Covering")
    with ProcessPoolExecutor() as pool:
        for name, (study, kind, count) in SETTINGS.items():
            covered = np.concatenate(list(pool.map(partial(coverage, study, kind), range(count))))
            print_row(name, f"{covered.size:,}", f"{covered.mean():.1%}")
