"""The skew-t test of one component against two, on populations that are not skew-t.

Beside it are the test with `penalty=0`, which trusts the skew-t fully, and that of normals.
Power is for a second population of the same shape, shifted by some standard deviations.
"""

import numpy as np
from scipy import stats

from benchmarks.peers.harness import print_header, print_row
from wilks import mixture

N_RUNS, N_POWER_RUNS = 300, 50
SIZES = 200, 1_000
LAWS = {
    "exponential": stats.expon(),
    "gamma, shape 2": stats.gamma(2),
    "gamma, shape 3": stats.gamma(3),
    "gamma, shape 5": stats.gamma(5),
    "lognormal, 0.5": stats.lognorm(0.5),
    "lognormal, 1": stats.lognorm(1),
    "t, 4 df": stats.t(4),
    "normal": stats.norm(),
}
# Several columns: each one's law, their number, and the correlation of their normal scores.
COLUMNS = [("gamma, shape 2", 2, 0.0), ("lognormal, 0.5", 3, 0.5), ("t, 4 df", 2, 0.0)]


def draw(law, n, rng, d, correlation):
    if d == 1:
        return law.rvs(n, random_state=rng)[:, None]
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(d))
    return law.ppf(stats.norm.cdf(rng.normal(size=(n, d)) @ root.T))


def per_cent_rejected(law, n, runs, apart=0.0, d=1, correlation=0.0, **options):
    """With 19 replicates, the test rejects at 5% exactly when none reaches the statistic."""
    count = 0
    for run in range(runs):
        rng = np.random.default_rng([n, run])
        x = draw(law, n, rng, d, correlation) + apart * law.std() * (rng.random((n, 1)) < 0.3)
        test = mixture.lrt(x, 1, n_boot=19, stop_early=1, rng=run, n_jobs=1, **options)
        count += test.pvalue <= 0.05
    return f"{100 * count / runs:.1f}"


def several_columns():
    print_header("Each column", "Rows", "Skew-t", "4 sd apart in one column", "In all")
    for name, d, correlation in COLUMNS:
        for n in SIZES:
            options = {"d": d, "correlation": correlation, "family": "skew-t"}
            print_row(
                f"{name}; {d} columns, correlation {correlation}",
                str(n),
                per_cent_rejected(LAWS[name], n, 2 * N_POWER_RUNS, **options),
                *(
                    per_cent_rejected(LAWS[name], n, N_POWER_RUNS // 2, apart, **options)
                    for apart in (4.0 * np.eye(d)[0], 4.0)
                ),
            )


def main():
    print_header("Population", "Rows", "Skew-t", "penalty=0", "Normal", "2 sd apart", "4 sd apart")
    for name, law in LAWS.items():
        for n in SIZES:
            print_row(
                name,
                str(n),
                per_cent_rejected(law, n, N_RUNS, family="skew-t"),
                per_cent_rejected(law, n, N_POWER_RUNS, family="skew-t", penalty=0),
                per_cent_rejected(law, n, N_POWER_RUNS),
                per_cent_rejected(law, n, N_POWER_RUNS, 2.0, family="skew-t"),
                per_cent_rejected(law, n, N_POWER_RUNS, 4.0, family="skew-t"),
            )
    several_columns()


if __name__ == "__main__":
    main()
