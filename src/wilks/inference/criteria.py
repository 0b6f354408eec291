"""Information criteria. Lower is better."""

import math
from collections.abc import Callable
from typing import Any

from wilks.inference.protocol import extra


def aic(fit: Any) -> Any:
    """Akaike (1974)."""
    return 2.0 * (fit.n_params - fit.loglik)


def aicc_sizes(fit: Any) -> Any:
    """The k and n of AICc's correction: the fit's parameters and units, unless it has its own."""
    return extra(fit, "aicc_sizes") or (fit.n_params, fit.n_obs)


def aicc(fit: Any) -> Any:
    """Hurvich and Tsai (1989). Infinite where n <= k + 1, since the formula changes sign there."""
    k, n = aicc_sizes(fit)
    spare = n - k - 1
    return aic(fit) + (2.0 * k * (k + 1) / spare if spare > 0 else math.inf)


def bic(fit: Any) -> Any:
    """Schwarz (1978)."""
    return fit.n_params * math.log(fit.n_obs) - 2.0 * fit.loglik


def sabic(fit: Any) -> Any:
    """BIC at the sample size (n + 2) / 24 (Sclove, 1987)."""
    return fit.n_params * math.log((fit.n_obs + 2) / 24) - 2.0 * fit.loglik


CRITERIA: dict[str, Callable[[Any], Any]] = {"aic": aic, "aicc": aicc, "bic": bic, "sabic": sabic}


class HasCriteria:
    """Gives a fit the criteria as properties."""

    __slots__ = ()

    aic = property(aic)
    aicc = property(aicc)
    bic = property(bic)
    sabic = property(sabic)
