"""Mixtures with rows at a floor or a ceiling: detection, size, bias, selection and time.

Limits are left to `bounds="auto"`. Each data set follows the covariance model that it is tested
under.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.peers.harness import print_header, print_row
from wilks import mixture
from wilks.mixture.blocks.limits.detection import find_ends

N_RUNS = 400
SHARES = 0.05, 0.15, 0.3
SIZES = 100, 300, 1_000, 5_000
GAP, MINORITY = 4.0, 0.4


class Design(NamedTuple):
    """`share` of the rows are at each column's floor, or in every other column its ceiling."""

    covariance: str | None
    d: int
    share: float
    step: float = 0.0
    k: int = 1
    n: int = 300

    def draw(self, seed):
        rng, model = np.random.default_rng([seed, *repr(self).encode()]), self.covariance or "VVV"
        correlation = 0.0 if model.endswith("I") else 0.5
        x = rng.multivariate_normal(
            np.zeros(self.d), correlation + (1 - correlation) * np.eye(self.d), self.n
        )
        scale = 1.0 if model.startswith("E") else 0.7
        second = rng.random((self.n, 1)) < MINORITY * (self.k - 1)
        x = np.where(second, GAP + scale * x, x)
        low = stats.norm.ppf(self.share / (1 - MINORITY * (self.k - 1)))
        high = GAP + scale * stats.norm.isf(self.share / MINORITY) if self.k > 1 else -low
        x[:, ::2], x[:, 1::2] = np.maximum(x[:, ::2], low), np.minimum(x[:, 1::2], high)
        return np.round(x / self.step) * self.step if self.step else x


def rejects(design, seed):
    test = mixture.lrt(
        design.draw(seed),
        design.k,
        covariance=design.covariance,
        n_boot=39,
        stop_early=2,
        rng=seed,
        n_jobs=1,
    )
    return test.n_boot == 39 and test.pvalue <= 0.05


def chooses_one(design, seed):
    return mixture.select(design.draw(seed), n_jobs=1).best.k == 1


def estimates(design, seed):
    fit = mixture.fit(design.draw(seed), 2, covariance=design.covariance, n_jobs=1)
    order = np.argsort(fit.means[:, 0])
    sds = np.sqrt(fit.covariances[order, 0, 0])
    return [fit.weights[order[0]], *fit.means[order, 0], *sds]


def over_runs(each, function, design, n_runs):
    return np.array(list(each(function, [design] * n_runs, range(n_runs))))


def percent(hits):
    return f"{100 * np.mean(hits):.1f}"


def detection(n_runs=N_RUNS):
    rng = np.random.default_rng(0)
    laws = {
        f"{share:.0%} at a floor, step {step} sd": (
            lambda n, share=share, step=step: Design("V", 1, share, step, n=n).draw(
                rng.integers(2**32)
            )[:, 0]
        )
        for step in (0, 0.1, 0.25, 0.5)
        for share in SHARES
    } | {
        "normal, step 0.1 sd": lambda n: rng.normal(size=n).round(1),
        "normal, step 0.5 sd": lambda n: rng.normal(0, 2, n).round(),
        "gamma, rounded": lambda n: rng.gamma(2, 5, n).round(),
        "uniform on 20 values": lambda n: rng.integers(10, 30, n),
        "Poisson, mean 3": lambda n: rng.poisson(3, n),
        "geometric": lambda n: rng.geometric(0.2, n),
        "negative binomial, size 0.5": lambda n: rng.negative_binomial(0.5, 0.1, n),
    }
    print_header("A limit is found, %", *(f"n = {n:,}" for n in SIZES))
    for name, law in laws.items():
        found = (
            [np.isfinite(find_ends(1.0 * law(n), None, -np.inf)).any() for _ in range(n_runs)]
            for n in SIZES
        )
        print_row(name, *map(percent, found))


def size(each, k, models, steps=(0, 0.25), n=300, n_runs=N_RUNS):
    columns = [(share, step) for step in steps for share in SHARES]
    names = (f"{share:.0%}" + (f", step {step}" if step else "") for share, step in columns)
    print_header(f"Rejected at 5%, {k} v {k + 1}, n = {n:,}", *names, "all")
    for covariance, d in models:
        designs = (Design(covariance, d, share, step, k, n) for share, step in columns)
        cells = [over_runs(each, rejects, design, n_runs) for design in designs]
        print_row(f"{covariance or 'default'}, d = {d}", *map(percent, [*cells, cells]))


def bias(each, n_runs=N_RUNS):
    print_header("Mean of first column, n = 1,000", "weight", "mean 0", "mean 1", "sd 0", "sd 1")
    print_row("truth", 1 - MINORITY, 0.0, GAP, 1.0, 0.7)
    for model, d in ("V", 1), ("VVV", 4):
        for share in SHARES:
            found = over_runs(each, estimates, Design(model, d, share, 0, 2, 1_000), n_runs)
            print_row(f"{model}, {share:.0%}", *(f"{v:.3f}" for v in found.mean(axis=0)))


def selection(each, n_runs=100):
    print_header("Default select chooses one group, %", *(f"{share:.0%}" for share in SHARES))
    for d, step in (1, 0), (1, 0.25), (4, 0), (4, 0.25):
        designs = (Design(None, d, share, step) for share in SHARES)
        cells = (percent(over_runs(each, chooses_one, design, n_runs)) for design in designs)
        print_row(f"d = {d}, step {step}", *cells)


def timing():
    calls = {
        "fit": lambda x, **options: mixture.fit(x, 2, n_jobs=1, **options),
        "lrt": lambda x, **options: mixture.lrt(x, 1, n_boot=99, rng=0, n_jobs=1, **options),
        "select": lambda x, **options: mixture.select(x, range(1, 5), n_jobs=1, **options),
    }

    def milliseconds(call, x, **options):
        call(x, **options)
        began = time.process_time()
        for _ in range(3):
            call(x, **options)
        return (time.process_time() - began) / 3 * 1e3

    print_header("CPU ms, 300 rows", *(f"{c}: {w}" for c in calls for w in ("none", "15%")))
    for d, options, transform in [
        (1, {}, np.asarray),
        (4, {"covariance": "VVI"}, np.asarray),
        (4, {"covariance": "VVV"}, np.asarray),
        (1, {"family": "lognormal"}, np.exp),
        (1, {"family": "skew-t"}, np.asarray),
    ]:
        data = [transform(Design(options.get("covariance"), d, s).draw(0)) for s in (0, 0.15)]
        cells = (milliseconds(call, x, **options) for call in calls.values() for x in data)
        print_row(f"d = {d}, {next(iter(options.values()), 'default')}", *cells)


def main():
    models = [(None, 1), ("E", 1), *((model, 4) for model in ("EEI", "VVI", "EEE", "VVV", None))]
    detection()
    with ProcessPoolExecutor() as pool:
        for k in 1, 2:
            size(pool.map, k, models)
        size(pool.map, 1, models[:1], (0, 0.1, 0.25), 100)
        size(pool.map, 1, models[:1], (0, 0.25, 0.4), 2_000)
        bias(pool.map)
        selection(pool.map)
    timing()
