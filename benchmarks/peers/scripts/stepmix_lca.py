"""Time StepMix's bootstrap of k against k + 1 latent classes, and print one JSON line.

    python stepmix_lca.py CSV K N_BOOT

Columns of whole numbers are items, and any others independent normals. Each replicate gets one run
of each model. "loglik" is the best of ten fits of k + 1 to the data.
"""

import json
import sys
import time
import warnings

import pandas as pd
from stepmix.stepmix import StepMix
from stepmix.utils import get_mixed_descriptor

warnings.simplefilter("ignore")
table, k, n_boot = pd.read_csv(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
items, measured = table.select_dtypes("integer"), table.select_dtypes("floating")
measurement = "binary" if items.to_numpy().max() == 1 else "categorical"
if not measured.empty:
    columns = {"continuous": list(measured), measurement: list(items)}
    table, measurement = get_mixed_descriptor(table, **columns)
data = table.to_numpy()


def fit(x, size, seed, n_init=1):
    options = {"random_state": seed, "n_init": n_init, "verbose": 0, "progress_bar": 0}
    return StepMix(size, measurement=measurement, **options).fit(x)


null, began = fit(data, k, 0), time.perf_counter()
for seed in range(n_boot):
    x = null.sample(len(data))[0]
    for size in k, k + 1:
        fit(x, size, seed)
seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds, "loglik": fit(data, k + 1, 0, 10).score(data) * len(data)}))
