"""Tests and criteria for any model that follows the protocol."""

from wilks.inference._compare import Comparison, compare
from wilks.inference._lrt import lrt
from wilks.inference._result import LikelihoodRatioTest
from wilks.inference.protocol import Model, Relation, Replicator

__all__ = [
    "Comparison",
    "LikelihoodRatioTest",
    "Model",
    "Relation",
    "Replicator",
    "compare",
    "lrt",
]
