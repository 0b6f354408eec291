"""Time glmm's REML fit from the data frame, and its warm-started fits; print one JSON line.

python glmm_mixed.py CSV FORMULA     columns named draw0, draw1, ... hold simulated responses
"""

import json
import re
import sys
import time
import warnings

import glmm
import numpy as np
import pandas as pd

warnings.simplefilter("ignore")
path, formula = sys.argv[1:]
frame = pd.read_csv(path, dtype=dict.fromkeys(re.findall(r"\|\s*(\w+)", formula), "category"))
draws = frame.filter(regex=r"^draw\d+$")
frame, response = frame.drop(columns=draws.columns), formula.partition("~")[0].strip()


def timed(data, **options):
    began = time.process_time()
    fit = glmm.fit(data, formula, satterthwaite=False, **options)
    return time.process_time() - began, fit


def relative_factor(triangle, variance):
    """Both triangles go column by column."""
    k = int(np.sqrt(2 * len(triangle)))
    columns, rows = np.triu_indices(k)
    matrix = np.zeros((k, k))
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return np.linalg.cholesky(matrix / variance + 1e-8 * np.eye(k))[rows, columns]


seconds, fit = timed(frame)
if seconds < 3:
    seconds = min(
        seconds,
        *(timed(frame)[0] for _ in range(2 if len(frame) > 10_000 or seconds > 0.05 else 29)),
    )
theta = [value for own in fit.varcorr for value in relative_factor(own, fit.dispersion)]
warm = [timed(frame.assign(**{response: draws[c]}), warm_start={"theta": theta})[0] for c in draws]
print(json.dumps({"seconds": seconds, "loglik": fit.loglik, "warm": np.mean(warm)}))
