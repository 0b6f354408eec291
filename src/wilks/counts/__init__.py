"""Per-gene negative binomial models of counts, and tests that hold their size."""

from wilks.counts._api import fit, lrt, size_factors
from wilks.counts._fit import CountFit
from wilks.counts._result import CountTest
from wilks.counts._simulate import simulate

__all__ = ["CountFit", "CountTest", "fit", "lrt", "simulate", "size_factors"]
