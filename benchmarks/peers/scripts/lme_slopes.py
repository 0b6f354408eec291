"""Time lme-python on a random intercept and slope by ML, warm, and print one JSON line.

python lme_slopes.py CSV N_BOOT     columns y, t and id; with N_BOOT = 0, one fit
"""

import json
import sys
import timeit

import lme_python as lme
import polars as pl

data = pl.read_csv(sys.argv[1]).with_columns(pl.col("id").cast(str), pl.col("t", "y").cast(float))
n_boot = int(sys.argv[2])
null, full = (lme.prepare_lmer(f"y ~ t + ({terms} | id)", data) for terms in ("1", "t"))


def job():
    if n_boot:
        # Its bootstrap_lrt is only for fixed effects.
        for y in null.fit(reml=False).simulate(n_boot, n_jobs=1, seed=1).simulations:
            null.fit(y, reml=False)
            full.fit(y, reml=False)
    else:
        lme.lmer("y ~ t + (t | id)", data, reml=False)


print(json.dumps({"seconds": min(timeit.repeat(job, number=1, repeat=3))}))
