"""Finite mixtures: fit them, test for one more component, and choose among them."""

from wilks.mixture._fit import fit
from wilks.mixture._result import MixtureFit
from wilks.mixture._select import select
from wilks.mixture._selection import Selection
from wilks.mixture._test import lrt
from wilks.mixture.components import Normal
from wilks.mixture.constraints import Floor, Ratio, SizeFloor
from wilks.mixture.distribution import Mixture

__all__ = [
    "Floor",
    "Mixture",
    "MixtureFit",
    "Normal",
    "Ratio",
    "Selection",
    "SizeFloor",
    "fit",
    "lrt",
    "select",
]
