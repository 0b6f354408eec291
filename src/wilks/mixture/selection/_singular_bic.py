"""Singular BIC (Drton and Plummer, 2017) for mixtures whose components share no parameter."""

from collections.abc import Sequence

import numpy as np


def singular_bic(logliks: Sequence[float], per_component: int, n: float) -> list[float]:
    """The criterion for 1, 2, ... components, on BIC's scale: lower is better.

    If i components are fitted and j are true, Watanabe's bound on the learning coefficient is
    (i r + j - 1) / 2, for r parameters in each. Each model's marginal likelihood averages over the
    smaller ones, weighted by their own, which makes it the positive root of a quadratic.
    """
    logs: list[float] = []
    for i, loglik in enumerate(logliks, 1):
        given = loglik - 0.5 * (i * per_component + np.arange(i)) * np.log(n)
        if not logs:
            logs.append(float(given[0]))
            continue
        smaller, cross = np.logaddexp.reduce(logs), np.logaddexp.reduce(given[:-1] + logs)
        # x^2 + b x = c, with b = exp(smaller) - exp(given[-1]) and c = exp(cross).
        top = max(smaller, given[-1], 0.5 * cross)
        b = np.exp(smaller - top) - np.exp(given[-1] - top)
        half_sum = np.log(0.5 * (abs(b) + np.hypot(b, 2 * np.exp(0.5 * cross - top)))) + top
        logs.append(float(cross - half_sum if b > 0 else half_sum))
    return [-2 * value for value in logs]
