"""Time StepMix's bootstrap of k against k + 1 latent classes, and print one JSON line.

    python stepmix_lca.py CSV K N_BOOT

Each replicate gets one run of each model. "loglik" is the best of ten fits of k + 1 to the data.
"""

import json
import sys
import time
import warnings

import pandas as pd
from stepmix.stepmix import StepMix

warnings.simplefilter("ignore")
data, k, n_boot = pd.read_csv(sys.argv[1]).to_numpy(), int(sys.argv[2]), int(sys.argv[3])
kind = "binary" if data.max() == 1 else "categorical"


def fit(x, size, seed, n_init=1):
    options = {"random_state": seed, "n_init": n_init, "verbose": 0, "progress_bar": 0}
    return StepMix(size, measurement=kind, **options).fit(x)


null, began = fit(data, k, 0), time.perf_counter()
for seed in range(n_boot):
    x = null.sample(len(data))[0]
    for size in k, k + 1:
        fit(x, size, seed)
seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds, "loglik": fit(data, k + 1, 0, 10).score(data) * len(data)}))
