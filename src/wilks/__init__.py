"""Likelihood-ratio tests whose p-values can be trusted."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from wilks._warnings import ConvergenceWarning, DataWarning, WilksWarning
from wilks.inference import bootstrap, compare, lrt, power

if TYPE_CHECKING:
    from wilks import counts, covariance, datasets, mixture, plot

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "WilksWarning",
    "bootstrap",
    "compare",
    "counts",
    "covariance",
    "datasets",
    "lrt",
    "mixture",
    "plot",
    "power",
]


def __getattr__(name: str) -> ModuleType:
    # The families load on first use, so that nobody pays for another family's imports.
    if name in __all__:
        return importlib.import_module(f"wilks.{name}")
    raise AttributeError(f"module 'wilks' has no attribute {name!r}")
