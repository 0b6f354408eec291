"""Tests and criteria for any model that follows the protocol."""

from wilks.inference._bootstrap import Bootstrap, bootstrap
from wilks.inference._compare import Comparison, compare
from wilks.inference._lrt import lrt
from wilks.inference._power import Power, power
from wilks.inference._result import LikelihoodRatioTest
from wilks.inference.protocol import Model, Relation, Replicator, Scaling

__all__ = [
    "Bootstrap",
    "Comparison",
    "LikelihoodRatioTest",
    "Model",
    "Power",
    "Relation",
    "Replicator",
    "Scaling",
    "bootstrap",
    "compare",
    "lrt",
    "power",
]
