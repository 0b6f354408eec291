"""Linear models of repeated measures: fit covariance structures, and choose among them."""

from wilks.covariance._api import fit, fit_wide, select
from wilks.covariance._fit import CovarianceFit
from wilks.covariance._wald import WaldTest
from wilks.covariance.structures import BlockDiagonal, Kronecker, Structure, VarianceComponents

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
