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


def per_cent_rejected(law, n, runs, apart=0.0, **options):
    """With 19 replicates, the test rejects at 5% exactly when none reaches the statistic."""
    count = 0
    for run in range(runs):
        rng = np.random.default_rng([n, run])
        x = law.rvs(n, random_state=rng) + apart * law.std() * (rng.random(n) < 0.3)
        test = mixture.lrt(x, 1, n_boot=19, stop_early=1, rng=run, n_jobs=1, **options)
        count += test.pvalue <= 0.05
    return f"{100 * count / runs:.1f}"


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


if __name__ == "__main__":
    main()
