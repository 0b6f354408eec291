"""Size of the t tests of a random-slope model, whose estimate is often singular.

python -m benchmarks.calibration.covariance_wald
"""

import numpy as np
import pandas as pd

from benchmarks.peers.harness import print_header, print_row
from wilks import covariance

N_NULLS = 4_000
# (subjects, visits, the slope's share of the intercept, the slope's own standard deviation)
NULLS = (12, 5, 0.15, 0.0), (12, 5, 0.0, 0.0), (12, 5, 0.0, 0.3), (30, 4, 0.15, 0.0)


def one_design(n, m, shared, own):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.repeat(range(n), m), "t": np.tile(range(m), n)})
    data = data.assign(arm=data["id"] % 2, y=rng.normal(size=n * m))
    model, rows = covariance.fit("y ~ arm * t", data, subject="id", random="~ t"), []
    for _ in range(N_NULLS):
        intercept, slope = rng.normal(size=(2, n))[:, data["id"]]
        y = intercept + (shared * intercept + own * slope) * data["t"] + rng.normal(size=n * m)
        fit = model.refit(y)
        rows.append([fit.on_boundary, *(fit.coef_table()["pvalue"][["arm", "arm:t"]] <= 0.05)])
    rows = np.array(rows)
    return *rows.mean(axis=0), *rows[rows[:, 0], 1:].mean(axis=0)


if __name__ == "__main__":
    print_header("Null", "Singular", "arm", "arm:t", "arm, if singular", "arm:t, if singular")
    for null in NULLS:
        name = "{} x {}, slope = {} intercept + {} noise".format(*null)
        print_row(name, *(f"{share:.1%}" for share in one_design(*null)))
