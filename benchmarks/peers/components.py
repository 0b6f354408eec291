"""Mixtures of other components, beside flexmix and StepMix.

    python -m benchmarks.peers.components

Set STEPMIX_PYTHON to the interpreter of an environment that has StepMix.
"""

import math
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from benchmarks.peers.harness import print_header, print_row, run_on_table, seconds
from wilks import mixture
from wilks.mixture import Binomial, Categorical, Mixture, Normal, Poisson, Uniform


class OwnNormal(mixture.Custom):
    parameters: ClassVar = {"mean": "real", "sd": "scale"}

    @staticmethod
    def logpdf(x, mean, sd):
        return -0.5 * ((x - mean) / sd) ** 2 - math.log(sd) - 0.5 * math.log(2 * math.pi)

    @staticmethod
    def sample(rng, mean, sd):
        return rng.normal(mean, sd)

    @staticmethod
    def estimate(x, weights):
        mean = (weights * x).sum() / weights.sum()
        return mean, math.sqrt((weights * (x - mean) ** 2).sum() / weights.sum())


def classes(items, levels):
    rng = np.random.default_rng(0)
    return Mixture([Categorical(rng.dirichlet(np.ones(levels), items)) for _ in range(2)])


def beside_peers():
    trials = np.random.default_rng(0).integers(40, 2_000, 44)
    print_header(
        "Bootstrap, 2 v 3",
        "wilks, ms per replicate",
        "Peer",
        "Ratio",
        "Our log-likelihood less theirs",
    )
    for name, truth, n, family in [
        ("Poisson, n = 100", Mixture([Poisson(2.5), Poisson(6)]), 100, "poisson"),
        ("Poisson, n = 1,000", Mixture([Poisson(1.2), Poisson(3)]), 1_000, "poisson"),
        (
            "binomial, n = 44",
            Mixture([Binomial(trials, 0.07), Binomial(trials, 0.16)]),
            44,
            Binomial(trials),
        ),
        ("6 binary items, n = 500", classes(6, 2), 500, "categorical"),
        ("10 items of 3 levels, n = 1,000", classes(10, 3), 1_000, "categorical"),
    ]:
        x = truth.sample(n, rng=0)
        job = partial(mixture.lrt, x, 2, family=family, n_boot=199, rng=0, n_jobs=1)
        ours, latent = seconds(job) / 199, family == "categorical"
        table = pd.DataFrame(
            x.astype(int)
            if latent
            else {"x": x} | ({} if isinstance(family, str) else {"trials": trials})
        )
        script, variable = ("stepmix_lca.py", "STEPMIX_PYTHON") if latent else ("flexmix.R", None)
        if peer := run_on_table(script, table, 2, 15, variable=variable):
            gap = f"{job().alternative.loglik - peer['loglik']:.3f}" if latent else ""
            print_row(
                name,
                1e3 * ours,
                "StepMix" if latent else "flexmix",
                peer["seconds"] / 15 / ours,
                gap,
            )


def mixed_table(n, n_measured, n_items, levels):
    """Two classes that differ in every column, and each column's family."""
    rng = np.random.default_rng(0)
    group = rng.random(n) < 0.4
    table = pd.DataFrame({f"x{c}": rng.normal(1.5 * group) for c in range(n_measured)})
    family = dict.fromkeys(table, "normal")
    for c in range(n_items):
        chances = rng.dirichlet(np.full(levels, 2.0), 2).cumsum(axis=1)[group.astype(int)]
        table[f"item{c}"] = (rng.random((n, 1)) > chances).sum(axis=1)
        family[f"item{c}"] = "categorical"
    return table, family


def mixed_beside_stepmix():
    for n, n_measured, n_items, levels in (500, 3, 4, 2), (1_000, 4, 6, 3):
        table, family = mixed_table(n, n_measured, n_items, levels)
        options = {"family": family, "covariance": "VVI", "n_boot": 199, "rng": 0, "n_jobs": 1}
        job = partial(mixture.lrt, table, 2, **options)
        ours = seconds(job, repeats=1) / 199
        if peer := run_on_table("stepmix_lca.py", table, 2, 10, variable="STEPMIX_PYTHON"):
            print_row(
                f"{n_measured} normals and {n_items} items of {levels} levels, n = {n:,}",
                1e3 * ours,
                "StepMix",
                peer["seconds"] / 10 / ours,
                f"{job().alternative.loglik - peer['loglik']:.3f}",
            )


def each_block():
    print_header("n = 500, ms", "fit, k = 2", "lrt, 1 v 2, 99 replicates", "select, k = 1 to 4")
    table, family = mixed_table(500, 3, 4, 5)
    for name, x, kind in [
        ("3 normals", table.iloc[:, :3], "normal"),
        ("3 normals and 4 items", table, family),
        ("4 ordinal items", table.iloc[:, 3:], "ordinal"),
        ("1 lognormal", np.exp(table["x0"]), "lognormal"),
        ("3 lognormals", np.exp(table.iloc[:, :3]), "lognormal"),
    ]:
        options = {"family": kind, "n_jobs": 1}
        jobs = [
            partial(mixture.fit, x, 2, **options),
            partial(mixture.lrt, x, 1, n_boot=99, rng=0, **options),
            partial(mixture.select, x, range(1, 5), **options),
        ]
        print_row(name, *(1e3 * seconds(job, repeats=1) for job in jobs))


def alone():
    print_header("Job", "ms")
    x = Mixture([Normal(0, 1), Normal(3, 1)]).sample(256, rng=0)
    test = partial(mixture.lrt, x, 1, penalty=0, rng=0, n_jobs=1)
    print_row("Plain test, n = 256, built-in normal", 1e3 * seconds(test))
    print_row("The same, a user's own normal", 1e3 * seconds(partial(test, family=OwnNormal())))
    print_row("EM-test", 1e3 * seconds(partial(mixture.em_test, x)))
    for background in Uniform(0.5, 0.5), Normal(0.5, 0.3):
        x = Mixture([background, Uniform(0.6, 0.2)], [0.6, 0.4]).sample(10_000, rng=0)
        for weights in [0.6, 0.4], None:
            job = partial(mixture.fit, x, [background, Uniform()], weights=weights)
            kind = f"{type(background).__name__.lower()}, {'fixed' if weights else 'free'} weights"
            print_row(
                f"One free uniform, n = 10,000, beside a {kind}", 1e3 * seconds(job, repeats=1)
            )


def main():
    beside_peers()
    mixed_beside_stepmix()
    each_block()
    alone()


if __name__ == "__main__":
    main()
