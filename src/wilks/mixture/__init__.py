"""Finite mixtures: fit them, test for one more component, and choose among them."""

from wilks.mixture._em_test import em_test
from wilks.mixture._fit import fit
from wilks.mixture._many import ManyTests, lrt_many
from wilks.mixture._result import MixtureFit
from wilks.mixture._select import select
from wilks.mixture._selection import Selection
from wilks.mixture._test import lrt
from wilks.mixture.components import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gamma,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    Uniform,
)
from wilks.mixture.constraints import Floor, Ratio, ShrinkingFloor, SizeFloor
from wilks.mixture.custom import Custom
from wilks.mixture.distribution import Mixture

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Custom",
    "Exponential",
    "Floor",
    "Gamma",
    "ManyTests",
    "Mixture",
    "MixtureFit",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Ratio",
    "Selection",
    "ShrinkingFloor",
    "SizeFloor",
    "StudentT",
    "Uniform",
    "em_test",
    "fit",
    "lrt",
    "lrt_many",
    "select",
]
