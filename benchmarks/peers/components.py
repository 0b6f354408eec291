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
            x if latent else {"x": x} | ({} if isinstance(family, str) else {"trials": trials})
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
    alone()


if __name__ == "__main__":
    main()
