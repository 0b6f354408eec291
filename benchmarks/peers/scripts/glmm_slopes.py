"""Time glmm's warm-started fits of a random intercept and slope by ML, and print one JSON line.

python glmm_slopes.py CSV N_BOOT     columns y, t and id
"""

import json
import sys
import timeit
import warnings

import glmm
import numpy as np
import pandas as pd

warnings.simplefilter("ignore")
frame = pd.read_csv(sys.argv[1])
data = {"id": pd.Categorical(frame["id"]), "t": frame["t"].to_numpy(float)}
formulas, options = (
    ["y ~ t + (1 | id)", "y ~ t + (1 + t | id)"],
    {"satterthwaite": False, "reml": False},
)
rng, codes = np.random.default_rng(0), data["id"].codes
residuals = frame["y"] - np.polyval(np.polyfit(frame["t"], frame["y"], 1), frame["t"])
means = residuals.groupby(codes).mean().to_numpy()
spreads = means.std(), (residuals - means[codes]).std()
responses = [
    spreads[0] * rng.normal(size=len(means))[codes] + spreads[1] * rng.normal(size=len(codes))
    for _ in range(int(sys.argv[2]))
]
first = glmm.fit(data | {"y": responses[0]}, formulas[0], **options)
# Both start at the null's estimate, as ours do. theta is a relative Cholesky factor.
ratio = np.sqrt(first.varcorr[0][0] / first.dispersion)
starts = [{"theta": [ratio]}, {"theta": [ratio, 0.0, 0.01]}]


def job():
    for y in responses:
        for formula, start in zip(formulas, starts, strict=True):
            glmm.fit(data | {"y": y}, formula, warm_start=start, **options)


print(json.dumps({"seconds": min(timeit.repeat(job, number=1, repeat=3))}))
