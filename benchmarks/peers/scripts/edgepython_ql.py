"""Time edgepython's quasi-likelihood pipeline, warm, and print one JSON line.

python edgepython_ql.py COUNTS.csv SAMPLES.csv FULL REDUCED
"""

import json
import sys
import time
import warnings

import edgepython as ep
import pandas as pd
import patsy

warnings.simplefilter("ignore")
y, sheet = (pd.read_csv(path, index_col=0) for path in sys.argv[1:3])
design, kept = (patsy.dmatrix(f, sheet, return_type="dataframe") for f in sys.argv[3:5])
tested = [j for j, column in enumerate(design) if column not in kept]


def seconds(counts):
    began = time.perf_counter()
    normalised = ep.calc_norm_factors(ep.make_dgelist(counts=counts))
    ep.glm_ql_ftest(ep.glm_ql_fit(normalised, design.to_numpy()), coef=tested)
    return time.perf_counter() - began


seconds(y.to_numpy()[:1000])  # Compiles.
print(json.dumps({"seconds": min(seconds(y.to_numpy()) for _ in range(1 if y.size > 1e6 else 3))}))
