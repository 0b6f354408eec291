"""Time one full-covariance EM iteration and print one JSON line.

    python em.py wilks|sklearn|daal4py N D K

The cost is the difference between a long and a short fit from the same start. daal4py 2024.7
needs its own environment, with packaging and scikit-learn<1.6.
"""

import json
import sys
import time
import warnings

import numpy as np

peer, (n, d, k) = sys.argv[1], map(int, sys.argv[2:5])
rng = np.random.default_rng(0)
# The clusters overlap, so that EM does not stop early.
means = rng.normal(size=(k, d)) * 1.5 / np.sqrt(d)
x = means[rng.integers(k, size=n)] + rng.normal(size=(n, d))
weights, identities = np.full(k, 1 / k), np.array([np.eye(d)] * k)


def seconds(iterations):
    began = time.perf_counter()
    if peer == "wilks":
        from wilks import mixture

        init = mixture.Mixture([mixture.Normal(mean, 1) for mean in means])
        mixture.fit(x, k, init=init, max_iter=iterations, tol=0, n_jobs=1)
    elif peer == "sklearn":
        from sklearn.mixture import GaussianMixture

        start = {"weights_init": weights, "means_init": means, "precisions_init": identities}
        GaussianMixture(k, max_iter=iterations, tol=0, init_params="random", **start).fit(x)
    else:
        from daal4py import em_gmm

        em = em_gmm(k, maxIterations=iterations, accuracyThreshold=1e-300)
        em.compute(x, weights[None], means, list(identities))
    return time.perf_counter() - began


warnings.simplefilter("ignore")
seconds(3)
print(json.dumps({"seconds": (seconds(23) - seconds(3)) / 20}))
