"""A null and an alternative in each family."""

import functools

import numpy as np

import wilks
from tests.covariance.naive import trial
from tests.mixture.naive import clusters
from wilks import counts, covariance, mixture

FAMILIES = ["mixture", "covariance", "counts"]


@functools.cache
def pair(family):
    if family == "mixture":
        return [mixture.fit(clusters(100, 1, 2, gap=3), k) for k in (1, 2)]
    if family == "covariance":
        options = {"subject": "id", "time": "t"}
        return [covariance.fit("y ~ t", trial(20), structure=s, **options) for s in ("cs", "csh")]
    y, sheet, _ = counts.simulate(60, (4, 4), changed=0.5, mean=100, rng=0)
    return [counts.fit(y, sheet, design, dispersion="ml") for design in ("~ 1", "~ condition")]


def simulated(family, **options):
    """What a bootstrap found."""
    test = wilks.lrt(*pair(family), **{"n_boot": 300, "rng": 0} | options)
    return test.pvalue if family == "counts" else test.null_distribution


def answers():
    return [float(np.nansum(simulated(family, n_boot=30, n_jobs=2))) for family in FAMILIES]
