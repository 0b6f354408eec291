"""Linear models of repeated measures: fit covariance structures, and choose among them."""

from wilks._structures.definitions import BlockDiagonal, Kronecker, Structure, VarianceComponents
from wilks.covariance._api import fit, fit_wide, select
from wilks.covariance._fit import CovarianceFit
from wilks.covariance.effects._wald import WaldTest

__all__ = [
    "BlockDiagonal",
    "CovarianceFit",
    "Kronecker",
    "Structure",
    "VarianceComponents",
    "WaldTest",
    "fit",
    "fit_wide",
    "select",
]
