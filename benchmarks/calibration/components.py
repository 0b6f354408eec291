"""Size of the test for one more component in every other family, and of the EM-test.

    python -m benchmarks.calibration.components

Every null data set gets its own bootstrap of 19 replicates, with which "p <= 0.05" is a test of 5%.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.peers.components import OwnNormal, classes
from benchmarks.peers.harness import print_header, print_row
from wilks import mixture
from wilks.mixture import (
    Bernoulli,
    Binomial,
    Exponential,
    Gamma,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    Uniform,
)

N_NULLS = 2_000
# name: (components, n, family)
NULLS = {
    "Student's t": ([StudentT(5, 0, 1)], 60, "t"),
    "uniform": ([Uniform(0, 1)], 40, "uniform"),
    "exponential": ([Exponential(1)], 100, "exponential"),
    "gamma": ([Gamma(3, 1)], 60, "gamma"),
    "Poisson": ([Poisson(3)], 100, "poisson"),
    "Poisson, 2 v 3": ([Poisson(2), Poisson(8)], 100, "poisson"),
    "negative binomial": ([NegativeBinomial(5, 0.4)], 100, "negative-binomial"),
    "binomial": ([Binomial(10, 0.3)], 100, Binomial(10)),
    "Bernoulli, 5 items": ([Bernoulli([0.2, 0.4, 0.5, 0.6, 0.7])], 200, "bernoulli"),
    "latent classes, 2 v 3": (classes(5, 3).components, 200, "categorical"),
    "a user's own": ([Normal(0, 1)], 60, OwnNormal()),
    "normal, d = 2, a tenth missing": (
        [Normal([0, 0], covariance=[[1, 0.5], [0.5, 1]])],
        100,
        "normal",
    ),
    "EM-test": ([Normal(0, 1)], 200, None),
    "EM-test, 2 v more": ([Normal(0, 1), Normal(4, 1)], 200, None),
    "EM-test, 3 v more": ([Normal(0, 1), Normal(4, 1), Normal(8, 1)], 200, None),
}


def one_null(name, index):
    components, n, family = NULLS[name]
    rng = np.random.default_rng([list(NULLS).index(name), index])
    x, k, missing = Mixture(components).sample(n, rng), len(components), "raise"
    if family is None:
        return mixture.em_test(x, k).pvalue <= 0.05, 0
    if family == "normal":
        x[rng.random(x.shape) < 0.1], missing = np.nan, "ignore"
    test = mixture.lrt(x, k, family=family, missing=missing, n_boot=19, rng=rng, n_jobs=1)
    return test.pvalue <= 0.05, test.n_failed


if __name__ == "__main__":
    print_header("Null", "n", "Rejected at 5%", "Failed refits")
    with ProcessPoolExecutor() as pool:
        for name, (_, n, _) in NULLS.items():
            results = pool.map(partial(one_null, name), range(N_NULLS), chunksize=50)
            rejected, failed = np.sum(list(results), axis=0)
            print_row(name, n, f"{rejected / N_NULLS:.1%}", failed)
