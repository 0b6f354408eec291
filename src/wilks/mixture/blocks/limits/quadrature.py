"""Nodes and weights for a density's integral beyond a cut.

It is the trapezoid rule in t, where the log of the distance beyond the cut is t but for ends that
run off exponentially. That serves a narrow component at the cut as well as a Cauchy's tail.
"""

import functools

import numpy as np

from wilks._arrays import Floats

_FIRST, _STEP, _NODES = -8.0, 0.24, 64
# A strongly skewed density ends in a cliff, and a fit would gain by putting that next to a node.
# So it gets this many more nodes, half of them within so many spreads of the cut.
_NODES_FOR_A_CLIFF, _REACH = 256, 2.0
_BISECTIONS = 55
# Where distances are taken in logs, these keep a node and its square finite and above zero.
_FURTHEST_IN_LOGS = (600.0, 100.0)


def quadrature(
    cut: float, side: int, spread: float, *, positive: bool, has_cliff: bool
) -> tuple[Floats, Floats]:
    """Nodes under a cut (side 0) or over it (1), and the logs of their weights."""
    sign, unit = 2 * side - 1, min(spread / cut, 1.0) if positive else spread
    distances, widths = unit * _rule(_NODES_FOR_A_CLIFF if has_cliff else 0)
    if not positive:
        return cut + sign * distances, np.log(widths)
    furthest = _FURTHEST_IN_LOGS[side]
    logs = np.log(cut) + sign * np.minimum(distances, furthest)
    return np.exp(logs), np.where(distances < furthest, np.log(widths) + logs, -np.inf)


@functools.cache
def _rule(n_extra: int) -> Floats:
    """Distances in spreads, and their weights. A node is where its number reaches a whole one."""

    def at(t: Floats) -> tuple[Floats, Floats, Floats]:
        near, far = np.exp(-5.0 - t), np.exp(t - 4.5)
        distance = np.exp(t - near + far)
        number = (t - _FIRST) / _STEP + n_extra * distance / (distance + _REACH)
        return number, distance, distance * (1.0 + near + far)

    numbers = np.arange(_NODES + n_extra)
    t, span = np.full(len(numbers), _FIRST - _STEP), (_NODES + 1) * _STEP
    for _ in range(_BISECTIONS):
        span /= 2
        t = np.where(at(t + span)[0] <= numbers, t + span, t)
    _, distances, slopes = at(t)
    density = 1 / (_STEP * slopes) + n_extra * _REACH / (distances + _REACH) ** 2
    return np.array([distances, 1 / density])
