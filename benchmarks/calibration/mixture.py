"""Size and power of the mixture test, and how often BIC picks too many components.

    python -m benchmarks.calibration.mixture [size] [power] [bic]

Every null data set gets its own fit and its own bootstrap of 99 replicates, with which
"p <= 0.05" is a test of exactly 5%.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from wilks import mixture

N_NULLS = 2_000
N_BOOT = 99


def normal(n, d, rng):
    return rng.normal(size=(n, d))


def rounded(d, rng):
    covariance = np.full((d, d), 0.9) + 0.1 * np.eye(d)
    return np.round(2 * (rng.multivariate_normal(np.zeros(d), covariance, 200) + rng.random(d))) / 2


def logged_counts(rng):
    return np.log(np.maximum(np.round(rng.lognormal(2.5, 0.5, 200)), 1))


def groups(k, gap, rng):
    return rng.normal(size=200) + gap * rng.integers(k, size=200)


def with_tight_cluster(k, rows, rng):
    return np.append(groups(k - 1, 6.0, rng)[rows:], rng.normal(-3.0, 0.01, rows))


# name: (data, k, penalty)
NULLS = {
    f"1 v 2, n = {n}, d = {d}, {name}": (partial(normal, n, d), 1, penalty)
    for n in (30, 500)
    for d in (1, 4)
    for name, penalty in [("penalised", None), ("plain", 0)]
} | {
    "rounded to sd / 2, d = 1": (partial(rounded, 1), 1, None),
    "rounded to sd / 2, d = 2, correlation 0.9": (partial(rounded, 2), 1, None),
    "logs of rounded log-normal data": (logged_counts, 1, None),
}
for _k in 2, 5:
    NULLS |= {
        f"{_k} v {_k + 1}, separated": (partial(groups, _k, 6.0), _k, None),
        f"{_k} v {_k + 1}, overlapping": (partial(groups, _k, 2.0), _k, None),
        f"{_k} v {_k + 1}, tight cluster of 5": (partial(with_tight_cluster, _k, 5), _k, None),
        f"{_k} v {_k + 1}, tight cluster of 15": (partial(with_tight_cluster, _k, 15), _k, None),
    }


def one_null(name, index):
    draw, k, penalty = NULLS[name]
    rng = np.random.default_rng([list(NULLS).index(name), index])
    test = mixture.lrt(draw(rng), k, penalty=penalty, n_boot=N_BOOT, rng=rng, n_jobs=1)
    negative = (test.null_distribution < 0).sum() + (test.statistic < 0)
    return test.pvalue <= 0.05, negative, test.n_failed


def size(pool):
    print("| Null | Rejected at 5% | Negative statistics | Failed refits |\n|---|---|---|---|")
    for name in NULLS:
        results = pool.map(partial(one_null, name), range(N_NULLS), chunksize=50)
        rejected, negative, failed = np.sum(list(results), axis=0)
        print(f"| {name} | {rejected / N_NULLS:.1%} | {negative} | {failed} |", flush=True)


def alternative(kind, d, rng, n=256):
    x, level = normal(n, d, rng), [1, 2, 4].index(d)
    if kind == "half shifted":
        x[: n // 2, 0] += [2.1, 2.4, 2.8][level]
    elif kind == "tenth shifted":
        x[: round(0.1 * n), 0] += [2.5, 2.7, 3.1][level]
    elif kind == "wide":
        x[: round(0.3 * n)] *= [2.0, 1.7, 1.55][level]
    else:
        x[: round(0.1 * n)] = x[: round(0.1 * n)] * [0.1, 0.25, 0.4][level] + 0.5
    return x


def one_statistic(kind, d, index):
    x = alternative(kind, d, np.random.default_rng([d, len(kind), index]))
    return mixture.lrt(x, 1, n_boot=1, n_jobs=1).statistic


def power(pool):
    kinds = ["half shifted", "tenth shifted", "wide", "narrow"]
    print(f"| d | {' | '.join(kinds)} | mean |\n{'|---' * 6}|")
    for d in 1, 2, 4:
        # One normal's null law has no unknown parameter, so all data sets share one.
        null = mixture.lrt(normal(256, d, np.random.default_rng(0)), 1, n_boot=50_000, rng=d)
        critical = np.quantile(null.null_distribution, 0.95)
        rates = [
            np.mean(
                np.fromiter(
                    pool.map(partial(one_statistic, kind, d), range(N_NULLS), chunksize=50), float
                )
                > critical
            )
            for kind in kinds
        ]
        print(f"| {d} | " + " | ".join(f"{rate:.3f}" for rate in [*rates, np.mean(rates)]) + " |")


def one_choice(n, d, k, index):
    rng = np.random.default_rng([n, d, k, index])
    x = normal(n, d, rng)
    x[:, 0] += 5.0 * rng.integers(k, size=n)
    return mixture.select(x, range(1, k + 3), "VVV", n_jobs=1).best.k > k


def bic(pool):
    print("| n | d | k | BIC chose more, of 200 |\n|---|---|---|---|")
    for n, d, k in [(n, d, k) for n in (50, 200) for d in (1, 2, 4) for k in (1, 2)]:
        print(f"| {n} | {d} | {k} | {sum(pool.map(partial(one_choice, n, d, k), range(200)))} |")


if __name__ == "__main__":
    with ProcessPoolExecutor() as processes:
        for study in size, power, bic:
            if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
                study(processes)
